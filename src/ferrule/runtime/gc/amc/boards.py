"""Nailboards: which objects of a segment are to stay where they are.

Ambiguous references nail any word. Once all are known, `settle` walks the segment and leaves one
nail in the header of each Client that was hit. From then on a query reads one bit, and scanning
and reclaiming visit only the nailed. A nail in a Pad keeps nothing.
"""

from __future__ import annotations

from typing import Final

from ferrule.lower.layout import HEADER
from ferrule.runtime.gc import arena
from ferrule.runtime.gc.amc import objects
from ferrule.runtime.gc.amc.segments import Moving
from ferrule.runtime.gc.arena import Segment
from ferrule.runtime.gc.pages import memmove, memset
from ferrule.runtime.gc.space import GRAIN
from ferrule.runtime.system import (
    Array,
    Record,
    embedded,
    inline,
    native,
    static,
    trailing_zeros,
    wrap,
)

_BIT_SPAN: Final = 8
_WORD_SPAN: Final = 64 * _BIT_SPAN
_WORDS: Final = GRAIN // _WORD_SPAN


class Bitmap(Record):
    """A bit for each word of one grain."""

    words: Array[int] = embedded(_WORDS)

    @inline
    def has(self, address: int) -> bool:
        return self.words[(address & GRAIN - 1) // _WORD_SPAN] >> (address >> 3 & 63) & 1 != 0

    @inline
    def add(self, address: int) -> None:
        self.words[(address & GRAIN - 1) // _WORD_SPAN] |= wrap(1 << (address >> 3 & 63))

    @inline
    def remove(self, address: int) -> None:
        self.words[(address & GRAIN - 1) // _WORD_SPAN] &= wrap(~(1 << (address >> 3 & 63)))

    @native
    def first_from(self, address: int, end: int) -> int:
        """The first member from the word at `address` to its grain's `end`, or 0."""
        while address < end:
            bits = self.words[(address & GRAIN - 1) // _WORD_SPAN] >> (address >> 3 & 63)
            if bits:
                return address + _BIT_SPAN * trailing_zeros(bits)
            address = (address & -_WORD_SPAN) + _WORD_SPAN
        return 0


class Board(Record):
    nailed: Bitmap = embedded()  # the headers of the objects that stay
    grey: Bitmap = embedded()  # those not yet scanned; before `settle`, the words that were hit


class Stock(Record):
    """Boards last for one collection, so they are cut from segments that all go back after it."""

    segments: Segment
    cursor: int


stock: Final = static(Stock)


@native
def new_board() -> Board:
    """An empty board, or 0."""
    if not stock.segments or stock.cursor == stock.segments.end:
        segment = arena.take(GRAIN, arena.SCRATCH, arena.DENSE | arena.DIRTY)
        if not segment:
            return Board(0)
        segment.next = stock.segments
        stock.segments = segment
        stock.cursor = segment.start
    board = Board(stock.cursor)
    stock.cursor += Board.SIZE
    memset(board, 0, Board.SIZE)
    return board


@native
def discard_boards() -> None:
    while stock.segments:
        segment = stock.segments
        stock.segments = Segment(segment.next)
        arena.give_back(segment, arena.DIRTY)


@native
def settle(segment: Moving) -> None:
    board = Board(segment.board)
    at = segment.start
    hit = board.grey.first_from(at, segment.end)
    while hit:
        ref, at = objects.step(at)
        if hit < at:
            if ref:
                board.nailed.add(ref + HEADER)
            hit = board.grey.first_from(at, segment.end)
    memmove(board.grey, board.nailed, Bitmap.SIZE)
