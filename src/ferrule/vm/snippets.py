"""Small Mu functions that do a client's work for it, compiled when first needed for some types.

Whatever Python does to Mu's memory therefore goes through the checks that Mu's own code does.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ferrule.frontends.mu.parser import parse
from ferrule.ir import ops, types
from ferrule.ir.builder import Builder
from ferrule.ir.module import Exposed, Function, Module, Symbol
from ferrule.ir.types import I1, REF, Signature, Type
from ferrule.vm.versions import fresh_name


def box_of(values: Sequence[Type]) -> Type:
    """An object that carries values between Mu and Python, or else says what to throw."""
    return types.struct([I1, REF, *values])


def _fields(first: int, count: int) -> list[tuple[int, int]]:
    return list(enumerate(range(2 + first, 2 + first + count)))


def _storing(first: int, count: int, typed_from: int) -> str:
    """Text that puts `%0` and so on in the box `%cell`, which is a `@T0`."""
    return "".join(
        f"%f{field} = GETFIELDIREF <@T0 {field}> %cell\nSTORE <@T{typed_from + n}> %f{field} %{n}\n"
        for n, field in _fields(first, count)
    )


def _returning(first: int, count: int, typed_from: int) -> str:
    loads = (
        f"%g{field} = GETFIELDIREF <@T0 {field}> %cell\n"
        f"%r{n} = LOAD <@T{typed_from + n}> %g{field}\n"
        for n, field in _fields(first, count)
    )
    return "".join(loads) + f"RET ({' '.join(f'%r{n}' for n in range(count))})\n"


def _opening(box: str) -> str:
    return f"%box = REFCAST <ref<void> ref<@T0>> {box}\n%cell = GETIREF <@T0> %box\n"


_NEW_BOX = """%box = NEW <@T0>
%cell = GETIREF <@T0> %box
%any = REFCAST <ref<@T0> ref<void>> %box
"""


def function_of(name: str, signature: Signature, body: str, named: Sequence[Type]) -> Module:
    """`body` calls its parameters `%0` and so on, and the `named` types `@T0` and so on."""
    module = Module()
    module.types = {f"T{n}": type_ for n, type_ in enumerate(named)}
    module.types |= {f"P{n}": type_ for n, type_ in enumerate(signature.params)}
    module.types["S"] = signature
    params = " ".join(f"<@P{n}> %{n}" for n in range(signature.count))
    text = f".funcdef @uvm.self <@S> {{\n%entry({params}):\n{body}\n}}"
    if "@uvm.ask_client" in body:
        text += "\n.funcdecl @uvm.ask_client <(i32 ref<void>) -> ()>"
    parse(text, "<client>", module)
    module.types.clear()
    function = module.symbols[name] = module.symbols.pop("uvm.self")
    function.name = name
    return module


def asking(name: str, signature: Signature, service: int) -> Module:
    """A function that boxes its arguments, has the client serve it, and unboxes the results."""
    count = signature.count
    body = f"""{_NEW_BOX}{_storing(0, count, 1)}
        CALL <(i32 ref<void>) -> ()> @uvm.ask_client ({service} %any)
        %flag = GETFIELDIREF <@T0 0> %cell
        %throws = LOAD <i1> %flag
        BRANCH2 %throws %throw() %return()
      %throw():
        %place = GETFIELDIREF <@T0 1> %cell
        %exception = LOAD <ref<void>> %place
        THROW %exception
      %return():
        {_returning(count, len(signature.results), 1 + count)}"""
    return function_of(name, signature, body, [box_of(signature.members), *signature.members])


class Snippets:
    """`install` compiles a module, and gives its function of that name as Python calls it."""

    def __init__(self, install: Callable[[Module, str], Callable[..., Any]]) -> None:
        self._install = install
        self._made: dict[tuple[str, Signature, tuple[Type, ...]], Callable[..., Any]] = {}

    def get(
        self, params: Sequence[Type], results: Sequence[Type], body: str, *named: Type
    ) -> Callable[..., Any]:
        key = body, types.signature(params, results), named
        if key not in self._made:
            name = fresh_name("snippet")
            self._made[key] = self._install(function_of(name, key[1], body, named), name)
        return self._made[key]

    def instruction(self, params: Sequence[Type], result: Type, text: str, *named: Type) -> Any:
        return self.get(params, [result], f"%result = {text}\nRET %result", *named)

    def arguments(self, of: Signature) -> Callable[..., Any]:
        """From the box that `asking` made."""
        body = _opening("%0") + _returning(0, of.count, 1)
        return self.get([REF], of.params, body, box_of(of.members), *of.params)

    def results(self, of: Signature) -> Callable[..., Any]:
        """Takes the results, and then the box to put them in."""
        count = len(of.results)
        body = f"{_opening(f'%{count}')}{_storing(of.count, count, 1)}RET ()"
        return self.get([*of.results, REF], [], body, box_of(of.members), *of.results)

    def throwing(self, of: Signature) -> Callable[..., Any]:
        body = f"""{_opening("%1")}
            %flag = GETFIELDIREF <@T0 0> %cell
            STORE <i1> %flag 1
            %place = GETFIELDIREF <@T0 1> %cell
            STORE <ref<void>> %place %0
            RET ()"""
        return self.get([REF, REF], [], body, box_of(of.members))

    def packing(self, values: Sequence[Type]) -> Callable[..., Any]:
        body = f"{_NEW_BOX}{_storing(0, len(values), 1)}RET %any"
        return self.get(values, [REF], body, box_of(values), *values)


def unpacking(name: str, values: Sequence[Type]) -> Module:
    """A function that returns what `Snippets.packing` boxed."""
    body = _opening("%0") + _returning(0, len(values), 1)
    return function_of(name, types.signature([REF], values), body, [box_of(values), *values])


def constant(name: str, symbol: Symbol) -> Module:
    """A function that returns a declared symbol."""
    signature = types.signature([], [symbol.value.type])
    function = Function(name, signature, types.funcref(signature))
    Builder(function, function.add_block()).emit(ops.RET, types.VOID, [symbol.value])
    module = Module()
    needed = (symbol.function,) if isinstance(symbol, Exposed) else ()
    module.symbols = {each.name: each for each in (*needed, symbol, function)}
    return module
