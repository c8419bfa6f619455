"""Cuts a piece that fits no register into smaller ones. The first way that applies is taken:

1. By loops, so that what happens outside a loop costs nothing inside it.
2. Around the conflicts of one register, if they run rarely enough: a cold call, say.
3. Into runs of nearby mentions, with the value in its spill slot between runs.
4. In two, down to single instructions.

Every cut falls between two instructions.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from itertools import accumulate
from math import inf
from typing import Final

from ferrule.x64.machine import Region
from ferrule.x64.regalloc.occupancy import Occupancy
from ferrule.x64.regalloc.ranges import COSTS, NEEDS_REGISTER, READS, WRITES, Piece, Ranges, Segment

UNSPILLABLE: Final = inf
LONGEST_GAP: Final = 48  # instructions between two mentions of a run


class Splitter:
    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        # Equal for blocks that control passes straight through, with no other way in.
        blocks = ranges.function.blocks
        self.traces = list(
            accumulate(len(b.sources) != 1 or b.sources[0].id != b.id - 1 or b.cold for b in blocks)
        )

    def split(self, piece: Piece, registers: dict[int, Occupancy]) -> list[Piece]:
        """The parts worth a register. One that is sure of its register has it set."""
        if not piece.mentions:
            return []
        if piece.region is not None:
            parts = self._by_loops(piece, piece.region) or self._around_conflicts(piece, registers)
            if parts:
                return parts
        return self._into_runs(piece)

    def at_frame_start(self, piece: Piece) -> list[Piece]:
        cut = self.ranges.frame_start
        if not piece.segments[0][0] < cut < piece.segments[-1][1]:
            return [piece]
        piece.bundle.is_split = True
        spans = (0, cut), (cut, self.ranges.starts[-1])
        return [self._part(piece, [span], piece.region) for span in spans]

    def _part(self, piece: Piece, spans: list[Segment], region: Region | None) -> Piece:
        """What lies within `spans`, which are sorted."""
        segments: list[Segment] = []
        mentions: list[int] = []
        whole = piece.segments
        for low, high in spans:
            first = max(bisect_left(whole, (low, 0)) - 1, 0)
            for start, end in whole[first : bisect_left(whole, (high, 0))]:
                if end > low:
                    segments.append((max(start, low), min(end, high)))
            first = bisect_left(piece.mentions, low << 2)
            mentions += piece.mentions[first : bisect_left(piece.mentions, high << 2)]
        return self.ranges.weighed(Piece(piece.bundle, segments, mentions, region))

    def _rest(self, piece: Piece, holes: list[Segment]) -> Piece:
        edges = [0, *(edge for hole in holes for edge in hole), self.ranges.starts[-1]]
        spans = [span for span in zip(edges[::2], edges[1::2], strict=True) if span[0] < span[1]]
        return self._part(piece, spans, piece.region)

    def _by_loops(self, piece: Piece, region: Region) -> list[Piece]:
        starts = self.ranges.starts
        low, high = piece.segments[0][0], piece.segments[-1][1]
        while True:
            loops = region.children
            first = bisect_right(loops, low, key=lambda loop: starts[loop.last])
            loops = loops[first : bisect_left(loops, high, key=lambda loop: starts[loop.first])]
            if len(loops) != 1 or low < starts[loops[0].first] or high > starts[loops[0].last]:
                break
            region = loops[0]
        spans = [(starts[loop.first], starts[loop.last]) for loop in loops]
        parts = [self._part(piece, [span], loop) for span, loop in zip(spans, loops, strict=True)]
        if not any(part.segments for part in parts):
            return []
        return [part for part in (self._rest(piece, spans), *parts) if part.mentions]

    def _around_conflicts(self, piece: Piece, registers: dict[int, Occupancy]) -> list[Piece]:
        frequency = self.ranges.frequency
        # A value that changes may have to be stored before each hole as well as loaded after it.
        writes = sum(frequency[mention >> 3] for mention in piece.mentions if mention & WRITES)
        running = [0.0, *accumulate(frequency[m >> 3] * COSTS[m & 7] for m in piece.mentions)]
        best, lowest = None, 0.8 * piece.weight
        for register, occupancy in registers.items():
            moves = lost = 0.0
            for start, end in occupancy.conflicts(piece.segments):
                moves += max(frequency[start >> 1], frequency[(end - 1) >> 1])
                lost += running[bisect_left(piece.mentions, (end + 1) >> 1 << 3)]
                lost -= running[bisect_left(piece.mentions, start >> 1 << 3)]
                if moves + lost >= lowest:
                    break
            cost = moves + min(moves, writes) + lost
            if cost < lowest:
                best, lowest = register, cost
        if best is None:
            return []
        holes: list[Segment] = []
        for conflict in registers[best].conflicts(piece.segments):
            start, end = self._widened(piece, *conflict)
            if holes and start <= holes[-1][1]:
                start = holes.pop()[0]
            holes.append((start, end))
        kept = self._rest(piece, holes)
        if not kept.mentions:
            return []
        kept.register = best
        return [
            kept,
            *(run for hole in holes for run in self._runs(self._part(piece, [hole], None))),
        ]

    def _widened(self, piece: Piece, start: int, end: int) -> Segment:
        """A hole reaches to the nearest mentions, or to the ends of its blocks."""
        starts, mentions = self.ranges.starts, piece.mentions
        low, high = starts[bisect_right(starts, start) - 1], starts[bisect_left(starts, end)]
        before = bisect_left(mentions, start >> 1 << 3)
        if before:
            low = max(low, 2 * (mentions[before - 1] >> 3) + 2)
        after = bisect_left(mentions, (end + 1) >> 1 << 3)
        if after < len(mentions):
            high = min(high, 2 * (mentions[after] >> 3))
        return low, high

    def _into_runs(self, piece: Piece) -> list[Piece]:
        runs = self._runs(piece)
        if len(runs) != 1 or runs[0].segments != piece.segments or runs[0].density == UNSPILLABLE:
            return runs
        mentions = piece.mentions
        if len(mentions) == 1:
            return []
        middle = len(mentions) // 2
        cut = max(
            range(1, len(mentions)),
            key=lambda at: ((mentions[at] >> 3) - (mentions[at - 1] >> 3), -abs(at - middle)),
        )
        return self._run(piece, mentions[:cut]) + self._run(piece, mentions[cut:])

    def _runs(self, piece: Piece) -> list[Piece]:
        mentions = piece.mentions
        runs = []
        first = 0
        for index in range(1, len(mentions) + 1):
            if index == len(mentions) or not self._is_near(mentions[index - 1], mentions[index]):
                runs += self._run(piece, mentions[first:index])
                first = index
        return runs

    def _is_near(self, mention: int, following: int) -> bool:
        earlier, later = mention >> 3, following >> 3
        starts, calls = self.ranges.starts, self.ranges.calls
        return (
            later - earlier < LONGEST_GAP
            and bisect_left(calls, earlier) == bisect_left(calls, later)
            and self.traces[bisect_right(starts, 2 * earlier) - 1]
            == self.traces[bisect_right(starts, 2 * later) - 1]
        )

    def _run(self, piece: Piece, mentions: list[int]) -> list[Piece]:
        if len(mentions) == 1 and mentions[0] & 7 in (READS, WRITES):
            return []
        run = self._part(piece, [(2 * (mentions[0] >> 3), 2 * (mentions[-1] >> 3) + 2)], None)
        if len(mentions) == 1 and mentions[0] & NEEDS_REGISTER:
            run.density = UNSPILLABLE
        return [run]
