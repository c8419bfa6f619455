"""The tracer: one stop-the-world collection, of AMC's young generations or of everything.

References are fixed in order of rank: ambiguous, exact, final, weak. AMC's objects may refer to
the C pool's, but not the reverse, so the pool is drained after AMC.
"""

from __future__ import annotations

from typing import Final

from ferrule.runtime import world
from ferrule.runtime.gc import arena, finalise, marking, policy, quick, roots, verify
from ferrule.runtime.gc.amc import condemn, forwarding, scan, segments
from ferrule.runtime.gc.amc.forwarding import copies
from ferrule.runtime.gc.amc.segments import OLD, SURVIVOR, amc
from ferrule.runtime.gc.pages import memset
from ferrule.runtime.gc.spans import CLASSES
from ferrule.runtime.gc.state import allocator_of, settings, statistics
from ferrule.runtime.system import (
    Int32,
    Record,
    foreign,
    indirect,
    inline,
    load_word,
    native,
    scratch,
    static,
    text,
)

MINOR: Final = 0
FULL: Final = 1
FORCED: Final = 2  # full, and it keeps little free memory
IN_PLACE: Final = 3  # full, and it moves nothing
QUICK: Final = 4  # of what C has freed; full instead if AMC holds anything
_PER_FULL: Final = 3  # under stress, so many other collections come before each full one

_CLOCK_MONOTONIC: Final = 1
_clock_gettime: Final = foreign("clock_gettime", Int32, Int32, int)
_LOG_LINE: Final = "ferrule: %s collection%s: %ld KiB -> %ld KiB in %ld us\n"


class Hooks(Record):
    """Functions, or zeros, through which Mu's parked stacks take part. The world is stopped."""

    roots: int  # (kind) scans ambiguous roots; what they nail twice is old
    more_roots: int  # () -> bool, when nothing is grey in an IN_PLACE collection; likewise
    finished: int  # (), when a full collection knows what is garbage and has not yet reclaimed it


hooks: Final = static(Hooks)


@native
def _now() -> int:
    time = scratch(16)
    _clock_gettime(_CLOCK_MONOTONIC, time)
    return load_word(time) * 1_000_000_000 + load_word(time + 8)


@native
def stop_mutators(pool_too: bool) -> None:
    """Stop the world, and take back what threads hold for allocation. The heap is then walkable."""
    world.stop_world()
    owner = world.first_thread()
    while owner:
        allocator = allocator_of(owner)
        condemn.detach_buffers(allocator)
        if pool_too:
            allocator.freed = 0
            memset(allocator.free_lists, 0, 8 * CLASSES)
        owner = owner.next


@native
def drain() -> None:
    scan.drain()
    marking.drain()


@inline
def _drain_all(kind: int) -> None:
    drain()
    while kind == IN_PLACE and hooks.more_roots and indirect(bool)(hooks.more_roots):
        drain()


@native
def _trace(kind: int) -> None:
    full = kind != MINOR
    condemn.whiten(full, kind != IN_PLACE)

    if kind == QUICK:
        quick.mark_living()
    roots.scan_ambiguous()
    if hooks.roots:
        indirect(None, int)(hooks.roots, kind)

    if full:
        roots.scan_c_globals()
        marking.mark_exposed()
    else:
        roots.scan_old()
    roots.scan_cells(scan.EXACT)
    finalise.preserve_queue(0)
    _drain_all(kind)

    finalise.queue_the_dead()
    _drain_all(kind)

    roots.scan_cells(scan.WEAK)
    for first in (amc.white, amc.young, amc.old):
        segments.each_in(first, scan.scan_weakly)

    if full and hooks.finished:
        indirect(None)(hooks.finished)
    forwarding.finish()
    statistics.copied += copies.totals[OLD] + copies.totals[SURVIVOR]
    condemn.reclaim()
    if full:
        marking.reclaim()


@native
def collect(kind: int) -> None:
    """The caller holds the heap's lock."""
    if kind == QUICK and (amc.young or amc.old):
        kind = FULL
    full = kind != MINOR
    began = _now()
    before = arena.arena.lent
    stop_mutators(full)
    if settings.verify:
        verify.verify()
    _trace(kind)
    if settings.verify:
        verify.verify()
    if full:
        live = marking.marker.live + copies.totals[OLD] + roots.roots.size
        policy.after_major(live, marking.marker.hollow, kind != QUICK)
    else:
        policy.after_minor(copies.totals[OLD], copies.totals[SURVIVOR], roots.roots.size)
    world.resume_world()
    policy.trim(kind == FORCED)
    _record(kind, before, _now() - began)


@native
def collect_under_stress(usual: int) -> None:
    others = statistics.minor_collections + statistics.quick_collections
    collect(FULL if others >= _PER_FULL * (statistics.full_collections + 1) else usual)


@inline
def _record(kind: int, before: int, pause: int) -> None:
    if kind == MINOR:
        name = text("minor")
        statistics.minor_collections += 1
    elif kind == QUICK:
        name = text("quick")
        statistics.quick_collections += 1
    else:
        name = text("full")
        statistics.full_collections += 1
    statistics.emergencies += int(amc.in_emergency)
    statistics.paused += pause
    statistics.longest_pause = max(statistics.longest_pause, pause)
    if settings.log:
        note = text(" in emergency") if amc.in_emergency else text("")
        after = arena.arena.lent
        verify.dprintf(2, text(_LOG_LINE), name, note, before >> 10, after >> 10, pause // 1000)
