"""A quick collection's shortcut: take every C object that has not been freed to be alive.

Most C programs free what they allocate, and for them a collection need only learn which dead
objects are still named. That takes no tracing. The living are marked unseen, and their shadow is
read in address order, at the speed of memory. What leaks waits for a full collection.
"""

from __future__ import annotations

from typing import Final

from ferrule.runtime.gc import arena, marking, shadow, spans
from ferrule.runtime.gc.arena import Segment
from ferrule.runtime.gc.spans import DEAD, FREE, MARK_PAIR, STATE, Span
from ferrule.runtime.system import Int32, inline, load, load_word, native, store_word

_SHORT_RUN: Final = 1024


@native
def _mark_living_in(segment: Segment) -> None:
    span = Span(segment)
    if spans.is_span(span):
        dead = 0
        for pair in range(span.start, span.note_at(span.used), 8):
            notes = load_word(pair)
            # An object is alive if just one of the two bits of its state is set, and dead if both.
            store_word(pair, notes | (notes >> 1 ^ notes >> 2) & MARK_PAIR)
            dead |= notes >> 1 & notes >> 2 & MARK_PAIR
        span.all_marked = int(not dead)


@inline
def _is_alive(span: Span, index: int) -> bool:
    state = load(Int32, span.note_at(index)) & STATE
    return state != FREE and state != DEAD


@native
def _scan_living_in(segment: Segment) -> None:
    span = Span(segment)
    if not spans.is_span(span):
        return
    used = span.used
    slot = span.slot
    if span.kind == arena.SPAN and shadow.is_clear(span.first, span.first + used * slot):
        return
    index = 0
    while index < used:
        start = span.first + index * slot
        end = start
        while index < used and _is_alive(span, index):
            index += 1
            end += slot
        if end - start > _SHORT_RUN:
            marking.mark_from_slots(start, end)
        else:
            marking.mark_from_few_slots(start, end)
        index += 1


@native
def mark_living() -> None:
    """This comes before any root is scanned, so marking then finds only dead objects."""
    arena.each_segment(_mark_living_in)
    arena.each_segment(_scan_living_in)
