"""Number types, and the arithmetic that Python has no operator for."""

from __future__ import annotations

import struct
from typing import Annotated, ClassVar

from ferrule.frontends.system.dialect.marks import (
    Scalar,
    intrinsic,
    scalar_of,
)
from ferrule.ir import types

Int8 = Annotated[int, Scalar(types.I8, signed=True)]
Int16 = Annotated[int, Scalar(types.I16, signed=True)]
Int32 = Annotated[int, Scalar(types.I32, signed=True)]
UInt8 = Annotated[int, Scalar(types.I8)]
UInt16 = Annotated[int, Scalar(types.I16)]
UInt32 = Annotated[int, Scalar(types.I32)]
Float32 = Annotated[float, Scalar(types.FLOAT)]
Capability = Annotated[int, Scalar(types.CAP)]  # a `lower`, where the IR's signature says so


class LongDouble(float):
    """The x87's format. Under CPython it has only a double's precision."""

    SCALAR: ClassVar = Scalar(types.LONG_DOUBLE)

    def __add__(self, other: float) -> LongDouble:
        return LongDouble(float(self) + other)

    def __sub__(self, other: float) -> LongDouble:
        return LongDouble(float(self) - other)

    def __mul__(self, other: float) -> LongDouble:
        return LongDouble(float(self) * other)

    def __truediv__(self, other: float) -> LongDouble:
        return LongDouble(float(self) / other)

    def __neg__(self) -> LongDouble:
        return LongDouble(-float(self))


@intrinsic
def wrap(value: int) -> int:
    """`value` as a signed 64-bit word. Compiled, this is nothing."""
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


@intrinsic
def narrow(kind: type[int], value: int) -> int:
    """`value` as it would come back from a field of that kind."""
    scalar = scalar_of(kind)
    sign = 1 << scalar.type.count - 1 if scalar.signed else 0
    return (value + sign) % (1 << scalar.type.count) - sign


def _unsigned(value: int) -> int:
    return value % (1 << 64)


@intrinsic
def below(left: int, right: int) -> bool:
    """Unsigned `<`."""
    return _unsigned(left) < _unsigned(right)


@intrinsic
def shift_right(value: int, count: int) -> int:
    """Unsigned `>>`."""
    return wrap(_unsigned(value) >> count)


@intrinsic
def unsigned_divide(left: int, right: int) -> int:
    return wrap(_unsigned(left) // _unsigned(right))


@intrinsic
def unsigned_remainder(left: int, right: int) -> int:
    return wrap(_unsigned(left) % _unsigned(right))


@intrinsic
def multiply_high(left: int, right: int) -> int:
    """The high half of the unsigned product."""
    return wrap(_unsigned(left) * _unsigned(right) >> 64)


@intrinsic
def leading_zeros(value: int) -> int:
    return 64 - _unsigned(value).bit_length()


@intrinsic
def trailing_zeros(value: int) -> int:
    return (value & -value).bit_length() - 1 if _unsigned(value) else 64


@intrinsic
def count_ones(value: int) -> int:
    return _unsigned(value).bit_count()


@intrinsic
def swap_bytes(value: int) -> int:
    return int.from_bytes(_unsigned(value).to_bytes(8, "little"), "big", signed=True)


@intrinsic
def float_bits(value: float) -> int:
    return int.from_bytes(struct.pack("<d", value), "little", signed=True)


@intrinsic
def float_from_bits(bits: int) -> float:
    return float(*struct.unpack("<d", _unsigned(bits).to_bytes(8, "little")))
