"""Reads a Mu entry's arguments from the command line, and prints its results.

A value is passed in memory, with a `width`: an integer's bits, or minus a float's.
"""

from __future__ import annotations

from typing import Final, NoReturn

from ferrule import abi
from ferrule.runtime.spawning import wait_for_others
from ferrule.runtime.system import (
    Array,
    Float32,
    Int32,
    Pointer,
    UInt8,
    UInt32,
    export,
    foreign,
    inline,
    load,
    load_word,
    native,
    scratch,
    store,
    text,
)

_PREFIX: Final = abi.RUNTIME_PREFIX + "entry_"
_MOST_LIMBS: Final = 4096 // 32 + 1
_USAGE_ERROR: Final = 2
_NINE_DIGITS: Final = 10**9

_printf = foreign("printf", Int32, int, ...)
_dprintf = foreign("dprintf", Int32, Int32, int, ...)
_snprintf = foreign("snprintf", Int32, int, int, int, ...)
_strtod = foreign("strtod", float, int, int)
_strchr = foreign("strchr", int, int, Int32)
_atoi = foreign("atoi", Int32, int)
_memset = foreign("memset", int, int, Int32, int)
_memcpy = foreign("memcpy", int, int, int, int)
_exit = foreign("exit", NoReturn, Int32)


@export(_PREFIX + "expect")
def expect(count: Int32, wanted: int, name: Pointer) -> None:
    if count - 1 != wanted:
        message = text("ferrule: @%s takes %ld argument%s, not %ld\n")
        _dprintf(
            2, message, name.address, wanted, text("") if wanted == 1 else text("s"), count - 1
        )
        _exit(_USAGE_ERROR)


@export(_PREFIX + "read")
def read(arguments: Pointer, position: int, width: int, place: Pointer) -> None:
    word = arguments.load(Pointer, 8 * position).address
    if width > 0:
        limbs = Array[UInt32](scratch(4 * _MOST_LIMBS))
        if _parse_integer(Array[UInt8](word), width, limbs):
            _memcpy(place.check(width + 7 >> 3, True), limbs, width + 7 >> 3)
            return
        _dprintf(2, text("ferrule: '%s' is not an int<%ld>\n"), word, width)
    else:
        end = scratch(8)
        number = _strtod(word, end)
        if load_word(end) != word and not load(UInt8, load_word(end)):
            if width == -32:
                store(Float32, place.check(4, True), number)
            else:
                store(float, place.check(8, True), number)
            return
        _dprintf(2, text("ferrule: '%s' is not a number\n"), word)
    _exit(_USAGE_ERROR)


@native
def _parse_integer(word: Array[UInt8], width: int, limbs: Array[UInt32]) -> bool:
    """Decimal or 0x hexadecimal, from the least signed value to the greatest unsigned one."""
    count = (width >> 5) + 1
    _memset(limbs, 0, 4 * count)
    is_negative = word[0] == ord("-")
    at, base = int(is_negative), 10
    if word[at] == ord("0") and word[at + 1] | 32 == ord("x"):
        at, base = at + 2, 16
    while True:
        letter = word[at]
        carry = letter - ord("0") if letter <= ord("9") else (letter | 32) - ord("a") + 10
        if not 0 <= carry < base or ord("9") < letter < ord("A") or letter == ord("`"):
            return False
        for index in range(count):
            carry += limbs[index] * base
            limbs[index], carry = carry, carry >> 32
        if carry or limbs[count - 1] >> (width & 31):
            return False
        at += 1
        if not word[at]:
            return not is_negative or not _negate(limbs, width) or _is_negative(limbs, width)


@native
def _negate(limbs: Array[UInt32], width: int) -> bool:
    """Within `width` bits. Gives whether the number is other than zero."""
    borrow = 0
    for index in range((width >> 5) + 1):
        borrow -= limbs[index]
        limbs[index], borrow = borrow, borrow >> 32
    limbs[width >> 5] &= (1 << (width & 31)) - 1
    return borrow != 0


@inline
def _is_negative(limbs: Array[UInt32], width: int) -> bool:
    return limbs[width - 1 >> 5] >> (width - 1 & 31) & 1 != 0


@export(_PREFIX + "finish")
def finish() -> None:
    """A Mu program ends with its last thread."""
    wait_for_others()


@export(_PREFIX + "print")
def print_result(place: Pointer, width: int) -> None:
    if width < 0:
        _print_float(place.load(Float32) if width == -32 else place.load(float))
        return
    count = (width >> 5) + 1
    limbs = Array[UInt32](_memset(scratch(4 * _MOST_LIMBS), 0, 4 * count))
    _memcpy(limbs, place.check(width + 7 >> 3), width + 7 >> 3)
    if width > 1 and _is_negative(limbs, width):
        _negate(limbs, width)
        _printf(text("-"))
    groups = Array[UInt32](scratch(8 * _MOST_LIMBS))
    found = 0
    while count:
        rest = 0
        for index in range(count - 1, -1, -1):
            limbs[index], rest = divmod(rest << 32 | limbs[index], _NINE_DIGITS)
        groups[found] = rest
        found += 1
        while count and not limbs[count - 1]:
            count -= 1
    for index in range(found - 1, -1, -1):
        _printf(text("%0*lu"), 1 if index == found - 1 else 9, groups[index])
    _printf(text("\n"))


@native
def _print_float(number: float) -> None:
    """As Python's `repr` does: the fewest digits that read back the same."""
    shown = scratch(32)
    decimals = 0
    _snprintf(shown, 32, text("%.0e"), number)
    while decimals < 16 and _strtod(shown, 0) != number:
        decimals += 1
        _snprintf(shown, 32, text("%.*e"), decimals, number)
    exponent = _strchr(shown, ord("e"))
    power = _atoi(exponent + 1) if exponent else 16
    if -4 <= power < 16:
        _printf(text("%.*f\n"), max(decimals - power, 1), number)
    else:
        _printf(text("%s\n"), shown if number == number else text("nan"))
