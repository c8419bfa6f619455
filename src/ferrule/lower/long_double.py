"""The rules of `words` for long double: each operation takes and gives its two halves."""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops, raw
from ferrule.ir.types import I1, I64, LONG_DOUBLE, Type
from ferrule.ir.values import Value, const
from ferrule.lower.sweep import Parts
from ferrule.lower.words import RULES, Words

_SIGN: Final = 1 << 15
_ARITHMETIC: Final = {
    ops.FADD: "add",
    ops.FSUB: "sub",
    ops.FMUL: "mul",
    ops.FDIV: "div",
    ops.FSQRT: "sqrt",
}
# One bit for each result of "compare".
_EQUAL, _LESS, _GREATER, _UNORDERED = 1, 2, 4, 8
_ORDERED: Final = {
    ops.FOEQ: _EQUAL,
    ops.FONE: _LESS | _GREATER,
    ops.FOLT: _LESS,
    ops.FOLE: _LESS | _EQUAL,
    ops.FOGT: _GREATER,
    ops.FOGE: _GREATER | _EQUAL,
    ops.FORD: _LESS | _EQUAL | _GREATER,
}
_TRUE_FOR: Final = _ORDERED | {ops.NEGATED[op]: 15 ^ mask for op, mask in _ORDERED.items()}


def _x87(b: Words, name: str, result: Type, args: list[Value]) -> Parts:
    return b.emit_many(raw.X87, b.flat_types([result]), b.flatten(args), name).results


@RULES.of(*_ARITHMETIC)
def _arithmetic(b: Words, inst: Value) -> Parts:
    return _x87(b, _ARITHMETIC[inst.op], LONG_DOUBLE, inst.args)


@RULES.of(*_TRUE_FOR)
def _compare(b: Words, inst: Value) -> Parts:
    (outcome,) = _x87(b, "compare", I64, inst.args)
    return [b.resize(b.apply(ops.LSHR, _TRUE_FOR[inst.op], outcome), I1)]


@RULES.of(ops.FNEG, ops.FABS)
def _sign(b: Words, inst: Value) -> Parts:
    low, high = b.parts(inst.args[0])
    op, mask = (ops.XOR, _SIGN) if inst.op is ops.FNEG else (ops.AND, _SIGN - 1)
    return [low, b.apply(op, high, mask)]


@RULES.of(ops.FPEXT, ops.SITOFP)
def _widen(b: Words, inst: Value) -> Parts:
    return _x87(b, f"from_{inst.args[0].type.kind}", LONG_DOUBLE, inst.args)


@RULES.of(ops.FPTRUNC)
def _narrow(b: Words, inst: Value) -> Parts:
    return _x87(b, f"to_{inst.type.kind}", inst.type, inst.args)


@RULES.of(ops.FPTOSI)
def _to_integer(b: Words, inst: Value) -> Parts:
    """x87 gives the least integer for whatever does not fit, where Mu saturates."""
    (word,) = _x87(b, "to_int", I64, inst.args)
    (sign,) = _x87(b, "compare", I64, [inst.args[0], const(LONG_DOUBLE, 0)])
    positive, is_nan = (
        b.apply(ops.EQ, sign, bit.bit_length() - 1) for bit in (_GREATER, _UNORDERED)
    )
    too_large = b.apply(ops.AND, positive, b.apply(ops.SLT, word, 0))
    return [b.select(is_nan, 0, b.select(too_large, (1 << 63) - 1, word))]
