"""Move a value down to the block that dominates its uses, so that other paths do not pay for it.

Nothing enters a loop, so nothing runs more often than before. A LOCAL sinks too: until its first
use nobody can tell when it was made, and making one costs clearing it or even allocating it.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops
from ferrule.ir.cfg import DominatorTree, predecessors
from ferrule.ir.loops import LoopForest
from ferrule.ir.module import Function
from ferrule.ir.values import Block, Value

_LONGEST_CLIMB: Final = 64  # up the dominator tree, for one value at a time


def sink_values(function: Function) -> bool:
    return len(function.blocks) > 1 and _Sinker(function).run()


class _Sinker:
    def __init__(self, function: Function) -> None:
        self.blocks = function.blocks
        sources = predecessors(function)
        self.tree = DominatorTree(sources)
        forest = LoopForest(sources, self.tree)
        self.innermost = forest.innermost
        back_edges = sum(source >= index for index, s in enumerate(sources) for source in s)
        # A cycle that is no loop would go unseen, and ENDLOCALS ends all made since its mark.
        self.has_only_loops = back_edges == sum(len(loop.latches) for loop in forest.loops)
        self.may_sink_locals = not any(
            inst.op is ops.MARKLOCALS for block in self.blocks for inst in block.insts
        )
        self.wanted_in: dict[Value, int] = {}  # a block that dominates the uses seen so far

    def run(self) -> bool:
        if not self.has_only_loops:
            return False
        arrivals: dict[int, list[Value]] = {}
        for block in reversed(self.blocks):
            for edge in block.insts[-1].exits:
                self._note_uses(edge.args, block.id)
            kept: list[Value] = []
            for inst in reversed(block.insts):
                target = block.id
                if self.wanted_in.get(inst, target) != target and self._may_sink(inst):
                    target = self._destination(inst, block)
                (kept if target == block.id else arrivals.setdefault(target, [])).append(inst)
                self._note_uses(inst.args, target)
            block.insts = kept[::-1]
        for index, insts in arrivals.items():
            block = self.blocks[index]
            start = int(block.insts[0].op is ops.EXCEPTION)
            block.insts[start:start] = reversed(insts)
        return bool(arrivals)

    def _note_uses(self, values: list[Value], index: int) -> None:
        for value in values:
            if value.args or value.op is ops.LOCAL:
                common = self.wanted_in.setdefault(value, index)
                if common != index:
                    self.wanted_in[value] = self._common_dominator(common, index)

    def _common_dominator(self, one: int, other: int) -> int:
        """Or the entry, if that is far to seek."""
        for _ in range(_LONGEST_CLIMB):
            if self.tree.dominates(other, one):
                return other
            other = self.tree.parent[other]
        return 0

    def _may_sink(self, inst: Value) -> bool:
        if inst.op is ops.LOCAL:
            return self.may_sink_locals
        return not inst.op.effects

    def _destination(self, inst: Value, home: Block) -> int:
        target = self.wanted_in[inst]
        here = self.innermost[home.id]
        while target > home.id:
            loop = self.innermost[target]
            if loop is None or loop.contains(here):
                break
            target = self.tree.parent[loop.header]
        if target <= home.id:
            return home.id
        # Two operands take more registers than their result, so they go only where it pays.
        operands = sum(arg.op is not ops.CONST and arg.op is not ops.SYMBOL for arg in inst.args)
        is_near = self.tree.parent[target] == home.id and any(
            edge.target.id == target for edge in home.insts[-1].exits
        )
        return target if operands < 2 or is_near else home.id
