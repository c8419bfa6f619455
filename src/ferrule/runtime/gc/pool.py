"""Allocation in the C pool, whose objects never move.

Each thread has a list of free slots for each size class, so allocating takes no lock. The lists
are filled by sweeping a few kilobytes at a time, which zeroes the slots and their shadow just
before they are used. Only a collection makes a slot free: freeing an object merely kills it.
"""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.runtime.gc import arena, policy, shadow, spans, trace
from ferrule.runtime.gc.marking import HUGE, open_spans
from ferrule.runtime.gc.pages import PAGE, discard_within, memset, round_up
from ferrule.runtime.gc.space import GRAIN
from ferrule.runtime.gc.spans import DEAD, MAX_SMALL, NOTE, OWNED, Span
from ferrule.runtime.gc.state import allocator, lock, settings
from ferrule.runtime.system import (
    Int32,
    below,
    cold,
    inline,
    load,
    load_word,
    native,
    store,
    store_word,
    unlikely,
    zero_chunk,
)

# A listed slot's header is borrowed for the next slot and for the address of its note.
_NEXT: Final = abi.READ_UPPER
_NOTE: Final = abi.WRITE_UPPER
_SWEEP: Final = 8192  # bytes at a time, so that they and their shadow stay in the first cache
_SHORT_RUN: Final = 128


@inline
def set_size(lower: int, size: int) -> None:
    store_word(lower + abi.READ_UPPER, lower + size)
    store_word(lower + abi.WRITE_UPPER, lower + size)


@inline
def _unlist(lower: int, size_class: int, size: int, note: int) -> int:
    allocator().free_lists[size_class] = load_word(lower + _NEXT)
    store(Int32, load_word(lower + _NOTE), note)
    set_size(lower, size)
    return lower


@inline
def allocate_quickly(size: int, note: int) -> int:
    """An object aligned to 16 from this thread's lists, or 0 if it takes `allocate_slowly`."""
    if below(size, MAX_SMALL + 1):
        size_class = spans.class_of(size)
        lower = allocator().free_lists[size_class]
        if lower:
            return _unlist(lower, size_class, size, note)
    return 0


@cold
def allocate_slowly(size: int, align: int, note: int) -> int:
    """A zeroed object, or 0. `align` is a power of two."""
    if below(size, MAX_SMALL + 1) and align <= spans.MAX_ALIGN:
        size_class = spans.class_of(size)
        while spans.slot_sizes[size_class] & (align - 1):
            size_class += 1
        lower = allocator().free_lists[size_class]
        if not lower:
            lower = _refill(size_class)
        return _unlist(lower, size_class, size, note) if lower else 0
    return allocate_large(size, 0, align, note)


@native
def allocate(size: int, align: int, site: int) -> int:
    """A zeroed object that `free` refuses, or 0. `site` is a return address, for reports."""
    note = spans.make_note(OWNED, site)
    lower = allocate_quickly(size, note) if align <= 16 else 0
    return lower if lower else allocate_slowly(size, align, note)


@native
def allocate_pages(size: int, site: int) -> int:
    """As `allocate`, with pages of its own, over which the program may map anything."""
    lower = allocate_large(size, -size & (PAGE - 1), PAGE, spans.make_note(OWNED, site))
    if lower:
        Span(arena.segment_at(lower)).mapped = 1
    return lower


@inline
def _lock_for_allocation() -> None:
    lock.acquire()
    policy.hear_from(allocator())
    if policy.stress_is_due():
        trace.collect_under_stress(trace.QUICK)


@native
def _collect_if_due() -> None:
    if policy.full_is_due():
        trace.collect(trace.FULL)
    elif policy.quick_is_due():
        trace.collect(trace.QUICK)


@native
def allocate_large(size: int, slack: int, align: int, note: int) -> int:
    """An object in a span of its own, with `slack` bytes after it to grow into."""
    if not below(size, arena.MAX_SIZE) or not below(align, arena.MAX_SIZE):
        return 0
    slot = abi.HEADER_SIZE + round_up(max(size + slack, 16), 16)
    needed = max(align, 2 * abi.HEADER_SIZE) - abi.HEADER_SIZE + slot
    # Clearing a huge object by hand would commit pages that the program may never touch.
    prefer = arena.SPARSE if slot >= HUGE else arena.SPARSE | arena.DIRTY
    _lock_for_allocation()
    _collect_if_due()
    span = Span(policy.take(needed, arena.LARGE, prefer))
    if not span:
        trace.collect(trace.FULL)
        span = Span(policy.take(needed, arena.LARGE, prefer))
    if span:
        policy.policy.allocated += slot
    lock.release()
    if not span:
        return 0
    lower = round_up(span.start + 2 * abi.HEADER_SIZE, align)
    span.first = lower - abi.HEADER_SIZE
    span.slot = slot
    span.count = 1
    span.used = 1
    if span.dirty:
        _zero(span.first, span.first + slot)
    store_word(span.start, 0)
    store(Int32, span.start, note)
    set_size(lower, size)
    return lower


@inline
def _zero(start: int, end: int) -> None:
    if end - start <= _SHORT_RUN:
        for chunk in range(start, end, 16):
            zero_chunk(chunk)
    else:
        memset(start, 0, end - start)
    shadow.clear(start, end)


@native
def _add_span(size_class: int) -> bool:
    span = Span(policy.take(GRAIN, arena.SPAN, arena.DENSE | arena.DIRTY))
    if span:
        span.size_class = size_class
        span.slot = spans.slot_sizes[size_class]
        span.reciprocal = (1 << 32) // span.slot + 1
        span.count = spans.slot_counts[size_class]
        span.first = span.start + spans.first_slots[size_class]
        if span.dirty:
            memset(span.start, 0, span.first - span.start)
        open_spans[size_class] = span
    return span != 0


@native
def _open_span(size_class: int) -> Span:
    """A span with slots to sweep, or 0. The heap grows only when no collection is due."""
    if not open_spans[size_class]:
        _collect_if_due()
    if not open_spans[size_class] and not _add_span(size_class):
        trace.collect(trace.FULL)
        if not open_spans[size_class]:
            _add_span(size_class)
    return Span(open_spans[size_class])


@native
def _refill(size_class: int) -> int:
    """A list of free slots, or 0."""
    _lock_for_allocation()
    while True:
        span = _open_span(size_class)
        if not span:
            lock.release()
            return 0
        first = span.swept
        if not first:
            policy.policy.allocated += (span.count - span.live) * span.slot
        batch = 0 if settings.stress else _SWEEP * span.reciprocal >> 32
        end = min(first + batch + 1, span.count)
        span.swept = end
        if end == span.count:
            open_spans[size_class] = span.next
        zeroed = first >= span.used and not span.dirty
        span.used = max(span.used, end)
        # These slots are now this thread's alone, and it reaches no safepoint while it sweeps.
        lock.release()
        listed = _sweep(span, first, end, zeroed)
        if listed:
            return listed
        lock.acquire()


@native
def _sweep(span: Span, first: int, end: int, zeroed: bool) -> int:
    """Zero the free slots among these, a run at a time, and list them in address order."""
    slot = span.slot
    listed = 0
    lowest = span.note_at(first)
    note = span.note_at(end - 1)
    lower = span.lower_at(end - 1)
    while note >= lowest:
        if load(Int32, note):
            note -= NOTE
            lower -= slot
            continue
        stop = note - NOTE
        while stop >= lowest and not load(Int32, stop):
            stop -= NOTE
        if not zeroed:
            top = lower - abi.HEADER_SIZE + slot
            _zero(top - ((note - stop) >> 2) * slot, top)
        while note > stop:
            store_word(lower + _NEXT, listed)
            store_word(lower + _NOTE, note)
            listed = lower
            note -= NOTE
            lower -= slot
    return listed


@inline
def kill(span: Span, note: int, lower: int, write_upper: int, site: int) -> None:
    """End an object's life: from here on its header allows nothing."""
    size = load_word(lower + abi.READ_UPPER) - lower
    store_word(lower + abi.WRITE_UPPER, write_upper)
    store_word(lower + abi.READ_UPPER, lower)
    store(Int32, note, load(Int32, note) | DEAD)
    store_word(lower, size)
    store_word(lower + 8, site)
    slot = span.slot
    if unlikely(slot >= HUGE):
        _hollow_out(span, lower)
    else:
        allocator().freed += slot


@cold
def _hollow_out(span: Span, lower: int) -> None:
    discard_within(lower + 16, span.end)
    shadow.discard(lower, span.end)
    policy.hear_of_huge(span.slot, span.size)


@inline
def end_local(lower: int) -> None:
    """Kill a local that came from `allocate`, as its function returns."""
    span = Span(arena.segment_at(lower))
    kill(span, span.note_at(span.index_of(lower)), lower, spans.ENDED_LOCAL, 0)
