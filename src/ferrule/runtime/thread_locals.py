"""C's thread-local variables: each thread's copy is made on the heap when it is first used.

A variable is known by the constant that holds its initial contents. Its number is kept in the
shadow of that constant's header, which no program can reach and the collector does not read.
"""

from __future__ import annotations

from ferrule import abi
from ferrule.ir.module import Summary
from ferrule.runtime.faults import stop
from ferrule.runtime.gc import pool
from ferrule.runtime.images import image_at
from ferrule.runtime.system import (
    Array,
    Pointer,
    atomic_add,
    below,
    cold,
    compare_and_swap,
    count_ones,
    export,
    load_shadow,
    static,
)
from ferrule.runtime.threads import current

_last_number = static(Array[int])


@export("__ferrule_thread_local", Summary(captured=0, returned=0, frees=False))
def thread_local(initial: Pointer, align: int) -> Pointer:
    """A program can call this itself. It then gets a fault, or one of its own variables."""
    variables = current().variables
    number = load_shadow(initial.lower + abi.READ_UPPER) if initial.lower else 0
    lower = variables.words[number] if below(number, variables.capacity) else 0
    if not lower:
        lower = _first_use(initial, align)
    return Pointer(lower, lower)


@cold
def _first_use(initial: Pointer, align: int) -> int:
    image = image_at(initial.lower)
    is_constant = bool(image) and image.constants <= initial.lower - image < image.data
    if not is_constant or initial.address != initial.lower or count_ones(align) != 1:
        stop("bad-argument", "not a thread-local variable")
    slot = initial.lower + abi.READ_UPPER
    if not load_shadow(slot):
        compare_and_swap(slot + abi.SHADOW_OFFSET, 0, atomic_add(_last_number, 1) + 1)
    number = load_shadow(slot)
    variables = current().variables
    size = initial.room()
    lower = pool.allocate(size, align, 0)
    if not lower or (number >= variables.capacity and not variables.grow(number + 1)):
        stop("out-of-memory", "there is no room for a thread-local variable of %lu bytes", size)
    Pointer(lower, lower).copy_from(initial, size)
    variables.words[number] = lower
    return lower
