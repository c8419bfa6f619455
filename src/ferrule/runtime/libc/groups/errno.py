"""errno.h."""

from ferrule.runtime.libc.errors import thread_state
from ferrule.runtime.libc.memory import new_object, whole
from ferrule.runtime.libc.wrappers import by_hand
from ferrule.runtime.system import Int32, Pointer, cold


@cold
def _move_errno_to_an_object() -> None:
    state, cell = thread_state(), new_object(4)
    cell.store(Int32, state.early_errno)
    state.errno_cell = cell.lower


@by_hand("ptr __errno_location() pure")
def errno_location() -> Pointer:
    if not thread_state().errno_cell:
        _move_errno_to_an_object()
    return whole(thread_state().errno_cell)
