"""What Python asks of an instance's memory, through the gateway like any other call.

So an access from Python is checked by the code that checks C's, and faults in the same words.
"""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.runtime.faults import stop
from ferrule.runtime.gc import pool
from ferrule.runtime.gc.spans import ENDED_LOCAL
from ferrule.runtime.system import Int32, Pointer, export, foreign, load_word, store_word

_PREFIX: Final = abi.RUNTIME_PREFIX + "host_"

_memchr = foreign("memchr", int, int, Int32, int)


@export(_PREFIX + "allocate")
def allocate(size: int, align: int) -> Pointer:
    lower = pool.allocate(size, align, 0)
    if not lower:
        stop("out-of-memory", "there is no room for %lu bytes", size)
    return Pointer(lower, lower)


@export(_PREFIX + "protect")
def protect(allocated: Pointer) -> None:
    store_word(allocated.lower + abi.WRITE_UPPER, abi.NO_ACCESS)


@export(_PREFIX + "end")
def end(allocated: Pointer) -> None:
    if load_word(allocated.lower + abi.WRITE_UPPER) != ENDED_LOCAL:
        pool.end_local(allocated.lower)


@export(_PREFIX + "readable")
def readable(pointer: Pointer, offset: int, size: int) -> int:
    return (pointer + offset).check(size)


@export(_PREFIX + "writable")
def writable(pointer: Pointer, offset: int, size: int) -> int:
    return (pointer + offset).check(size, True)


@export(_PREFIX + "room")
def room(pointer: Pointer) -> tuple[int, int]:
    return pointer.room(), pointer.room(True)


@export(_PREFIX + "string_length")
def string_length(pointer: Pointer) -> int:
    size = pointer.room()
    found = _memchr(pointer.address, 0, size) if size else 0
    if not found:
        pointer.check(size + 1)
    return found - pointer.address


@export(_PREFIX + "load")
def load_pointer(pointer: Pointer, offset: int) -> Pointer:
    return pointer.load(Pointer, offset)


@export(_PREFIX + "store")
def store_pointer(pointer: Pointer, offset: int, value: Pointer) -> None:
    pointer.store(Pointer, value, offset)


@export(_PREFIX + "copy")
def copy(destination: Pointer, offset: int, source: Pointer, size: int) -> None:
    (destination + offset).copy_from(source, size)


@export(_PREFIX + "signature")
def signature(function: Pointer) -> int:
    """What stands in a function's header, where its signature's number belongs."""
    is_whole = function.lower != 0 and function.address == function.lower
    return load_word(function.lower + abi.WRITE_UPPER) if is_whole else 0
