"""Raw memory, which nothing checks, and C's pointers, which check every access."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Final, TypeVar

from ferrule import abi
from ferrule.errors import Fault
from ferrule.frontends.system.dialect.functions import inline
from ferrule.frontends.system.dialect.marks import (
    Scalar,
    add_static,
    intrinsic,
    scalar_of,
    static_at,
)
from ferrule.frontends.system.dialect.numbers import wrap
from ferrule.frontends.system.dialect.simulation import (
    load_bits,
    machine,
    static_shadow,
    store_bits,
)
from ferrule.ir import types

_T = TypeVar("_T")


@intrinsic
def load(kind: type[_T], address: int) -> _T:
    """The value at `address`. A Pointer comes with its capability from shadow memory."""
    scalar = scalar_of(kind)
    bits = load_bits(address, scalar.type.size)
    made: Callable[..., _T] = getattr(kind, "__origin__", kind)
    if scalar.type is types.PTR:
        return made(load_shadow(address), wrap(bits))
    if made is float:
        code = "<d" if scalar.type is types.DOUBLE else "<f"
        return made(*struct.unpack(code, bits.to_bytes(scalar.type.size, "little")))
    sign = 1 << 8 * scalar.type.size - 1 if scalar.signed else 0
    return made((bits ^ sign) - sign)


@intrinsic
def store(kind: type[_T], address: int, value: _T) -> None:
    type_ = scalar_of(kind).type
    bits: Any = value
    if isinstance(value, Pointer):
        store_shadow(address, value.lower)
        bits = value.address
    elif isinstance(value, float):
        bits = int.from_bytes(struct.pack("<d" if type_ is types.DOUBLE else "<f", value), "little")
    store_bits(address, type_.size, bits)


@intrinsic
def load_word(address: int) -> int:
    return wrap(load_bits(address, 8))


@intrinsic
def store_word(address: int, value: int) -> None:
    store_bits(address, 8, value)


@intrinsic
def load_shadow(address: int) -> int:
    """The `lower` of the pointer stored at `address`."""
    if static_at(address):
        return static_shadow.get(address & ~7, 0)
    return machine().load((address & ~7) + abi.SHADOW_OFFSET, 8)


@intrinsic
def store_shadow(address: int, lower: int) -> None:
    if static_at(address):
        static_shadow[address & ~7] = lower
    else:
        machine().store((address & ~7) + abi.SHADOW_OFFSET, 8, lower)


@intrinsic
def move_chunks(destination: int, source: int, count: int = 1) -> None:
    """Load a constant `count` of 16-byte chunks, then store them. Shadow is left alone."""
    words = [load_bits(source + 8 * index, 8) for index in range(2 * count)]
    for index, word in enumerate(words):
        store_bits(destination + 8 * index, 8, word)


@intrinsic
def zero_chunk(address: int) -> None:
    """Clear 16 bytes."""
    store_bits(address, 8, 0)
    store_bits(address + 8, 8, 0)


# Atomics are sequentially consistent, and work on a word unless given a narrower `kind`.


@intrinsic
def atomic_load(address: int, kind: type[int] = int) -> int:
    return load(kind, address)


@intrinsic
def atomic_store(address: int, value: int, kind: type[int] = int) -> None:
    store(kind, address, value)


@intrinsic
def store_release(address: int, value: int, kind: type[int] = int) -> None:
    """Cheaper than `atomic_store`: a later load may pass it."""
    store(kind, address, value)


@intrinsic
def atomic_exchange(address: int, value: int, kind: type[int] = int) -> int:
    old = load(kind, address)
    store(kind, address, value)
    return old


@intrinsic
def atomic_add(address: int, amount: int, kind: type[int] = int) -> int:
    """Gives the old value."""
    return atomic_exchange(address, load(kind, address) + amount, kind)


@intrinsic
def compare_and_swap(address: int, expected: int, desired: int, kind: type[int] = int) -> int:
    """Gives the old value, which is `expected` if it was replaced."""
    old = load(kind, address)
    if old == expected:
        store(kind, address, desired)
    return old


@intrinsic
def fence() -> None:
    """No access moves across this."""


# C's pointers.


class Pointer:
    """An address with a capability. It is true unless null, and `==` compares addresses alone."""

    SCALAR: ClassVar = Scalar(types.PTR)
    __slots__ = ("address", "lower")

    def __init__(self, lower: int, address: int) -> None:
        self.lower: Final = lower
        self.address: Final = address

    def __bool__(self) -> bool:
        return self.address != 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pointer) and self.address == other.address

    def __hash__(self) -> int:
        return self.address

    @intrinsic
    def __add__(self, distance: int) -> Pointer:
        return Pointer(self.lower, self.address + distance)

    @inline
    def __sub__(self, distance: int) -> Pointer:
        return self + -distance

    @intrinsic
    def at(self, address: int) -> Pointer:
        """The same capability with another address."""
        return Pointer(self.lower, address)

    @intrinsic
    def check(self, size: int, write: bool = False) -> int:
        """The address, once `size` bytes there are known to be accessible. `write` is constant."""
        if size:
            if not self.lower:
                raise Fault("null-pointer" if self.address < abi.NULL_LIMIT else "no-capability")
            if not 0 < size <= self.room(write):
                raise Fault("out-of-bounds")
        return self.address

    @inline
    def room(self, write: bool = False) -> int:
        """How many bytes from here on are accessible."""
        if not self.lower:
            return 0
        upper = load_word(self.lower + (abi.WRITE_UPPER if write else abi.READ_UPPER))
        return upper - self.address if self.lower <= self.address <= upper else 0

    @intrinsic
    def load(self, kind: type[_T], offset: int = 0) -> _T:
        return load(kind, (self + offset).check(scalar_of(kind).type.size))

    @intrinsic
    def store(self, kind: type[_T], value: _T, offset: int = 0) -> None:
        store(kind, (self + offset).check(scalar_of(kind).type.size, True), value)

    @intrinsic
    def copy_from(self, source: Pointer, size: int) -> None:
        """memmove, with the capabilities of the pointers that move."""
        machine().call("ferrule:copy", self.check(size, True), source.check(size), size)

    @intrinsic
    def fill(self, byte: int, size: int) -> None:
        machine().call("ferrule:fill", self.check(size, True), byte, size)


NULL: Final = Pointer(0, 0)


@intrinsic
def local(size: int) -> Pointer:
    """A zeroed C local of a constant size, which is safe to hand to C."""
    lower = scratch(abi.HEADER_SIZE + size) + abi.HEADER_SIZE
    store_word(lower + abi.READ_UPPER, lower + size)
    store_word(lower + abi.WRITE_UPPER, lower + size)
    return Pointer(lower, lower)


# Memory of the runtime's own.


def static_object(
    size: int,
    data: bytes = b"",
    name: str = "",
    read_only: bool = False,
    pointers: Mapping[int, Pointer] | None = None,
) -> Pointer:
    """At a module's top level: an object that C may point to, and knows as `name` if given one.

    `pointers` gives other static objects by the offset at which they are stored.
    """
    stored = tuple((offset, pointer.address) for offset, pointer in (pointers or {}).items())
    address = add_static(size, data, name, read_only, stored).address
    return Pointer(address, address)


@intrinsic
def text(constant: str | bytes) -> int:
    """The address of a constant, with a NUL after it. It is also the `lower` of those bytes."""
    data = (constant.encode() if isinstance(constant, str) else constant) + b"\0"
    return add_static(len(data), data, read_only=True).address


@inline
def literal(constant: str | bytes) -> Pointer:
    """A C string literal."""
    address = text(constant)
    return Pointer(address, address)


@intrinsic
def scratch(size: int) -> int:
    """The address of a constant `size` of this frame: 16-aligned, uninitialised, unchecked."""
    return add_static(size).address
