"""Division by a constant, as shifts or as Granlund and Montgomery's multiplication by a reciprocal.

The multiplications wait for machine form, so that until then a remainder still shows its range.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops
from ferrule.ir.opcode import Op
from ferrule.ir.types import I64
from ferrule.ir.values import Value, const, signed
from ferrule.opt.bits import is_non_negative, possible_bits
from ferrule.opt.constants import DIVISIONS, is_safe_division
from ferrule.opt.folder import Folder, Rule


def _divide(fold: Folder, inst: Value) -> Value | None:
    dividend, divisor = inst.args
    if not is_safe_division(inst):
        return None
    op = inst.op
    is_remainder = op is ops.SREM or op is ops.UREM
    is_signed = op is ops.SDIV or op is ops.SREM
    by = signed(divisor) if is_signed else divisor.aux
    if is_signed and by > 0 and is_non_negative(dividend):
        return fold.binary(ops.UREM if is_remainder else ops.UDIV, dividend, divisor)
    if abs(by) == 1:
        return const(inst.type, 0) if is_remainder else fold.binary(ops.MUL, dividend, divisor)
    if not is_signed and by.bit_count() == 1:
        if is_remainder:
            return fold.binary(ops.AND, dividend, by - 1)
        return fold.binary(ops.LSHR, dividend, by.bit_length() - 1)
    if not fold.is_machine_form:
        return None
    if is_signed:
        quotient = _signed_quotient(fold, dividend, abs(by))
    else:
        quotient = _unsigned_quotient(fold, dividend, by)
    if is_remainder:
        return fold.binary(ops.SUB, dividend, fold.binary(ops.MUL, quotient, abs(by)))
    return quotient if by > 0 else fold.binary(ops.MUL, quotient, -1)


def _reciprocal(divisor: int, largest: int, least_shift: int) -> tuple[int, int]:
    """The smallest multiplier and shift that divide everything up to `largest` by `divisor`."""
    shift = least_shift
    while True:
        multiplier = (1 << shift) // divisor + 1
        if (multiplier * divisor - (1 << shift)) * largest < 1 << shift:
            return multiplier, shift
        shift += 1


def _unsigned_quotient(fold: Folder, dividend: Value, divisor: int) -> Value:
    largest = possible_bits(dividend)
    wide = fold.resize(dividend, I64)
    multiplier, shift = _reciprocal(divisor, largest, 0)
    if multiplier * largest < 1 << 64 and shift < 64:
        quotient = fold.binary(ops.LSHR, fold.binary(ops.MUL, wide, multiplier), shift)
        return fold.resize(quotient, dividend.type)
    multiplier, shift = _reciprocal(divisor, largest, 64)
    high = fold.binary(ops.UMULH, wide, multiplier)
    if multiplier >> 64:
        # The multiplier's 65th bit adds the dividend once more; halving first avoids the carry.
        half = fold.binary(ops.LSHR, fold.binary(ops.SUB, wide, high), 1)
        high, shift = fold.binary(ops.ADD, half, high), shift - 1
    return fold.resize(fold.binary(ops.LSHR, high, shift - 64), dividend.type)


def _signed_quotient(fold: Folder, dividend: Value, divisor: int) -> Value:
    width = dividend.type.count
    sign = fold.binary(ops.ASHR, dividend, width - 1)
    if divisor.bit_count() == 1:
        shift = divisor.bit_length() - 1
        bias = fold.binary(ops.LSHR, dividend if shift == 1 else sign, width - shift)
        return fold.binary(ops.ASHR, fold.binary(ops.ADD, dividend, bias), shift)
    multiplier, shift = _reciprocal(divisor, 1 << width - 1, 64 if width == 64 else 0)
    if width == 64:
        product = fold.binary(ops.SMULH, dividend, multiplier)
        if multiplier >> 63:
            product = fold.binary(ops.ADD, product, dividend)
        shift -= 64
    else:
        product = fold.binary(ops.MUL, fold.resize(dividend, I64, ops.SEXT), multiplier)
    floor = fold.resize(fold.binary(ops.ASHR, product, shift), dividend.type)
    return fold.binary(ops.SUB, floor, sign)


RULES: Final[dict[Op, Rule]] = dict.fromkeys(DIVISIONS, _divide)
