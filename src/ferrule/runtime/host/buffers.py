"""Copies Python's buffers into the arena for one call, and back.

Capabilities cover the arena only. A copy's life ends with the call, so a pointer that C keeps
faults rather than dangles. Buffers that overlap share one copy, so that no write is undone.
"""

from __future__ import annotations

from ferrule import abi
from ferrule.runtime.faults import stop
from ferrule.runtime.gc import pool
from ferrule.runtime.gc.spans import ENDED_LOCAL
from ferrule.runtime.host.frames import Buffer, Frame
from ferrule.runtime.system import foreign, inline, load_word, native, store_word

_memcpy = foreign("memcpy", int, int, int, int)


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

    lower = pool.allocate(end - start + leader.padding, 16, 0)
    if not lower:
        stop("out-of-memory", "there is no room to copy a buffer of %lu bytes", end - start)
    _memcpy(lower, start, end - start)
    is_writable = 0
    for index in range(first, first + 1 if leader.padding else frame.buffer_count):
        member = frame.buffer(index)
        if index == first or _overlaps(member, start, end):
            member.lower, member.copy = lower, lower + member.view.start - start
            frame.words[member.value.home] = member.copy
            frame.words[member.value.lower_home] = lower
            is_writable |= member.is_writable
    if not is_writable:
        store_word(lower + abi.WRITE_UPPER, abi.NO_ACCESS)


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
        if lower and load_word(lower + abi.WRITE_UPPER) != ENDED_LOCAL:
            pool.end_local(lower)
