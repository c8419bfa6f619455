"""Mu's futexes, on a location of any width up to a word.

Waiters queue here, and each sleeps on a word of its own. A waiter's record is on its stack, so the
object that it waits in is nailed and the address stays good.
"""

from __future__ import annotations

from typing import Final

from ferrule.lower import services
from ferrule.runtime.faults import stop
from ferrule.runtime.system import (
    Int32,
    Record,
    UInt8,
    UInt16,
    UInt32,
    atomic_load,
    atomic_store,
    embedded,
    foreign,
    implements,
    load_word,
    native,
    poll,
    scratch,
    static,
    store_word,
)
from ferrule.runtime.threads import INTERRUPT, Lock, blocking, current, futex_wake

WOKEN: Final = 0
DIFFERS: Final = -1
SPURIOUS: Final = -2
TIMED_OUT: Final = -3

_BUCKETS: Final = 64
_SECOND: Final = 1_000_000_000
_PATIENCE: Final = _SECOND // 50  # between looks at whether the host wants this thread
_SYS_FUTEX: Final = 202
_FUTEX_WAIT: Final = 128
_CLOCK_MONOTONIC: Final = 1

_syscall = foreign("syscall", int, int, ...)
_clock_gettime = foreign("clock_gettime", Int32, Int32, int)


class _Waiter(Record):
    is_woken: int
    address: int
    next: _Waiter
    previous: _Waiter


class _Queues(Record):
    lock: Lock = embedded()
    heads: _Waiter = embedded(_BUCKETS)  # each of a ring, once it has been used


_queues = static(_Queues)


@native
def _head(address: int) -> _Waiter:
    head = _Waiter(_queues.heads + (address >> 3) % _BUCKETS * _Waiter.SIZE)
    if not head.next:
        head.next = head.previous = head
    return head


@native
def _enqueue(waiter: _Waiter, address: int) -> None:
    head = _head(address)
    waiter.address, waiter.next, waiter.previous = address, head, head.previous
    head.previous.next = waiter
    head.previous = waiter


@native
def _dequeue(waiter: _Waiter) -> None:
    waiter.previous.next, waiter.next.previous = waiter.next, waiter.previous


@native
def _differs(address: int, size: int, expected: int) -> bool:
    for width, kind in (1, UInt8), (2, UInt16), (4, UInt32), (8, int):
        if size == width:
            return atomic_load(address, kind) != expected
    return False


@native
def _now() -> int:
    time = scratch(16)
    _clock_gettime(_CLOCK_MONOTONIC, time)
    return load_word(time) * _SECOND + load_word(time + 8)


@native
def doze(address: int, expected: int, nanoseconds: int) -> None:
    """Block for a short while at most, if the 32 bits at `address` are `expected`."""
    time = scratch(16)
    store_word(time, 0)
    store_word(time + 8, min(nanoseconds, _PATIENCE))
    blocking(_syscall, _SYS_FUTEX, address, _FUTEX_WAIT, expected, time)


@implements(services.FUTEX_WAIT)
def futex_sleep(address: int, size: int, expected: int, nanoseconds: int) -> int:
    waiter = _Waiter(scratch(_Waiter.SIZE))
    waiter.is_woken = 0
    _queues.lock.acquire()
    if _differs(address, size, expected):
        _queues.lock.release()
        return DIFFERS
    _enqueue(waiter, address)
    _queues.lock.release()
    began, outcome = _now(), SPURIOUS
    while not atomic_load(waiter) and not current().requests[INTERRUPT]:
        left = nanoseconds - (_now() - began) if nanoseconds >= 0 else _PATIENCE
        if left <= 0:
            outcome = TIMED_OUT
            break
        doze(waiter, 0, left)
    _queues.lock.acquire()
    if waiter.is_woken:
        outcome = WOKEN
    else:
        _dequeue(waiter)
    _queues.lock.release()
    poll()
    return outcome


@implements(services.FUTEX_WAKE)
def futex_rouse(address: int, size: int, expected: int, most: int, other: int) -> int:
    if most < 0:
        stop("bad-argument", "%ld threads cannot be woken", most)
    _queues.lock.acquire()
    woken = DIFFERS if _differs(address, size, expected) else 0
    head = _head(address)
    waiter = head.next
    while woken != DIFFERS and waiter != head:
        following = waiter.next
        if waiter.address == address and woken < most:
            _dequeue(waiter)
            atomic_store(waiter, 1)
            futex_wake(waiter, 1)
            woken += 1
        elif waiter.address == address and other and other != address:
            _dequeue(waiter)
            _enqueue(waiter, other)
        waiter = following
    _queues.lock.release()
    return woken
