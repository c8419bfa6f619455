"""C's pointers in Python.

A pointer has no named methods, so that every attribute is free to be a field. Its parts are in
`_parts`, and `_key` is what the gateway reads.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from ferrule.errors import Fault
from ferrule.vm.c_types import AGGREGATES, CType, Field, pointer_to
from ferrule.vm.entries import KEY

if TYPE_CHECKING:
    from ferrule.vm.memory import Memory


class Parts(NamedTuple):
    memory: Memory
    target: CType
    address: int
    lower: int
    length: int | None  # of an array or a slice
    root: bytes  # keeps the object alive


class Pointer:
    """An address with the bounds of its object, which it keeps alive. Every access is checked.

    `p[i]` and `p.field` read and write, `p[a:b]` and `p + n` point into the same object, `str(p)`
    reads a C string, and `bytes(p)`, `list(p)` and `numpy.asarray(p)` give the contents.
    """

    __slots__ = ("_key", "_parts")
    _key: bytes
    _parts: Parts

    def __init__(self) -> None:
        raise TypeError("pointers come from a library: from its functions, or from its new()")

    def __getitem__(self, index: int | slice | str) -> Any:
        if isinstance(index, slice):
            return _sliced(self, index)
        if isinstance(index, str):
            return self._parts.memory.read_field(self, _field(self, index, KeyError))
        return self._parts.memory.read(self, _offset(self, index), self._parts.target)

    def __setitem__(self, index: int | slice | str, value: Any) -> None:
        memory = self._parts.memory
        if isinstance(index, slice):
            memory.write_items(_sliced(self, index), value)
        elif isinstance(index, str):
            memory.write_field(self, 0, _field(self, index, KeyError), value)
        else:
            memory.write(self, _offset(self, index), self._parts.target, value)

    def __getattr__(self, name: str) -> Any:
        return self._parts.memory.read_field(self, _field(self, name, AttributeError))

    def __setattr__(self, name: str, value: Any) -> None:
        self._parts.memory.write_field(self, 0, _field(self, name, AttributeError), value)

    def __dir__(self) -> list[str]:
        return list(self._parts.target.fields)

    def __len__(self) -> int:
        """Of an array or a slice; for any other, as many as the object has room for."""
        memory, target, _, _, length, _ = self._parts
        if length is not None:
            return length
        size = item_size(target) or 1
        room: int = memory.room(self)[0]
        if not room and self._parts.lower == 0:
            memory.readable(self, 0, size)
        return room // size

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        return True  # NULL is None

    def __bytes__(self) -> bytes:
        memory, target, _, _, length, _ = self._parts
        if length is None and target.is_char:
            return memory.read_string(self)
        return memory.read_bytes(self, 0, len(self) * item_size(target))

    def __str__(self) -> str:
        if not self._parts.target.is_byte:
            return repr(self)
        if self._parts.length is None:
            data = self._parts.memory.read_string(self)
        else:
            data = bytes(self).partition(b"\0")[0]
        return data.decode(errors="surrogateescape")

    def __buffer__(self, flags: int) -> memoryview:
        from ferrule.vm.sharing import view

        return view(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        import numpy  # type: ignore[import-not-found, unused-ignore]

        convert = numpy.array if copy else numpy.asarray
        return convert(self.__buffer__(0), dtype)

    def __call__(self, *arguments: Any) -> Any:
        return self._parts.memory.callable_at(self)(*arguments)

    def __add__(self, count: int) -> Pointer:
        return derived(self, operator.index(count) * item_size(self._parts.target))

    def __sub__(self, other: Pointer | int) -> Any:
        if not isinstance(other, Pointer):
            return self + -operator.index(other)
        return (self._parts.address - other._parts.address) // item_size(self._parts.target)

    def __int__(self) -> int:
        return self._parts.address

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pointer) and self._parts.address == other._parts.address

    def __hash__(self) -> int:
        return hash(self._parts.address)

    def __reduce__(self) -> Any:
        raise TypeError("a pointer means nothing outside its library's instance")

    def _describe(self) -> str:
        return str(pointer_to(self._parts.target))

    def __repr__(self) -> str:
        _, target, address, _, length, _ = self._parts
        what = self._describe() if length is None else target.declaring(f"[{length}]")
        try:
            return f"<{what} at {address:#x}{_contents(self)}>"
        except Fault as fault:
            return f"<{what} at {address:#x}: {fault.kind}>"


_new = object.__new__
_set_key = vars(Pointer)["_key"].__set__
_set_parts = vars(Pointer)["_parts"].__set__


def make(
    memory: Memory,
    target: CType,
    address: int,
    lower: int,
    length: int | None = None,
    root: bytes | None = None,
) -> Pointer:
    """With no `root`, the pointer is its object's new one: make those only within a call."""
    identity = target.identity
    key = KEY.pack(address, lower, memory.instance.state, id(identity) if identity else 0)
    if root is None and lower:
        memory.instance.roots.hold(lower, key)
    pointer = _new(Pointer)
    _set_key(pointer, key)
    _set_parts(pointer, tuple.__new__(Parts, (memory, target, address, lower, length, root or key)))
    return pointer


def derived(
    base: Pointer, offset: int, target: CType | None = None, length: int | None = None
) -> Pointer:
    """A pointer into the same object."""
    memory, own_target, address, lower, _, root = base._parts
    return make(memory, target or own_target, (address + offset) % 2**64, lower, length, root)


def item_size(target: CType) -> int:
    """As in GNU C, void counts in bytes."""
    if target.size is None and target.kind != "void":
        raise TypeError(f"the size of {target} is unknown")
    return 1 if target.size is None else target.size


def _offset(pointer: Pointer, index: int) -> int:
    index, length = operator.index(index), pointer._parts.length
    if (length is not None and not 0 <= index < length) or abs(index) >> 48:
        among = "" if length is None else f" of {length} items"
        raise Fault("out-of-bounds", f"index {index}{among}")
    return index * item_size(pointer._parts.target)


def _sliced(pointer: Pointer, span: slice) -> Pointer:
    if span.step not in (None, 1):
        raise ValueError("a slice of a pointer has no step")
    start = 0 if span.start is None else operator.index(span.start)
    stop = len(pointer) if span.stop is None else operator.index(span.stop)
    if start > stop:
        raise Fault("out-of-bounds", f"a slice from {start} to {stop}")
    if start == stop:
        return derived(pointer, start * item_size(pointer._parts.target), length=0)
    first, last = _offset(pointer, start), _offset(pointer, stop - 1)
    pointer._parts.memory.readable(pointer, first, last - first + item_size(pointer._parts.target))
    return derived(pointer, first, length=stop - start)


def _field(pointer: Pointer, name: str, error: type[Exception]) -> Field:
    target = pointer._parts.target
    if name not in target.fields:
        raise error(f"{target} has no field '{name}'")
    return target.fields[name]


def _contents(pointer: Pointer) -> str:
    """A glimpse, one level deep."""
    _, target, _, _, length, _ = pointer._parts

    def brief(value: object) -> str:
        return f"{int(value):#x}" if isinstance(value, Pointer) else repr(value)

    if target.is_char:
        text = str(pointer)
        return f": {text[:60]!r}{'...' * (len(text) > 60)}"
    if target.kind in AGGREGATES and length is None:
        names = list(target.fields)
        shown, count = [f"{name}={brief(pointer[name])}" for name in names[:12]], len(names)
    elif target.size and length:
        shown, count = [brief(pointer[index]) for index in range(min(length, 12))], length
    else:
        return ""
    return f": {', '.join(shown + ['...'] * (count > 12))}" if shown else ""
