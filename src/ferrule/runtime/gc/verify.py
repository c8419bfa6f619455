"""The heap verifier: with the world stopped, check all that the collector relies on.

It shares no scanning with the tracer. A failure is a fault in Ferrule, so it ends the process.
"""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.lower import layout
from ferrule.runtime.gc import arena, roots, shadow, space, spans
from ferrule.runtime.gc.amc import boards, objects, segments
from ferrule.runtime.gc.amc.boards import Board
from ferrule.runtime.gc.amc.objects import Run
from ferrule.runtime.gc.amc.segments import Moving, amc
from ferrule.runtime.gc.arena import Segment
from ferrule.runtime.gc.finalise import finalisation
from ferrule.runtime.gc.spans import DEAD, MARKED, STATE, Span
from ferrule.runtime.system import (
    Int32,
    UInt8,
    cold,
    foreign,
    inline,
    load,
    load_shadow,
    load_word,
    native,
    text,
)

dprintf: Final = foreign("dprintf", Int32, Int32, int, ...)
_abort: Final = foreign("abort", None)


@cold
def _fail(problem: int, address: int) -> None:
    dprintf(2, text("ferrule: the heap is corrupt: %s at %#lx\n"), problem, address)
    _abort()


@inline
def _require(condition: bool, problem: str, address: int) -> None:
    if not condition:
        _fail(text(problem), address)


@native
def _check_layout(segment: Moving) -> None:
    """Objects tile the segment. Their headers go on a board, if there is memory for one."""
    at_rest = not (segment.white or segment.mode or segment.grey or segment.weak)
    _require(segment.kind == arena.MOVING and at_rest, "a segment left in a trace", segment.start)
    segment.board = boards.new_board()
    at = segment.start
    while at < segment.end:
        word = load_word(at + (8 if load_word(at) & objects.TAG == layout.LENGTH_TAG else 0))
        _require(word != 0 and word & objects.TAG != objects.FWD, "neither Client nor Pad", at)
        ref, end = objects.step(at)
        _require(at < end <= segment.end, "an object that overruns its segment", at)
        if ref:
            descriptor = objects.descriptor_of(ref)
            _require(descriptor.itself == descriptor, "a header with no descriptor", at)
            is_leaf = descriptor.flags & layout.LEAF != 0
            _require(is_leaf or not segment.leaf, "slots in a leaf segment", at)
            if segment.board:
                Board(segment.board).nailed.add(ref + layout.HEADER)
        at = end


@native
def _check_ref(ref: int, slot: int, is_old: bool) -> None:
    if not space.could_contain(ref):
        return
    _require(space.contains(ref), "a ref outside the arena", slot)
    target = Moving(arena.segment_at(ref))
    if target.kind != arena.MOVING:
        _require(spans.is_heap(ref), "a ref to reclaimed memory", slot)
        return
    is_object = not target.board or Board(target.board).nailed.has(ref + layout.HEADER)
    _require(is_object and not ref & 7, "a ref to no object", slot)
    if is_old and target.young:
        is_dirty = load(UInt8, slot >> layout.CARD_SHIFT) != 0
        _require(is_dirty, "an old ref to the young on a clean card", slot)


@native
def _check_capability(slot: int) -> None:
    lower = load_shadow(slot)
    if space.contains(lower) and arena.segment_at(lower).kind != arena.STACK:
        span = Span(arena.segment_at(lower))
        is_object = spans.is_heap(lower) and span.lower_at(span.index_of(lower)) == lower
        _require(is_object, "a capability for reclaimed memory", slot)


@native
def _check_runs(base: int, runs: int, count: int, is_old: bool) -> None:
    for index in range(count):
        run = Run(runs + index * Run.SIZE)
        for place in range(run.count):
            slot = base + run.offset + place * run.stride
            if run.kind == layout.POINTER:
                _check_capability(slot)
            elif run.kind == layout.TAGGED:
                _check_ref(objects.untagged(load_word(slot)), slot, is_old)
            else:
                _check_ref(load_word(slot), slot, is_old)


@native
def _check_object(ref: int, is_old: bool) -> None:
    descriptor = objects.descriptor_of(ref)
    _check_runs(ref, descriptor.runs, descriptor.fixed_runs, is_old)
    if descriptor.element_runs:
        runs = descriptor.runs + descriptor.fixed_runs * Run.SIZE
        for index in range(objects.length_of(ref)):
            element = ref + descriptor.size + index * descriptor.element_size
            _check_runs(element, runs, descriptor.element_runs, is_old)


@native
def _check_objects(segment: Moving) -> None:
    at = segment.start
    while at < segment.end:
        ref, at = objects.step(at)
        if ref:
            _check_object(ref, not segment.young)


@native
def _check_span(segment: Segment) -> None:
    span = Span(segment)
    if not spans.is_span(span):
        return
    for index in range(span.used):
        bits = load(Int32, span.note_at(index))
        lower = span.lower_at(index)
        end = lower - abi.HEADER_SIZE + span.slot
        _require(not bits & MARKED, "a mark left by a trace", lower)
        if bits:
            most = lower if bits & STATE == DEAD else end
            uppers = max(load_word(lower + abi.READ_UPPER), load_word(lower + abi.WRITE_UPPER))
            _require(abi.NO_ACCESS <= uppers <= most, "a header that allows too much", lower)
        if bits and bits & STATE != DEAD and not shadow.is_clear(lower, end):
            for slot in range(lower, end, 8):
                if load_shadow(slot):
                    _check_capability(slot)


@inline
def _forget_board(segment: Moving) -> None:
    segment.board = 0


@native
def verify() -> None:
    for first in (amc.young, amc.old):
        segments.each_in(first, _check_layout)
    for first in (amc.young, amc.old):
        segments.each_in(first, _check_objects)
    for index in range(roots.roots.cells.count):
        _check_object(roots.roots.cells.items[index], False)
    for refs in (finalisation.watched, finalisation.queue):
        for index in range(refs.count):
            _check_ref(refs.items[index], refs.items + 8 * index, False)
    for first in (amc.young, amc.old):
        segments.each_in(first, _forget_board)
    boards.restock()
    arena.each_segment(_check_span)
