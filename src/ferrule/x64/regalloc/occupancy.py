"""Which positions of one register are taken, and by what."""

from __future__ import annotations

from collections.abc import Iterator

from ferrule.x64.regalloc.ranges import Piece, Segment


class Occupancy:
    """A byte for each position, so that testing a whole segment is one `find`."""

    __slots__ = ("owners", "taken")

    def __init__(self, taken: bytearray) -> None:
        self.taken = taken
        # At each taken position its piece, and where that piece's segment ends; None if fixed.
        self.owners: list[tuple[Piece, int] | None] = [None] * len(taken)

    def is_free(self, segments: list[Segment]) -> bool:
        find = self.taken.find
        for start, end in segments:  # noqa: SIM110 (this is the allocator's hottest loop)
            if find(1, start, end) >= 0:
                return False
        return True

    def take(self, piece: Piece) -> None:
        for start, end in piece.segments:
            self.taken[start:end] = b"\1" * (end - start)
            self.owners[start:end] = [(piece, end)] * (end - start)

    def release(self, piece: Piece) -> None:
        for start, end in piece.segments:
            self.taken[start:end] = bytes(end - start)

    def owners_within(self, segments: list[Segment]) -> Iterator[Piece | None]:
        for start, end in segments:
            while (start := self.taken.find(1, start, end)) >= 0:
                owner, start = self.owners[start] or (None, start + 1)
                yield owner

    def conflicts(self, segments: list[Segment]) -> Iterator[Segment]:
        find = self.taken.find
        for start, end in segments:
            while (first := find(1, start, end)) >= 0:
                start = find(0, first, end)
                start = end if start < 0 else start
                yield first, start
