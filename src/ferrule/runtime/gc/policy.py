"""When to collect, and how much memory to keep. Nothing here needs tuning by users.

Each trigger waits for growth in proportion to what a collection will have to trace, so the time
spent collecting is linear in the bytes allocated, and the heap is a bounded multiple of live data.
Callers hold the heap's lock.
"""

from __future__ import annotations

from typing import Final

from ferrule.runtime.gc import arena
from ferrule.runtime.gc.arena import Segment
from ferrule.runtime.gc.state import Allocator, settings
from ferrule.runtime.system import Record, atomic_add, inline, native, offset_of, static

MIB: Final = 1 << 20
_LEAST_FREED: Final = 2 * MIB
_LEAST_GROWTH: Final = 32 * MIB
_LEAST_NURSERY: Final = 4 * MIB
_AMPLE_NURSERY: Final = 32 * MIB


class Policy(Record):
    proven: int  # bytes that the latest full collection kept, unless fewer have been held since
    live: int  # bytes that the latest quick or full collection kept, and of roots that it read
    # Bytes since then.
    allocated: int  # in the C pool
    freed: int  # of the C pool
    emptied: int  # likewise, but huge, so that only their addresses wait to be reused
    promoted: int  # to AMC's old generation
    hollow: int  # bytes of all the segments of such objects
    nursery: int  # how much AMC may allocate between collections
    young: int  # how much it has
    reserve: int  # dirty holes that the latest collection left for reuse
    countdown: int  # allocations until stress forces a collection


policy: Final = static(Policy)


@inline
def start() -> None:
    policy.nursery = _LEAST_NURSERY


@inline
def hear_from(allocator: Allocator) -> None:
    policy.freed += allocator.freed
    allocator.freed = 0


@inline
def hear_of_huge(size: int, segment_size: int) -> None:
    """One has been freed. This alone needs no lock."""
    atomic_add(policy + offset_of(Policy, "emptied"), size)
    atomic_add(policy + offset_of(Policy, "hollow"), segment_size)


@inline
def _held() -> int:
    return policy.live + policy.allocated + policy.promoted - policy.freed - policy.emptied


@inline
def full_is_due() -> bool:
    """Whether what is held has doubled, so that much of it may be garbage."""
    return _held() >= policy.proven + max(_LEAST_GROWTH, policy.proven)


@inline
def quick_is_due() -> bool:
    """Whether enough has been freed to be worth a look at all that is held."""
    freed = policy.freed + policy.emptied
    return policy.freed >= max(_LEAST_FREED, _held() >> 1) or freed >= _LEAST_GROWTH + _held()


@inline
def minor_is_due() -> bool:
    return policy.young >= policy.nursery


@inline
def stress_is_due() -> bool:
    """Count one allocation."""
    if not settings.stress:
        return False
    policy.countdown -= 1
    if policy.countdown > 0:
        return False
    policy.countdown = settings.stress
    return True


@inline
def is_within_limit(more: int) -> bool:
    return not settings.limit or more <= settings.limit - (arena.arena.lent - policy.hollow)


@native
def take(size: int, kind: int, prefer: int) -> Segment:
    """A segment for the program, within the heap limit. Gives 0 if there is none."""
    return arena.take(size, kind, prefer) if is_within_limit(size) else Segment(0)


@native
def after_minor(promoted: int, kept_young: int, roots: int) -> None:
    """A larger nursery gives objects longer to die; a smaller one stays in the cache."""
    policy.promoted += promoted
    survived = promoted + kept_young + roots
    if survived > policy.young >> 5:
        most = max(_AMPLE_NURSERY, (policy.live + policy.promoted) >> 1, roots)
        policy.nursery = min(2 * policy.nursery, most)
    elif survived < policy.young >> 7:
        policy.nursery = max(_LEAST_NURSERY, policy.nursery - (policy.nursery >> 2))
    policy.young = 0


@inline
def after_major(live: int, hollow: int, is_proven: bool) -> None:
    policy.proven = live if is_proven else min(live, policy.proven)
    policy.live = live
    policy.hollow = hollow
    policy.allocated = 0
    policy.freed = 0
    policy.emptied = 0
    policy.promoted = 0
    policy.young = 0


@native
def trim(forced: bool) -> None:
    """Keep the free memory that recent cycles suggest the next will use, and no more.

    Faulting a page in costs several times what allocating it does. So a modest reserve dwindles
    only as many times its size is allocated, while a large one halves at each collection.
    """
    demand = arena.arena.demand
    dwindled = policy.reserve - max(demand >> 5, (policy.reserve - 2 * _AMPLE_NURSERY) >> 1)
    policy.reserve = 0 if forced else max(demand, dwindled)
    arena.trim(policy.reserve + (policy.reserve >> 2) + _LEAST_NURSERY)
