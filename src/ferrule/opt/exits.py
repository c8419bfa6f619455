"""Split blocks at side exits, so that only a block's last instruction can leave it.

Afterwards an instruction that can exit either has no exits or is a terminator with two. Its normal
successor then has no parameters and no other predecessor, so the instruction's values are
available throughout that block. Every later pass preserves this.
"""

from __future__ import annotations

from collections import Counter

from ferrule.ir import ops
from ferrule.ir.cfg import put_in_order, redirect_operands
from ferrule.ir.module import Function
from ferrule.ir.opcode import ENDS
from ferrule.ir.types import VOID
from ferrule.ir.values import Block, Edge, Value


def split_side_exits(function: Function) -> None:
    exceptional: list[Block] = []
    has_aliases = False
    for block in list(function.blocks):
        if any(inst.op.form == "alias" for inst in block.insts):
            _forward_aliases(block)
            has_aliases = True
        leaving = [
            index
            for index, inst in enumerate(block.insts)
            if inst.exits and not inst.op.effects & ENDS
        ]
        if leaving:
            exceptional += [block.insts[index].exits[-1].target for index in leaving]
            _split(function, block, leaving)
    if exceptional:
        _settle_successors(function, Counter(exceptional))
    put_in_order(function)
    if has_aliases:
        redirect_operands(function)


def _forward_aliases(block: Block) -> None:
    """The formal form names each constant with an instruction, which nothing later expects."""
    for inst in block.insts:
        if inst.op.form == "alias":
            inst.forward = inst.args[0]
    block.insts = [inst for inst in block.insts if inst.op.form != "alias"]


def _split(function: Function, block: Block, leaving: list[int]) -> None:
    insts = block.insts
    start = 0
    for index in leaving:
        inst = insts[index]
        if len(inst.exits) == 2:
            break
        rest = function.add_block(block.cold)
        inst.exits = [Edge(rest, []), inst.exits[0]]
        if inst.op is ops.GUARD:
            inst.op = ops.BRANCH2
        block.insts = insts[start : index + 1]
        block, start = rest, index + 1
    block.insts = insts[start:]


def _settle_successors(function: Function, exceptional: Counter[Block]) -> None:
    """Give each normal exit a block of its own. What only exceptional exits reach is cold."""
    entries = Counter(edge.target for block in function.blocks for edge in block.insts[-1].exits)
    for block in list(function.blocks):
        last = block.insts[-1]
        if not last.op.effects & ENDS:
            normal = last.exits[0]
            if normal.args or entries[normal.target] > 1:
                landing = function.add_block(block.cold)
                landing.insts.append(jump(normal, last))
                last.exits = [Edge(landing, []), last.exits[1]]
    for target, count in exceptional.items():
        if entries[target] == count:
            target.cold = True


def jump(edge: Edge, near: Value) -> Value:
    """A BRANCH along `edge`, at the same place in the source as `near`."""
    branch = Value(ops.BRANCH, VOID, [], None, near.loc)
    branch.exits = [edge]
    return branch
