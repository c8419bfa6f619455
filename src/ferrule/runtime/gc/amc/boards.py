"""Nailboards: which objects of a segment are to stay where they are.

A nail is a bit for an object's header. So a query reads one bit, scanning and reclaiming visit only
the nailed, and a stray reference into a Pad keeps nothing.
"""

from __future__ import annotations

from typing import Final

from ferrule.runtime.gc import arena
from ferrule.runtime.gc.amc.segments import amc
from ferrule.runtime.gc.arena import Segment
from ferrule.runtime.gc.pages import memset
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
    grey: Bitmap = embedded()  # those not yet scanned


class Stock(Record):
    segment: Segment
    used: int  # bytes


stock: Final = static(Stock)


@native
def restock() -> None:
    """Between collections: set aside room for a board on every segment, if the system allows.

    Its pages cost nothing until they are used. With it, a collection that has no memory to copy
    into can still tell the living from the dead.
    """
    stock.used = 0
    needed = amc.segment_count * Board.SIZE
    size = stock.segment.size if stock.segment else 0
    if needed <= size <= 8 * needed + GRAIN:
        return
    fresh = arena.take(2 * needed, arena.SCRATCH, arena.SPARSE)
    if fresh or not needed:
        if stock.segment:
            arena.give_back(stock.segment, 0)
        stock.segment = fresh


@native
def new_board() -> Board:
    """An empty board that lasts until the next `restock`, or 0."""
    if not stock.segment or stock.used == stock.segment.size:
        return Board(0)
    board = Board(stock.segment.start + stock.used)
    stock.used += Board.SIZE
    memset(board, 0, Board.SIZE)
    return board
