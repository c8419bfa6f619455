"""The IR symbols of one unit: its own, and those it refers to."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, get_args, get_origin

from ferrule import abi
from ferrule.frontends.system.dialect.marks import Callee, Mark, Static, scalar_of, static_at
from ferrule.ir import types
from ferrule.ir.module import Function, Global, Module, StoredPointer
from ferrule.ir.types import Signature


class Misuse(Exception):
    """The source is outside the subset. Whoever knows the place makes it a CompileError."""


class Prototype(NamedTuple):
    """A function's annotations. `result` is one, a tuple of them, None or NoReturn."""

    params: tuple[Any, ...]
    result: Any

    @property
    def results(self) -> tuple[Any, ...]:
        if self.result is None or self.result is NoReturn:
            return ()
        return self.result if isinstance(self.result, tuple) else (self.result,)

    def signature(self, variadic: bool = False) -> Signature:
        try:
            params = [scalar_of(kind).type for kind in self.params]
            return types.signature(params, [scalar_of(k).type for k in self.results], variadic)
        except TypeError as error:
            raise Misuse(str(error)) from None


def prototype(params: Any, result: Any) -> Prototype:
    if get_origin(result) is tuple:
        result = get_args(result)
    return Prototype(tuple(params), tuple(result) if isinstance(result, list) else result)


def prototype_of(function: Callable[..., Any], how: Mark) -> Prototype:
    if how.signature:
        return prototype(*how.signature)
    hints = inspect.get_annotations(function, eval_str=True)
    code = function.__code__
    names = [*code.co_varnames[: code.co_argcount], "return"]
    if names[0] == "self":
        hints["self"] = function.__globals__.get(function.__qualname__.split(".")[0])
    for name in names:
        if name not in hints:
            raise Misuse(f"`{name}` of {function.__name__} needs an annotation")
    return prototype([hints[name] for name in names[:-1]], hints["return"])


def linkage_of(name: str) -> str:
    return "public" if name.startswith(abi.RUNTIME_PREFIX) else "weak"


class Symbols:
    def __init__(self, unit: str) -> None:
        self.unit = unit
        self.module = Module()
        self._functions: dict[str, tuple[Function, Prototype]] = {}
        self._texts: dict[bytes, Global] = {}
        # Apart from the module's, since a wrapper has the name of what it wraps.
        self._foreign: dict[str, Function] = {}

    def function(self, source: Callable[..., Any], how: Mark) -> tuple[Function, Prototype]:
        if how.name not in self._functions:
            declared = prototype_of(source, how)
            signature = how.entry.signature if how.entry else declared.signature(how.variadic)
            if len(signature.members) != len(declared.params) + len(declared.results):
                raise Misuse(f"{how.name} must have the signature {signature}")
            function = Function(how.name, signature)
            function.summary = how.summary
            if declared.result is NoReturn:
                function.summary = how.summary._replace(returns=False)
            self.module.symbols[how.name] = function
            self._functions[how.name] = function, declared
        return self._functions[how.name]

    def callee(self, callee: Callee) -> Function:
        known: dict[str, Any] = self._foreign if callee.kind == "foreign" else self.module.symbols
        if callee.name not in known:
            fixed = [kind for kind in callee.params if kind is not ...]
            function = Function(callee.name, prototype(fixed, callee.result).signature())
            function.foreign = callee.kind == "foreign"
            known[callee.name] = function
        found: Function = known[callee.name]
        return found

    def declared(self, name: str, foreign: bool = False) -> Global:
        variable = Global(name, 0, 1)
        variable.data = None
        variable.foreign = foreign
        found = variable if foreign else self.module.symbols.setdefault(name, variable)
        if not isinstance(found, Global):
            raise Misuse(f"{name} is a function")
        return found

    def static(self, static: Static) -> Global:
        is_new = static.name not in self.module.symbols
        variable = self.declared(static.name)
        if is_new and static.unit == self.unit:
            variable.size, variable.align, variable.data = static.size, 16, static.data
            variable.read_only = static.read_only
            variable.linkage = linkage_of(static.name)
            for offset, address in static.pointers:
                if target := static_at(address):
                    addend = address - target.address
                    variable.pointers.append(StoredPointer(offset, self.static(target), addend))
        return variable

    def text(self, data: bytes) -> Global:
        if data not in self._texts:
            name = f"{abi.RUNTIME_PREFIX}text#{len(self._texts)}"
            variable = self._texts[data] = Global(name, len(data) + 1, 1, linkage="private")
            variable.data, variable.read_only = data, True
            self.module.symbols[name] = variable
        return self._texts[data]
