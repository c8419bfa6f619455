"""Finding the pages that were ever touched, so that a scan can pass over the rest.

Programs map or allocate gigabytes and use little. Reading all of that shadow would fault in every
page. The kernel's page map says which are resident or in swap, and any other reads as zeros.
"""

from __future__ import annotations

import os
from typing import Final

from ferrule.runtime.gc.pages import PAGE
from ferrule.runtime.system import Array, Int32, foreign, inline, native, scratch, text

_BATCH: Final = 2048  # pages
_WORTH_ASKING: Final = _BATCH * PAGE
_PRESENT_OR_SWAPPED: Final = -1 << 62

_open: Final = foreign("open", Int32, int, Int32, ...)
_pread: Final = foreign("pread", int, Int32, int, int, int)
_close: Final = foreign("close", Int32, Int32)


@inline
def next_range(start: int, end: int) -> tuple[int, int]:
    """A part of a range, before which the range is untouched. It is empty only if all of it is."""
    if end - start < _WORTH_ASKING:
        return start, end
    return _ask(start, end)


@inline
def _read_map(file: int, entries: int, address: int, count: int) -> bool:
    return _pread(file, entries, 8 * count, 8 * (address // PAGE)) == 8 * count


@native
def _ask(start: int, end: int) -> tuple[int, int]:
    file = _open(text("/proc/self/pagemap"), os.O_RDONLY | os.O_CLOEXEC)
    if file < 0:
        return start, end
    entries = Array[int](scratch(8 * _BATCH))
    entries[0] = 0
    stop = end
    # Some sandboxes make the map up. It is believed only if it knows of the page just written.
    if _read_map(file, entries, entries, 1) and entries[0] & _PRESENT_OR_SWAPPED:
        while start < end and _read_map(file, entries, start, _BATCH):
            first = 0
            while first < _BATCH and not entries[first] & _PRESENT_OR_SWAPPED:
                first += 1
            last = _BATCH
            while last > first and not entries[last - 1] & _PRESENT_OR_SWAPPED:
                last -= 1
            page = start & -PAGE
            start = max(start, page + first * PAGE)
            if first < last:
                stop = min(end, page + last * PAGE)
                break
    _close(file)
    return min(start, end), stop
