"""What the parts of the collector share: the lock, the settings and each thread's allocator."""

from __future__ import annotations

from typing import Final

from ferrule.lower import layout
from ferrule.runtime import threads
from ferrule.runtime.gc.spans import CLASSES
from ferrule.runtime.system import Array, Record, embedded, inline, offset_of, static, thread


class Buffer(Record):
    """Memory for bump allocation: objects end at `cursor`, and the rest is spare."""

    cursor: int
    limit: int


class Allocator(Record):
    """A thread's private memory, all zeroed. Generated code knows where the two buffers are."""

    scanned: Buffer = embedded()
    leaves: Buffer = embedded()
    freed: int  # bytes that the policy has not yet heard of
    free_lists: Array[int] = embedded(CLASSES)


assert threads.GC_AREA + offset_of(Allocator, "scanned") == layout.SCANNED_CURSOR
assert threads.GC_AREA + offset_of(Allocator, "leaves") == layout.LEAF_CURSOR
assert threads.GC_AREA + Allocator.SIZE <= threads.LIBC_AREA


class Settings(Record):
    limit: int  # on the bytes that the program holds, or 0
    stress: int  # collect at every so many allocations, or 0
    verify: int  # whether to check the heap around every collection
    log: int  # whether to describe every collection on standard error


class Statistics(Record):
    """Totals since the heap was made. Times are in nanoseconds."""

    minor_collections: int
    quick_collections: int
    full_collections: int
    emergencies: int
    copied: int  # bytes
    paused: int
    longest_pause: int


# Guards the arena, both pools and the policy. Waiting for it lets a collection run.
lock: Final = static(threads.Lock)
settings: Final = static(Settings)
statistics: Final = static(Statistics)


@inline
def allocator_of(record: int) -> Allocator:
    return Allocator(record + threads.GC_AREA)


@inline
def allocator() -> Allocator:
    return allocator_of(thread())
