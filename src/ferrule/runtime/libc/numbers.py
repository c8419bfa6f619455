"""Private copies of the numbers that strtol, strtod and their like are about to read.

A program may parse a long text one number at a time, so copying the rest of the string each time
would be quadratic. The copy holds all that could belong to the number in any locale, and glibc
does the parsing. Like glibc, this reads one character past the number, and no more.
"""

import string
from typing import Final

from ferrule.runtime.libc.memory import SPARE
from ferrule.runtime.libc.text import NARROW, WIDE, Alphabet
from ferrule.runtime.system import Pointer, UInt8, below, inline, native, scratch, table

# In place of a base.
FLOATING: Final = -1

# Classes of character, above the values of the digits in base 36.
_SPACE: Final = 36
_SIGN: Final = 37
_POINT: Final = 38
_LOCAL: Final = 39  # a radix character or a space in some locale
_OTHER: Final = 40

_X, _E, _P, _I, _N = (int(letter, 36) for letter in "xepin")


def _class_of(character: str) -> int:
    if character in string.digits + string.ascii_letters:
        return int(character, 36)
    if character in string.whitespace:
        return _SPACE
    if character == "," or not character.isascii():
        return _LOCAL
    return {"+": _SIGN, "-": _SIGN, ".": _POINT}.get(character, _OTHER)


_CLASSES: Final = table(UInt8, [_class_of(chr(code)) for code in range(256)])


@inline
def _extent(numeral: Pointer, alphabet: Alphabet, base: int) -> int:
    address, room = numeral.address, alphabet.room(numeral)
    view = (alphabet, address, room)
    index = _skip(view, 0, _SPACE, _SPACE)
    if alphabet is WIDE:
        while _peek(view, index) == _SPACE or _peek(view, index) == _LOCAL:
            index += 1
    if _peek(view, index) == _SIGN:
        index += 1
    start, first = index, _peek(view, index)
    radix = base if base > 1 else 10
    if first == 0 and _peek(view, index + 1) == _X and (base <= 0 or base == 16):
        radix = 16
        index += 2
    index = _skip(view, index, 0, min(radix, _SPACE) - 1)
    if base == FLOATING:
        if index == start and (first in (_I, _N)):
            return _word_end(view, index)
        mark = _peek(view, index)
        if mark == _POINT:
            index += 1
        elif mark == _LOCAL:
            index = min(_skip(view, index, _LOCAL, _LOCAL), index + 4)
        index = _skip(view, index, 0, radix - 1)
        if _peek(view, index) == (_P if radix == 16 else _E):
            index += 2 if _peek(view, index + 1) == _SIGN else 1
            index = _skip(view, index, 0, 9)
        if mark == _LOCAL:
            return index  # the number may well have ended there
    if index >= room:
        alphabet.overrun(numeral, room)
    return index


View = tuple[Alphabet, int, int]


@inline
def _peek(view: View, index: int) -> int:
    alphabet, address, room = view
    if index >= room:
        return _OTHER
    character = alphabet.at(address, index)
    return _CLASSES[character] if alphabet is NARROW or below(character, 256) else _LOCAL


@inline
def _skip(view: View, index: int, lowest: int, highest: int) -> int:
    while lowest <= _peek(view, index) <= highest:
        index += 1
    return index


@inline
def _word_end(view: View, start: int) -> int:
    """Past "infinity", or "nan" and its payload in brackets."""
    alphabet, address, room = view
    index = start + len("nan(")
    if index > room or alphabet.at(address, index - 1) != ord("("):
        return min(start + len("infinity"), room)
    while index < room and (_peek(view, index) < _SPACE or alphabet.at(address, index) == ord("_")):
        index += 1
    return min(index + 1, room)


@native
def _stash_narrow(numeral: Pointer, base: int, spare: int) -> int:
    return NARROW.stash(numeral, _extent(numeral, NARROW, base), spare)


@native
def _stash_wide(numeral: Pointer, base: int, spare: int) -> int:
    return WIDE.stash(numeral, _extent(numeral, WIDE, base), spare)


@inline
def private_numeral(numeral: Pointer, alphabet: Alphabet, base: int) -> int:
    if alphabet is NARROW:
        return _stash_narrow(numeral, base, scratch(SPARE))
    return _stash_wide(numeral, base, scratch(SPARE))
