"""regex.h."""

from typing import Final

from ferrule.runtime.libc import handles
from ferrule.runtime.libc.handles import HANDLES
from ferrule.runtime.libc.memory import new_object, product
from ferrule.runtime.libc.wrappers import by_hand, checked
from ferrule.runtime.system import NULL, Int32, Pointer, UInt8, keep

_REGEX: Final = HANDLES["regex_t"]
_GROUP_COUNT: Final = 48  # re_nsub
_FLAGS, _NO_GROUPS = 56, 1 << 4
_START_END: Final = 4  # REG_STARTEND
_NO_MATCH, _BAD_PATTERN, _LAST_ERROR = 1, 2, 16

_compile = checked("int regcomp(long, str, int)")
_search = checked("int regexec(regex_t, str, size count, out[8*count], int) blocks")
_search_range = checked("int search_range(regex_t, long, size, long, int) via=regexec blocks")
_explain = checked("size regerror(int, ignored, out[size], size size)")


@by_hand("int regcomp(out[64], str, int)")
def regcomp(regex: Pointer, pattern: Pointer, flags: int) -> int:
    regex.fill(0, _REGEX.size)
    state = new_object(_REGEX.size)
    error: int = _compile(state.address, pattern, flags)
    if not error:
        _REGEX.embed(regex, state)
        regex.store(int, state.load(int, _GROUP_COUNT), _GROUP_COUNT)
    return error


@by_hand("int regexec(regex_t, str, size count, out[8*count]?, int) blocks")
def regexec(regex: Pointer, string: Pointer, count: int, matches: Pointer, flags: int) -> int:
    if _REGEX.find(regex).buffer.load(UInt8, _FLAGS) & _NO_GROUPS:
        count = 0
    if not flags & _START_END:
        return int(_search(regex, string, count, matches, flags))
    start, end = matches.load(Int32), matches.load(Int32, 4)
    if not 0 <= start <= end:
        return _NO_MATCH
    # glibc takes the range from the first match, so C must not be able to change that meanwhile.
    matches.check(product(count, 8), True)
    own_matches = new_object(8 * count + 8)
    own_matches.store(Int32, start)
    own_matches.store(Int32, end, 4)
    copy = new_object(end + 1)
    copy.copy_from(string, end)
    error: int = _search_range(regex, copy.address, count, own_matches.address, flags)
    keep(copy)
    if not error:
        matches.copy_from(own_matches, 8 * count)
    return error


@by_hand("size regerror(int, ignored, out[size], size size)")
def regerror(error: int, regex: Pointer, message: Pointer, size: int) -> int:
    """glibc aborts on a code that it does not know."""
    return int(_explain(error if 0 <= error <= _LAST_ERROR else _BAD_PATTERN, NULL, message, size))


@by_hand("void regfree(ptr) frees")
def regfree(regex: Pointer) -> None:
    if regex.load(Pointer):
        handles.close(_REGEX.find(regex))
        regex.store(Pointer, NULL)
