"""Builds and walks binary trees, which are collected as it goes."""


def build(depth):
    if depth == 0:
        return [None, None]
    return [build(depth - 1), build(depth - 1)]


def size(tree):
    if tree[0] is None:
        return 1
    return 1 + size(tree[0]) + size(tree[1])


def main(rounds):
    total = 0
    for _ in range(rounds):
        total += size(build(14))
    print(total)


main(2400)
