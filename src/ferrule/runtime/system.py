"""System Python: the subset that the runtime is written in, and all that it can call on.

A runtime module is ordinary Python, and is imported before it is compiled. So its top level, and
every unmarked function, runs at *compile time* and may do anything. Only marked functions become
machine code: `@native`, `@cold`, `@export`, `@implements` and `@inline`. The same functions run
under CPython once `simulate` has given them a machine.

Values
    `int` is a signed 64-bit word, and also an address. It wraps when compiled; where that matters,
    `wrap` makes CPython agree. `//`, `%` and `>>` round down as in Python. `float` is a double.
    `Int32`, `Float32` and their like say how a value is passed or stored: in between it is an `int`
    or a `float`. A `Record` or an `Array` is an address with named or numbered fields, unchecked.
    A `Pointer` is C's: every access through it is checked. A tuple is several values, never an
    object: it can be unpacked, returned, joined by `+`, spread by `*` and indexed by a constant.

Statements
    Assignment, `if`, `while`, `for` over a `range` with a constant step, `break`, `continue`,
    `return` and `pass`. `assert` is checked under CPython only. Expressions are Python's operators,
    with `min`, `max`, `abs`, `len`, `int`, `bool` and `float`. A variable keeps one kind of value.

Compile time
    A name from outside the function, a closure's included, is a constant, and may be any object.
    What involves only constants is evaluated by Python, calls of unmarked functions too. Only the
    taken arm of an `if` on a constant is compiled. A `for` over a tuple or any other constant
    collection, or over `enumerate`, `zip` or `reversed` of one, is unrolled, as is `tuple(... for
    ...)`. An `@inline` function or method is expanded where it is called, so its arguments may be
    constants of any type, functions among them. That is how a table becomes functions:

        def wrap(row):
            target = foreign(row.name, row.result, *(rule.passed_as for rule in row.rules))

            @export(row.name, signature=([rule.type for rule in row.rules], row.result))
            def wrapper(*args):
                return target(*tuple(rule.check(arg) for rule, arg in zip(row.rules, args)))

Each module is compiled and cached by itself, when a program first needs it. System functions have
no safepoints and never check the stack: they use the room kept below its limit, so they must not
recurse deeply.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, ClassVar, Final, Generic, NoReturn, Protocol, TypeVar, overload

from ferrule import abi
from ferrule.errors import Fault
from ferrule.frontends.system.model import (
    Callee,
    Mark,
    Scalar,
    Static,
    add_static,
    intrinsic,
    mark,
    scalar_of,
    static_at,
)
from ferrule.ir import types
from ferrule.ir.module import Function, Summary

T = TypeVar("T")
View = TypeVar("View", bound="Record | Array[Any]")
Def = TypeVar("Def", bound=Callable[..., Any])

Int8 = Annotated[int, Scalar(types.I8, signed=True)]
Int16 = Annotated[int, Scalar(types.I16, signed=True)]
Int32 = Annotated[int, Scalar(types.I32, signed=True)]
UInt8 = Annotated[int, Scalar(types.I8)]
UInt16 = Annotated[int, Scalar(types.I16)]
UInt32 = Annotated[int, Scalar(types.I32)]
Float32 = Annotated[float, Scalar(types.FLOAT)]
Capability = Annotated[int, Scalar(types.CAP)]  # a `lower`, where the IR's signature says so


class LongDouble:
    """Can only be passed, loaded and stored."""

    SCALAR: ClassVar = Scalar(types.LONG_DOUBLE)


# Functions.


def native(function: Def) -> Def:
    """Compile `function`. Its parameters and its result need annotations."""
    return mark(function, Mark())


def cold(function: Def) -> Def:
    """As `native`, but never inlined, and the paths that call it are laid out of the way."""
    return mark(function, Mark(cold=True))


def inline(function: Def) -> Def:
    """Expand `function` in each caller, in any module. It may not call itself."""
    return mark(function, Mark(inline=True))


def export(
    name: str,
    summary: Summary | None = None,
    *,
    variadic: bool = False,
    signature: tuple[Sequence[Any], Any] | None = None,
) -> Callable[[Def], Def]:
    """Compile a function as the symbol `name`, which is weak unless it has the runtime's prefix.

    A `variadic` function's last parameter is a Pointer to the extra arguments. `signature` gives
    the types of the parameters and of the result in place of annotations, as `*args` needs.
    """
    how = Mark(name=name, summary=summary or Summary(), variadic=variadic, signature=signature)
    return lambda function: mark(function, how)


def implements(entry: Function) -> Callable[[Def], Def]:
    """Define a row of `ir.entries`. An `int` is converted to whatever that has in its place."""
    return lambda function: mark(
        function, Mark(name=entry.name, summary=entry.summary, entry=entry)
    )


@overload
def foreign(name: str, result: type[T], *params: Any) -> Callable[..., T]: ...
@overload
def foreign(name: str, result: Any, *params: Any) -> Callable[..., Any]: ...
def foreign(name: str, result: Any, *params: Any) -> Callable[..., Any]:
    """A function of glibc. Addresses are `int`; a last `...` takes any more ints and floats."""
    return Callee("foreign", name, result, params, lambda *args: _machine().call(name, *args))


@overload
def external(name: str, result: type[T], *params: Any) -> Callable[..., T]: ...
@overload
def external(name: str, result: Any, *params: Any) -> Callable[..., Any]: ...
def external(name: str, result: Any, *params: Any) -> Callable[..., Any]:
    """A function in Ferrule's convention, known by its symbol: a stub, or another's export."""
    return Callee("external", name, result, params, lambda *args: _machine().call(name, *args))


@overload
def indirect(result: type[T], *params: Any) -> Callable[..., T]: ...
@overload
def indirect(result: Any, *params: Any) -> Callable[..., Any]: ...
def indirect(result: Any, *params: Any) -> Callable[..., Any]:
    """Calls its first argument with the rest: checked if that is a Pointer, raw if an address."""
    return Callee("indirect", "", result, params, lambda code, *args: _addressed[code](*args))


_addressed: dict[int, Callable[..., Any]] = {}


@intrinsic
def address_of(function: Callable[..., Any]) -> int:
    """Where a compiled, external or foreign function starts."""
    _addressed[id(function)] = function
    return id(function)


@intrinsic
def foreign_variable(name: str) -> int:
    """The address of a variable of glibc."""
    return int(_machine().call("&" + name))


@intrinsic
def symbol(name: str) -> int:
    """The address of something that the linker defines."""
    return int(_machine().call("&" + name))


# The simulation.


class Machine(Protocol):
    """What system Python runs on under CPython. Statics and `scratch` are not its concern."""

    def load(self, address: int, size: int) -> int:
        """The unsigned value there. Shadow memory is at its real offset."""

    def store(self, address: int, size: int, bits: int) -> None: ...

    def call(self, name: str, *args: Any) -> Any:
        """A foreign or external function, "&name" for a variable, or "thread" for the register."""


_machines: list[Machine] = []
_static_bytes: dict[Static, bytearray] = {}
_static_shadow: dict[int, int] = {}


def simulate(machine: Machine) -> None:
    """Run on `machine` from now on, with every static back at its initial value."""
    _machines[:] = [machine]
    _static_bytes.clear()
    _static_shadow.clear()


def _machine() -> Machine:
    if not _machines:
        raise RuntimeError("system Python runs under CPython only after simulate()")
    return _machines[0]


def _static_span(static: Static, address: int, size: int) -> memoryview:
    start = address - static.address
    if start + size > static.size:
        raise IndexError(f"{size} bytes at offset {start} of a static of {static.size}")
    if static not in _static_bytes:
        _static_bytes[static] = bytearray(static.data.ljust(static.size, b"\0"))
    return memoryview(_static_bytes[static])[start : start + size]


def _load_bits(address: int, size: int) -> int:
    if static := static_at(address):
        return int.from_bytes(_static_span(static, address, size), "little")
    return _machine().load(address, size)


def _store_bits(address: int, size: int, bits: int) -> None:
    bits &= (1 << 8 * size) - 1
    if static := static_at(address):
        _static_span(static, address, size)[:] = bits.to_bytes(size, "little")
    else:
        _machine().store(address, size, bits)


# Raw memory. Nothing here is checked.


@intrinsic
def load(kind: type[T], address: int) -> T:
    """The value at `address`. A Pointer comes with its capability from shadow memory."""
    scalar = scalar_of(kind)
    bits = _load_bits(address, scalar.type.size)
    made: Callable[..., T] = getattr(kind, "__origin__", kind)
    if scalar.type is types.PTR:
        return made(load_shadow(address), wrap(bits))
    if made is float:
        code = "<d" if scalar.type is types.DOUBLE else "<f"
        return made(*struct.unpack(code, bits.to_bytes(scalar.type.size, "little")))
    sign = 1 << 8 * scalar.type.size - 1 if scalar.signed else 0
    return made((bits ^ sign) - sign)


@intrinsic
def store(kind: type[T], address: int, value: T) -> None:
    type_ = scalar_of(kind).type
    bits: Any = value
    if isinstance(value, Pointer):
        store_shadow(address, value.lower)
        bits = value.address
    elif isinstance(value, float):
        bits = int.from_bytes(struct.pack("<d" if type_ is types.DOUBLE else "<f", value), "little")
    _store_bits(address, type_.size, bits)


@intrinsic
def load_word(address: int) -> int:
    return wrap(_load_bits(address, 8))


@intrinsic
def store_word(address: int, value: int) -> None:
    _store_bits(address, 8, value)


@intrinsic
def load_shadow(address: int) -> int:
    """The `lower` of the pointer stored at `address`."""
    if static_at(address):
        return _static_shadow.get(address & ~7, 0)
    return _machine().load((address & ~7) + abi.SHADOW_OFFSET, 8)


@intrinsic
def store_shadow(address: int, lower: int) -> None:
    if static_at(address):
        _static_shadow[address & ~7] = lower
    else:
        _machine().store((address & ~7) + abi.SHADOW_OFFSET, 8, lower)


@intrinsic
def move_chunks(destination: int, source: int, count: int = 1) -> None:
    """Load a constant `count` of 16-byte chunks, then store them. Shadow is left alone."""
    words = [_load_bits(source + 8 * index, 8) for index in range(2 * count)]
    for index, word in enumerate(words):
        _store_bits(destination + 8 * index, 8, word)


@intrinsic
def zero_chunk(address: int) -> None:
    """Clear 16 bytes."""
    _store_bits(address, 8, 0)
    _store_bits(address + 8, 8, 0)


# Atomics are sequentially consistent, and work on a word unless given a narrower `kind`.


@intrinsic
def atomic_load(address: int, kind: type[int] = int) -> int:
    return load(kind, address)


@intrinsic
def atomic_store(address: int, value: int, kind: type[int] = int) -> None:
    store(kind, address, value)


@intrinsic
def atomic_exchange(address: int, value: int, kind: type[int] = int) -> int:
    old = load(kind, address)
    store(kind, address, value)
    return old


@intrinsic
def atomic_add(address: int, amount: int, kind: type[int] = int) -> int:
    """Gives the old value."""
    return atomic_exchange(address, load(kind, address) + amount, kind)


@intrinsic
def compare_and_swap(address: int, expected: int, desired: int, kind: type[int] = int) -> int:
    """Gives the old value, which is `expected` if it was replaced."""
    old = load(kind, address)
    if old == expected:
        store(kind, address, desired)
    return old


@intrinsic
def fence() -> None:
    """No access moves across this."""


# Views.


class _Embedded:
    def __init__(self, count: int) -> None:
        self.count = count


def embedded(count: int = 1) -> Any:
    """As a field's default: the Record, or `count` elements of the Array, lie within this one."""
    return _Embedded(count)


class Field:
    """One field of a Record. Its annotation may name a Record that is defined later."""

    def __init__(self, annotation: Any, scope: dict[str, Any], offset: int, inside: bool) -> None:
        self._annotation = annotation
        self._scope = scope
        self.offset = offset
        self.is_embedded = inside

    @property
    def kind(self) -> Any:
        if isinstance(self._annotation, str):
            self._annotation = eval(self._annotation, self._scope)
        return self._annotation

    def __get__(self, record: int | None, owner: type) -> Any:
        if record is None:
            return self
        return (self.kind if self.is_embedded else self._load)(record + self.offset)

    def _load(self, address: int) -> Any:
        return load(self.kind, address)

    def __set__(self, record: int, value: Any) -> None:
        store(self.kind, record + self.offset, value)


class Record(int):
    """A view of raw memory, with a field for each annotation, laid out as in C after its base's.

    `Segment(address)` makes one, and it is that address in every other respect, so `Segment(0)` is
    false. Methods and properties are system functions like any other, and need a mark.
    """

    SIZE: ClassVar[int] = 0

    def __init_subclass__(cls) -> None:
        scope = vars(sys.modules[cls.__module__])
        end = cls.SIZE
        for name, annotation in cls.__annotations__.items():
            default = vars(cls).get(name)
            field = Field(annotation, scope, 0, isinstance(default, _Embedded))
            try:
                size = field.kind.SIZE if field.is_embedded else scalar_of(field.kind).type.size
            except NameError:
                size = 8  # only an address of a view can be named before the view is defined
            field.offset = types.round_up(end, min(size, 8))
            end = field.offset + size * (default.count if isinstance(default, _Embedded) else 1)
            setattr(cls, name, field)
        cls.SIZE = types.round_up(end, 8)


def offset_of(record: type[Record], field: str) -> int:
    return int(getattr(record, field).offset)


class Array(int, Generic[T]):
    """A view of consecutive values: `Array[UInt8](address)[3]`. Of Records, it holds addresses."""

    ELEMENT: ClassVar[Any]
    SIZE: ClassVar[int]  # of one element
    _made: ClassVar[dict[Any, type]] = {}

    def __class_getitem__(cls, element: Any) -> type:
        if element not in cls._made:
            size = 0 if element is Any else scalar_of(element).type.size
            cls._made[element] = type("Array", (cls,), {"ELEMENT": element, "SIZE": size})
        return cls._made[element]

    @inline
    def __getitem__(self, index: int) -> T:
        element: T = load(self.ELEMENT, self + index * self.SIZE)
        return element

    @inline
    def __setitem__(self, index: int, value: T) -> None:
        store(self.ELEMENT, self + index * self.SIZE, value)


def static(view: type[View], count: int = 1) -> View:
    """At a module's top level: a zeroed Record, or an Array of `count` elements."""
    made: Any = view(add_static(view.SIZE * count).address)
    return made  # type: ignore[no-any-return]


def table(element: type[int], values: Iterable[int]) -> Array[int]:
    """At a module's top level: a read-only Array of integers."""
    size = scalar_of(element).type.size
    data = b"".join((value % (1 << 8 * size)).to_bytes(size, "little") for value in values)
    view: Any = Array.__class_getitem__(element)
    return view(add_static(len(data), data, read_only=True).address)  # type: ignore[no-any-return]


def static_object(size: int, data: bytes = b"", name: str = "", read_only: bool = False) -> Pointer:
    """At a module's top level: an object that C may point to, and knows as `name` if given one."""
    address = add_static(size, data, name, read_only).address
    return Pointer(address, address)


@intrinsic
def text(constant: str | bytes) -> int:
    """The address of a constant, with a NUL after it. It is also the `lower` of those bytes."""
    data = (constant.encode() if isinstance(constant, str) else constant) + b"\0"
    return add_static(len(data), data, read_only=True).address


@inline
def literal(constant: str | bytes) -> Pointer:
    """A C string literal."""
    address = text(constant)
    return Pointer(address, address)


@intrinsic
def scratch(size: int) -> int:
    """The address of a constant `size` of this frame: 16-aligned, uninitialised, unchecked."""
    return add_static(size).address


# C's pointers.


class Pointer:
    """An address with a capability. It is true unless null, and `==` compares addresses alone."""

    SCALAR: ClassVar = Scalar(types.PTR)
    __slots__ = ("address", "lower")

    def __init__(self, lower: int, address: int) -> None:
        self.lower: Final = lower
        self.address: Final = address

    def __bool__(self) -> bool:
        return self.address != 0

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pointer) and self.address == other.address

    def __hash__(self) -> int:
        return self.address

    @intrinsic
    def __add__(self, distance: int) -> Pointer:
        return Pointer(self.lower, self.address + distance)

    @inline
    def __sub__(self, distance: int) -> Pointer:
        return self + -distance

    @intrinsic
    def at(self, address: int) -> Pointer:
        """The same capability with another address."""
        return Pointer(self.lower, address)

    @intrinsic
    def check(self, size: int, write: bool = False) -> int:
        """The address, once `size` bytes there are known to be accessible. `write` is constant."""
        if size:
            if not self.lower:
                raise Fault("null-pointer" if self.address < abi.NULL_LIMIT else "no-capability")
            if not 0 < size <= self.room(write):
                raise Fault("out-of-bounds")
        return self.address

    @inline
    def room(self, write: bool = False) -> int:
        """How many bytes from here on are accessible."""
        if not self.lower:
            return 0
        upper = load_word(self.lower + (abi.WRITE_UPPER if write else abi.READ_UPPER))
        return upper - self.address if self.lower <= self.address <= upper else 0

    @intrinsic
    def load(self, kind: type[T], offset: int = 0) -> T:
        return load(kind, (self + offset).check(scalar_of(kind).type.size))

    @intrinsic
    def store(self, kind: type[T], value: T, offset: int = 0) -> None:
        store(kind, (self + offset).check(scalar_of(kind).type.size, True), value)

    @intrinsic
    def copy_from(self, source: Pointer, size: int) -> None:
        """memmove, with the capabilities of the pointers that move."""
        _machine().call("ferrule:copy", self.check(size, True), source.check(size), size)

    @intrinsic
    def fill(self, byte: int, size: int) -> None:
        _machine().call("ferrule:fill", self.check(size, True), byte, size)


NULL: Final = Pointer(0, 0)


@intrinsic
def local(size: int) -> Pointer:
    """A zeroed C local of a constant size, which is safe to hand to C."""
    lower = scratch(abi.HEADER_SIZE + size) + abi.HEADER_SIZE
    store_word(lower + abi.READ_UPPER, lower + size)
    store_word(lower + abi.WRITE_UPPER, lower + size)
    return Pointer(lower, lower)


# The processor.


@intrinsic
def thread() -> int:
    """The thread register."""
    return int(_machine().call("thread"))


@intrinsic
def return_slot() -> int:
    """Where this function's return address is stored. A function that asks is never inlined."""
    return int(_machine().call("return_slot"))


@intrinsic
def poll() -> None:
    """A safepoint."""


@intrinsic
def keep(value: int | Pointer) -> None:
    """Hold `value` where the collector sees it, up to here."""


@intrinsic
def unreachable() -> NoReturn:
    raise Fault("unreachable")


@intrinsic
def unlikely(condition: bool) -> bool:
    """As the test of an `if`: its body seldom runs."""
    return condition


@intrinsic
def wrap(value: int) -> int:
    """`value` as a signed 64-bit word. Compiled, this is nothing."""
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


@intrinsic
def narrow(kind: type[int], value: int) -> int:
    """`value` as it would come back from a field of that kind."""
    scalar = scalar_of(kind)
    sign = 1 << scalar.type.count - 1 if scalar.signed else 0
    return (value + sign) % (1 << scalar.type.count) - sign


def _unsigned(value: int) -> int:
    return value % (1 << 64)


@intrinsic
def below(left: int, right: int) -> bool:
    """Unsigned `<`."""
    return _unsigned(left) < _unsigned(right)


@intrinsic
def shift_right(value: int, count: int) -> int:
    """Unsigned `>>`."""
    return wrap(_unsigned(value) >> count)


@intrinsic
def unsigned_divide(left: int, right: int) -> int:
    return wrap(_unsigned(left) // _unsigned(right))


@intrinsic
def unsigned_remainder(left: int, right: int) -> int:
    return wrap(_unsigned(left) % _unsigned(right))


@intrinsic
def multiply_high(left: int, right: int) -> int:
    """The high half of the unsigned product."""
    return wrap(_unsigned(left) * _unsigned(right) >> 64)


@intrinsic
def leading_zeros(value: int) -> int:
    return 64 - _unsigned(value).bit_length()


@intrinsic
def trailing_zeros(value: int) -> int:
    return (value & -value).bit_length() - 1 if _unsigned(value) else 64


@intrinsic
def count_ones(value: int) -> int:
    return _unsigned(value).bit_count()


@intrinsic
def swap_bytes(value: int) -> int:
    return int.from_bytes(_unsigned(value).to_bytes(8, "little"), "big", signed=True)


@intrinsic
def float_bits(value: float) -> int:
    return int.from_bytes(struct.pack("<d", value), "little", signed=True)


@intrinsic
def float_from_bits(bits: int) -> float:
    return float(*struct.unpack("<d", _unsigned(bits).to_bytes(8, "little")))
