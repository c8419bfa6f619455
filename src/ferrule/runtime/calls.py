"""Calls through a signature that is not the callee's.

Unless the arguments are in place already, `resolve_call` notes the call in the thread and gives
the caller `_adapt` to call instead. That reads the arguments by the caller's shape and passes them
by the callee's. As in System V, integers and floats are matched in order, each among their own. A
capability goes only from a pointer to a pointer, so none is forged.
"""

from __future__ import annotations

from typing import Any, Final

from ferrule import abi
from ferrule.ir import entries
from ferrule.lower import layout
from ferrule.runtime.faults import not_a_function, stop
from ferrule.runtime.gc import pool
from ferrule.runtime.images import is_signature, shape_text, symbol_at
from ferrule.runtime.system import (
    Array,
    Float32,
    Int16,
    Int32,
    Pointer,
    Record,
    UInt8,
    address_of,
    embedded,
    export,
    float_bits,
    float_from_bits,
    foreign,
    implements,
    indirect,
    inline,
    load,
    load_word,
    narrow,
    native,
    scratch,
    store,
    store_word,
    thread,
)
from ferrule.runtime.threads import CALL_AREA, process

HOST_CALLBACK: Final = 31  # the write upper of an object that stands for a function of the host
MOST_VALUES: Final = 128  # ISO C promises 127 parameters

_ARGUMENT_REGISTERS: Final = 8
_RESULT_REGISTERS: Final = 4
_FLOAT_REGISTERS: Final = 8
_ARGUMENTS: Final = (int,) * _ARGUMENT_REGISTERS + (float,) * _FLOAT_REGISTERS
_RESULTS: Final = (int,) * _RESULT_REGISTERS + (float,) * _FLOAT_REGISTERS

_POINTER, _EXTRAS, _INT, _SHORT, _BYTE, _FLOAT, _DOUBLE, _SEPARATOR = b"pvisbfd:"
_REFERENCE: Final = ord("c")

_strchr = foreign("strchr", int, int, Int32)


class PendingCall(Record):
    """At the thread's CALL_AREA, from `resolve_call` until the call that follows it."""

    callee: int
    signature: int


class _Registers(Record):
    """The registers of a call or a return, and a cursor over them and the overflow area."""

    integers: Array[int] = embedded(_ARGUMENT_REGISTERS)
    floats: Array[int] = embedded(_FLOAT_REGISTERS)
    integer_limit: int
    integers_used: int
    floats_used: int
    overflow: int

    @inline
    def rewind(self, integer_limit: int) -> None:
        self.integer_limit = integer_limit
        self.integers_used = self.floats_used = 0
        self.overflow = thread() + abi.THREAD_OVERFLOW

    @native
    def next(self, is_float: bool) -> Array[int]:
        """Where the next word of that class is passed."""
        if is_float and self.floats_used < _FLOAT_REGISTERS:
            self.floats_used += 1
            return Array[int](self.floats + 8 * self.floats_used - 8)
        if not is_float and self.integers_used < self.integer_limit:
            self.integers_used += 1
            return Array[int](self.integers + 8 * self.integers_used - 8)
        self.overflow += 8
        return Array[int](self.overflow - 8)

    @inline
    def capture(self, values: tuple[Any, ...]) -> None:
        for index, integer in enumerate(values[:-_FLOAT_REGISTERS]):
            self.integers[index] = integer
        for index, number in enumerate(values[-_FLOAT_REGISTERS:]):
            self.floats[index] = float_bits(number)

    @inline
    def values(self, integer_count: int) -> tuple[Any, ...]:
        integers = tuple(self.integers[index] for index in range(integer_count))
        return integers + tuple(float_from_bits(self.floats[i]) for i in range(_FLOAT_REGISTERS))


class _Value(Record):
    """An argument or a result, widened to 64 bits."""

    is_float: bool
    is_taken: bool
    bits: int
    lower: int


class _Values(Record):
    """What was passed: `count` values, which follow this record, then any in `extras`."""

    count: int
    extras_lower: int
    extras: int

    @inline
    def at(self, index: int) -> _Value:
        return _Value(self + _Values.SIZE + index * _Value.SIZE)


@implements(entries.RESOLVE_CALL)
def resolve_call(lower: int, address: int, signature: int) -> int:
    tag = load_word(lower + abi.WRITE_UPPER) if lower and address == lower else 0
    if tag == layout.EXPOSED_TAG:
        store_word(thread() + layout.THREAD_EXPOSED, lower)
        address = load_word(lower + layout.EXPOSED_THUNK)
        tag = load_word(address + abi.WRITE_UPPER)
    pending = PendingCall(thread() + CALL_AREA)
    pending.callee, pending.signature = address, signature
    if is_signature(tag):
        fits = _fits(shape_text(signature), shape_text(tag))
        return address if fits else address_of(_adapt)
    if tag != HOST_CALLBACK:
        not_a_function(lower, address)
    return process.call_host


@inline
def _fits(given: int, wanted: int) -> bool:
    """Whether the call differs only by extra arguments and unused results, so nothing need move."""
    while (letter := load(UInt8, wanted)) != _SEPARATOR:
        if load(UInt8, given) != letter:
            return False
        given, wanted = given + 1, wanted + 1
    while load(UInt8, given) != _SEPARATOR:
        given += 1
    while (letter := load(UInt8, given)) and load(UInt8, wanted) == letter:
        given, wanted = given + 1, wanted + 1
    return letter == 0


@export(abi.RUNTIME_PREFIX + "adapt", signature=(_ARGUMENTS, _RESULTS))
def _adapt(*arguments: Any) -> tuple[Any, ...]:
    pending = PendingCall(thread() + CALL_AREA)
    callee = pending.callee
    given = shape_text(pending.signature)
    wanted = shape_text(load_word(callee + abi.WRITE_UPPER))
    if _strchr(given, _REFERENCE) or _strchr(wanted, _REFERENCE):
        stop("bad-call", "a call through another signature cannot pass Mu's references")
    registers = _Registers(scratch(_Registers.SIZE))
    registers.capture(arguments)
    given, wanted = _convert(registers, _ARGUMENT_REGISTERS, given, wanted, callee)
    results = indirect(_RESULTS, *_ARGUMENTS)(callee, *registers.values(_ARGUMENT_REGISTERS))
    registers.capture(results)
    _convert(registers, _RESULT_REGISTERS, wanted, given, 0)
    return registers.values(_RESULT_REGISTERS)


@native
def _convert(
    registers: _Registers, integer_limit: int, given: int, wanted: int, callee: int
) -> tuple[int, int]:
    """Rearrange one half of a shape as another, and give where the next halves start.

    Missing arguments of `callee` are a fault. Missing results are zero, because old C calls void
    functions as if they gave an int.
    """
    values = _Values(scratch(_Values.SIZE + MOST_VALUES * _Value.SIZE))
    registers.rewind(integer_limit)
    given = _receive(registers, given, values)
    registers.rewind(integer_limit)
    while (letter := load(UInt8, wanted)) not in (0, _SEPARATOR):
        is_float = letter in (_FLOAT, _DOUBLE)
        if letter == _EXTRAS:
            bits = lower = _pack_rest(values)
        else:
            found, bits, lower = _take(values, is_float)
            if callee and not found:
                _, notes = symbol_at(callee)
                stop("bad-call", "'%s' is called with too few arguments", notes + notes.name)
        home = registers.next(is_float)
        home[0] = _widen(letter, bits)
        if letter == _FLOAT:
            store(Float32, home, float_from_bits(bits))
        elif letter in (_POINTER, _EXTRAS):
            registers.next(False)[0] = lower
        wanted += 1
    return given + 1, wanted + 1


@native
def _widen(letter: int, bits: int) -> int:
    if letter == _INT:
        return narrow(Int32, bits)
    if letter == _SHORT:
        return narrow(Int16, bits)
    return narrow(UInt8, bits) if letter == _BYTE else bits


@native
def _receive(registers: _Registers, shape: int, values: _Values) -> int:
    """Fill `values`, and give where this half of the shape ends."""
    values.count = values.extras_lower = values.extras = 0
    while (letter := load(UInt8, shape)) not in (0, _SEPARATOR):
        if values.count == MOST_VALUES:
            stop("bad-call", "a call through another signature may pass %ld values", MOST_VALUES)
        value = values.at(values.count)
        value.is_float, value.is_taken = letter in (_FLOAT, _DOUBLE), False
        home = registers.next(value.is_float)
        value.bits = (
            float_bits(load(Float32, home)) if letter == _FLOAT else _widen(letter, home[0])
        )
        value.lower = registers.next(False)[0] if letter in (_POINTER, _EXTRAS) else 0
        if letter == _EXTRAS:
            values.extras_lower, values.extras = value.lower, value.bits
        else:
            values.count += 1
        shape += 1
    return shape


@native
def _take(values: _Values, is_float: bool) -> tuple[bool, int, int]:
    """Whether a value of that class is left, then its bits and its capability."""
    for index in range(values.count):
        value = values.at(index)
        if value.is_float == is_float and not value.is_taken:
            value.is_taken = True
            return True, value.bits, value.lower
    extras = Pointer(values.extras_lower, values.extras)
    if extras.room() < 8:
        return False, 0, 0
    values.extras += 8
    cell = extras.load(Pointer)
    return True, cell.address, cell.lower


@native
def _pack_rest(values: _Values) -> int:
    """A new object that holds every value not yet taken, as a variadic function expects them."""
    extras = Pointer(values.extras_lower, values.extras)
    size = extras.room()
    for index in range(values.count):
        size += 0 if values.at(index).is_taken else 8
    lower = pool.allocate(size, 16, 0)
    if not lower:
        stop("out-of-memory", "there is no room for a call's arguments")
    cell = Pointer(lower, lower)
    for index in range(values.count):
        value = values.at(index)
        if not value.is_taken:
            cell.store(Pointer, Pointer(value.lower, value.bits))
            cell += 8
    cell.copy_from(extras, extras.room())
    return lower
