"""Operands, and the IR that converts, stores and merges them.

An *operand* is what an expression stands for while it is compiled: an IR `Value` (an int, a bool, a
float, a Pointer or a long double), a `Viewed` address, a tuple of operands, or else a constant,
which may be any Python object.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ferrule.frontends.system.dialect.marks import scalar_of, static_at
from ferrule.frontends.system.dialect.memory import Pointer
from ferrule.frontends.system.dialect.numbers import LongDouble
from ferrule.frontends.system.dialect.views import Array, Record
from ferrule.frontends.system.symbols import Misuse, Symbols
from ferrule.ir import ops, raw
from ferrule.ir.builder import Builder
from ferrule.ir.module import Function
from ferrule.ir.types import CAP, DOUBLE, FLOAT, I1, I8, I64, LONG_DOUBLE, PTR, VOID, Type
from ferrule.ir.values import TRUSTED, Access, Block, Edge, Value, const, float_const

Operand = Any
Variables = dict[str, Operand]

_CLASSES = {I64: int, I1: bool, DOUBLE: float, PTR: Pointer, LONG_DOUBLE: LongDouble}


@dataclass(frozen=True)
class Viewed:
    """An address known only at run time, seen as a Record or an Array."""

    address: Value
    view: type


class Path(NamedTuple):
    """An unfinished block, and the variables at its end."""

    block: Block
    variables: Variables


def class_of(operand: Operand) -> type:
    """The class that `operand` would have under CPython."""
    if isinstance(operand, Value):
        return _CLASSES[operand.type]
    return operand.view if isinstance(operand, Viewed) else type(operand)


def is_constant(operand: Operand) -> bool:
    if isinstance(operand, tuple):
        return all(map(is_constant, operand))
    return not isinstance(operand, Value | Viewed)


def is_view(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Record | Array)


def kind_of(operand: Operand) -> Any:
    """The annotation that fits a variable holding `operand`, or None if only a constant can."""
    if isinstance(operand, tuple):
        return tuple(map(kind_of, operand)) if None not in map(kind_of, operand) else None
    found = class_of(operand)
    if is_view(found) or found in _CLASSES.values():
        return found
    return int if issubclass(found, int) else None


def _common_kind(kinds: Sequence[Any]) -> Any:
    first = kinds[0]
    if all(kind == first for kind in kinds):
        return first
    if all(isinstance(kind, tuple) for kind in kinds) and len(set(map(len, kinds))) == 1:
        members = tuple(map(_common_kind, zip(*kinds, strict=True)))
        return None if None in members else members
    if all(isinstance(kind, type) and issubclass(kind, int | float) for kind in kinds):
        if LongDouble in kinds or float in kinds:
            return LongDouble if LongDouble in kinds else float
        return next(base for base in first.__mro__ if all(issubclass(k, base) for k in kinds))
    return None


def _same(one: Operand, other: Operand) -> bool:
    return one is other or (type(one) is type(other) and type(one) in (int, str) and one == other)


class Emitter(Builder):
    """Builds one function. While not `alive`, what it emits cannot be reached and is dropped."""

    __slots__ = ("_arms", "alive", "symbols")

    def __init__(self, function: Function, symbols: Symbols) -> None:
        super().__init__(function, function.add_block())
        self.symbols = symbols
        self.alive = True
        self._arms: set[Block] = set()

    # Conversions.

    def word(self, operand: Operand) -> Value:
        if isinstance(operand, Viewed):
            return operand.address
        if not issubclass(class_of(operand), int):
            raise Misuse(f"expected an int, not {class_of(operand).__name__}")
        if isinstance(operand, Value):
            return operand if operand.type is I64 else self.emit(ops.ZEXT, I64, [operand])
        if static := static_at(operand):
            start = self.symbols.static(static).viewed_as(I64)
            return self.offset(start, operand - static.address)
        return const(I64, int(operand))

    def number(self, operand: Operand) -> Value:
        if isinstance(operand, int | float):
            return float_const(DOUBLE, operand)
        if class_of(operand) is float:
            return operand  # type: ignore[no-any-return]
        if class_of(operand) is LongDouble:
            return self.emit(ops.FPTRUNC, DOUBLE, [operand])
        return self.emit(ops.SITOFP, DOUBLE, [self.word(operand)])

    def long_number(self, operand: Operand) -> Value:
        if isinstance(operand, Value) and operand.type is LONG_DOUBLE:
            return operand
        return self.emit(ops.FPEXT, LONG_DOUBLE, [self.number(operand)])

    def alike(self, *operands: Operand) -> list[Value]:
        """Numbers, each converted to the widest kind among them."""
        classes = set(map(class_of, operands))
        if LongDouble in classes:
            return list(map(self.long_number, operands))
        return list(map(self.number if float in classes else self.word, operands))

    def pointer(self, operand: Operand) -> Value:
        if class_of(operand) is not Pointer:
            raise Misuse(f"expected a Pointer, not {class_of(operand).__name__}")
        if isinstance(operand, Value):
            return operand
        if not (operand.lower or operand.address):
            return const(PTR, 0)
        return self.make_pointer(operand.lower, operand.address)

    def make_pointer(self, lower: Operand, address: Operand) -> Value:
        return self.apply(raw.POINTER, self.apply(raw.FORGE, self.word(lower)), self.word(address))

    def truth(self, operand: Operand) -> Value | bool:
        if not isinstance(operand, Value | Viewed):
            return bool(operand)
        found = class_of(operand)
        if found is bool:
            return operand  # type: ignore[return-value]
        if issubclass(found, float):
            return self.apply(ops.FUNE, *self.alike(operand, 0))
        if found is Pointer:
            operand = self.apply(ops.ADDRESS, self.pointer(operand))
        return self.apply(ops.NE, self.word(operand), 0)

    def to_type(self, operand: Operand, type_: Type) -> Value:
        """`operand` as it is passed or stored."""
        if type_ is PTR:
            return self.pointer(operand)
        if type_ is I1 and class_of(operand) is bool:
            return operand if isinstance(operand, Value) else const(I1, operand)
        if type_ is DOUBLE:
            return self.number(operand)
        if type_ is FLOAT:
            return self.emit(ops.FPTRUNC, FLOAT, [self.number(operand)])
        if type_ is LONG_DOUBLE:
            return self.long_number(operand)
        if type_ is I1:
            raise Misuse(f"expected a bool, not {class_of(operand).__name__}")
        word = self.word(operand)
        if type_ is CAP:
            return self.apply(raw.FORGE, word)
        if word.op is ops.CONST:
            return const(type_, word.aux)
        return word if type_ is I64 else self.emit(ops.TRUNC, type_, [word])

    def to_operand(self, value: Value, kind: Any) -> Operand:
        """What a value that was passed or loaded means, given its annotation."""
        type_ = value.type
        if type_ is FLOAT:
            return self.emit(ops.FPEXT, DOUBLE, [value])
        if type_ is CAP:
            value = self.apply(raw.BASE, value)
        elif kind is bool and type_ is not I1:
            return self.apply(ops.NE, value, 0)
        elif type_ not in _CLASSES:
            value = self.emit(ops.SEXT if scalar_of(kind).signed else ops.ZEXT, I64, [value])
        return Viewed(value, kind) if is_view(kind) else value

    # Raw memory.

    @staticmethod
    def stored_type(kind: Any) -> Type:
        return I8 if kind is bool else scalar_of(kind).type

    def load(self, kind: Any, address: Value, access: Access = TRUSTED) -> Operand:
        type_ = self.stored_type(kind)
        if type_ is PTR:
            lower = self.emit(raw.READ_LOWER, CAP, [address], access)
            return self.apply(raw.POINTER, lower, self.read(I64, address, 0, access))
        return self.to_operand(self.read(type_, address, 0, access), kind)

    def store(self, kind: Any, address: Value, operand: Operand, access: Access = TRUSTED) -> None:
        value = self.to_type(operand, self.stored_type(kind))
        if value.type is PTR:
            self.emit(raw.WRITE_LOWER, VOID, [address, self.apply(raw.LOWER, value)], access)
            value = self.apply(ops.ADDRESS, value)
        self.write(address, 0, value, access)

    # Control.

    def leave(self, variables: Variables) -> list[Path]:
        """Stop building here. The result is for `join`."""
        paths = [Path(self.block, variables)] if self.alive else []
        self.alive = False
        self.block = Block()
        return paths

    def fork(self, condition: Value | bool, variables: Variables) -> tuple[list[Path], list[Path]]:
        """Leave by one path if `condition` holds, and by another if not."""
        if isinstance(condition, bool) or not self.alive:
            paths = self.leave(variables)
            return (paths, []) if condition else ([], paths)
        arms = [self.function.add_block(self.block.cold) for _ in range(2)]
        self._arms.update(arms)
        self.branch2(condition, Edge(arms[0], []), Edge(arms[1], []))
        self.leave(variables)
        return [Path(arms[0], variables)], [Path(arms[1], dict(variables))]

    def seldom(self) -> None:
        """Note that the arm being built seldom runs."""
        if self.block in self._arms:
            self.block.cold = True

    def join(self, paths: Sequence[Path]) -> Variables:
        """Go on where `paths` meet. A variable that they cannot agree on no longer exists."""
        if not paths:
            return {}
        self.alive = True
        if len(paths) == 1:
            self.block = paths[0].block
            return paths[0].variables
        variables, kinds = {}, {}
        for name, operand in paths[0].variables.items():
            if all(name in path.variables for path in paths):
                operands = [path.variables[name] for path in paths]
                if all(_same(operand, other) for other in operands):
                    variables[name] = operand
                elif (kind := _common_kind([kind_of(other) for other in operands])) is not None:
                    kinds[name] = kind
        target = self.function.add_block(all(path.block.cold for path in paths))
        return variables | self.meet(paths, target, kinds)

    def meet(self, paths: Sequence[Path], target: Block, kinds: dict[str, Any]) -> Variables:
        """Go on in the new block `target`, whose parameters are the variables named in `kinds`."""
        self.jump(paths, target, kinds)
        self.alive = True
        self.block = target
        return {name: self._parameter(kind) for name, kind in kinds.items()}

    def jump(self, paths: Sequence[Path], target: Block, kinds: dict[str, Any]) -> None:
        for path in paths:
            self.block = path.block
            args = []
            for name, kind in kinds.items():
                if name not in path.variables:
                    raise Misuse(f"`{name}` must keep one kind of value")
                args += self.flatten(path.variables[name], kind)
            self.branch(target, *args)
        self.leave({})

    def flatten(self, operand: Operand, kind: Any) -> list[Value]:
        if not isinstance(kind, tuple):
            return [self.to_type(operand, scalar_of(kind).type)]
        if not isinstance(operand, tuple) or len(operand) != len(kind):
            raise Misuse(f"expected a tuple of {len(kind)}")
        return [value for pair in zip(operand, kind, strict=True) for value in self.flatten(*pair)]

    def _parameter(self, kind: Any) -> Operand:
        if isinstance(kind, tuple):
            return tuple(map(self._parameter, kind))
        return self.to_operand(self.block.add_param(scalar_of(kind).type), kind)
