"""The meaning of each instruction that computes on numbers alone.

A rule takes the operands' type, the result's type and the operands' bits, and may return any
integer: it is then wrapped to the result's width. A vector is computed one element at a time.
"""

from __future__ import annotations

import ctypes
import math
import operator
import struct
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any, Final

from ferrule.formal.state import Stop
from ferrule.ir import ops
from ferrule.ir.floats import Exact, exact_value, nearest_bits
from ferrule.ir.opcode import TABLE, Op
from ferrule.ir.types import DOUBLE, FLOAT, LONG_DOUBLE, Type

Rule = Callable[..., int]


def wrapped(type_: Type, number: int) -> int:
    return number & ((1 << type_.count) - 1)


def signed(type_: Type, bits: int) -> int:
    return bits - (bits >> (type_.count - 1) << type_.count)


def _unsigned(type_: Type, bits: int) -> int:
    return bits


def _reading(read: Callable[[Type, int], Any], operation: Callable[..., Any]) -> Rule:
    return lambda type_, _, *operands: operation(*[read(type_, bits) for bits in operands])


def _quotient(dividend: int, divisor: int) -> int:
    if not divisor:
        raise Stop("division-by-zero", is_catchable=True)
    magnitude = abs(dividend) // abs(divisor)
    return magnitude if (dividend < 0) == (divisor < 0) else -magnitude


def _remainder(dividend: int, divisor: int) -> int:
    return dividend - divisor * _quotient(dividend, divisor)


def _distance(type_: Type, count: int) -> int:
    """A shift uses as many of its count's bits as it takes to name a bit of the type."""
    return count % (1 << (type_.count - 1).bit_length())


def _rotated(type_: Type, _: Type, bits: int, count: int) -> int:
    count %= type_.count
    return bits << count | bits >> (type_.count - count)


def _reversed_bytes(type_: Type, _: Type, bits: int) -> int:
    return int.from_bytes(bits.to_bytes(type_.count // 8, "little"), "big")


_UNSIGNED_OPERATIONS: Final[dict[Op, Callable[..., Any]]] = {
    ops.ADD: operator.add,
    ops.SUB: operator.sub,
    ops.MUL: operator.mul,
    ops.UDIV: _quotient,
    ops.UREM: _remainder,
    ops.AND: operator.and_,
    ops.OR: operator.or_,
    ops.XOR: operator.xor,
    ops.POPCOUNT: int.bit_count,
    ops.TRUNC: int,
    ops.ZEXT: int,
    ops.EQ: operator.eq,
    ops.NE: operator.ne,
    ops.ULT: operator.lt,
    ops.ULE: operator.le,
    ops.UGT: operator.gt,
    ops.UGE: operator.ge,
}
_SIGNED_OPERATIONS: Final[dict[Op, Callable[..., Any]]] = {
    ops.SDIV: _quotient,
    ops.SREM: _remainder,
    ops.SEXT: int,
    ops.SLT: operator.lt,
    ops.SLE: operator.le,
    ops.SGT: operator.gt,
    ops.SGE: operator.ge,
}
_OVERFLOWING: Final = {
    TABLE[f"{letter}{name}O"]: (read, operation)
    for letter, read in (("S", signed), ("U", _unsigned))
    for name, operation in (("ADD", operator.add), ("SUB", operator.sub), ("MUL", operator.mul))
}
OVERFLOWING: Final = frozenset(_OVERFLOWING)


def with_overflow(op: Op, type_: Type, left: int, right: int) -> tuple[int, int]:
    read, operation = _OVERFLOWING[op]
    exact = operation(read(type_, left), read(type_, right))
    return wrapped(type_, exact), int(read(type_, wrapped(type_, exact)) != exact)


def number_of(type_: Type, bits: int) -> Exact:
    if type_ is LONG_DOUBLE:
        return exact_value(type_, bits)
    image = bits.to_bytes(type_.size, "little")
    return float(struct.unpack("<f" if type_ is FLOAT else "<d", image)[0])


def bits_of(type_: Type, number: Exact) -> int:
    if isinstance(number, float) and type_ is not LONG_DOUBLE:
        rounded = ctypes.c_double(number) if type_ is DOUBLE else ctypes.c_float(number)
        return int.from_bytes(rounded, "little")
    return nearest_bits(type_, number)


def _divided(dividend: Any, divisor: Any) -> Any:
    return dividend / divisor if divisor else dividend * math.copysign(math.inf, divisor)


def _arithmetic(operation: Callable[[Any, Any], Any]) -> Rule:
    """A double is wide enough that rounding its result again gives the right float."""

    def rule(type_: Type, _: Type, left: int, right: int) -> int:
        numbers = number_of(type_, left), number_of(type_, right)
        if len({type(number) for number in numbers}) == 2:
            # A long double with a zero, an infinity or NaN: only adding zero keeps its magnitude.
            if 0 in numbers and operation in (operator.add, operator.sub):
                return bits_of(type_, operation(Fraction(numbers[0]), Fraction(numbers[1])))
            signs = [n if isinstance(n, float) else float(n / abs(n)) for n in numbers]
            return bits_of(type_, operation(*signs))
        return bits_of(type_, operation(*numbers))

    return rule


@cache
def libm(name: str, type_: Type) -> Callable[..., int]:
    """The C library's function for this type, from bits to bits."""
    base, suffix = {FLOAT: (ctypes.c_float, "f"), DOUBLE: (ctypes.c_double, "")}.get(
        type_, (ctypes.c_longdouble, "l")
    )
    function = ctypes.CDLL("libm.so.6")[name + suffix]
    # ctypes would turn a result of the base class into a Python float, and lose bits.
    function.restype = unconverted = type("Unconverted", (base,), {})

    def call(*operands: int) -> int:
        images = (bits.to_bytes(type_.size, "little") for bits in operands)
        result = function(*map(unconverted.from_buffer_copy, images))  # type: ignore[attr-defined]
        return wrapped(type_, int.from_bytes(result, "little"))

    return call


def _from_libm(name: str) -> Rule:
    return lambda type_, _, *operands: libm(name, type_)(*operands)


def _float_comparison(name: str) -> Rule:
    """The name says whether NaN makes it true (U) or false (O), and then how numbers compare."""
    always = {"FTRUE": (1, 1), "FFALSE": (0, 0), "FORD": (0, 1), "FUNO": (1, 0)}.get(name)

    def rule(type_: Type, _: Type, left: int, right: int) -> int:
        one, other = number_of(type_, left), number_of(type_, right)
        is_ordered = one == one and other == other
        if always:
            return always[is_ordered]
        return getattr(operator, name[2:].lower())(one, other) if is_ordered else name[1] == "U"

    return rule


def _saturated(number: Exact, low: int, high: int) -> int:
    return 0 if number != number else math.trunc(max(low, min(number, high)))


RULES: Final[dict[Op, Rule]] = {
    **{op: _reading(_unsigned, operation) for op, operation in _UNSIGNED_OPERATIONS.items()},
    **{op: _reading(signed, operation) for op, operation in _SIGNED_OPERATIONS.items()},
    ops.SHL: lambda t, _, bits, count: bits << _distance(t, count),
    ops.LSHR: lambda t, _, bits, count: bits >> _distance(t, count),
    ops.ASHR: lambda t, _, bits, count: signed(t, bits) >> _distance(t, count),
    ops.ROTL: _rotated,
    ops.SMULH: lambda t, _, left, right: signed(t, left) * signed(t, right) >> t.count,
    ops.UMULH: lambda t, _, left, right: left * right >> t.count,
    ops.CLZ: lambda t, _, bits: t.count - bits.bit_length(),
    ops.CTZ: lambda t, _, bits: (bits & -bits).bit_length() - 1 if bits else t.count,
    ops.BSWAP: _reversed_bytes,
    ops.FADD: _arithmetic(operator.add),
    ops.FSUB: _arithmetic(operator.sub),
    ops.FMUL: _arithmetic(operator.mul),
    ops.FDIV: _arithmetic(_divided),
    ops.FREM: _from_libm("fmod"),
    ops.FNEG: lambda t, _, bits: bits ^ 1 << (t.count - 1),
    ops.FABS: lambda t, _, bits: bits & ~(1 << (t.count - 1)),
    **{
        TABLE[f"F{name.upper()}"]: _from_libm(name)
        for name in "sqrt floor ceil trunc rint sin cos tan exp log pow atan2".split()  # noqa: SIM905
    },
    **{op: _float_comparison(op.name) for op in ops.NEGATED if op.name[0] == "F"},
    ops.FPTRUNC: lambda t, u, bits: bits_of(u, number_of(t, bits)),
    ops.FPEXT: lambda t, u, bits: bits_of(u, number_of(t, bits)),
    ops.FPTOUI: lambda t, u, bits: _saturated(number_of(t, bits), 0, (1 << u.count) - 1),
    ops.FPTOSI: lambda t, u, bits: _saturated(
        number_of(t, bits), -(1 << u.count - 1), (1 << u.count - 1) - 1
    ),
    ops.UITOFP: lambda t, u, bits: bits_of(u, Fraction(bits)),
    ops.SITOFP: lambda t, u, bits: bits_of(u, Fraction(signed(t, bits))),
}

# What ATOMICRMW stores, from the type, the old value and the operand.
UPDATES: Final[dict[str, Callable[[Type, int, int], int]]] = {
    "ADD": lambda t, old, operand: old + operand,
    "SUB": lambda t, old, operand: old - operand,
    "AND": lambda t, old, operand: old & operand,
    "NAND": lambda t, old, operand: ~(old & operand),
    "OR": lambda t, old, operand: old | operand,
    "XOR": lambda t, old, operand: old ^ operand,
    "MAX": lambda t, old, operand: max(signed(t, old), signed(t, operand)),
    "MIN": lambda t, old, operand: min(signed(t, old), signed(t, operand)),
    "UMAX": lambda t, old, operand: max(old, operand),
    "UMIN": lambda t, old, operand: min(old, operand),
}


def compute(op: Op, operand: Type, result: Type, operands: list[Any]) -> Any:
    rule = RULES[op]
    if result.kind != "vector":
        return wrapped(result, rule(operand, result, *operands))
    operand, result = operand.members[0], result.members[0]
    lanes = zip(*operands, strict=True)
    return tuple(wrapped(result, rule(operand, result, *lane)) for lane in lanes)


def reinterpret(source: Type, target: Type, value: Any) -> Any:
    """BITCAST. A vector's first element holds the lowest bits."""
    if source.kind == "vector":
        value = sum(bits << index * source.members[0].count for index, bits in enumerate(value))
    if target.kind != "vector":
        return value
    (element,) = target.members
    return tuple(wrapped(element, value >> index * element.count) for index in range(target.count))
