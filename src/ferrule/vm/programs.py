"""Whole programs: as executables, and in the interpreter.

A program starts at C's `main`, or at a Mu entry that takes numbers from the command line and prints
each of its results on a line.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Final

from ferrule import abi
from ferrule.errors import FerruleError, LinkError
from ferrule.ir import ops, types
from ferrule.ir.builder import Builder
from ferrule.ir.module import Function, Global, Module
from ferrule.ir.types import I32, I64, PTR, VOID, Type
from ferrule.ir.values import PLAIN, Call, Local, Value, const
from ferrule.vm.compiling import Inputs

_NUMBERS: Final = ("int", "float", "double")
_WRAPPER: Final = abi.RUNTIME_PREFIX + "main"


class UsageError(FerruleError):
    """A program's arguments do not fit its entry."""


def executable(inputs: Inputs, entry: str = "main", debug: bool = False) -> bytes:
    from ferrule.link.executable import link_executable
    from ferrule.runtime.build import find

    main = entry.removeprefix("@")
    module = inputs.module({main})
    objects, members = inputs.built()
    polls = True
    if not (objects or members or inputs.of_kind("mu")):
        from ferrule.frontends.c.driver import can_be_interrupted

        polls = can_be_interrupted(module)
    numeric = _numeric_entry(module, main)
    if numeric:
        main = _wrap(module, numeric)
    objects.insert(0, inputs.compile(module, polls))
    return link_executable(objects, find, members, debug, main=main, recompile=inputs.recompile)


def interpret(inputs: Inputs, entry: str, arguments: Sequence[str]) -> int:
    """Run a program in the interpreter, and give its exit status."""
    from ferrule.formal.interpreter import Machine, run_main

    if inputs.of_kind("built"):
        raise FerruleError(f"{inputs.of_kind('built')[0]}: only source can be interpreted")
    name = entry.removeprefix("@")
    module = inputs.module({name})
    function = _numeric_entry(module, name)
    if function is None:
        return run_main(module, [inputs.paths[0], *arguments])
    params = function.signature.params
    if len(arguments) != len(params):
        count = f"{len(params)} argument{'s' * (len(params) != 1)}"
        raise UsageError(f"{function} takes {count}, not {len(arguments)}")
    for result in Machine(module).call(name, *map(_parse, params, arguments)):
        print(result)
    return 0


def _numeric_entry(module: Module, name: str) -> Function | None:
    """The entry, unless it is C's `main` or has that signature."""
    function = module.symbols.get(name)
    if not isinstance(function, Function) or not function.is_defined:
        if name == "main" and not any(f.value.type is not PTR for f in module.functions):
            return None  # it may be in an object
        raise LinkError(f"no function is defined as @{name}; choose the entry with --entry")
    signature = function.signature
    kinds = [type_.kind for type_ in signature.members]
    takes_words = "uptr" in kinds[: signature.count] and set(kinds) <= {"int", "uptr"}
    if name == "main" and (function.value.type is PTR or takes_words):
        return None
    for type_ in signature.members:
        if type_.kind not in _NUMBERS:
            raise FerruleError(
                f"an entry takes and returns only numbers, but {function} has {type_}"
            )
    return function


def _parse(type_: Type, word: str) -> int | float:
    if type_.kind != "int":
        try:
            return float.fromhex(word) if "x" in word.lower() else float(word)
        except ValueError:
            raise UsageError(f"'{word}' is not a number") from None
    if re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|[0-9]{1,4000})", word):
        number = int(word, 16 if "x" in word.lower() else 10)
        if -(1 << type_.count - 1) <= number < 1 << type_.count:
            return number
    raise UsageError(f"'{word}' is not an {type_}")


def _wrap(module: Module, entry: Function) -> str:
    """Add a C `main` that calls `entry`, and give its name."""
    main = module.symbols[_WRAPPER] = Function(_WRAPPER, types.signature([I32, PTR], [I32]))
    b = Builder(main, main.add_block())
    count, words = b.block.add_param(I32), b.block.add_param(PTR)
    name = Global(_WRAPPER + ".name", len(entry.name.encode()) + 1, 1, linkage="private")
    name.data, name.read_only = entry.name.encode(), True
    module.symbols[name.name] = name

    def ask(service: str, *args: Value) -> None:
        signature = types.signature([arg.type for arg in args], [])
        callee = Function(f"{abi.RUNTIME_PREFIX}entry_{service}", signature)
        declared = module.symbols.setdefault(callee.name, callee)
        b.emit_many(ops.CCALL, [], [declared.value, *args], Call(signature))

    def width(type_: Type) -> Value:
        return const(I64, type_.count if type_.kind == "int" else -type_.count)

    def cell(type_: Type) -> Value:
        return b.emit(ops.LOCAL, PTR, [], Local(type_.size, 16))

    entry.inline = "never"  # reports leave out the runtime's frames
    signature = entry.signature
    ask("expect", count, const(I64, signature.count), name.value)
    arguments = []
    for position, type_ in enumerate(signature.params, 1):
        ask("read", words, const(I64, position), width(type_), place := cell(type_))
        arguments.append(b.emit(ops.LOAD, type_, [place], PLAIN))
    op = ops.CCALL if entry.value.type is PTR else ops.CALL
    call = b.emit_many(op, signature.results, [entry.value, *arguments], Call(signature))
    for result in call.results:
        b.emit(ops.STORE, VOID, [place := cell(result.type), result], PLAIN)
        ask("print", place, width(result.type))
    ask("finish")
    b.emit(ops.RET, VOID, [const(I32, 0)])
    return _WRAPPER
