"""The three floating-point formats, converted exactly between their bits and numbers."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Final

from ferrule.ir.types import Type

# A finite number other than zero is a Fraction. Zeros, infinities and NaN are floats.
Exact = Fraction | float

# Bits of precision and of exponent. Only a long double stores its leading bit.
_FORMATS: Final = {"float": (24, 8), "double": (53, 11), "longdouble": (64, 15)}


def exact_value(type_: Type, bits: int) -> Exact:
    precision, exponent_bits = _FORMATS[type_.kind]
    sign = -1 if bits >> (type_.count - 1) else 1
    exponent = bits >> (type_.count - 1 - exponent_bits) & ((1 << exponent_bits) - 1)
    leading = 1 << (precision - 1)
    fraction = bits & (leading - 1)
    if exponent == (1 << exponent_bits) - 1:
        return math.copysign(math.nan if fraction else math.inf, sign)
    if not exponent and not fraction:
        return sign * 0.0
    bias = (1 << (exponent_bits - 1)) - 1
    scale = Fraction(2) ** (max(exponent, 1) - bias - precision + 1)
    return sign * (fraction | leading if exponent else fraction) * scale


def nearest_bits(type_: Type, number: Exact) -> int:
    """Round once: to nearest, ties to even."""
    precision, exponent_bits = _FORMATS[type_.kind]
    leading = 1 << (precision - 1)
    highest = (1 << exponent_bits) - 1
    negative = math.copysign(1, number) < 0 if isinstance(number, float) else number < 0
    if isinstance(number, float) and not math.isfinite(number):
        exponent, significand = highest, leading | leading >> 1 if math.isnan(number) else leading
    else:
        exponent, significand = _round(abs(Fraction(number)), precision, highest >> 1)
        if exponent >= highest:
            exponent, significand = highest, leading
    stored = type_.count - 1 - exponent_bits
    return (negative << exponent_bits | exponent) << stored | significand & ((1 << stored) - 1)


def _round(magnitude: Fraction, precision: int, bias: int) -> tuple[int, int]:
    """The biased exponent and the significand."""
    power = magnitude.numerator.bit_length() - magnitude.denominator.bit_length()
    if magnitude < Fraction(2) ** power:
        power -= 1
    power = max(power, 1 - bias)
    significand = round(magnitude / Fraction(2) ** (power - precision + 1))
    if significand >> precision:
        power, significand = power + 1, significand >> 1
    return power + bias if significand >> (precision - 1) else 0, significand
