"""Remove the instructions and block parameters that nothing needs.

Whatever may fault is needed, used or not: a dead load stays unless it is known to be valid.
"""

from __future__ import annotations

from itertools import compress
from typing import Final

from ferrule.ir import ops, raw
from ferrule.ir.module import Function
from ferrule.ir.opcode import KEPT
from ferrule.ir.types import REF
from ferrule.ir.values import Value
from ferrule.opt.constants import DIVISIONS, is_safe_division
from ferrule.opt.objects import is_valid_access

_SOMETIMES_HARMLESS: Final = frozenset((ops.LOAD, ops.PTRCAST, ops.REFCAST, *DIVISIONS))


def remove_dead_code(function: Function) -> None:
    needed = _needed(function)
    masks: dict[int, list[bool]] = {}
    for block in function.blocks:
        block.insts = [inst for inst in block.insts if inst in needed]
        if block.id and not needed.issuperset(block.params):
            masks[block.id] = [param in needed for param in block.params]
            block.params = list(compress(block.params, masks[block.id]))
    if masks:
        for block in function.blocks:
            for edge in block.insts[-1].exits:
                if edge.target.id in masks:
                    edge.args = list(compress(edge.args, masks[edge.target.id]))


def _needed(function: Function) -> set[Value]:
    pending: list[Value] = []
    suppliers: dict[Value, list[Value]] = {}  # of each parameter, result and frame object
    for block in function.blocks:
        for inst in block.insts:
            effects = inst.op.effects
            if effects & KEPT:
                if inst.op is raw.OPEN:
                    suppliers.setdefault(inst.args[0], []).append(inst)
                elif inst.op not in _SOMETIMES_HARMLESS or not _is_harmless(inst):
                    pending.append(inst)
            elif inst.op is raw.READ and not inst.aux.is_plain:
                pending.append(inst)
            elif inst.results:
                suppliers.update((result, [inst]) for result in inst.results)
        pending.append(inst)
        for edge in inst.exits:
            for param, arg in zip(edge.target.params, edge.args, strict=True):
                if param in suppliers:
                    suppliers[param].append(arg)
                else:
                    suppliers[param] = [arg]
    needed: set[Value] = set()
    while pending:
        value = pending.pop()
        if value not in needed:
            needed.add(value)
            pending += value.args or suppliers.get(value, ())
    return needed


def _is_harmless(inst: Value) -> bool:
    """Whether an instruction whose opcode has lasting effects has none with these operands."""
    op = inst.op
    if op is ops.LOAD:
        return is_valid_access(inst)
    if op is ops.PTRCAST:
        return inst.type.kind != "int"  # only a cast to an integer exposes an object
    if op is ops.REFCAST:
        return inst.type is REF or inst.type.kind == "funcref"
    return is_safe_division(inst)
