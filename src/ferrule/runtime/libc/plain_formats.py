"""Prints the commonest formats directly, which is quicker than glibc is with any.

These are integers, strings, characters and doubles, with at most a width, a "-" or a "0", and a
precision for a double. At anything else it gives up, having changed nothing that C can see.
"""

from typing import Final

from ferrule.runtime.libc import host
from ferrule.runtime.libc.formats import FLOATING, PERCENT, meaning
from ferrule.runtime.libc.memory import SPARE
from ferrule.runtime.libc.text import NARROW
from ferrule.runtime.system import (
    Array,
    Int32,
    Pointer,
    UInt8,
    UInt32,
    below,
    foreign,
    inline,
    multiply_high,
    narrow,
    native,
    scratch,
    shift_right,
    text,
    wrap,
)

GIVEN_UP: Final = -1

_FIELD: Final = 64
_TENTH: Final = wrap(0xCCCC_CCCC_CCCC_CCCD)  # 2**67 / 10, rounded up
_LONGEST_LOOP: Final = 12

_show_double = foreign("strfromd", Int32, int, int, int, float)

Bytes = Array[UInt8]


@inline
def _digits(number: int, letter: int, end: Bytes) -> int:
    """Write an unsigned number to just before `end`, and give where it starts."""
    index = 0
    while True:
        index -= 1
        if letter | 32 == ord("x"):
            symbols = text("0123456789abcdef") if letter == ord("x") else text("0123456789ABCDEF")
            end[index] = Bytes(symbols)[number & 15]
            number = shift_right(number, 4)
        else:
            tens = shift_right(multiply_high(number, _TENTH), 3)
            end[index] = ord("0") + wrap(number - 10 * tens)
            number = tens
        if not number:
            return end + index


@inline
def _put(output: Bytes, source: int, size: int) -> None:
    if size > _LONGEST_LOOP:
        host.memmove(output, source, size)
    else:
        for index in range(size):
            output[index] = Bytes(source)[index]


@native
def print_plainly(output: Bytes, format_: Pointer, extra: Pointer) -> int:
    """Into SPARE bytes, with no terminator. Gives the length, or GIVEN_UP."""
    field, specifier = Bytes(scratch(_FIELD)), Bytes(scratch(8))
    length = 0
    while letter := format_.load(UInt8):
        format_ += 1
        if length >= SPARE:
            return GIVEN_UP
        if letter != PERCENT:
            output[length] = letter
            length += 1
            continue

        flag = format_.load(UInt8)
        if flag == ord("-") or flag == ord("0"):
            format_ += 1
        if format_.load(UInt8) == ord("0"):
            return GIVEN_UP
        width = 0
        while below(format_.load(UInt8) - ord("0"), 10) and width < SPARE:
            width = 10 * width + format_.load(UInt8) - ord("0")
            format_ += 1
        # strfromd takes the same precision and letter.
        specifier[0], used = PERCENT, 1
        if format_.load(UInt8) == ord("."):
            specifier[1], used = ord("."), 2
            format_ += 1
            while used < 4 and below((digit := format_.load(UInt8)) - ord("0"), 10):
                specifier[used] = digit
                format_ += 1
                used += 1
        longs = 0
        while longs < 2 and format_.load(UInt8) in (ord("l"), ord("z")):
            longs += 1 if format_.load(UInt8) == ord("l") else 2
            format_ += 1
        letter = format_.load(UInt8)
        format_ += 1

        start, size = int(field), 1
        if meaning(letter) == FLOATING and longs < 2 and flag != ord("0"):
            specifier[used], specifier[used + 1] = letter, 0
            size = _show_double(field, _FIELD, specifier, extra.load(float))
            if not below(size, _FIELD):
                return GIVEN_UP
        elif used > 1 or longs > 2:
            return GIVEN_UP
        elif letter in (ord("d"), ord("i"), ord("u"), ord("x"), ord("X")):
            number, is_signed = extra.load(int), letter in (ord("d"), ord("i"))
            if not longs:
                number = narrow(Int32, number) if is_signed else narrow(UInt32, number)
            is_negative = is_signed and number < 0
            start = _digits(wrap(-number) if is_negative else number, letter, Bytes(field + _FIELD))
            if is_negative:
                if flag == ord("0"):
                    return GIVEN_UP
                start -= 1
                Bytes(start)[0] = ord("-")
            size = field + _FIELD - start
        elif longs or flag == ord("0"):
            return GIVEN_UP
        elif letter == ord("c"):
            field[0] = extra.load(UInt8)
        elif letter == ord("s") and extra.load(Pointer):
            string = extra.load(Pointer)
            start, size = string.address, NARROW.length_within(string, SPARE)
        else:
            return GIVEN_UP
        extra += 8

        padding = max(width - size, 0)
        if length + padding + size >= SPARE:
            return GIVEN_UP
        gap = length + size if flag == ord("-") else length
        for index in range(gap, gap + padding):
            output[index] = flag if flag == ord("0") else ord(" ")
        _put(Bytes(output + (length if flag == ord("-") else length + padding)), start, size)
        length += padding + size
    return length
