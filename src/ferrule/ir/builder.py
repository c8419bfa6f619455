"""Appends instructions to a block. For front ends and passes: it checks nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ferrule.ir import ops, raw, types
from ferrule.ir.module import Function
from ferrule.ir.opcode import Op
from ferrule.ir.types import CAP, I1, I32, I64, PTR, REF, VOID, Type
from ferrule.ir.values import TRUSTED, Access, Block, Call, Edge, Location, Value, const

_NAMED_TYPES = {"i1": I1, "i32": I32, "i64": I64, "ptr": PTR, "cap": CAP, "ref": REF}


class Builder:
    """New instructions go at the end of `block`, and are placed at `loc` in the source."""

    __slots__ = ("block", "function", "loc")

    def __init__(self, function: Function, block: Block) -> None:
        self.function = function
        self.block = block
        self.loc: Location | None = None

    def restart(self, block: Block) -> list[Value]:
        """Empty `block` so that a pass can build it anew, and return what it held."""
        insts, block.insts = block.insts, []
        self.block = block
        return insts

    def emit(self, op: Op, type_: Type, args: list[Value], aux: Any = None) -> Value:
        inst = Value(op, type_, args, aux, self.loc)
        self.block.insts.append(inst)
        return inst

    def emit_many(
        self, op: Op, results: Sequence[Type], args: list[Value], aux: Any = None
    ) -> Value:
        """An instruction whose values are its `results`."""
        inst = self.emit(op, VOID, args, aux)
        inst.results = [Value(ops.RESULT, type_, []) for type_ in results]
        return inst

    def apply(self, op: Op, *args: Value | int) -> Value:
        """A regular instruction whose operands settle its type. Integers become constants."""
        bound = {
            term: arg.type
            for term, arg in zip(op.operands, args, strict=True)
            if isinstance(arg, Value)
        }
        values = [
            arg if isinstance(arg, Value) else const(_type_of(term, bound), arg)
            for term, arg in zip(op.operands, args, strict=True)
        ]
        results = [_type_of(term, bound) for term in op.results]
        if len(results) > 1:
            return self.emit_many(op, results, values)
        return self.emit(op, results[0] if results else VOID, values)

    def offset(self, address: Value, distance: int) -> Value:
        return self.emit(ops.ADD, I64, [address, const(I64, distance)]) if distance else address

    def read(self, type_: Type, address: Value, offset: int = 0, access: Access = TRUSTED) -> Value:
        return self.emit(raw.READ, type_, [self.offset(address, offset)], access)

    def write(self, address: Value, offset: int, value: Value, access: Access = TRUSTED) -> None:
        self.emit(raw.WRITE, VOID, [self.offset(address, offset), value], access)

    def enter(self, callee: Function, *args: Value, convention: str = "ferrule") -> Sequence[Value]:
        """Call a function of the runtime or of glibc, unchecked."""
        call = Call(callee.signature, convention="foreign" if callee.foreign else convention)
        operands = [callee.viewed_as(I64), *args]
        return self.emit_many(raw.ENTER, callee.signature.results, operands, call).results

    def branch(self, target: Block, *args: Value) -> None:
        self.emit(ops.BRANCH, VOID, []).exits = [Edge(target, list(args))]

    def branch2(self, condition: Value, if_true: Edge, if_false: Edge) -> None:
        self.emit(ops.BRANCH2, VOID, [condition]).exits = [if_true, if_false]

    @contextmanager
    def when(self, condition: Value, cold: bool = False) -> Iterator[None]:
        """Run what is built inside only if `condition` holds."""
        then = self.function.add_block(cold or self.block.cold)
        after = self.function.add_block(self.block.cold)
        self.branch2(condition, Edge(then, []), Edge(after, []))
        self.block = then
        yield
        self.branch(after)
        self.block = after


def _type_of(term: str, bound: dict[str, Type]) -> Type:
    if term == "bool(T)":
        compared = bound["T"]
        return types.vector(I1, compared.count) if compared.kind == "vector" else I1
    return bound.get(term) or _NAMED_TYPES[term]
