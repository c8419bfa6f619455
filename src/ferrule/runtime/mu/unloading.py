"""Finds which of the host's nameless images nothing can reach, in a collection that moves nothing.

Those images are *in doubt*: their cells and globals are no roots until something reaches them.
Whatever can lead to an image is an address within it: a return address, a funcref, an iref or a
pointer to a cell, an object's header, a handle. So every word and capability of the roots, of the
marked objects and of the images not in doubt is taken as one. What an image's code and constants
name, the host lists. An image's first byte does not count, since only the list of images holds it.

Reaching an image's cells can mark more objects, so the marked heap is read again until it gives no
more images. Ordinary collections pay nothing for any of this.
"""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.lower import layout
from ferrule.runtime import images, world
from ferrule.runtime.gc import arena, shadow, spans, touched, trace
from ferrule.runtime.gc.amc import objects, scan, segments
from ferrule.runtime.gc.amc.boards import Board
from ferrule.runtime.gc.amc.segments import BOARD, STUCK, Moving, amc
from ferrule.runtime.gc.roots import roots, scan_globals_of
from ferrule.runtime.gc.spans import DEAD, MARKED, STATE, Span
from ferrule.runtime.images import Image
from ferrule.runtime.mu.exceptions import forget_sites
from ferrule.runtime.system import Int32, Record, UInt8, inline, load, load_word, native, static


class Row(Record):
    """The host gives one for each image in doubt, in address order."""

    image: Image
    end: int
    needs: int  # the address of words, each within an image that this one was linked to
    needs_end: int
    is_reached: int
    next: Row  # of those that are reached but not yet read


class _Search(Record):
    rows: int  # 0 except during a search
    count: int
    low: int
    high: int
    pending: Row
    cell_count: int  # the cells in doubt lie between the count of `roots.cells` and this


search: Final = static(_Search)


@inline
def _row(index: int) -> Row:
    return Row(search.rows + index * Row.SIZE)


@native
def _row_at(address: int) -> Row:
    low, high = 0, search.count
    while high - low > 1:
        middle = (low + high) >> 1
        if _row(middle).image < address:
            low = middle
        else:
            high = middle
    return _row(low) if _row(low).image < address < _row(low).end else Row(0)


@native
def _reach(row: Row) -> None:
    if row and not row.is_reached:
        row.is_reached = 1
        row.next, search.pending = search.pending, row


@native
def read_words(start: int, end: int) -> None:
    while start < end:
        first, start = touched.next_range(start, end)
        for at in range(first, start, 8):
            word = load_word(at)
            if search.low < word < search.high:
                _reach(_row_at(word))


@native
def read_range(start: int, end: int) -> None:
    """A range that has shadow. A pointer's address may have left the image that it can reach."""
    read_words(start, end)
    read_words(start + shadow.OFFSET, end + shadow.OFFSET)


@inline
def _read_globals(image: Image) -> None:
    read_range(image + image.data, image + image.state)


@native
def _is_exposed(image: Image) -> bool:
    """An integer may then stand for a pointer into it."""
    index = 0
    while index < image.symbol_count and not load(UInt8, image + image.exposed + index):
        index += 1
    return index < image.symbol_count


@native
def begin() -> None:
    """The world is stopped, and no cell or global has been scanned yet."""
    search.low, search.high = _row(0).image, _row(search.count - 1).end
    world.scan_roots(read_range, read_words)
    read_words(roots.host + 8, roots.host + 8 + 8 * load_word(roots.host))
    owner = world.first_thread()
    while owner:
        forget_sites(owner)
        owner = owner.next
    for index in range(search.count):
        _row(index).image.set_doubted(1)
        if _is_exposed(_row(index).image):
            _reach(_row(index))
    image = images.latest_image()
    while image:
        if not image.is_doubted:
            _read_globals(image)
        image = image.earlier
    search.cell_count, roots.cells.count = roots.cells.count, 0
    _restore_cells()


@native
def _restore_cells() -> None:
    """Make a root again of each cell that is not in an unreached image."""
    cells = roots.cells
    for index in range(cells.count, search.cell_count):
        cell = cells.items[index]
        row = _row_at(cell)
        if not row or row.is_reached:
            cells.items[index] = cells.items[cells.count]
            cells.items[cells.count] = cell
            cells.count += 1


@native
def _read_object(ref: int) -> None:
    start, end = objects.extent(ref)
    if objects.descriptor_of(ref).flags & layout.HAS_POINTERS:
        read_range(start, end)
    else:
        read_words(start, end)


@native
def _read_marked_objects(segment: Moving) -> None:
    if segment.mode == BOARD:
        nailed = Board(segment.board).nailed
        header = nailed.first_from(segment.start, segment.end)
        while header:
            _read_object(header - layout.HEADER)
            header = nailed.first_from(header + 8, segment.end)
    elif segment.mode == STUCK:
        at = segment.start
        while at < segment.end:
            ref, at = objects.step(at)
            if ref:
                _read_object(ref)


@native
def _read_marked_slots(segment: arena.Segment) -> None:
    span = Span(segment)
    if spans.is_span(span):
        for index in range(span.used):
            note = load(Int32, span.note_at(index))
            if note & MARKED and note & STATE != DEAD:
                lower = span.lower_at(index)
                end = lower - abi.HEADER_SIZE + span.slot
                read_words(lower + shadow.OFFSET, end + shadow.OFFSET)
                if not span.mapped:  # a file's bytes hold nothing of the runtime's, and may be gone
                    read_words(lower, end)


@native
def reach_more() -> bool:
    """When nothing is grey. Whether any more images were reached."""
    if not search.pending:
        segments.each_in(amc.white, _read_marked_objects)
        arena.each_segment(_read_marked_slots)
        if not search.pending:
            return False
    while search.pending:
        row, search.pending = search.pending, search.pending.next
        row.image.set_doubted(0)
        read_words(row.needs, row.needs_end)
        _read_globals(row.image)
        scan_globals_of(row.image)
    scanned = roots.cells.count
    _restore_cells()
    for index in range(scanned, roots.cells.count):
        scan.scan_object(roots.cells.items[index], scan.EXACT)
    trace.drain()
    return True
