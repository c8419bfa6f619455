"""Writes locations into the instructions, and moves values where their location changes.

A split bundle's slot is up to date everywhere except in its *dirty* pieces: those that change the
value, and find it cheaper to store on the way out than after each change.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from heapq import heappop, heappush

from ferrule.ir.types import round_up
from ferrule.x64 import machine
from ferrule.x64.machine import Instr, MachineBlock
from ferrule.x64.regalloc.dead_moves import remove_dead_moves
from ferrule.x64.regalloc.ranges import WRITES, Bundle, Piece, Ranges
from ferrule.x64.registers import NO_REGISTER, SCRATCH, VIRTUAL

Move = tuple[int, int, int]  # target, source, register class
# Where moves go: before the instruction with this number, or on the edge between two blocks.
Gap = int | tuple[int, int]


def resolve(ranges: Ranges) -> None:
    location = list(range(len(ranges.bundle_of)))
    split: dict[int, _Split] = {}
    slots = _Slots(ranges)
    gaps: defaultdict[Gap, list[Move]] = defaultdict(list)
    for bundle in ranges.bundles:
        if not bundle.is_split:
            for member in bundle.members:
                location[member] = bundle.pieces[-1].register
    for bundle in sorted((b for b in ranges.bundles if b.is_split), key=lambda b: b.segments[0]):
        places = _Split(ranges, bundle, slots.take(bundle))
        places.add_moves(gaps)
        split.update(dict.fromkeys(bundle.members, places))
        for member in bundle.members:
            location[member] = NO_REGISTER
    for number, instr in enumerate(ranges.instrs):
        for operands, position in ((instr.uses, 2 * number), (instr.defs, 2 * number + 1)):
            for index, register in enumerate(operands):
                found = location[register]
                operands[index] = split[register].location(position) if found < 0 else found
    if gaps:
        _insert(ranges, gaps)
    if gaps and not ranges.function.returns_twice:
        remove_dead_moves(ranges.function)


class _Slots:
    """Slot n is the word at location VIRTUAL + n. Bundles must come in the order they start."""

    def __init__(self, ranges: Ranges) -> None:
        self.function = ranges.function
        self.freed: dict[int, list[tuple[int, int]]] = {8: [], 16: []}

    def take(self, bundle: Bundle) -> int:
        size = 16 if bundle.kind == machine.WIDE else 8
        freed = self.freed[size]
        # After a longjmp, a slot that had been reused could pass an integer off as a capability.
        if freed and freed[0][0] < bundle.segments[0][0] and not self.function.returns_twice:
            slot = heappop(freed)[1]
        else:
            offset = round_up(self.function.spill_size, size)
            self.function.spill_size = offset + size
            slot = VIRTUAL + offset // 8
        heappush(freed, (bundle.segments[-1][1], slot))
        return slot


class _Split:
    """Where one split bundle is at each position."""

    def __init__(self, ranges: Ranges, bundle: Bundle, slot: int) -> None:
        self.ranges = ranges
        self.bundle = bundle
        self.slot = slot
        self.pieces = [p for p in dict.fromkeys(bundle.pieces) if p.register != NO_REGISTER]
        parts = [(start, end, piece) for piece in self.pieces for start, end in piece.segments]
        self.parts = sorted(parts, key=lambda part: part[0])
        self.starts = [part[0] for part in self.parts]

    def piece_at(self, position: int) -> Piece | None:
        index = bisect_right(self.starts, position) - 1
        return self.parts[index][2] if index >= 0 and position < self.parts[index][1] else None

    def location(self, position: int) -> int:
        piece = self.piece_at(position)
        return self.slot if piece is None else piece.register

    def _flows_into(self, position: int) -> bool:
        """Whether the value is live from the previous position to this one."""
        segments = self.bundle.segments
        index = bisect_left(segments, (position, 0))
        return index > 0 and segments[index - 1][1] > position

    def _transitions(self) -> list[tuple[Gap, float, Piece | None, Piece | None]]:
        """Each gap in which the value goes from one piece to another; None is the slot."""
        ranges, piece_at = self.ranges, self.piece_at
        starts, blocks = ranges.starts, ranges.function.blocks
        members = ranges.bits_of(self.bundle.members)
        found: list[tuple[Gap, float, Piece | None, Piece | None]] = []
        for start, end, piece in self.parts:
            first, last = bisect_left(starts, start), bisect_left(starts, end)
            if starts[first] != start and self._flows_into(start):
                found.append((start // 2, ranges.frequency[start // 2], piece_at(start - 1), piece))
            if starts[last] != end and self._flows_into(end) and piece_at(end) is None:
                found.append((end // 2, ranges.frequency[end // 2], piece, None))
            for block in blocks[first:last]:
                if not members & ranges.live_in[block.id]:
                    continue
                for source in block.sources:
                    leaving = starts[source.id + 1] - 1
                    if not start <= leaving < end and piece_at(leaving) is None:
                        found.append(((source.id, block.id), 0.0, None, piece))
            for block in blocks[bisect_right(starts, start) - 1 : bisect_right(starts, end) - 1]:
                for successor, weight in zip(block.successors, block.weights, strict=True):
                    entering = starts[successor.id]
                    if start <= entering < end or not members & ranges.live_in[successor.id]:
                        continue
                    if (after := piece_at(entering)) is not piece:
                        found.append(((block.id, successor.id), weight, piece, after))
        return found

    def add_moves(self, gaps: defaultdict[Gap, list[Move]]) -> None:
        transitions = self._transitions()
        kind, frequency = self.bundle.kind, self.ranges.frequency
        leaving: defaultdict[Piece | None, float] = defaultdict(float)
        for _, weight, before, _ in transitions:
            leaving[before] += weight
        dirty = set()
        for piece in self.pieces:
            writes = [mention >> 3 for mention in piece.mentions if mention & WRITES]
            # The first half of a two-address operation need not be stored.
            again = set(writes)
            writes = [
                n for n in writes if n + 1 not in again or self.piece_at(2 * n + 2) is not piece
            ]
            has_no_frame = piece.segments[0][0] < self.ranges.frame_start
            if writes and (has_no_frame or sum(frequency[n] for n in writes) > leaving[piece]):
                dirty.add(piece)
                continue
            for number in writes:
                gaps[number + 1].append((self.slot, piece.register, kind))
        for gap, _, before, after in transitions:
            source = self.slot if before is None else before.register
            if before in dirty and after not in dirty:
                gaps[gap].append((self.slot, source, kind))
            if after is not None and after.register != source:
                gaps[gap].append((after.register, source, kind))


def _insert(ranges: Ranges, gaps: dict[Gap, list[Move]]) -> None:
    blocks = ranges.function.blocks
    inside = sorted((gap for gap in gaps if isinstance(gap, int)), reverse=True)
    for number in inside:
        index = bisect_right(ranges.starts, 2 * number) - 1
        at = number - ranges.starts[index] // 2
        blocks[index].instrs[at:at] = _in_sequence(gaps[number])
    added: defaultdict[MachineBlock, list[MachineBlock]] = defaultdict(list)
    for gap, moves in gaps.items():
        if isinstance(gap, int):
            continue
        source, target = blocks[gap[0]], blocks[gap[1]]
        if source.instrs[-1].form is machine.JUMP:
            source.instrs[-1:-1] = _in_sequence(moves)
        elif len(target.sources) == 1:
            target.instrs[:0] = _in_sequence(moves)
        else:
            added[source].append(_split_edge(source, target, _in_sequence(moves)))
    ranges.function.blocks = [each for block in blocks for each in (block, *added.get(block, ()))]


def _split_edge(source: MachineBlock, target: MachineBlock, instrs: list[Instr]) -> MachineBlock:
    number = source.successors.index(target)
    between = MachineBlock(source.weights[number], source.cold or target.cold)
    between.instrs = [*instrs, Instr(machine.JUMP, [], [])]
    between.successors, between.weights, between.sources = [target], [between.frequency], [source]
    source.successors[number] = target.sources[target.sources.index(source)] = between
    return between


def _in_sequence(moves: list[Move]) -> list[Instr]:
    """Instructions with the effect of making all of `moves` at once."""

    def copy(target: int, source: int, kind: int) -> Instr:
        return Instr(machine.COPY, [target], [source], None, kind)

    # Each slot is one bundle's, so stores can go first and loads last.
    instrs = [copy(*move) for move in dict.fromkeys(moves) if move[0] >= VIRTUAL]
    pending = {
        target: (source, kind) for target, source, kind in moves if max(target, source) < VIRTUAL
    }
    while pending:
        needed = {source for source, _ in pending.values()}
        ready = [target for target in pending if target not in needed]
        instrs += [copy(target, *pending.pop(target)) for target in ready]
        if ready:
            continue
        target, (source, kind) = pending.popitem()
        if kind == machine.INTEGER:
            instrs.append(Instr(machine.EXCHANGE, [target, source], [target, source]))
            displaced = source
        else:
            instrs += [copy(SCRATCH, target, kind), copy(target, source, kind)]
            displaced = SCRATCH
        renamed = {to: (displaced if by == target else by, k) for to, (by, k) in pending.items()}
        pending = {to: move for to, move in renamed.items() if to != move[0]}
    return instrs + [copy(*move) for move in moves if move[1] >= VIRTUAL]
