"""C's allocation functions, over the pool."""

from __future__ import annotations

import errno
from typing import Final

from ferrule import abi
from ferrule.ir.module import Summary
from ferrule.runtime import faults
from ferrule.runtime.gc import arena, pool, shadow, space, spans
from ferrule.runtime.gc.marking import HUGE
from ferrule.runtime.gc.pages import HUGE_PAGES, PAGE, discard_within, round_up
from ferrule.runtime.gc.spans import FREEABLE, STATE, Span
from ferrule.runtime.libc.errors import set_errno
from ferrule.runtime.system import (
    NULL,
    Int32,
    Pointer,
    below,
    cold,
    export,
    inline,
    keep,
    leading_zeros,
    load,
    load_word,
    multiply_high,
    native,
    return_slot,
    wrap,
)

_ALLOCATES: Final = Summary(captured=0, returned=0, frees=False)
_FREES: Final = Summary(captured=1, returned=0)
_REALLOCATES: Final = Summary(captured=1, returned=1)
# `realloc` moves its object so that stale pointers are caught. But copying a large one for every
# small step takes quadratic time, so after this many steps it gets room to grow where it is.
_MOVES: Final = 16
_DENSE_GROWTH: Final = 4


@inline
def _caller() -> int:
    return load_word(return_slot())


@native
def allocate_freeable(size: int, align: int, site: int) -> Pointer:
    """A zeroed object that `free` accepts, or null. `site` is a return address, for reports."""
    note = spans.make_note(FREEABLE, site)
    lower = pool.allocate_quickly(size, note) if align <= 16 else 0
    if not lower:
        lower = pool.allocate_slowly(size, align, note)
    return Pointer(lower, lower)


@cold
def _allocate_or_fail(size: int, align: int, note: int) -> int:
    lower = pool.allocate_slowly(size, align, note)
    if not lower:
        set_errno(errno.ENOMEM)
    return lower


@inline
def _allocate(size: int, site: int) -> Pointer:
    note = spans.make_note(FREEABLE, site)
    lower = pool.allocate_quickly(size, note)
    if not lower:
        lower = _allocate_or_fail(size, 16, note)
    return Pointer(lower, lower)


@inline
def _product(count: int, size: int) -> int:
    """On overflow, a size that no allocation can have."""
    return -1 if multiply_high(count, size) else wrap(count * size)


@export("malloc", _ALLOCATES)
def malloc(size: int) -> Pointer:
    return _allocate(size, _caller())


@export("calloc", _ALLOCATES)
def calloc(count: int, size: int) -> Pointer:
    return _allocate(_product(count, size), _caller())


@native
def _allocate_aligned(size: int, align: int, site: int) -> Pointer:
    """As in glibc, an alignment that is no power of two is rounded up to one."""
    if below(arena.MAX_SIZE, align):
        set_errno(errno.ENOMEM)
        return NULL
    align = 1 << 64 - leading_zeros(max(align, 16) - 1)
    lower = _allocate_or_fail(size, align, spans.make_note(FREEABLE, site))
    return Pointer(lower, lower)


@export("aligned_alloc", _ALLOCATES)
@export("memalign", _ALLOCATES)
def memalign(align: int, size: int) -> Pointer:
    return _allocate_aligned(size, align, _caller())


@export("valloc", _ALLOCATES)
def valloc(size: int) -> Pointer:
    return _allocate_aligned(size, PAGE, _caller())


@export("pvalloc", _ALLOCATES)
def pvalloc(size: int) -> Pointer:
    whole = round_up(size, PAGE) if below(size, arena.MAX_SIZE) else size
    return _allocate_aligned(whole, PAGE, _caller())


@export("posix_memalign", _ALLOCATES)
def posix_memalign(result: Pointer, align: int, size: int) -> Int32:
    if below(align, 8) or align & (align - 1):
        return errno.EINVAL
    made = allocate_freeable(size, align, _caller()) if below(align, arena.MAX_SIZE) else NULL
    if not made:
        return errno.ENOMEM
    result.store(Pointer, made)
    return 0


@inline
def _freeable(pointer: Pointer) -> tuple[Span, int]:
    """The span and the note of the live object that `malloc` gave as `pointer`, or a fault."""
    lower = pointer.lower
    if pointer.address == lower and space.contains(lower):
        span = Span(arena.segment_at(lower))
        if spans.is_span(span):
            note = span.note_at(span.index_of(lower))
            if load(Int32, note) & STATE == FREEABLE:
                return span, note
    faults.invalid_free(pointer)


@inline
def _free(pointer: Pointer, site: int) -> None:
    span, note = _freeable(pointer)
    pool.kill(span, note, pointer.lower, pointer.lower, site)


@export("free", _FREES)
def free(pointer: Pointer) -> None:
    if pointer:
        _free(pointer, _caller())


@export("malloc_usable_size", Summary(captured=0, returned=0, frees=False, writes=False))
def malloc_usable_size(pointer: Pointer) -> int:
    """Bounds are exact, so this is the size that was asked for."""
    if not pointer:
        return 0
    _freeable(pointer)
    return pointer.room()


@export("realloc", _REALLOCATES)
def realloc(pointer: Pointer, size: int) -> Pointer:
    return _reallocate(pointer, size, _caller())


@export("reallocarray", _REALLOCATES)
def reallocarray(pointer: Pointer, count: int, size: int) -> Pointer:
    return _reallocate(pointer, _product(count, size), _caller())


@native
def _reallocate(pointer: Pointer, size: int, site: int) -> Pointer:
    if not pointer:
        return _allocate(size, site)
    span, note = _freeable(pointer)
    lower = pointer.lower
    moved = NULL
    if span.kind == arena.LARGE and spans.MAX_SMALL < size < arena.MAX_SIZE:
        return _resize_large(span, pointer, size, site)
    if size:
        moved = _allocate(size, site)
        if not moved:
            return moved
        shadow.copy(moved.lower, lower, min(size, pointer.room()))
    pool.kill(span, note, lower, lower, site)
    return moved


@native
def _resize_large(span: Span, pointer: Pointer, size: int, site: int) -> Pointer:
    lower = pointer.lower
    old_size = pointer.room()
    often = span.resizes >= _MOVES
    if often and span.slot >> 1 < size <= span.slot - abi.HEADER_SIZE:
        if size > old_size:
            shadow.fill(lower + old_size, 0, size - old_size)
            shadow.clear(round_up(lower + old_size, 8), round_up(lower + size, 8))
        pool.set_size(lower, size)
        return pointer
    note = spans.make_note(FREEABLE, site)
    moved = pool.allocate_large(size, size >> 2 if often else 0, 16, note)
    if not moved:
        set_errno(errno.ENOMEM)
        return NULL
    grown = Span(arena.segment_at(moved))
    grown.resizes = min(span.resizes + 1, _MOVES)
    if old_size < size <= _DENSE_GROWTH * old_size and size >= space.HUGE_PAGE:
        # What grows by steps is being filled in order, so little of a huge page goes to waste.
        grown.has_huge_pages = 1
        space.advise(grown.start + PAGE, grown.end, HUGE_PAGES)
    kept = min(size, old_size)
    # Each piece is given back once it has moved, so the two objects are never resident together.
    for done in range(0, kept, HUGE):
        piece = min(HUGE, kept - done)
        shadow.copy_to_fresh(moved + done, lower + done, piece)
        if piece == HUGE:
            discard_within(lower + done, lower + done + piece)
            shadow.discard(lower + done, lower + done + piece)
    _free(pointer, site)
    keep(moved)
    return Pointer(moved, moved)
