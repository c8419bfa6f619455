"""Counts the steps that the points of a grid take to leave the Mandelbrot set."""


def main(size):
    steps = 0
    for row in range(size):
        for column in range(size):
            a = 3 * column / size - 2
            b = 2 * row / size - 1
            x = 0.0
            y = 0.0
            for _ in range(200):
                if x * x + y * y > 4:
                    break
                next_x = x * x - y * y + a
                y = 2 * x * y + b
                x = next_x
                steps += 1
    print(steps)


main(1000)
