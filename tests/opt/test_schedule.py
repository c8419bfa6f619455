"""The passes together, on random programs, with the interpreter as the oracle."""

import os
import subprocess
import sys

import pytest
from support.opt import Compared, from_c, outcome
from support.random_c import program

from ferrule.ir.printer import print_module
from ferrule.opt.schedule import PASSES, optimise_module, quick

ARGUMENTS = ((0, 0), (2, -5), (7, 1 << 33))


def check(seeds):
    both = Compared(from_c, program(seeds))
    for seed in seeds:
        for arguments in ARGUMENTS:
            both(f"f{seed}", *arguments)


def test_random_programs():
    check(range(30))


@pytest.mark.shared
@pytest.mark.parametrize("first", range(100, 400, 50))
def test_many_more_random_programs(first):
    check(range(first, first + 50))


def test_the_quick_tier():
    text = program(range(30, 34))
    before, after = from_c(text), from_c(text)
    quick(after)
    for seed in range(30, 34):
        assert outcome(after, f"f{seed}", 2, 3) == outcome(before, f"f{seed}", 2, 3)


def test_each_pass_can_be_left_out():
    text = program([4])
    expected = outcome(from_c(text), "f4", 2, 3)
    for name in PASSES:
        module, ran = from_c(text), set()
        optimise_module(module, lambda name, _, ran=ran: ran.add(name), without={name})
        assert name not in ran
        assert ran <= set(PASSES)
        assert outcome(module, "f4", 2, 3) == expected


def printed():
    module = from_c(program(range(4)))
    optimise_module(module)
    return print_module(module)


def test_another_process_gives_the_same_output():
    script = f"import runpy; print(runpy.run_path({__file__!r})['printed'](), end='')"
    environment = {**os.environ, "PYTHONHASHSEED": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output == printed()
