"""Passes Mu's structs to and from C as System V does, in the form that the C front end gives it.

A struct of up to 16 bytes travels as its eightbytes. A whole one of integers is a pointer, so that
any capability in it goes along. Any other struct travels in memory, which the callee copies.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Final

from ferrule.ir import ops, types
from ferrule.ir.types import DOUBLE, FLOAT, I64, LONG_DOUBLE, PTR, VOID, Signature, Type
from ferrule.ir.values import PLAIN, Call, Edge, Local, Value, const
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


class ByValue(Sweep):
    def visit(self, inst: Value) -> None:
        if inst.op is not ops.CCALL or all(
            t.kind not in _BY_VALUE for t in inst.aux.signature.members
        ):
            self.block.insts.append(inst)
            return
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
            self.branch(normal.target, *(arg.forward or arg for arg in normal.args))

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
