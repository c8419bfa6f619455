"""Mutexes, condition variables, read-write locks, barriers, semaphores and once.

These are built on futexes here, not by glibc. They hold only small integers and no addresses, so
they can live in C's own memory, static initialisers included: whatever a program writes over one
can upset only its own locking. The kind of a mutex is where glibc's initialisers put it.
"""

from collections.abc import Callable
from errno import EAGAIN, EBUSY, EDEADLK, EINTR, EINVAL, EOVERFLOW, EPERM, ETIMEDOUT
from time import CLOCK_MONOTONIC, CLOCK_REALTIME
from typing import Final, TypeVar

from ferrule.ir.module import Summary
from ferrule.runtime.faults import stop
from ferrule.runtime.libc.errors import fail
from ferrule.runtime.system import (
    NULL,
    Def,
    Int32,
    Pointer,
    Record,
    atomic_add,
    atomic_exchange,
    atomic_load,
    atomic_store,
    below,
    compare_and_swap,
    export,
    foreign,
    indirect,
    inline,
    keep,
    load,
    narrow,
    native,
    offset_of,
    scratch,
    store_word,
    thread,
    unlikely,
)
from ferrule.runtime.threads import EVERYONE, begin_blocking, end_blocking, errno_location, process

View = TypeVar("View", bound=Record)

_RECURSIVE, _ERROR_CHECK, _ADAPTIVE = 1, 2, 3
_SHARED_BIT: Final = 8
_SERIAL_THREAD: Final = -1
_WRITER: Final = -1
_RUNNING, _DONE = 1, 2
_SYS_FUTEX: Final = 202
_FUTEX_WAKE: Final = 1
_FUTEX_WAIT_UNTIL: Final = 9
_FUTEX_REALTIME: Final = 256

_syscall = foreign("syscall", int, int, ...)


def api(*names: str) -> Callable[[Def], Def]:
    """Export a function that keeps none of its pointers, under its own name unless given others."""

    def define(function: Def) -> Def:
        for name in names or (function.__name__,):
            export(name, Summary(captured=0, returned=0))(function)
        return function

    return define


class _Mutex(Record):
    state: Int32  # 0, 1, or 2 if some may wait
    depth: Int32
    owner: Int32
    is_shared: Int32  # between processes
    kind: Int32


class _Event(Record):
    """A condition variable, and what the objects below wait on."""

    generation: Int32
    waiters: Int32  # never too few. Signalling counts it down, so a woken thread writes nothing
    clock: Int32


class _Counted(_Event):
    """A read-write lock counts readers, a semaphore its value, and a barrier arrivals."""

    count: Int32
    other: Int32  # a lock's writer, or how many a barrier waits for


_COUNT: Final = offset_of(_Counted, "count")
_WAITERS: Final = offset_of(_Event, "waiters")


@inline
def _view(view: type[View], pointer: Pointer) -> View:
    return view(_aligned(pointer, view.SIZE))


@inline
def _aligned(pointer: Pointer, size: int) -> int:
    address = pointer.check(size, True)
    if unlikely(address & 3 != 0):
        stop("misaligned", "a lock is not aligned")
    return address


@inline
def _me() -> int:
    """Records are page-aligned, and closer together than 2**43 bytes."""
    return narrow(Int32, thread() >> 11 | 1)


@native
def _sleep(address: int, expected: int, clock: int, deadline: Pointer) -> int:
    """Wait while the word is `expected`, or for no reason. Gives 0, EINTR, ETIMEDOUT or EINVAL."""
    until = 0
    if deadline:
        until = scratch(16)
        seconds, nanoseconds = deadline.load(int), deadline.load(int, 8)
        if not below(nanoseconds, 10**9) or clock not in (CLOCK_REALTIME, CLOCK_MONOTONIC):
            return EINVAL
        store_word(until, max(seconds, 0))
        store_word(until + 8, nanoseconds)
    how = _FUTEX_WAIT_UNTIL | (_FUTEX_REALTIME if deadline and clock == CLOCK_REALTIME else 0)
    begin_blocking()
    failed = _syscall(_SYS_FUTEX, address, how, expected, until, 0, -1)
    error = load(Int32, errno_location())
    end_blocking()
    keep(address)
    return error if failed and error in (ETIMEDOUT, EINTR) else 0


@inline
def _wake(address: int, count: int) -> None:
    _syscall(_SYS_FUTEX, address, _FUTEX_WAKE, count)


@inline
def _gives_up(error: int) -> bool:
    return error not in (0, EINTR)


# Mutexes.


@inline
def _lock(mutex: _Mutex, waits: bool, clock: int, deadline: Pointer) -> int:
    if not (process.has_threads or mutex.is_shared or mutex.state):
        mutex.state = 1
    elif unlikely(compare_and_swap(mutex, 0, 1, Int32) != 0):
        return _contend(mutex, waits, clock, deadline)
    mutex.owner = _me()
    return 0


@native
def _contend(mutex: _Mutex, waits: bool, clock: int, deadline: Pointer) -> int:
    if mutex.kind == _RECURSIVE and mutex.owner == _me():
        mutex.depth += 1
        return 0
    if not waits:
        return EBUSY
    if mutex.kind == _ERROR_CHECK and mutex.owner == _me():
        return EDEADLK
    while atomic_exchange(mutex, 2, Int32):
        if _gives_up(error := _sleep(mutex, 2, clock, deadline)):
            return error
    mutex.owner = _me()
    return 0


@api()
def pthread_mutex_init(mutex: Pointer, attributes: Pointer) -> Int32:
    mutex.fill(0, 40)
    bits = attributes.load(Int32) if attributes else 0
    made = _view(_Mutex, mutex)
    made.kind, made.is_shared = bits & 3, bits >> _SHARED_BIT & 1
    return 0


@api()
def pthread_mutex_destroy(mutex: Pointer) -> Int32:
    return EBUSY if _view(_Mutex, mutex).state else 0


@api()
def pthread_mutex_lock(mutex: Pointer) -> Int32:
    return _lock(_view(_Mutex, mutex), True, 0, NULL)


@api()
def pthread_mutex_trylock(mutex: Pointer) -> Int32:
    return _lock(_view(_Mutex, mutex), False, 0, NULL)


@api()
def pthread_mutex_clocklock(mutex: Pointer, clock: Int32, deadline: Pointer) -> Int32:
    return _lock(_view(_Mutex, mutex), True, clock, deadline)


@api()
def pthread_mutex_timedlock(mutex: Pointer, deadline: Pointer) -> Int32:
    return _lock(_view(_Mutex, mutex), True, CLOCK_REALTIME, deadline)


@api()
def pthread_mutex_unlock(pointer: Pointer) -> Int32:
    mutex = _view(_Mutex, pointer)
    if unlikely(mutex.kind in (_RECURSIVE, _ERROR_CHECK)):
        if mutex.owner != _me():
            return EPERM
        if mutex.depth:
            mutex.depth -= 1
            return 0
    mutex.owner = 0
    if not (process.has_threads or mutex.is_shared):
        mutex.state = 0
    elif unlikely(atomic_exchange(mutex, 0, Int32) == 2):
        _wake(mutex, 1)
    return 0


@api()
def pthread_spin_init(lock: Pointer, is_shared: Int32) -> Int32:
    lock.store(Int32, 0)
    return 0


@api()
def pthread_spin_trylock(lock: Pointer) -> Int32:
    return EBUSY if compare_and_swap(_aligned(lock, 4), 0, 1, Int32) else 0


@api()
def pthread_spin_lock(lock: Pointer) -> Int32:
    """It sleeps after all, since its holder may be stopped for a collection."""
    if pthread_spin_trylock(lock):
        while atomic_exchange(_aligned(lock, 4), 2, Int32):
            _sleep(lock.address, 2, 0, NULL)
    return 0


@api("pthread_spin_unlock", "pthread_spin_destroy")
def pthread_spin_unlock(lock: Pointer) -> Int32:
    if atomic_exchange(_aligned(lock, 4), 0, Int32) == 2:
        _wake(lock.address, 1)
    return 0


# Condition variables.


@inline
def _enlist(event: _Event) -> int:
    """Gives the generation to sleep on, once what is awaited has been seen not to hold."""
    generation = atomic_load(event, Int32)
    if atomic_load(event + _WAITERS, Int32) < 1 << 30:
        atomic_add(event + _WAITERS, 1, Int32)
    return generation


@native
def _announce(event: _Event, to_all: bool) -> None:
    while waiters := atomic_load(event + _WAITERS, Int32):
        left = 0 if to_all else waiters - 1
        if compare_and_swap(event + _WAITERS, waiters, left, Int32) == waiters:
            atomic_add(event, 1, Int32)
            _wake(event, EVERYONE if to_all else 1)
            return


@api()
def pthread_cond_init(condition: Pointer, attributes: Pointer) -> Int32:
    condition.fill(0, 48)
    _view(_Event, condition).clock = attributes.load(Int32) & 1 if attributes else CLOCK_REALTIME
    return 0


@api("pthread_cond_destroy", "pthread_rwlock_destroy", "pthread_barrier_destroy", "sem_destroy")
def destroy_event(event: Pointer) -> Int32:
    _view(_Event, event)
    return 0


@api()
def pthread_cond_signal(condition: Pointer) -> Int32:
    _announce(_view(_Event, condition), False)
    return 0


@api()
def pthread_cond_broadcast(condition: Pointer) -> Int32:
    _announce(_view(_Event, condition), True)
    return 0


@api()
def pthread_cond_clockwait(
    condition: Pointer, mutex: Pointer, clock: Int32, deadline: Pointer
) -> Int32:
    event = _view(_Event, condition)
    generation = _enlist(event)
    if error := pthread_mutex_unlock(mutex):
        return error
    error = _sleep(event, generation, clock, deadline)
    pthread_mutex_lock(mutex)
    return 0 if error == EINTR else error


@api()
def pthread_cond_timedwait(condition: Pointer, mutex: Pointer, deadline: Pointer) -> Int32:
    return pthread_cond_clockwait(condition, mutex, _view(_Event, condition).clock, deadline)


@api()
def pthread_cond_wait(condition: Pointer, mutex: Pointer) -> Int32:
    return pthread_cond_clockwait(condition, mutex, CLOCK_REALTIME, NULL)


# Read-write locks, which prefer readers as glibc's do, and semaphores.


@inline
def _add_if(counted: _Counted, amount: int, least: int, most: int) -> bool:
    while least <= (count := atomic_load(counted + _COUNT, Int32)) <= most:
        if compare_and_swap(counted + _COUNT, count, count + amount, Int32) == count:
            return True
    return False


@native
def _add_when(counted: _Counted, amount: int, least: int, most: int, deadline: Pointer) -> int:
    """Wait until the count is from `least` to `most`, and add to it. Gives what `_sleep` does."""
    while not _add_if(counted, amount, least, most):
        generation = _enlist(counted)
        if _add_if(counted, amount, least, most):
            break
        if error := _sleep(counted, generation, CLOCK_REALTIME, deadline):
            return error
    return 0


@api()
def pthread_rwlock_init(lock: Pointer, attributes: Pointer) -> Int32:
    lock.fill(0, 56)
    return 0


def _define_locking(mode: str, amount: int, most: int) -> None:
    @inline
    def taken(lock: _Counted) -> int:
        lock.other = _me() if amount == _WRITER else 0
        return 0

    @api(f"pthread_rwlock_try{mode}lock")
    def try_lock(pointer: Pointer) -> Int32:
        lock = _view(_Counted, pointer)
        return taken(lock) if _add_if(lock, amount, 0, most) else EBUSY

    @api(f"pthread_rwlock_timed{mode}lock")
    def timed_lock(pointer: Pointer, deadline: Pointer) -> Int32:
        lock = _view(_Counted, pointer)
        if lock.other == _me():
            return EDEADLK
        while (error := _add_when(lock, amount, 0, most, deadline)) == EINTR:
            pass
        return error or taken(lock)

    @api(f"pthread_rwlock_{mode}lock")
    def lock(pointer: Pointer) -> Int32:
        return timed_lock(pointer, NULL)


_define_locking("rd", 1, EVERYONE - 1)
_define_locking("wr", _WRITER, 0)


@api()
def pthread_rwlock_unlock(pointer: Pointer) -> Int32:
    lock = _view(_Counted, pointer)
    lock.other = 0
    if atomic_add(lock + _COUNT, 1 if lock.count == _WRITER else -1, Int32) in (1, _WRITER):
        _announce(lock, True)
    return 0


@api()
def sem_init(semaphore: Pointer, is_shared: Int32, value: Int32) -> Int32:
    if value < 0:
        return fail(EINVAL)
    semaphore.fill(0, 32)
    _view(_Counted, semaphore).count = value
    return 0


@api()
def sem_post(pointer: Pointer) -> Int32:
    semaphore = _view(_Counted, pointer)
    if not _add_if(semaphore, 1, 0, EVERYONE - 1):
        return fail(EOVERFLOW)
    _announce(semaphore, False)
    return 0


@api()
def sem_trywait(semaphore: Pointer) -> Int32:
    return 0 if _add_if(_view(_Counted, semaphore), -1, 1, EVERYONE) else fail(EAGAIN)


@api()
def sem_timedwait(semaphore: Pointer, deadline: Pointer) -> Int32:
    error = _add_when(_view(_Counted, semaphore), -1, 1, EVERYONE, deadline)
    return fail(error) if error else 0


@api()
def sem_wait(semaphore: Pointer) -> Int32:
    return sem_timedwait(semaphore, NULL)


@api()
def sem_getvalue(semaphore: Pointer, value: Pointer) -> Int32:
    value.store(Int32, _view(_Counted, semaphore).count)
    return 0


# Barriers and once.


@api()
def pthread_barrier_init(barrier: Pointer, attributes: Pointer, count: Int32) -> Int32:
    if count <= 0:
        return EINVAL
    barrier.fill(0, 32)
    _view(_Counted, barrier).other = count
    return 0


@api()
def pthread_barrier_wait(pointer: Pointer) -> Int32:
    barrier = _view(_Counted, pointer)
    generation = atomic_load(barrier, Int32)
    if atomic_add(barrier + _COUNT, 1, Int32) + 1 == barrier.other:
        atomic_store(barrier + _COUNT, 0, Int32)
        atomic_add(barrier, 1, Int32)
        _wake(barrier, EVERYONE)
        return _SERIAL_THREAD
    while atomic_load(barrier, Int32) == generation:
        _sleep(barrier, generation, 0, NULL)
    return 0


@api()
def pthread_once(control: Pointer, routine: Pointer) -> Int32:
    state = _aligned(control, 4)
    if atomic_load(state, Int32) == _DONE:
        return 0
    if compare_and_swap(state, 0, _RUNNING, Int32) == 0:
        indirect(None)(routine)
        atomic_store(_aligned(control, 4), _DONE, Int32)
        _wake(state, EVERYONE)
    while atomic_load(state, Int32) == _RUNNING:
        _sleep(state, _RUNNING, 0, NULL)
    return 0


# Attributes. Each is a few bits of the object's first word.


@api(
    *(
        f"pthread_{kind}attr_{action}"
        for kind in ("mutex", "cond", "rwlock", "barrier")
        for action in ("init", "destroy")
    )
)
def clear_attributes(attributes: Pointer) -> Int32:
    attributes.store(Int32, 0)
    return 0


def define_attribute(kind: str, name: str, shift: int, most: int) -> None:
    """The getter and the setter of a value from 0 to `most`."""
    mask = (1 << most.bit_length()) - 1 << shift

    @api(f"pthread_{kind}attr_get{name}")
    def getter(attributes: Pointer, value: Pointer) -> Int32:
        value.store(Int32, (attributes.load(Int32) & mask) >> shift)
        return 0

    @api(f"pthread_{kind}attr_set{name}")
    def setter(attributes: Pointer, value: Int32) -> Int32:
        if not 0 <= value <= most:
            return EINVAL
        attributes.store(Int32, attributes.load(Int32) & ~mask | value << shift)
        return 0


define_attribute("mutex", "type", 0, _ADAPTIVE)
define_attribute("cond", "clock", 0, CLOCK_MONOTONIC)
define_attribute("mutex", "protocol", 2, 0)
define_attribute("mutex", "robust", 3, 0)
for _kind in ("mutex", "cond", "rwlock", "barrier"):
    define_attribute(_kind, "pshared", _SHARED_BIT, 1)
