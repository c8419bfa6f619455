"""Fix: what the tracer does with one reference into a white segment.

A reference to a Fwd is redirected, unless it is ambiguous. Otherwise:

                Mobile              Board                       Stuck
    ambiguous   add a board, nail   nail                        nothing
    exact       copy                keep if nailed, else copy   keep
    weak        clear               keep if nailed, else clear  keep

Ambiguous references come first, so nothing moves before it could be nailed. When there is no
memory for a copy or a board, the collection is in *emergency* until it ends, and asks for no more.
What then cannot be copied is nailed, and a Mobile segment that cannot have a board sticks.

A collection may also be told to move nothing. Every exact reference then nails its object, so
ambiguous ones may come at any time.
"""

from __future__ import annotations

from typing import Final

from ferrule.lower import layout
from ferrule.lower.layout import HEADER
from ferrule.runtime.gc import arena, marking, shadow, space
from ferrule.runtime.gc.amc import boards, forwarding, objects, segments, starts
from ferrule.runtime.gc.amc.boards import Board
from ferrule.runtime.gc.amc.objects import FWD, GREW, HASH_STORED, HASHED, TAG, Descriptor
from ferrule.runtime.gc.amc.segments import BOARD, MOBILE, STUCK, Moving, amc
from ferrule.runtime.gc.pages import memmove
from ferrule.runtime.system import (
    inline,
    load_word,
    move_chunks,
    native,
    prefetch,
    shift_right,
    store_word,
    wrap,
)

_GOLDEN: Final = 0x9E37_79B9_7F4A_7C15 - (1 << 64)
_BY_CHUNKS: Final = 128  # up to this size a loop copies faster than a call


@inline
def hash_of_place(address: int, serial: int) -> int:
    mixed = wrap((address ^ wrap(serial << 46)) * _GOLDEN)
    return shift_right(wrap((mixed ^ shift_right(mixed, 32)) * _GOLDEN), 1)


@inline
def _grey(segment: Moving) -> None:
    if not segment.grey and not segment.leaf:
        segment.grey = 1
        segment.next_grey = amc.grey
        amc.grey = segment


@native
def change_mode(segment: Moving, mode: int) -> None:
    """A Mobile segment is to stay. It ages now, since scanning asks what is still young."""
    assert segment.white and segment.mode == MOBILE
    segment.mode = mode
    segment.young = max(segment.young - 1, segments.OLD)
    if not segment.young:
        segments.clean_cards(segment)
    _grey(segment)


@native
def _nail(segment: Moving, ref: int) -> None:
    """Keep an object where it is, as precisely as memory allows."""
    if segment.mode == MOBILE:
        if not segment.large:
            segment.board = boards.new_board()
            amc.in_emergency = amc.in_emergency or not segment.board
        change_mode(segment, BOARD if segment.board else STUCK)
    if segment.mode == BOARD and not _stays(segment, ref):
        Board(segment.board).nailed.add(ref + HEADER)
        Board(segment.board).grey.add(ref + HEADER)
        _grey(segment)


@native
def fix_ambiguous(segment: Moving, address: int) -> None:
    ref = starts.client_at(segment, address)
    if ref:
        _nail(segment, ref)


@inline
def _copy_bytes(destination: int, source: int, size: int) -> None:
    """At least 16 of them."""
    move_chunks(destination, source)
    move_chunks(destination + size - 16, source + size - 16)
    for offset in range(16, size - 16, 16):
        move_chunks(destination + offset, source + offset)


@inline
def fix_exact(segment: Moving, ref: int) -> int:
    """Keep the object at `ref`, and give where it now is."""
    header = load_word(ref + HEADER)
    if header & objects.STATE:
        if header & TAG == FWD:
            return header & -8
    elif segment.mode == MOBILE and Descriptor(header).flags & layout.SIMPLE:
        size = Descriptor(header).size - HEADER
        start = forwarding.reserve(forwarding.buffer_at(segment.white), size)
        if start:
            _copy_bytes(start, ref + HEADER, size)
            store_word(ref + HEADER, start - HEADER + FWD)
            # Scanning the copy will read the headers of what it refers to.
            for word in (0, 1):
                if Descriptor(header).bitmap >> word & 1:
                    prefetch(load_word(ref + 8 * word) + HEADER)
            return start - HEADER
    return _fix_slowly(segment, ref)


@inline
def _stays(segment: Moving, ref: int) -> bool:
    if segment.mode == BOARD:
        return Board(segment.board).nailed.has(ref + HEADER)
    return segment.mode == STUCK


@native
def _fix_slowly(segment: Moving, ref: int) -> int:
    if _stays(segment, ref):
        return ref
    if amc.may_move and not segment.large and not amc.in_emergency:
        copy = _copy(segment, ref)
        if copy:
            return copy
        amc.in_emergency = True
    _nail(segment, ref)
    return ref


@inline
def _copy(segment: Moving, ref: int) -> int:
    """Copy any Client and leave a Fwd. Gives the copy, or 0 if there is no room."""
    header = load_word(ref + HEADER)
    source, end = objects.extent(ref)
    size = end - source
    extra = 8 if header & (HASHED | HASH_STORED) == HASHED else 0
    start = forwarding.reserve(forwarding.buffer_at(segment.white), size + extra)
    if not start:
        start = forwarding.reserve_elsewhere(segment, size + extra)
        if not start:
            return 0
    if objects.descriptor_of(ref).flags & layout.HAS_POINTERS:
        shadow.copy(start, source, size)
    elif size <= _BY_CHUNKS:
        _copy_bytes(start, source, size)
    else:
        memmove(start, source, size)
    copy = start + ref - source
    if extra:
        store_word(copy + HEADER, header | HASH_STORED)
        store_word(start + size, hash_of_place(ref, segment.serial))
    store_word(ref + HEADER, copy | FWD | (GREW if extra else 0))
    return copy


@inline
def is_in_c_pool(segment: Moving) -> bool:
    """Of where a ref points, if that matters: only a full collection condemns the C pool."""
    return amc.is_full and segment.kind != arena.MOVING


@native
def preserve(ref: int) -> int:
    """Fix any exact reference."""
    if space.could_contain(ref):
        segment = segments.moving_at(ref)
        if segment.white:
            return fix_exact(segment, ref)
        if is_in_c_pool(segment):
            marking.mark(ref)
    return ref


@native
def survivor(ref: int) -> int:
    """Fix a weak reference, once nothing is grey: where its object now is, or 0 if it is dead."""
    if not space.could_contain(ref):
        return ref
    segment = segments.moving_at(ref)
    if not segment.white:
        return 0 if is_in_c_pool(segment) and marking.is_garbage(ref) else ref
    header = load_word(ref + HEADER)
    if header & TAG == FWD:
        return header & -8
    return ref if _stays(segment, ref) else 0
