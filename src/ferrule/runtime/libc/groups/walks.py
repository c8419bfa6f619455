"""ftw.h, on top of glibc's fts, which needs no calls back."""

from errno import EINVAL
from typing import Final

from ferrule.runtime.libc.errors import fail
from ferrule.runtime.libc.layouts import LAYOUTS
from ferrule.runtime.libc.memory import copy_of, new_object
from ferrule.runtime.libc.text import copy_of_text, private_string
from ferrule.runtime.libc.wrappers import by_hand, checked
from ferrule.runtime.system import (
    Array,
    Int16,
    Int32,
    Pointer,
    Record,
    UInt8,
    UInt16,
    embedded,
    indirect,
    keep,
    native,
    scratch,
)

_FTW_F, _FTW_D, _FTW_DNR, _FTW_NS, _FTW_SL, _FTW_DP, _FTW_SLN = range(7)
_PHYS, _MOUNT, _CHDIR, _DEPTH, _ACTIONS = 1, 2, 4, 8, 16
_SKIP_SUBTREE, _SKIP_SIBLINGS = 2, 3

_FTS_D, _FTS_DC, _FTS_DNR, _FTS_DP, _FTS_ERR, _FTS_NS, _FTS_SL, _FTS_SLNONE = (
    1,
    2,
    4,
    6,
    7,
    10,
    12,
    13,
)
_FTS_LOGICAL, _FTS_NOCHDIR, _FTS_PHYSICAL, _FTS_XDEV = 2, 4, 16, 64
_FTS_SKIP: Final = 4
_KINDS: Final = {
    _FTS_D: _FTW_D,
    _FTS_DP: _FTW_DP,
    _FTS_DNR: _FTW_DNR,
    _FTS_NS: _FTW_NS,
    _FTS_SL: _FTW_SL,
    _FTS_SLNONE: _FTW_SLN,
}

_open = checked("long fts_open(long, int, long) files")
_read = checked("long fts_read(long) files")
_instruct = checked("int fts_set(long, long, int)")
_close = checked("int fts_close(long) files")
_visit = indirect(Int32, Pointer, Pointer, Int32)
_visit_with_place = indirect(Int32, Pointer, Pointer, Int32, Pointer)


class _Entry(Record):
    """glibc's FTSENT."""

    links: Array[int] = embedded(6)
    path: int
    error: Int32
    descriptor: Int32
    path_length: UInt16
    name_length: UInt16
    identity: Array[int] = embedded(3)
    level: Int16
    kind: UInt16
    status: int


@native
def _report(entry: _Entry, visit: Pointer, has_place: bool) -> int:
    kind = _FTW_F
    for theirs, ours in _KINDS.items():
        if entry.kind == theirs:
            kind = ours
    path, status = copy_of_text(entry.path), copy_of(entry.status, LAYOUTS["stat"].size)
    if not has_place:
        return _visit(visit, path, status, _FTW_NS if kind == _FTW_SLN else kind)
    base = entry.path_length
    while base and path.load(UInt8, base - 1) != ord("/"):
        base -= 1
    place = new_object(8)
    place.store(Int32, base)
    place.store(Int32, entry.level, 4)
    return _visit_with_place(visit, path, status, kind, place)


@native
def _walk(root: Pointer, visit: Pointer, flags: int, has_place: bool) -> int:
    if flags & _CHDIR:
        return fail(EINVAL)
    roots = Array[int](scratch(16))
    roots[0], roots[1] = private_string(root), 0
    how = (_FTS_PHYSICAL if flags & _PHYS else _FTS_LOGICAL) | (_FTS_XDEV if flags & _MOUNT else 0)
    walk = _open(roots, how | _FTS_NOCHDIR, 0)
    keep(roots)
    if not walk:
        return -1
    result, skipped_level = 0, -1
    while not result and (entry := _Entry(_read(walk))):
        if entry.level < skipped_level:
            skipped_level = -1
        if entry.kind == _FTS_ERR or (entry.kind == _FTS_NS and not entry.level):
            result = fail(entry.error)
        elif skipped_level >= 0:
            _instruct(walk, entry, _FTS_SKIP)
        elif entry.kind != _FTS_DC and entry.kind != (_FTS_D if flags & _DEPTH else _FTS_DP):
            result = _report(entry, visit, has_place)
            if flags & _ACTIONS and _SKIP_SUBTREE <= result <= _SKIP_SIBLINGS:
                _instruct(walk, entry, _FTS_SKIP)
                skipped_level = entry.level if result == _SKIP_SIBLINGS else -1
                result = 0
    _close(walk)
    return result


@by_hand("int ftw|ftw64(str, callback, int) files")
def ftw(root: Pointer, visit: Pointer, most_descriptors: int) -> int:
    return _walk(root, visit, 0, False)


@by_hand("int nftw|nftw64(str, callback, int, int) files")
def nftw(root: Pointer, visit: Pointer, most_descriptors: int, flags: int) -> int:
    return _walk(root, visit, flags, True)
