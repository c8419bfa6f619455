"""The heap's life and its controls: what start-up, the host and Mu's instructions call."""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.lower.layout import CARD_SHIFT, HEADER
from ferrule.runtime import faults, world
from ferrule.runtime.gc import arena, pages, policy, space, trace
from ferrule.runtime.gc.amc import condemn, fix, objects, segments
from ferrule.runtime.gc.amc.objects import HASH_STORED, HASHED
from ferrule.runtime.gc.amc.segments import amc
from ferrule.runtime.gc.finalise import finalisation
from ferrule.runtime.gc.marking import marker
from ferrule.runtime.gc.pages import PAGE
from ferrule.runtime.gc.roots import roots
from ferrule.runtime.gc.state import allocator_of, lock, settings, statistics
from ferrule.runtime.gc.verify import dprintf
from ferrule.runtime.system import (
    Int32,
    UInt8,
    export,
    foreign,
    indirect,
    inline,
    load,
    load_word,
    native,
    scratch,
    store_word,
    text,
)

_PREFIX: Final = abi.RUNTIME_PREFIX
_BAD_SETTING: Final = "ferrule: %s=%s: expected a number, perhaps followed by K, M or G\n"

_secure_getenv: Final = foreign("secure_getenv", int, int)
_strtol: Final = foreign("strtol", int, int, int, Int32)


@native
def _setting(name: int) -> int:
    """The value of an environment variable: 0 if it has none, and -1 if it is wrong."""
    digits = _secure_getenv(name)
    if not digits or not load(UInt8, digits):
        return 0
    cursor = scratch(8)
    value = _strtol(digits, cursor, 10)
    end = load_word(cursor)
    shift = 0
    for index, unit in enumerate(b"kmg"):
        if load(UInt8, end) | 0x20 == unit:
            shift = 10 * (index + 1)
    if end == digits or load(UInt8, end + int(shift != 0)) or not 0 <= value < 1 << 62 - shift:
        dprintf(2, text(_BAD_SETTING), name, digits)
        return -1
    return value << shift


@native
def start() -> bool:
    settings.limit = _setting(text("FERRULE_HEAP_LIMIT"))
    settings.stress = _setting(text("FERRULE_GC_STRESS"))
    settings.verify = _setting(text("FERRULE_GC_VERIFY"))
    settings.log = _setting(text("FERRULE_GC_LOG"))
    policy.start()
    return (
        min(settings.limit, settings.stress, settings.verify, settings.log) >= 0 and arena.create()
    )


@native
def shutdown() -> None:
    """Give the system everything."""
    for vector in (marker.stack, roots.cells, finalisation.watched, finalisation.queue):
        vector.release()
    space.destroy()


@native
def detach(thread: int) -> None:
    """Take back what a thread that has ended held. Its free slots wait for the next collection."""
    lock.acquire()
    condemn.detach_buffers(allocator_of(thread))
    policy.hear_from(allocator_of(thread))
    lock.release()


@native
def allocate_stack(size: int) -> int:
    """Zeroed memory with clear shadow, or 0. It is no object, and no part of the heap limit."""
    lock.acquire()
    segment = arena.take(size, arena.STACK, arena.SPARSE)
    lock.release()
    return segment.start


@native
def release_stack(base: int, size: int) -> None:
    lock.acquire()
    release_stack_locked(base)
    lock.release()


@inline
def release_stack_locked(base: int) -> None:
    arena.give_back(arena.descriptor_at(base), 0)


@export(_PREFIX + "set_heap_limit")
def set_heap_limit(size: int) -> None:
    """Allocation fails rather than let the program hold more than `size` bytes. 0 lifts that."""
    settings.limit = size


@export(_PREFIX + "set_host_roots")
def set_host_roots(table: int) -> None:
    """`table` holds a count and then so many words, which are ambiguous roots from now on."""
    lock.acquire()
    roots.host = table
    lock.release()


@export(_PREFIX + "add_root")
def add_root(cell: int) -> None:
    """Make a global cell, which has an object's header, an exact root."""
    # The write barrier cannot tell a cell from an object. Images of several heaps may share a page
    # of cards, so it may be there already, and it is never unmapped.
    _, end = objects.extent(cell)
    has_cards = True
    for page in range(cell >> CARD_SHIFT & -PAGE, (end >> CARD_SHIFT) + 1, PAGE):
        if not pages.map_at(page, PAGE, pages.NO_REPLACE) and pages.mincore(page, PAGE, scratch(8)):
            has_cards = False
    lock.acquire()
    has_room = has_cards and roots.cells.has_room(1)
    if has_room:
        roots.cells.push(cell)
    lock.release()
    if not has_room:
        faults.stop("out-of-memory", "there is no room to register a global cell")


@export(_PREFIX + "remember")
def remember(start: int, size: int) -> None:
    """The write barrier for a range."""
    if size:
        segments.dirty_cards(start, start + size)


@export(_PREFIX + "collect")
def collect() -> None:
    lock.acquire()
    trace.collect(trace.FORCED)
    lock.release()


@export(_PREFIX + "identity_hash")
def identity_hash(ref: int) -> int:
    """A number below 2**63 that stays the same wherever the object moves."""
    if not space.could_contain(ref) or segments.moving_at(ref).kind != arena.MOVING:
        return fix.hash_of_place(ref, 0)
    header = load_word(ref + HEADER)
    if header & HASH_STORED:
        return load_word(objects.extent(ref)[1] - 8)
    store_word(ref + HEADER, header | HASHED)
    return fix.hash_of_place(ref, segments.moving_at(ref).serial)


@export(_PREFIX + "walk_heap")
def walk_heap(visit: int, context: int) -> None:
    """Call `visit(ref, size, context)` for each of AMC's objects, even those not yet found dead.

    The world is stopped meanwhile, so `visit` may not allocate.
    """
    lock.acquire()
    trace.stop_mutators(False)
    for first in (amc.young, amc.old):
        segment = first
        while segment:
            at = segment.start
            while at < segment.end:
                ref, end = objects.step(at)
                if ref:
                    indirect(None, int, int, int)(visit, ref, end - at, context)
                at = end
            segment = segments.Moving(segment.next)
    world.resume_world()
    lock.release()


@export(_PREFIX + "heap_statistics")
def heap_statistics() -> int:
    """The address of a `state.Statistics`."""
    return statistics
