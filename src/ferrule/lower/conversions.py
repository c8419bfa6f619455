"""The rules of `operations` for conversions between integers and floating point.

The machine converts signed 32-bit and 64-bit integers, and x87 only the latter. Every other
conversion is built from those so that it rounds once, and saturates as Mu requires.
"""

from __future__ import annotations

from ferrule.ir import ops
from ferrule.ir.types import DOUBLE, FLOAT, I32, I64, I128, LONG_DOUBLE, Type
from ferrule.ir.values import Value, const
from ferrule.lower.operations import RULES, Operations, container

# Where the exponent starts, its bias, and the bits that a power of two has below it.
_FORMATS = {FLOAT: (23, 127, 0), DOUBLE: (52, 1023, 0), LONG_DOUBLE: (64, 16383, 1 << 63)}


def power_of_two(type_: Type, exponent: int) -> Value:
    position, bias, mantissa = _FORMATS[type_]
    return const(type_, (exponent + bias) << position | mantissa)


def _is_native(integer: Type, floating: Type) -> bool:
    return integer is I64 or (integer is I32 and floating is not LONG_DOUBLE)


@RULES.of(ops.SITOFP)
def _from_signed(b: Operations, inst: Value) -> Value | None:
    (value,) = inst.args
    if _is_native(value.type, inst.type):
        return None
    if value.type.count < 64:
        return b.convert(ops.SITOFP, b.resize(value, I64, is_signed=True), inst.type)
    negative = b.apply(ops.SLT, value, 0)
    size = b.convert(ops.UITOFP, b.negate_if(negative, value), inst.type)
    return b.select(negative, b.apply(ops.FNEG, size), size)


@RULES.of(ops.UITOFP)
def _from_unsigned(b: Operations, inst: Value) -> Value:
    (value,), to = inst.args, inst.type
    if value.type.count < 64:
        return b.convert(ops.SITOFP, b.resize(value, I64), to)
    if value.type is I64:
        return _from_word(b, value, to)
    value = b.resize(value, container(value.type))
    if to is LONG_DOUBLE and value.type is I128:  # both halves convert exactly
        high = _from_word(b, b.resize(b.apply(ops.LSHR, value, 64), I64), to)
        low = _from_word(b, b.resize(value, I64), to)
        return b.apply(ops.FADD, b.apply(ops.FMUL, high, power_of_two(to, 64)), low)
    # Keep more leading bits than the result holds, and in the last of them whether any were lost.
    kept = I128 if to is LONG_DOUBLE else I64
    excess = b.apply(ops.SUB, value.type.count - kept.count, b.apply(ops.CLZ, value))
    excess = b.select(b.apply(ops.SLT, excess, 0), 0, excess)
    leading = b.apply(ops.LSHR, value, excess)
    lost = b.apply(ops.NE, b.apply(ops.SHL, leading, excess), value)
    leading = b.apply(ops.OR, b.resize(leading, kept), b.resize(lost, kept))
    return b.call_libm("ldexp", b.convert(ops.UITOFP, leading, to), b.resize(excess, I32))


def _from_word(b: Operations, word: Value, to: Type) -> Value:
    done, large = b.new_block(to), b.new_block(cold=True)
    b.leave_if(b.apply(ops.SLT, word, 0), large)
    b.branch(done, b.convert(ops.SITOFP, word, to))
    b.block = large
    if to is LONG_DOUBLE:
        result = b.apply(ops.FADD, b.convert(ops.SITOFP, word, to), power_of_two(to, 64))
    else:
        halved = b.apply(ops.OR, b.apply(ops.LSHR, word, 1), b.apply(ops.AND, word, 1))
        half = b.convert(ops.SITOFP, halved, to)
        result = b.apply(ops.FADD, half, half)
    return b.join(done, result)[0]


def _clamped(b: Operations, number: Value, least: int, most: int) -> Value:
    word = b.convert(ops.FPTOSI, number, I64)
    word = b.select(b.apply(ops.SLT, word, least), least, word)
    return word if most >> 63 else b.select(b.apply(ops.SGT, word, most), most, word)


@RULES.of(ops.FPTOSI)
def _to_signed(b: Operations, inst: Value) -> Value | None:
    (number,), to = inst.args, inst.type
    if _is_native(to, number.type):
        return None
    limit = 1 << (to.count - 1)
    if to.count < 64:
        return b.resize(_clamped(b, number, -limit, limit - 1), to)
    size = b.convert(ops.FPTOUI, b.apply(ops.FABS, number), to)
    negative = b.apply(ops.FOLT, number, 0)
    extreme = b.select(negative, const(to, limit), limit - 1)
    return b.select(b.apply(ops.SLT, size, 0), extreme, b.negate_if(negative, size))


@RULES.of(ops.FPTOUI)
def _to_unsigned(b: Operations, inst: Value) -> Value:
    (number,), to = inst.args, inst.type
    if to.count < 64:
        return b.resize(_clamped(b, number, 0, (1 << to.count) - 1), to)
    if to is I64:
        done, large = b.new_block(I64), b.new_block(cold=True)
        half = power_of_two(number.type, 63)
        b.leave_if(b.apply(ops.FOGE, number, half), large)
        b.branch(done, _clamped(b, number, 0, 1 << 63))
        b.block = large
        rest = b.convert(ops.FPTOSI, b.apply(ops.FSUB, number, half), I64)
        return b.join(done, b.apply(ops.XOR, rest, 1 << 63))[0]
    # A word at a time from the top. Scaling by a power of two, and each remainder, are exact.
    floating = LONG_DOUBLE if number.type is LONG_DOUBLE or to.count > 960 else DOUBLE
    rest = number = b.convert(ops.FPEXT, number, floating)
    result = const(container(to), 0)
    for position in reversed(range(0, to.count, 64)):
        scaled = b.apply(ops.FMUL, rest, power_of_two(floating, -position))
        word = b.convert(ops.FPTOUI, scaled, I64)
        result = b.apply(ops.OR, result, b.apply(ops.SHL, b.resize(word, result.type), position))
        if position:
            taken = b.apply(
                ops.FMUL, _from_word(b, word, floating), power_of_two(floating, position)
            )
            rest = b.apply(ops.FSUB, rest, taken)
    too_large = b.apply(ops.FOGE, number, power_of_two(floating, to.count))
    return b.select(too_large, -1, b.resize(result, to))
