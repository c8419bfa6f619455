"""Checked copies and fills: in line when small and of constant size, else by the runtime.

Like a store of an integer, a small fill or a small copy of plain bytes leaves the destination's
shadow as it was. That is safe, since a stale capability is one the program held, and it keeps the
shadow of pointer-free data untouched.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import entries, ops, raw, types
from ferrule.ir.builder import Builder
from ferrule.ir.checks import Check
from ferrule.ir.module import Global
from ferrule.ir.types import CAP, CHUNK, I64, VOID, Type
from ferrule.ir.values import PLAIN, Value, const

LARGEST_COPY: Final = 64
LARGEST_FILL: Final = 128

Pair = tuple[Value, Value]  # lower, address


def copy(b: Builder, destination: Pair, source: Pair, size: Value, alignment: int) -> None:
    is_small = size.op is ops.CONST and size.aux <= LARGEST_COPY
    of = _checked(b, source, size, is_small, writes=False)
    to = _checked(b, destination, size, is_small, writes=True)
    if not is_small:
        b.enter(entries.COPY, to, of, size)
        return
    # Everything is read before anything is written, because the two may overlap.
    has_pointers = size.aux >= 8 and not _is_plain_constant(source[0])
    words = range(0, size.aux - 7, 8) if has_pointers and alignment == 8 else range(0)
    if has_pointers and alignment != 8:
        b.emit(raw.COPY_LOWERS, VOID, [to, of], size.aux)
    data = [(at, b.read(type_, of, at, PLAIN)) for at, type_ in _pieces(size.aux)]
    for at, value in data:
        b.write(to, at, value, PLAIN)
    lowers = [b.emit(raw.READ_LOWER, CAP, [b.offset(of, at)], PLAIN) for at in words]
    for at, lower in zip(words, lowers, strict=True):
        b.emit(raw.WRITE_LOWER, VOID, [b.offset(to, at), lower], PLAIN)


def fill(b: Builder, destination: Pair, byte: Value, size: Value) -> None:
    is_small = size.op is ops.CONST and size.aux <= LARGEST_FILL and byte.op is ops.CONST
    to = _checked(b, destination, size, is_small, writes=True)
    if not is_small:
        b.enter(entries.FILL, to, b.emit(ops.ZEXT, I64, [byte]), size)
        return
    word = const(I64, byte.aux * 0x0101_0101_0101_0101)
    for at, type_ in _pieces(size.aux):
        value = (
            Value(ops.CONST, CHUNK, [], (word, word)) if type_ is CHUNK else const(type_, word.aux)
        )
        b.write(to, at, value, PLAIN)


def _is_plain_constant(lower: Value) -> bool:
    symbol = lower.aux if lower.op is ops.SYMBOL else None
    return (
        isinstance(symbol, Global) and symbol.is_final and symbol.read_only and not symbol.pointers
    )


def _checked(b: Builder, pointer: Pair, size: Value, is_small: bool, writes: bool) -> Value:
    if not is_small:
        b.emit(raw.CHECK_RANGE, VOID, [*pointer, size], writes)
    elif size.aux:
        b.emit(raw.CHECK, VOID, [*pointer], Check(0, size.aux, writes))
    return pointer[1]


def _pieces(size: int) -> list[tuple[int, Type]]:
    """The fewest moves that cover `size` bytes. The last may overlap the one before."""
    pieces = []
    at = 0
    while at < size:
        width = min(16, 1 << (size.bit_length() - 1), 1 << (size - at - 1).bit_length())
        at = min(at, size - width)
        pieces.append((at, CHUNK if width == 16 else types.integer(8 * width)))
        at += width
    return pieces
