"""Atomic operations on a stored pointer, which is two words: its address and its shadow.

A spin lock chosen by the location makes the pair one. The address still changes by an atomic
instruction, because integer atomics on the same word take no lock. Nothing here has a safepoint,
so a holder is never stopped and never runs a signal handler.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import entries
from ferrule.runtime.system import (
    Array,
    atomic_exchange,
    atomic_load,
    atomic_store,
    compare_and_swap,
    implements,
    inline,
    load_shadow,
    static,
    store_shadow,
    unlikely,
)
from ferrule.runtime.world import back_off

_LOCKS: Final = 64
_CACHE_LINE: Final = 64

_locks = static(Array[int], _LOCKS * _CACHE_LINE // 8)


@inline
def _lock(location: int) -> int:
    lock = _locks + (location >> 3 ^ location >> 9) % _LOCKS * _CACHE_LINE
    tries = 0
    while unlikely(atomic_exchange(lock, 1) != 0):
        back_off(tries)
        tries += 1
    return lock


@implements(entries.LOAD_POINTER)
def load_pointer(location: int) -> tuple[int, int]:
    lock = _lock(location)
    old = load_shadow(location), atomic_load(location)
    atomic_store(lock, 0)
    return old


@implements(entries.EXCHANGE_POINTER)
def exchange_pointer(location: int, lower: int, address: int) -> tuple[int, int]:
    lock = _lock(location)
    old_lower = load_shadow(location)
    store_shadow(location, lower)
    old_address = atomic_exchange(location, address)
    atomic_store(lock, 0)
    return old_lower, old_address


@implements(entries.SWAP_POINTER_IF)
def swap_pointer_if(location: int, expected: int, lower: int, address: int) -> tuple[int, int]:
    lock = _lock(location)
    old_lower = load_shadow(location)
    old_address = compare_and_swap(location, expected, address)
    if old_address == expected:
        store_shadow(location, lower)
    atomic_store(lock, 0)
    return old_lower, old_address
