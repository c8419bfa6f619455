"""Finalisation: an object that was registered is put on a queue, rather than reclaimed, once.

Nothing runs during a collection. The program takes objects from the queue when it likes, and they
are then as alive as any other. Weak references to an object last until it is reclaimed.
"""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.runtime.gc import space
from ferrule.runtime.gc.amc import fix, segments
from ferrule.runtime.gc.amc.segments import amc
from ferrule.runtime.gc.pages import Vector
from ferrule.runtime.gc.state import lock
from ferrule.runtime.system import Record, embedded, export, native, static


class Finalisation(Record):
    watched: Vector = embedded()
    settled: int  # so many of the first are not young, and of no concern to a minor collection
    queue: Vector = embedded()  # with room for all the watched, so that a collection needs none


finalisation: Final = static(Finalisation)


@export(abi.RUNTIME_PREFIX + "finalise")
def finalise(ref: int) -> int:
    """Register an object of either pool. Gives 0 if there is no memory for that, or else 1."""
    watched = finalisation.watched
    lock.acquire()
    has_room = watched.has_room(1) and finalisation.queue.has_room(watched.count + 1)
    if has_room:
        watched.push(ref)
    lock.release()
    return int(has_room)


@export(abi.RUNTIME_PREFIX + "next_finalised")
def next_finalised() -> int:
    """An object from the queue, or 0."""
    lock.acquire()
    ref = finalisation.queue.pop() if finalisation.queue.count else 0
    lock.release()
    return ref


@native
def preserve_queue(first: int) -> None:
    """The queue is a root."""
    queue = finalisation.queue
    for index in range(first, queue.count):
        queue.items[index] = fix.preserve(queue.items[index])


@native
def queue_the_dead() -> None:
    """The final rank. It comes when nothing is grey, and greys what it queues."""
    watched = finalisation.watched
    queued = finalisation.queue.count
    settled = 0 if amc.is_full else finalisation.settled
    kept = settled
    for index in range(settled, watched.count):
        ref = fix.survivor(watched.items[index])
        if not ref:
            finalisation.queue.push(watched.items[index])
            continue
        watched.items[kept] = ref
        if not space.could_contain(ref) or not segments.moving_at(ref).young:
            watched.items[kept] = watched.items[settled]
            watched.items[settled] = ref
            settled += 1
        kept += 1
    watched.count = kept
    finalisation.settled = settled
    preserve_queue(queued)
