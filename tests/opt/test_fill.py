import pytest
from support.opt import from_text, instructions, optimised

import ferrule
from ferrule.formal.interpreter import Machine
from ferrule.ir import ops

# Fills [from, to) of 1,000 elements with 3, and gives a sum that depends on every position.
FILLING = """
.typedef @Row = hybrid<i16>
.funcdef @f <(i64 i64) -> (i64)> {
  %entry(<i64> %from <i64> %to):
    %row = NEWHYBRID <@Row i64> 1000
    %whole = GETIREF <@Row> %row
    %first = GETVARPARTIREF <@Row> %whole
    BRANCH %filling(%from)
  %filling(<i64> %i):
    %cell = SHIFTIREF <i16 i64> %first %i
    STORE <i16> %cell 3
    %next = ADD <i64> %i 1
    %more = SLT <i64> %next %to
    BRANCH2 %more %filling(%next) %summing(0 %next)
  %summing(<i64> %k <i64> %sum):
    %at = SHIFTIREF <i16 i64> %first %k
    %narrow = LOAD <i16> %at
    %wide = ZEXT <i16 i64> %narrow
    %weighed = MUL <i64> %wide %k
    %total = ADD <i64> %sum %weighed
    %after = ADD <i64> %k 1
    %goes_on = SLT <i64> %after 1000
    BRANCH2 %goes_on %summing(%after %total) %done()
  %done():
    RET %total
}
"""


@pytest.fixture(scope="module")
def ways():
    module = from_text(FILLING)
    optimised(module)
    assert instructions(module.symbols["f"], ops.COPYELEMS)
    vm = ferrule.VM()
    vm.load(FILLING)
    return vm.function("@f"), lambda *arguments: Machine(module).call("f", *arguments)[0]


@pytest.mark.parametrize(
    "stretch", [(0, 1000), (7, 263), (7, 264), (7, 521), (5, 9), (9, -(2**63))]
)
def test_exactly_the_stretch_is_filled(ways, stretch):
    written = range(stretch[0], max(stretch[1], stretch[0] + 1))
    for way in ways:
        assert way(*stretch) == 3 * sum(written) + written.stop


@pytest.mark.parametrize("stretch", [(0, 1001), (0, 1002), (-1, 900), (0, 2**63 - 1)])
def test_a_stretch_that_leaves_the_array_faults(ways, stretch):
    for way in ways:
        with pytest.raises(ferrule.Fault, match="out-of-bounds"):
            way(*stretch)
