"""Changes of width and representation, and aggregates that are built only to be taken apart."""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops
from ferrule.ir.opcode import Op
from ferrule.ir.types import I1, I32
from ferrule.ir.values import Value
from ferrule.opt.bits import all_ones, is_non_negative, possible_bits
from ferrule.opt.folder import Folder, Rule
from ferrule.opt.rules.bitwise import narrowed_to

# The low bits of their results depend only on the low bits of their operands.
_MODULAR: Final = (ops.ADD, ops.SUB, ops.MUL, ops.AND, ops.OR, ops.XOR)
_FREE_TO_TRUNCATE: Final = (ops.CONST, ops.ZEXT, ops.SEXT)
_LONGEST_INSERT_CHAIN: Final = 16


def _zero_extend(fold: Folder, inst: Value) -> Value | None:
    value = inst.args[0]
    if inst.type.kind != "int":
        return None
    if value.op is ops.ZEXT:
        return fold.make(ops.ZEXT, inst.type, value.args[0])
    if value.op is ops.TRUNC and possible_bits(value.args[0]) <= all_ones(value):
        return fold.resize(value.args[0], inst.type)
    return None


def _sign_extend(fold: Folder, inst: Value) -> Value | None:
    value = inst.args[0]
    if inst.type.kind != "int":
        return None
    if value.op is ops.SEXT:
        return fold.make(ops.SEXT, inst.type, value.args[0])
    return fold.make(ops.ZEXT, inst.type, value) if is_non_negative(value) else None


def _truncate(fold: Folder, inst: Value) -> Value | None:
    value = inst.args[0]
    type_ = inst.type
    if type_.kind != "int":
        return None
    if value.op is ops.ZEXT or value.op is ops.SEXT or value.op is ops.TRUNC:
        return fold.resize(value.args[0], type_, value.op)
    simpler = narrowed_to(value, all_ones(inst))
    if simpler is not None:
        return fold.make(ops.TRUNC, type_, simpler)
    if value.op in _MODULAR and (type_ is I32 or value.type.count > 64) and type_ is not I1:
        left, right = value.args
        if left.op in _FREE_TO_TRUNCATE and right.op in _FREE_TO_TRUNCATE:
            return fold.binary(value.op, fold.resize(left, type_), fold.resize(right, type_))
    return None


def _bitcast(fold: Folder, inst: Value) -> Value | None:
    value = inst.args[0]
    return value.args[0] if value.op is ops.BITCAST and value.args[0].type is inst.type else None


def _cast_reference(fold: Folder, inst: Value) -> Value | None:
    """Casting back to the type that a reference had cannot fail."""
    value = inst.args[0]
    if value.op is ops.REFCAST and value.args[0].type is inst.type:
        return value.args[0]
    return value if value.type is inst.type else None


def _extract_value(fold: Folder, inst: Value) -> Value | None:
    aggregate = inst.args[0]
    for _ in range(_LONGEST_INSERT_CHAIN):
        if aggregate.op is not ops.INSERTVALUE:
            break
        if aggregate.aux == inst.aux:
            return aggregate.args[1]
        aggregate = aggregate.args[0]
    if aggregate.op is ops.CONST and isinstance(aggregate.aux, tuple):
        member: Value = aggregate.aux[inst.aux]
        return member
    return None


RULES: Final[dict[Op, Rule]] = {
    ops.ZEXT: _zero_extend,
    ops.SEXT: _sign_extend,
    ops.TRUNC: _truncate,
    ops.BITCAST: _bitcast,
    ops.REFCAST: _cast_reference,
    ops.EXTRACTVALUE: _extract_value,
}
