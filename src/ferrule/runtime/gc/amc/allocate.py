"""The slow path of Mu's allocation. Generated code bumps a mutator buffer until it runs out."""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.ir.module import Summary
from ferrule.lower import layout
from ferrule.runtime.gc import arena, policy, shadow, trace
from ferrule.runtime.gc.amc import boards, condemn, objects, segments
from ferrule.runtime.gc.amc.objects import Descriptor
from ferrule.runtime.gc.amc.segments import LARGE, NURSERY, amc
from ferrule.runtime.gc.marking import HUGE
from ferrule.runtime.gc.pages import memset
from ferrule.runtime.gc.space import GRAIN
from ferrule.runtime.gc.state import Buffer, allocator, lock, settings
from ferrule.runtime.system import below, export, inline, multiply_high, native, store_word, wrap

_PIECE: Final = 16 << 10  # a buffer is zeroed as a whole, and should then be in the first cache


@export(abi.RUNTIME_PREFIX + "new_object", Summary(captured=0, returned=0, frees=False))
def new_object(descriptor: Descriptor, length: int) -> int:
    """A zeroed object, or 0. Until the next safepoint, stores into it need no barrier."""
    elements = wrap(length * descriptor.element_size)
    too_long = multiply_high(length, descriptor.element_size) != 0
    if too_long or not below(elements | descriptor.size, arena.MAX_SIZE):
        return 0
    prefix = objects.prefix_size(descriptor)
    size = prefix + objects.payload_size(descriptor, length)
    leaf = int(descriptor.flags & layout.LEAF != 0)
    if size >= LARGE:
        start = _allocate_large(size, leaf)
    else:
        buffer = allocator().leaves if leaf else allocator().scanned
        if buffer.cursor + size > buffer.limit and not _refill(buffer, size, leaf):
            return 0
        start = buffer.cursor
        buffer.cursor = start + size
    if not start:
        return 0
    if descriptor.flags & layout.HAS_POINTERS:
        shadow.clear(start, start + size)
    if descriptor.element_size:
        store_word(start, length << layout.LENGTH_SHIFT | layout.LENGTH_TAG)
    store_word(start + prefix + layout.HEADER, descriptor)
    return start + prefix


@inline
def _collect_if_due() -> None:
    if policy.stress_is_due():
        trace.collect_under_stress(trace.MINOR)
    elif policy.minor_is_due():
        trace.collect(trace.FULL if policy.full_is_due() else trace.MINOR)


@native
def _find_memory(size: int, leaf: int) -> tuple[int, int]:
    """The start and the end of a young gap, a new segment or at worst an old gap; or zeros."""
    # A collection's copies can take the heap past its limit, and leave gaps there.
    if not policy.is_within_limit(size - amc.gap_bytes[0] - amc.gap_bytes[1]):
        return 0, 0
    start, end = segments.take_gap(size, False, leaf)
    if start:
        return start, end
    taken = policy.take(GRAIN, arena.MOVING, arena.DENSE | arena.DIRTY)
    if not taken:
        return segments.take_gap(size, True, leaf)
    segments.adopt(taken, NURSERY, leaf)
    boards.restock()
    return taken.start, taken.end


@native
def _refill(buffer: Buffer, size: int, leaf: int) -> bool:
    """Attach zeroed memory for at least `size` bytes."""
    lock.acquire()
    condemn.detach_buffer(buffer)
    _collect_if_due()
    start, end = _find_memory(size, leaf)
    for kind in (trace.MINOR, trace.FULL):
        if not start:
            trace.collect(kind)
            start, end = _find_memory(size, leaf)
    limit = min(end, start + (size if settings.stress else max(size, _PIECE)))
    segments.add_gap(limit, end)
    policy.policy.young += limit - start
    lock.release()
    if not start:
        return False
    if not segments.moving_at(start).young:
        # Objects here are born old, yet generated code gives new objects no barrier.
        segments.dirty_cards(start, limit)
    memset(start, 0, limit - start)
    buffer.cursor = start
    buffer.limit = limit
    return True


@native
def _allocate_large(size: int, leaf: int) -> int:
    prefer = arena.SPARSE if size > HUGE else arena.SPARSE | arena.DIRTY
    lock.acquire()
    _collect_if_due()
    taken = policy.take(size, arena.MOVING, prefer)
    if not taken:
        trace.collect(trace.FULL)
        taken = policy.take(size, arena.MOVING, prefer)
    if taken:
        segments.adopt(taken, NURSERY, leaf).large = 1
        policy.policy.young += size
    lock.release()
    if not taken:
        return 0
    if taken.dirty:
        memset(taken.start, 0, size)
    if size < taken.size:
        objects.pad(taken.start + size, taken.end)
    return taken.start
