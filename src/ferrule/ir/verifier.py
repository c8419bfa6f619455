"""Decides whether a module is well formed. The safety promise covers every module that is.

This file checks types, constants and symbols; `verifier_body` checks instructions. Unless the
module is `privileged`, they refuse whatever the rest of the compiler takes on trust: raw
instructions, the capability type, the runtime's names and the findings of analyses.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final

from ferrule import abi
from ferrule.errors import CompileError, Diagnostic
from ferrule.ir import ops, rules, types
from ferrule.ir.module import Exposed, Function, Global, Module, Symbol
from ferrule.ir.rules import IllTyped
from ferrule.ir.types import CAP, PTR, Type, is_pointer
from ferrule.ir.values import Location, Value
from ferrule.ir.verifier_body import BodyVerifier, require_extent

MAX_GLOBAL_SIZE: Final = 1 << 30
_LINKAGES: Final = ("public", "private", "weak", "common")
_NO_SIGNATURE: Final = types.signature((), ())


def verify(module: Module, privileged: bool = False) -> None:
    """Raise a CompileError that lists everything wrong with `module`."""
    verifier = Verifier(module.symbols, privileged)
    for symbol in module.symbols.values():
        verifier.check_symbol(symbol)
    for name, (target, _) in module.aliases.items():
        verifier.check_alias(name, target, target.loc)
    for _, function in (*module.constructors, *module.destructors):
        verifier.check_constructor(function, function.loc)
    if verifier.problems:
        raise CompileError(*verifier.problems)


class Verifier:
    """Collects `problems`. A type or a constant is checked once, however often it is used."""

    def __init__(self, symbols: Mapping[str, Symbol], privileged: bool = False) -> None:
        self.symbols = symbols
        self.privileged = privileged
        self.problems: list[Diagnostic] = []
        self.checked: set[Type | Value] = set()

    def report(self, loc: Location | None, message: object) -> None:
        file, line, column = loc[:3] if loc else ("<module>", 0, 0)
        self.problems.append(Diagnostic(file, line, column, str(message)))

    def check_constructor_of(self, type_: Type, loc: Location | None) -> None:
        """Check a type without its members."""
        self.checked.add(type_)
        try:
            if type_ is CAP and not self.privileged:
                raise IllTyped("only the runtime may use the capability type")
            rules.require_well_formed(type_)
        except IllTyped as problem:
            self.report(loc, problem)

    def check_type(self, type_: Type, loc: Location | None) -> None:
        pending = [type_]
        while pending:
            type_ = pending.pop()
            if type_ not in self.checked:
                self.check_constructor_of(type_, loc)
                pending += type_.members

    def check_constant(self, constant: Value, loc: Location | None) -> None:
        """Check a constant or a symbol that stands as an operand."""
        pending = [constant]
        while pending:
            constant = pending.pop()
            if constant not in self.checked:
                self.checked.add(constant)
                self.check_type(constant.type, loc)
                try:
                    pending += self._parts_of(constant)
                except IllTyped as problem:
                    self.report(loc, problem)

    def _parts_of(self, constant: Value) -> tuple[Value, ...]:
        type_, aux = constant.type, constant.aux
        if constant.op is ops.SYMBOL:
            self._require_known(aux)
            own = aux.value.type
            if not (type_ is own or (is_pointer(type_) and is_pointer(own)) or self.privileged):
                raise IllTyped(f"expected {own}, the type of {aux}, found {type_}")
            return ()
        if constant.op is not ops.CONST:
            raise IllTyped("expected a constant, found a variable")
        rules.require(type_, "value")
        if type_.kind in types.AGGREGATES:
            if not isinstance(aux, tuple) or [part.type for part in aux] != types.parts(type_):
                raise IllTyped(f"expected a constant for each member of {type_}")
            return aux
        limit = 1 if type_.kind in types.MANAGED else 1 << (type_.count or 64)
        if not isinstance(aux, int) or not 0 <= aux < limit:
            raise IllTyped(f"expected a constant of type {type_}, found {aux!r}")
        return ()

    def _require_known(self, symbol: Symbol) -> None:
        if not self.privileged and self.symbols.get(symbol.name) is not symbol:
            raise IllTyped(f"{symbol} is not declared in this module")

    def _require_native(self, symbol: Symbol) -> None:
        self._require_known(symbol)
        if not is_pointer(symbol.value.type):
            raise IllTyped(f"expected native data or a native function, found {symbol}")

    def _require_allowed(self, name: str) -> None:
        if name.startswith(abi.RUNTIME_PREFIX) and not self.privileged:
            raise IllTyped(f"only the runtime's names may start with {abi.RUNTIME_PREFIX!r}")
        if not name or "\0" in name:
            raise IllTyped("expected a name that is not empty and holds no NUL")

    def check_alias(self, name: str, target: Symbol, loc: Location | None) -> None:
        try:
            self._require_allowed(name)
            self._require_native(target)
        except IllTyped as problem:
            self.report(loc, problem)

    def check_constructor(self, function: Function, loc: Location | None) -> None:
        if function.signature is not _NO_SIGNATURE and not is_pointer(function.value.type):
            self.report(loc, f"expected {_NO_SIGNATURE} as the signature of {function}")

    def check_symbol(self, symbol: Symbol, body: bool = True) -> None:
        self.check_type(symbol.value.type, symbol.loc)
        try:
            self._require_allowed(symbol.name)
            rules.require_one_of(symbol.linkage, _LINKAGES)
            if isinstance(symbol, Function):
                self._check_function(symbol)
            elif isinstance(symbol, Global):
                self._check_global(symbol)
            elif isinstance(symbol, Exposed):
                self._require_known(symbol.function)
                rules.require(symbol.function.value.type, "reference")
        except IllTyped as problem:
            self.report(symbol.loc, problem)
        if body and isinstance(symbol, Function) and symbol.blocks:
            BodyVerifier(self, symbol).run()

    def _check_function(self, function: Function) -> None:
        self.check_type(function.signature, function.loc)
        is_trusted = function.system or function.foreign or not function.checks_stack
        if is_trusted and not self.privileged:
            raise IllTyped(f"only the runtime may leave {function} unchecked")
        callee = function.value.type
        op = ops.CCALL if is_pointer(callee) else ops.CALL
        if rules.call_typing(op, callee, function.signature).operands[0] is not callee:
            raise IllTyped(f"expected a funcref or a pointer as the type of {function}")

    def _check_global(self, cell: Global) -> None:
        type_ = cell.value.type
        if cell.foreign and not self.privileged:
            raise IllTyped(f"only the runtime may leave {cell} unchecked")
        if type_.kind == "iref":
            (held,) = type_.members
            rules.require(held, "fixed")
            if cell.pointers or any(cell.data or b"") or cell.size < held.size:
                raise IllTyped(f"expected {cell} to be a zeroed cell of {held}")
        elif type_ is not PTR:
            raise IllTyped(f"expected an iref or a pointer as the type of {cell}")
        require_extent(cell.size, cell.align, MAX_GLOBAL_SIZE)
        if len(cell.data or b"") > cell.size:
            raise IllTyped(f"expected at most {cell.size} bytes of data in {cell}")
        for offset, target, _ in cell.pointers:
            self._require_native(target)
            if cell.data is None or not 0 <= offset <= cell.size - PTR.size:
                raise IllTyped(f"expected the pointer at offset {offset} to lie within {cell}")
