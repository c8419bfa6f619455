"""string.h and strings.h. The hot ones work in place, with the end of the object as their limit."""

from typing import Final

from ferrule.runtime.libc import host, words
from ferrule.runtime.libc.text import FIRST_WINDOW, NARROW, UNLIMITED, string_length
from ferrule.runtime.libc.wrappers import by_hand, wrap
from ferrule.runtime.system import (
    NULL,
    Array,
    Pointer,
    UInt8,
    below,
    foreign,
    inline,
    native,
    scratch,
    static_object,
    zero_chunk,
)

wrap("""
int   strcoll(str, str)
size  strxfrm(out[size]?, str, size size)
int   strverscmp(str, str) pure
int   ffs(int) pure
int   ffsl|ffsll(long) pure
void  swab(from[count], into[count], long count) pure
text  strerror(int)
text  strsignal(int)
text  strerrorname_np(int)
text  strerrordesc_np(int)
text  sigabbrev_np(int)
text  sigdescr_np(int)
text  strerror_r(int, out[size], size size)
int   __xpg_strerror_r(int, out[size], size size)
""")

_memrchr: Final = foreign("memrchr", int, int, int, int)
_memmem: Final = foreign("memmem", int, int, int, int, int)

_next_token = static_object(8)


@by_hand("within[to] memmove|memcpy(into[size] to, from[size], size size)")
def memmove(destination: Pointer, source: Pointer, size: int) -> Pointer:
    destination.copy_from(source, size)
    return destination


@by_hand("within[to] mempcpy|__mempcpy(into[size] to, from[size], size size)")
def mempcpy(destination: Pointer, source: Pointer, size: int) -> Pointer:
    return memmove(destination, source, size) + size


@by_hand("void bcopy(from[size], into[size], size size)")
def bcopy(source: Pointer, destination: Pointer, size: int) -> None:
    destination.copy_from(source, size)


@by_hand("within[to] memccpy(into to, from, int, size)")
def memccpy(destination: Pointer, source: Pointer, last: int, size: int) -> Pointer:
    found = NARROW.find_within(source, last, size)
    end = mempcpy(destination, source, found.address + 1 - source.address if found else size)
    return end if found else NULL


@by_hand("within[to] memset(into[size] to, int, size size)")
def memset(destination: Pointer, byte: int, size: int) -> Pointer:
    destination.fill(byte, size)
    return destination


@by_hand("void bzero|explicit_bzero(into[size], size size)")
def bzero(destination: Pointer, size: int) -> None:
    destination.fill(0, size)


@by_hand("int memcmp|bcmp|__memcmpeq(from[size], from[size], size size) pure")
def memcmp(left: Pointer, right: Pointer, size: int) -> int:
    one, other = left.check(size), right.check(size)
    if size and words.can_load(one) and words.can_load(other):
        index, difference = words.first_difference(one, other, False)
        if index >= size:
            return 0
        if index < words.WORD:
            return difference
    return host.memcmp(one, other, size)


@by_hand("within[array] memchr(from array, int, size) pure")
def memchr(array: Pointer, wanted: int, size: int) -> Pointer:
    return NARROW.find_within(array, wanted, size)


@by_hand("within[array] rawmemchr(from array, int) pure")
def rawmemchr(array: Pointer, wanted: int) -> Pointer:
    return NARROW.find_within(array, wanted, UNLIMITED)


@by_hand("within[array] memrchr(from[size] array, int, size size) pure")
def memrchr(array: Pointer, wanted: int, size: int) -> Pointer:
    found = _memrchr(array.check(size), wanted, size)
    return array.at(found) if found else NULL


@by_hand("within[array] memmem(from[size] array, size size, from[length], size length) pure")
def memmem(array: Pointer, size: int, wanted: Pointer, length: int) -> Pointer:
    found = _memmem(array.check(size), size, wanted.check(length), length)
    return array.at(found) if found else NULL


@by_hand("size strlen(str) pure")
def strlen(string: Pointer) -> int:
    return NARROW.length(string)


@by_hand("size strnlen(str[limit], size limit) pure")
def strnlen(string: Pointer, limit: int) -> int:
    return NARROW.length_within(string, limit)


@by_hand("within[to] stpcpy|__stpcpy(into to, str)")
def stpcpy(destination: Pointer, source: Pointer) -> Pointer:
    return NARROW.place(destination, source.address, NARROW.length(source))


@by_hand("within[to] strcpy(into to, str)")
def strcpy(destination: Pointer, source: Pointer) -> Pointer:
    stpcpy(destination, source)
    return destination


@by_hand("within[to] stpncpy(into[count] to, str[count], size count)")
def stpncpy(destination: Pointer, source: Pointer, count: int) -> Pointer:
    return NARROW.pad(destination, source, count)


@by_hand("within[to] strncpy(into[count] to, str[count], size count)")
def strncpy(destination: Pointer, source: Pointer, count: int) -> Pointer:
    NARROW.pad(destination, source, count)
    return destination


@by_hand("within[to] strcat(into to, str)")
def strcat(destination: Pointer, source: Pointer) -> Pointer:
    return NARROW.append(destination, source, UNLIMITED)


@by_hand("within[to] strncat(into to, str[limit], size limit)")
def strncat(destination: Pointer, source: Pointer, limit: int) -> Pointer:
    return NARROW.append(destination, source, limit)


@by_hand("ptr strdup|__strdup(str)")
def strdup(string: Pointer) -> Pointer:
    return NARROW.duplicate(string.address, NARROW.length(string))


@by_hand("ptr strndup(str[limit], size limit)")
def strndup(string: Pointer, limit: int) -> Pointer:
    return NARROW.duplicate(string.address, NARROW.length_within(string, limit))


@native
def _compare_fully(left: Pointer, right: Pointer, limit: int) -> int:
    return NARROW.compare(left, right, limit, NARROW.order)


@inline
def _compare(left: Pointer, right: Pointer, limit: int) -> int:
    room = min(left.room(), right.room())
    if room and words.can_load(left.address) and words.can_load(right.address):
        index, difference = words.first_difference(left.address, right.address, True)
        if limit != UNLIMITED and not below(min(index, room), limit):
            return 0
        if index < min(room, words.WORD):
            return difference
    return _compare_fully(left, right, limit)


@by_hand("int strcmp(str, str) pure")
def strcmp(left: Pointer, right: Pointer) -> int:
    return _compare(left, right, UNLIMITED)


@by_hand("int strncmp(str[limit], str[limit], size limit) pure")
def strncmp(left: Pointer, right: Pointer, limit: int) -> int:
    return _compare(left, right, limit)


@by_hand("int strcasecmp(str, str) pure")
def strcasecmp(left: Pointer, right: Pointer) -> int:
    return NARROW.compare(left, right, UNLIMITED, NARROW.order_ignoring_case)


@by_hand("int strncasecmp(str[limit], str[limit], size limit) pure")
def strncasecmp(left: Pointer, right: Pointer, limit: int) -> int:
    return NARROW.compare(left, right, limit, NARROW.order_ignoring_case)


@native
def _find_or_end(string: Pointer, wanted: int) -> Pointer:
    return NARROW.find_or_end(string, wanted)


@by_hand("within[string] strchrnul(str string, int) pure")
def strchrnul(string: Pointer, wanted: int) -> Pointer:
    room = string.room()
    for start in (0, words.WORD):
        if room <= start or not words.can_load(string.address + start):
            break
        index = words.first_match_or_zero(string.address + start, wanted)
        if index < min(room - start, words.WORD):
            return string + (start + index)
    return _find_or_end(string, wanted)


@by_hand("within[string] strchr|index(str string, int) pure")
def strchr(string: Pointer, wanted: int) -> Pointer:
    found = strchrnul(string, wanted)
    return found if NARROW.at(found.address, 0) == wanted & 0xFF else NULL


@by_hand("within[string] strrchr|rindex(str string, int) pure")
def strrchr(string: Pointer, wanted: int) -> Pointer:
    return memrchr(string, wanted, NARROW.length(string) + 1)


@by_hand("within[string] strstr(str string, str) pure")
def strstr(string: Pointer, wanted: Pointer) -> Pointer:
    size = string_length(wanted)
    room, window = string.room(), FIRST_WINDOW + size
    while True:
        length = NARROW.measure(string.address, min(window, room))
        found = _memmem(string.address, length, wanted.address, size)
        if found:
            return string.at(found)
        if length == room:
            NARROW.overrun(string, room)
        if length < window:
            return NULL
        window *= 2


@by_hand("within[string] strcasestr(str string, str) pure")
def strcasestr(string: Pointer, wanted: Pointer) -> Pointer:
    return NARROW.find_by_comparing(string, wanted, NARROW.order_ignoring_case)


@native
def _span(string: Pointer, members: Pointer, inside: bool) -> int:
    """The length of the run of characters that are all in `members`, or all not."""
    is_member = Array[UInt8](scratch(256))
    for offset in tuple(range(0, 256, 16)):
        zero_chunk(is_member + offset)
    index = 0
    while member := members.load(UInt8, index):
        is_member[member] = 1
        index += 1
    is_member[0] = int(not inside)
    room = string.room()
    for index in range(room):
        if is_member[NARROW.at(string.address, index)] != int(inside):
            return index
    NARROW.overrun(string, room)


@by_hand("size strspn(str, str) pure")
def strspn(string: Pointer, members: Pointer) -> int:
    return _span(string, members, True)


@by_hand("size strcspn(str, str) pure")
def strcspn(string: Pointer, members: Pointer) -> int:
    return _span(string, members, False)


@by_hand("within[string] strpbrk(str string, str) pure")
def strpbrk(string: Pointer, members: Pointer) -> Pointer:
    found = string + _span(string, members, False)
    return found if found.load(UInt8) else NULL


@by_hand("within[string] strtok_r|__strtok_r(kept str? string, str, out[8])")
def strtok_r(string: Pointer, separators: Pointer, rest: Pointer) -> Pointer:
    return NARROW.split(string, rest, _span, separators)


@by_hand("within[string] strtok(kept str? string, str)")
def strtok(string: Pointer, separators: Pointer) -> Pointer:
    return NARROW.split(string, _next_token, _span, separators)


@by_hand("ptr strsep(cursor, str)")
def strsep(rest: Pointer, separators: Pointer) -> Pointer:
    token = rest.load(Pointer)
    if token:
        end = strpbrk(token, separators)
        if end:
            end.store(UInt8, 0)
            end += 1
        rest.store(Pointer, end)
    return token
