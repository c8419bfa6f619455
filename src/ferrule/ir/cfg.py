"""Block order, predecessors and dominators. All but `put_in_order` take a function without side
exits whose blocks are in order; results are lists indexed by block id.
"""

from __future__ import annotations

from collections.abc import Sequence

from ferrule.ir.dominators import immediate_dominators
from ferrule.ir.module import Function
from ferrule.ir.values import Block, Edge, redirect


def put_in_order(function: Function, side_exits: bool = False) -> None:
    """Sort the blocks into reverse postorder, drop the unreachable ones, and number the rest."""

    def exits(block: Block) -> list[Edge]:
        if side_exits:
            return [edge for inst in block.insts for edge in inst.exits]
        return list(block.insts[-1].exits)

    entry = function.blocks[0]
    seen = {entry}
    postorder = []
    stack = [(entry, exits(entry))]
    while stack:
        block, pending = stack[-1]
        while pending:
            # The last exit is explored first, so the first comes first in the result.
            target = pending.pop().target
            if target not in seen:
                seen.add(target)
                stack.append((target, exits(target)))
                break
        else:
            postorder.append(block)
            stack.pop()
    postorder.reverse()
    for index, block in enumerate(postorder):
        block.id = index
    function.blocks = postorder


def redirect_operands(function: Function) -> None:
    """Apply every pending `forward`."""
    for block in function.blocks:
        for inst in block.insts:
            for arg in inst.args:
                if arg.forward is not None:
                    redirect(inst.args)
                    break
            for edge in inst.exits:
                redirect(edge.args)


def predecessors(function: Function) -> list[list[int]]:
    """For each block, the source of each edge into it."""
    sources: list[list[int]] = [[] for _ in function.blocks]
    for block in function.blocks:
        for edge in block.insts[-1].exits:
            sources[edge.target.id].append(block.id)
    return sources


class DominatorTree:
    """`preorder` lists each block before those it dominates, and those without a gap."""

    def __init__(self, sources: Sequence[Sequence[int]]) -> None:
        count = len(sources)
        self.parent = immediate_dominators(sources)
        self._size = [1] * count
        for block in range(count - 1, 0, -1):
            self._size[self.parent[block]] += self._size[block]
        self._start = [0] * count
        next_free = [1] * count
        self.preorder = [0] * count
        for block in range(1, count):
            parent = self.parent[block]
            start = self._start[block] = next_free[parent]
            next_free[parent] += self._size[block]
            next_free[block] = start + 1
            self.preorder[start] = block

    def dominates(self, above: int, below: int) -> bool:
        return 0 <= self._start[below] - self._start[above] < self._size[above]
