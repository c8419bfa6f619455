"""The state of an instance, and of each call into it."""

from __future__ import annotations

from typing import Any, Final

from ferrule import abi
from ferrule.runtime.host import protocol
from ferrule.runtime.host.protocol import ARGUMENT_REGISTERS, FIRST_FLOAT, FIRST_OVERFLOW
from ferrule.runtime.host.python import View
from ferrule.runtime.system import (
    Array,
    Record,
    embedded,
    external,
    inline,
    load,
    static,
    store,
    thread,
)
from ferrule.runtime.threads import Thread

_FLOATS: Final = (float,) * (FIRST_OVERFLOW - FIRST_FLOAT)
ARGUMENTS: Final = (int,) * ARGUMENT_REGISTERS + _FLOATS
RESULTS: Final = (int,) * protocol.RESULT_REGISTERS + _FLOATS

enter = external(abi.RUNTIME_PREFIX + "enter", int, int, int, int, int)


class Value(Record):
    kind: int
    home: int
    lower_home: int
    flags: int
    low: int
    high: int
    spare_bits: int
    handle: int
    identity: int
    maker: int
    formats: int
    item_size: int


class Entry(Record):
    code: int
    parameter_count: int
    result_count: int
    word_count: int
    buffer_count: int
    heeds: int
    keeps_gil: int
    shape: int

    @inline
    def value(self, index: int) -> Value:
        return Value(self + Entry.SIZE + index * Value.SIZE)


class Key(Record):
    address: int
    lower: int
    state: int
    identity: int


assert tuple(Value.__annotations__) == protocol.Value._fields
assert tuple(Entry.__annotations__) == protocol.Header._fields
assert tuple(Key.__annotations__) == protocol.Key._fields


class Buffer(Record):
    """A Python buffer that C sees a copy of."""

    view: View = embedded()
    value: Value
    padding: int
    is_writable: int
    has_room: int  # whether its copy is counted in the frame's `room`
    lower: int  # of the copy, which overlapping buffers share
    copy: int


class Words(Array[int]):
    """A call's registers and overflow area."""

    @inline
    def capture(self, registers: tuple[Any, ...], count: int) -> None:
        for index, integer in enumerate(registers[: -len(_FLOATS)]):
            self[index] = integer
        for index, number in enumerate(registers[-len(_FLOATS) :]):
            store(float, self + 8 * (FIRST_FLOAT + index), number)
        for index in range(FIRST_OVERFLOW, count):
            self[index] = _overflow()[index]

    @inline
    def deliver(self, integer_count: int, count: int) -> tuple[Any, ...]:
        for index in range(FIRST_OVERFLOW, count):
            _overflow()[index] = self[index]
        integers = tuple(self[index] for index in range(integer_count))
        return integers + tuple(
            load(float, self + 8 * index) for index in range(FIRST_FLOAT, FIRST_OVERFLOW)
        )


@inline
def _overflow() -> Array[int]:
    return Array[int](thread() + abi.THREAD_OVERFLOW - 8 * FIRST_OVERFLOW)


class Frame(Record):
    """One call. It lies on the instance's stack, so the pointers in it are roots."""

    python: int  # the entry as an object, whose methods are the slow paths
    entry: Entry
    words: Words
    buffers: int
    buffer_count: int
    room: int  # bytes below the frame that are for copies of buffers, and not yet used
    kept: int  # a list of the objects that stand in for arguments, or 0
    raised: int  # what a callback raised, or 0
    python_thread: int

    @inline
    def buffer(self, index: int) -> Buffer:
        return Buffer(self.buffers + index * Buffer.SIZE)


class State(Record):
    shared: Array[int] = embedded(protocol.STATE_WORDS)
    thread: Thread
    stack_top: int  # what is above this belongs to calls in progress
    frame: Frame  # the innermost call
    shadow_key: int  # a pthread key, set in each thread whose GS base is ready
    key_name: int  # the string "_key"
    greenlet_name: int  # likewise
    visitor: int  # during a callback, what `turns.current_greenlet` gave as it began


state = static(State)


@inline
def has_loans() -> bool:
    return state.shared[protocol.ATTENTION] >> 8 * protocol.LENT & 0xFF != 0
