"""Stopping every other thread, and finding the ambiguous roots that threads hold."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from ferrule import abi
from ferrule.runtime.system import (
    Int32,
    atomic_load,
    atomic_store,
    cold,
    foreign,
    inline,
    native,
    offset_of,
)
from ferrule.runtime.threads import (
    CONTEXT_RSP,
    EVERYONE,
    STOP,
    Process,
    Thread,
    current,
    futex_wake,
    process,
    request,
    save_context,
)

# The low half of a thread's `locals_mark` counts its heap locals.
LOCALS_COUNT: Final = (1 << 32) - 1

_YIELDS_BEFORE_SLEEP: Final = 50

_sched_yield = foreign("sched_yield", Int32)
_usleep = foreign("usleep", Int32, Int32)


@inline
def first_thread() -> Thread:
    return process.threads


@native
def stop_world() -> None:
    """Return once every other thread is blocked. None runs, starts or ends until `resume_world`."""
    me = current()
    process.lock.acquire()
    if process.threads == me and not me.next:
        return
    process.stopper = me
    atomic_store(process + offset_of(Process, "is_stopping"), 1)
    other = process.threads
    while other:
        if other != me:
            request(other, STOP)
        other = other.next
    other = process.threads
    while other:
        tries = 0
        while other != me and not atomic_load(other + offset_of(Thread, "is_blocked")):
            back_off(tries)
            tries += 1
        other = other.next


@native
def resume_world() -> None:
    if process.stopper:
        is_stopping = process + offset_of(Process, "is_stopping")
        atomic_store(is_stopping, 0)
        process.stopper = Thread(0)
        futex_wake(is_stopping, EVERYONE)
    process.lock.release()


@cold
def back_off(tries: int) -> None:
    """Let another thread finish something short."""
    if tries < _YIELDS_BEFORE_SLEEP:
        _sched_yield()
    else:
        _usleep(20)


@inline
def scan_roots(
    visit: Callable[[int, int], None], visit_plain: Callable[[int, int], None] | None = None
) -> None:
    """With the world stopped, `visit` the start and end of each range of words that threads hold.

    Those ranges have shadow memory. The ones outside the arena go to `visit_plain`.
    """
    plain = visit_plain or visit
    save_context(current().context)
    owner = process.threads
    while owner:
        visit(owner.context[CONTEXT_RSP], owner.stack_top)
        visit(owner, owner + abi.THREAD_SIZE)
        for words, count in (
            (owner.locals, owner.locals_mark & LOCALS_COUNT),
            (owner.jumps, owner.jumps.capacity),
            (owner.variables, owner.variables.capacity),
        ):
            plain(words.words, words.words + 8 * count)
        owner = owner.next
