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
from ferrule.runtime.system import below, implements, load_word, return_slot, unlikely
from ferrule.runtime.threads import current
from ferrule.runtime.world import LOCALS_COUNT

# They stand in for stack, so a runaway recursion must meet a limit before it meets the machine's.
MOST_BYTES: Final = 1 << 30
_UNIT_BITS: Final = 4


@implements(entries.NEW_LOCAL)
def new_local(size: int, align: int) -> int:
    me = current()
    mark = me.locals_mark
    count = mark & LOCALS_COUNT
    if unlikely(below(MOST_BYTES - (mark >> 32 << _UNIT_BITS), size)):
        stop("stack-overflow", "there is no room for a local of %lu bytes", size)
    note = make_note(OWNED, load_word(return_slot()))
    lower = pool.allocate_quickly(size, note) if align <= 16 else 0
    if unlikely(not lower):
        lower = pool.allocate_slowly(size, align, note)
    if unlikely(not lower or (count >= me.locals.capacity and not me.locals.grow(count + 1))):
        stop("out-of-memory", "there is no room for a local of %lu bytes", size)
    me.locals.words[count] = lower
    me.locals_mark = mark + 1 + (size >> _UNIT_BITS << 32)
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
