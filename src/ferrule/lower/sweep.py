"""What every lowering pass shares: one sweep that rebuilds each block, and one that splits values.

Both assume blocks in reverse postorder and no side exits, so a value is met before its uses.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from ferrule.errors import CompileError, Diagnostic
from ferrule.ir import ops, raw, types
from ferrule.ir.builder import Builder
from ferrule.ir.cfg import put_in_order
from ferrule.ir.common import Handover
from ferrule.ir.module import Function, Module
from ferrule.ir.opcode import Op
from ferrule.ir.types import VOID, Signature, Type
from ferrule.ir.values import Block, Call, Edge, Location, Value, const, redirect, signed

Parts = Sequence[Value]
_Rule = TypeVar("_Rule", bound=Callable[..., Any])


class Rules(dict[Op, Callable[..., Any]]):
    """A pass's table of what to do with each opcode."""

    def of(self, *opcodes: Op) -> Callable[[_Rule], _Rule]:
        def register(rule: _Rule) -> _Rule:
            self.update(dict.fromkeys(opcodes, rule))
            return rule

        return register


def refusal(loc: Location | None, message: str) -> CompileError:
    file, line, column = (loc.file, loc.line, loc.column) if loc else ("<unknown>", 0, 0)
    return CompileError(Diagnostic(file, line, column, message))


class Sweep(Builder):
    """Offers each instruction to `visit`, which builds whatever is to stand in its place."""

    def __init__(self, function: Function, module: Module) -> None:
        super().__init__(function, function.blocks[0])
        self.module = module

    def run(self) -> None:
        blocks = list(self.function.blocks)
        for block in blocks:
            self.begin(block)
            for inst in self.restart(block):
                redirect(inst.args)
                for edge in inst.exits:
                    redirect(edge.args)
                self.loc = inst.loc
                self.visit(inst)
        if len(self.function.blocks) != len(blocks):
            put_in_order(self.function)

    def begin(self, block: Block) -> None:
        """Called before the instructions of `block` are visited."""

    def visit(self, inst: Value) -> None:
        self.block.insts.append(inst)

    def refuse(self, message: str) -> CompileError:
        return refusal(self.loc or self.function.loc, message)

    def convert(self, op: Op, value: Value, type_: Type) -> Value:
        return value if value.type is type_ else self.emit(op, type_, [value])

    def resize(self, value: Value, type_: Type, is_signed: bool = False) -> Value:
        """An integer at another width."""
        if value.op is ops.CONST:
            return const(type_, signed(value) if is_signed else value.aux)
        widen = ops.SEXT if is_signed else ops.ZEXT
        return self.convert(ops.TRUNC if type_.count < value.type.count else widen, value, type_)

    def select(self, condition: Value, if_true: Value | int, if_false: Value | int) -> Value:
        return self.apply(ops.SELECT, condition, if_true, if_false)

    def fault_if(self, condition: Value, kind: str) -> None:
        self.emit(raw.FAULT_IF, VOID, [condition], kind)

    def new_block(self, *params: Type, cold: bool = False) -> Block:
        block = self.function.add_block(cold or self.block.cold)
        for type_ in params:
            block.add_param(type_)
        return block

    def leave_if(self, condition: Value, target: Block, *args: Value) -> None:
        """Go to `target` if `condition` holds, and otherwise carry on."""
        rest = self.new_block()
        self.branch2(condition, Edge(target, list(args)), Edge(rest, []))
        self.block = rest

    def join(self, block: Block, *args: Value) -> Sequence[Value]:
        """Go to `block`, carry on there, and give its parameters."""
        self.branch(block, *args)
        self.block = block
        return block.params


class Splitter(Sweep):
    """Replaces each value of some types by several values of simpler ones.

    Parameters, arguments and results are split in place. Any other instruction that touches such a
    value goes to its rule, which returns the parts of the result.
    """

    rules: ClassVar[Mapping[Op, Callable[..., Any]]]

    def __init__(self, function: Function, module: Module) -> None:
        super().__init__(function, module)
        self.split: dict[Value, Parts] = {}

    @staticmethod
    def part_types(type_: Type) -> Sequence[Type] | None:
        """The types that `type_` is split into, or None if this pass leaves it whole."""
        raise TypeError("a splitter must say which types it splits")

    def constant_parts(self, constant: Value) -> Parts:
        raise TypeError("a splitter must say how it splits a constant")

    @classmethod
    def flat_types(cls, whole: Iterable[Type]) -> list[Type]:
        flat: list[Type] = []
        for type_ in whole:
            parts = cls.part_types(type_)
            flat += (type_,) if parts is None else parts
        return flat

    @classmethod
    def flat_signature(cls, of: Signature) -> Signature:
        params, results = cls.flat_types(of.params), cls.flat_types(of.results)
        return types.signature(params, results, of.kind == "variadic")

    def parts(self, value: Value) -> Parts:
        found = self.split.get(value)
        if found is not None:
            return found
        return (value,) if self.part_types(value.type) is None else self.constant_parts(value)

    def flatten(self, values: Iterable[Value]) -> list[Value]:
        return [part for value in values for part in self.parts(value)]

    def define(self, value: Value, parts: Parts) -> None:
        if self.part_types(value.type) is None:
            (value.forward,) = parts
        else:
            self.split[value] = parts

    def split_definitions(self, values: Iterable[Value]) -> list[Value]:
        """New parameters or results in place of `values`."""
        flat = []
        for value in values:
            part_types = self.part_types(value.type)
            if part_types is None:
                flat.append(value)
            else:
                parts = [Value(value.op, type_, []) for type_ in part_types]
                self.define(value, parts)
                flat += parts
        return flat

    def begin(self, block: Block) -> None:
        block.params = self.split_definitions(block.params)

    def concerns(self, inst: Value) -> bool:
        involved = [value.type for value in (inst, *inst.args, *inst.results)]
        if isinstance(inst.aux, Call):  # a tail call's results are no values of this function
            involved += inst.aux.signature.results
        return any(self.part_types(type_) is not None for type_ in involved)

    def visit(self, inst: Value) -> None:
        if not self.concerns(inst):
            self.keep(inst)
        elif rule := self.rules.get(inst.op):
            parts = rule(self, inst)
            if parts is not None:
                self.define(inst, parts)
        elif inst.op is ops.SELECT:
            condition, one, other = inst.args
            pairs = zip(self.parts(one), self.parts(other), strict=True)
            self.define(inst, [self.select(condition, *pair) for pair in pairs])
        elif inst.op is raw.KEEP:
            for part in self.flatten(inst.args):
                self.emit(raw.KEEP, VOID, [part])
        elif inst.op.form != "regular" and self.part_types(inst.type) is None:
            self.pass_through(inst)
        else:
            raise self.refuse_instruction(inst)

    def refuse_instruction(self, inst: Value) -> CompileError:
        values = (*inst.args, inst, *inst.results)
        type_ = next(v.type for v in values if self.part_types(v.type) is not None)
        return self.refuse(f"{inst.op.name} of {type_} cannot be compiled to native code")

    def pass_through(self, inst: Value) -> None:
        """Keep an instruction that only carries values, as a call or a return does."""
        inst.args = self.flatten(inst.args)
        inst.results = self.split_definitions(inst.results)
        if isinstance(inst.aux, Call) and inst.aux.convention != "foreign":
            inst.aux = inst.aux._replace(signature=self.flat_signature(inst.aux.signature))
        elif isinstance(inst.aux, Handover):
            inst.aux = inst.aux._replace(passed=tuple(self.flat_types(inst.aux.passed)))
        self.keep(inst)

    def keep(self, inst: Value) -> None:
        for edge in inst.exits:
            edge.args = self.flatten(edge.args)
        self.block.insts.append(inst)
