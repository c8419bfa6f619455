"""Atomic objects that no instruction can handle. One lock serves them all."""

from ferrule.runtime.libc import host
from ferrule.runtime.libc.memory import new_object
from ferrule.runtime.libc.wrappers import by_hand
from ferrule.runtime.system import Pointer, static
from ferrule.runtime.threads import Lock

_lock = static(Lock)


@by_hand("void __atomic_load(size size, from[size], into[size], int) frees")
def load(size: int, atomic: Pointer, result: Pointer, order: int) -> None:
    _lock.acquire()
    result.copy_from(atomic, size)
    _lock.release()


@by_hand("void __atomic_store(size size, into[size], from[size], int) frees")
def store(size: int, atomic: Pointer, value: Pointer, order: int) -> None:
    load(size, value, atomic, order)


@by_hand("void __atomic_exchange(size size, into[size], from[size], into[size], int) frees")
def exchange(size: int, atomic: Pointer, value: Pointer, result: Pointer, order: int) -> None:
    value.check(size)
    new = new_object(size)  # `value` and `result` may be the same
    new.copy_from(value, size)
    _lock.acquire()
    result.copy_from(atomic, size)
    atomic.copy_from(new, size)
    _lock.release()


@by_hand("bool __atomic_compare_exchange(size n, into[n], into[n], from[n], int, int) frees")
def compare_exchange(
    size: int, atomic: Pointer, expected: Pointer, desired: Pointer, order: int, failure_order: int
) -> bool:
    desired.check(size)
    _lock.acquire()
    is_expected = not host.memcmp(atomic.check(size, True), expected.check(size, True), size)
    if is_expected:
        atomic.copy_from(desired, size)
    else:
        expected.copy_from(atomic, size)
    _lock.release()
    return is_expected


@by_hand("bool __atomic_is_lock_free(size, ptr) pure")
def is_lock_free(size: int, atomic: Pointer) -> bool:
    return size in (1, 2, 4, 8) and not atomic.address & size - 1
