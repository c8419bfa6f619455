"""Branch on each half of an AND or an OR of comparisons, rather than on a computed truth value."""

from __future__ import annotations

from ferrule.ir import ops
from ferrule.ir.cfg import put_in_order
from ferrule.ir.module import Function
from ferrule.ir.types import VOID
from ferrule.ir.values import Edge, Value
from ferrule.opt.dead import remove_dead_code


def split_conditions(function: Function) -> bool:
    count = len(function.blocks)
    for block in function.blocks[:count]:
        branch = block.insts[-1]
        if branch.op is not ops.BRANCH2:
            continue
        condition = branch.args[0]
        if condition.op not in (ops.AND, ops.OR):
            continue
        if not all(half.op in ops.NEGATED for half in condition.args):
            continue
        second = function.add_block(block.cold)
        second.insts.append(Value(ops.BRANCH2, VOID, condition.args[1:], None, branch.loc))
        second.insts[0].exits = [Edge(edge.target, list(edge.args)) for edge in branch.exits]
        branch.args = condition.args[:1]
        branch.exits = list(branch.exits)
        branch.exits[condition.op is ops.OR] = Edge(second, [])
    if len(function.blocks) == count:
        return False
    put_in_order(function)
    remove_dead_code(function)
    return True
