"""Memory as the operating system and glibc provide it."""

from __future__ import annotations

from typing import Final

from ferrule.runtime.system import Array, Int32, Record, foreign, inline, native

PAGE: Final = 4096

# Flags of mmap.
REPLACE: Final = 0x10
NO_REPLACE: Final = 0x10_0000
NO_RESERVE: Final = 0x4000
_PRIVATE_ANONYMOUS: Final = 0x22
_READ_WRITE: Final = 3

# Advice to madvise.
DISCARD: Final = 4
HUGE_PAGES: Final = 14
SMALL_PAGES: Final = 15

memset: Final = foreign("memset", int, int, Int32, int)
memmove: Final = foreign("memmove", int, int, int, int)
memcmp: Final = foreign("memcmp", Int32, int, int, int)
munmap: Final = foreign("munmap", Int32, int, int)
madvise: Final = foreign("madvise", Int32, int, int, Int32)
mincore: Final = foreign("mincore", Int32, int, int, int)
_mmap: Final = foreign("mmap", int, int, int, Int32, Int32, Int32, int)
_realloc: Final = foreign("realloc", int, int, int)
_free: Final = foreign("free", None, int)


@inline
def round_up(value: int, power_of_two: int) -> int:
    return (value + power_of_two - 1) & -power_of_two


@native
def map_at(start: int, size: int, flags: int) -> bool:
    """Map zeroed pages exactly at `start`."""
    found = _mmap(start, size, _READ_WRITE, _PRIVATE_ANONYMOUS | flags, -1, 0)
    if found != start and found != -1:
        munmap(found, size)  # before Linux 4.17, NO_REPLACE made the address only a hint
    return found == start


@native
def discard_within(start: int, end: int) -> None:
    """Give the system every whole page of the range. They read as zeros afterwards."""
    first = round_up(start, PAGE)
    size = (end & -PAGE) - first
    if size > 0 and madvise(first, size, DISCARD):
        memset(first, 0, size)  # they are locked


class Vector(Record):
    """A growable list of words, outside the arena and so unseen by the tracer."""

    items: Array[int]
    count: int
    capacity: int

    @inline
    def has_room(self, more: int) -> bool:
        """Whether `more` words can be pushed, once it has grown if it must."""
        return self.count + more <= self.capacity or _grow(self, self.count + more)

    @inline
    def push(self, word: int) -> None:
        self.items[self.count] = word
        self.count += 1

    @inline
    def pop(self) -> int:
        self.count -= 1
        return self.items[self.count]

    @inline
    def release(self) -> None:
        _free(self.items)
        self.items = Array[int](0)
        self.count = 0
        self.capacity = 0


@native
def _grow(vector: Vector, needed: int) -> bool:
    capacity = max(2 * needed, 256)
    items = _realloc(vector.items, 8 * capacity)
    if not items:
        return False
    vector.items = Array[int](items)
    vector.capacity = capacity
    return True
