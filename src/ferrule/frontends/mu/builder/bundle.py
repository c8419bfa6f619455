"""A bundle under construction: its types, cells and functions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ferrule.errors import BuildError, CompileError
from ferrule.frontends.mu.builder.control import FunctionBuilder
from ferrule.frontends.mu.builder.cursor import TypeLike
from ferrule.frontends.mu.parser import parse
from ferrule.frontends.mu.scope import SIMPLE_TYPES, Scope
from ferrule.frontends.mu.tokens import Abandoned, Tokens
from ferrule.ir import types
from ferrule.ir.module import Function, Global, Module, Symbol
from ferrule.ir.printer import print_module
from ferrule.ir.types import Type
from ferrule.ir.values import Value
from ferrule.ir.verifier import Verifier


class Bundle:
    """`module` is always well formed: a definition that is refused is left out.

    Give it `vm.declarations()` to build on what a VM has loaded.
    """

    def __init__(self, module: Module | None = None) -> None:
        self.module = module or Module()
        self._types: dict[TypeLike, Type] = {}

    def __str__(self) -> str:
        return print_module(self.module)

    def __repr__(self) -> str:
        return f"<bundle of {len(self.module.symbols)} symbols>"

    def __getitem__(self, name: str) -> Symbol | Value:
        """A function, a cell or a constant."""
        name = name.removeprefix("@")
        found = self.module.symbols.get(name) or self.module.constants.get(name)
        if found is None:
            raise BuildError(f"@{name} is not defined")
        return found

    def define(self, text: str) -> None:
        """Add definitions written as text. That is the way to make a recursive type."""
        parse(text, "<text>", self.module)

    def type(self, type_: TypeLike) -> Type:
        """A type from its text, such as "ref<@Node>"."""
        if isinstance(type_, str) and type_ in SIMPLE_TYPES:
            return SIMPLE_TYPES[type_]
        if type_ not in self._types:
            if isinstance(type_, Type):
                verifier = Verifier(self.module.symbols)
                verifier.check_type(type_, None)
                found, problems = type_, verifier.problems
            else:
                tokens = Tokens(type_, "<type>")
                found, problems = types.VOID, tokens.problems
                with suppress(Abandoned):
                    found = Scope(tokens, self.module).type()
                    tokens.expect("")
            if problems:
                raise BuildError(f"{type_}: {problems[0].message}")
            self._types[type_] = found
        return self._types[type_]

    def cell(self, name: str, type_: TypeLike) -> Global:
        """A global cell. As an operand it is an iref."""
        held = self.type(type_)
        cell = Global(name.removeprefix("@"), held.size, held.align, types.iref(held))
        self._add(cell)
        return cell

    def declare(
        self, name: str, params: Sequence[TypeLike], results: Sequence[TypeLike] = ()
    ) -> Function:
        """A function that is built later, or loaded by another bundle."""
        signature = types.signature(map(self.type, params), map(self.type, results))
        function = Function(name.removeprefix("@"), signature, types.funcref(signature))
        known = self.module.symbols.get(function.name)
        if isinstance(known, Function) and known.value.type is function.value.type:
            return known
        self._add(function)
        return function

    @contextmanager
    def function(
        self, name: str, params: Sequence[TypeLike], results: Sequence[TypeLike] = ()
    ) -> Iterator[FunctionBuilder]:
        """Build a function's body. The builder's `function` is there to be called at once."""
        count = len(self.module.symbols)
        function = self.declare(name, params, results)
        is_new = len(self.module.symbols) > count
        if function.blocks:
            raise BuildError(f"{function} is already defined")
        try:
            builder = FunctionBuilder(function, self.type)
            yield builder
            builder.finish()
            self._verify(function)
        except BaseException:
            function.blocks = []
            # It stays declared if something defined since may refer to it.
            if is_new and len(self.module.symbols) == count + 1:
                del self.module.symbols[function.name]
            raise

    def _add(self, symbol: Symbol) -> None:
        module = self.module
        if any(symbol.name in names for names in (module.symbols, module.types, module.constants)):
            raise BuildError(f"{symbol} is already defined as something else")
        try:
            self._verify(symbol)
        except CompileError as error:
            raise BuildError(f"{symbol}: {error.diagnostics[0].message}") from None
        module.symbols[symbol.name] = symbol

    def _verify(self, symbol: Symbol) -> None:
        verifier = Verifier(self.module.symbols)
        verifier.check_symbol(symbol)
        if verifier.problems:
            raise CompileError(*verifier.problems)
