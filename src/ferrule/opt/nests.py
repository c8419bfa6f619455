"""A function's loops, each entered from a block of its own."""

from __future__ import annotations

from ferrule.ir import ops
from ferrule.ir.cfg import DominatorTree, predecessors, put_in_order
from ferrule.ir.loops import Loop, LoopForest
from ferrule.ir.module import Function
from ferrule.ir.values import Block, Edge
from ferrule.opt.exits import jump


def has_cycle(function: Function) -> bool:
    return any(
        edge.target.id <= block.id for block in function.blocks for edge in block.insts[-1].exits
    )


class Nest:
    """Adds the preheaders that are missing, then describes the result until it is next changed."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self._analyse()
        if sum(self._add_preheader(loop) for loop in self.forest.loops):
            put_in_order(function)
            self._analyse()

    def _analyse(self) -> None:
        self.blocks = list(self.function.blocks)
        self.sources = predecessors(self.function)
        self.tree = DominatorTree(self.sources)
        self.forest = LoopForest(self.sources, self.tree)

    def _entering(self, loop: Loop) -> list[Block]:
        latches = set(loop.latches)
        outside = (source for source in self.sources[loop.header] if source not in latches)
        return [self.blocks[source] for source in dict.fromkeys(outside)]

    def _add_preheader(self, loop: Loop) -> bool:
        header = self.blocks[loop.header]
        entering = self._entering(loop)
        if len(entering) == 1 and entering[0].insts[-1].op is ops.BRANCH:
            return False
        if header.insts[0].op is ops.EXCEPTION:
            return False
        preheader = self.function.add_block(header.cold)
        edges = [e for block in entering for e in block.insts[-1].exits if e.target is header]
        if len(edges) == 1:
            args, edges[0].args = edges[0].args, []
        else:
            args = [preheader.add_param(param.type) for param in header.params]
        preheader.insts.append(jump(Edge(header, args), header.insts[0]))
        for edge in edges:
            edge.target = preheader
        return True

    def preheader(self, loop: Loop) -> Block | None:
        """None only for a loop that is entered by catching an exception."""
        first, *others = self._entering(loop)
        return None if others or first.insts[-1].op is not ops.BRANCH else first

    def is_inside(self, loop: Loop, block: Block) -> bool:
        return loop.contains(self.forest.innermost[block.id])

    def runs_every_time(self, loop: Loop, index: int) -> bool:
        """Whether no iteration reaches the next without running block `index`."""
        return all(self.tree.dominates(index, latch) for latch in loop.latches)
