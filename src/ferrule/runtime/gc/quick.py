"""A quick collection's shortcut: take every C object that has not been freed to be alive.

Most C programs free what they allocate, and for them a collection need only learn which dead
objects are still named. That takes no tracing. The living are marked unseen, and their shadow is
read in address order, at the speed of memory. What leaks waits for a full collection.
"""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.runtime.gc import arena, marking, shadow, spans
from ferrule.runtime.gc.arena import Segment
from ferrule.runtime.gc.space import GRAIN_SHIFT
from ferrule.runtime.gc.spans import DEAD, FREE, MARK_PAIR, STATE, Span
from ferrule.runtime.system import (
    Array,
    Int32,
    UInt8,
    UInt16,
    inline,
    load,
    load_word,
    native,
    static,
    store_word,
)

# Whether a grain may hold a dead object, by the low 16 bits of its number. This filter lets most
# slots be passed over with no branch on what they hold.
_suspects: Final = static(Array[UInt8], 1 << 16)
_GRAIN_BITS: Final = abi.SHADOW_OFFSET + GRAIN_SHIFT // 8  # where those bits are in a slot


@inline
def _set_suspect(span: Span, value: int) -> None:
    _suspects[span.lower_at(0) >> GRAIN_SHIFT & 0xFFFF] = value


@inline
def _is_suspect(slot: int) -> int:
    return _suspects[load(UInt16, slot + _GRAIN_BITS)]


@native
def _mark_living_in(segment: Segment) -> None:
    span = Span(segment)
    if spans.is_span(span):
        dead = 0
        counts = 0
        for pair in range(span.start, span.note_at(span.used), 8):
            notes = load_word(pair)
            # An object is alive if just one of the two bits of its state is set, and dead if both.
            living = (notes >> 1 ^ notes >> 2) & MARK_PAIR
            store_word(pair, notes | living)
            counts += living
            dead |= notes >> 1 & notes >> 2 & MARK_PAIR
        span.live = spans.sum_of_pair(counts)
        if dead:
            _set_suspect(span, 1)


@inline
def _is_alive(span: Span, index: int) -> bool:
    state = load(Int32, span.note_at(index)) & STATE
    return state != FREE and state != DEAD


@native
def _scan(start: int, end: int) -> None:
    """Slots come in pairs, since a span's are multiples of 16 bytes."""
    for slot in range(start, end, 16):
        if _is_suspect(slot) | _is_suspect(slot + 8):
            marking.mark_named(slot)
            marking.mark_named(slot + 8)


@native
def _scan_living_in(segment: Segment) -> None:
    span = Span(segment)
    if not spans.is_span(span) or not span.live:
        return
    used = span.used
    slot = span.slot
    if slot >= marking.HUGE:
        marking.mark_from_slots(span.first, span.first + slot)
        return
    if 4 * span.live > used and shadow.is_clear(span.first, span.first + used * slot):
        return
    index = 0
    while index < used:
        start = span.first + index * slot
        end = start
        while index < used and _is_alive(span, index):
            index += 1
            end += slot
        if start < end:
            _scan(start, end)
        index += 1


@inline
def _acquit(segment: Segment) -> None:
    if spans.is_span(segment):
        _set_suspect(Span(segment), 0)


@native
def mark_living() -> None:
    """This comes before any root is scanned, so marking then finds only dead objects."""
    arena.each_segment(_mark_living_in)
    arena.each_segment(_scan_living_in)
    arena.each_segment(_acquit)
