import pytest
from support.back_end import assembly, roots
from support.stages import after, instructions

import ferrule
from ferrule.errors import InternalError
from ferrule.frontends.mu.parser import parse
from ferrule.ir import raw
from ferrule.x64.prephi import verify_pairs

DIAMOND = """
.funcdef @f <(i64 i64) -> (i64)> {
  %entry(<i64> %a <i64> %b):
    %same = EQ <i64> %a %b
    BRANCH2 %same %twenty() %ten()
  %ten():
    BRANCH %join(10)
  %twenty():
    BRANCH %join(20)
  %join(<i64> %r):
    RET %r
}
"""
# Each turn trades x and y, and leaves through a critical edge with the old x: the lost copy.
SWAP = """
.funcdef @f <(i64 i64 i64) -> (i64)> {
  %entry(<i64> %a <i64> %b <i64> %n):
    BRANCH %loop(%a %b %n)
  %loop(<i64> %x <i64> %y <i64> %left):
    %next = SUB <i64> %left 1
    %more = SGT <i64> %next 0
    BRANCH2 %more %loop(%y %x %next) %done()
  %done():
    %hundreds = MUL <i64> %x 100
    %both = ADD <i64> %hundreds %left
    RET %both
}
"""
SUM = """
.funcdef @f <(i64) -> (i64)> {
  %entry(<i64> %n):
    BRANCH %loop(0 0)
  %loop(<i64> %i <i64> %sum):
    %mixed = XOR <i64> %sum %i
    %next = ADD <i64> %i 1
    %more = SLT <i64> %next %n
    BRANCH2 %more %loop(%next %mixed) %done()
  %done():
    RET %mixed
}
"""


def test_each_way_into_a_phi_has_its_numbered_prephi():
    lines = [line for line in roots(DIAMOND, optimise=False) if "PHI" in line]
    assert sorted(lines) == ["%2 = PHI #0", "PREPHI #0 10", "PREPHI #0 20"]


def test_a_phi_without_its_prephi_is_caught():
    function = after("prephi", parse(DIAMOND, "test.uir"), optimise=False)
    verify_pairs(function)
    missing = instructions(function, raw.PREPHI)[0]
    for block in function.blocks:
        block.insts = [inst for inst in block.insts if inst is not missing]
    with pytest.raises(InternalError, match="PREPHI"):
        verify_pairs(function)


def test_swaps_lost_copies_and_critical_edges():
    vm = ferrule.VM()
    vm.load(SWAP)
    assert [vm.function("@f")(3, 5, turns) for turns in (1, 2, 3, 4)] == [301, 501, 301, 501]


def test_a_simple_loop_has_no_copy():
    lines = assembly(SUM)
    back = next(number for number, line in enumerate(lines) if line.startswith("jl"))
    assert [line.split()[0] for line in lines[back - 3 : back]] in (
        ["xor", "lea", "cmp"],
        ["xor", "add", "cmp"],
    )
