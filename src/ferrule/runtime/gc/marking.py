"""The C pool's part in a full collection: mark through shadow memory, then reclaim.

Only a capability lets a program reach a C object, and every stored capability is in shadow memory.
So an object is garbage once no live slot names it and no ambiguous root points into it, whether or
not it was freed. An exposed object can be reached from an integer, so it is a root until freed.

A dead object is kept while it is named, so that its header goes on refusing access. Its slots are
cleared rather than traced: nothing may load them, and it keeps nothing else alive.
"""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.runtime.gc import arena, shadow, space, spans, touched
from ferrule.runtime.gc.arena import Segment
from ferrule.runtime.gc.pages import PAGE, SMALL_PAGES, Vector
from ferrule.runtime.gc.spans import DEAD, EXPOSED, MARK_PAIR, MARKED, STATE, Span
from ferrule.runtime.system import (
    Array,
    Int32,
    Record,
    below,
    cold,
    embedded,
    inline,
    load,
    load_shadow,
    load_word,
    native,
    static,
    store,
    store_word,
    unlikely,
    wrap,
)

HUGE: Final = 1 << 20  # an object of this size gives its pages back as soon as it is freed
_KEPT_STACK: Final = 1 << 14  # words


class Marker(Record):
    stack: Vector = embedded()  # marked objects whose slots are yet to be read
    overflowed: int  # whether some span is grey
    live: int  # bytes
    hollow: int  # bytes of dead HUGE objects that had to be kept


marker: Final = static(Marker)
# For each size class, a list of the spans that have slots left to sweep.
open_spans: Final = static(Array[int], spans.CLASSES)


@inline
def _mark_in(span: Span, address: int) -> None:
    index = span.index_of(address)
    if below(index, span.count):
        note = span.note_at(index)
        bits = load(Int32, note)
        if bits and not bits & MARKED:
            store(Int32, note, bits | MARKED)
            lower = span.lower_at(index)
            if unlikely(bits & STATE == DEAD):
                _scrub(span, lower)
            elif marker.stack.has_room(1):
                marker.stack.push(lower)
            else:
                span.grey = 1
                marker.overflowed = 1


@cold
def _scrub(span: Span, lower: int) -> None:
    end = lower - abi.HEADER_SIZE + span.slot
    if span.slot >= HUGE:
        shadow.discard(lower, end)
    else:
        shadow.clear(lower, end)


@inline
def _mark(address: int) -> None:
    if space.contains(address):
        span = Span(arena.segment_at(address))
        if spans.is_span(span):
            _mark_in(span, address)


@native
def mark(address: int) -> None:
    """Keep the object of the pool, if any, whose header or contents hold `address`."""
    _mark(address)


@native
def is_garbage(address: int) -> bool:
    """Whether `address` is in an object of the pool that has not been marked."""
    note = spans.note_of(address)
    return note != 0 and not load(Int32, note) & MARKED


@inline
def mark_named(slot: int) -> None:
    lower = load_shadow(slot)
    if lower:
        _mark(lower)


@inline
def _mark_from(start: int, end: int) -> None:
    for slot in range(start, end, 8):
        mark_named(slot)


@native
def mark_from_slots(start: int, end: int) -> None:
    """Keep what the shadow of an aligned range names."""
    while start < end:
        first, last = touched.next_range(start + shadow.OFFSET, end + shadow.OFFSET)
        start = first - shadow.OFFSET
        while start < last - shadow.OFFSET:
            stop = min(end, shadow.page_end(start))
            if not shadow.is_clear(start, stop):
                _mark_from(start, stop)
            start = stop


@native
def _empty_stack() -> None:
    while marker.stack.count:
        lower = marker.stack.pop()
        size = Span(arena.segment_at(lower)).slot - abi.HEADER_SIZE
        if size < PAGE // 8:
            _mark_from(lower, lower + size)
        else:
            mark_from_slots(lower, lower + size)


@native
def _rescan(segment: Segment) -> None:
    span = Span(segment)
    if spans.is_span(span) and span.grey:
        span.grey = 0
        for index in range(span.used):
            if load(Int32, span.note_at(index)) & MARKED:
                lower = span.lower_at(index)
                mark_from_slots(lower, lower - abi.HEADER_SIZE + span.slot)
                _empty_stack()


@native
def drain() -> None:
    """Mark all that marked objects reach. This finishes even if the stack cannot grow."""
    _empty_stack()
    while marker.overflowed:
        marker.overflowed = 0
        arena.each_segment(_rescan)


@native
def _mark_exposed_in(segment: Segment) -> None:
    span = Span(segment)
    if spans.is_span(span) and span.exposed:
        span.exposed = 0
        for index in range(span.used):
            bits = load(Int32, span.note_at(index))
            if bits & EXPOSED and bits & STATE != DEAD:
                span.exposed = 1
                mark(span.lower_at(index))


@native
def mark_exposed() -> None:
    arena.each_segment(_mark_exposed_in)


@inline
def _keep_marked(span: Span) -> int:
    """Free the unmarked notes and unmark the rest, two at a time. Gives how many are left."""
    counts = 0
    for pair in range(span.start, span.note_at(span.used), 8):
        notes = load_word(pair)
        marks = notes & MARK_PAIR
        store_word(pair, (notes & wrap((marks << 32) - marks)) ^ marks)
        counts += marks
    return spans.sum_of_pair(counts)


@native
def _reclaim_span(span: Span) -> bool:
    """Whether anything in it survives."""
    live = _keep_marked(span)
    span.live = live
    span.swept = 0
    if not live:
        if span.has_huge_pages:
            space.advise(span.start + PAGE, span.end, SMALL_PAGES)
        # If fresh pages cannot replace a mapping of the program's, its addresses are never reused.
        return span.mapped != 0 and not space.renew(span.start, span.size)
    if span.slot >= HUGE and load(Int32, span.start) & STATE == DEAD:
        marker.hollow += span.size
    else:
        marker.live += live * span.slot
    if live < span.count:
        span.next = open_spans[span.size_class]
        open_spans[span.size_class] = span
    return True


@native
def reclaim() -> None:
    """Free what is unmarked. Slots are zeroed later, when the allocator sweeps them."""
    for size_class in range(spans.CLASSES):
        open_spans[size_class] = 0
    marker.live = 0
    marker.hollow = 0
    # Holes merge, so none is made until the walk is over.
    empty = Span(0)
    at = space.space.low
    while at < space.space.high:
        span = Span(arena.descriptor_at(at))
        at = span.end
        if spans.is_span(span) and not _reclaim_span(span):
            span.next = empty
            empty = span
    while empty:
        span = empty
        empty = Span(span.next)
        arena.give_back(span, 0 if span.slot >= HUGE else arena.DIRTY)
    if marker.stack.capacity > _KEPT_STACK:
        marker.stack.release()
