"""Copying and clearing memory with its shadow kept in step.

A pointer's slot is the word that holds its first byte. So the pointers that lie wholly within a
range of at least eight bytes have the slots from `start & ~7` to `(end - 8) & ~7`, and those are
the slots that a copy or a fill replaces. A shorter one is an integer store, and changes none.

A shadow page costs memory only once it is written, so nothing here writes a page that it would
leave unchanged. Slots that another thread might read or write move a word at a time, so a race
cannot splice two capabilities: glibc's `memmove` and `memset` promise that only for bytes.
"""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.ir import entries
from ferrule.runtime.gc.pages import (
    PAGE,
    discard_within,
    memcmp,
    memmove,
    memset,
    mincore,
    round_up,
)
from ferrule.runtime.system import (
    Array,
    UInt8,
    below,
    implements,
    inline,
    load_shadow,
    load_word,
    native,
    scratch,
    store_shadow,
    wrap,
)

OFFSET: Final = abi.SHADOW_OFFSET
_SHORT: Final = 64  # up to this many bytes of slots, a loop beats a call
_WORTH_SPARING: Final = 16 << 20
_FAR: Final = (1 << 63) - 1


@inline
def _holds_any(start: int, end: int) -> bool:
    found = 0
    for slot in range(start, end, 8):
        found |= load_shadow(slot)
    return found != 0


@inline
def is_clear(start: int, end: int) -> bool:
    """Whether none of these slots, at least one, holds a capability."""
    if load_shadow(start) or _holds_any(start, min(end, start + _SHORT)):
        return False
    # If the first line is zero and each equals the next, all are.
    rest = end - start - _SHORT
    return rest <= 0 or not memcmp(start + OFFSET, start + OFFSET + _SHORT, rest)


@inline
def page_end(slot: int) -> int:
    """The first slot after `slot` that lies on another shadow page."""
    return ((slot + OFFSET) & -PAGE) + PAGE - OFFSET


@inline
def clear(start: int, end: int) -> None:
    """Clear the slots of an aligned range that no other thread can reach."""
    if end - start > _SHORT or _holds_any(start, end):
        _clear_pages(start, end, True)


@native
def _clear_pages(start: int, end: int, is_private: bool) -> None:
    while start < end:
        stop = min(end, page_end(start))
        if not is_clear(start, stop):
            if is_private:
                memset(start + OFFSET, 0, stop - start)
            else:
                for slot in range(start, stop, 8):
                    store_shadow(slot, 0)
        start = stop


@native
def discard(start: int, end: int) -> None:
    """Clear the slots of an aligned range, and give their pages to the system."""
    first = min(end, round_up(start + OFFSET, PAGE) - OFFSET)
    last = max(first, page_end(end) - PAGE)
    _clear_pages(start, first, False)
    _clear_pages(last, end, False)
    if last - first > _WORTH_SPARING:
        discard_within(first + OFFSET, last + OFFSET)
        return
    # A page that was only read is the system's page of zeros. It costs nothing, and would cost a
    # fault to map again. One that is not resident may be in swap, and hold anything.
    resident = Array[UInt8](scratch(_WORTH_SPARING // PAGE))
    is_known = not mincore(first + OFFSET, last - first, resident)
    unspared = first
    for page in range(first, last, PAGE):
        if is_known and resident[(page - first) // PAGE] & 1 and is_clear(page, page + PAGE):
            discard_within(unspared + OFFSET, page + OFFSET)
            unspared = page + PAGE
    discard_within(unspared + OFFSET, last + OFFSET)


@implements(entries.FILL)
def fill(destination: int, byte: int, size: int) -> None:
    start = destination & -8
    end = (destination + size) & -8
    if size > _SHORT or (size >= 8 and _holds_any(start, end)):
        _clear_pages(start, end, False)
    memset(destination, byte & 0xFF, size)


@implements(entries.COPY)
def copy(destination: int, source: int, size: int) -> None:
    _copy_slots(destination, source, size)
    memmove(destination, source, size)


@native
def copy_to_fresh(destination: int, source: int, size: int) -> None:
    """`copy` between aligned ranges, where the destination's shadow is known to be clear.

    Reading that shadow first would fault each of its pages in twice.
    """
    start = destination
    while start < (destination + size) & -8:
        stop = min((destination + size) & -8, page_end(start))
        origin = start - destination + source
        if not is_clear(origin, origin + stop - start):
            _move_slots(start, stop, destination - source)
        start = stop
    memmove(destination, source, size)


@implements(entries.COPY_SHADOW)
def copy_shadow(destination: int, source: int, size: int) -> None:
    _copy_slots(destination, source, size)


@inline
def _copy_slots(destination: int, source: int, size: int) -> None:
    if size > _SHORT:
        _copy_many(destination, source, size)
    elif size >= 8:
        # These two cover every slot of both ranges, whatever their alignments.
        found = load_shadow(source + size - 8) | load_shadow(destination + size - 8)
        for offset in range(0, size - 8, 8):
            found |= load_shadow(source + offset) | load_shadow(destination + offset)
        if found:
            _copy_few(destination, source, size)


@native
def _copy_few(destination: int, source: int, size: int) -> None:
    distance = destination - source
    if distance & 7:
        _realign(destination, source, size)
        return
    _move_slots(destination & -8, (destination + size) & -8, distance)


@inline
def _move_slots(start: int, end: int, distance: int) -> None:
    """Fill the slots of a range from those `distance` below, which may overlap them."""
    if below(distance, end - start):
        for slot in range(end - 8, start - 8, -8):
            store_shadow(slot, load_shadow(slot - distance))
    else:
        for slot in range(start, end, 8):
            store_shadow(slot, load_shadow(slot - distance))


@native
def _copy_many(destination: int, source: int, size: int) -> None:
    distance = destination - source
    start = destination & -8
    end = (destination + size) & -8
    if distance & 7:
        if is_clear(source & -8, (source + size) & -8):
            _clear_pages(start, end, False)
        else:
            _realign(destination, source, size)
    elif below(distance, size):
        while start < end:
            first = max(start, page_end(end - 8) - PAGE)
            _copy_if_different(first, end, distance)
            end = first
    else:
        while start < end:
            stop = min(end, page_end(start))
            _copy_if_different(start, stop, distance)
            start = stop


@inline
def _copy_if_different(start: int, end: int, distance: int) -> None:
    if memcmp(start + OFFSET, start + OFFSET - distance, end - start):
        _move_slots(start, end, distance)


@native
def _realign(destination: int, source: int, size: int) -> None:
    """Move slots between ranges of different alignment, before their bytes move.

    A slot does not say at which of its eight bytes its pointer starts, and that decides which of
    two slots it moves to. So each candidate is read, and the likeliest to be that pointer wins. A
    wrong guess can only pair an address with a capability that the program held already.
    """
    distance = destination - source
    last = source + size - 8
    slot = destination & -8
    stop = (destination + size) & -8
    step = 8
    if below(distance, size):
        slot, stop, step = stop - 8, slot - 8, -8
    while slot != stop:
        first = slot - distance  # what starts in the eight bytes from here moves to `slot`
        chosen = 0
        least = _FAR
        for origin in range(first & -8, first + 8, 8):
            if source & -8 <= origin <= last and load_shadow(origin):
                lower = load_shadow(origin)
                start, miss = _find_pointer(lower, max(origin, source), min(origin + 7, last))
                if first <= start < first + 8 and miss <= least:
                    chosen = lower
                    least = miss
        if load_shadow(slot) != chosen:
            store_shadow(slot, chosen)
        slot += step


@native
def _find_pointer(lower: int, first: int, last: int) -> tuple[int, int]:
    """Where from `first` to `last` the word nearest to an object starts, and how far off it is."""
    upper = max(lower, load_word(lower + abi.READ_UPPER)) if lower else 0
    best = first
    least = _FAR
    for start in range(first, last + 1):
        word = load_word(start)
        miss = wrap(lower - word if below(word, lower) else word - upper)
        if lower <= word <= upper:
            return start, 0
        if below(miss, least):
            best = start
            least = miss
    return best, least
