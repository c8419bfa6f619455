"""Rewrites each scalar operation that the machine lacks in terms of simpler ones.

Most are *promoted*: their operands are extended to a width that has the operation, and the result
is truncated. Afterwards an odd width has only moves, conversions, logic and unsigned comparison,
and a multiple of 64 bits has no division, so `words` can split both.
"""

from __future__ import annotations

from functools import cache
from typing import Any, Final

from ferrule.ir import ops, types
from ferrule.ir.module import Function, Summary
from ferrule.ir.opcode import Op
from ferrule.ir.types import DOUBLE, FLOAT, I1, I8, I16, I32, I64, LONG_DOUBLE, VOID, Type
from ferrule.ir.values import Edge, Value, const
from ferrule.lower.sweep import Rules, Sweep

RULES: Final = Rules()
MACHINE_INTS: Final = frozenset((I8, I16, I32, I64))


def container(type_: Type) -> Type:
    """The narrowest integer type that holds `type_` and has arithmetic."""
    bits = type_.count
    return types.integer(types.round_up(bits, 64) if bits > 64 else 8 * type_.size)


class Operations(Sweep):
    """A rule returns the replacement, a tuple for several results, or None to keep the original.

    What a rule emits is itself offered to the rules, each of which leads to simpler operations.
    """

    def visit(self, inst: Value) -> None:
        rule = RULES.get(inst.op)
        replacement = rule(self, inst) if rule else None
        if replacement is None:
            self.block.insts.append(inst)
        elif isinstance(replacement, tuple):
            for result, value in zip(inst.results, replacement, strict=True):
                result.forward = value
        else:
            inst.forward = replacement

    def emit(self, op: Op, type_: Type, args: list[Value], aux: Any = None) -> Value:
        if type_ is VOID:
            return super().emit(op, type_, args, aux)
        inst = Value(op, type_, args, aux, self.loc)
        self.visit(inst)
        return inst.forward or inst

    def promoted(self, inst: Value, wide: Type, is_signed: bool) -> Value:
        return self.apply(inst.op, *(self.resize(arg, wide, is_signed) for arg in inst.args))

    def negate_if(self, condition: Value, value: Value) -> Value:
        return self.select(condition, self.apply(ops.SUB, 0, value), value)

    def call_libm(self, name: str, *args: Value) -> Value:
        """Call the variant of `name` that takes and returns the first argument's type."""
        return self.enter(_libm(name, tuple(arg.type for arg in args)), *args)[0]


@cache
def _libm(name: str, params: tuple[Type, ...]) -> Function:
    suffix = {FLOAT: "f", DOUBLE: "", LONG_DOUBLE: "l"}[params[0]]
    function = Function(name + suffix, types.signature(params, params[:1]))
    function.foreign = True
    function.summary = Summary(captured=0, returned=0, frees=False, writes=False)
    return function


@RULES.of(ops.ADD, ops.SUB, ops.MUL)
def _wrapping(b: Operations, inst: Value) -> Value | None:
    wide = container(inst.type)
    return None if wide is inst.type else b.resize(b.promoted(inst, wide, False), inst.type)


@RULES.of(ops.SHL, ops.LSHR, ops.ASHR)
def _shift(b: Operations, inst: Value) -> Value | None:
    wide = container(inst.type)
    if wide is inst.type:
        return None
    value, count = b.resize(inst.args[0], wide, inst.op is ops.ASHR), b.resize(inst.args[1], wide)
    if inst.type.count <= 4:  # any wider, and the container masks the count alike
        count = b.apply(ops.AND, count, (1 << (inst.type.count - 1).bit_length()) - 1)
    return b.resize(b.apply(inst.op, value, count), inst.type)


@RULES.of(ops.ROTL)
def _rotate(b: Operations, inst: Value) -> Value | None:
    value, count = inst.args
    bits = inst.type.count
    if inst.type in MACHINE_INTS:
        return None
    if bits == 1:
        return value
    if bits & (bits - 1):
        count = b.apply(ops.UREM, count, bits)
    # For a count of 0 the second half is zero or the value again, and either will do.
    wrapped = b.apply(ops.LSHR, value, b.apply(ops.SUB, bits, count))
    return b.apply(ops.OR, b.apply(ops.SHL, value, count), wrapped)


@RULES.of(ops.SLT, ops.SLE, ops.SGT, ops.SGE)
def _signed_comparison(b: Operations, inst: Value) -> Value | None:
    wide = container(inst.args[0].type)
    return None if wide is inst.args[0].type else b.promoted(inst, wide, True)


@RULES.of(ops.ULT, ops.ULE, ops.UGT, ops.UGE)
def _unsigned_comparison(b: Operations, inst: Value) -> Value | None:
    return b.promoted(inst, I8, False) if inst.args[0].type is I1 else None


@RULES.of(ops.SDIV, ops.SREM, ops.UDIV, ops.UREM)
def _divide(b: Operations, inst: Value) -> Value | None:
    if inst.type in MACHINE_INTS:
        return None
    is_signed = inst.op in (ops.SDIV, ops.SREM)
    wide = container(inst.type)
    if wide is not inst.type:
        return b.resize(b.promoted(inst, wide, is_signed), inst.type)
    dividend, divisor = inst.args
    if not is_signed:
        return _long_division(b, inst.op, dividend, divisor)
    sizes = [b.negate_if(b.apply(ops.SLT, arg, 0), arg) for arg in inst.args]
    sign = dividend if inst.op is ops.SREM else b.apply(ops.XOR, dividend, divisor)
    size = _long_division(b, ops.UREM if inst.op is ops.SREM else ops.UDIV, *sizes)
    return b.negate_if(b.apply(ops.SLT, sign, 0), size)


def _long_division(b: Operations, op: Op, dividend: Value, divisor: Value) -> Value:
    """One step for each bit of the quotient, unless both operands fit in a word."""
    wide = dividend.type
    done, one_word = b.new_block(wide), b.new_block()
    high_bits = b.apply(ops.LSHR, b.apply(ops.OR, dividend, divisor), 64)
    b.leave_if(b.apply(ops.EQ, high_bits, 0), one_word)
    b.fault_if(b.apply(ops.EQ, divisor, 0), "division-by-zero")
    too_small = b.apply(ops.ULT, dividend, divisor)
    b.leave_if(too_small, done, dividend if op is ops.UREM else const(wide, 0))
    distance = b.apply(ops.SUB, b.apply(ops.CLZ, divisor), b.apply(ops.CLZ, dividend))
    step = b.new_block(wide, wide, wide, I64)
    quotient, rest, aligned, steps = b.join(
        step, const(wide, 0), dividend, b.apply(ops.SHL, divisor, distance), b.resize(distance, I64)
    )
    fits = b.apply(ops.UGE, rest, aligned)
    quotient = b.apply(ops.OR, b.apply(ops.SHL, quotient, 1), b.resize(fits, wide))
    rest = b.select(fits, b.apply(ops.SUB, rest, aligned), rest)
    again = Edge(step, [quotient, rest, b.apply(ops.LSHR, aligned, 1), b.apply(ops.SUB, steps, 1)])
    b.branch2(b.apply(ops.NE, steps, 0), again, Edge(done, [rest if op is ops.UREM else quotient]))
    b.block = one_word
    result = b.apply(op, b.resize(dividend, I64), b.resize(divisor, I64))
    return b.join(done, b.resize(result, wide))[0]


def _doubled(type_: Type) -> Type:
    return container(types.integer(max(2 * type_.count, 32)))


@RULES.of(ops.SMULH, ops.UMULH)
def _high_product(b: Operations, inst: Value) -> Value | None:
    if inst.type is I64:
        return None
    factors = [b.resize(arg, _doubled(inst.type), inst.op is ops.SMULH) for arg in inst.args]
    return b.resize(b.apply(ops.LSHR, b.apply(ops.MUL, *factors), inst.type.count), inst.type)


OVERFLOWING: Final = {
    ops.SADDO: (ops.ADD, True),
    ops.UADDO: (ops.ADD, False),
    ops.SSUBO: (ops.SUB, True),
    ops.USUBO: (ops.SUB, False),
    ops.SMULO: (ops.MUL, True),
    ops.UMULO: (ops.MUL, False),
}


@RULES.of(*OVERFLOWING)
def _overflowing(b: Operations, inst: Value) -> tuple[Value, Value] | None:
    type_ = inst.args[0].type
    if type_ in (I32, I64):
        return None
    op, is_signed = OVERFLOWING[inst.op]
    wide = _doubled(type_)
    exact = b.apply(op, *(b.resize(arg, wide, is_signed) for arg in inst.args))
    result = b.resize(exact, type_)
    return result, b.apply(ops.NE, b.resize(result, wide, is_signed), exact)


@RULES.of(ops.CLZ, ops.CTZ, ops.POPCOUNT)
def _count_bits(b: Operations, inst: Value) -> Value | None:
    bits = inst.type.count
    wide = I32 if bits < 32 else container(inst.type)
    if wide is inst.type:
        return None
    value = b.resize(inst.args[0], wide)
    count = b.apply(inst.op, b.apply(ops.OR, value, 1 << bits) if inst.op is ops.CTZ else value)
    if inst.op is ops.CLZ:
        count = b.apply(ops.SUB, count, wide.count - bits)
    return b.resize(count, inst.type)


@RULES.of(ops.BSWAP)
def _swap_bytes(b: Operations, inst: Value) -> Value | None:
    wide = container(inst.type)
    if wide is I8:
        return inst.args[0]
    if wide is inst.type:
        return None
    swapped = b.promoted(inst, wide, False)
    return b.resize(b.apply(ops.LSHR, swapped, wide.count - inst.type.count), inst.type)


@RULES.of(ops.SWITCH)
def _switch(b: Operations, inst: Value) -> Value | None:
    (value,) = inst.args
    if types.is_pointer(value.type):
        inst.args = [b.apply(ops.ADDRESS, value)]
    elif value.type is I1:
        inst.args = [b.resize(value, I8)]
    elif value.type.kind != "int" or value.type.count > 64:
        default, *cases = inst.exits
        for case, edge in zip(inst.aux, cases, strict=True):
            b.leave_if(b.apply(ops.EQ, value, case), edge.target, *edge.args)
        inst.op, inst.args, inst.aux, inst.exits = ops.BRANCH, [], None, [default]
    return None


@RULES.of(ops.FFALSE, ops.FTRUE)
def _constant_comparison(b: Operations, inst: Value) -> Value:
    return const(I1, inst.op is ops.FTRUE)


LIBM: Final = {
    ops.FREM: "fmod",
    ops.FSIN: "sin",
    ops.FCOS: "cos",
    ops.FTAN: "tan",
    ops.FEXP: "exp",
    ops.FLOG: "log",
    ops.FPOW: "pow",
    ops.FATAN2: "atan2",
}
_ROUNDINGS: Final = {ops.FFLOOR: "floor", ops.FCEIL: "ceil", ops.FTRUNC: "trunc", ops.FRINT: "rint"}


@RULES.of(*LIBM)
def _maths(b: Operations, inst: Value) -> Value:
    return b.call_libm(LIBM[inst.op], *inst.args)


@RULES.of(*_ROUNDINGS)
def _round(b: Operations, inst: Value) -> Value | None:
    return b.call_libm(_ROUNDINGS[inst.op], *inst.args) if inst.type is LONG_DOUBLE else None
