"""One thread at a time calls into an instance. Waiting lets go of the GIL, and heeds Ctrl-C.

A thread may call in again from a callback, and such calls share one stack, so they must return in
order. Greenlets need not, and cannot wait for their own thread, so a second one is refused.
"""

from __future__ import annotations

from typing import Final

from ferrule.runtime.host import python
from ferrule.runtime.host.frames import state
from ferrule.runtime.host.protocol import CALLS, HANDED_OVER, OWNER, WAITERS
from ferrule.runtime.system import (
    atomic_add,
    atomic_load,
    cold,
    compare_and_swap,
    foreign,
    inline,
    scratch,
    store_word,
    text,
    unlikely,
)
from ferrule.runtime.threads import futex_wake

_SYS_FUTEX: Final = 202
_FUTEX_WAIT: Final = 128
_PATIENCE: Final = 50_000_000  # nanoseconds between looks at Python's signals
_MAIN_GREENLET: Final = 1

_syscall = foreign("syscall", int, int, ...)
_owner = state + 8 * OWNER
_waiters = state + 8 * WAITERS


@inline
def begin(me: int) -> bool:
    """False, with an error set, if a signal's handler raised one."""
    if unlikely(compare_and_swap(_owner, 0, me) != 0) and not _wait(me):
        return False
    state.shared[CALLS] += 1
    return True


@inline
def end() -> None:
    # A caller in a loop would always be back before a waiter woke, so it is kept out.
    store_word(_owner, HANDED_OVER if atomic_load(_waiters) else 0)
    if unlikely(atomic_load(_waiters) != 0):
        futex_wake(_owner, 1)


@inline
def current_greenlet() -> int:
    """A number for the running greenlet, which is the same before that module is imported."""
    module = python.look_up(python.modules(), state.greenlet_name)
    return _ask_greenlet(module) if module else _MAIN_GREENLET


@cold
def _ask_greenlet(module: int) -> int:
    current = python.call_method(module, "getcurrent", "")
    parent = python.attribute_named(current, text("parent")) if current else 0
    if not parent:  # it is half imported, or another module of that name
        python.clear_error()
    python.release(parent)
    python.release(current)
    return current if parent and parent != python.none() else _MAIN_GREENLET


@cold
def _wait(me: int) -> bool:
    patience = scratch(16)
    store_word(patience, 0)
    store_word(patience + 8, _PATIENCE)
    is_next = atomic_add(_waiters, 1) == 0
    while True:
        python_thread = python.release_gil()
        owner = atomic_load(_owner)
        if owner > HANDED_OVER or (owner and not is_next):
            _syscall(_SYS_FUTEX, _owner, _FUTEX_WAIT, owner, patience)
            is_next, owner = True, atomic_load(_owner)
        is_mine = owner <= HANDED_OVER and compare_and_swap(_owner, owner, me) == owner
        python.take_gil(python_thread)
        if is_mine or python.check_signals():
            atomic_add(_waiters, -1)
            return is_mine
