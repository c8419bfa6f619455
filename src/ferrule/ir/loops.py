"""Natural loops and how they nest. A cycle with several entries is not a loop."""

from __future__ import annotations

from collections.abc import Sequence

from ferrule.ir.cfg import DominatorTree


class Loop:
    __slots__ = ("children", "depth", "header", "latches", "own_blocks", "parent")

    def __init__(self, header: int, latches: list[int]) -> None:
        self.header = header
        self.latches = latches  # the sources of its back edges
        self.parent: Loop | None = None
        self.children: list[Loop] = []
        self.own_blocks: list[int] = []  # in order, without those of the loops inside
        self.depth = 1

    def contains(self, inner: Loop | None) -> bool:
        while inner is not None and inner.depth > self.depth:
            inner = inner.parent
        return inner is self

    def blocks(self) -> list[int]:
        """Every block inside, in order."""
        loops = [self]
        for loop in loops:
            loops += loop.children
        return sorted(block for loop in loops for block in loop.own_blocks)


class LoopForest:
    """`loops` lists inner loops before outer ones; `innermost` is indexed by block id."""

    def __init__(self, sources: Sequence[Sequence[int]], dominators: DominatorTree) -> None:
        self.sources = sources
        self.loops: list[Loop] = []
        self.innermost: list[Loop | None] = [None] * len(sources)
        for header in range(len(sources) - 1, 0, -1):
            latches = [
                s for s in sources[header] if s >= header and dominators.dominates(header, s)
            ]
            if latches:
                self._collect(Loop(header, latches), sources)
        for loop in reversed(self.loops):
            if loop.parent is not None:
                loop.depth = loop.parent.depth + 1
        for block, owner in enumerate(self.innermost):
            if owner is not None:
                owner.own_blocks.append(block)

    def _collect(self, loop: Loop, sources: Sequence[Sequence[int]]) -> None:
        self.loops.append(loop)
        self.innermost[loop.header] = loop
        pending = list(loop.latches)
        while pending:
            block = pending.pop()
            inner = self.innermost[block]
            if inner is None:
                self.innermost[block] = loop
                pending += sources[block]
                continue
            while inner.parent is not None:
                inner = inner.parent
            if inner is not loop:
                inner.parent = loop
                loop.children.append(inner)
                pending += sources[inner.header]
