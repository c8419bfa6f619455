"""Python's operators and numeric built-ins on operands. Python itself evaluates constants."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, Final

from ferrule.frontends.system.dialect.marks import static_at
from ferrule.frontends.system.dialect.memory import Pointer
from ferrule.frontends.system.dialect.numbers import LongDouble
from ferrule.frontends.system.emitter import Emitter, Operand, class_of, is_constant
from ferrule.frontends.system.symbols import Misuse
from ferrule.ir import ops
from ferrule.ir.opcode import Op
from ferrule.ir.types import I1, I64
from ferrule.ir.values import Value

# How each is computed on constants, on ints and on floats.
_BINARY: Final[dict[type, tuple[Callable[[Any, Any], Any], Op | None, Op | None]]] = {
    ast.Add: (operator.add, ops.ADD, ops.FADD),
    ast.Sub: (operator.sub, ops.SUB, ops.FSUB),
    ast.Mult: (operator.mul, ops.MUL, ops.FMUL),
    ast.Div: (operator.truediv, None, ops.FDIV),
    ast.FloorDiv: (operator.floordiv, ops.SDIV, None),
    ast.Mod: (operator.mod, ops.SREM, None),
    ast.Pow: (operator.pow, None, None),
    ast.LShift: (operator.lshift, ops.SHL, None),
    ast.RShift: (operator.rshift, ops.ASHR, None),
    ast.BitAnd: (operator.and_, ops.AND, None),
    ast.BitOr: (operator.or_, ops.OR, None),
    ast.BitXor: (operator.xor, ops.XOR, None),
    ast.Eq: (operator.eq, ops.EQ, ops.FOEQ),
    ast.NotEq: (operator.ne, ops.NE, ops.FUNE),
    ast.Lt: (operator.lt, ops.SLT, ops.FOLT),
    ast.LtE: (operator.le, ops.SLE, ops.FOLE),
    ast.Gt: (operator.gt, ops.SGT, ops.FOGT),
    ast.GtE: (operator.ge, ops.SGE, ops.FOGE),
}


def is_static(operand: Operand) -> bool:
    """Whether this is a made-up address, which only the linker can compute with."""
    return isinstance(operand, int) and static_at(operand) is not None


def binary(emitter: Emitter, how: type, left: Operand, right: Operand) -> Operand:
    if how in (ast.Is, ast.IsNot):
        return (left is right) == (how is ast.Is)
    if how in (ast.In, ast.NotIn):
        found = _contains(emitter, right, left)
        return found if how is ast.In else negate(emitter, found)
    if how not in _BINARY:
        raise Misuse(f"the operator {how.__name__} is not supported")
    fold, on_ints, on_floats = _BINARY[how]
    classes = class_of(left), class_of(right)
    if Pointer in classes:
        return _on_pointer(emitter, how, left, right)
    if is_constant(left) and is_constant(right):
        moves_static = how in (ast.Add, ast.Sub) and not is_static(right)
        if moves_static or not (is_static(left) or is_static(right)):
            return fold(left, right)
    elif isinstance(left, tuple) and how in (ast.Add, ast.Mult) and not isinstance(right, Value):
        return fold(left, right)
    if on_floats and any(issubclass(found, float) for found in classes):
        return emitter.apply(on_floats, *emitter.alike(left, right))
    if on_floats and not on_ints:
        return emitter.apply(on_floats, emitter.number(left), emitter.number(right))
    if not on_ints:
        raise Misuse(f"the operator {how.__name__} needs constants")
    if classes == (bool, bool) and on_ints in (ops.AND, ops.OR, ops.XOR):
        return emitter.apply(on_ints, emitter.to_type(left, I1), emitter.to_type(right, I1))
    if on_ints in (ops.SDIV, ops.SREM):
        return _divide(emitter, on_ints, emitter.word(left), emitter.word(right))
    return emitter.apply(on_ints, emitter.word(left), emitter.word(right))


def _on_pointer(emitter: Emitter, how: type, left: Operand, right: Operand) -> Value:
    pointer = emitter.pointer(left)
    if how in (ast.Eq, ast.NotEq):
        return emitter.apply(ops.EQ if how is ast.Eq else ops.NE, pointer, emitter.pointer(right))
    if how not in (ast.Add, ast.Sub):
        raise Misuse("a Pointer has only `+`, `-`, `==` and `!=`")
    distance = right if how is ast.Add else binary(emitter, ast.Sub, 0, right)
    return emitter.apply(ops.PTRADD, pointer, emitter.word(distance))


def _divide(emitter: Emitter, op: Op, left: Value, right: Value) -> Value:
    """Round down, where the processor rounds towards zero."""
    apply = emitter.apply
    if right.op is ops.CONST and right.aux.bit_count() == 1 and right.aux < 1 << 63:
        if op is ops.SDIV:
            return apply(ops.ASHR, left, right.aux.bit_length() - 1)
        return apply(ops.AND, left, right.aux - 1)
    quotient = apply(ops.SDIV, left, right)
    remainder = apply(ops.SUB, left, apply(ops.MUL, quotient, right))
    signs_differ = apply(ops.SLT, apply(ops.XOR, remainder, right), 0)
    rounded_up = apply(ops.AND, apply(ops.NE, remainder, 0), signs_differ)
    if op is ops.SDIV:
        return apply(ops.SUB, quotient, emitter.word(rounded_up))
    return apply(ops.SELECT, rounded_up, apply(ops.ADD, remainder, right), remainder)


def _contains(emitter: Emitter, collection: Operand, item: Operand) -> Operand:
    if is_constant(collection) and is_constant(item):
        return item in collection
    if isinstance(collection, range) and collection.step == 1:
        distance = emitter.apply(ops.SUB, emitter.word(item), collection.start)
        return emitter.apply(ops.ULT, distance, len(collection))
    tests = [binary(emitter, ast.Eq, item, member) for member in collection]
    return reduce(lambda one, other: binary(emitter, ast.BitOr, one, other), tests or [False])


def negate(emitter: Emitter, operand: Operand) -> Operand:
    truth = emitter.truth(operand)
    return not truth if isinstance(truth, bool) else emitter.apply(ops.XOR, truth, 1)


def unary(emitter: Emitter, how: type, operand: Operand) -> Operand:
    if how is ast.Not:
        return negate(emitter, operand)
    if how is ast.Invert:
        return binary(emitter, ast.BitXor, operand, -1)
    if how is ast.UAdd:
        return operand
    if issubclass(class_of(operand), float):
        return -operand if is_constant(operand) else emitter.apply(ops.FNEG, operand)
    return binary(emitter, ast.Sub, 0, operand)


def _extreme(how: type) -> Callable[..., Operand]:
    def choose(emitter: Emitter, best: Operand, *others: Operand) -> Operand:
        for other in others:
            best, other = emitter.alike(best, other)
            best = emitter.apply(ops.SELECT, binary(emitter, how, other, best), other, best)
        return best

    return choose


def _absolute(emitter: Emitter, operand: Operand) -> Operand:
    if issubclass(class_of(operand), float):
        return emitter.apply(ops.FABS, operand)
    return _extreme(ast.Gt)(emitter, operand, unary(emitter, ast.USub, operand))


def _integer(emitter: Emitter, operand: Operand) -> Value:
    if issubclass(class_of(operand), float):
        return emitter.emit(ops.FPTOSI, I64, [operand])
    return emitter.word(operand)


BUILTINS: Final[dict[Any, Callable[..., Operand]]] = {
    min: _extreme(ast.Lt),
    max: _extreme(ast.Gt),
    abs: _absolute,
    int: _integer,
    float: Emitter.number,
    LongDouble: Emitter.long_number,
    bool: Emitter.truth,
    divmod: lambda emitter, *pair: tuple(
        binary(emitter, how, *pair) for how in (ast.FloorDiv, ast.Mod)
    ),
    isinstance: lambda _, operand, kind: issubclass(class_of(operand), kind),
}
