"""C's functions as Python's, and Python's as C's.

A function's shape, read from its own header, decides which registers hold capabilities. Its C type
only says what the values mean, so a wrong declaration cannot forge a pointer.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Final

from ferrule import abi
from ferrule.errors import Fault
from ferrule.runtime.host import protocol
from ferrule.vm import entries, pointers, sharing
from ferrule.vm.c_types import BUILT_IN, CHAR, INTEGERS, VOID, CType, array_of, pointer_to
from ferrule.vm.entries import Conversion, Entry, Function
from ferrule.vm.memory import Memory
from ferrule.vm.pointers import Pointer

_INTEGER_BITS: Final = {"b": 8, "s": 16, "i": 32, "l": 64}
_FLOAT_BITS: Final = {"f": 32, "d": 64}
_LETTERS: Final = {
    **{(kind, bits // 8): letter for kind in INTEGERS for letter, bits in _INTEGER_BITS.items()},
    **{("float", bits // 8): letter for letter, bits in _FLOAT_BITS.items()},
    ("pointer", 8): "p",
}
_KINDS: Final = {"signed": protocol.SIGNED, "unsigned": protocol.UNSIGNED, "bool": protocol.BOOLEAN}
_ITEM_FORMATS: Final = {"signed": "hilqn", "unsigned": "HILQN", "bool": "?", "float": "efdg"}
_VOID_POINTER: Final = pointer_to(VOID)
_STRING: Final = pointer_to(CHAR, True)


def _formats(letters: str) -> int:
    return sum(1 << ord(letter) - protocol.FIRST_FORMAT for letter in set(letters))


def _pointer(memory: Memory, type_: CType, takes_buffers: bool) -> Conversion:
    target = type_.target

    def make(address: int, lower: int) -> Pointer | None:
        return pointers.make(memory, target, address, lower) if address else None

    def substitute(given: Any, problem: int) -> object:
        if problem == protocol.SHARED:
            return sharing.shared_pointer(memory, given) or given
        if takes_buffers and sharing.is_buffer(given) and not isinstance(given, Pointer):
            plain = sharing.plain_bytes(given)
            if target.kind in _ITEM_FORMATS and not target.is_byte:
                items = getattr(given, "dtype", f"'{memoryview(given).format}'")
                raise TypeError(f"expected a buffer of {target}, not of {items}")
            return (not plain.readonly and sharing.shared_pointer(memory, plain)) or plain
        return memory.pointer_for(type_, given)

    conversion = entries.handle(protocol.POINTER, Pointer, target.identity, make, str(type_))
    value = conversion.value
    if takes_buffers:
        letters = "".join(_ITEM_FORMATS.values()) if target.is_byte else ""
        value = value._replace(
            flags=protocol.CONSTANT * type_.is_const
            | protocol.TAKES_STR * target.is_byte
            | protocol.ENDS_BYTES * target.is_char,
            formats=_formats("B" + (letters or _ITEM_FORMATS.get(_innermost(target).kind, ""))),
            item_size=0 if target.is_byte else _innermost(target).size or 0,
        )
    return conversion._replace(value=value, substitute=substitute)


def _innermost(type_: CType) -> CType:
    while type_.kind == "array":
        type_ = type_.target
    return type_


def _scalar(memory: Memory, type_: CType, letter: str, is_argument: bool) -> Conversion | None:
    """None if `letter` cannot carry the type. An old-style definition's parameters are wider."""
    if type_.kind == "pointer" and letter == "p":
        return _pointer(memory, type_, is_argument and type_.target.kind != "function")
    if type_.kind == "float" and letter in _FLOAT_BITS:
        return entries.floating(_FLOAT_BITS[letter])
    if type_.kind in INTEGERS and letter in _INTEGER_BITS:
        conversion = entries.integer(
            _INTEGER_BITS[letter], *type_.limits(), _KINDS[type_.kind], type_.name
        )
        as_int = conversion.substitute
        assert as_int

        def substitute(given: Any, problem: int) -> object:
            """A character is a number to C."""
            is_character = isinstance(given, bytes) and len(given) == 1
            if is_character and type_.size == 1:
                return int.from_bytes(given, signed=type_.kind == "signed")
            return as_int(given, problem)

        return conversion._replace(substitute=substitute)
    return None


class _Passing:
    """How a C value travels. A scalar is one argument, and any other goes by way of memory."""

    def __init__(
        self,
        memory: Memory,
        type_: CType,
        letters: Iterator[str],
        in_memory: bool,
        is_argument: bool,
    ) -> None:
        self.memory, self.type, self.in_memory = memory, type_, in_memory
        self.is_scalar = (type_.kind, type_.size) in _LETTERS
        self.conversions: list[Conversion | None] = []
        self.pieces: list[tuple[int, CType]] = []  # the offset and type of each argument
        if self.is_scalar or in_memory:
            carried = _VOID_POINTER if in_memory else type_
            self.conversions.append(_scalar(memory, carried, next(letters, ""), is_argument))
            return
        end = 0
        while end < (type_.size or 0):
            letter = next(letters, "")
            size = 4 if letter == "f" else 8
            offset = -(-end // size) * size
            end = offset + size
            if letter == "p":
                self.pieces.append((offset, _VOID_POINTER))
                self.conversions.append(_pointer(memory, _VOID_POINTER, False))
            else:
                # As bits, because a union's float may be a NaN that conversion would change.
                bits = _INTEGER_BITS.get(letter) or _FLOAT_BITS.get(letter)
                self.pieces.append((offset, BUILT_IN[f"uint{bits or 8}_t"]))
                conversion = entries.integer(bits or 8, 0, 2**64 - 1, protocol.UNSIGNED)
                is_float = letter in _FLOAT_BITS
                self.conversions.append(
                    conversion._replace(in_float_register=is_float) if bits else None
                )

    def _padded(self) -> Pointer:
        return self.memory.new(array_of(CHAR, -(-(self.type.size or 0) // 16) * 16))

    def flatten(self, value: Any) -> list[Any]:
        if self.is_scalar:
            return [value]
        place = self._padded()
        self.memory.write(place, 0, self.type, value)
        if self.in_memory:
            return [place]
        return [self.memory.read(place, *piece) for piece in self.pieces]

    def rebuild(self, words: Sequence[Any]) -> Any:
        if self.is_scalar or self.type is VOID:
            return words[0] if words else None
        place = self._padded()
        for (offset, type_), word in zip(self.pieces, words, strict=True):
            self.memory.write(place, offset, type_, word)
        return self.finish(place)

    def finish(self, place: Pointer) -> Any:
        value = self.memory.read(place, 0, self.type)
        return self.memory.new(self.type, value) if isinstance(value, Pointer) else value


def function(
    memory: Memory,
    name: str,
    code: int,
    type_: CType,
    names: list[str] | None = None,
    in_memory: Sequence[int] = (),
    keeps: int = -1,
) -> Function:
    """`in_memory` lists the parameters that pass by address, with -1 for the result.

    `keeps` has a bit for each argument of the shape that the function may keep or return.
    """
    shape = _shape_at(memory, pointers.make(memory, VOID, code, code, root=b"code"))
    given, returned = map(iter, shape.replace("v", "p").split(":"))
    is_indirect = -1 in in_memory
    result = _Passing(memory, type_.target, given if is_indirect else returned, is_indirect, False)
    params = [
        _Passing(memory, param, given, position in in_memory, True)
        for position, param in enumerate(type_.params)
    ]
    is_variadic = "v" in shape
    labelled = [(c, "result") for c in result.conversions if is_indirect]
    for position, param in enumerate(params):
        label = f"argument {position + 1}" + (
            f" ({names[position]})" if names and names[position] else ""
        )
        labelled += [(conversion, label) for conversion in param.conversions]
    if is_variadic:
        labelled.append((_scalar(memory, _VOID_POINTER, next(given, ""), False), "extras"))
    arguments = [conversion for conversion, _ in labelled if conversion]
    for position, (value, *_) in enumerate(arguments):
        if value.formats and not keeps >> position & 1:
            confined = value._replace(flags=value.flags | protocol.CONFINED)
            arguments[position] = arguments[position]._replace(value=confined)
    results = [] if is_indirect else [each for each in result.conversions if each]
    prototype = type_.declaring(name, names)
    is_complete = len(arguments) == len(labelled) and all(result.conversions)
    if not is_complete or next(given, None) or next(returned, None):
        raise TypeError(f"Python cannot call {prototype}: it is not defined with those types")
    entry = Entry.make(memory.instance, name, code, arguments, results, documentation=prototype)
    entry.labels = [label for _, label in labelled]
    flat = entry.function()
    if not is_variadic and all(each.is_scalar or each.type is VOID for each in (*params, result)):
        return flat

    def call(*values: Any) -> Any:
        if len(values) < len(params) or (len(values) > len(params) and not is_variadic):
            raise entries.miscounted(name, len(params), len(values), is_variadic)
        if memory.instance.successor:
            return memory.instance.successor(entry)(*values)
        words: list[Any] = [memory.new(type_.target)] if is_indirect else []
        for param, value in zip(params, values, strict=False):
            words += param.flatten(value)
        with ExitStack() as loans:
            if is_variadic:
                words.append(_extras(memory, values[len(params) :], loans.enter_context))
            outcome = flat(*words)
        if is_indirect:
            return memory.read(words[0], 0, type_.target)
        return result.rebuild([outcome] if len(results) == 1 else outcome or ())

    call.__name__ = call.__qualname__ = name
    call.__doc__ = prototype
    call.__self__ = entry  # type: ignore[attr-defined]  # as a builtin function has
    return call


def _extras(memory: Memory, values: Sequence[Any], hold: Callable[[Any], Pointer]) -> Pointer:
    """A variadic call's extra arguments: each integer as a long, and each float as a double."""
    area = memory.new(array_of(BUILT_IN["long"], len(values)))
    for index, value in enumerate(values):
        if hasattr(type(value), "__index__") and not hasattr(value, "__len__"):
            type_ = BUILT_IN["long" if operator.index(value) < 0 else "unsigned long"]
        elif hasattr(type(value), "__float__") and not hasattr(value, "__len__"):
            type_ = BUILT_IN["double"]
        else:
            type_ = _STRING if isinstance(value, bytes) else _VOID_POINTER
            if sharing.is_buffer(value) and not isinstance(value, bytes | Pointer):
                plain = sharing.plain_bytes(value)
                shared = None if plain.readonly else sharing.shared_pointer(memory, plain)
                value = shared or hold(sharing.Loan(memory, plain))
        memory.write(area, 8 * index, type_, value)
    return area


def _shape_at(memory: Memory, pointer: Pointer) -> str:
    number = memory.signature(pointer)
    if not abi.FIRST_SIGNATURE <= number <= abi.LAST_SIGNATURE:
        raise Fault("bad-call", f"{int(pointer):#x} is not the address of a function")
    shape: str = memory.shapes()[number - abi.FIRST_SIGNATURE]
    return shape


def function_at(memory: Memory, pointer: Pointer) -> Function:
    _, type_, address, lower, _, _ = pointer._parts
    if type_.kind != "function":
        raise TypeError(f"{pointer_to(type_)} is not a pointer to a function")
    if address == lower and lower in memory.callbacks:
        return memory.callbacks[lower]
    _shape_at(memory, pointer)
    if memory.instance.successor:
        raise TypeError("the pointer is from before a reset")
    if any(
        (t.kind, t.size) not in _LETTERS for t in (*type_.params, type_.target) if t is not VOID
    ):
        raise TypeError(f"Python passes only scalars through a pointer to {type_}")
    return function(memory, "function", address, type_)


def function_pointer(memory: Memory, type_: CType, callable_: Function) -> Pointer:
    """One of the library's own functions, or a callback that lives while C can reach it."""
    own = getattr(callable_, "__self__", None)
    if isinstance(own, Entry) and own.instance is memory.instance:
        return pointers.make(memory, type_, own.header.code, own.header.code, root=b"code")
    entry = memory.callback_entries.get(type_)
    if entry is None:
        entry = memory.callback_entries[type_] = _callback_entry(memory, type_)
    return memory.keep_callback(entry, callable_, type_)


def _callback_entry(memory: Memory, type_: CType) -> Entry:
    results = [] if type_.target is VOID else [type_.target]
    letters = [_LETTERS.get((t.kind, t.size or 0), "") for t in (*type_.params, *results)]
    if (
        type_.is_variadic
        or not all(letters)
        or 2 * len(letters) > protocol.MOST_CALLBACK_WORDS - 16
    ):
        raise TypeError(f"a callback takes and gives only scalars, unlike {type_}")
    pairs = zip((*type_.params, *results), letters, strict=True)
    conversions = [c for t, letter in pairs if (c := _scalar(memory, t, letter, False))]
    count = len(type_.params)
    return Entry.make(
        memory.instance,
        "callback",
        0,
        conversions[:count],
        conversions[count:],
        shape=f"{''.join(letters[:count])}:{''.join(letters[count:])}",
    )
