"""Mark the blocks that seldom run: those bound to stop or throw, and those only they lead to.

A call that is known not to return also ends its block, which spares the joins below it an edge.
"""

from __future__ import annotations

from ferrule.ir import ops
from ferrule.ir.cfg import put_in_order
from ferrule.ir.module import Function
from ferrule.ir.types import VOID
from ferrule.ir.values import Block, Value
from ferrule.opt.calls import direct_callee


def mark_cold_blocks(function: Function) -> None:
    if sum(map(_end_at_last_call, function.blocks)):
        put_in_order(function)
    blocks = function.blocks
    is_doomed = [False] * len(blocks)
    for block in reversed(blocks):
        last = block.insts[-1]
        if last.exits:
            is_doomed[block.id] = all(is_doomed[edge.target.id] for edge in last.exits)
        else:
            is_doomed[block.id] = last.op is ops.FAULT or last.op is ops.THROW
    is_warmly_reached = [False] * len(blocks)
    for block in blocks:
        if block.id and (is_doomed[block.id] or not is_warmly_reached[block.id]):
            block.cold = True
        if not block.cold:
            for edge in block.insts[-1].exits:
                is_warmly_reached[edge.target.id] = True


def _end_at_last_call(block: Block) -> bool:
    if block.insts[-1].op is ops.FAULT:
        return False
    for index, inst in enumerate(block.insts[:-1]):
        if inst.op.form == "call":
            callee = direct_callee(inst)
            if callee is not None and not callee.summary.returns:
                block.insts[index + 1 :] = [Value(ops.FAULT, VOID, [], "unreachable", inst.loc)]
                return True
    return False
