"""The state of reading one function: its values by name, and how text becomes an operand."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Final, Protocol

from ferrule.frontends.c.layout import ZEROS, Layout, literal_bits
from ferrule.frontends.c.syntax import (
    fold_expression,
    split_operands,
    split_type,
    without_attributes,
)
from ferrule.frontends.c.unit import Entity, Unit
from ferrule.ir import ops
from ferrule.ir.builder import Builder
from ferrule.ir.module import Function, Symbol
from ferrule.ir.opcode import Op
from ferrule.ir.types import I64, PTR, VOID, Signature, Type, signature
from ferrule.ir.values import PLAIN, Call, Local, Value, const

NULL: Final = const(PTR, 0)

_FLAGS = re.compile(
    r"(?:(?:nsw|nuw|nusw|inbounds|exact|disjoint|nneg|samesign|fast|nnan|ninf|nsz|arcp|contract"
    r"|afn|reassoc) )*"
)

# Translates one instruction, given the text after its opcode, and returns its value if it has one.
Handler = Callable[["Body", str], Value | None]


class Symbols(Protocol):
    """What a body needs of the program around it."""

    def resolve(self, unit: Unit, spelling: str) -> Symbol: ...
    def callee(self, unit: Unit, spelling: str, called_as: Signature) -> Symbol: ...
    def external(self, name: str, called_as: Signature) -> Symbol: ...
    def defines(self, name: str) -> bool: ...
    def no_arguments(self) -> Symbol: ...


def without_flags(text: str) -> str:
    """Drop the promises that clang attaches to an operation: Ferrule relies on none."""
    flags = _FLAGS.match(text)
    assert flags
    return text[flags.end() :]


class Body(Builder):
    """`name` is that of the instruction being read, which is `lines[position]`."""

    def __init__(
        self, function: Function, entity: Entity, symbols: Symbols, handlers: Mapping[str, Handler]
    ) -> None:
        super().__init__(function, function.add_block())
        self.entity = entity
        self.unit = entity.unit
        self.layouts = entity.unit.layouts
        self.symbols = symbols
        self.handlers = handlers
        self.loc = function.loc
        self.name = ""
        self.lines: list[str] = []
        self.position = 0
        self.values: dict[str, Value] = {}
        self.aggregates: dict[str, Sequence[Value]] = {}
        self.local_types: dict[Value, Layout] = {}
        # For an i64 that may really be a pointer, a pointer with the capability it should have.
        self.carried: dict[str, Value] = {}
        self.expected: dict[Value, int] = {}  # by __builtin_expect
        self.signed_steps: set[Value] = set()  # sums with a constant that C says cannot overflow

    def following(self, count: int) -> str:
        """The next few lines of the block."""
        return "\n".join(self.lines[self.position + 1 : self.position + 1 + count])

    def operand(self, text: str) -> Value:
        """The value of text such as "i32 noundef %x"."""
        found = self.values.get(text[text.rfind(" ") + 1 :]) or self.unit.constants.get(text)
        if found:
            return found
        type_, rest = split_type(without_flags(text))
        spelled = without_attributes(rest)
        found = self.value(self.layouts[type_].value_type, spelled)
        if found.op is ops.CONST or spelled[0] == "@":
            self.unit.constants[text] = found
        return found

    def value(self, type_: Type, text: str) -> Value:
        """The value of text that comes without its type."""
        if found := self.values.get(text):
            return found
        if type_.kind == "vector" and (text[0] == "<" or text in ZEROS or text[:6] == "splat "):
            return self._vector(type_, text)
        if text[0] == "@":
            return self.symbols.resolve(self.unit, text).value
        if text[-1] == ")":
            return self.values[fold_expression(text, self._evaluate)]
        return const(type_, literal_bits(type_.kind, text))

    def _vector(self, type_: Type, text: str) -> Value:
        if text[0] == "<":
            lanes = [self.operand(lane) for lane in split_operands(text[1:-1])]
        else:
            lane = const(type_.members[0], 0) if text in ZEROS else self.operand(text[7:-1])
            lanes = [lane] * type_.count
        return self.vector_of(type_, lanes)

    def _evaluate(self, opcode: str, operands: str) -> str:
        """Run a constant expression as the instruction of the same name."""
        if opcode == "blockaddress":
            value: Value | None = const(PTR, self.unit.label_number(*operands.split(", ")))
        elif opcode == "splat":
            return f"splat ({operands})"
        else:
            if opcode in ("add", "sub", "xor"):  # an instruction gives its type only once
                left, right = split_operands(operands)
                operands = f"{left}, {split_type(right)[1]}"
            value = self.handlers[opcode](self, operands)
        assert value
        name = f"%constant.{len(self.values)}"
        self.values[name] = value
        return name

    def aggregate(self, text: str) -> Sequence[Value]:
        """The members of text such as "{ i64, i32 } %x"."""
        type_, value = split_type(text)
        if value in self.aggregates:
            return self.aggregates[value]
        if value in ZEROS:
            return [self.value(field.value_type, value) for field in self.layouts[type_].fields]
        return [self.operand(member) for member in split_operands(value.strip("<{ }>"))]

    def vector_of(self, type_: Type, lanes: Sequence[Value]) -> Value:
        zero = const(type_.members[0], 0)
        vector = Value(ops.CONST, type_, [], tuple(x if x.op is ops.CONST else zero for x in lanes))
        for index, lane in enumerate(lanes):
            if lane.op is not ops.CONST:
                vector = self.emit(ops.INSERTELEMENT, type_, [vector, const(I64, index), lane])
        return vector

    def lanes_of(self, vector: Value) -> list[Value]:
        if vector.op is ops.CONST:
            return list(vector.aux)
        return [
            self.emit(ops.EXTRACTELEMENT, vector.type.members[0], [vector, const(I64, index)])
            for index in range(vector.type.count)
        ]

    def resize(self, value: Value, type_: Type, signed: bool = False) -> Value:
        """An integer at another width."""
        if value.type is type_:
            return value
        if value.type.count > type_.count:
            return self.emit(ops.TRUNC, type_, [value])
        return self.emit(ops.SEXT if signed else ops.ZEXT, type_, [value])

    def with_carry(
        self, op: Op, left: Value, right: Value, carry: Value | None
    ) -> tuple[Value, Value]:
        """UADDO or USUBO with a carry in as well as out."""
        result, out = self.apply(op, left, right).results
        if carry is None:
            return result, out
        result, again = self.apply(op, result, self.resize(carry, left.type)).results
        return result, self.apply(ops.OR, out, again)

    def displaced(self, pointer: Value, distance: int) -> Value:
        return self.emit(ops.PTRADD, PTR, [pointer, const(I64, distance)]) if distance else pointer

    def load(self, type_: Type, pointer: Value, offset: int = 0) -> Value:
        return self.emit(ops.LOAD, type_, [self.displaced(pointer, offset)], PLAIN)

    def store(self, pointer: Value, offset: int, value: Value) -> None:
        self.emit(ops.STORE, VOID, [self.displaced(pointer, offset), value], PLAIN)

    def copy(self, destination: Value, source: Value, size: Value, align: int) -> None:
        self.emit(ops.MEMCOPY, VOID, [destination, source, size], 8 if align >= 8 else 1)

    def local(self, size: int, align: int, name: str) -> Value:
        return self.emit(ops.LOCAL, PTR, [], Local(size, align, name))

    def call_external(self, name: str, args: list[Value], results: list[Type]) -> Sequence[Value]:
        """Call a function of the runtime or of libc that the source did not name."""
        called_as = signature([arg.type for arg in args], results)
        callee = self.symbols.external(name, called_as)
        return self.emit_many(ops.CCALL, results, [callee.value, *args], Call(called_as)).results

    def carry(self, name: str, pointer: Value) -> Value:
        """The i64 that LLVM calls `name`, remembering the pointer that it really is."""
        self.carried[name] = pointer
        return self.emit(ops.ADDRESS, I64, [pointer])

    def pointer_behind(self, text: str) -> Value:
        """The pointer that clang is moving as the i64 operand `text`, with its capability."""
        value = self.operand(text)
        if value.op is ops.CONST:
            return const(PTR, value.aux)
        if value.op in (ops.ADDRESS, ops.PTRCAST):
            return value.args[0]
        if value.op is ops.LOAD and (pointer := self.reload_as_pointer(value)):
            return pointer
        source = self.carried.get(text[text.rfind(" ") + 1 :], NULL)
        return self.emit(ops.WITHADDRESS, PTR, [source, value])

    def reload_as_pointer(self, load: Value) -> Value | None:
        """Put a pointer's load in place of an i64's in this block, which becomes its address."""
        insts = self.block.insts
        for index in range(len(insts) - 1, -1, -1):
            if insts[index] is load:
                pointer = Value(ops.LOAD, PTR, load.args, load.aux, load.loc)
                insts.insert(index, pointer)
                load.op, load.args, load.aux = ops.ADDRESS, [pointer], None
                return pointer
        return None

    def holds_number(self, pointer: Value | None) -> bool:
        """Whether `pointer` is a local declared as a number."""
        layout = self.local_types.get(pointer) if pointer else None
        return layout is not None and layout.type not in (None, PTR)

    def fault(self, kind: str) -> None:
        """Stop the program here, which ends the block."""
        self.emit(ops.FAULT, VOID, [], kind)
        self.block.cold = True
