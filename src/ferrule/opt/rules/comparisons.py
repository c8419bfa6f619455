"""Comparisons, and the instructions that consume their results.

That two pointers are equal decides comparisons, but never lets one stand for the other: their
capabilities may differ.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops, raw
from ferrule.ir.opcode import Op
from ferrule.ir.types import I1, I32
from ferrule.ir.values import Value, const, signed
from ferrule.opt.bits import possible_bits
from ferrule.opt.constants import FALSE, TRUE, evaluate, has_constant, same
from ferrule.opt.folder import Folder, Rule
from ferrule.opt.objects import known_size

UNSIGNED_OF: Final = {ops.SLT: ops.ULT, ops.SLE: ops.ULE, ops.SGT: ops.UGT, ops.SGE: ops.UGE}
_NEVER_NULL: Final = (ops.NEW, ops.NEWHYBRID, ops.ALLOCA, ops.ALLOCAHYBRID)
_REFLEXIVE: Final = (ops.EQ, ops.SLE, ops.SGE, ops.ULE, ops.UGE)
_AS_ZERO_TEST: Final = {
    (ops.ULT, 1): ops.EQ,
    (ops.ULE, 0): ops.EQ,
    (ops.UGT, 0): ops.NE,
    (ops.UGE, 1): ops.NE,
}


def _compare(fold: Folder, inst: Value) -> Value | None:
    if inst.type is not I1:
        return None
    op = inst.op
    left, right = inst.args
    if left is right:
        return TRUE if op in _REFLEXIVE else FALSE
    if right.op is not ops.CONST:
        if left.op is right.op and _is_widened_word(left) and right.args[0].type is I32:
            return fold.binary(_on_narrow(op, left), left.args[0], right.args[0])
        return None
    if left.op is ops.SELECT and left.args[1].op is ops.CONST is left.args[2].op:
        condition, if_true, if_false = left.args
        outcomes = fold.binary(op, if_true, right), fold.binary(op, if_false, right)
        return fold.make(ops.SELECT, I1, condition, *outcomes)
    if left.type.kind == "int":
        return _compare_with_constant(fold, op, left, right)
    if not right.aux and (left.op in _NEVER_NULL or known_size(left) is not None):
        return evaluate(op, I1, [const(left.type, 1), right])
    return None


def _is_widened_word(value: Value) -> bool:
    """Bytes and halves are compared as they are widened, since loading them widens for free."""
    return (value.op is ops.ZEXT or value.op is ops.SEXT) and value.args[0].type is I32


def _on_narrow(op: Op, widened: Value) -> Op:
    return UNSIGNED_OF.get(op, op) if widened.op is ops.ZEXT else op


def _compare_with_constant(fold: Folder, op: Op, left: Value, right: Value) -> Value | None:
    is_widened = left.op is ops.ZEXT or left.op is ops.SEXT
    condition = left.args[0] if is_widened else left
    if condition.type is I1:
        when_set = const(left.type, -1 if left.op is ops.SEXT else 1)
        outcomes = fold.binary(op, when_set, right), fold.binary(op, const(left.type, 0), right)
        return fold.make(ops.SELECT, I1, condition, *outcomes)
    decided = _decided_by_bits(op, left, right)
    if decided is not None:
        return decided
    if (op, right.aux) in _AS_ZERO_TEST:
        return fold.binary(_AS_ZERO_TEST[op, right.aux], left, 0)
    if _is_widened_word(left):
        narrow = const(I32, right.aux)
        if (signed(narrow) if left.op is ops.SEXT else narrow.aux) == signed(right):
            return fold.binary(_on_narrow(op, left), left.args[0], narrow)
    if (op is ops.EQ or op is ops.NE) and left.op is ops.XOR and not right.aux:
        return fold.binary(op, *left.args) if left.args[1].op is ops.CONST else None
    return None


def _decided_by_bits(op: Op, left: Value, right: Value) -> Value | None:
    highest = possible_bits(left)
    if op is ops.EQ or op is ops.NE:
        return const(I1, op is ops.NE) if right.aux & ~highest else None
    type_ = left.type
    lowest = 0
    if op in UNSIGNED_OF and highest >> type_.count - 1:
        lowest = 1 << type_.count - 1
        highest = lowest - 1
    at_lowest = evaluate(op, I1, [const(type_, lowest), right])
    at_highest = evaluate(op, I1, [const(type_, highest), right])
    return at_lowest if at_lowest and at_highest and same(at_lowest, at_highest) else None


def _select(fold: Folder, inst: Value) -> Value | None:
    condition, if_true, if_false = inst.args
    if condition.type is not I1:
        return None
    outcome = fold.outcome(condition)
    if outcome is not None or same(if_true, if_false):
        return if_true if outcome else if_false
    if has_constant(condition, ops.XOR):
        return fold.make(ops.SELECT, inst.type, condition.args[0], if_false, if_true)
    if inst.type.kind != "int":
        return None
    if if_true.op is ops.CONST is if_false.op and if_true.aux + if_false.aux == 1:
        return fold.resize(fold.binary(ops.XOR, condition, if_false.aux), inst.type)
    if inst.type is I1:
        if if_true.op is ops.CONST:
            op = ops.OR if if_true.aux else ops.AND
            return fold.binary(op, fold.binary(ops.XOR, condition, 1 - if_true.aux), if_false)
        if if_false.op is ops.CONST:
            op = ops.OR if if_false.aux else ops.AND
            return fold.binary(op, fold.binary(ops.XOR, condition, if_false.aux), if_true)
    return None


def _fault_if(fold: Folder, inst: Value) -> Value | None:
    if fold.outcome(inst.args[0]) is False:
        return FALSE
    fold.assume(inst.args[0], False)
    return None


RULES: Final[dict[Op, Rule]] = {
    **dict.fromkeys((ops.EQ, ops.NE, *UNSIGNED_OF, *UNSIGNED_OF.values()), _compare),
    ops.SELECT: _select,
    raw.FAULT_IF: _fault_if,
}
