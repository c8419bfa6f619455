"""Passes Mu's structs to and from C as System V does, in the form that the C front end gives it.

A struct of up to 16 bytes travels as its eightbytes. A whole one of integers is a pointer, so that
any capability in it goes along. Any other struct travels in memory, which the callee copies.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Final

from ferrule.ir import ops, types
from ferrule.ir.module import Function, Module
from ferrule.ir.types import DOUBLE, FLOAT, I64, LONG_DOUBLE, PTR, VOID, Signature, Type
from ferrule.ir.values import PLAIN, Call, Edge, Local, Value, const, current
from ferrule.lower.aggregates import scalars_of
from ferrule.lower.sweep import Sweep

_BY_VALUE: Final = ("struct", "array")
_INTEGER_REGISTERS: Final = 6
_FLOAT_REGISTERS: Final = 8

# The offset and type of each piece in which a value travels. None stands for memory.
Pieces = Sequence[tuple[int, Type]] | None


def _pieces(type_: Type) -> Pieces:
    if type_.kind not in _BY_VALUE:
        return [(0, type_)]
    if type_.size > 16 or any(scalar is LONG_DOUBLE for _, scalar in scalars_of(type_)):
        return None
    pieces = []
    for start in range(0, type_.size, 8):
        inside = [(at, t) for at, t in scalars_of(type_) if at < start + 8 and start < at + t.size]
        if inside and all(scalar in (FLOAT, DOUBLE) for _, scalar in inside):
            pieces += inside
        else:
            size = min(8, type_.size - start)
            pieces.append((start, PTR if size == 8 else types.integer(8 * size)))
    return pieces


class Convention:
    """How each parameter and result of a signature travels, and so the signature that C sees."""

    def __init__(self, of: Signature) -> None:
        self.results = [_pieces(result) for result in of.results]
        self.params: list[Pieces] = []
        integers = _INTEGER_REGISTERS - self.results.count(None)
        floats = _FLOAT_REGISTERS
        for param in of.params:
            pieces = _pieces(param)
            words = {offset // 8: type_ in (FLOAT, DOUBLE) for offset, type_ in pieces or ()}
            needed = sum(words.values())
            if param.kind in _BY_VALUE and (needed > floats or len(words) - needed > integers):
                pieces = None
            else:
                integers, floats = max(integers - len(words) + needed, 0), max(floats - needed, 0)
            self.params.append(pieces)
        params = [PTR] * self.results.count(None)
        params += [type_ for pieces in self.params for _, type_ in pieces or [(0, PTR)]]
        results = [type_ for pieces in self.results for _, type_ in pieces or ()]
        self.signature = types.signature(params, results, of.kind == "variadic")


def passes_structs(signature: Signature) -> bool:
    return any(type_.kind in _BY_VALUE for type_ in signature.members)


class ByValue(Sweep):
    """Rewrites calls through pointers and, in a function of C's kind, its entry and its returns."""

    def __init__(self, function: Function, module: Module) -> None:
        super().__init__(function, module)
        self._results: Sequence[Pieces] | None = None
        self._places: list[Value] = []

    def adopt(self, convention: Convention) -> None:
        """Make the function take and return its own values as C does."""
        entry = self.function.blocks[0]
        body, wholes = self.restart(entry), entry.params
        entry.params = []
        params = iter([entry.add_param(type_) for type_ in convention.signature.params])
        self._results = convention.results
        self._places = [next(params) for pieces in convention.results if pieces is None]
        self.loc = self.function.loc
        for whole, pieces in zip(wholes, convention.params, strict=True):
            whole.forward = self.put_together(whole.type, pieces, params)
        entry.insts += body
        self.run()

    def visit(self, inst: Value) -> None:
        is_call = inst.op in (ops.CCALL, ops.TAILCALL) and types.is_pointer(inst.args[0].type)
        if inst.op is ops.TAILCALL and (
            self._results is not None or (is_call and passes_structs(inst.aux.signature))
        ):
            # What is passed may lie in this frame, and what comes back must be rearranged.
            inst.op = ops.CCALL if is_call else ops.CALL
            inst.results = [Value(ops.RESULT, type_, []) for type_ in inst.aux.signature.results]
            self.visit(inst)
            self.visit(Value(ops.RET, VOID, list(map(current, inst.results)), None, inst.loc))
        elif is_call and passes_structs(inst.aux.signature):
            self._call(inst)
        else:
            if inst.op is ops.RET and self._results is not None:
                inst.args = self._returned(inst.args, self._results)
            self.block.insts.append(inst)

    def _returned(self, values: Sequence[Value], results: Sequence[Pieces]) -> list[Value]:
        places, returned = iter(self._places), []
        for value, pieces in zip(values, results, strict=True):
            if pieces is None:
                self.emit(ops.STORE, VOID, [next(places), value], PLAIN)
            else:
                returned += self.taken_apart(value, pieces)
        return returned

    def _call(self, inst: Value) -> None:
        how: Call = inst.aux
        convention, count = Convention(how.signature), how.signature.count
        callee, *operands = inst.args
        results = list(zip(inst.results, convention.results, strict=True))
        places = [self.local(result.type, escapes=True) for result, pieces in results if not pieces]
        args = [callee, *places]
        for value, pieces in zip(operands, convention.params, strict=False):
            args += self.taken_apart(value, pieces)
        made = how._replace(signature=convention.signature)
        call = self.emit_many(inst.op, convention.signature.results, args + operands[count:], made)
        if inst.exits:
            call.exits = [Edge(self.new_block(), []), inst.exits[1]]
            self.block = call.exits[0].target
        in_memory, in_registers = iter(places), iter(call.results)
        for result, pieces in results:
            result.forward = self.put_together(
                result.type, pieces, in_registers if pieces else in_memory
            )
        if inst.exits:
            normal = inst.exits[0]
            self.branch(normal.target, *map(current, normal.args))

    def local(self, type_: Type, escapes: bool = False) -> Value:
        return self.emit(ops.LOCAL, PTR, [], Local(type_.size, type_.align, escapes=escapes))

    def _at(self, local: Value, offset: int) -> Value:
        return self.emit(ops.PTRADD, PTR, [local, const(I64, offset)])

    def taken_apart(self, value: Value, pieces: Pieces) -> list[Value]:
        if value.type.kind not in _BY_VALUE:
            return [value]
        local = self.local(value.type, escapes=pieces is None)
        self.emit(ops.STORE, VOID, [local, value], PLAIN)
        if pieces is None:
            return [local]
        return [self.emit(ops.LOAD, type_, [self._at(local, at)], PLAIN) for at, type_ in pieces]

    def put_together(self, type_: Type, pieces: Pieces, values: Iterator[Value]) -> Value:
        if type_.kind not in _BY_VALUE:
            return next(values)
        local = next(values) if pieces is None else self.local(type_)
        for offset, _ in pieces or ():
            self.emit(ops.STORE, VOID, [self._at(local, offset), next(values)], PLAIN)
        return self.emit(ops.LOAD, type_, [local], PLAIN)
