"""Turn `while (test) body` into `if (test) do body while (test)`, by copying the test.

An iteration then takes one branch, and the body runs whenever the loop is entered, so that what is
invariant in it can be hoisted although it may fault.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops
from ferrule.ir.loops import Loop
from ferrule.opt.copying import Duplication, can_copy, size_of
from ferrule.opt.nests import Nest

_LARGEST_TEST: Final = 12


def rotate_loops(nest: Nest) -> bool:
    entries = [
        preheader.insts[-1].exits[0]
        for loop in nest.forest.loops
        if _tests_first(nest, loop) and (preheader := nest.preheader(loop))
    ]
    if not entries:
        return False
    with Duplication(nest.function, [[edge.target] for edge in entries]) as duplication:
        for edge in entries:
            edge.target = duplication.copy([edge.target])[0]
    return True


def _tests_first(nest: Nest, loop: Loop) -> bool:
    header = nest.blocks[loop.header]
    test = header.insts[-1]
    if test.op is not ops.BRANCH2 or header.cold or loop.header in loop.latches:
        return False
    inside = [edge.target for edge in test.exits if nest.is_inside(loop, edge.target)]
    if len(inside) != 1 or len(nest.sources[inside[0].id]) > 1:
        return False  # the body's first block would head two loops at once
    if all(_can_leave(nest, loop, latch) for latch in loop.latches):
        return False
    return size_of([header]) <= _LARGEST_TEST and can_copy([header])


def _can_leave(nest: Nest, loop: Loop, index: int) -> bool:
    exits = nest.blocks[index].insts[-1].exits
    return any(not edge.target.cold and not nest.is_inside(loop, edge.target) for edge in exits)
