"""Constants: making them, comparing them, and computing with them.

The formal interpreter has its own arithmetic on purpose, since it is the oracle for this one.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable
from typing import Final

from ferrule.ir import ops
from ferrule.ir.opcode import Op
from ferrule.ir.types import DOUBLE, FLOAT, I1, Type
from ferrule.ir.values import Block, Value, const, float_const, signed

TRUE: Final = const(I1, 1)
FALSE: Final = const(I1, 0)


def zero(type_: Type) -> Value:
    """The zero of a scalar or a vector."""
    if type_.kind == "vector":
        return Value(ops.CONST, type_, [], (const(type_.members[0], 0),) * type_.count)
    return const(type_, 0)


def identity(value: Value) -> object:
    """A key that two values of one type share exactly when they are known to be the same."""
    return value.aux if value.op is ops.CONST else value


def same(one: Value, other: Value) -> bool:
    """Whether two values of one type are known to be the same."""
    return one is other or (one.op is ops.CONST is other.op and one.aux == other.aux)


def has_constant(value: Value, op: Op) -> bool:
    """Whether `value` is `op` applied to something and a constant."""
    return value.op is op and value.args[1].op is ops.CONST


def _quotient(dividend: int, divisor: int) -> int:
    magnitude = abs(dividend) // abs(divisor)
    return magnitude if (dividend < 0) == (divisor < 0) else -magnitude


_ON_UNSIGNED: Final[dict[Op, Callable[[int, int], int]]] = {
    ops.ADD: operator.add,
    ops.SUB: operator.sub,
    ops.MUL: operator.mul,
    ops.UDIV: operator.floordiv,
    ops.UREM: operator.mod,
    ops.AND: operator.and_,
    ops.OR: operator.or_,
    ops.XOR: operator.xor,
    ops.EQ: operator.eq,
    ops.NE: operator.ne,
    ops.ULT: operator.lt,
    ops.ULE: operator.le,
    ops.UGT: operator.gt,
    ops.UGE: operator.ge,
}
_ON_SIGNED: Final[dict[Op, Callable[[int, int], int]]] = {
    ops.SDIV: _quotient,
    ops.SREM: lambda dividend, divisor: dividend - divisor * _quotient(dividend, divisor),
    ops.SLT: operator.lt,
    ops.SLE: operator.le,
    ops.SGT: operator.gt,
    ops.SGE: operator.ge,
}
_ON_FLOATS: Final[dict[Op, Callable[[float, float], float]]] = {
    ops.FADD: operator.add,
    ops.FSUB: operator.sub,
    ops.FMUL: operator.mul,
    ops.FDIV: operator.truediv,
}
# Neither operand is a NaN when these are used, so ordered and unordered agree.
_FLOAT_ORDER: Final[dict[Op, Callable[[float, float], bool]]] = {
    op: relation
    for relation, pair in (
        (operator.eq, (ops.FOEQ, ops.FUEQ)),
        (operator.ne, (ops.FONE, ops.FUNE)),
        (operator.lt, (ops.FOLT, ops.FULT)),
        (operator.le, (ops.FOLE, ops.FULE)),
        (operator.gt, (ops.FOGT, ops.FUGT)),
        (operator.ge, (ops.FOGE, ops.FUGE)),
    )
    for op in pair
}
DIVISIONS: Final = (ops.SDIV, ops.SREM, ops.UDIV, ops.UREM)


def is_safe_division(inst: Value) -> bool:
    """Whether `inst` divides by a constant other than zero."""
    if inst.op not in DIVISIONS or inst.type.kind != "int":
        return False
    return inst.args[1].op is ops.CONST and inst.args[1].aux != 0


def evaluate(op: Op, type_: Type, args: list[Value]) -> Value | None:
    """The result of `op` on one or two constants, unless it would fault or is better left to the
    processor, as anything involving a NaN is."""
    first = args[0]
    if first.type is DOUBLE or first.type is FLOAT:
        return _on_floats(op, type_, args)
    if first.type.kind == "longdouble" or not isinstance(first.aux, int):
        return None
    if len(args) == 1:
        return _on_integer(op, type_, first)
    second = args[1]
    if op in DIVISIONS and not second.aux:
        return None
    if op in _ON_UNSIGNED:
        return const(type_, int(_ON_UNSIGNED[op](first.aux, second.aux)))
    if op in _ON_SIGNED:
        return const(type_, int(_ON_SIGNED[op](signed(first), signed(second))))
    return _on_wide_or_shifted(op, first, second) if first.type is second.type else None


def evaluate_block(block: Block, known: dict[Value, Value]) -> None:
    """Add to `known` each value of `block` that is a constant, given what is there already."""
    for inst in block.insts:
        args = inst.args
        if not 0 < len(args) <= 2 or known.get(args[0], args[0]).op is not ops.CONST:
            continue
        args = [known.get(arg, arg) for arg in args]
        if args[-1].op is ops.CONST and not inst.op.effects and not inst.results:
            result = evaluate(inst.op, inst.type, args)
            if result is not None:
                known[inst] = result


def _on_wide_or_shifted(op: Op, first: Value, second: Value) -> Value | None:
    type_ = first.type
    width = type_.count
    if op is ops.UMULH:
        return const(type_, first.aux * second.aux >> width)
    if op is ops.SMULH:
        return const(type_, signed(first) * signed(second) >> width)
    if type_.kind != "int":
        return None
    count = second.aux if width & (width - 1) else second.aux & (width - 1)
    if count >= width:
        return None
    if op is ops.SHL:
        return const(type_, first.aux << count)
    if op is ops.LSHR:
        return const(type_, first.aux >> count)
    if op is ops.ASHR:
        return const(type_, signed(first) >> count)
    if op is ops.ROTL:
        return const(type_, first.aux << count | first.aux >> width - count)
    return None


def _on_integer(op: Op, type_: Type, operand: Value) -> Value | None:
    bits: int = operand.aux
    if op is ops.ZEXT or op is ops.TRUNC or op is ops.ADDRESS:
        return const(type_, bits)
    if op is ops.SEXT:
        return const(type_, signed(operand))
    if op is ops.CLZ:
        return const(type_, type_.count - bits.bit_length())
    if op is ops.CTZ:
        return const(type_, (bits & -bits).bit_length() - 1 if bits else type_.count)
    if op is ops.POPCOUNT:
        return const(type_, bits.bit_count())
    if op is ops.BSWAP and type_.count % 8 == 0:
        return const(type_, int.from_bytes(bits.to_bytes(type_.count // 8), "little"))
    if type_ is DOUBLE or type_ is FLOAT:
        if op is ops.BITCAST:
            return const(type_, bits)
        if op is ops.SITOFP or op is ops.UITOFP:
            number = signed(operand) if op is ops.SITOFP else bits
            # Beyond this, going through a double would round twice.
            return float_const(type_, float(number)) if abs(number) <= 1 << 53 else None
    return None


def number_of(constant: Value) -> float:
    """The value of a float or double constant."""
    packed = constant.aux.to_bytes(constant.type.size, "little")
    return float(struct.unpack("<d" if constant.type is DOUBLE else "<f", packed)[0])


def _on_floats(op: Op, type_: Type, args: list[Value]) -> Value | None:
    first = args[0]
    if op is ops.BITCAST:
        return const(type_, first.aux) if type_.kind == "int" else None
    if op is ops.FNEG or op is ops.FABS:
        sign = 1 << type_.count - 1
        return const(type_, first.aux ^ sign if op is ops.FNEG else first.aux & ~sign)
    if first.type is not args[-1].type:
        return None
    left, right = number_of(first), number_of(args[-1])
    if not (math.isfinite(left) and math.isfinite(right)):
        return None
    if op in _FLOAT_ORDER:
        return TRUE if _FLOAT_ORDER[op](left, right) else FALSE
    if op is ops.FPTOSI or op is ops.FPTOUI:
        lowest = -(1 << type_.count - 1) if op is ops.FPTOSI else 0
        return const(type_, min(max(int(left), lowest), lowest + (1 << type_.count) - 1))
    # A double has over twice a float's precision, so rounding its result again is exact.
    if op in _ON_FLOATS and (right or op is not ops.FDIV):
        result = _ON_FLOATS[op](left, right)
    elif op is ops.FPEXT or op is ops.FPTRUNC:
        result = left
    else:
        return None
    fits = type_ is DOUBLE or (type_ is FLOAT and abs(result) < 2.0**127)
    return float_const(type_, result) if fits else None
