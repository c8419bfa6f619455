"""Whiten and Reclaim: how a collection begins and ends for AMC's segments."""

from __future__ import annotations

from typing import Final

from ferrule.lower.layout import HEADER
from ferrule.runtime.gc import arena, shadow
from ferrule.runtime.gc.amc import boards, forwarding, objects, segments
from ferrule.runtime.gc.amc.boards import Board
from ferrule.runtime.gc.amc.forwarding import copies
from ferrule.runtime.gc.amc.segments import BOARD, MOBILE, OLD, Moving, amc
from ferrule.runtime.gc.marking import HUGE
from ferrule.runtime.gc.pages import discard_within
from ferrule.runtime.gc.state import Allocator, Buffer
from ferrule.runtime.system import Record, inline, native, static

# Gaps past this many bytes in one collection give their pages to the system until they are used.
_RESIDENT_GAPS: Final = 2 << 20


class Reclaimed(Record):
    gaps: int  # bytes


reclaimed: Final = static(Reclaimed)


@native
def detach_buffer(buffer: Buffer) -> None:
    """Give up the spare part of a mutator's buffer.

    No safepoint comes between reserving an object and writing its header. So a stopped mutator has
    no raw part, and everything below its cursor is an ordinary object.
    """
    segments.add_gap(buffer.cursor, buffer.limit)
    buffer.cursor = 0
    buffer.limit = 0


@inline
def detach_buffers(allocator: Allocator) -> None:
    detach_buffer(allocator.scanned)
    detach_buffer(allocator.leaves)


@inline
def _whiten(segment: Moving) -> None:
    next_age = max(segment.young - 1, OLD)
    buffer = forwarding.offset_for(next_age, segment.leaf)
    segment.white = forwarding.NO_BUFFER if segment.large else buffer
    segment.indexed = 0
    segment.next = amc.white
    amc.white = segment


@native
def whiten(full: bool, may_move: bool) -> None:
    """Condemn the young generations, or all. Mutators' buffers must be detached already."""
    amc.is_full = full
    amc.may_move = may_move
    amc.in_emergency = False
    forwarding.begin(full)
    segments.forget_gaps(full)
    segments.each_in(amc.young, _whiten)
    amc.young = Moving(0)
    if full:
        segments.each_in(amc.old, _whiten)
        amc.old = Moving(0)


@native
def _make_gap(start: int, end: int) -> None:
    segments.add_gap(start, end)
    reclaimed.gaps += end - start
    if reclaimed.gaps > _RESIDENT_GAPS:
        discard_within(start + 16, end)
        shadow.discard(start, end)


@native
def _keep_nailed(segment: Moving) -> int:
    """Make gaps of all else, unless nothing is nailed. Gives the bytes kept."""
    nailed = Board(segment.board).nailed
    kept = 0
    gap = segment.start
    header = nailed.first_from(gap, segment.end)
    while header:
        start, end = objects.extent(header - HEADER)
        _make_gap(gap, start)
        kept += end - start
        gap = end
        header = nailed.first_from(gap, segment.end)
    if kept:
        _make_gap(gap, segment.end)
    return kept


@native
def _keep_uncopied(segment: Moving) -> int:
    """Make gaps of each Fwd and Pad. Gives the bytes kept."""
    kept = 0
    gap = segment.start
    at = gap
    while at < segment.end:
        ref, end = objects.step(at)
        if ref:
            _make_gap(gap, at)
            kept += end - at
            gap = end
        at = end
    if kept and not segment.large:
        _make_gap(gap, segment.end)
    return kept


@native
def reclaim_segment(segment: Moving) -> None:
    kept = 0
    if segment.mode != MOBILE:
        kept = _keep_nailed(segment) if segment.mode == BOARD else _keep_uncopied(segment)
    if not kept:
        amc.segment_count -= 1
        arena.give_back(segment, 0 if segment.size > HUGE else arena.DIRTY)
        return
    copies.totals[segment.young] += kept
    segment.white = 0
    segment.mode = MOBILE
    segment.board = 0
    segment.indexed = 0
    segments.enlist(segment)


@native
def reclaim() -> None:
    reclaimed.gaps = 0
    segments.each_in(amc.white, reclaim_segment)
    amc.white = Moving(0)
    boards.restock()
