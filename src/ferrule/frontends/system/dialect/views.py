"""Records and arrays: typed views of raw memory."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, ClassVar, Generic, TypeVar

from ferrule.frontends.system.dialect.functions import inline
from ferrule.frontends.system.dialect.marks import (
    add_static,
    scalar_of,
)
from ferrule.frontends.system.dialect.memory import load, store
from ferrule.ir import types

_T = TypeVar("_T")
View = TypeVar("View", bound="Record | Array[Any]")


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
    ALIGN: ClassVar[int] = 1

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
            align = min(size & -size, 8)
            cls.ALIGN = max(cls.ALIGN, align)
            field.offset = types.round_up(end, align)
            end = field.offset + size * (default.count if isinstance(default, _Embedded) else 1)
            setattr(cls, name, field)
        cls.SIZE = types.round_up(end, cls.ALIGN)


def offset_of(record: type[Record], field: str) -> int:
    return int(getattr(record, field).offset)


class Array(int, Generic[_T]):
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
    def __getitem__(self, index: int) -> _T:
        element: _T = load(self.ELEMENT, self + index * self.SIZE)
        return element

    @inline
    def __setitem__(self, index: int, value: _T) -> None:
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
