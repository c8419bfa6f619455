"""Turns an imported module of system Python into surface IR."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, NoReturn

from ferrule.frontends.system.dialect.marks import UNITS, Mark, marks_of
from ferrule.frontends.system.emitter import Emitter
from ferrule.frontends.system.expressions import RESULT, bind
from ferrule.frontends.system.statements import Body, located, location
from ferrule.frontends.system.symbols import Misuse, Symbols, linkage_of
from ferrule.ir import ops
from ferrule.ir.cfg import put_in_order
from ferrule.ir.module import Module
from ferrule.ir.types import VOID

_FIRST_PRIORITY: Final = 0  # C reserves the priorities up to 100 for the implementation


def translate(unit: str) -> Module:
    """Every function and static that the top level of the module named `unit` made."""
    symbols = Symbols(unit)
    for static in UNITS[unit].statics:
        symbols.static(static)
    for name, source in UNITS[unit].functions.items():
        try:
            _define(symbols, source, next(how for how in marks_of(source) if how.name == name))
        except Misuse as error:
            raise located(source, source.__code__.co_firstlineno, 1, error) from None
    return symbols.module


def _define(symbols: Symbols, source: Callable[..., Any], how: Mark) -> None:
    function, declared = symbols.function(source, how)
    function.linkage = linkage_of(how.name)
    function.system = True
    function.checks_stack = False
    if how.cold:
        function.inline = "never"
    if how.constructor:
        symbols.module.constructors.append((_FIRST_PRIORITY, function))

    emitter = Emitter(function, symbols)
    function.loc = emitter.loc = location(source, source.__code__.co_firstlineno, 1)
    params = [emitter.block.add_param(type_) for type_ in function.signature.params]
    args = tuple(map(emitter.to_operand, params, declared.params))
    for path in Body(emitter, source, bind(source, args, {})).run():
        emitter.block = path.block
        if declared.result is NoReturn:
            raise Misuse(f"{source.__name__} can return")
        result = path.variables[RESULT]
        results = result if isinstance(declared.result, tuple) else (result,)
        wanted = function.signature.results
        if wanted and (not isinstance(results, tuple) or len(results) != len(wanted)):
            raise Misuse(f"{source.__name__} must return {len(wanted)} values")
        emitter.emit(ops.RET, VOID, list(map(emitter.to_type, results, wanted)))
    put_in_order(function)
