"""Logic and shifts."""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops
from ferrule.ir.opcode import Op
from ferrule.ir.types import I1
from ferrule.ir.values import Value, const
from ferrule.opt.bits import all_ones, is_non_negative, possible_bits
from ferrule.opt.constants import has_constant
from ferrule.opt.folder import Folder, Rule
from ferrule.opt.rules.arithmetic import scaled

_LONGEST_NARROWING: Final = 8


def narrowed_to(value: Value, wanted: int) -> Value | None:
    """Something that `value` is made from, and that agrees with it on the `wanted` bits."""
    simplest = None
    for _ in range(_LONGEST_NARROWING):
        operand = _agreeing_operand(simplest or value, wanted)
        if operand is None:
            return simplest
        simplest = operand
    return None  # the rule that asked would only ask again, recursing down the whole chain


def _agreeing_operand(value: Value, wanted: int) -> Value | None:
    if value.op is ops.OR or value.op is ops.XOR:
        left, right = value.args
        if not possible_bits(right) & wanted:
            return left
        if not possible_bits(left) & wanted:
            return right
    elif has_constant(value, ops.AND) and value.args[1].aux & wanted == wanted:
        return value.args[0]
    return None


def _on_booleans(fold: Folder, inst: Value) -> Value | None:
    """Logic on two widened conditions is that logic, widened."""
    left, right = inst.args
    if left.op is ops.ZEXT is right.op and left.args[0].type is I1 is right.args[0].type:
        return fold.make(ops.ZEXT, inst.type, fold.binary(inst.op, left.args[0], right.args[0]))
    return None


def _and(fold: Folder, inst: Value) -> Value | None:
    if inst.type.kind != "int":
        return None
    left, right = inst.args
    if right.op is not ops.CONST:
        return left if left is right else _on_booleans(fold, inst)
    possible = possible_bits(left)
    if not possible & right.aux:
        return const(inst.type, 0)
    if not possible & ~right.aux:
        return left
    if has_constant(left, ops.AND):
        return fold.binary(ops.AND, left.args[0], left.args[1].aux & right.aux)
    simpler = narrowed_to(left, right.aux)
    return simpler and fold.binary(ops.AND, simpler, right)


def _or(fold: Folder, inst: Value) -> Value | None:
    if inst.type.kind != "int":
        return None
    left, right = inst.args
    if right.op is ops.CONST:
        if not right.aux:
            return left
        if right.aux == all_ones(inst):
            return right
        if has_constant(left, ops.OR):
            return fold.binary(ops.OR, left.args[0], left.args[1].aux | right.aux)
        return None
    if left is right:
        return left
    both_masked = has_constant(left, ops.AND) and has_constant(right, ops.AND)
    if both_masked and left.args[0] is right.args[0]:
        return fold.binary(ops.AND, left.args[0], left.args[1].aux | right.args[1].aux)
    return _rotation(fold, left, right) or _on_booleans(fold, inst)


def _rotation(fold: Folder, up: Value, down: Value) -> Value | None:
    """`up | down`, if it rotates."""
    if up.op is ops.LSHR:
        up, down = down, up
    width = up.type.count
    if up.op is not ops.SHL or down.op is not ops.LSHR or width not in (32, 64):
        return None
    if up.args[0] is not down.args[0]:
        return None
    one, other = up.args[1], down.args[1]
    if one.op is ops.CONST is other.op:
        complete = (one.aux + other.aux) % width == 0
    else:
        complete = _is_complement(one, other) or _is_complement(other, one)
    return fold.binary(ops.ROTL, up.args[0], one) if complete else None


def _is_complement(count: Value, other: Value) -> bool:
    """Whether two shift counts add up to a multiple of the width."""
    if count.op is not ops.SUB or count.args[0].op is not ops.CONST:
        return False
    return count.args[1] is other and not count.args[0].aux % count.type.count


def _xor(fold: Folder, inst: Value) -> Value | None:
    if inst.type.kind != "int":
        return None
    left, right = inst.args
    if right.op is not ops.CONST:
        return const(inst.type, 0) if left is right else _on_booleans(fold, inst)
    if not right.aux:
        return left
    if has_constant(left, ops.XOR):
        return fold.binary(ops.XOR, left.args[0], left.args[1].aux ^ right.aux)
    if left.op in ops.NEGATED:
        return fold.make(ops.NEGATED[left.op], I1, *left.args)
    if right.aux == 1 and left.op is ops.ZEXT and left.args[0].type is I1:
        return fold.make(ops.ZEXT, inst.type, fold.binary(ops.XOR, left.args[0], 1))
    return None


def _shift(fold: Folder, inst: Value) -> Value | None:
    if inst.type.kind != "int":
        return None
    op = inst.op
    value, count = inst.args
    width = inst.type.count
    if op is ops.ASHR and is_non_negative(value):
        return fold.binary(ops.LSHR, value, count)
    if count.op is not ops.CONST:
        # The processor masks the count at these widths, as the IR does.
        simpler = narrowed_to(count, width - 1) if width in (32, 64) else None
        return simpler and fold.binary(op, value, simpler)
    if not count.aux:
        return value
    if count.aux >= width or op is ops.ROTL:
        return None
    if has_constant(value, op) and value.args[1].aux < width:
        total = value.args[1].aux + count.aux
        if total >= width and op is not ops.ASHR:
            return const(inst.type, 0)
        return fold.binary(op, value.args[0], min(total, width - 1))
    if op is ops.SHL:
        return _shift_up(fold, value, count.aux)
    return _shift_down(fold, value, count.aux) if op is ops.LSHR else None


def _shift_up(fold: Folder, value: Value, count: int) -> Value | None:
    is_down = has_constant(value, ops.LSHR) or has_constant(value, ops.ASHR)
    if is_down and value.args[1].aux == count:
        return fold.binary(ops.AND, value.args[0], -1 << count)
    return scaled(fold, value, 1 << count)


def _shift_down(fold: Folder, value: Value, count: int) -> Value | None:
    if not possible_bits(value) >> count:
        return const(value.type, 0)
    if has_constant(value, ops.SHL) and value.args[1].aux == count:
        return fold.binary(ops.AND, value.args[0], all_ones(value) >> count)
    simpler = narrowed_to(value, all_ones(value) >> count << count)
    return simpler and fold.binary(ops.LSHR, simpler, count)


RULES: Final[dict[Op, Rule]] = {
    ops.AND: _and,
    ops.OR: _or,
    ops.XOR: _xor,
    **dict.fromkeys((ops.SHL, ops.LSHR, ops.ASHR, ops.ROTL), _shift),
}
