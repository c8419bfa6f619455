"""getopt.h, with GNU's behaviour and messages.

glibc's keeps pointers into argv between calls and reorders it, so this one is written afresh, and
every access that it makes is checked.
"""

from typing import Final

from ferrule.runtime.libc.groups.diagnostics import complain
from ferrule.runtime.libc.groups.environment import getenv
from ferrule.runtime.libc.text import NARROW, UNLIMITED
from ferrule.runtime.libc.wrappers import by_hand
from ferrule.runtime.system import (
    NULL,
    Int8,
    Int32,
    Pointer,
    Record,
    UInt8,
    inline,
    literal,
    native,
    static,
    static_object,
)

_ONE: Final = (1).to_bytes(4, "little")
_optarg: Final = static_object(8, name="optarg")
_optind: Final = static_object(4, _ONE, name="optind")
_opterr: Final = static_object(4, _ONE, name="opterr")
_optopt: Final = static_object(4, b"?", name="optopt")

_DASH, _COLON, _EQUALS, _PLUS, _UNKNOWN = b"-:=+?"
# struct option.
_OPTION_SIZE: Final = 32
_HAS_ARGUMENT, _FLAG, _VALUE = 8, 16, 24
_REQUIRED: Final = 1
_NOT_LONG: Final = 1 << 32  # no option has this value
_GNU, _POSIX, _LONG_ONLY = range(3)


class _Scan(Record):
    """What lasts between calls, and then the current call's arguments."""

    rest: Pointer  # of a word of short options
    is_started: bool
    order: int  # "+" stops at an operand, "-" returns each, and 0 moves them to the end
    first_operand: int  # those skipped so far are from here
    operands_end: int  # to here
    unknown: int  # optopt

    count: int
    words: Pointer
    letters: Pointer
    options: Pointer
    index: int  # optind
    complains: bool


_scan = static(_Scan)


@inline
def _word(index: int) -> Pointer:
    return _scan.words.load(Pointer, 8 * index)


@inline
def _is_operand(index: int) -> bool:
    return _word(index).load(UInt8) != _DASH or not _word(index).load(UInt8, 1)


@inline
def _take_word() -> Pointer:
    _scan.index += 1
    return _word(_scan.index - 1)


@inline
def _reject(unknown: int, message: str, *words: Pointer) -> int:
    if _scan.complains:
        complain("%s: " + message, _word(0), *words)
    _scan.unknown = unknown
    return _UNKNOWN


@inline
def _lacks_argument(option: int, message: str, *words: Pointer) -> int:
    _reject(option, message, *words)
    return _COLON if _scan.letters.load(UInt8) == _COLON else _UNKNOWN


@native
def _reverse(start: int, end: int) -> None:
    while start < end - 1:
        end -= 1
        first, last = _word(start), _word(end)
        _scan.words.store(Pointer, last, 8 * start)
        _scan.words.store(Pointer, first, 8 * end)
        start += 1


@native
def _move_operands() -> None:
    """Put the operands that were skipped after the options that have been read since."""
    first, end, index = _scan.first_operand, _scan.operands_end, _scan.index
    if first != end and end != index:
        _reverse(first, end)
        _reverse(end, index)
        _reverse(first, index)
    _scan.first_operand, _scan.operands_end = first + index - end, index


@native
def _reach_option() -> bool:
    """False at the end of the options."""
    _scan.operands_end = min(_scan.operands_end, _scan.index)
    _scan.first_operand = min(_scan.first_operand, _scan.index)
    if not _scan.order:
        _move_operands()
        while _scan.index < _scan.count and _is_operand(_scan.index):
            _scan.index += 1
        _scan.operands_end = _scan.index
    if _scan.index < _scan.count:
        if NARROW.compare(_word(_scan.index), literal("--"), UNLIMITED, NARROW.order):
            return True
        _scan.index += 1
        _move_operands()
        _scan.index = _scan.operands_end = _scan.count
    if _scan.first_operand != _scan.operands_end:
        _scan.index = _scan.first_operand
    return False


@inline
def _letter_in_use(letter: int) -> Pointer:
    found = NARROW.find_or_end(_scan.letters, letter)
    return found if found.load(UInt8) else NULL


@native
def _next_match(option: Pointer, name: Pointer, length: int) -> Pointer:
    """The first option from `option` on that starts with `name`."""
    while option.load(Pointer):
        if not NARROW.compare(option.load(Pointer), name, length, NARROW.order):
            return option
        option += _OPTION_SIZE
    return NULL


@inline
def _is_same(option: Pointer, other: Pointer) -> bool:
    return (
        option.load(Int32, _HAS_ARGUMENT) == other.load(Int32, _HAS_ARGUMENT)
        and option.load(Pointer, _FLAG) == other.load(Pointer, _FLAG)
        and option.load(Int32, _VALUE) == other.load(Int32, _VALUE)
    )


@native
def _long_option(name: Pointer, dashes: Pointer, which: Pointer, long_only: bool) -> int:
    end = NARROW.find_or_end(name, _EQUALS)
    length = end.address - name.address
    found = other = _next_match(_scan.options, name, length)
    is_ambiguous = False
    while other:
        if not other.load(Pointer).load(UInt8, length):
            found, is_ambiguous = other, False
            break
        is_ambiguous = is_ambiguous or (
            other != found and (long_only or not _is_same(found, other))
        )
        other = _next_match(other + _OPTION_SIZE, name, length)

    if not found and not dashes.load(UInt8, 1) and _letter_in_use(name.load(UInt8)):
        return _NOT_LONG
    _scan.index += 1
    if not found:
        return _reject(0, "unrecognized option '%s%s'\n", dashes, name)
    if is_ambiguous:
        _reject(0, "option '%s%s' is ambiguous; possibilities:", dashes, name)
        other = found
        while _scan.complains and other:
            if other == found or long_only or not _is_same(found, other):
                complain(" '%s%s'", dashes, other.load(Pointer))
            other = _next_match(other + _OPTION_SIZE, name, length)
            if not other:
                complain("\n")
        return _UNKNOWN

    name, value = found.load(Pointer), found.load(Int32, _VALUE)
    if end.load(UInt8):
        if not found.load(Int32, _HAS_ARGUMENT):
            return _reject(value, "option '%s%s' doesn't allow an argument\n", dashes, name)
        _optarg.store(Pointer, end + 1)
    elif found.load(Int32, _HAS_ARGUMENT) == _REQUIRED:
        if _scan.index >= _scan.count:
            return _lacks_argument(value, "option '%s%s' requires an argument\n", dashes, name)
        _optarg.store(Pointer, _take_word())
    if which:
        which.store(Int32, (found.address - _scan.options.address) // _OPTION_SIZE)
    if not found.load(Pointer, _FLAG):
        return value
    found.load(Pointer, _FLAG).store(Int32, value)
    return 0


@native
def _short_option() -> int:
    letter, rest = _scan.rest.load(Int8), _scan.rest + 1
    _scan.rest = rest if rest.load(UInt8) else NULL
    if not _scan.rest:
        _scan.index += 1
    use = _letter_in_use(letter)
    if not use or letter == _COLON or letter == ord(";"):
        return _reject(letter, "invalid option -- '%c'\n", Pointer(0, letter))
    if use.load(UInt8, 1) != _COLON:
        return letter
    if _scan.rest:
        _optarg.store(Pointer, rest)
        _scan.index += 1
        _scan.rest = NULL
    elif use.load(UInt8, 2) != _COLON:
        if _scan.index >= _scan.count:
            return _lacks_argument(
                letter, "option requires an argument -- '%c'\n", Pointer(0, letter)
            )
        _optarg.store(Pointer, _take_word())
    return letter


@native
def _next_option(which: Pointer, long_only: bool) -> int:
    if _scan.rest:
        return _short_option()
    if not _reach_option():
        return -1
    if _is_operand(_scan.index):
        if _scan.order == _PLUS:
            return -1
        _optarg.store(Pointer, _take_word())
        return 1
    name = _word(_scan.index) + 1
    if _scan.options and name.load(UInt8) == _DASH:
        return _long_option(name + 1, literal("--"), which, long_only)
    if (
        _scan.options
        and long_only
        and (name.load(UInt8, 1) or not _letter_in_use(name.load(UInt8)))
    ):
        option = _long_option(name, literal("-"), which, True)
        if option != _NOT_LONG:
            return option
    _scan.rest = name
    return _short_option()


@native
def _getopt(
    count: int, words: Pointer, letters: Pointer, options: Pointer, which: Pointer, how: int
) -> int:
    first = letters.load(UInt8)
    has_order = first in (_PLUS, _DASH)
    if count < 1:
        return -1
    _scan.count, _scan.words, _scan.options = count, words, options
    _scan.letters = letters + int(has_order)
    _scan.complains = _opterr.load(Int32) != 0 and _scan.letters.load(UInt8) != _COLON
    _scan.index = _optind.load(Int32) or 1
    if not _scan.is_started or not _optind.load(Int32):
        _scan.is_started, _scan.rest = True, NULL
        _scan.first_operand = _scan.operands_end = _scan.index
        is_strict = how == _POSIX or bool(getenv(literal("POSIXLY_CORRECT")))
        _scan.order = first if has_order else _PLUS if is_strict else 0
    _optarg.store(Pointer, NULL)
    option = _next_option(which, how == _LONG_ONLY)
    _optind.store(Int32, _scan.index)
    _optopt.store(Int32, _scan.unknown)
    return option


@by_hand("int getsubopt(cursor, ptr, out[8])")
def getsubopt(rest: Pointer, names: Pointer, value: Pointer) -> int:
    value.check(8, True)
    option = rest.load(Pointer)
    if not option.load(UInt8):
        return -1
    end = NARROW.find_or_end(option, ord(","))
    rest.store(Pointer, end + int(end.load(UInt8) != 0))
    if end.load(UInt8):
        end.store(UInt8, 0)
    equals = NARROW.find_or_end(option, _EQUALS)
    length, index = equals.address - option.address, 0
    while name := names.load(Pointer, 8 * index):
        if not NARROW.compare(name, option, length, NARROW.order) and not name.load(UInt8, length):
            value.store(Pointer, equals + 1 if equals != end else NULL)
            return index
        index += 1
    value.store(Pointer, option)
    return -1


@by_hand("int getopt(int, kept ptr, kept str) blocks")
def getopt(count: int, words: Pointer, letters: Pointer) -> int:
    return _getopt(count, words, letters, NULL, NULL, _GNU)


@by_hand("int __posix_getopt(int, kept ptr, kept str) blocks")
def posix_getopt(count: int, words: Pointer, letters: Pointer) -> int:
    return _getopt(count, words, letters, NULL, NULL, _POSIX)


@by_hand("int getopt_long(int, kept ptr, kept str, kept ptr, ptr) blocks")
def getopt_long(
    count: int, words: Pointer, letters: Pointer, options: Pointer, which: Pointer
) -> int:
    return _getopt(count, words, letters, options, which, _GNU)


@by_hand("int getopt_long_only(int, kept ptr, kept str, kept ptr, ptr) blocks")
def getopt_long_only(
    count: int, words: Pointer, letters: Pointer, options: Pointer, which: Pointer
) -> int:
    return _getopt(count, words, letters, options, which, _LONG_ONLY)
