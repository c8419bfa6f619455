"""Copy the iterations of a small innermost loop, each with all its exits.

*Unrolling* puts every iteration in front of a loop that counts a few constant steps: the simplifier
then removes the loop, and arrays indexed by its counter can be promoted. *Peeling* puts only the
first there, when it makes an invariant load that cannot be hoisted: the copy dominates the loop, so
its value serves every later iteration. *Repeating* chains copies inside a tiny loop, so that they
share one safepoint and one jump back.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from ferrule.ir import ops
from ferrule.ir.loops import Loop
from ferrule.ir.values import Block, Edge, Value
from ferrule.opt.aliases import Place, place_of, survives_loop, writes_in_loops
from ferrule.opt.constants import evaluate_block
from ferrule.opt.copying import Duplication, can_copy, size_of
from ferrule.opt.nests import Nest

_MOST_TRIPS: Final = 8
_LARGEST_UNROLLED: Final = 64
_LARGEST_PEELED: Final = 24
_TINY: Final = 4
_REPEATS: Final = 3


def unroll_loops(nest: Nest) -> bool:
    counts = {}
    for loop in _innermost_loops(nest, _LARGEST_UNROLLED):
        trips = _trip_count(nest, loop)
        if trips and trips * size_of(_body(nest, loop)) <= _LARGEST_UNROLLED:
            counts[loop] = trips
    return _chain_copies(nest, counts)


def peel_loops(nest: Nest) -> bool:
    loops = _innermost_loops(nest, _LARGEST_PEELED)
    writes = writes_in_loops(nest.function, nest.forest) if loops else {}
    return _chain_copies(
        nest, {loop: 1 for loop in loops if _repeats_a_load(nest, loop, writes[loop])}
    )


def repeat_loops(nest: Nest) -> bool:
    loops = [loop for loop in _innermost_loops(nest, _TINY) if _only_counts(nest, loop)]
    return _chain_copies(nest, dict.fromkeys(loops, _REPEATS), in_front=False)


def _only_counts(nest: Nest, loop: Loop) -> bool:
    """Whether its one exit depends on no load, which suggests that it runs for long."""
    body = _body(nest, loop)
    return len(body) == 1 and all(i.op is ops.STORE or not i.op.effects for i in body[0].insts[:-1])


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


def _chain_copies(nest: Nest, counts: dict[Loop, int], in_front: bool = True) -> bool:
    """Put copies of each loop's body on the way into it, or else on the way round."""
    if not counts:
        return False
    with Duplication(nest.function, [_body(nest, loop) for loop in counts]) as duplication:
        for loop, count in counts.items():
            body, preheader = _body(nest, loop), nest.preheader(loop)
            assert preheader is not None
            copies = [duplication.copy(body) for _ in range(count)]
            entering = preheader.insts[-1].exits if in_front else _back_edges(body)
            for copy in (*copies, body):
                onward = _back_edges(copy)
                for edge in entering:
                    edge.target = copy[0]
                entering = onward
    return True


def _back_edges(body: list[Block]) -> Sequence[Edge]:
    return [edge for block in body for edge in block.insts[-1].exits if edge.target is body[0]]
