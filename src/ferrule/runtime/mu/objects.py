"""What managed code asks of the runtime about objects: pinnable ones, casts, and copies."""

from __future__ import annotations

from typing import Final

from ferrule.lower import layout, services
from ferrule.runtime.faults import stop
from ferrule.runtime.gc import pool
from ferrule.runtime.system import (
    below,
    external,
    foreign,
    implements,
    inline,
    load_shadow,
    load_word,
    native,
    store_shadow,
    store_word,
)

_MEMBER_SIZE: Final = 16

_memmove = foreign("memmove", int, int, int, int)
_remember = external("ferrule:remember", None, int, int)


@inline
def trailer_of(ref: int) -> int:
    return (load_word(ref + layout.HEADER) | 15) + 1


@inline
def descriptor_of(ref: int) -> int:
    return load_word(trailer_of(ref) + layout.TRAILER_DESCRIPTOR)


@inline
def length_of(hybrid: int) -> int:
    word = load_word(hybrid + layout.LENGTH)
    if word >= hybrid:
        word = load_word(trailer_of(hybrid) + layout.TRAILER_LENGTH)
    return word >> layout.LENGTH_SHIFT


@implements(services.NEW_PINNABLE)
def new_pinnable(descriptor: int, length: int) -> int:
    element = load_word(descriptor + layout.ELEMENT_SIZE)
    if element and not below(length, layout.TOO_LARGE // element):
        return 0
    size = load_word(descriptor + layout.STRIDE) + length * element
    ref = pool.allocate((size | 15) + 1 + layout.TRAILER_SIZE, 16, 0)
    if ref:
        pool.set_size(ref, size)
        trailer = trailer_of(ref)
        store_word(trailer + layout.TRAILER_DESCRIPTOR, descriptor)
        store_word(trailer + layout.TRAILER_LENGTH, length << layout.LENGTH_SHIFT)
    return ref


@native
def _member_at(descriptor: int, offset: int) -> int:
    """The pair of the last member that starts at or before `offset`."""
    members = load_word(descriptor + layout.MEMBERS)
    low, high = 0, load_word(descriptor + layout.MEMBER_COUNT)
    while high - low > 1:
        middle = (low + high) >> 1
        if load_word(members + middle * _MEMBER_SIZE) <= offset:
            low = middle
        else:
            high = middle
    return members + low * _MEMBER_SIZE


@implements(services.LOCATE)
def locate(ref: int, address: int, wanted: int) -> tuple[int, int, int]:
    """Descends from the whole object as the addressing instructions would have."""
    here = descriptor_of(ref)
    start, position, length = ref, 0, 1
    offset = address - ref  # within the element at `position`
    while here != wanted or offset:
        count = load_word(here + layout.MEMBER_COUNT)
        if not count:
            return 0, 0, 0
        member = _member_at(here, offset)
        is_last = member == load_word(here + layout.MEMBERS) + (count - 1) * _MEMBER_SIZE
        inner = load_word(member + 8)
        stride = load_word(inner + layout.STRIDE)
        elements = load_word(here + layout.COUNT)
        offset -= load_word(member)
        if not elements or elements * stride != load_word(here + layout.STRIDE):
            start, position, length = address - offset, 0, 1
        if is_last and load_word(here + layout.ELEMENT_SIZE):
            elements = length_of(ref)
        elif not elements:
            elements = 1
        index = offset // stride
        if index >= elements:
            return 0, 0, 0
        position, length = position * elements + index, length * elements
        offset -= index * stride
        here = inner
    return start, position, length


@implements(services.REQUIRE_PREFIX)
def require_prefix(ref: int, wanted: int) -> None:
    """A hybrid with no fixed part starts with its first element, if it has one."""
    if not locate(ref, ref, wanted)[2]:
        stop("bad-cast", "the object does not have the type that it is cast to")


@implements(services.COPY_BYTES)
def copy_bytes(destination: int, source: int, size: int) -> None:
    _memmove(destination, source, size)


@implements(services.COPY_SLOTS)
def copy_slots(destination: int, source: int, size: int, flags: int) -> None:
    """A word at a time, so that another thread never sees half of a reference."""
    offset, step = (size - 8, -8) if below(destination - source, size) else (0, 8)
    for _ in range(size >> 3):
        store_word(destination + offset, load_word(source + offset))
        if flags & layout.HAS_POINTERS:
            store_shadow(destination + offset, load_shadow(source + offset))
        offset += step
    _remember(destination, size)
