"""Finds long Collatz chains with a generator, a closure and an exception."""


def chains(limit):
    for start in range(1, limit):
        n = start
        length = 1
        while n != 1:
            if n & 1:
                n = 3 * n + 1
                length += 1
            n = n // 2
            length += 1
        yield length


def watcher(enough):
    best = 0

    def see(length):
        nonlocal best
        if length > best:
            best = length
        if best >= enough:
            raise Exception(best)

    return see


def main():
    see = watcher(550)
    count = 0
    try:
        for length in chains(2000000):
            count += 1
            see(length)
    except Exception as found:
        print(found.args[0])
    print(count)


main()
