"""Segments: the runs of grains that the arena lends to pools and stacks.

Each grain has a descriptor. A segment's is that of its first grain, and its other grains' point
to it. What is not lent is a hole. A *clean* hole reads as zeros, shadow included, and holds no
memory; a *dirty* one holds anything, and is preferred because its pages need no faults. Holes of
one kind merge with their neighbours, and are listed by size.

Callers hold the heap's lock.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from ferrule.runtime.gc import pages, shadow, space
from ferrule.runtime.gc.space import DESCRIPTOR_SHIFT, GRAIN, GRAIN_SHIFT, STEP
from ferrule.runtime.system import (
    Array,
    Record,
    UInt8,
    UInt32,
    embedded,
    inline,
    leading_zeros,
    native,
    static,
)

DESCRIPTOR: Final = GRAIN >> DESCRIPTOR_SHIFT
MAX_SIZE: Final = 1 << 43  # of one segment

# A hole's kind is any mix of these two bits.
DENSE: Final = 0
DIRTY: Final = 1
SPARSE: Final = 2
_HOLE_KINDS: Final = 4
# The other kinds.
TAIL: Final = 4
MOVING: Final = 5  # AMC's
SPAN: Final = 6  # small objects of the C pool
LARGE: Final = 7  # one object of the C pool
STACK: Final = 8  # from here on, a segment is no part of the heap's size
SCRATCH: Final = 9  # the collector's own

_BINS: Final = 32
_PROBES: Final = 8


class Segment(Record):
    """A descriptor. Pools add their own fields, up to DESCRIPTOR bytes; all start as zero."""

    kind: UInt8
    white: UInt8  # not zero if the running collection may reclaim what is here
    young: UInt8  # how many more collections its objects must survive to be old
    dirty: UInt8  # whether it was a dirty hole
    grains: UInt32
    next: int  # in a list of its owner's; a TAIL's first grain

    @property
    @inline
    def start(self) -> int:
        return self << DESCRIPTOR_SHIFT

    @property
    @inline
    def size(self) -> int:
        return self.grains << GRAIN_SHIFT

    @property
    @inline
    def end(self) -> int:
        return self.start + self.size


class Hole(Segment):
    """Its last descriptor repeats `kind` and `grains`, for the neighbour above."""

    previous: int


class Arena(Record):
    dirty: int  # bytes in dirty holes
    lent: int  # bytes in the pools' segments
    demand: int  # bytes lent since the latest `trim`
    bins: Array[int] = embedded(_HOLE_KINDS * _BINS)  # by kind, then by the logarithm of size


arena: Final = static(Arena)


@inline
def log2(value: int) -> int:
    return 63 - leading_zeros(value)


@inline
def descriptor_at(address: int) -> Segment:
    """That of the very grain, for an address in the arena."""
    return Segment(address >> GRAIN_SHIFT << (GRAIN_SHIFT - DESCRIPTOR_SHIFT))


@inline
def segment_at(address: int) -> Segment:
    """The segment around an address in the arena. In a hole, only `kind` means anything."""
    found = descriptor_at(address)
    return Segment(found.next) if found.kind == TAIL else found


@inline
def each_segment(visit: Callable[[Segment], None]) -> None:
    """Visit the segments and holes in address order. `visit` may not take or give back any."""
    at = space.space.low
    while at < space.space.high:
        segment = descriptor_at(at)
        visit(segment)
        at = segment.end


@native
def _link(hole: Hole, grains: int, kind: int) -> None:
    last = Hole(hole + (grains - 1) * DESCRIPTOR)
    last.kind = kind
    last.grains = grains
    hole.kind = kind
    hole.grains = grains
    place = kind * _BINS + log2(grains)
    hole.previous = 0
    hole.next = arena.bins[place]
    if hole.next:
        Hole(hole.next).previous = hole
    arena.bins[place] = hole
    if kind & DIRTY:
        arena.dirty += hole.size


@native
def _unlink(hole: Hole) -> None:
    if hole.previous:
        Hole(hole.previous).next = hole.next
    else:
        arena.bins[hole.kind * _BINS + log2(hole.grains)] = hole.next
    if hole.next:
        Hole(hole.next).previous = hole.previous
    if hole.kind & DIRTY:
        arena.dirty -= hole.size


@native
def _add_hole(start: int, size: int, dirty: int) -> None:
    kind = dirty | (SPARSE if start < space.space.origin else DENSE)
    end = start + size
    if start > space.space.low and descriptor_at(start - GRAIN).kind == kind:
        start -= descriptor_at(start - GRAIN).size
        _unlink(Hole(descriptor_at(start)))
    if end < space.space.high and descriptor_at(end).kind == kind:
        _unlink(Hole(descriptor_at(end)))
        end = descriptor_at(end).end
    _link(Hole(descriptor_at(start)), (end - start) >> GRAIN_SHIFT, kind)


@native
def _find(grains: int, kind: int) -> Hole:
    # Only the lowest bin can hold holes that are too small.
    for place in range(kind * _BINS + log2(grains), (kind + 1) * _BINS):
        hole = Hole(arena.bins[place])
        for _ in range(_PROBES):
            if not hole:
                break
            if hole.grains >= grains:
                return hole
            hole = Hole(hole.next)
    return Hole(0)


@native
def _grow(size: int, zone: int) -> bool:
    needed = pages.round_up(size, STEP)
    added = max(needed, ((space.space.high - space.space.low) >> 3) & -STEP)
    start = space.grow(added, zone == SPARSE)
    if not start and added > needed:
        added = needed
        start = space.grow(added, zone == SPARSE)
    if start:
        _add_hole(start, added, 0)
    return start != 0


@native
def create() -> bool:
    if not space.create():
        return False
    _add_hole(space.space.origin, STEP, 0)
    return True


@native
def take(size: int, kind: int, prefer: int) -> Segment:
    """A segment of at least `size` bytes, or 0. It is clean unless `prefer` has the DIRTY bit."""
    if not 0 < size <= MAX_SIZE:
        return Segment(0)
    grains = (size + GRAIN - 1) >> GRAIN_SHIFT
    zone = prefer & SPARSE
    hole = _find(grains, prefer)
    if not hole and prefer != zone:
        hole = _find(grains, zone)
    if not hole and _grow(size, zone):
        hole = _find(grains, zone)
    if not hole:
        # The system has no more to give. Merge every hole, and look in both zones.
        trim(0)
        hole = _find(grains, zone)
        if not hole:
            hole = _find(grains, zone ^ SPARSE)
        if not hole:
            return Segment(0)
    _unlink(hole)
    was = hole.kind
    if hole.grains > grains:
        _link(Hole(hole + grains * DESCRIPTOR), hole.grains - grains, was)
    pages.memset(hole, 0, DESCRIPTOR)
    for tail in range(hole + DESCRIPTOR, hole + grains * DESCRIPTOR, DESCRIPTOR):
        Segment(tail).kind = TAIL
        Segment(tail).next = hole
    hole.kind = kind
    hole.grains = grains
    hole.dirty = was & DIRTY
    if kind < STACK:
        arena.lent += hole.size
        arena.demand += hole.size
    return Segment(hole)


@native
def _discard(start: int, size: int) -> None:
    pages.discard_within(start, start + size)
    shadow.discard(start, start + size)


@native
def give_back(segment: Segment, dirty: int) -> None:
    """End a segment. Unless it is to stay DIRTY, its memory goes to the system at once."""
    start = segment.start
    size = segment.size
    if segment.kind < STACK:
        arena.lent -= size
    pages.memset(segment, 0, segment.grains * DESCRIPTOR)
    if not dirty:
        _discard(start, size)
    _add_hole(start, size, dirty)


@native
def trim(keep: int) -> None:
    """Give the system the memory of dirty holes, largest first, until `keep` bytes remain."""
    arena.demand = 0
    for size_bin in range(_BINS - 1, -1, -1):
        for kind in (SPARSE | DIRTY, DENSE | DIRTY):
            while arena.dirty > keep and arena.bins[kind * _BINS + size_bin]:
                hole = Hole(arena.bins[kind * _BINS + size_bin])
                size = min(hole.size, pages.round_up(arena.dirty - keep, GRAIN))
                start = hole.end - size
                _unlink(hole)
                if size < hole.size:
                    _link(hole, hole.grains - (size >> GRAIN_SHIFT), kind)
                _discard(start, size)
                _add_hole(start, size, 0)
