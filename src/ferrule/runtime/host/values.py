"""Converts between Python's objects and a frame's words, with the GIL held.

The common cases are here. For any other, the entry's `convert` gives an object that is one of
them, or raises an error that says what was wrong.
"""

from __future__ import annotations

from typing import Final

from ferrule.runtime.gc import space
from ferrule.runtime.host import protocol, python
from ferrule.runtime.host.buffers import MOST_ON_STACK, stack_size
from ferrule.runtime.host.frames import Buffer, Frame, Key, Value, Words, has_loans, state
from ferrule.runtime.host.protocol import OUT_OF_RANGE, WRONG_ITEMS, WRONG_TYPE
from ferrule.runtime.system import (
    Float32,
    Int32,
    below,
    cold,
    foreign_variable,
    inline,
    load,
    native,
    offset_of,
    scratch,
    shift_right,
    store,
    text,
    unlikely,
)

_BYTE_FORMATS: Final = tuple(b"Bbc")
_NATIVE_ORDERS: Final = tuple(b"@=<")


@inline
def take(frame: Frame, index: int, given: int) -> bool:
    """Put an object where the entry's value at `index` belongs, or fail with an error set."""
    problem = _try_to_take(frame, frame.entry.value(index), given, False)
    if unlikely(problem != 0):
        return _take_substitute(frame, index, given, problem)
    return True


@cold
def _take_substitute(frame: Frame, index: int, given: int, problem: int) -> bool:
    for is_last in range(2):
        python.clear_error()
        given = python.call_method(frame.python, "convert", "lOll", index, given, problem, is_last)
        if given and not frame.kept:
            frame.kept = python.new_list(0)
        is_kept = given != 0 and frame.kept != 0 and python.append(frame.kept, given) == 0
        python.release(given)
        if not is_kept:
            return False
        problem = _try_to_take(frame, frame.entry.value(index), given, True)
        if not problem:
            return True
    return False


@inline
def _try_to_take(frame: Frame, value: Value, given: int, is_substitute: bool) -> int:
    if value.kind <= protocol.BOOLEAN:
        return _take_integer(frame.words, value, given)
    if value.kind >= protocol.POINTER:
        return _take_pointer(frame, value, given, is_substitute)
    number = python.to_double(given)
    if unlikely(number == -1.0) and python.error():
        return WRONG_TYPE
    if value.kind == protocol.DOUBLE:
        store(float, frame.words + 8 * value.home, number)
    else:
        store(Float32, frame.words + 8 * value.home, number)
    return 0


@inline
def _take_integer(words: Words, value: Value, given: int) -> int:
    overflow = scratch(4)
    number = python.to_signed(given, overflow)
    if unlikely(number == -1):
        if python.error():
            return WRONG_TYPE
        if load(Int32, overflow):
            words[value.home] = python.to_unsigned(given)
            return 0 if value.flags & protocol.FULL_RANGE and not python.error() else OUT_OF_RANGE
    if unlikely(number < value.low or number > value.high):
        return OUT_OF_RANGE
    words[value.home] = number & shift_right(-1, value.spare_bits)
    return 0


@native
def _take_pointer(frame: Frame, value: Value, given: int, is_substitute: bool) -> int:
    address = lower = 0
    if given != python.none():
        type_ = python.type_of(given)
        if type_ != value.handle:
            return _take_buffer(frame, value, given, type_, is_substitute)
        packed = python.attribute(given, state.key_name)
        key = Key(python.bytes_of(packed) if packed else 0)
        python.release(packed)  # the handle still has it
        if not key or key.state != state:
            return WRONG_TYPE
        if key.identity != value.identity and key.identity and value.identity:
            return WRONG_TYPE
        address, lower = key.address, key.lower
    frame.words[value.home] = address
    if value.kind == protocol.POINTER:
        frame.words[value.lower_home] = lower
    return 0


@inline
def _take_buffer(frame: Frame, value: Value, given: int, type_: int, is_substitute: bool) -> int:
    if not value.formats:
        return WRONG_TYPE
    buffer = frame.buffer(frame.buffer_count)
    view = buffer.view
    if type_ == foreign_variable("PyUnicode_Type") and value.flags & protocol.TAKES_STR:
        view.start = python.utf8_of(given, view + offset_of(python.View, "length"))
        if not view.start:
            return WRONG_TYPE
        view.exporter, view.is_read_only, buffer.padding = 0, 1, 1
    else:
        if python.get_buffer(given, view, python.CONTIGUOUS_WITH_FORMAT):
            return WRONG_TYPE
        problem = _check_items(buffer, value)
        may_be_shared = space.contains(view.start) or has_loans()
        if may_be_shared and not (problem or is_substitute or view.is_read_only):
            problem = protocol.SHARED
        if problem:
            python.release_buffer(view)
            return problem
        is_bytes = type_ == foreign_variable("PyBytes_Type")
        buffer.padding = 1 if is_bytes and value.flags & protocol.ENDS_BYTES else 0
    buffer.value = value
    buffer.is_writable = 0 if view.is_read_only or value.flags & protocol.CONSTANT else 1
    buffer.lower = 0
    needed = stack_size(view.length + buffer.padding)
    fits = value.flags & protocol.CONFINED != 0 and frame.room + needed <= MOST_ON_STACK
    buffer.has_room = int(fits)
    frame.room += needed if fits else 0
    frame.buffer_count += 1
    return 0


@inline
def _check_items(buffer: Buffer, value: Value) -> int:
    """Plain bytes stand for anything. No mask allows items that are Python's own pointers."""
    letters = buffer.view.format
    if not letters:
        return 0
    at = 1 if letters[0] in _NATIVE_ORDERS else 0
    letter = letters[at]
    if not below(letter - protocol.FIRST_FORMAT, 64) or letters[at + 1]:
        return WRONG_ITEMS
    if letter in _BYTE_FORMATS:
        return 0
    fits = not value.item_size or value.item_size == buffer.view.item_size
    return 0 if fits and value.formats >> letter - protocol.FIRST_FORMAT & 1 else WRONG_ITEMS


@inline
def give(words: Words, value: Value) -> int:
    """A new reference to the object for a value, or 0 with an error set."""
    word = words[value.home]
    if value.kind == protocol.SIGNED:
        return python.from_signed(word << value.spare_bits >> value.spare_bits)
    if value.kind == protocol.DOUBLE:
        return python.from_double(load(float, words + 8 * value.home))
    if value.kind == protocol.UNSIGNED:
        return python.from_unsigned(word & shift_right(-1, value.spare_bits))
    if value.kind == protocol.FLOAT:
        return python.from_double(load(Float32, words + 8 * value.home))
    if value.kind == protocol.BOOLEAN:
        return python.from_boolean(word & 1)
    lower = words[value.lower_home] if value.kind == protocol.POINTER else word
    return python.call_function(value.maker, text("KK"), word, lower)


@native
def give_tuple(frame: Frame, first: int, count: int) -> int:
    made = python.new_tuple(count)
    for index in range(count if made else 0):
        item = give(frame.words, frame.entry.value(first + index))
        if not item:
            python.release(made)
            return 0
        python.put_in_tuple(made, index, item)
    return made
