"""Atomic operations on a stored pointer, which is two words: its address and its shadow.

A sequence lock chosen by the location makes the pair one: it is odd while a writer holds it, and a
reader tries again if it changed. The address still changes by an atomic instruction, because
integer atomics on the same word take no lock. Nothing here has a safepoint, so a holder is never
stopped and never runs a signal handler.
"""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.ir import entries
from ferrule.runtime.system import (
    Array,
    atomic_exchange,
    atomic_load,
    compare_and_swap,
    implements,
    inline,
    load_shadow,
    static,
    store_release,
    store_shadow,
)
from ferrule.runtime.threads import process
from ferrule.runtime.world import back_off

_LOCKS: Final = 64
_CACHE_LINE: Final = 64

_locks = static(Array[int], _LOCKS * _CACHE_LINE // 8)


@inline
def _lock_for(location: int) -> int:
    return _locks + (location >> 3 ^ location >> 9) % _LOCKS * _CACHE_LINE


@inline
def _acquire(lock: int) -> int:
    """Gives the value that releases it."""
    tries = 0
    while True:
        version = atomic_load(lock) & ~1
        if not process.has_threads or compare_and_swap(lock, version, version + 1) == version:
            return version + 2
        back_off(tries)
        tries += 1


@implements(entries.LOAD_POINTER)
def load_pointer(location: int) -> tuple[int, int]:
    lock = _lock_for(location)
    tries = 0
    while True:
        version = atomic_load(lock) & ~1
        pointer = atomic_load((location & ~7) + abi.SHADOW_OFFSET), atomic_load(location)
        if atomic_load(lock) == version:
            return pointer
        back_off(tries)
        tries += 1


@implements(entries.EXCHANGE_POINTER)
def exchange_pointer(location: int, lower: int, address: int) -> tuple[int, int]:
    released = _acquire(_lock_for(location))
    old_lower = load_shadow(location)
    store_shadow(location, lower)
    old_address = atomic_exchange(location, address)
    store_release(_lock_for(location), released)
    return old_lower, old_address


@implements(entries.SWAP_POINTER_IF)
def swap_pointer_if(location: int, expected: int, lower: int, address: int) -> tuple[int, int]:
    released = _acquire(_lock_for(location))
    old_lower = load_shadow(location)
    old_address = compare_and_swap(location, expected, address)
    if old_address == expected:
        store_shadow(location, lower)
    store_release(_lock_for(location), released)
    return old_lower, old_address
