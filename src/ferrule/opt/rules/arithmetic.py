"""Sums and products.

In surface form a constant moves to the outside of a sum, where it ends up in an address mode and
lets neighbouring checks merge. Machine form only adds constants together: there an integer may be a
managed reference, which the collector would not recognise once regrouped.
"""

from __future__ import annotations

import math
from typing import Final

from ferrule.ir import ops
from ferrule.ir.opcode import Op
from ferrule.ir.types import DOUBLE, FLOAT, I64
from ferrule.ir.values import Value, const, float_const
from ferrule.opt.bits import all_ones
from ferrule.opt.constants import has_constant, number_of
from ferrule.opt.folder import Folder, Rule


def _is_negation(value: Value) -> bool:
    return value.op is ops.SUB and value.args[0].op is ops.CONST and not value.args[0].aux


def _add(fold: Folder, inst: Value) -> Value | None:
    if inst.type.kind != "int":
        return None
    left, right = inst.args
    if right.op is ops.CONST:
        if not right.aux:
            return left
        if has_constant(left, ops.ADD):
            return fold.binary(ops.ADD, left.args[0], left.args[1].aux + right.aux)
        if left.op is ops.SUB and left.args[0].op is ops.CONST and not fold.is_machine_form:
            return fold.binary(
                ops.SUB, const(inst.type, left.args[0].aux + right.aux), left.args[1]
            )
        return None
    for one, other in ((left, right), (right, left)):
        if _is_negation(one):
            return fold.binary(ops.SUB, other, one.args[1])
        if fold.is_machine_form:
            continue
        if one.op is ops.SUB and one.args[1] is other:
            return one.args[0]
        if has_constant(one, ops.ADD):
            return fold.binary(ops.ADD, fold.binary(ops.ADD, one.args[0], other), one.args[1])
    return None


def _subtract(fold: Folder, inst: Value) -> Value | None:
    if inst.type.kind != "int":
        return None
    left, right = inst.args
    if right.op is ops.CONST:
        return fold.binary(ops.ADD, left, -right.aux)
    if left is right:
        return const(inst.type, 0)
    if _is_negation(right):
        return fold.binary(ops.ADD, left, right.args[1])
    if left.op is ops.ADD and right in left.args:
        return left.args[left.args[0] is right]
    if fold.is_machine_form:
        return None
    if has_constant(right, ops.ADD):
        return fold.binary(ops.SUB, fold.binary(ops.SUB, left, right.args[0]), right.args[1])
    if has_constant(left, ops.ADD):
        return fold.binary(ops.ADD, fold.binary(ops.SUB, left.args[0], right), left.args[1])
    return None


def _multiply(fold: Folder, inst: Value) -> Value | None:
    left, right = inst.args
    if right.op is not ops.CONST or inst.type.kind != "int":
        return None
    factor = right.aux
    if factor <= 1:
        return left if factor else right
    if factor.bit_count() == 1:
        return fold.binary(ops.SHL, left, factor.bit_length() - 1)
    if factor == all_ones(inst):
        return fold.binary(ops.SUB, const(inst.type, 0), left)
    return scaled(fold, left, factor)


def scaled(fold: Folder, value: Value, factor: int) -> Value | None:
    """`value` times `factor`, if that can be pushed into what `value` is made of."""
    if has_constant(value, ops.MUL):
        return fold.binary(ops.MUL, value.args[0], value.args[1].aux * factor)
    if value.type is I64 and has_constant(value, ops.ADD) and not fold.is_machine_form:
        product = fold.binary(ops.MUL, value.args[0], factor)
        return fold.binary(ops.ADD, product, value.args[1].aux * factor)
    return None


def _divide_floats(fold: Folder, inst: Value) -> Value | None:
    left, right = inst.args
    if right.op is ops.CONST and (inst.type is DOUBLE or inst.type is FLOAT):
        divisor = number_of(right)
        fraction, exponent = math.frexp(divisor)
        if abs(fraction) == 0.5 and abs(exponent) < 100:  # its reciprocal is exact
            return fold.binary(ops.FMUL, left, float_const(inst.type, 1 / divisor))
    return None


def _negate_float(fold: Folder, inst: Value) -> Value | None:
    return inst.args[0].args[0] if inst.args[0].op is ops.FNEG else None


RULES: Final[dict[Op, Rule]] = {
    ops.ADD: _add,
    ops.SUB: _subtract,
    ops.MUL: _multiply,
    ops.FDIV: _divide_floats,
    ops.FNEG: _negate_float,
}
