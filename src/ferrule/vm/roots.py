"""The objects that Python holds handles to, in a table that the collector treats as roots.

A root lasts while any handle shares its key. That is found by counting references rather than by a
finaliser, which could run before a user's own finaliser has done with the handle.
"""

from __future__ import annotations

import ctypes
import mmap
import sys
import threading
from typing import Final

from ferrule.errors import FerruleError

_MOST_ROOTS: Final = 1 << 23
_LEAST_SWEEP: Final = 16


class Roots:
    def __init__(self) -> None:
        try:
            memory = mmap.mmap(-1, 8 * _MOST_ROOTS, mmap.MAP_PRIVATE)
        except OSError as error:
            raise FerruleError(f"cannot reserve address space: {error.strerror}") from None
        self.address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self._words = memoryview(memory).cast("Q")  # a count, and then the roots
        self._keys: dict[int, object] = {0: object()}  # that one shows the count of an unused key
        self._free: list[int] = []
        self._sweep_at = _LEAST_SWEEP
        self._sweeping = threading.Lock()

    def __len__(self) -> int:
        return len(self._keys)

    def hold(self, lower: int, key: bytes) -> None:
        """Only during the instance's turn, so that nothing is collected first."""
        if len(self._keys) >= self._sweep_at:
            self.sweep()
        if self._free:
            index = self._free.pop()
        elif self._words[0] + 1 < _MOST_ROOTS:
            index = self._words[0] = self._words[0] + 1
        else:
            raise MemoryError(f"Python may hold {_MOST_ROOTS} pointers into one instance")
        self._words[index] = lower
        self._keys[index] = key

    def sweep(self) -> None:
        if not self._sweeping.acquire(blocking=False):
            return
        try:
            counts = {index: sys.getrefcount(key) for index, key in self._keys.copy().items()}
            unused = counts.pop(0)
            for index, count in counts.items():
                if count == unused:
                    self._words[index] = 0
                    del self._keys[index]
                    self._free.append(index)
            self._sweep_at = 2 * len(self._keys) + _LEAST_SWEEP
        finally:
            self._sweeping.release()
