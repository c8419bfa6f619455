"""Block order, predecessors and dominators. All but `put_in_order` take a function without side
exits whose blocks are in order; results are lists indexed by block id.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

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
        self.parent, self.preorder, self._start, self._size = _tree(tuple(map(tuple, sources)))

    def dominates(self, above: int, below: int) -> bool:
        return 0 <= self._start[below] - self._start[above] < self._size[above]


# Most passes leave the graph as it was, and small functions share their shapes.
@lru_cache(maxsize=256)
def _tree(sources: tuple[tuple[int, ...], ...]) -> tuple[tuple[int, ...], ...]:
    """The parents, the preorder, and where each subtree starts in that, and its size."""
    count = len(sources)
    parents = immediate_dominators(sources)
    sizes = [1] * count
    for block in range(count - 1, 0, -1):
        sizes[parents[block]] += sizes[block]
    starts, preorder, next_free = [0] * count, [0] * count, [1] * count
    for block in range(1, count):
        parent = parents[block]
        start = starts[block] = next_free[parent]
        next_free[parent] += sizes[block]
        next_free[block] = start + 1
        preorder[start] = block
    return tuple(parents), tuple(preorder), tuple(starts), tuple(sizes)
