"""Tiny prints what CPython does, through specialisation and falling back."""

import re
import runpy
from pathlib import Path

import pytest

TINY = Path(__file__).parents[2] / "examples" / "tiny"
# Each sample, how to shrink it, and how often it should be specialised and fall back.
SAMPLES = [
    ("collatz", (r"watcher\(500\)", "watcher(200)"), 2, 0),
    ("drift", (r"main\(\d+\)", "main(5000)"), 2, 1),
    ("mandelbrot", (r"main\(\d+\)", "main(12)"), 1, 0),
    ("trees", (r"main\(\d+\)", "main(2)"), 0, 0),
]


@pytest.mark.parametrize(("name", "smaller", "specialised", "fell_back"), SAMPLES)
def test_sample(name, smaller, specialised, fell_back):
    source = re.sub(*smaller, (TINY / "samples" / f"{name}.py").read_text())
    expected, printed, events = [], [], []
    exec(source, {"print": expected.append})
    runpy.run_path(str(TINY / "tiny.py"))["Program"](source, printed.append, events.append).run()
    assert printed == expected
    assert sum("hot" in event for event in events) == specialised
    assert sum("falling back" in event for event in events) == fell_back
