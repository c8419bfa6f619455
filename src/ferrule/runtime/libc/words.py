"""Short strings, a word at a time, so that the commonest calls never reach glibc.

A word that starts in an object can be loaded if it ends in the same page. The bytes beyond the
object are never used: each answer stands only if the index that decided it is within bounds.
"""

from typing import Final

from ferrule.runtime.system import inline, load_word, shift_right, trailing_zeros, wrap

WORD: Final = 8

_PAGE: Final = 4096
_ONES: Final = 0x0101_0101_0101_0101
_HIGH_BITS: Final = wrap(0x80 * _ONES)


@inline
def can_load(address: int) -> bool:
    return address & _PAGE - 1 <= _PAGE - WORD


@inline
def _zeros(word: int) -> int:
    """The lowest set bit is in the first byte that is zero."""
    return wrap(word - _ONES) & ~word & _HIGH_BITS


@inline
def _first(marks: int) -> int:
    """The index of the first byte with a bit set, or WORD."""
    return trailing_zeros(marks) >> 3


@inline
def first_difference(left: int, right: int, ends_at_zero: bool) -> tuple[int, int]:
    """The index of the first byte that settles their order, and the difference there."""
    one, other = load_word(left), load_word(right)
    index = _first(one ^ other | (_zeros(one) if ends_at_zero else 0))
    shift = 8 * index & 63
    return index, (shift_right(one, shift) & 0xFF) - (shift_right(other, shift) & 0xFF)


@inline
def first_match_or_zero(address: int, wanted: int) -> int:
    word = load_word(address)
    return _first(_zeros(word) | _zeros(word ^ wrap((wanted & 0xFF) * _ONES)))
