"""Numbers the stretches of a function in which some kind of instruction does not run.

If one point dominates another and both are in the same epoch, no such instruction lies between.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ferrule.ir import ops, raw
from ferrule.ir.module import Function
from ferrule.ir.opcode import FREES
from ferrule.ir.values import Block, Value

Epoch = Value | Block  # the instruction that began it, or the block where two others met


def may_free(inst: Value) -> bool:
    """Whether an upper can be different after `inst`."""
    if inst.op is raw.ENTER and inst.args[0].op is ops.SYMBOL:
        return bool(inst.args[0].aux.summary.frees)
    return inst.op is raw.POLL or bool(inst.op.effects & FREES)


def entry_epochs(
    function: Function, sources: Sequence[Sequence[int]], ends_epoch: Callable[[Value], bool]
) -> list[Epoch]:
    """The epoch in which each block starts."""
    blocks = function.blocks
    last_begun = [
        next((i for i in reversed(block.insts) if i.op.effects and ends_epoch(i)), None)
        for block in blocks
    ]
    entering: list[Epoch | None] = [blocks[0], *[None] * (len(blocks) - 1)]
    changed = True
    while changed:
        changed = False
        for block in blocks[1:]:
            if entering[block.id] is not block:
                arriving = {last_begun[s] or entering[s] for s in sources[block.id]} - {None}
                epoch = arriving.pop() if len(arriving) == 1 else block
                changed = changed or epoch is not entering[block.id]
                entering[block.id] = epoch
    return [epoch or block for epoch, block in zip(entering, blocks, strict=True)]
