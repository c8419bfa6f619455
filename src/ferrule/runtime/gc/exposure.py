"""Casts between pointers and integers, by ISO C's exposed-address rule (TS 6010).

An integer becomes a usable pointer only if it lies in, or just past, an object whose address the
program has turned into an integer before. Headers keep objects apart, so there is at most one.
"""

from __future__ import annotations

from ferrule import abi
from ferrule.ir import entries
from ferrule.runtime import images
from ferrule.runtime.gc import arena, space, spans
from ferrule.runtime.gc.spans import DEAD, EXPOSED, STATE, Span
from ferrule.runtime.system import (
    Int32,
    UInt8,
    below,
    compare_and_swap,
    implements,
    load,
    load_word,
    store,
)


@implements(entries.EXPOSE)
def expose(lower: int) -> None:
    if space.contains(lower):
        span = Span(arena.segment_at(lower))
        if spans.is_span(span):
            note = span.note_at(span.index_of(lower))
            bits = load(Int32, note)
            # Another thread may be freeing the object.
            while not bits & EXPOSED:
                span.exposed = 1
                bits = compare_and_swap(note, bits, bits | EXPOSED, Int32)
    elif lower:
        image, index = images.find_symbol(lower)
        if image and image + image.symbol(index).start == lower:
            store(UInt8, image + image.exposed + index, 1)


@implements(entries.RECOVER)
def recover(address: int) -> int:
    if not space.contains(address - 1):
        image, index = images.find_symbol(address)
        is_exposed = image != 0 and load(UInt8, image + image.exposed + index) != 0
        return image + image.symbol(index).start if is_exposed else 0
    span = Span(arena.segment_at(address - 1))
    if not spans.is_span(span) or not span.exposed:
        return 0
    index = span.index_of(address - 1)
    if not below(index, span.count):
        return 0
    bits = load(Int32, span.note_at(index))
    lower = span.lower_at(index)
    if not bits & EXPOSED or address < lower:
        return 0
    # A dead object is given too, so that the fault says what became of it.
    return lower if bits & STATE == DEAD or address <= load_word(lower + abi.READ_UPPER) else 0
