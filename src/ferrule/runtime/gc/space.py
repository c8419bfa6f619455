"""The arena's addresses: one range that grows both ways from its origin, and never moves.

Nothing is reserved, so a capped address space serves, and many arenas share a process. Each table
that describes the arena lies at a fixed function of the address described, so a look-up needs no
base, and tables grow with the arena.

Above the origin is the *dense* zone, which small objects fill wholly, so it may use huge pages.
Below is the *sparse* zone, for large objects and stacks, where a page costs nothing until touched.
"""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.lower.layout import CARD_SHIFT
from ferrule.runtime.gc import pages
from ferrule.runtime.gc.pages import PAGE, round_up
from ferrule.runtime.system import Record, inline, native, static

_RANGE_SHIFT: Final = 44
LOWEST: Final = 2 << _RANGE_SHIFT
HIGHEST: Final = 3 << _RANGE_SHIFT
_ORIGIN_BITS: Final = 14  # so many arenas fit, a gibibyte apart
_SPACING: Final = (HIGHEST - LOWEST) >> _ORIGIN_BITS

GRAIN_SHIFT: Final = 16
GRAIN: Final = 1 << GRAIN_SHIFT
DESCRIPTOR_SHIFT: Final = 10  # 64 bytes for each grain
STARTS_OFFSET: Final = 0x8_0000_0000  # from a card to the byte that finds its first object

# Each table as a shift and an offset. Shadow memory comes first.
_TABLES: Final = (
    (0, abi.SHADOW_OFFSET),
    (DESCRIPTOR_SHIFT, 0),
    (CARD_SHIFT, 0),
    (CARD_SHIFT, STARTS_OFFSET),
)
STEP: Final = PAGE << DESCRIPTOR_SHIFT  # the least growth that gives every table whole pages
HUGE_PAGE: Final = 2 << 20


class Space(Record):
    low: int  # the two bounds only widen, so threads may read them without a lock
    high: int
    origin: int


space: Final = static(Space)


@inline
def contains(address: int) -> bool:
    return space.low <= address < space.high


@inline
def could_contain(address: int) -> bool:
    """As `contains` and faster, for an address that is known to be valid or null."""
    return address >> _RANGE_SHIFT == LOWEST >> _RANGE_SHIFT


@inline
def _edge(address: int, shift: int, offset: int) -> int:
    """Where a table's pages end, for an arena that ends at `address`. Shadow is not aligned."""
    place = (address >> shift) + offset
    return round_up(place, PAGE) if address > space.origin else place & -PAGE


@native
def _unmap(start: int, end: int, tables: int) -> None:
    pages.munmap(start, end - start)
    for index, (shift, offset) in enumerate(_TABLES):
        if index < tables:
            first = _edge(start, shift, offset)
            pages.munmap(first, _edge(end, shift, offset) - first)


@native
def _map(start: int, end: int) -> bool:
    """Map a range with its tables, or nothing. Only the range counts as committed memory."""
    if start < LOWEST or end > HIGHEST or not pages.map_at(start, end - start, pages.NO_REPLACE):
        return False
    for index, (shift, offset) in enumerate(_TABLES):
        first = _edge(start, shift, offset)
        size = _edge(end, shift, offset) - first
        if not pages.map_at(first, size, pages.NO_REPLACE | pages.NO_RESERVE):
            _unmap(start, end, index)
            return False
        if not shift:
            pages.madvise(first, size, pages.SMALL_PAGES)
    # The first step keeps small pages, so that a small program stays small.
    pages.madvise(
        start, end - start, pages.HUGE_PAGES if start > space.origin else pages.SMALL_PAGES
    )
    return True


@native
def create() -> bool:
    """Claim an origin and the first step above it. Origins halve the gaps between earlier ones."""
    for count in range(1, 1 << _ORIGIN_BITS):
        place = 0
        for bit in range(_ORIGIN_BITS):
            place = place << 1 | count >> bit & 1
        space.origin = LOWEST + place * _SPACING + _SPACING // 2
        if _map(space.origin, space.origin + STEP):
            space.low = space.origin
            space.high = space.origin + STEP
            return True
    return False


@native
def destroy() -> None:
    if space.high:
        _unmap(space.low, space.high, len(_TABLES))
    space.high = 0


@native
def grow(size: int, sparse: bool) -> int:
    """Add `size`, a multiple of STEP, to one zone. Gives where the new part starts, or 0."""
    start = space.low - size if sparse else space.high
    if not _map(start, start + size):
        return 0
    space.low = min(space.low, start)
    space.high = max(space.high, start + size)
    return start


@native
def advise(start: int, end: int, advice: int) -> None:
    """Choose the size of pages for some whole ones, and for their shadow."""
    pages.madvise(start, end - start, advice)
    pages.madvise(start + abi.SHADOW_OFFSET & -PAGE, end - start, advice)


@native
def renew(start: int, size: int) -> bool:
    """Put fresh pages in the sparse zone, in place of whatever the program mapped there."""
    if not pages.map_at(start, size, pages.REPLACE):
        return False
    pages.madvise(start, size, pages.SMALL_PAGES)
    return True
