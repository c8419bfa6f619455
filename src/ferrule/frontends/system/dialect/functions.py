"""Marks for functions, calls of foreign ones, and what a function can ask of the processor."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar, overload

from ferrule.errors import Fault
from ferrule.frontends.system.dialect.marks import (
    Callee,
    Def,
    Mark,
    intrinsic,
    mark,
)
from ferrule.frontends.system.dialect.simulation import machine
from ferrule.ir.module import Function, Summary

_T = TypeVar("_T")


def native(function: Def) -> Def:
    """Compile `function`. Its parameters and its result need annotations."""
    return mark(function, Mark())


def cold(function: Def) -> Def:
    """As `native`, but never inlined, and the paths that call it are laid out of the way."""
    return mark(function, Mark(cold=True))


def constructor(function: Def) -> Def:
    """As `native`, and run before the program's own constructors if this module is linked."""
    return mark(function, Mark(constructor=True))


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
def foreign(name: str, result: type[_T], *params: Any) -> Callable[..., _T]: ...
@overload
def foreign(name: str, result: Any, *params: Any) -> Callable[..., Any]: ...
def foreign(name: str, result: Any, *params: Any) -> Callable[..., Any]:
    """A function of glibc. Addresses are `int`; a last `...` takes any more ints and floats."""
    return Callee("foreign", name, result, params, lambda *args: machine().call(name, *args))


@overload
def external(name: str, result: type[_T], *params: Any) -> Callable[..., _T]: ...
@overload
def external(name: str, result: Any, *params: Any) -> Callable[..., Any]: ...
def external(name: str, result: Any, *params: Any) -> Callable[..., Any]:
    """A function in Ferrule's convention, known by its symbol: a stub, or another's export."""
    return Callee("external", name, result, params, lambda *args: machine().call(name, *args))


@overload
def indirect(result: type[_T], *params: Any) -> Callable[..., _T]: ...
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
    return int(machine().call("&" + name))


@intrinsic
def symbol(name: str) -> int:
    """The address of something that the linker defines."""
    return int(machine().call("&" + name))


@intrinsic
def thread() -> int:
    """The thread register."""
    return int(machine().call("thread"))


@intrinsic
def return_slot() -> int:
    """Where this function's return address is stored. A function that asks is never inlined."""
    return int(machine().call("return_slot"))


@intrinsic
def poll() -> None:
    """A safepoint."""


@intrinsic
def prefetch(address: int) -> None:
    """Start fetching a cache line. Any address will do."""


@intrinsic
def keep(value: object) -> None:
    """Hold `value` where the collector sees it, up to here."""


@intrinsic
def unreachable() -> NoReturn:
    raise Fault("unreachable")


@intrinsic
def unlikely(condition: bool) -> bool:
    """As the test of an `if`: its body seldom runs."""
    return condition
