"""mbstate_t, which C copies and clears as plain bytes, and so cannot be a handle.

glibc indexes by the first half of one, and takes the second half as mere input. So the first half
is accepted only if it is one that glibc itself has produced.
"""

from typing import Final

from ferrule.runtime.faults import stop
from ferrule.runtime.system import Array, Pointer, UInt32, load, native, static, store_word

# An encoding has only a handful.
_MOST_STATES: Final = 256

_produced = static(Array[UInt32], _MOST_STATES)


@native
def _slot_for(count: int) -> int:
    """Where `count` is, or else the first free place. The initial state, 0, is always found."""
    slot = 0
    while slot < _MOST_STATES - 1 and _produced[slot] and _produced[slot] != count:
        slot += 1
    return slot


@native
def copy_in(state: Pointer, copy: int) -> int:
    store_word(copy, load(int, state.check(8, True)))
    count = load(UInt32, copy)
    if count and _produced[_slot_for(count)] != count:
        stop("bad-argument", "not a conversion state")
    return copy


@native
def copy_out(state: Pointer, copy: int) -> None:
    count = load(UInt32, copy)
    while count and _produced[_slot_for(count)] != count:
        _produced[_slot_for(count)] = count
    state.store(int, load(int, copy))
