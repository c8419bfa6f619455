"""Makes and ends thread records.

One stretch of the arena holds, from low addresses to high: a guard, the reserve for the
runtime and glibc, the stack proper, and the record. Prologues keep compiled code out of the
reserve, so the guard stops only a function of glibc that needs more than all of it.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir.types import round_up
from ferrule.runtime.gc import heap
from ferrule.runtime.system import (
    Int32,
    atomic_add,
    atomic_load,
    atomic_store,
    foreign,
    load,
    native,
    offset_of,
)
from ferrule.runtime.threads import CONTEXT_RSP, QUIET, RECORD_SIZE, Process, Thread, process
from ferrule.runtime.world import back_off

PAGE: Final = 4096
STACK_RESERVE: Final = 256 << 10
# Pointers are two words here, so a program needs more stack than it does natively.
STACK_GROWTH: Final = 4
LARGEST_STACK: Final = 1 << 30

_GUARD: Final = 64 << 10  # more than any one frame of the runtime or of glibc
_RECORD_SPAN: Final = round_up(RECORD_SIZE, PAGE)
_NO_ACCESS, _READ_WRITE = 0, 3

_mprotect = foreign("mprotect", Int32, int, int, Int32)
_free = foreign("free", None, int)


@native
def new_thread(native_stack_size: int) -> Thread:
    """A blocked thread, or 0. Whoever enters it calls `end_blocking` first."""
    size = min(native_stack_size, LARGEST_STACK // STACK_GROWTH) * STACK_GROWTH
    size = _GUARD + STACK_RESERVE + (size + PAGE - 1 & -PAGE)
    base = heap.allocate_stack(size + _RECORD_SPAN)
    if not base:
        return Thread(0)
    _mprotect(base, _GUARD, _NO_ACCESS)
    made = Thread(base + size)
    made.stack_base = base
    made.stack_top = made.context[CONTEXT_RSP] = made
    made.stack_limit = made.limit = base + _GUARD + STACK_RESERVE
    made.is_blocked = QUIET
    process.lock.acquire()
    if process.threads:
        process.has_threads, process.is_undisturbed = True, False
    made.next = process.threads
    atomic_store(process + offset_of(Process, "threads"), made)
    process.lock.release()
    return made


@native
def owner_of_stack(address: int) -> Thread:
    """For a signal's handler, which can take no lock."""
    readers = process + offset_of(Process, "list_readers")
    atomic_add(readers, 1)
    found = process.threads
    while found and not found.limit - STACK_RESERVE <= address < found.stack_top:
        found = found.next
    atomic_add(readers, -1)
    return found


@native
def discard_thread(ended: Thread) -> None:
    """Give back all that belongs to another thread, which will never run again."""
    heap.detach(ended)
    process.lock.acquire()
    link = process + offset_of(Process, "threads")
    while load(Thread, link) != ended:
        link = load(Thread, link) + offset_of(Thread, "next")
    atomic_store(link, ended.next)
    process.lock.release()
    tries = 0
    while atomic_load(process + offset_of(Process, "list_readers")):
        back_off(tries)
        tries += 1
    free_tables(ended)
    base = ended.stack_base
    _mprotect(base, _GUARD, _READ_WRITE)
    heap.release_stack(base, ended + _RECORD_SPAN - base)


@native
def free_tables(ended: Thread) -> None:
    for table in ended.locals, ended.jumps, ended.variables:
        _free(table.words)
