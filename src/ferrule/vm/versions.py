"""Rewrites a bundle so that a client can replace its functions and make sense of their frames.

Each function gets a global, its *slot*, and every call goes through that. A definition becomes a
function of its own, which a constructor puts in the slot, so frames of older versions carry on and
nothing is ever inlined into them. Until its first definition, a slot holds a function that traps.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from itertools import count
from typing import Final, NamedTuple

from ferrule.ir import common, ops, rules, types
from ferrule.ir.builder import Builder
from ferrule.ir.cfg import redirect_operands
from ferrule.ir.module import Function, Global, Module
from ferrule.ir.opcode import Op
from ferrule.ir.types import PTR, VOID, Signature, Type
from ferrule.ir.values import Access, Call, Location, Value

RESERVED: Final = common.PREFIX[1:]
_RESUMABLE: Final = frozenset((ops.CALL, ops.CCALL, ops.TRAP, ops.WATCHPOINT, ops.SWAPSTACK))
_RELAXED: Final = Access("RELAXED")
_AFTER_CELLS: Final = 1  # a constructor's priority
_numbers = count(1)


class Site(NamedTuple):
    """An instruction at which a frame can be found."""

    name: str | None
    results: tuple[Type, ...]
    kept: tuple[Type, ...]


class Version(NamedTuple):
    function: str
    name: str | None  # None while the function is undefined
    sites: dict[tuple[int, int], Site]  # by line and column


def fresh_name(kind: str) -> str:
    return f"{RESERVED}{kind}.{next(_numbers)}"


class Rewriter:
    """`service` gives the function that stands for an instruction, if the client does its work."""

    def __init__(
        self, module: Module, has_slot: Container[str], service: Callable[[Op], Function | None]
    ) -> None:
        self.has_slot = has_slot
        self.module = module
        self.service = service
        self.versions: dict[str, Version] = {}  # by the name of the symbol

    def run(self) -> None:
        installed = []
        for function in list(self.module.symbols.values()):
            if isinstance(function, Function) and _is_replaceable(function):
                is_new = function.name not in self.has_slot
                if function.blocks or is_new:
                    installed.append((function, self._detach(function)))
                if is_new:
                    self._forward(function)
        for function, version in installed:
            self.versions[version.name] = Version(
                function.name, version.version or None, self._rewrite(version)
            )
        if installed:
            b = self._new_function(fresh_name("install"), types.signature([], []), None)
            for function, version in installed:
                b.emit(ops.STORE, VOID, [self._slot(function), version.value], _RELAXED)
            b.emit(ops.RET, VOID, [])
            self.module.constructors.append((_AFTER_CELLS, b.function))

    def _new_function(self, name: str, signature: Signature, loc: Location | None) -> Builder:
        function = Function(name, signature, types.funcref(signature), "private", loc)
        self.module.symbols[name] = function
        return _begin(function)

    def _slot(self, function: Function) -> Value:
        name = f"{RESERVED}slot.{function.name}"
        if name not in self.module.symbols:
            slot = self.module.symbols[name] = Global(name, 8, 8, types.iref(function.value.type))
            slot.linkage = "private" if function.linkage == "private" else "public"
            slot.data = None if function.name in self.has_slot else b""
        return self.module.symbols[name].value

    def _detach(self, function: Function) -> Function:
        b = self._new_function(fresh_name("version"), function.signature, function.loc)
        version = b.function
        if function.blocks:
            version.blocks, function.blocks = function.blocks, []
            version.version = function.version or function.name
            version.instruction_names = function.instruction_names
        else:
            b.emit_many(ops.TRAP, [], list(b.block.params))
            b.emit(ops.TAILCALL, VOID, [function.value, *b.block.params], Call(function.signature))
        return version

    def _forward(self, function: Function) -> None:
        """What a funcref, or Python, calls."""
        b = _begin(function)
        function.inline = "never"
        code = b.emit(ops.LOAD, function.value.type, [self._slot(function)], _RELAXED)
        b.emit(ops.TAILCALL, VOID, [code, *b.block.params], Call(function.signature))

    def _rewrite(self, version: Function) -> dict[tuple[int, int], Site]:
        sites: dict[tuple[int, int], Site] = {}
        b = Builder(version, version.blocks[0])
        spare_columns = count(1 << 20)
        for block in version.blocks:
            for inst in b.restart(block):
                b.loc = inst.loc
                if service := self.service(inst.op):
                    inst = self._as_call(inst, service)
                elif inst.op in (ops.CALL, ops.TAILCALL) and inst.args[0].op is ops.SYMBOL:
                    callee = inst.args[0].aux
                    if _is_replaceable(callee):
                        inst.args[0] = b.emit(
                            ops.LOAD, callee.value.type, [self._slot(callee)], _RELAXED
                        )
                if inst.op in _RESUMABLE:
                    # A frame's site is known by its position, so no two may share one.
                    inst.loc = inst.loc or Location("<module>", 1, 1, version.version)
                    if inst.loc[1:3] in sites:
                        inst.loc = inst.loc._replace(column=next(spare_columns))
                    sites[inst.loc.line, inst.loc.column] = _site_of(version, inst)
                block.insts.append(inst)
        redirect_operands(version)
        return sites

    def _as_call(self, inst: Value, service: Function) -> Value:
        callee = self.module.symbols.setdefault(service.name, service)
        call = Value(ops.CALL, VOID, [callee.value, *inst.args], Call(service.signature), inst.loc)
        call.results = [Value(ops.RESULT, type_, []) for type_ in service.signature.results]
        if call.results:
            (inst.forward,) = call.results
        return call


def _is_replaceable(function: Function) -> bool:
    return function.value.type.kind == "funcref" and not function.name.startswith(RESERVED)


def _begin(function: Function) -> Builder:
    b = Builder(function, function.add_block())
    b.loc = function.loc
    for type_ in function.signature.params:
        b.block.add_param(type_)
    return b


def _site_of(version: Function, inst: Value) -> Site:
    is_plain_c = inst.op is ops.CCALL and inst.args[0].type is PTR  # which keeps no record
    kept = () if is_plain_c else inst.args[rules.operand_count(inst) :]
    return Site(
        version.instruction_names.get(inst),
        tuple(result.type for result in inst.results),
        tuple(value.type for value in kept),
    )
