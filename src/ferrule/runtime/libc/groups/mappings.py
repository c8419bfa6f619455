"""sys/mman.h.

A mapping is an object in the arena, with glibc's mapping laid over its pages. Its header enforces
its protection, so that a forbidden access is a fault and not a signal. The header speaks for the
whole object: protecting only a part can add to what is allowed but not take away, and a part that
is unmapped reads as zeros.
"""

import mmap as flags
from errno import EACCES, EINVAL, ENOMEM
from signal import SIGBUS, SIGSEGV
from typing import Final

from ferrule import abi
from ferrule.runtime.gc import arena, pool, shadow, space, spans
from ferrule.runtime.gc.spans import Span
from ferrule.runtime.libc.errors import fail
from ferrule.runtime.libc.memory import whole
from ferrule.runtime.libc.refused_pages import watch
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import (
    Pointer,
    Record,
    below,
    inline,
    keep,
    load_word,
    native,
    static,
    store_word,
)

wrap("""
fd        memfd_create(str, uint) files
opened_fd shm_open(str, int, uint) files
int       shm_unlink(str) files
int       mlock(from[size], size size)
int       munlock(from[size], size size)
int       mlockall(int) processes
int       munlockall() processes
""")

_PAGE: Final = 4096
_READ_WRITE: Final = flags.PROT_READ | flags.PROT_WRITE
_FIXED, _FIXED_NOREPLACE, _NORESERVE = 0x10, 0x100000, 0x4000
_FRESH: Final = flags.MAP_PRIVATE | flags.MAP_ANONYMOUS | _NORESERVE | _FIXED
# The other flags are about placement, or are hints that could make the mapping misbehave.
_PASSED_ON: Final = flags.MAP_SHARED | flags.MAP_PRIVATE | flags.MAP_ANONYMOUS | flags.MAP_POPULATE
_DISCARDING: Final = (flags.MADV_DONTNEED, flags.MADV_FREE)
_MAY_MOVE, _MOVE_TO = 1, 2

_map = checked("long mmap(long, size, int, int, fd, long)")
_move = checked("long mremap(long, size, size, int, long)")
_protect = checked("int mprotect(long, size, int)")
_advise = checked("int madvise(long, size, int) blocks")
_write_back = checked("int msync(long, size, int) blocks")


class _Files(Record):
    has_read_only_pages: bool  # the kernel protects some, as it does those of a shared file


_files = static(_Files)


@inline
def _in_pages(size: int) -> int:
    return (size + _PAGE - 1) & -_PAGE


@inline
def _failed(code: int) -> Pointer:
    return Pointer(0, fail(code))


@native
def _extent(start: Pointer, size: int) -> int:
    """The size of the live mapping that has these pages, or 0."""
    lower = start.lower
    if start.address & _PAGE - 1 or size <= 0 or not space.contains(lower) or spans.is_dead(lower):
        return 0
    span = Span(arena.segment_at(lower))
    if span.kind != arena.LARGE or not span.mapped:
        return 0
    extent, offset = span.slot - abi.HEADER_SIZE, start.address - lower
    return extent if below(offset, extent) and size <= extent - offset else 0


@native
def _permit(start: Pointer, size: int, protection: int) -> None:
    lower, extent = start.lower, _extent(start, size)
    is_whole = _in_pages(size) == extent
    if not is_whole and _files.has_read_only_pages:
        watch(SIGSEGV)
    for word, needed in ((abi.READ_UPPER, _READ_WRITE), (abi.WRITE_UPPER, flags.PROT_WRITE)):
        if protection & needed:
            store_word(lower + word, lower + extent)
        elif is_whole:
            store_word(lower + word, lower)


@native
def _unmap(start: Pointer, size: int) -> None:
    lower, size = start.lower, _in_pages(size)
    _map(start.address, size, _READ_WRITE, _FRESH, -1, 0)
    if size == _extent(start, size):
        span = Span(arena.segment_at(lower))
        _permit(start, size, _READ_WRITE)
        pool.kill(span, span.note_at(0), lower, lower, 0)
    else:
        shadow.discard(start.address, start.address + size)
    keep(start)


@by_hand("within[start] mmap|mmap64(ptr start, size, int, int, fd, long)")
def mmap(start: Pointer, size: int, protection: int, how: int, file: int, offset: int) -> Pointer:
    if protection & flags.PROT_EXEC:
        return _failed(EACCES)
    if not size or how & _FIXED_NOREPLACE or (how & _FIXED and not _extent(start, size)):
        return _failed(EINVAL)
    if how & _FIXED:
        shadow.discard(start.address, start.address + _in_pages(size))
    else:
        start = whole(pool.allocate_pages(_in_pages(size), 0) if size > 0 else 0)
        if not start:
            return _failed(ENOMEM)
    is_shared_file = how & (flags.MAP_SHARED | flags.MAP_ANONYMOUS) == flags.MAP_SHARED
    real = protection & flags.PROT_WRITE | flags.PROT_READ if is_shared_file else _READ_WRITE
    if _map(start.address, size, real, how & _PASSED_ON | _FIXED | _NORESERVE, file, offset) == -1:
        # A failure may leave a hole in the arena.
        _map(start.address, size, _READ_WRITE, _FRESH, -1, 0)
        return Pointer(0, -1)
    if not how & flags.MAP_ANONYMOUS:
        _files.has_read_only_pages |= real != _READ_WRITE
        watch(SIGBUS)
    _permit(start, size, protection)
    return start


@by_hand("int munmap(kept ptr, size) frees")
def munmap(start: Pointer, size: int) -> int:
    if not _extent(start, size):
        return fail(EINVAL)
    _unmap(start, size)
    return 0


@by_hand("within[start] mremap(kept ptr start, size, size, int, ...) frees")
def mremap(start: Pointer, size: int, new_size: int, how: int, extra: Pointer) -> Pointer:
    if not _extent(start, size) or new_size <= 0 or how & ~_MAY_MOVE:
        return _failed(EINVAL)
    size, new_size = _in_pages(size), _in_pages(new_size)
    if new_size == size:
        return start
    if not how & _MAY_MOVE and new_size < size:
        _unmap(start + new_size, size - new_size)
        return start
    moved = whole(pool.allocate_pages(new_size, 0) if how & _MAY_MOVE else 0)
    if not moved:
        return _failed(ENOMEM)
    for word in (abi.WRITE_UPPER, abi.READ_UPPER):
        if load_word(start.lower + word) == start.lower:
            store_word(moved.lower + word, moved.lower)
    shadow.copy_shadow(moved.address, start.address, min(size, new_size))
    if _move(start.address, size, new_size, _MAY_MOVE | _MOVE_TO, moved.address) == -1:
        _unmap(moved, new_size)
        return Pointer(0, -1)
    _unmap(start, size)
    return moved


@by_hand("int mprotect(ptr, size, int) frees")
def mprotect(start: Pointer, size: int, protection: int) -> int:
    if protection & flags.PROT_EXEC:
        return fail(EACCES)
    if not _extent(start, size):
        return fail(ENOMEM) if size else 0
    if protection & flags.PROT_WRITE and _protect(start.address, size, _READ_WRITE):
        return -1
    _permit(start, size, protection)
    return 0


@by_hand("int madvise(ptr, size, int) blocks")
def madvise(start: Pointer, size: int, advice: int) -> int:
    """Advice that cannot change what the program sees is not passed on."""
    if advice not in _DISCARDING or not size:
        return 0
    if not _extent(start, size):
        start.check(_in_pages(size) or size, True)
    result: int = _advise(start.address, size, advice)
    keep(start)
    return result


@by_hand("int posix_madvise(ptr, size, int) pure")
def posix_madvise(start: Pointer, size: int, advice: int) -> int:
    return 0 if below(advice, 5) else EINVAL


@by_hand("int msync(ptr, size, int) blocks")
def msync(start: Pointer, size: int, how: int) -> int:
    return int(_write_back(start.address, size, how)) if _extent(start, size) else fail(ENOMEM)
