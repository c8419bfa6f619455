"""How Mu's values cross to and from Python.

Integers take any value that fits as signed or as unsigned, and come back signed. Aggregates are
tuples. References and pointers are opaque handles that keep their objects alive, and NULL is None.
A tagref64 is a float, an int, or a pair of a ref and a tag.
"""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Final

from ferrule.ir import types
from ferrule.ir.types import Signature, Type
from ferrule.lower import layout
from ferrule.runtime.host import protocol
from ferrule.vm import entries
from ferrule.vm.entries import KEY, Conversion, Entry, Function
from ferrule.vm.instance import Instance

_AGGREGATES: Final = ("struct", "array", "vector")
_ONE_WORD: Final = ("ref", "iref", "funcref", *types.OPAQUE)
_PLACE_WORDS: Final = 3  # what follows an iref's object: its start, position and length
_WORD: Final = 2**64 - 1


class Reference:
    __slots__ = ("_instance", "_key", "_place", "type")

    def __init__(self, instance: Instance, type_: Type, address: int, lower: int) -> None:
        self._instance = instance
        self.type = type_
        self._key = KEY.pack(address, lower, instance.state, id(type_))
        self._place: tuple[int, ...] = ()
        instance.roots.hold(lower, self._key)  # which also keeps it from moving

    @property
    def _address(self) -> int:
        if not self._place:
            return int(KEY.unpack(self._key)[0])
        return (self._place[0] + self._place[1] * self.type.members[0].size) & _WORD

    def _retyped(self, type_: Type) -> Reference:
        return Reference(self._instance, type_, *KEY.unpack(self._key)[:2])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._address == other._address

    def __hash__(self) -> int:
        return hash(self._address)

    def __reduce__(self) -> Any:
        raise TypeError("a reference means nothing outside its VM")

    def _describe(self) -> str:
        return str(self.type)

    def __repr__(self) -> str:
        return f"<{self.type} at {self._address:#x}>"


def function(
    instance: Instance, name: str, code: int, signature: Signature, root: bytes | None = None
) -> Function:
    parameters = [_conversions(instance, type_) for type_ in signature.params]
    entry = Entry.make(
        instance,
        name,
        code,
        [conversion for parts in parameters for conversion in parts],
        [conversion for type_ in signature.results for conversion in _conversions(instance, type_)],
        documentation=f"{name}: {signature}",
    )
    entry.labels = [f"argument {n}" for n, parts in enumerate(parameters, 1) for _ in parts]
    entry.root = root
    flat = entry.function()
    if not any(
        type_.kind in (*_AGGREGATES, "iref") or _limbs(type_) for type_ in signature.members
    ):
        return flat

    def call(*arguments: Any) -> Any:
        if len(arguments) != signature.count:
            raise entries.miscounted(name, signature.count, len(arguments))
        returned = flat(*_flattened(signature.params, arguments))
        words = iter([returned] if entry.header.result_count == 1 else returned or ())
        results = tuple(_rebuilt(type_, words) for type_ in signature.results)
        return results[0] if len(results) == 1 else results or None

    call.__name__ = call.__qualname__ = name
    return call


def _parts(aggregate: Type) -> Sequence[Type]:
    return aggregate.members * (aggregate.count or 1)


def _limbs(type_: Type) -> int:
    return -(-type_.count // 64) if type_.kind == "int" and type_.count > 64 else 0


def _conversions(instance: Instance, type_: Type) -> list[Conversion]:
    if type_.kind in _AGGREGATES:
        return [each for part in _parts(type_) for each in _conversions(instance, part)]
    if _limbs(type_):
        return [entries.BITS] * _limbs(type_)
    if type_.kind == "int":
        kind = protocol.SIGNED if type_.count > 1 else protocol.BOOLEAN
        return [entries.integer(type_.count, *_range(type_), kind, str(type_))]
    if type_.kind in ("float", "double"):
        return [entries.floating(type_.count)]
    if type_ is types.TAGREF64:
        return [_tagged(instance)]
    if type_.kind not in _ONE_WORD and not types.is_pointer(type_):
        raise TypeError(f"{type_} cannot be passed between Python and Mu; wrap it in an object")

    def make(address: int, lower: int) -> Reference | None:
        return Reference(instance, type_, address, lower) if address else None

    def widen(given: object, problem: int) -> object:
        """Every ref is a ref<void>, and a pointer's type is no part of its capability."""
        if types.is_pointer(type_) and isinstance(given, int):
            return Reference(instance, type_, given & _WORD, 0)
        if (
            isinstance(given, Reference)
            and types.is_pointer(given.type)
            and types.is_pointer(type_)
        ):
            return given._retyped(type_)
        if type_ is types.REF and isinstance(given, Reference) and given.type.kind == "ref":
            return given._retyped(type_)
        return NotImplemented

    kind = protocol.POINTER if types.is_pointer(type_) else protocol.REFERENCE
    conversion = entries.handle(kind, Reference, type_, make, f"a {type_} of this VM, or None")
    place = [entries.BITS] * _PLACE_WORDS if type_.kind == "iref" else []
    return [conversion._replace(substitute=widen), *place]


def _tagged(instance: Instance) -> Conversion:
    def encode(given: object, problem: int) -> object:
        match given:
            case float():
                bits = int.from_bytes(struct.pack("<d", given), "little")
                word = min((bits << 1 | bits >> 63) & _WORD, layout.TAGREF_NAN)
            case int() if -(2**51) <= given < 2**52:
                word = layout.TAGREF_INT | given % 2**52
            case (ref, int(tag)) if 0 <= tag < 64 and (ref is None or _is_ref_of(instance, ref)):
                marks = tag >> 3 << layout.TAGREF_HIGH_TAG | tag & 7
                address = ref._address if isinstance(ref, Reference) else 0
                word = layout.TAGREF_REF | marks | address
            case _:
                return NotImplemented
        return Reference(instance, types.TAGREF64, word, word)

    def decode(word: int, _: int) -> Any:
        return _untagged(instance, word)

    expected = "a float, an int<52>, or a pair of a ref and a tag below 64"
    conversion = entries.handle(protocol.REFERENCE, Reference, types.TAGREF64, decode, expected)
    return conversion._replace(substitute=encode)


def _is_ref_of(instance: Instance, given: object) -> bool:
    return isinstance(given, Reference) and given.type.kind == "ref" and given._instance is instance


def _untagged(instance: Instance, word: int) -> Any:
    if word >= layout.TAGREF_INT:
        return _signed(word, 52)
    if word >= layout.TAGREF_REF:
        tag = (word >> layout.TAGREF_HIGH_TAG & 7) << 3 | word & 7
        return from_words(instance, types.REF, iter([word & layout.TAGREF_ADDRESS])), tag
    bits = (word >> 1 | word << 63) & _WORD
    return math.nan if word == layout.TAGREF_NAN else _float(types.DOUBLE, bits)


def _signed(bits: int, width: int) -> int:
    sign = 1 << width - 1
    return (bits % (2 * sign) ^ sign) - sign


def _float(type_: Type, bits: int) -> float:
    code = "<d" if type_ is types.DOUBLE else "<f"
    return float(*struct.unpack_from(code, bits.to_bytes(8, "little")))


def from_words(instance: Instance, type_: Type, words: Iterator[int]) -> Any:
    """A value from the words that it is passed in. Something else must be holding them as roots."""
    if type_.kind in _AGGREGATES:
        return tuple(from_words(instance, part, words) for part in _parts(type_))
    if _limbs(type_):
        return _rebuilt(type_, words)
    word = next(words)
    if type_.kind == "int":
        return _signed(word, type_.count) if type_.count > 1 else bool(word & 1)
    if type_.kind in ("float", "double"):
        return _float(type_, word)
    if type_ is types.TAGREF64:
        return _untagged(instance, word)
    if type_.kind not in _ONE_WORD and not types.is_pointer(type_):
        raise TypeError(f"{type_} cannot be passed from Mu to Python")
    lower = next(words) if types.is_pointer(type_) else word
    return _rebuilt(
        type_, chain([Reference(instance, type_, word, lower) if word else None], words)
    )


def _range(type_: Type) -> tuple[int, int]:
    return -(1 << type_.count - 1), (1 << type_.count) - 1


def _flattened(types_: Sequence[Type], values: Sequence[Any]) -> Iterator[Any]:
    for type_, value in zip(types_, values, strict=True):
        if type_.kind in _AGGREGATES:
            if not hasattr(value, "__len__") or len(value) != len(_parts(type_)):
                raise TypeError(f"a {type_} is a sequence of {len(_parts(type_))} values")
            yield from _flattened(_parts(type_), value)
        elif _limbs(type_):
            low, high = _range(type_)
            if not low <= (number := operator.index(value)) <= high:
                raise OverflowError(f"the integer does not fit in an {type_}")
            yield from ((number & high) >> 64 * n & _WORD for n in range(_limbs(type_)))
        else:
            yield value
            if type_.kind == "iref":
                yield from (isinstance(value, Reference) and value._place) or [0] * _PLACE_WORDS


def _rebuilt(type_: Type, words: Iterator[Any]) -> Any:
    if type_.kind in _AGGREGATES:
        return tuple(_rebuilt(part, words) for part in _parts(type_))
    if _limbs(type_):
        return _signed(sum(next(words) << 64 * n for n in range(_limbs(type_))), type_.count)
    value = next(words)
    if type_.kind == "iref":
        place = tuple(next(words) for _ in range(_PLACE_WORDS))
        if value is not None:
            value._place = place
    return value
