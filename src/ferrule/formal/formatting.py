"""C strings and `printf`'s conversions, for the interpreter's model of the C library."""

from __future__ import annotations

import math
import re
from typing import Any, Final

from ferrule.errors import FerruleError
from ferrule.formal import memory, numbers
from ferrule.formal.state import Pointer
from ferrule.ir import types
from ferrule.ir.types import DOUBLE, I8, I16, I32, I64, LONG_DOUBLE, PTR, Type

_CONVERSION: Final = re.compile(r"%([-+ #0]*)(\*|\d{0,8})(?:\.(\*|\d{0,8}))?(hh|h|ll|[lzjtL])?(.?)")
_INTEGER_TYPES: Final = {"hh": I8, "h": I16, None: I32}


def string_at(start: Pointer, limit: int | None = None, terminator: int = 0) -> bytes:
    """The bytes before the terminator, or the first `limit`. Running off the object faults."""
    if limit == 0:
        return b""
    object_, offset = memory.reach(start, 1, writes=False)
    assert start.capability is not None
    room = start.capability.upper - start.address
    found = object_.data.find(terminator, offset, offset + room)
    length = found - offset if found >= 0 else room + 1
    return memory.read_bytes(start, length if limit is None else min(length, limit))


def formatted(template: Pointer, extra: Pointer) -> bytes:
    """`extra` points to the arguments. Latin-1 lets `str` carry the bytes unchanged."""
    offset = 0

    def take(type_: Type) -> Any:
        nonlocal offset
        start = types.round_up(offset, max(type_.align, 8))
        offset = start + type_.size
        return memory.load(type_, extra.plus(start))

    def number(text: str) -> int:
        return numbers.signed(I32, take(I32)) if text == "*" else int(text or 0)

    def convert(found: re.Match[str]) -> str:
        flags, width_text, precision_text, size, letter = found.groups()
        width = number(width_text)
        precision = -1 if precision_text is None else number(precision_text)
        prefix, may_pad_with_zeros = "", False
        if letter == "%":
            return letter
        if letter == "c":
            text = chr(take(I8))
        elif letter == "s":
            text = string_at(take(PTR), None if precision < 0 else precision).decode("latin-1")
        elif letter == "p":
            text = hex(address) if (address := take(PTR).address) else "(nil)"
        elif letter and letter in "diuoxX":
            type_ = _INTEGER_TYPES.get(size, I64)
            prefix, text = _integer(type_, take(type_), flags, precision, letter)
            may_pad_with_zeros = precision < 0
        elif letter and letter in "fFeEgG":
            type_ = LONG_DOUBLE if size == "L" else DOUBLE
            value = float(numbers.number_of(type_, take(type_)))
            style = f"{'#' * ('#' in flags)}.{6 if precision < 0 else precision}{letter}"
            prefix, text = _sign(math.copysign(1, value) < 0, flags), format(abs(value), style)
            may_pad_with_zeros = math.isfinite(value)
        else:
            raise FerruleError(f"the interpreter has no model of the conversion {found[0]}")
        if "-" in flags or width < 0:
            return (prefix + text).ljust(abs(width))
        if "0" in flags and may_pad_with_zeros:
            text = text.zfill(width - len(prefix))
        return (prefix + text).rjust(width)

    return _CONVERSION.sub(convert, string_at(template).decode("latin-1")).encode("latin-1")


def _sign(is_negative: bool, flags: str) -> str:
    return "-" if is_negative else "+" if "+" in flags else " " if " " in flags else ""


def _integer(type_: Type, bits: int, flags: str, precision: int, letter: str) -> tuple[str, str]:
    """The sign or the base's prefix, and the digits."""
    value = numbers.signed(type_, bits) if letter in "di" else bits
    digits = format(abs(value), letter if letter in "oxX" else "d") if value or precision else ""
    digits = digits.zfill(precision)
    if letter in "di":
        return _sign(value < 0, flags), digits
    if "#" in flags and letter == "o":
        return "" if digits.startswith("0") else "0", digits
    return f"0{letter}" if "#" in flags and value and letter != "u" else "", digits
