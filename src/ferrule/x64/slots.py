"""Rounds the address of each shadow access down to its word, which selection takes for granted.

Fields of one pointer share the rounding, as (p + 8k) & ~7 is (p & ~7) + 8k. The start of a stack
object or a global needs none.
"""

from __future__ import annotations

from ferrule.ir import ops, raw
from ferrule.ir.builder import Builder
from ferrule.ir.checks import size_of
from ferrule.ir.module import Function
from ferrule.ir.values import Value
from ferrule.safety.addresses import peel


def align_shadow_accesses(function: Function) -> None:
    b = Builder(function, function.blocks[0])
    for block in function.blocks:
        rounded: dict[Value, Value] = {}
        for inst in b.restart(block):
            if inst.op is raw.READ_LOWER or inst.op is raw.WRITE_LOWER:
                root, offset = peel(inst.args[0])
                b.loc = inst.loc
                if size_of(root.args[0] if root.op is raw.BASE else root) is not None:
                    rounded[root], offset = root, offset & -8
                elif offset % 8:
                    root, offset = inst.args[0], 0
                if root not in rounded:
                    rounded[root] = b.apply(ops.AND, root, -8)
                inst.args[0] = b.offset(rounded[root], offset)
            elif inst.op is raw.ENTER:  # not worth a register that survives a call
                rounded = {}
            block.insts.append(inst)
