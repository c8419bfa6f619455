"""The place where a function is being built: it checks operands and appends instructions."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, TypeAlias

from ferrule.errors import BuildError
from ferrule.frontends.mu.scope import zero
from ferrule.ir import common, floats, ops, rules, types
from ferrule.ir.builder import Builder
from ferrule.ir.module import Function, Symbol
from ferrule.ir.opcode import ENDS, Op
from ferrule.ir.types import VOID, Type
from ferrule.ir.values import Block, Edge, Location, Value, const
from ferrule.opt import ssa

# None is NULL, and a tuple is an aggregate constant.
Operand: TypeAlias = "Value | Variable | Symbol | int | float | tuple[Any, ...] | None"
TypeLike: TypeAlias = Type | str


class Variable:
    """A mutable variable. As an operand it stands for its present value."""

    def __init__(self, cursor: Cursor, number: int, type_: Type) -> None:
        self.cursor = cursor
        self.number = number
        self.type = type_

    def get(self) -> Value:
        return self.cursor.append(ssa.fetch(self.number, self.type))

    def set(self, value: Operand) -> None:
        self.cursor.append(ssa.assign(self.number, self.cursor.operand(value, self.type)))

    def __repr__(self) -> str:
        return f"<variable {self.number} of {self.type}>"


def literal(type_: Type, python: object) -> Value:
    """A Python number, tuple or None as a constant. A number that does not fit is refused."""
    if isinstance(python, Symbol | Value):
        value = python.value if isinstance(python, Symbol) else python
        if value.type is type_ and value.op in (ops.CONST, ops.SYMBOL):
            return value
    elif isinstance(python, int) and type_.kind == "int":
        if -(1 << type_.count - 1) <= python < 1 << type_.count:
            return const(type_, python)
    elif isinstance(python, int | float) and type_.kind in types.FLOATS:
        exact = Fraction(python) if isinstance(python, int) else python
        return const(type_, floats.nearest_bits(type_, exact))
    elif isinstance(python, tuple) and type_.kind in types.AGGREGATES and rules.is_value(type_):
        if len(python) == len(parts := types.parts(type_)):
            return Value(ops.CONST, type_, [], tuple(map(literal, parts, python)))
    elif python is None and type_.kind != "int" and type_.kind not in types.FLOATS:
        return zero(type_)
    raise BuildError(f"expected {type_}, found {python!r}")


def type_of(operand: Operand) -> Type | None:
    """A literal has none of its own."""
    if isinstance(operand, Symbol):
        return operand.value.type
    return operand.type if isinstance(operand, Value | Variable) else None


@contextmanager
def refusing(what: object) -> Iterator[None]:
    try:
        yield
    except rules.IllTyped as problem:
        raise BuildError(f"{what}: {problem}") from None


class Cursor:
    """An instruction is placed at `location` or, by default, at the Python line that built it."""

    def __init__(self, function: Function, resolve: Callable[[TypeLike], Type]) -> None:
        self.function = function
        self.type = resolve
        self.location: tuple[str, int] | None = None
        self._builder = Builder(function, function.add_block())
        self.params = tuple(map(self._builder.block.add_param, function.signature.params))
        self._variables: list[Variable] = []
        self._handlers: list[Block] = []  # where an exception lands, innermost last
        self._in_reach = dict.fromkeys(self.params)  # in order, so a region can drop its own
        self._is_finished = False

    def __repr__(self) -> str:
        return f"<builder of {self.function}: {self.function.signature}>"

    def variable(self, type_: TypeLike, initial: Operand = None) -> Variable:
        """A new variable, which starts at zero or NULL unless told otherwise."""
        made = Variable(self, len(self._variables), self._value_type(type_))
        self._variables.append(made)
        made.set(zero(made.type) if initial is None else initial)
        return made

    def constant(self, type_: TypeLike, python: Operand) -> Value:
        """Needed only where no other operand gives the type."""
        return literal(self._value_type(type_), python)

    def _value_type(self, type_: TypeLike) -> Type:
        resolved = self.type(type_)
        with refusing(type_):
            rules.require(resolved, "value")
        return resolved

    def operand(self, operand: Operand, expected: Type | None = None) -> Value:
        if isinstance(operand, Variable) and operand.cursor is self:
            operand = operand.get()
        elif isinstance(operand, Symbol):
            operand = operand.value
        if not isinstance(operand, Value):
            if expected is None:
                raise BuildError(f"the type of {operand!r} is not known here: use constant()")
            return literal(expected, operand)
        if expected not in (None, operand.type):
            raise BuildError(f"expected {expected}, found {operand.type}")
        if operand not in self._in_reach and operand.op not in (ops.CONST, ops.SYMBOL):
            raise BuildError(f"{operand} belongs to a region that has ended: use a variable")
        return operand

    def _operands(self, what: object, given: Sequence[Operand], of: Sequence[Type]) -> list[Value]:
        if len(given) != len(of):
            expected = rules.counted(len(of), "operand")
            raise BuildError(f"{what}: expected {expected}, found {len(given)}")
        return list(map(self.operand, given, of))

    def append(self, inst: Value) -> Value:
        if self._is_finished:
            raise BuildError(f"{self.function} is finished")
        self._builder.block.insts.append(inst)
        for value in rules.values_of(inst):
            self._in_reach[value] = None
        return inst

    def _emit(self, op: Op, args: list[Value], results: Sequence[Type], aux: Any = None) -> Value:
        """What follows a terminator goes into a block that nothing reaches."""
        is_listed = rules.lists_results(op, len(results))
        type_ = results[0] if results and not is_listed else VOID
        inst = Value(op, type_, args, aux, self._place())
        if is_listed:
            inst.results = [Value(ops.RESULT, result, []) for result in results]
        self.append(inst)
        if op in common.THROWING and self._handlers and not (op.form == "call" and aux.no_throw):
            self._add_exit(inst, self._handlers[-1])
        elif op.effects & ENDS:
            self._builder.block = self.function.add_block()
        return inst

    def _add_exit(self, inst: Value, failure: Block) -> None:
        self._builder.block = self.function.add_block(self._builder.block.cold)
        inst.exits = [Edge(self._builder.block, []), Edge(failure, [])]

    def _place(self) -> Location:
        if self.location:
            return Location(*self.location, 0, self.function.name)
        frame = sys._getframe(2)  # past `_emit`
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(_NOT_THE_CLIENT):
            frame = frame.f_back
        return Location(frame.f_code.co_filename, frame.f_lineno, 0, self.function.name)


_NOT_THE_CLIENT = (__name__.rpartition(".")[0], "contextlib")
