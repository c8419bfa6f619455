"""How the C pool lays objects out, and what it can tell about one.

A span is a grain cut into equal slots, each a capability header and its object. It starts with a
*note* for every slot, so the tracer and the sweeper never touch an object's own memory. A large
object is a span of one slot, and as many grains as it needs.

A dead object keeps its header, which allows nothing, until no capability for it remains. Its first
two words then hold its size and where it was freed.
"""

from __future__ import annotations

from bisect import bisect_left
from typing import Final

from ferrule import abi
from ferrule.ir import types
from ferrule.runtime.gc import arena, space
from ferrule.runtime.gc.arena import Segment
from ferrule.runtime.gc.space import GRAIN
from ferrule.runtime.system import (
    Int32,
    UInt8,
    UInt16,
    UInt32,
    below,
    inline,
    load,
    load_word,
    native,
    table,
)

# A note is an Int32: these bits, and above them the return address of the allocation.
MARKED: Final = 1
MARK_PAIR: Final = MARKED << 32 | MARKED  # of two notes read as one word
STATE: Final = 6
FREE: Final = 0  # the whole note is then zero
FREEABLE: Final = 2  # from malloc
OWNED: Final = 4  # a local, or the runtime's
DEAD: Final = 6
EXPOSED: Final = 8
_SITE_SHIFT: Final = 4
NOTE: Final = 4

ENDED_LOCAL: Final = 17  # the write upper of a local whose function has returned
MAX_ALIGN: Final = 256  # in a span of many slots


def _alignment(slot: int) -> int:
    return min(slot & -slot, MAX_ALIGN)


def _first_slot(slot: int, count: int) -> int:
    """Every object of a span is aligned as well as the size of its slots is."""
    return types.round_up(NOTE * count + abi.HEADER_SIZE, _alignment(slot)) - abi.HEADER_SIZE


def _slot_count(slot: int) -> int:
    count = GRAIN // (slot + NOTE)
    return count - (_first_slot(slot, count) + count * slot > GRAIN)


def _slot_sizes() -> list[int]:
    """Every multiple of 16 to 256, then five for each doubling, stretched to fill their span."""
    sizes = set(range(32, 257, 16))
    for size in (eighths << shift for shift in range(5, 12) for eighths in (9, 10, 12, 14, 16)):
        count = max(2, _slot_count(size))
        sizes.add(size if size < 2048 else (GRAIN - MAX_ALIGN) // count & -MAX_ALIGN)
    return sorted(sizes)


SLOT_SIZES: Final = _slot_sizes()
CLASSES: Final = len(SLOT_SIZES)
MAX_SMALL: Final = SLOT_SIZES[-1] - abi.HEADER_SIZE

slot_sizes: Final = table(UInt16, SLOT_SIZES)
slot_counts: Final = table(UInt16, map(_slot_count, SLOT_SIZES))
first_slots: Final = table(UInt16, (_first_slot(size, _slot_count(size)) for size in SLOT_SIZES))
_classes: Final = table(
    UInt8, (bisect_left(SLOT_SIZES, size + abi.HEADER_SIZE) for size in range(0, MAX_SMALL + 1, 16))
)


class Span(Segment):
    first: int  # the first slot's address
    slot: int  # the size of each
    reciprocal: UInt32  # 2**32 / slot, rounded up, which divides exactly within a grain; 0 if large
    count: UInt16
    swept: UInt16  # the slots below this were offered for allocation since the last collection
    used: UInt16  # the slots from this one on never were
    live: UInt16  # how many the last collection kept
    size_class: UInt8
    exposed: UInt8  # whether an object here may be EXPOSED
    grey: UInt8  # whether a marked object may be unscanned, for want of room on the mark stack
    has_huge_pages: UInt8
    mapped: UInt8  # whether the program may have mapped something else over it
    resizes: UInt32  # how many times `realloc` has carried this large object's contents

    @inline
    def index_of(self, address: int) -> int:
        """Which slot holds `address`. Outside them all, it is negative or at least `count`."""
        return (address - self.first) * self.reciprocal >> 32

    @inline
    def note_at(self, index: int) -> int:
        return self.start + NOTE * index

    @inline
    def lower_at(self, index: int) -> int:
        return self.first + index * self.slot + abi.HEADER_SIZE


assert Span.SIZE <= arena.DESCRIPTOR


@inline
def class_of(size: int) -> int:
    return _classes[(size + 15) >> 4]


@inline
def sum_of_pair(counts: int) -> int:
    """The total of what was counted two notes at a time."""
    return (counts >> 32) + (counts & 0xFFFF_FFFF)


@inline
def is_span(segment: Segment) -> bool:
    return segment.kind | 1 == arena.LARGE


@inline
def make_note(state: int, site: int) -> int:
    """Return addresses are kept as distances from the runtime, within 128 MiB."""
    return (site - slot_sizes) << _SITE_SHIFT | state


@native
def note_of(address: int) -> int:
    """Where the note is for the object whose slot holds `address`, or 0 if there is none."""
    if not space.contains(address):
        return 0
    span = Span(arena.segment_at(address))
    if not is_span(span) or not below(span.index_of(address), span.count):
        return 0
    note = span.note_at(span.index_of(address))
    return note if load(Int32, note) else 0


@native
def is_heap(lower: int) -> bool:
    return note_of(lower) != 0


@native
def is_dead(lower: int) -> bool:
    """Whether it was freed or has ended. The header cannot tell that from an empty object."""
    note = note_of(lower)
    return note != 0 and load(Int32, note) & STATE == DEAD


@native
def size_before_free(lower: int) -> int:
    return load_word(lower) if is_dead(lower) else 0


@native
def freed_at(lower: int) -> int:
    return load_word(lower + 8) if is_dead(lower) else 0


@native
def allocated_at(lower: int) -> int:
    """The return address of the call that made it. If that is unknown, no call returns there."""
    note = note_of(lower)
    return slot_sizes + (load(Int32, note) >> _SITE_SHIFT) if note else 0
