"""Finding the object around an address, for ambiguous references and for dirty cards.

A segment is indexed when first asked about: a byte for each card says where the last object that
starts on it does. So copying and allocating pay nothing, and a query walks at most one card.
"""

from __future__ import annotations

from ferrule.lower.layout import CARD_SHIFT
from ferrule.runtime.gc.amc import objects
from ferrule.runtime.gc.amc.segments import Moving
from ferrule.runtime.gc.pages import memset
from ferrule.runtime.gc.space import STARTS_OFFSET
from ferrule.runtime.system import UInt8, load, native, store


@native
def _index(segment: Moving) -> None:
    """An entry is the number of the word within its card, plus one; 0 means that none starts."""
    memset((segment.start >> CARD_SHIFT) + STARTS_OFFSET, 0, segment.size >> CARD_SHIFT)
    at = segment.start
    end = segment.end
    while at < end:
        store(UInt8, (at >> CARD_SHIFT) + STARTS_OFFSET, ((at & (1 << CARD_SHIFT) - 1) >> 3) + 1)
        at = objects.step(at)[1]
    segment.indexed = 1


@native
def before_card(segment: Moving, card: int) -> int:
    """An object from which a walk meets every object on a card."""
    if segment.large or card << CARD_SHIFT == segment.start:
        return segment.start
    if not segment.indexed:
        _index(segment)
    card -= 1
    while not load(UInt8, card + STARTS_OFFSET):
        card -= 1
    return (card << CARD_SHIFT) + 8 * (load(UInt8, card + STARTS_OFFSET) - 1)


@native
def client_at(segment: Moving, address: int) -> int:
    """The ref of the Client that holds `address`, or 0."""
    ref, end = objects.step(before_card(segment, address >> CARD_SHIFT))
    while end <= address:
        ref, end = objects.step(end)
    return ref
