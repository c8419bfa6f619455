"""Where a trace starts.

Ambiguous roots are threads' stacks, registers and records, and the host's handles. Any word there
may point at an object's header, into it or just past it, or be a tagref64 that does. Exact roots
are Mu's global cells, the finalisation queue and, in a minor collection, the dirty cards. The
C pool's also include the shadow of those ambiguous words and of C's globals, and exposed objects.
"""

from __future__ import annotations

from typing import Final

from ferrule.runtime import images, world
from ferrule.runtime.gc import arena, marking, space
from ferrule.runtime.gc.amc import fix, objects, scan, segments
from ferrule.runtime.gc.amc.segments import Moving, amc
from ferrule.runtime.gc.pages import Vector
from ferrule.runtime.system import Record, embedded, inline, load_word, native, static


class Roots(Record):
    cells: Vector = embedded()  # objects in images, laid out as AMC's are
    host: int  # the address of a count and so many words, or 0
    size: int  # bytes that the latest collection read


roots: Final = static(Roots)


@native
def _fix_ambiguous(address: int) -> None:
    if space.contains(address):
        segment = Moving(arena.segment_at(address))
        if segment.white:
            fix.fix_ambiguous(segment, address)
        elif amc.is_full:
            marking.mark(address)


@native
def scan_words(start: int, end: int) -> None:
    """Take the words of a range as ambiguous roots."""
    roots.size += end - start
    low = space.space.low
    high = space.space.high
    for at in range(start, end, 8):
        word = load_word(at)
        if word < 0:
            word = objects.untagged(word)
        if low <= word <= high:
            _fix_ambiguous(word)
            _fix_ambiguous(word - 1)


@native
def scan_range(start: int, end: int) -> None:
    """Take the words of a range in the arena, and their shadow, as ambiguous roots."""
    scan_words(start, end)
    if amc.is_full:
        marking.mark_from_slots(start, end)


@native
def scan_ambiguous() -> None:
    roots.size = 0
    world.scan_roots(scan_range, scan_words)
    if roots.host:
        scan_words(roots.host + 8, roots.host + 8 + 8 * load_word(roots.host))


@native
def scan_cells(how: int) -> None:
    for index in range(roots.cells.count):
        cell = roots.cells.items[index]
        roots.size += objects.descriptor_of(cell).size
        scan.scan_object(cell, how)


@inline
def _scan_cards(segment: Moving) -> None:
    roots.size += scan.scan_dirty_cards(segment)


@native
def scan_old() -> None:
    segments.each_in(amc.old, _scan_cards)


@native
def scan_globals_of(image: images.Image) -> None:
    roots.size += image.size - image.data
    marking.mark_from_slots(image + image.data & -8, image + image.size + 7 & -8)


@native
def scan_c_globals() -> None:
    image = images.latest_image()
    while image:
        if not image.is_doubted:
            scan_globals_of(image)
        image = image.earlier
