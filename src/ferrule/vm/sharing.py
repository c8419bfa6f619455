"""Memory that both sides hold for longer than a call: views of C's, and loans of Python's."""

from __future__ import annotations

import ctypes
import re
from typing import TYPE_CHECKING, Any, Final
from weakref import WeakValueDictionary

from ferrule.link import loader
from ferrule.runtime.host import protocol
from ferrule.vm.c_types import BUILT_IN, VOID, CType, array_of
from ferrule.vm.pointers import Pointer, derived, item_size

if TYPE_CHECKING:
    from ferrule.vm.memory import Memory

_FORMATS: Final = {
    "signed": {1: "b", 2: "h", 4: "i", 8: "l"},
    "unsigned": {1: "B", 2: "H", 4: "I", 8: "L"},
    "float": {4: "f", 8: "d"},
    "bool": {1: "?"},
}
_ELEMENTS: Final = {
    "signed": "bhilqn",
    "unsigned": "BHILQN",
    "float": "efdg",
}


def view(pointer: Pointer) -> memoryview:
    """What `pointer` points to, with no copy. It stays mapped for as long as anything views it.

    An array of arrays gives several dimensions, and any other aggregate gives bytes.
    """
    if not isinstance(pointer, Pointer):
        raise TypeError(f"view() takes a Pointer, not {type(pointer).__name__}")
    memory, element, address, lower, _, _ = pointer._parts
    if lower in memory.instance.loans:
        raise TypeError("this points into a buffer that Python has lent: use that buffer")
    shape = [len(pointer)]
    size = shape[0] * item_size(element)
    memory.readable(pointer, 0, size or int(pointer._parts.length is None))
    while element.kind == "array":
        shape.append(element.length or 0)
        element = element.target
    exporter = (ctypes.c_char * size).from_address(address)
    exporter.pointer = pointer  # type: ignore[attr-defined]
    if memory.views is None:
        memory.views = WeakValueDictionary()
    memory.views[id(exporter)] = exporter
    result = memoryview(exporter).cast("B")
    letter = None if element.is_char else _FORMATS.get(element.kind, {}).get(element.size or 0)
    if letter:
        result = result.cast(letter, shape) if size else result.cast(letter)  # type: ignore[call-overload]
    return result if memory.room(pointer)[1] >= size else result.toreadonly()


def address_of(buffer: memoryview) -> int:
    """Of writable bytes."""
    return ctypes.addressof((ctypes.c_char * 0).from_buffer(buffer))


def shared_pointer(memory: Memory, value: Any) -> Pointer | None:
    """The pointer that C already has to a writable buffer, if it is a view or is lent."""
    buffer = memoryview(value)
    start = address_of(buffer)
    known = [(ctypes.addressof(e), len(e), e.pointer) for e in (memory.views or {}).values()]
    known += [(loan.start, loan.size, loan.pointer) for loan in memory.instance.loans.values()]
    for first, size, pointer in known:
        if first <= start and start + buffer.nbytes <= first + size:
            return derived(pointer, start - first, VOID)
    _refuse_overlap(memory, start, buffer.nbytes)
    return None


def _refuse_overlap(memory: Memory, start: int, size: int) -> None:
    """Two copies of the same bytes would undo each other's writes."""
    for loan in memory.instance.loans.values():
        if start < loan.start + loan.size and loan.start < start + size:
            raise ValueError("the buffer overlaps one that is lent; lend the whole of it once")


def is_buffer(value: Any) -> bool:
    try:
        memoryview(value).release()
    except (TypeError, ValueError):
        return False
    return True


def plain_bytes(value: Any) -> memoryview:
    """A buffer as bytes, if it is contiguous and holds no pointer of Python's."""
    buffer = memoryview(value)
    # Field names stand between colons, and Z before a float's letter makes it complex.
    if re.search(r"[OPz&X]|Z(?![fdg])", "".join(buffer.format.split(":")[::2])):
        raise TypeError("a buffer of Python objects or of addresses cannot be given to C")
    if not buffer.c_contiguous:
        raise TypeError("the buffer is not contiguous; copy it, as numpy.ascontiguousarray does")
    return buffer.cast("B") if buffer.nbytes else memoryview(b"")


def _element_of(buffer: memoryview) -> CType:
    letter = buffer.format.lstrip("@=<")
    for kind, letters in _ELEMENTS.items():
        if len(letter) == 1 and letter in letters and buffer.itemsize > 1:
            found = (t for t in BUILT_IN.values() if (t.kind, t.size) == (kind, buffer.itemsize))
            return next(found, VOID)
    return VOID


class Loan:
    """A buffer that C may keep a pointer to until `release`, or the end of a `with` block.

    C has a copy, which is brought in step before and after each call.
    """

    def __init__(self, memory: Memory, value: Any) -> None:
        self._memory = memory
        self._buffer = plain_bytes(value)
        self.size = len(self._buffer)
        # Only writable buffers can conflict.
        self.start = 0 if self._buffer.readonly else address_of(self._buffer)
        if self.start:
            _refuse_overlap(memory, self.start, self.size)
        element = _element_of(memoryview(value))
        copy = memory.new(array_of(BUILT_IN["char"], self.size))
        self.pointer = derived(copy, 0, element, self.size // item_size(element))
        self._copy = loader.view(int(copy), self.size)
        self.copy_in()
        if self._buffer.readonly:
            memory.protect(copy)
        memory.instance.loans[int(copy)] = self
        memory.instance.watch.attention[protocol.LENT] = True

    def copy_in(self) -> None:
        self._copy[:] = self._buffer

    def copy_out(self) -> None:
        if self.start:
            self._buffer[:] = self._copy

    def release(self) -> None:
        instance = self._memory.instance
        if instance.loans.pop(int(self.pointer), None):
            instance.watch.attention[protocol.LENT] = False
            if instance.loans:
                instance.watch.attention[protocol.LENT] = True
            self._buffer = self._copy = memoryview(bytearray())  # lets the owner resize it again
            self._memory.end(self.pointer)

    def __enter__(self) -> Pointer:
        return self.pointer

    def __exit__(self, *details: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<loan of {self.size} bytes>"
