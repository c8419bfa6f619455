"""Copies Python's buffers into the arena for one call, and back.

Capabilities cover the arena only. A copy's life ends with the call, so a pointer that C keeps
faults rather than dangles. Buffers that overlap share one copy, so that no write is undone.
A small copy that the function is known not to keep goes on the stack, as a local would.
"""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.runtime.faults import stop
from ferrule.runtime.gc import pages, pool
from ferrule.runtime.gc.spans import ENDED_LOCAL
from ferrule.runtime.host.frames import Buffer, Frame
from ferrule.runtime.system import (
    UInt8,
    cold,
    foreign,
    inline,
    load_word,
    native,
    store,
    store_word,
)

MOST_ON_STACK: Final = 32 << 10  # for one call
_LARGE: Final = 4 << 20

_memcpy = foreign("memcpy", int, int, int, int)
_memset = foreign("memset", int, int, int, int)


@native
def copy_in(frame: Frame) -> None:
    for index in range(frame.buffer_count):
        if not frame.buffer(index).lower:
            _copy_group(frame, index)


@inline
def _copy_group(frame: Frame, first: int) -> None:
    leader = frame.buffer(first)
    start, end = leader.view.start, leader.view.start + leader.view.length
    index = first + 1
    while index < frame.buffer_count and not leader.padding:
        other = frame.buffer(index)
        low, high = other.view.start, other.view.start + other.view.length
        index += 1
        if _overlaps(other, start, end) and (low < start or high > end):
            start, end, index = min(start, low), max(end, high), first + 1

    last = first if leader.padding else frame.buffer_count - 1
    is_writable, has_room = leader.is_writable, leader.has_room
    for index in range(first + 1, last + 1):
        if _overlaps(member := frame.buffer(index), start, end):
            is_writable |= member.is_writable
            has_room &= member.has_room

    size = end - start + leader.padding
    lower = _on_stack(frame, size) if has_room else pool.allocate(size, 16, 0)
    if not lower:
        stop("out-of-memory", "there is no room to copy a buffer of %lu bytes", end - start)
    if end - start < _LARGE:
        _memcpy(lower, start, end - start)
    else:
        _copy_large(lower, start, end - start)
    if not is_writable:
        store_word(lower + abi.WRITE_UPPER, abi.NO_ACCESS)
    for index in range(first, last + 1):
        member = frame.buffer(index)
        if index == first or _overlaps(member, start, end):
            member.lower, member.copy = lower, lower + member.view.start - start
            member.has_room = has_room
            frame.words[member.value.home] = member.copy
            frame.words[member.value.lower_home] = lower


@inline
def stack_size(size: int) -> int:
    return abi.HEADER_SIZE + (size + 15 & -16)


@inline
def _on_stack(frame: Frame, size: int) -> int:
    """An object like a local that does not escape, whose last byte is zero."""
    lower = frame - frame.room + abi.HEADER_SIZE
    frame.room -= stack_size(size)
    store(UInt8, lower + size - 1, 0)
    pool.set_size(lower, size)
    _memset(lower + abi.SHADOW_OFFSET, 0, size + 15 & -16)
    return lower


@cold
def _copy_large(lower: int, start: int, size: int) -> None:
    """A large object's pages are fresh, and faulting in small ones costs more than the copy."""
    first = pages.round_up(lower, pages.PAGE)
    pages.madvise(first, lower + size - first & -pages.PAGE, pages.HUGE_PAGES)
    _memcpy(lower, start, size)
    pages.madvise(first, lower + size - first & -pages.PAGE, pages.SMALL_PAGES)


@inline
def _overlaps(buffer: Buffer, start: int, end: int) -> bool:
    view = buffer.view
    is_free = not buffer.lower and not buffer.padding
    return is_free and view.start < end and start < view.start + view.length


@native
def copy_back(frame: Frame) -> None:
    for index in range(frame.buffer_count):
        buffer = frame.buffer(index)
        if buffer.is_writable:
            _memcpy(buffer.view.start, buffer.copy, buffer.view.length)
    end_copies(frame)


@native
def end_copies(frame: Frame) -> None:
    for index in range(frame.buffer_count):
        lower = frame.buffer(index).lower
        if (
            lower
            and not frame.buffer(index).has_room
            and load_word(lower + abi.WRITE_UPPER) != ENDED_LOCAL
        ):
            pool.end_local(lower)
