"""The compiler leaves Python's cycle collector little to do, and its settings as they were."""

import gc

import pytest

from ferrule.cycles import collecting_seldom
from ferrule.frontends.mu.parser import parse
from ferrule.pipeline import Options, compile_module
from ferrule.x64.machine import Instr
from ferrule.x64.regalloc.ranges import Piece

LOOP = """.funcdef @f <(i64) -> (i64)> {
  %entry(<i64> %n): BRANCH %top(%n)
  %top(<i64> %i):
    %half = SDIV <i64> %i %n
    %more = SGT <i64> %half 1
    BRANCH2 %more %top(%half) %done()
  %done(): RET %half
}"""


@pytest.fixture(autouse=True)
def hosts_setting():
    before = gc.get_threshold()
    gc.set_threshold(900_000, 9, 8)
    yield
    gc.set_threshold(*before)


def test_overlapping_compiles_put_the_hosts_setting_back():
    first, second = collecting_seldom(), collecting_seldom()
    first.__enter__(), second.__enter__()
    assert gc.get_threshold() != (900_000, 9, 8)
    first.__exit__(None, None, None), second.__exit__(None, None, None)
    assert gc.get_threshold() == (900_000, 9, 8)


def test_the_back_end_frees_its_work_by_counting():
    def count():
        return sum(isinstance(each, Instr | Piece) for each in gc.get_objects(0))

    gc.collect(0)
    compile_module(parse(LOOP, "loop"), Options())
    assert count() == 0
