"""Turns the EXC clause of a division or an access into a branch before it.

Such an instruction takes its exceptional edge only for a zero divisor or a NULL location, which can
be tested first. What is left cannot fail that way, and needs no exits.
"""

from __future__ import annotations

from functools import reduce
from typing import Final

from ferrule.ir import ops
from ferrule.ir.types import I64
from ferrule.ir.values import Value, const
from ferrule.lower.sweep import Sweep

# The operand that must not be zero.
TESTED_OPERAND: Final = {
    **dict.fromkeys((ops.SDIV, ops.SREM, ops.UDIV, ops.UREM), 1),
    **dict.fromkeys((ops.LOAD, ops.STORE, ops.CMPXCHG, ops.ATOMICRMW), 0),
}


class ExceptionalEdges(Sweep):
    def visit(self, inst: Value) -> None:
        if not inst.exits or inst.op not in TESTED_OPERAND:
            self.block.insts.append(inst)
            return
        normal, exceptional = inst.exits
        failed = self._is_zero(inst.args[TESTED_OPERAND[inst.op]])
        self.leave_if(failed, exceptional.target, *exceptional.args)
        inst.exits = ()
        self.block.insts.append(inst)
        self.branch(normal.target, *normal.args)

    def _is_zero(self, value: Value) -> Value:
        lanes = [value]
        if value.type.kind == "vector":
            lanes = [
                self.emit(ops.EXTRACTELEMENT, value.type.members[0], [value, const(I64, lane)])
                for lane in range(value.type.count)
            ]
        tests = [self.apply(ops.EQ, lane, 0) for lane in lanes]
        return reduce(lambda one, other: self.apply(ops.OR, one, other), tests)
