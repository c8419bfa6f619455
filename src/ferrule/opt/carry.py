"""Carry a value that a loop keeps updating in memory round the loop in a variable too.

The stores stay, so every other reader still sees them. Only the loads go, and with them the wait
for the previous iteration's store.
"""

from __future__ import annotations

from ferrule.ir import ops
from ferrule.ir.values import Block, Value
from ferrule.opt import ssa
from ferrule.opt.aliases import Place, changed_by, place_of


def can_carry(place: Place, body: list[Block]) -> bool:
    """Whether all that can change `place` in `body` are plain stores to exactly that place."""
    for block in body:
        for inst in block.insts:
            if inst.op.effects and not _is_access_to(place, inst):
                written = changed_by(inst)
                if written is None or any(map(place.overlaps, written)):
                    return False
    return True


def carry(place: Place, body: list[Block], variable: int) -> None:
    """Use `variable`, which holds the contents of `place` on entry, instead of loading them."""
    for block in body:
        insts, block.insts = block.insts, []
        for inst in insts:
            block.insts.append(inst)
            if not _is_access_to(place, inst):
                continue
            if inst.op is ops.STORE:
                block.insts.append(ssa.assign(variable, inst.args[1]))
            else:
                inst.op, inst.args, inst.aux = ssa.FETCH, [], variable


def _is_access_to(place: Place, inst: Value) -> bool:
    if (inst.op is not ops.LOAD and inst.op is not ops.STORE) or inst.exits:
        return False
    return bool(inst.aux.is_plain) and place.is_same(place_of(inst))
