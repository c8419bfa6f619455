"""NEWTHREAD and `thread_exit`. A Mu thread is a thread of the system, which swaps to its stack."""

from __future__ import annotations

from typing import Final, NoReturn

from ferrule import abi
from ferrule.lower import layout, services
from ferrule.runtime.faults import terminate
from ferrule.runtime.gc import pool
from ferrule.runtime.lifecycle import PAGE, new_thread
from ferrule.runtime.mu import stacks
from ferrule.runtime.mu.state import MuThread, Stack, mu_thread
from ferrule.runtime.spawning import end_thread, spawn, wait_for_others
from ferrule.runtime.system import (
    Record,
    address_of,
    foreign,
    implements,
    native,
    store_word,
    thread,
)
from ferrule.runtime.threads import MU_AREA, Thread, current

# `spawn` borrows the start of the new thread's overflow area, so what is passed waits above that.
_PARCEL: Final = abi.THREAD_OVERFLOW + 1024

_memmove = foreign("memmove", int, int, int, int)


class _Parcel(Record):
    """The words from the overflow area follow."""

    stack: Stack
    passed: int
    size: int


@implements(services.NEW_THREAD)
def start_thread(stack: Stack, passed: int, overflowed: int, local: int) -> int:
    stacks.require_free_of_host(stack)
    stacks.take(stack, passed)
    identity = pool.allocate(8, 16, 0)
    made = new_thread(PAGE) if identity else 0
    if made:
        parcel = _Parcel(made + _PARCEL)
        parcel.stack, parcel.passed, parcel.size = stack, passed, 8 * overflowed
        _memmove(parcel + _Parcel.SIZE, thread() + abi.THREAD_OVERFLOW, parcel.size)
        _memmove(made + layout.MAILBOX, thread() + layout.MAILBOX, abi.THREAD_SIZE - layout.MAILBOX)
        store_word(made + abi.THREAD_EXCEPTION, current().exception)
        mu = MuThread(made + MU_AREA)
        mu.local, mu.is_spawned, mu.reserved = local, True, stack
        if spawn(Thread(made), address_of(_run), parcel):
            return identity
    stacks.release(stack)
    return 0


@native
def _run(parcel: _Parcel) -> None:
    stack, passed = parcel.stack, parcel.passed
    _memmove(thread() + abi.THREAD_OVERFLOW, parcel + _Parcel.SIZE, parcel.size)
    stacks.swap_stack(stack, passed, services.NOTHING)


@implements(services.THREAD_EXIT)
def thread_exit() -> NoReturn:
    """The first thread stands for the program, which ends once the others have."""
    stacks.finish_at_home(address_of(thread_exit), 0)
    stacks.bury_abandoned()
    if mu_thread().is_spawned:
        end_thread()
    wait_for_others()
    terminate(0)
