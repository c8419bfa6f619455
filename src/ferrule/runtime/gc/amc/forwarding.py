"""Forwarding buffers: where copies go.

There is one for each generation that receives copies and each rank. Its memory is, in order: black
copies, which have been scanned; grey ones, from `scan` to `cursor`; and a Pad. Every copy renews
that Pad, so a segment can be walked even while it is being filled.

A buffer that runs out while it has grey copies leaves them on a list. The links are kept in its
last words, so recording them takes no memory.
"""

from __future__ import annotations

from typing import Final

from ferrule.runtime.gc import arena
from ferrule.runtime.gc.amc import objects, segments
from ferrule.runtime.gc.amc.segments import OLD, SURVIVOR, Moving
from ferrule.runtime.gc.space import GRAIN
from ferrule.runtime.gc.state import Buffer
from ferrule.runtime.system import Array, Record, embedded, inline, native, static


class Forwarding(Buffer):
    scan: int
    counted: int  # the copies below this are in the totals


class GreyRange(Record):
    """At the limit of a buffer that has been left."""

    pad: int
    start: int
    next: GreyRange


# A white segment's `white` is the offset of its objects' buffer. Offset 0 would mean not white,
# and the buffer of large objects is always empty.
_PER_GENERATION: Final = 2 * Forwarding.SIZE
_FIRST: Final = Forwarding.SIZE
NO_BUFFER: Final = _FIRST + 2 * _PER_GENERATION


class Copies(Record):
    buffers: Forwarding = embedded(NO_BUFFER // Forwarding.SIZE + 1)
    grey: GreyRange
    totals: Array[int] = embedded(2)  # bytes that this collection kept, by their new generation


copies: Final = static(Copies)


@inline
def offset_for(young: int, leaf: int) -> int:
    return _FIRST + young * _PER_GENERATION + leaf * Forwarding.SIZE


@inline
def buffer_at(offset: int) -> Forwarding:
    return Forwarding(copies.buffers + offset)


@inline
def reserve(buffer: Forwarding, size: int) -> int:
    """Room for a copy in the buffer as it is, or 0."""
    start = buffer.cursor
    limit = buffer.limit
    if start + size > limit:
        return 0
    buffer.cursor = start + size
    objects.pad(start + size, limit + GreyRange.SIZE)
    return start


@native
def _account(buffer: Forwarding) -> None:
    if buffer.cursor != buffer.counted:
        segment = segments.moving_at(buffer.cursor)
        segment.indexed = 0
        copies.totals[segment.young] += buffer.cursor - buffer.counted
        buffer.counted = buffer.cursor


@native
def _attach(buffer: Forwarding, start: int, limit: int) -> None:
    _account(buffer)
    if buffer.scan < buffer.cursor and not segments.moving_at(buffer.cursor).leaf:
        left = GreyRange(buffer.limit)
        left.start = buffer.scan
        left.next = copies.grey
        copies.grey = left
    buffer.cursor = start
    buffer.limit = limit
    buffer.scan = start
    buffer.counted = start


@native
def reserve_elsewhere(white: Moving, size: int) -> int:
    """Give the buffer of a white segment new memory, and reserve `size` bytes there; or 0."""
    young = (white.white - _FIRST) // _PER_GENERATION
    start, end = 0, 0
    if not young:
        start, end = segments.take_gap(size + GreyRange.SIZE, True, white.leaf)
    if not start:
        taken = arena.take(GRAIN, arena.MOVING, arena.DENSE | arena.DIRTY)
        if not taken:
            return 0
        segments.adopt(taken, young, white.leaf)
        start, end = taken.start, taken.end
        objects.pad(start, end)
    buffer = buffer_at(white.white)
    _attach(buffer, start, end - GreyRange.SIZE)
    return reserve(buffer, size)


@native
def begin(old_too: bool) -> None:
    """Detach the buffers of the generations that are about to be condemned."""
    copies.totals[OLD] = 0
    copies.totals[SURVIVOR] = 0
    for leaf in (0, 1):
        _attach(buffer_at(offset_for(SURVIVOR, leaf)), 0, 0)
        if old_too:
            _attach(buffer_at(offset_for(OLD, leaf)), 0, 0)


@native
def finish() -> None:
    for offset in range(_FIRST, NO_BUFFER, Forwarding.SIZE):
        _account(buffer_at(offset))
