"""Scan: turn grey objects black by fixing their slots.

Grey objects are the copies that a forwarding buffer has not passed yet, the newly nailed objects
of a Board segment, and all those of a segment that has just stuck. A minor collection also scans
the parts of old segments whose cards are dirty.

The invariant that makes minor collections sound: a slot of an old object that refers to a young
one lies on a dirty card. The write barrier keeps it for the program's stores, and scanning keeps
it for the collector's.

Weakness belongs to slots, not to segments. Scanning at the exact rank only notes that a segment
has weak slots in doubt; when nothing is grey, those segments are scanned at the weak rank.
"""

from __future__ import annotations

from typing import Final

from ferrule.lower import layout
from ferrule.lower.layout import CARD_SHIFT, HEADER
from ferrule.runtime.gc import arena, marking, space
from ferrule.runtime.gc.amc import fix, forwarding, objects, segments, starts
from ferrule.runtime.gc.amc.boards import Board
from ferrule.runtime.gc.amc.forwarding import copies
from ferrule.runtime.gc.amc.objects import Descriptor, Run
from ferrule.runtime.gc.amc.segments import BOARD, OLD, SURVIVOR, Moving, amc
from ferrule.runtime.system import (
    UInt8,
    inline,
    load,
    load_shadow,
    load_word,
    native,
    prefetch,
    store,
    store_word,
)

# How to scan: any mix of these.
EXACT: Final = 0
IN_OLD: Final = 1  # the slots are old, so those that refer to the young need their cards dirty
WEAK: Final = 2  # visit the weak slots and no others

# How far prefetching runs ahead, in an array and on dirty cards.
_SLOTS_AHEAD: Final = 16
_BYTES_AHEAD: Final = 256
_EVERYWHERE: Final = 1 << 62


@inline
def _how_for(segment: Moving) -> int:
    return EXACT if segment.young else IN_OLD


@inline
def _remember(slot: int, ref: int, how: int) -> None:
    if how & IN_OLD and segments.moving_at(ref).young:
        segments.dirty_card(slot)


@inline
def _fix_strong(slot: int, how: int) -> None:
    ref = load_word(slot)
    if space.could_contain(ref):
        segment = segments.moving_at(ref)
        if segment.white:
            ref = fix.fix_exact(segment, ref)
            store_word(slot, ref)
        elif fix.is_in_c_pool(segment):
            marking.mark(ref)
        _remember(slot, ref, how)


@inline
def _fix_tagged(slot: int, how: int) -> None:
    ref = objects.untagged(load_word(slot))
    if space.could_contain(ref):
        moved = fix.preserve(ref)
        store_word(slot, load_word(slot) ^ ref ^ moved)
        _remember(slot, moved, how)


@inline
def _fix_weak(slot: int, how: int) -> None:
    ref = load_word(slot)
    if space.could_contain(ref):
        if how & WEAK:
            ref = fix.survivor(ref)
            store_word(slot, ref)
        elif space.could_contain(slot):
            target = segments.moving_at(ref)
            if target.white or fix.is_in_c_pool(target):
                Moving(arena.segment_at(slot)).weak = 1
                return
        if ref:
            _remember(slot, ref, how)


@native
def _scan_run(kind: int, slot: int, end: int, stride: int, low: int, how: int) -> None:
    """Fix the evenly spaced slots from `slot` to `end`, but none below `low`."""
    if how & WEAK and kind != layout.WEAK:
        return
    if slot < low:
        slot += (low - slot + stride - 1) // stride * stride
    last = end - 1 & -8
    while kind == layout.STRONG and slot < end:
        prefetch(load_word(min(slot + _SLOTS_AHEAD * stride, last)) + HEADER)
        _fix_strong(slot, how)
        slot += stride
    while slot < end:
        if kind == layout.WEAK:
            _fix_weak(slot, how)
        elif kind == layout.TAGGED:
            _fix_tagged(slot, how)
        elif amc.is_full:
            marking.mark(load_shadow(slot))
        slot += stride


@inline
def _scan_one_run(run: Run, base: int, low: int, high: int, how: int) -> None:
    stride = max(run.stride, 8)
    first = base + run.offset
    _scan_run(run.kind, first, min(high, first + run.count * stride), stride, low, how)


@native
def _scan_part(ref: int, low: int, high: int, how: int) -> None:
    """Fix those slots of a Client that lie from `low` to `high`."""
    descriptor = objects.descriptor_of(ref)
    element_runs = descriptor.runs + descriptor.fixed_runs * Run.SIZE
    for at in range(descriptor.runs, element_runs, Run.SIZE):
        _scan_one_run(Run(at), ref, low, high, how)
    if not descriptor.element_runs:
        return
    size = descriptor.element_size
    first = ref + descriptor.size
    end = min(high, first + objects.length_of(ref) * size)
    if first < low:
        first += (low - first) // size * size
    for at in range(element_runs, element_runs + descriptor.element_runs * Run.SIZE, Run.SIZE):
        run = Run(at)
        if run.count == 1:
            _scan_run(run.kind, first + run.offset, end, size, low, how)
            continue
        element = first
        while element < end:
            _scan_one_run(run, element, low, high, how)
            element += size


@inline
def scan_object(ref: int, how: int) -> None:
    _scan_part(ref, 0, _EVERYWHERE, how)


@inline
def _prefetch_targets(start: int, end: int) -> int:
    """Ask for the headers that the next few words may refer to. Gives where it stopped."""
    if start + _BYTES_AHEAD > end:
        return _EVERYWHERE
    for at in range(start, start + _BYTES_AHEAD, 8):
        word = load_word(at)
        prefetch((word if space.could_contain(word) else at) + HEADER)
    return start + _BYTES_AHEAD


@native
def _scan_objects(at: int, low: int, high: int, how: int) -> None:
    """Scan from the object at `at` up to `high`, stepping over each Fwd and Pad."""
    # Only cards have a `low`. What copies refer to was prefetched as they were made.
    fetched = at if low else _EVERYWHERE
    while at < high:
        if fetched < at + _BYTES_AHEAD:
            fetched = _prefetch_targets(max(at, fetched), high)
        header = load_word(at)
        if not header & objects.STATE and Descriptor(header).flags & layout.SIMPLE:
            ref = at - HEADER
            at = ref + Descriptor(header).size
            slots = 0 if how & WEAK else Descriptor(header).bitmap
            while slots:
                if slots & 1:
                    _fix_strong(ref, how)
                slots >>= 1
                ref += 8
        else:
            ref, at = objects.step(at)
            if ref:
                _scan_part(ref, low, high, how)


@native
def scan_board(segment: Moving) -> None:
    """Scan the newly nailed. In an emergency that can nail more, even behind the cursor."""
    grey = Board(segment.board).grey
    header = grey.first_from(segment.start, segment.end)
    while header:
        grey.remove(header)
        scan_object(header - HEADER, _how_for(segment))
        header = grey.first_from(header, segment.end)
        if not header:
            header = rescan_board(segment)


@inline
def rescan_board(segment: Moving) -> int:
    """Go back to the start: the first header that is still grey, or 0."""
    return Board(segment.board).grey.first_from(segment.start, segment.end)


@inline
def _scan_in_place(segment: Moving) -> None:
    if segment.mode == BOARD:
        scan_board(segment)
    else:
        _scan_objects(segment.start, 0, segment.end, _how_for(segment))
    segment.grey = 0


@native
def drain() -> None:
    """Scan until nothing is grey."""
    busy = True
    while busy:
        busy = False
        while amc.grey:
            segment = amc.grey
            amc.grey = segment.next_grey
            _scan_in_place(segment)
        while copies.grey:
            left = copies.grey
            copies.grey = left.next
            _scan_objects(left.start, 0, left, _how_for(segments.moving_at(left)))
            busy = True
        for young, how in ((SURVIVOR, EXACT), (OLD, IN_OLD)):
            buffer = forwarding.buffer_at(forwarding.offset_for(young, 0))
            while buffer.scan < buffer.cursor:
                start = buffer.scan
                buffer.scan = buffer.cursor
                _scan_objects(start, 0, buffer.cursor, how)
                busy = True


@native
def scan_dirty_cards(segment: Moving) -> int:
    """Gives the bytes that it read."""
    card = segment.start >> CARD_SHIFT
    end = card if segment.leaf else segment.end >> CARD_SHIFT
    read = end - card
    while card < end:
        if not card & 7 and not load_word(card):
            card += 8
        elif not load(UInt8, card):
            card += 1
        else:
            first = card
            while card < end and load(UInt8, card):
                store(UInt8, card, 0)
                card += 1
            at = starts.before_card(segment, first)
            _scan_objects(at, first << CARD_SHIFT, card << CARD_SHIFT, IN_OLD)
            read += (card - first) << CARD_SHIFT
    return read


@native
def scan_weakly(segment: Moving) -> None:
    if not segment.weak:
        return
    segment.weak = 0
    how = WEAK | _how_for(segment)
    if segment.mode != BOARD:
        _scan_objects(segment.start, 0, segment.end, how)
        return
    nailed = Board(segment.board).nailed
    header = nailed.first_from(segment.start, segment.end)
    while header:
        scan_object(header - HEADER, how)
        header = nailed.first_from(header + 8, segment.end)
