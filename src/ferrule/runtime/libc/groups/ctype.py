"""ctype.h. Its macros index three tables, so C has copies, which follow the locale."""

import string
from collections.abc import Callable
from typing import Any, Final

from ferrule.runtime.libc import host
from ferrule.runtime.libc.memory import copy_of
from ferrule.runtime.libc.wrappers import by_hand, wrap
from ferrule.runtime.system import (
    Int32,
    Pointer,
    UInt16,
    below,
    foreign,
    load_word,
    native,
    static_object,
)

wrap("""
int isascii(int) pure
int toascii(int) pure
""")

# Each table serves both a signed and an unsigned char, and EOF.
_CODES: Final = range(-128, 256)

_LOCALE_TABLES: Final = 104

_GRAPHIC: Final = string.ascii_letters + string.digits + string.punctuation
# In the order of their bits.
_CLASSES: Final = {
    "blank": " \t",
    "cntrl": "".join(map(chr, [*range(32), 127])),
    "punct": string.punctuation,
    "alnum": string.ascii_letters + string.digits,
    **{f"unused{bit}": "" for bit in range(4, 8)},
    "upper": string.ascii_uppercase,
    "lower": string.ascii_lowercase,
    "alpha": string.ascii_letters,
    "digit": string.digits,
    "xdigit": string.hexdigits,
    "space": string.whitespace,
    "print": _GRAPHIC + " ",
    "graph": _GRAPHIC,
}
CLASSES: Final = tuple(name for name, members in _CLASSES.items() if members)


def _classes_of(code: int) -> int:
    character = chr(code & 0xFF)
    return sum(1 << bit for bit, members in enumerate(_CLASSES.values()) if character in members)


def _in_case(convert: Callable[[bytes], bytes]) -> Callable[[int], int]:
    return lambda code: code if code == -1 else convert(bytes([code & 0xFF]))[0]


def _table(name: str, width: int, entry: Callable[[int], int]) -> tuple[Pointer, int, Any]:
    """Define the function that finds a table. Gives its middle, width and glibc's function."""
    data = b"".join((entry(code) % 256**width).to_bytes(width, "little") for code in _CODES)
    middle = static_object(len(data), data) - _CODES.start * width
    cell = static_object(8, read_only=True, pointers={0: middle})

    @by_hand(f"ptr {name}() pure")
    def locate() -> Pointer:
        return cell

    return middle, width, foreign(name, int)


_TABLES: Final = (
    _table("__ctype_b_loc", 2, _classes_of),
    _table("__ctype_tolower_loc", 4, _in_case(bytes.lower)),
    _table("__ctype_toupper_loc", 4, _in_case(bytes.upper)),
)
_MEMBERSHIP, _LOWER, _UPPER = (middle for middle, _, _ in _TABLES)


@native
def follow_locale() -> None:
    for middle, width, locate in _TABLES:
        start = _CODES.start * width
        host.memmove(middle.address + start, load_word(locate()) + start, len(_CODES) * width)


@native
def copy_tables(locale: Pointer, host_locale: int) -> None:
    """The macros such as isalpha_l find their tables within the locale_t."""
    for index, (_, width, _) in enumerate(_TABLES):
        field, start = _LOCALE_TABLES + 8 * index, _CODES.start * width
        copy = copy_of(load_word(host_locale + field) + start, len(_CODES) * width)
        locale.store(Pointer, copy - start, field)


def _define_test(name: str, bit: int) -> None:
    @by_hand(f"int is{name}(int) pure")
    def test(code: int) -> int:
        return _MEMBERSHIP.load(UInt16, 2 * code) & 1 << bit


def _define_conversion(names: str, table: Pointer) -> None:
    @by_hand(f"int {names}(int) pure")
    def convert(code: int) -> int:
        return table.load(Int32, 4 * code) if below(code - _CODES.start, len(_CODES)) else code


for _bit, (_name, _members) in enumerate(_CLASSES.items()):
    if _members:
        _define_test(_name, _bit)
_define_conversion("tolower|_tolower", _LOWER)
_define_conversion("toupper|_toupper", _UPPER)
