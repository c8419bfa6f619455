"""Copy a loop's first iterations in front of it.

All of them, if it is small and counts a few constant steps: the simplifier then removes the loop,
and arrays indexed by its counter can be promoted. Or just the first, if the loop is small and makes
an invariant access that cannot be hoisted: the copy then dominates the loop, so its value or at
least its check serves every later iteration.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops
from ferrule.ir.loops import Loop
from ferrule.ir.module import Function
from ferrule.ir.values import Block, Value
from ferrule.opt.aliases import Place, place_of, survives_loop, writes_in_loops
from ferrule.opt.constants import evaluate_block
from ferrule.opt.copying import Duplication, can_copy, size_of
from ferrule.opt.nests import Nest

_MOST_TRIPS: Final = 8
_LARGEST_UNROLLED: Final = 64
_LARGEST_PEELED: Final = 24


def unroll_loops(function: Function) -> bool:
    nest = Nest(function)
    counts = {}
    for loop in _innermost_loops(nest, _LARGEST_UNROLLED):
        trips = _trip_count(nest, loop)
        if trips and trips * size_of(_body(nest, loop)) <= _LARGEST_UNROLLED:
            counts[loop] = trips
    return _peel(nest, counts)


def peel_loops(function: Function) -> bool:
    nest = Nest(function)
    loops = _innermost_loops(nest, _LARGEST_PEELED)
    writes = writes_in_loops(function, nest.forest) if loops else {}
    return _peel(nest, {loop: 1 for loop in loops if _repeats_a_load(nest, loop, writes[loop])})


def _body(nest: Nest, loop: Loop) -> list[Block]:
    return [nest.blocks[index] for index in loop.own_blocks]


def _innermost_loops(nest: Nest, largest: int) -> list[Loop]:
    return [
        loop
        for loop in nest.forest.loops
        if not loop.children
        and not nest.blocks[loop.header].cold
        and size_of(_body(nest, loop)) <= largest
        and can_copy(_body(nest, loop))
        and nest.preheader(loop)
    ]


def _trip_count(nest: Nest, loop: Loop) -> int | None:
    """Run the loop on its constants alone, to see whether it is sure to end soon."""
    header, preheader = nest.blocks[loop.header], nest.preheader(loop)
    test = nest.blocks[loop.latches[0]].insts[-1]
    if len(loop.latches) > 1 or test.op is not ops.BRANCH2 or preheader is None:
        return None
    args = preheader.insts[-1].exits[0].args
    for trips in range(1, _MOST_TRIPS + 1):
        known = {p: arg for p, arg in zip(header.params, args, strict=True) if arg.op is ops.CONST}
        for block in _body(nest, loop):
            evaluate_block(block, known)
        condition = known.get(test.args[0])
        if condition is None:
            return None
        taken = test.exits[not condition.aux]
        if taken.target is not header:
            return None if nest.is_inside(loop, taken.target) else trips
        args = [known.get(arg, arg) for arg in taken.args]
    return None


def _repeats_a_load(nest: Nest, loop: Loop, writes: list[Place] | None) -> bool:
    varying: set[Value] = set()
    for block in _body(nest, loop):
        varying.update(block.params)
        is_always_run = nest.runs_every_time(loop, block.id)
        for inst in block.insts:
            if varying.isdisjoint(inst.args):
                if not inst.op.effects:
                    continue
                is_load = inst.op is ops.LOAD and inst.aux.is_plain
                if is_load and is_always_run and survives_loop(place_of(inst), writes):
                    return True
            varying.update(inst.results or (inst,))
    return False


def _peel(nest: Nest, counts: dict[Loop, int]) -> bool:
    if not counts:
        return False
    with Duplication(nest.function, [_body(nest, loop) for loop in counts]) as duplication:
        for loop, count in counts.items():
            header, preheader = nest.blocks[loop.header], nest.preheader(loop)
            assert preheader is not None
            entering = list(preheader.insts[-1].exits)
            for _ in range(count):
                copies = duplication.copy(_body(nest, loop))
                for edge in entering:
                    edge.target = copies[0]
                entering = [e for b in copies for e in b.insts[-1].exits if e.target is copies[0]]
            for edge in entering:
                edge.target = header
    return True
