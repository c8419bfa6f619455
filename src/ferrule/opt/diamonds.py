"""Replace a branch that only chooses between a few cheap values by SELECT.

Both arms then always run, so they may hold nothing with an effect.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops
from ferrule.ir.cfg import predecessors, put_in_order
from ferrule.ir.module import Function
from ferrule.ir.types import I1, is_pointer
from ferrule.ir.values import Block, Edge, Value
from ferrule.opt.constants import same
from ferrule.opt.exits import jump
from ferrule.opt.flow import straighten

# The arms' instructions and the moves together should cost less than a few mispredictions do.
_MOST_WORK: Final = 5
_CHEAP: Final = frozenset(
    (
        *(ops.ADD, ops.SUB, ops.AND, ops.OR, ops.XOR, ops.SHL, ops.LSHR, ops.ASHR, ops.PTRADD),
        *(ops.TRUNC, ops.ZEXT, ops.SEXT, ops.EQ, ops.NE, ops.SLT, ops.SLE, ops.SGT, ops.SGE),
        *(ops.ULT, ops.ULE, ops.UGT, ops.UGE),
    )
)


def select_in_diamonds(function: Function) -> bool:
    sources = predecessors(function)
    changed = False
    for block in function.blocks:
        branch = block.insts[-1]
        if branch.op is ops.BRANCH2 and not any(edge.target.cold for edge in branch.exits):
            (left, if_true), (right, if_false) = (_arm(edge, sources) for edge in branch.exits)
            if if_true.target is if_false.target:
                changed |= _flatten(block, left + right, if_true, if_false)
    if changed:
        put_in_order(function)
        straighten(function)
    return changed


def _arm(edge: Edge, sources: list[list[int]]) -> tuple[list[Value], Edge]:
    """The work done on one side of a branch, and the edge that follows it."""
    arm = edge.target
    if len(sources[arm.id]) == 1 and not arm.params and len(arm.insts) <= _MOST_WORK:
        *work, last = arm.insts
        if last.op is ops.BRANCH and all(inst.op in _CHEAP for inst in work):
            return work, last.exits[0]
    return [], edge


def _flatten(block: Block, work: list[Value], if_true: Edge, if_false: Edge) -> bool:
    pairs = list(zip(if_true.args, if_false.args, strict=True))
    if len(work) + sum(_cost(one, other) for one, other in pairs) > _MOST_WORK:
        return False
    branch = block.insts.pop()
    condition = branch.args[0]
    block.insts += work
    args = []
    for one, other in pairs:
        if not same(one, other):
            one = Value(ops.SELECT, one.type, [condition, one, other], None, branch.loc)
            block.insts.append(one)
        args.append(one)
    block.insts.append(jump(Edge(if_true.target, args), branch))
    return True


def _cost(one: Value, other: Value) -> int:
    if same(one, other):
        return 0
    if is_pointer(one.type):
        return 3
    if one.type.kind != "int" or one.type.count > 64:
        return _MOST_WORK + 1
    return 1 if one.type is I1 else 2
