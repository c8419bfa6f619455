"""C locals whose address may outlive their function, and so are on the heap.

Each thread lists its live ones in order. Its `locals_mark` holds their number in its low half and
their total size above that, so going back to a mark restores both.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import entries
from ferrule.runtime.faults import stop
from ferrule.runtime.gc import pool
from ferrule.runtime.gc.spans import OWNED, make_note
from ferrule.runtime.system import below, cold, implements, inline, load_word, return_slot
from ferrule.runtime.threads import current
from ferrule.runtime.world import LOCALS_COUNT

# They stand in for stack, so a runaway recursion must meet a limit before it meets the machine's.
MOST_BYTES: Final = 1 << 30
_UNIT_BITS: Final = 4
_FULL_MARK: Final = MOST_BYTES >> _UNIT_BITS << 32


@implements(entries.NEW_LOCAL)
def new_local(size: int, align: int) -> int:
    # Nothing is live across a call here, so the quick way saves no registers.
    me = current()
    note = make_note(OWNED, load_word(return_slot()))
    mark = me.locals_mark
    if align <= 16 and mark & LOCALS_COUNT < me.locals.capacity and mark < _FULL_MARK:
        lower = pool.allocate_quickly(size, note)
        if lower:
            return _list(lower, size, mark)
    return _new_local_slowly(size, align, note)


@cold
def _new_local_slowly(size: int, align: int, note: int) -> int:
    me = current()
    mark = me.locals_mark
    if below(MOST_BYTES, size) or mark + _weight(size) >= _FULL_MARK:
        stop("stack-overflow", "there is no room for a local of %lu bytes", size)
    count = mark & LOCALS_COUNT
    lower = pool.allocate_slowly(size, align, note)
    if not lower or (count >= me.locals.capacity and not me.locals.grow(count + 1)):
        stop("out-of-memory", "there is no room for a local of %lu bytes", size)
    return _list(lower, size, mark)


@inline
def _weight(size: int) -> int:
    """What a local adds to the mark. Its header counts, so even empty ones meet the limit."""
    return ((size >> _UNIT_BITS) + 1 << 32) + 1


@inline
def _list(lower: int, size: int, mark: int) -> int:
    current().locals.words[mark & LOCALS_COUNT] = lower
    current().locals_mark = mark + _weight(size)
    return lower


@implements(entries.END_LOCALS)
def end_locals(mark: int) -> None:
    """Any mark is safe: one that is made up can at worst end locals early."""
    me = current()
    if mark & LOCALS_COUNT < me.locals_mark & LOCALS_COUNT:
        lowers = me.locals.words
        for index in range(mark & LOCALS_COUNT, me.locals_mark & LOCALS_COUNT):
            pool.end_local(lowers[index])
        me.locals_mark = mark
