"""Maps images into this process. No page is ever writable and executable at once."""

from __future__ import annotations

import ctypes
import mmap
import os
import struct
import weakref
from bisect import bisect
from functools import cache
from typing import Final

from ferrule import abi
from ferrule.errors import FerruleError, LinkError
from ferrule.link.host import require_host, require_processor
from ferrule.link.image import PAGE, Image

# Images live here, where their shadow is within the address space and clear of the arenas.
_ZONE: Final = range(0x0C00 << 32, 0x0FFF << 32, 1 << 21)
_PROT_NONE: Final = 0
_WRITABLE: Final = mmap.PROT_READ | mmap.PROT_WRITE
_FRESH: Final = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000  # MAP_NORESERVE
_MAP_FIXED: Final = 0x10
_WORD: Final = struct.Struct("<Q")

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = _libc.dlsym.restype = ctypes.c_size_t
_libc.mmap.argtypes = (ctypes.c_size_t, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
_libc.mprotect.argtypes = _libc.madvise.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int)
_libc.munmap.argtypes = (ctypes.c_size_t, ctypes.c_size_t)
_libc.dlsym.argtypes = (ctypes.c_size_t, ctypes.c_char_p)


class Region:
    """Room for images within call reach of each other, and their shadow. Freed when dropped."""

    def __init__(self, size: int) -> None:
        require_host()
        require_processor()
        self._symbols_folder = os.environ.get("FERRULE_SYMBOLS")
        self._opened: list[int] = []
        self._holes: list[tuple[int, int]] = []  # in order, and none beside another
        size += self._spare(size)
        self.start = self._free = _reserve(size)
        self.end = self.start + size
        self.close = weakref.finalize(self, _release, self.start, size, self._opened)
        self.close.atexit = False  # another thread may still be running the code

    def _spare(self, size: int) -> int:
        """Room after an image for the tables that debuggers read, which are smaller than it."""
        return min(size, 1 << 26) if self._symbols_folder else 0

    def reserve(self, size: int, align: int) -> int:
        """The address for an image."""
        for index, (start, end) in enumerate(self._holes):
            if end - start >= size and not start % align:
                self._holes[index : index + 1] = [(start + size, end)] * (end - start > size)
                return start
        address = -(-self._free // align) * align
        if address + size + self._spare(size) > self.end:
            raise LinkError(f"one VM holds at most {self.end - self.start >> 20} MiB of code")
        self._free = address + size + self._spare(size)
        return address

    def release(self, address: int, size: int) -> None:
        """Take back an image's pages and its room, unless a debugger has been told of it."""
        if self._symbols_folder:
            return
        if _libc.mmap(address, size, _PROT_NONE, _FRESH | _MAP_FIXED, -1, 0) != address:
            raise _failure("free code")
        # The first page of its shadow is also its neighbour's last. Tables put nothing there.
        if _libc.madvise(_shadow(address, size)[0] + PAGE, size, mmap.MADV_DONTNEED):
            raise _failure("free code")
        holes, end = self._holes, address + size
        first = last = bisect(holes, (address, end))
        if first and holes[first - 1][1] == address:
            first -= 1
            address = holes[first][0]
        if last < len(holes) and holes[last][0] == end:
            end = holes[last][1]
            last += 1
        holes[first:last] = [(address, end)]

    def load(self, image: Image, address: int) -> None:
        segments = list(image.segments)
        if self._symbols_folder:
            self._open_text(image, address, self._symbols_folder)
            segments.remove(image.text)
            for start, end, _ in segments:
                _protect(address + start, end - start, _WRITABLE)
        else:
            _protect(address, image.size, _WRITABLE)
        memory = view(address, image.size)
        for start, _, content in segments:
            memory[start : start + len(content)] = content
        write = _WORD.pack_into
        for slot, value in zip(image.slots, image.values, strict=True):
            write(memory, slot, address + value & 0xFFFF_FFFF_FFFF_FFFF)
        for index, name in enumerate(image.imports):
            write(memory, image.constants.start + 8 * index, foreign_address(name))
        for (start, end, _), protection in (
            (image.tables, mmap.PROT_READ),
            (image.text, mmap.PROT_READ | mmap.PROT_EXEC),
            (image.constants, mmap.PROT_READ),
        ):
            _protect(address + start, end - start, protection)
        _protect(*_shadow(address, image.size), _WRITABLE)

    def _open_text(self, image: Image, address: int, folder: str) -> None:
        """Have the dynamic loader map the text, from a file that gdb and perf then find."""
        from ferrule.link.files import write_output
        from ferrule.link.symbol_file import symbol_file

        path = os.path.abspath(os.path.join(folder, f"ferrule-{os.getpid()}-{address:x}.so"))
        write_output(path, symbol_file(image, address))
        size = image.size + self._spare(image.size)
        _libc.munmap(address, size)
        try:
            self._opened.append(handle := ctypes.CDLL(path)._handle)
            is_in_place = not ctypes.c_size_t.from_address(handle).value  # link_map's l_addr
        except OSError as error:
            raise FerruleError(f"FERRULE_SYMBOLS: {error}") from None
        if not is_in_place:
            raise FerruleError("FERRULE_SYMBOLS: the dynamic loader will not map code where asked")
        for start, end, _ in image.tables, image.constants, image.data:
            _libc.mmap(address + start, end - start, _PROT_NONE, _FRESH | _MAP_FIXED, -1, 0)


def view(address: int, size: int) -> memoryview:
    """Raw memory as bytes. Nothing keeps it mapped."""
    return _memory_view(address, size, 0x200)  # type: ignore[no-any-return]  # PyBUF_WRITE


_memory_view = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_size_t, ctypes.c_ssize_t, ctypes.c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


@cache
def foreign_address(name: str) -> int:
    """Where this process has a symbol of glibc or of Python."""
    address: int = _libc.dlsym(0, name.encode()) or _libc.dlsym(_libm()._handle, name.encode())
    if not address:
        raise LinkError(f"this system's C library has no '{name}'")
    return address


@cache
def _libm() -> ctypes.CDLL:
    return ctypes.CDLL("libm.so.6")


def _shadow(address: int, size: int) -> tuple[int, int]:
    return (address + abi.SHADOW_OFFSET) // PAGE * PAGE, size + PAGE


def _reserve(size: int) -> int:
    while True:
        address = _ZONE[int.from_bytes(os.urandom(4), "little") % len(_ZONE)]
        if _map_at(address, size):
            if _map_at(*_shadow(address, size)):
                return address
            _libc.munmap(address, size)


def _map_at(address: int, size: int) -> bool:
    """Reserve exactly this range, unless something is in it."""
    mapped: int = _libc.mmap(address, size, _PROT_NONE, _FRESH, -1, 0)
    if mapped == 2**64 - 1:
        raise _failure("reserve address space for code")
    if mapped != address:
        _libc.munmap(mapped, size)
    return mapped == address


def _release(address: int, size: int, opened: list[int]) -> None:
    for handle in opened:
        _libc.dlclose(ctypes.c_size_t(handle))
    _libc.munmap(address, size)
    _libc.munmap(*_shadow(address, size))


def _protect(address: int, size: int, protection: int) -> None:
    if _libc.mprotect(address, size, protection):
        raise _failure("map code")


def _failure(action: str) -> FerruleError:
    return FerruleError(f"cannot {action}: {os.strerror(ctypes.get_errno())}")
