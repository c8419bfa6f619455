"""Liveness and coalescing.

Instruction k reads at position 2k and writes at 2k + 1. A range is a sorted list of half-open
segments of positions, so it has holes wherever the value is dead.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate
from typing import Final

from ferrule.x64 import machine
from ferrule.x64.machine import Instr, MachineFunction, Region
from ferrule.x64.registers import NO_REGISTER, RSP, THREAD, VIRTUAL

Segment = tuple[int, int]

# A mention of a value is its instruction's number, shifted left by 3, with these flags. With none
# it is a check's lower, which would rather be in a register but can do without.
READS: Final = 1
WRITES: Final = 2
NEEDS_REGISTER: Final = 4


class Piece:
    """Part of a bundle's range, to be given one register."""

    __slots__ = ("bundle", "density", "mentions", "region", "register", "segments", "weight")

    def __init__(
        self, bundle: Bundle, segments: list[Segment], mentions: list[int], region: Region | None
    ) -> None:
        self.bundle = bundle
        self.segments = segments
        self.mentions = mentions
        self.region = region  # a loop that it lies in, until it is past splitting by loops
        self.register = NO_REGISTER
        self.weight = 0.0  # the loads and stores that a register saves
        self.density = 0.0  # that, for each instruction executed while it holds the register


class Bundle:
    """Virtual registers that share their locations."""

    __slots__ = ("hint", "is_split", "kind", "members", "mentions", "pieces", "related", "segments")

    def __init__(self, register: int, kind: int) -> None:
        self.members = [register]
        self.kind = kind
        self.segments: list[Segment] = []
        self.mentions: list[int] = []
        self.hint = NO_REGISTER
        self.related: list[int] = []  # copied to or from, but not coalesced
        self.pieces: list[Piece] = []
        self.is_split = False


class Ranges:
    def __init__(self, function: MachineFunction) -> None:
        self.function = function
        self.instrs: list[Instr] = []
        self.frequency: list[float] = []  # of each instruction
        self.starts: list[int] = []  # each block's first position, then the end
        for block in function.blocks:
            self.starts.append(2 * len(self.instrs))
            self.instrs += block.instrs
            self.frequency += [block.frequency] * len(block.instrs)
        self.starts.append(2 * len(self.instrs))
        self.frame_start = self.starts[function.early_count]
        self.elapsed = [0.0, *accumulate(self.frequency)]
        self.calls: list[int] = []  # the numbers of those that clobber
        self.bundle_of = [Bundle(register, kind) for register, kind in enumerate(function.classes)]
        self._places: dict[int, int] = {}  # the bit of each register that is live into any block
        self.live_in, live_out = self._liveness()
        copies = self._build(live_out)
        # Liveness does not see a longjmp coming back, so there no two values may share a slot.
        self._coalesce([] if function.returns_twice else copies)
        self.bundles = [
            bundle
            for register, bundle in enumerate(self.bundle_of)
            if register >= VIRTUAL and bundle.members[0] == register and bundle.segments
        ]

    def _liveness(self) -> tuple[list[int], list[int]]:
        """What is live into and out of each block, as bit sets."""
        blocks, places = self.function.blocks, self._places
        live_in: list[int] = []
        defined: list[set[int]] = []
        for block in blocks:
            exposed = 0
            written = {RSP, THREAD}
            for instr in block.instrs:
                for register in instr.uses:
                    if register not in written:
                        exposed |= 1 << places.setdefault(register, len(places))
                written.update(instr.defs)
            live_in.append(exposed)
            defined.append(written)
        surviving = [~self.bits_of(written) for written in defined]
        live_out = [0] * len(blocks)
        has_news = [True] * len(blocks)  # for its predecessors
        again = True
        while again:
            again = False
            for block in reversed(blocks):
                if not has_news[block.id]:
                    continue
                has_news[block.id], live = False, live_in[block.id]
                for source in block.sources:
                    index = source.id
                    live_out[index] |= live
                    grown = live_in[index] | live & surviving[index]
                    if grown != live_in[index]:
                        live_in[index], has_news[index] = grown, True
                        again = again or index >= block.id
        return live_in, live_out

    def bits_of(self, registers: Iterable[int]) -> int:
        """Those of `registers` that are live into any block, as in `live_in`."""
        bits = 0
        for register in self._places.keys() & registers:
            bits |= 1 << self._places[register]
        return bits

    def _build(self, live_out: list[int]) -> list[int]:
        """Fill in each register's segments and mentions. Returns the numbers of the copies."""
        bundle_of, instrs, starts = self.bundle_of, self.instrs, self.starts
        ends: dict[int, int] = {}  # where the open segment of each live register ends
        copies = []
        below, crossing = 0, list(self._places)
        for index in range(len(live_out) - 1, -1, -1):
            boundary, live = starts[index + 1], live_out[index]
            changed = below ^ live
            while changed:
                place = changed.bit_length() - 1
                changed ^= 1 << place
                register = crossing[place]
                if register in ends:
                    bundle_of[register].segments.append((boundary, ends.pop(register)))
                else:
                    ends[register] = boundary
            below = self.live_in[index]
            for number in range(boundary // 2 - 1, starts[index] // 2 - 1, -1):
                instr = instrs[number]
                form, position, mention = instr.form, 2 * number + 1, number << 3
                written = mention | WRITES | NEEDS_REGISTER
                if form is machine.COPY:
                    copies.append(number)
                    written = mention | WRITES
                elif form is machine.IMMEDIATE and -(1 << 31) <= instr.aux < 1 << 31:
                    written = mention | WRITES
                elif form.clobbers:
                    self.calls.append(number)
                uses = instr.uses
                for register in instr.defs:
                    bundle = bundle_of[register]
                    bundle.mentions.append(written)
                    if register in uses:
                        ends.setdefault(register, position + 1)
                    else:
                        end = ends.pop(register, position + 1)
                        bundle.segments.append((position - form.early, end))
                foldable = form.foldable
                for operand, register in enumerate(uses):
                    if register not in ends:
                        if register in (RSP, THREAD):
                            continue
                        ends[register] = position
                    if foldable == operand:
                        bundle_of[register].mentions.append(
                            mention if form is machine.CHECK else mention | READS
                        )
                    elif foldable >= -1 or (foldable == machine.LATER_USES and not operand):
                        bundle_of[register].mentions.append(mention | READS | NEEDS_REGISTER)
        self.calls.reverse()
        for bundle in bundle_of:
            bundle.segments.reverse()
        return copies

    def _coalesce(self, copies: list[int]) -> None:
        bundle_of = self.bundle_of
        copies.sort(key=self.frequency.__getitem__, reverse=True)
        for number in copies:
            instr = self.instrs[number]
            target, source = instr.defs[0], instr.uses[0]
            big, small = bundle_of[target], bundle_of[source]
            if target < VIRTUAL or source < VIRTUAL:
                virtual, fixed = (small, target) if target < VIRTUAL else (big, source)
                if virtual.hint == NO_REGISTER and fixed != THREAD:
                    virtual.hint = fixed
                continue
            if big is small:
                continue
            if len(big.segments) < len(small.segments):
                big, small = small, big
            if _overlap(big.segments, small.segments):
                big.related.append(small.members[0])
                small.related.append(big.members[0])
                continue
            for segment in small.segments:
                _insert(big.segments, segment)
            if len(big.members) < len(small.members):
                small.segments = big.segments
                big, small = small, big
            big.members += small.members
            big.mentions += small.mentions
            big.related += small.related
            if big.hint == NO_REGISTER:
                big.hint = small.hint
            for register in small.members:
                bundle_of[register] = big

    def whole(self, bundle: Bundle) -> Piece:
        """The bundle as one piece, with one mention for each instruction that needs it."""
        mentions: list[int] = []
        for mention in sorted(bundle.mentions):
            if not mentions or mentions[-1] >> 3 != mention >> 3:
                mentions.append(mention)
            elif self.instrs[mention >> 3].form is machine.COPY:
                mentions.pop()  # from the bundle to itself
            else:
                mentions[-1] |= mention
        return self.weighed(Piece(bundle, bundle.segments, mentions, self.function.region))

    def weighed(self, piece: Piece) -> Piece:
        elapsed, frequency = self.elapsed, self.frequency
        weight = held = 0.0
        for mention in piece.mentions:
            weight += frequency[mention >> 3] * COSTS[mention & 7]
        for start, end in piece.segments:
            held += elapsed[(end + 1) >> 1] - elapsed[start >> 1]
        piece.weight = weight
        piece.density = weight / held if held > 0 else 0.0
        return piece


# What a mention costs if its value is in memory, by its flags. A folded load is cheap, and a value
# that is loaded, changed and stored delays the next change too.
COSTS: Final = (1.0, 0.5, 1.0, 0.0, 0.0, 1.0, 1.0, 3.0)


def _overlap(many: list[Segment], few: list[Segment]) -> bool:
    for start, end in few:
        index = bisect_left(many, (end, 0))
        if index and many[index - 1][1] > start:
            return True
    return False


def _insert(segments: list[Segment], segment: Segment) -> None:
    """Segments that touch in the middle of an instruction become one."""
    start, end = segment
    first = last = bisect_left(segments, segment)
    if first and start & 1 and segments[first - 1][1] == start:
        first -= 1
        start = segments[first][0]
    if last < len(segments) and end & 1 and segments[last][0] == end:
        end = segments[last][1]
        last += 1
    segments[first:last] = [(start, end)]
