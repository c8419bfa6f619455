"""A variable turns from an integer into a float in the middle of a hot loop."""


def main(count):
    total = 0
    for n in range(count):
        total += n % 7
        if n == count // 2:
            total = total / 3
    print(total)


main(180000000)
