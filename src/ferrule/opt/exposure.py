"""Stop a cast to an integer from exposing its object, when the address goes no further.

Exposing costs a call, and makes a local escape. It is needed only so that some integer can be cast
back, and no pointer can be rebuilt from the outcome of a comparison or from a few low bits.

A front end may store or pass the pointer itself in place of the integer made from it, to be read
back as a number. So this runs before promotion mixes up uses, and leaves such a cast alone.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops
from ferrule.ir.module import Function
from ferrule.ir.types import I64
from ferrule.ir.values import Value

_LARGEST_ALIGNMENT: Final = 4096
# The low bits of their results depend only on the low bits of their operands.
_PASSING: Final = frozenset((ops.ADD, ops.SUB, ops.AND, ops.OR, ops.XOR, ops.TRUNC, ops.ZEXT))
_INSPECTING: Final = _PASSING | ops.NEGATED.keys()


def drop_needless_exposure(function: Function) -> bool:
    casts = [inst for block in function.blocks for inst in block.insts if _is_cast(inst)]
    if not casts:
        return False
    revealed = _revealed(function)
    used = {arg for block in function.blocks for inst in block.insts for arg in inst.args}
    # A cast with no use at all is there only to expose.
    needless = [c for c in casts if c in used and revealed.isdisjoint((c, *c.args))]
    for cast in needless:
        cast.op = ops.ADDRESS
    return bool(needless)


def _revealed(function: Function) -> set[Value]:
    """The values that reach anything but comparisons and tests of alignment."""
    pending: list[Value] = []
    for block in function.blocks:
        for inst in block.insts:
            if inst.op is ops.LOAD or inst.op is ops.STORE:
                pending += inst.args[1:]
            elif inst.op not in _INSPECTING and not _is_low_bits(inst) and not _is_cast(inst):
                pending += inst.args
        for edge in inst.exits:
            pending += edge.args
    revealed = set()
    while pending:
        value = pending.pop()
        if value not in revealed:
            revealed.add(value)
            if value.op in _PASSING and not _is_low_bits(value):
                pending += value.args
    return revealed


def _is_cast(inst: Value) -> bool:
    return inst.op is ops.PTRCAST and inst.type is I64


def _is_low_bits(inst: Value) -> bool:
    if inst.op is not ops.AND and inst.op is not ops.UREM:
        return False
    operand = inst.args[1]
    if operand.op is not ops.CONST or inst.type.kind != "int" or operand.aux > _LARGEST_ALIGNMENT:
        return False
    return inst.op is ops.AND or operand.aux.bit_count() == 1
