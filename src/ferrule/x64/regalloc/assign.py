"""Hands out registers.

Pieces are taken densest first. One that finds no free register evicts pieces less dense than
itself, or else is split. That ends: eviction only goes down in density, splitting only makes
smaller pieces, and a piece of one instruction is denser than any other.
"""

from __future__ import annotations

from heapq import heapify, heappop, heappush
from itertools import count
from typing import Final

from ferrule.errors import InternalError
from ferrule.x64 import machine
from ferrule.x64.regalloc.occupancy import Occupancy
from ferrule.x64.regalloc.ranges import Piece, Ranges
from ferrule.x64.regalloc.split import UNSPILLABLE, Splitter
from ferrule.x64.registers import (
    ARGUMENTS,
    CALLEE_SAVED,
    CALLER_SAVED,
    FLOAT_ARGUMENTS,
    FLOATS,
    NO_REGISTER,
)

SAVING_COST: Final = 1.5  # of pushing and popping a callee-saved register, in loads and stores


def assign_registers(ranges: Ranges) -> None:
    _Assigner(ranges).run()


class _Assigner:
    def __init__(self, ranges: Ranges) -> None:
        self.ranges = ranges
        self.splitter = Splitter(ranges)
        self.integers = list(CALLER_SAVED)  # gains each callee-saved register at its first use
        self.unsaved = list(CALLEE_SAVED)
        self.clobbered = bytearray(ranges.starts[-1])
        for number in ranges.calls:
            self.clobbered[2 * number + 1] = 1
        self.occupancy = _Occupancies(self)
        self.tickets = count()
        pieces = [ranges.whole(bundle) for bundle in ranges.bundles]
        if ranges.frame_start:
            pieces = [part for piece in pieces for part in self.splitter.at_frame_start(piece)]
        self.queue = [self._entry(piece) for piece in pieces]
        heapify(self.queue)

    def _entry(self, piece: Piece) -> tuple[float, int, Piece]:
        return -piece.density, next(self.tickets), piece

    def run(self) -> None:
        while self.queue:
            piece = heappop(self.queue)[2]
            bundle = piece.bundle
            registers = self.integers if bundle.kind == machine.INTEGER else FLOATS
            register = self._free_register(piece, registers)
            if register == NO_REGISTER and bundle.is_split:
                register = self._evict_for(piece, registers)
            if register != NO_REGISTER:
                self._give(piece, register)
                continue
            if piece.density == UNSPILLABLE:
                raise InternalError(f"{self.ranges.function.name}: ran out of registers")
            bundle.is_split = True
            for part in self.splitter.split(piece, {r: self.occupancy[r] for r in registers}):
                if part.register == NO_REGISTER:
                    heappush(self.queue, self._entry(part))
                else:
                    self._give(part, part.register)

    def _give(self, piece: Piece, register: int) -> None:
        piece.register = register
        self.occupancy[register].take(piece)
        bundle = piece.bundle
        bundle.pieces.append(piece)
        bundle.hint = register
        for related in bundle.related:
            other = self.ranges.bundle_of[related]
            if other.hint == NO_REGISTER:
                other.hint = register

    def _free_register(self, piece: Piece, registers: list[int] | tuple[int, ...]) -> int:
        occupancy, segments, hint = self.occupancy, piece.segments, piece.bundle.hint
        if segments[0][0] < self.ranges.frame_start:
            hint = self._arrival(piece)
        if hint != NO_REGISTER and occupancy[hint].is_free(segments):
            return hint
        for register in registers:
            if occupancy[register].is_free(segments):
                return register
        worth_saving = piece.weight > SAVING_COST or piece.density == UNSPILLABLE
        if registers is self.integers and self.unsaved and worth_saving:
            self.integers.append(self.unsaved.pop(0))
            return self.integers[-1]
        return NO_REGISTER

    def _arrival(self, piece: Piece) -> int:
        """Before there is a frame, a value had best stay in the register that it came in."""
        first = self.ranges.instrs[piece.segments[0][0] // 2]
        came_in = first.form is machine.COPY and first.uses[0] in ARGUMENTS + FLOAT_ARGUMENTS
        is_its_copy = came_in and self.ranges.bundle_of[first.defs[0]] is piece.bundle
        hint = first.uses[0] if is_its_copy else piece.bundle.hint
        return NO_REGISTER if hint in CALLEE_SAVED else hint

    def _evict_for(self, piece: Piece, registers: list[int] | tuple[int, ...]) -> int:
        best, lowest = NO_REGISTER, piece.density
        for register in registers:
            highest = 0.0
            for owner in self.occupancy[register].owners_within(piece.segments):
                if owner is None or owner.density >= lowest:
                    break
                highest = max(highest, owner.density)
            else:
                best, lowest = register, highest
        if best != NO_REGISTER:
            for victim in dict.fromkeys(self.occupancy[best].owners_within(piece.segments)):
                assert victim is not None
                self.occupancy[best].release(victim)
                victim.register = NO_REGISTER
                heappush(self.queue, self._entry(victim))
        return best


class _Occupancies(dict[int, Occupancy]):
    """Made on first use: a small function touches few registers."""

    def __init__(self, assigner: _Assigner) -> None:
        self.clobbered = assigner.clobbered
        self.fixed = assigner.ranges.bundle_of

    def __missing__(self, register: int) -> Occupancy:
        taken = bytearray(len(self.clobbered) if register in CALLEE_SAVED else self.clobbered)
        for start, end in self.fixed[register].segments:
            taken[start:end] = b"\1" * (end - start)
        made = self[register] = Occupancy(taken)
        return made
