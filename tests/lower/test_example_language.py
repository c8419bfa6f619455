"""Tiny prints what CPython does, through specialisation and falling back."""

import re
import runpy
from pathlib import Path

import pytest

TINY = Path(__file__).parents[2] / "examples" / "tiny"
# Each sample, how to shrink it, and how often it should be specialised and fall back.
SAMPLES = [
    ("collatz", (r"watcher\(550\)", "watcher(200)"), 2, 0),
    ("drift", (r"main\(\d+\)", "main(5000)"), 2, 1),
    ("mandelbrot", (r"main\(\d+\)", "main(12)"), 1, 0),
    ("trees", (r"main\(\d+\)", "main(2)"), 0, 0),
]


@pytest.mark.parametrize(("name", "smaller", "specialised", "fell_back"), SAMPLES)
def test_sample(name, smaller, specialised, fell_back):
    check(re.sub(*smaller, (TINY / "samples" / f"{name}.py").read_text()), specialised, fell_back)


CORNERS = """
def first(n):
    return n
def second(n):
    return 0 - n
def show(a, b):
    print(a // b)
    print(a % b)
    if a % b:
        print(first(a / b))
def swap():
    return second
for a in range(5):
    for b in range(1, 3):
        show(a - 2, b)
        show(a - 2, 0 - b)
    second = first
    print(swap()(a))
def wobble():
    x = 0
    for n in range(9000):
        if n % 2000 == 0:
            x = n
        if n % 2000 == 1500:
            x = n / 2
    print(x)
wobble()
"""


def test_rounding_truth_rebinding_and_a_variable_that_keeps_changing():
    check(CORNERS, 3, 2)


def check(source, specialised, fell_back):
    expected, printed, events = [], [], []
    exec(source, {"print": expected.append})
    runpy.run_path(str(TINY / "tiny.py"))["Program"](source, printed.append, events.append).run()
    assert printed == expected
    assert sum("hot" in event for event in events) == specialised
    assert sum("falling back" in event for event in events) == fell_back
