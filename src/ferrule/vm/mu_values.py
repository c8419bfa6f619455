"""How Mu's values cross to and from Python.

Integers take any value that fits as signed or as unsigned, and come back signed. Aggregates are
tuples. References and pointers are opaque handles that keep their objects alive, and NULL is None.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any, Final

from ferrule.ir import types
from ferrule.ir.types import Signature, Type
from ferrule.runtime.host import protocol
from ferrule.vm import entries
from ferrule.vm.entries import KEY, Conversion, Entry, Function
from ferrule.vm.instance import Instance

_AGGREGATES: Final = ("struct", "array", "vector")
_ONE_WORD: Final = ("ref", "funcref", *types.OPAQUE)


class Reference:
    __slots__ = ("_instance", "_key", "type")

    def __init__(self, instance: Instance, type_: Type, address: int, lower: int) -> None:
        self._instance = instance
        self.type = type_
        self._key = KEY.pack(address, lower, instance.state, id(type_))
        instance.roots.hold(lower, self._key)  # which also keeps it from moving

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._key[:8] == other._key[:8]

    def __hash__(self) -> int:
        return hash(self._key[:8])

    def __reduce__(self) -> Any:
        raise TypeError("a reference means nothing outside its VM")

    def _describe(self) -> str:
        return str(self.type)

    def __repr__(self) -> str:
        return f"<{self.type} at {KEY.unpack(self._key)[0]:#x}>"


def function(instance: Instance, name: str, code: int, signature: Signature) -> Function:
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
    flat = entry.function()
    if not any(type_.kind in _AGGREGATES or _limbs(type_) for type_ in signature.members):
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
    if type_.kind not in _ONE_WORD and not types.is_pointer(type_):
        raise TypeError(f"{type_} cannot be passed between Python and Mu; wrap it in an object")

    def make(address: int, lower: int) -> Reference | None:
        return Reference(instance, type_, address, lower) if address else None

    def widen(given: object, problem: int) -> object:
        """Every ref is a ref<void>."""
        if type_ is types.REF and isinstance(given, Reference) and given.type.kind == "ref":
            address, lower, state, _ = KEY.unpack(given._key)
            return make(address, lower) if state == instance.state else NotImplemented
        return NotImplemented

    kind = protocol.POINTER if types.is_pointer(type_) else protocol.REFERENCE
    conversion = entries.handle(kind, Reference, type_, make, f"a {type_} of this VM, or None")
    return [conversion._replace(substitute=widen)]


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
            yield from ((number & high) >> 64 * n & 2**64 - 1 for n in range(_limbs(type_)))
        else:
            yield value


def _rebuilt(type_: Type, words: Iterator[Any]) -> Any:
    if type_.kind in _AGGREGATES:
        return tuple(_rebuilt(part, words) for part in _parts(type_))
    if not _limbs(type_):
        return next(words)
    sign = 1 << type_.count - 1
    return (sum(next(words) << 64 * n for n in range(_limbs(type_))) ^ sign) - sign
