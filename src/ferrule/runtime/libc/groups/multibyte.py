"""wchar.h, uchar.h and wctype.h: converting and classifying characters.

A function that keeps a state of its own when it is given none is locked.
"""

from collections.abc import Sequence
from typing import Any, Final

from ferrule.runtime.libc.groups.ctype import CLASSES
from ferrule.runtime.libc.memory import SPARE, product, smaller, write_bytes
from ferrule.runtime.libc.text import NARROW, UNLIMITED, WIDE, Alphabet, overrun
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import (
    NULL,
    Pointer,
    below,
    inline,
    keep,
    literal,
    load_word,
    local,
    native,
    scratch,
    store_word,
)

_MAPPINGS: Final = ("tolower", "toupper")
_MB_LEN_MAX: Final = 16
_INCOMPLETE: Final = -2

wrap("\n".join(f"int isw{name}(uint) pure" for name in CLASSES))
wrap("""
uint towlower(uint) pure
uint towupper(uint) pure
uint btowc(int)
int  wctob(uint)
int  mbsinit(in[8]?) pure
""")

_find_class = checked("long wctype(str)")
_is_in_class = checked("int iswctype(uint, long)")
_to_lower = checked("uint towlower(uint) pure")
_to_upper = checked("uint towupper(uint) pure")


@inline
def _number_of(name: Pointer, names: Sequence[str]) -> int:
    """glibc's descriptors are its own pointers, so C gets positions in a list, from 1."""
    for number, known in enumerate(names, 1):
        if not NARROW.compare(name, literal(known), UNLIMITED, NARROW.order):
            return number
    return 0


@by_hand("size wctype(str) pure")
def wctype(name: Pointer) -> int:
    return _number_of(name, CLASSES)


@by_hand("int iswctype(uint, size)")
def iswctype(character: int, number: int) -> int:
    name = NULL
    for known_number, known in enumerate(CLASSES, 1):
        if number == known_number:
            name = literal(known)
    return int(_is_in_class(character, _find_class(name))) if name else 0


@by_hand("ptr wctrans(str) pure")
def wctrans(name: Pointer) -> Pointer:
    return Pointer(0, _number_of(name, _MAPPINGS))


@by_hand("uint towctrans(uint, ptr) pure")
def towctrans(character: int, mapping: Pointer) -> int:
    for number, convert in enumerate((_to_lower, _to_upper), 1):
        if mapping.address == number:
            return int(convert(character))
    return character


def _define_decoder(row: str, position: int) -> None:
    """`position` is that of the bytes. Their limit follows, and often overstates them."""
    decode = checked(row.format(bytes="in[limit]"))

    @by_hand(row.format(bytes="ptr"))
    def decoder(*arguments: Any) -> int:
        source, limit = arguments[position : position + 2]
        size = smaller(smaller(limit, _MB_LEN_MAX), source.room())
        if source and limit:
            source.check(1)
        length: int = decode(*arguments[: position + 1], size, *arguments[position + 2 :])
        if source and length == _INCOMPLETE and below(size, smaller(limit, _MB_LEN_MAX)):
            overrun(source, size + 1)
        return length


_define_decoder("int mblen({bytes}?, size limit) locked", 0)
_define_decoder("int mbtowc(out[wchar_t]?, {bytes}?, size limit) locked", 1)
_define_decoder("size mbrlen({bytes}?, size limit, mbstate_t?) locked", 0)
_define_decoder("size mbrtowc(out[wchar_t]?, {bytes}?, size limit, mbstate_t?) locked", 1)
_define_decoder("size mbrtoc16(out[2]?, {bytes}?, size limit, mbstate_t?) locked", 1)
_define_decoder("size mbrtoc32(out[4]?, {bytes}?, size limit, mbstate_t?) locked", 1)


def _define_encoder(row: str) -> None:
    encode = checked(row.format(bytes="long"))

    @by_hand(row.format(bytes="into?"))
    def encoder(target: Pointer, *rest: Any) -> int:
        made = scratch(_MB_LEN_MAX)
        length: int = encode(made if target else 0, *rest)
        if target and length > 0:
            write_bytes(target, made, length)
        return length


_define_encoder("int wctomb({bytes}, int) locked")
_define_encoder("size wcrtomb({bytes}, int, mbstate_t?) locked")
_define_encoder("size c16rtomb({bytes}, ushort, mbstate_t?) locked")
_define_encoder("size c32rtomb({bytes}, uint, mbstate_t?) locked")


def _define_conversions(way: str, source: Alphabet, target: Alphabet) -> None:
    """`way` is a function's name, with a place for the letters that tell its variants apart."""
    into = f"out[{target.unit}*room]?"
    convert = checked(f"size {way.format('nr')}({into}, long, size, size room, mbstate_t?) locked")

    @native
    def run(output: Pointer, cursor: Pointer, limit: int, room: int, state: Pointer) -> int:
        string = cursor.load(Pointer)
        # No more is read than could fit, and no more room is claimed than could be filled.
        needed = product(room, _MB_LEN_MAX) if output else UNLIMITED
        length = source.length_within(string, smaller(limit, needed))
        copy = source.stash(string, length, scratch(SPARE))
        cell = scratch(8)
        store_word(cell, copy)
        real_room = output.room(True) // target.unit
        is_overstated = below(real_room, room)
        room = min(smaller(room, (length + 1) * _MB_LEN_MAX), real_room)
        limit = smaller(smaller(limit, needed), length + 1)
        count: int = convert(output, cell, limit, room, state)
        end = load_word(cell)
        if output:
            if is_overstated and count != -1 and end and end < copy + limit * source.unit:
                output.check((real_room + 1) * target.unit, True)
            cursor.store(Pointer, string + (end - copy) if end else NULL)
        keep(copy)
        return count

    letter = "w" if source is WIDE else ""

    @by_hand(f"size {way.format('nr')}(into?, cursor, size, size, mbstate_t?) locked")
    def bounded(output: Pointer, cursor: Pointer, limit: int, room: int, state: Pointer) -> int:
        return run(output, cursor, limit, room, state)

    @by_hand(f"size {way.format('r')}(into?, cursor, size, mbstate_t?) locked")
    def restartable(output: Pointer, cursor: Pointer, room: int, state: Pointer) -> int:
        return run(output, cursor, UNLIMITED, room, state)

    @by_hand(f"size {way.format('')}(into?, {letter}str, size) locked")
    def plain(output: Pointer, string: Pointer, room: int) -> int:
        cursor = local(8)
        cursor.store(Pointer, string)
        return run(output, cursor, UNLIMITED, room, local(8))


_define_conversions("mbs{}towcs", NARROW, WIDE)
_define_conversions("wcs{}tombs", WIDE, NARROW)
