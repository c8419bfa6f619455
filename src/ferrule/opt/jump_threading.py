"""Jump threading: an edge that settles the branch at the end of a small block gets its own copy.

The branch is settled by constants among the edge's arguments, or by the same test on the only way
to the edge. Loop headers are left alone, so no loop gains a second entry.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops
from ferrule.ir.module import Function
from ferrule.ir.values import Block, Edge, Value
from ferrule.opt.constants import FALSE, TRUE, evaluate, evaluate_block, same
from ferrule.opt.copying import Duplication, can_copy, size_of
from ferrule.opt.exits import jump
from ferrule.opt.flow import Arrival, arrivals_of

_LARGEST_COPY: Final = 6
_MOST_INSTRUCTIONS: Final = 16
_TESTS_RECALLED: Final = 4


def thread_jumps(function: Function) -> bool:
    arrivals = arrivals_of(function)
    plans: dict[Block, dict[int, list[Edge]]] = {}
    for block in function.blocks:
        if _is_candidate(block, arrivals[block.id]):
            cases = _exits_by_case(block.insts[-1])
            for source, edge in arrivals[block.id]:
                taken = _settled_exit(block, cases, (source, edge), arrivals)
                if taken is not None:
                    plans.setdefault(block, {}).setdefault(taken, []).append(edge)
    if not plans:
        return False
    with Duplication(function, [[block] for block in plans]) as duplication:
        # Later blocks first, so that a copy's edges already lead where the original's do.
        for block, plan in reversed(plans.items()):
            branch = block.insts[-1]
            for taken, edges in plan.items():
                block.insts[-1] = jump(branch.exits[taken], branch)
                (copy,) = duplication.copy([block])
                for edge in edges:
                    edge.target = copy
            block.insts[-1] = branch
    return True


def _is_candidate(block: Block, arrivals: list[Arrival]) -> bool:
    last = block.insts[-1]
    if len(arrivals) < 2 or (last.op is not ops.BRANCH2 and last.op is not ops.SWITCH):
        return False
    if arrivals[-1][0].id >= block.id or len(block.insts) > _MOST_INSTRUCTIONS:
        return False
    size = size_of([block]) - (len(last.exits) if last.op is ops.SWITCH else 0)
    return size <= (1 if block.cold else _LARGEST_COPY) and can_copy([block])


def _exits_by_case(last: Value) -> dict[object, int]:
    """The exit for each value of the operand, unless that is exit 0."""
    return {0: 1} if last.op is ops.BRANCH2 else {case: n + 1 for n, case in enumerate(last.aux)}


def _settled_exit(
    block: Block, cases: dict[object, int], arrival: Arrival, arrivals: list[list[Arrival]]
) -> int | None:
    known = dict(zip(block.params, arrival[1].args, strict=True))
    evaluate_block(block, known)
    last = block.insts[-1]
    operand = known.get(last.args[0], last.args[0])
    if operand.op is not ops.CONST and last.op is ops.BRANCH2:
        args = [known.get(arg, arg) for arg in operand.args] if operand is last.args[0] else None
        operand = _recalled(operand, args or operand.args, arrival, arrivals)
    return cases.get(operand.aux, 0) if operand.op is ops.CONST else None


def _recalled(
    condition: Value, args: list[Value], arrival: Arrival, arrivals: list[list[Arrival]]
) -> Value:
    """What the branches on the only way to an edge say of `condition`, applied to `args`."""
    for _ in range(_TESTS_RECALLED):
        source, edge = arrival
        branch = source.insts[-1]
        if branch.op is ops.BRANCH2:
            held = _implied(branch.args[0], edge is branch.exits[0], condition, args)
            if held is not None:
                return TRUE if held else FALSE
        if len(arrivals[source.id]) != 1:
            break
        arrival = arrivals[source.id][0]
    return condition


def _implied(tested: Value, held: bool, condition: Value, args: list[Value]) -> bool | None:
    if tested is condition:
        return held
    if tested.op not in ops.NEGATED or condition.op not in ops.NEGATED:
        return None
    if tested.args[0] is not args[0]:
        return None
    relation = tested.op if held else ops.NEGATED[tested.op]
    if condition.op in (relation, ops.NEGATED[relation]) and same(tested.args[1], args[1]):
        return condition.op is relation
    if relation is ops.EQ and tested.args[1].op is ops.CONST is args[1].op:
        outcome = evaluate(condition.op, condition.type, [tested.args[1], args[1]])
        return None if outcome is None else bool(outcome.aux)
    return None
