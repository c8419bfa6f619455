"""AMC's segments, their generations, and the gaps in them that can be allocated again.

Objects start in the nursery, become survivors at their first collection and old at their second.
A minor collection condemns the two young generations, and a full one all three. A segment that is
kept in place ages with its objects.

While it is condemned a segment is in one of three modes, which say what survives without moving:

    Mobile  nothing
    Board   the objects that its nailboard marks
    Stuck   every object that was not copied before it stuck

Mobile becomes Board when one of its objects has to stay, or Stuck if there is then no board to be
had. Reclaiming makes both Mobile again. A large object has a segment to itself and is never copied:
its segment sticks.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from ferrule.lower.layout import CARD_SHIFT
from ferrule.runtime.gc import arena
from ferrule.runtime.gc.amc import objects
from ferrule.runtime.gc.arena import Segment
from ferrule.runtime.gc.pages import memset
from ferrule.runtime.gc.space import GRAIN_SHIFT
from ferrule.runtime.system import (
    Array,
    Record,
    UInt8,
    embedded,
    inline,
    load_word,
    native,
    static,
    store,
    store_word,
)

# Values of `young`.
NURSERY: Final = 2
SURVIVOR: Final = 1
OLD: Final = 0

MOBILE: Final = 0
BOARD: Final = 1
STUCK: Final = 2

LARGE: Final = 32 << 10  # objects of this size and more
_LEAST_GAP: Final = 256
_GAP_BINS: Final = GRAIN_SHIFT + 1


class Moving(Segment):
    mode: UInt8
    leaf: UInt8  # whether its rank is zero: its objects have no slots, so it is never grey
    large: UInt8
    grey: UInt8  # whether it is in the list of those with objects to scan in place
    weak: UInt8  # whether a weak slot here is waiting to learn its target's fate
    indexed: UInt8  # whether the table of object starts is right for it
    serial: int  # sets apart the hashes of objects that had one address at different times
    board: int
    next_grey: Moving


assert Moving.SIZE <= arena.DESCRIPTOR


class Pool(Record):
    young: Moving
    old: Moving
    white: Moving
    grey: Moving
    serial: int
    segment_count: int
    gap_bytes: Array[int] = embedded(2)  # listed, by whether they are old
    # During a collection.
    is_full: bool
    may_move: bool
    in_emergency: bool
    # Lists of gaps: by whether they are old, by rank, and by the logarithm of their size.
    gaps: Array[int] = embedded(4 * _GAP_BINS)


amc: Final = static(Pool)


@inline
def moving_at(ref: int) -> Moving:
    """A ref is always in its segment's first grain."""
    return Moving(arena.descriptor_at(ref))


@inline
def each_in(segment: Moving, visit: Callable[[Moving], None]) -> None:
    """Visit a list of segments. `visit` may move or give back the one that it is given."""
    while segment:
        following = Moving(segment.next)
        visit(segment)
        segment = following


@inline
def enlist(segment: Moving) -> None:
    if segment.young:
        segment.next = amc.young
        amc.young = segment
    else:
        segment.next = amc.old
        amc.old = segment


@native
def adopt(taken: Segment, young: int, leaf: int) -> Moving:
    segment = Moving(taken)
    segment.young = young
    segment.leaf = leaf
    amc.segment_count += 1
    amc.serial += 1
    segment.serial = amc.serial
    if not young:
        clean_cards(segment)
    enlist(segment)
    return segment


@inline
def dirty_card(slot: int) -> None:
    """The write barrier. It is the same in every mode, and only old segments' cards are read."""
    store(UInt8, slot >> CARD_SHIFT, 1)


@inline
def dirty_cards(start: int, end: int) -> None:
    memset(start >> CARD_SHIFT, 1, ((end - 1) >> CARD_SHIFT) - (start >> CARD_SHIFT) + 1)


@inline
def clean_cards(segment: Moving) -> None:
    memset(segment.start >> CARD_SHIFT, 0, segment.size >> CARD_SHIFT)


@inline
def _bins(is_old: bool, leaf: int) -> int:
    return (2 * int(is_old) + leaf) * _GAP_BINS


@native
def add_gap(start: int, end: int) -> None:
    """Pad a part of a segment, and list it if it is worth allocating in."""
    if start < end:
        objects.pad(start, end)
    if end - start >= _LEAST_GAP:
        segment = moving_at(start)
        place = _bins(not segment.young, segment.leaf) + arena.log2(end - start)
        store_word(start + 8, amc.gaps[place])
        amc.gaps[place] = start
        amc.gap_bytes[int(not segment.young)] += end - start


@native
def take_gap(size: int, is_old: bool, leaf: int) -> tuple[int, int]:
    """The start and the end of a small gap that holds `size` bytes, or zeros."""
    bins = _bins(is_old, leaf)
    for place in range(bins + arena.log2(size), bins + _GAP_BINS):
        start = amc.gaps[place]
        if start and load_word(start) - objects.PAD >= size:
            amc.gaps[place] = load_word(start + 8)
            amc.gap_bytes[int(is_old)] -= load_word(start) - objects.PAD
            moving_at(start).indexed = 0
            return start, start + load_word(start) - objects.PAD
    return 0, 0


@inline
def forget_gaps(old_too: bool) -> None:
    memset(amc.gaps, 0, 8 * _GAP_BINS * (4 if old_too else 2))
    memset(amc.gap_bytes, 0, 16 if old_too else 8)
