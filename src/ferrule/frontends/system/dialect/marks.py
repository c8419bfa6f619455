"""What importing a module of system Python leaves behind for the compiler.

`ferrule.runtime.system` defines the subset, and records its marks and statics here.
"""

from __future__ import annotations

import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Final, NamedTuple, TypeVar

from ferrule import abi
from ferrule.ir import types
from ferrule.ir.module import Function, Summary
from ferrule.ir.types import Type

Def = TypeVar("Def", bound=Callable[..., Any])


class Scalar(NamedTuple):
    """How a value is passed or stored."""

    type: Type
    signed: bool = False


WORD: Final = Scalar(types.I64, signed=True)


def scalar_of(kind: Any) -> Scalar:
    """The Scalar that an annotation stands for."""
    found = getattr(kind, "__metadata__", (getattr(kind, "SCALAR", None),))[0]
    if isinstance(found, Scalar):
        return found
    if kind is bool:
        return Scalar(types.I1)
    if kind is float:
        return Scalar(types.DOUBLE)
    if isinstance(kind, type) and issubclass(kind, int):
        return WORD
    raise TypeError(f"{kind!r} is not a type of system Python")


@dataclass(frozen=True)
class Mark:
    """How a function is compiled. `name` is its symbol, which the module `unit` defines."""

    name: str = ""
    unit: str = ""
    inline: bool = False
    intrinsic: bool = False
    cold: bool = False
    constructor: bool = False
    summary: Summary = field(default_factory=Summary)
    variadic: bool = False
    signature: tuple[Sequence[Any], Any] | None = None
    entry: Function | None = None


@dataclass(frozen=True, eq=False)
class Callee:
    """A function that is not written in system Python: "foreign", "external" or "indirect"."""

    kind: str
    name: str
    result: Any
    params: tuple[Any, ...]
    simulated: Callable[..., Any]

    def __call__(self, *args: Any) -> Any:
        return self.simulated(*args)


@dataclass(frozen=True, eq=False)
class Static:
    """A global. Python knows it by a made-up `address`, which the compiler recognises."""

    name: str
    unit: str
    address: int
    size: int
    data: bytes
    read_only: bool
    pointers: tuple[tuple[int, int], ...]  # an offset, and the address stored there


@dataclass
class Unit:
    """All that one module's top level defined."""

    functions: dict[str, Callable[..., Any]] = field(default_factory=dict)
    statics: list[Static] = field(default_factory=list)


UNITS: Final[defaultdict[str, Unit]] = defaultdict(Unit)

# No real address, mask or likely hash constant falls among the made-up addresses.
_FIRST_STATIC: Final = 0x57A7_1C00_0000_0000
_statics: list[Static] = []


def _importing() -> str:
    """The module whose top level is running, which need not be where a closure was written."""
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    return str(frame.f_globals.get("__name__"))


def _internal_name(unit: str, name: str) -> str:
    return f"{abi.RUNTIME_PREFIX}{unit.removeprefix('ferrule.runtime.')}.{name}"


def mark(function: Def, how: Mark) -> Def:
    if not (how.inline or how.intrinsic):
        unit = _importing()
        functions = UNITS[unit].functions
        name = how.name or _internal_name(unit, function.__name__)
        if name in functions and not how.name:
            name += f"#{len(functions)}"
        if name in functions:
            raise ValueError(f"{unit} defines {name} twice")
        how = replace(how, name=name, unit=unit)
        functions[name] = function
    # A function exported under several names is known to its callers by the first.
    vars(function).setdefault("marks", []).append(how)
    return function


def marks_of(function: Any) -> list[Mark]:
    marks: list[Mark] = getattr(function, "__dict__", {}).get("marks", [])
    return marks


def intrinsic(function: Def) -> Def:
    """The compiler knows `function` by name. Its body is what CPython runs."""
    return mark(function, Mark(name=function.__qualname__, intrinsic=True))


def add_static(
    size: int,
    data: bytes = b"",
    name: str = "",
    read_only: bool = False,
    pointers: tuple[tuple[int, int], ...] = (),
) -> Static:
    unit = _importing()
    statics = UNITS[unit].statics
    address = _FIRST_STATIC
    if _statics:
        address = types.round_up(_statics[-1].address + _statics[-1].size + 1, 16)
    name = name or _internal_name(unit, f"static#{len(statics)}")
    static = Static(name, unit, address, size, data, read_only, pointers)
    statics.append(static)
    _statics.append(static)
    return static


def static_at(address: int) -> Static | None:
    if address >> 40 != _FIRST_STATIC >> 40:
        return None
    return _statics[bisect_right(_statics, address, key=lambda static: static.address) - 1]
