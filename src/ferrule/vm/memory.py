"""Reads and writes an instance's memory as C's types. The runtime checks each access first."""

from __future__ import annotations

import ctypes
import operator
import struct
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final

from ferrule import abi
from ferrule.link.loader import view
from ferrule.runtime.host import protocol
from ferrule.vm import entries, pointers
from ferrule.vm.c_types import AGGREGATES, CHAR, INTEGERS, VOID, CType, Field, array_of
from ferrule.vm.entries import Entry, Function, described
from ferrule.vm.instance import Instance
from ferrule.vm.pointers import Pointer, derived, item_size
from ferrule.vm.sharing import Loan, is_buffer

# Functions of the runtime, with `p` for each pointer and `w` for each word.
SERVICES: Final = {
    "host_allocate": "ww:p",
    "host_protect": "p:",
    "host_end": "p:",
    "host_readable": "pww:w",
    "host_writable": "pww:w",
    "host_room": "p:ww",
    "host_string_length": "p:w",
    "host_load": "pw:p",
    "host_store": "pwp:",
    "host_copy": "pwpw:",
    "host_signature": "p:w",
    "host_new_callback": "www:p",
    "next_finalised": ":w",
}
_MOST_ALIGNMENT: Final = 64
_FEW_CALLBACKS: Final = 64
_COLLECTING_PER_CALLBACK: Final = 5e-6  # seconds


def _raw_maker(instance: Instance) -> Callable[[int, int], tuple[int, int, bytes]]:
    """Gives an address, a capability and its root. It must not refer to the Memory that has it."""

    def make(address: int, lower: int) -> tuple[int, int, bytes]:
        root = bytes(8)
        if lower:
            instance.roots.hold(lower, root)
        return address, lower, root

    return make


class Memory:
    """Each service is an attribute, named without its "host_"."""

    def __init__(self, instance: Instance, shapes: Callable[[], list[str]]) -> None:
        self.instance = instance
        self.shapes = shapes
        self.callbacks: dict[int, Function] = {}  # by their capabilities
        self.callback_entries: dict[CType, Entry] = {}
        self._most_callbacks = _FEW_CALLBACKS
        self.views: Any = None  # see `sharing`

    def __getattr__(self, name: str) -> Any:
        symbol = name if name in SERVICES else f"host_{name}"
        if symbol not in SERVICES:
            raise AttributeError(name)
        instance = self.instance
        expected = "a pointer of this library's instance"
        pointer = entries.handle(protocol.POINTER, Pointer, None, _raw_maker(instance), expected)
        params, results = (
            [pointer if letter == "p" else entries.WORD for letter in letters]
            for letters in SERVICES[symbol].split(":")
        )
        code = instance.symbols[abi.RUNTIME_PREFIX + symbol]
        service = Entry.make(instance, name, code, params, results, is_service=True).function()
        setattr(self, name, service)
        return service

    def wrap(
        self, raw: tuple[int, int, bytes], target: CType, length: int | None = None
    ) -> Pointer:
        address, lower, root = raw
        return pointers.make(self, target, address, lower, length, root)

    def new(self, type_: CType, initial: Any = None) -> Pointer:
        """A zeroed object, as a pointer to it or, for an array, to its first element."""
        if type_.kind == "array" and type_.length is None and initial is not None:
            if isinstance(initial, str):
                initial = initial.encode(errors="surrogateescape")
            is_string = type_.target.is_char and isinstance(initial, bytes)
            type_ = array_of(type_.target, len(initial) + is_string)
        if type_.size is None:
            raise TypeError(f"the size of {type_} is unknown")
        if type_.size >> 12 > len(self.instance.roots):  # worth more than the sweep costs
            self.instance.roots.sweep()
        element = type_.target if type_.kind == "array" else type_
        align = min((element.size or 1) & -(element.size or 1), _MOST_ALIGNMENT)
        made = self.wrap(self.allocate(type_.size, max(align, 16)), element, type_.length)
        if initial is not None:
            self.write(made, 0, type_, initial)
        return made

    def frozen(self, type_: CType, initial: Any) -> Pointer:
        """A read-only object: writes to a copy would never reach Python, so they fault."""
        made = self.new(type_, initial)
        self.protect(made)
        return made

    # While a buffer is lent, it and not its copy is the truth between calls.

    def _fresh(self, pointer: Pointer) -> Pointer:
        if self.instance.loans and (loan := self.instance.loans.get(pointer._parts.lower)):
            loan.copy_in()
        return pointer

    def _changed(self, pointer: Pointer) -> None:
        if self.instance.loans and (loan := self.instance.loans.get(pointer._parts.lower)):
            loan.copy_out()

    def read_bytes(self, pointer: Pointer, offset: int, size: int) -> bytes:
        address = self.readable(self._fresh(pointer), offset, size)
        return bytes(view(address, size)) if size else b""

    def read_string(self, pointer: Pointer) -> bytes:
        return self.read_bytes(pointer, 0, self.string_length(self._fresh(pointer)))

    def write_bytes(self, pointer: Pointer, offset: int, data: bytes | memoryview) -> None:
        if data:
            view(self.writable(self._fresh(pointer), offset, len(data)), len(data))[:] = data
            self._changed(pointer)

    def read(self, pointer: Pointer, offset: int, type_: CType) -> Any:
        """A number, a Pointer or None. A struct or an array comes as a pointer into `pointer`."""
        kind = type_.kind
        if kind == "pointer":
            raw = self.load(self._fresh(pointer), offset)
            return self.wrap(raw, type_.target) if raw[0] else None
        if kind == "array":
            return derived(pointer, offset, type_.target, type_.length or None)
        size = item_size(type_)
        if kind in AGGREGATES:
            self.readable(pointer, offset, size)
            return derived(pointer, offset, type_)
        data = self.read_bytes(pointer, offset, size)
        if kind == "complex":
            return complex(_float_from(data[: size // 2]), _float_from(data[size // 2 :]))
        if kind == "float":
            return _float_from(data)
        number = int.from_bytes(data, "little", signed=kind == "signed")
        return bool(number & 1) if kind == "bool" else number

    def read_field(self, pointer: Pointer, field: Field) -> Any:
        type_, offset, bits = field
        if not bits:
            return self.read(pointer, offset // 8, type_)
        data = self.read_bytes(pointer, offset // 8, (offset % 8 + bits + 7) // 8)
        low, _ = type_.limits(bits)
        number = ((int.from_bytes(data, "little") >> offset % 8) - low) % (1 << bits) + low
        return bool(number) if type_.kind == "bool" else number

    def write(self, pointer: Pointer, offset: int, type_: CType, value: Any) -> None:
        kind = type_.kind
        if kind == "pointer":
            stored = self.pointer_for(type_, value)
            self.store(self._fresh(pointer), offset, stored)
            self._changed(pointer)
        elif kind == "array":
            length = len(value) if type_.length is None else type_.length
            self.write_items(derived(pointer, offset, type_.target, length), value, exactly=False)
        elif kind in AGGREGATES:
            self._write_aggregate(pointer, offset, type_, value)
        else:
            self.write_bytes(pointer, offset, _encoded(type_, value))

    def write_field(self, pointer: Pointer, start: int, field: Field, value: Any) -> None:
        type_, offset, bits = field
        at = start + offset // 8
        if not bits:
            self.write(pointer, at, type_, value)
            return
        size, mask = (offset % 8 + bits + 7) // 8, (1 << bits) - 1 << offset % 8
        number = int.from_bytes(self.read_bytes(pointer, at, size), "little") & ~mask
        number |= _in_range(type_, value, bits) << offset % 8 & mask
        self.write_bytes(pointer, at, number.to_bytes(size, "little"))

    def write_items(self, array: Pointer, values: Any, exactly: bool = True) -> None:
        """Unless `exactly`, there may be fewer values than items, and the rest become zero."""
        element, size = array._parts.target, item_size(array._parts.target)
        if isinstance(values, str) and element.is_byte:
            values = values.encode(errors="surrogateescape")
        if len(values) > len(array) or (exactly and len(values) < len(array)):
            raise ValueError(f"{len(values)} values do not fit {len(array)} of {element}")
        if isinstance(values, Pointer) and values._parts.target.identity is element.identity:
            self._copy(array, 0, values, len(values) * size)
        elif element.is_byte and isinstance(values, bytes | bytearray):
            self.write_bytes(array, 0, memoryview(values))
        elif element.kind in (*INTEGERS, "float", "complex"):
            self.write_bytes(array, 0, b"".join(_encoded(element, value) for value in values))
        else:
            for index, value in enumerate(list(values)):
                self.write(array, index * size, element, value)
        if len(values) < len(array):
            self.write_bytes(array, len(values) * size, bytes((len(array) - len(values)) * size))

    def _write_aggregate(self, pointer: Pointer, offset: int, type_: CType, value: Any) -> None:
        """As C assigns a whole struct: the fields that `value` leaves out become zero."""
        size = item_size(type_)
        if isinstance(value, Pointer) and value._parts.target.identity is type_.identity:
            self._copy(pointer, offset, value, size)
            return
        if isinstance(value, Mapping):
            for name in value.keys() - type_.fields.keys():
                raise TypeError(f"{type_} has no field '{name}'")
            assigned = [(type_.fields[name], each) for name, each in value.items()]
        elif isinstance(value, tuple | list):
            members = [field for name, field in type_.members if name or not field.bits]
            members = members[:1] if type_.kind == "union" else members
            if len(value) > len(members):
                raise TypeError(f"{len(value)} values do not fit the {len(members)} of {type_}")
            assigned = list(zip(members, value, strict=False))
        else:
            raise TypeError(f"expected a {type_}, a dict or a tuple, not {described(value)}")
        # Built apart, since the values may point into what they replace.
        whole = self.new(type_)
        for field, each in assigned:
            self.write_field(whole, 0, field, each)
        self._copy(pointer, offset, whole, size)

    def _copy(self, destination: Pointer, offset: int, source: Pointer, size: int) -> None:
        self.copy(self._fresh(destination), offset, self._fresh(source), size)
        self._changed(destination)

    def pointer_for(self, type_: CType, value: Any) -> Pointer | None:
        """`value` as a pointer that C may keep."""
        target = type_.target
        value = value.pointer if isinstance(value, Loan) else value
        if value is None:
            return None
        if isinstance(value, Pointer):
            if value._parts.memory is not self:
                raise TypeError("the pointer is another instance's, or from before a reset")
            given = value._parts.target.identity
            if given is target.identity or given is None or target.identity is None:
                return value
        elif callable(value) and target.kind == "function":
            from ferrule.vm.c_calls import function_pointer

            return function_pointer(self, target, value)
        elif isinstance(value, str | bytes) and target.is_byte:
            is_string = isinstance(value, str) or target.is_char
            return self.frozen(array_of(CHAR if is_string else _BYTE, None), value)
        elif isinstance(value, Mapping) and target.kind in AGGREGATES:
            return self.frozen(target, value)
        elif isinstance(value, tuple | list) and target.size is not None:
            is_one = target.kind in AGGREGATES and isinstance(value, tuple)
            return self.frozen(target if is_one else array_of(target, None), value)
        elif is_buffer(value):
            raise TypeError(f"C may keep this pointer, so lend() the {described(value)} first")
        raise TypeError(f"expected {type_}, not {described(value)}")

    def callable_at(self, pointer: Pointer) -> Function:
        from ferrule.vm.c_calls import function_at

        return function_at(self, pointer)

    def keep_callback(self, entry: Entry, callable_: Function, type_: CType) -> Pointer:
        # The collector cannot see how much a callable holds, so it would come too seldom.
        if len(self.callbacks) >= self._most_callbacks:
            self.collect()
        made = self.wrap(self.new_callback(id(entry), entry.address, id(callable_)), type_)
        self.callbacks[int(made)] = callable_
        return made

    def collect(self) -> None:
        began = time.thread_time()
        self.instance.collect()
        affordable = int((time.thread_time() - began) / _COLLECTING_PER_CALLBACK)
        while unreachable := self.next_finalised():
            self.callbacks.pop(unreachable, None)
        self._most_callbacks = 2 * len(self.callbacks) + max(affordable, _FEW_CALLBACKS)

    def opaque(self, address: int, target: CType = VOID) -> Pointer | None:
        """A pointer with no capability."""
        return pointers.make(self, target, address % 2**64, 0) if address else None


_BYTE: Final = CType("unsigned", "unsigned char", 1)
_FLOAT_FORMATS: Final = {2: "<e", 4: "<f", 8: "<d"}


def _float_from(data: bytes) -> float:
    if len(data) in _FLOAT_FORMATS:
        return float(*struct.unpack(_FLOAT_FORMATS[len(data)], data))
    return ctypes.c_longdouble.from_buffer_copy(data).value


def _float_bytes(size: int, number: Any) -> bytes:
    if size == 2:
        return struct.pack("<e", number)
    if size == 16:
        return bytes(ctypes.c_longdouble(number))[:10].ljust(16, b"\0")
    return bytes((ctypes.c_float if size == 4 else ctypes.c_double)(number))


def _in_range(type_: CType, value: Any, bits: int = 0) -> int:
    low, high = type_.limits(bits)
    number = operator.index(value)
    if not low <= number <= high:
        raise OverflowError(f"expected an integer from {low} to {high} ({type_})")
    return number


def _encoded(type_: CType, value: Any) -> bytes:
    size = item_size(type_)
    if type_.kind == "complex":
        parts: Sequence[Any] = (value + 0j).real, (value + 0j).imag
        return b"".join(_float_bytes(size // 2, part) for part in parts)
    if type_.kind == "float":
        return _float_bytes(size, value)
    type_ = _BYTE if type_.kind == "void" else type_
    if size == 1 and isinstance(value, bytes) and len(value) == 1:
        return value
    return _in_range(type_, value).to_bytes(size, "little", signed=type_.kind == "signed")
