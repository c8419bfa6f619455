"""Memory for the wrappers: private copies for glibc to trust, and objects to hand to C."""

from typing import Final

from ferrule.runtime.faults import stop
from ferrule.runtime.gc import malloc, pool
from ferrule.runtime.libc import host
from ferrule.runtime.system import (
    Pointer,
    below,
    cold,
    inline,
    load_word,
    multiply_high,
    native,
    return_slot,
    scratch,
    unlikely,
    wrap,
)

ALIGN: Final = 16
# A private copy up to this size is on the stack.
SPARE: Final = 512


@inline
def whole(lower: int) -> Pointer:
    """A pointer to the start of an object."""
    return Pointer(lower, lower)


@inline
def product(count: int, size: int) -> int:
    """`count * size`, or if that overflows a size that no object has."""
    return -1 if multiply_high(count, size) else wrap(count * size)


@inline
def smaller(left: int, right: int) -> int:
    """Of two sizes, which are unsigned."""
    return left if below(left, right) else right


@native
def new_object(size: int) -> Pointer:
    """Zeroed memory that lasts while anything points to it."""
    lower = pool.allocate(size, ALIGN, 0)
    if not lower:
        stop("out-of-memory")
    return whole(lower)


@inline
def new_freeable(size: int) -> Pointer:
    """As from malloc, but errno is left alone."""
    return malloc.allocate_freeable(size, ALIGN, load_word(return_slot()))


@cold
def _spill(size: int) -> int:
    return new_object(size).address


@inline
def private(size: int, spare: int = SPARE) -> int:
    """Uninitialised memory that C has no capability for. `keep` it for as long as it is in use."""
    return _spill(size) if unlikely(below(spare, size)) else scratch(spare)


@native
def copy_of(address: int, size: int) -> Pointer:
    """glibc's bytes, as an object for C."""
    copy = new_object(size)
    host.memmove(copy.address, address, size)
    return copy


@inline
def write_bytes(destination: Pointer, source: int, size: int) -> None:
    host.memmove(destination.check(size, True), source, size)


@inline
def read_bytes(destination: int, source: Pointer, size: int) -> None:
    host.memmove(destination, source.check(size), size)


@native
def private_vectors(vectors: Pointer, count: int, writes: bool) -> int:
    """A copy of an array of struct iovec, each of whose buffers is checked and kept by it."""
    size = product(count, 16)
    vectors.check(size)
    copy = new_object(size)
    copy.copy_from(vectors, size)
    for offset in range(0, size, 16):
        buffer, length = copy.load(Pointer, offset), copy.load(int, offset + 8)
        if writes:
            buffer.check(length, True)
        buffer.check(length)
    return copy.address
