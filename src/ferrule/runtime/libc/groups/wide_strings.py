"""wchar.h: wide strings."""

from ferrule.runtime.libc.groups.strings import memmove
from ferrule.runtime.libc.memory import product
from ferrule.runtime.libc.text import UNLIMITED, WIDE
from ferrule.runtime.libc.wrappers import by_hand, wrap
from ferrule.runtime.system import NULL, Int32, Pointer, native

wrap("""
int     wcscoll(wstr, wstr)
size    wcsxfrm(out[4*count]?, wstr, size count)
int     wmemcmp(in[4*count], in[4*count], size count) pure
within[to] wmemset(out[4*count] to, int, size count)
int     wcwidth(int) pure
int     wcswidth(wstr[limit], size limit) pure
long    wcstol|wcstoll|wcstoimax(wnumeral[base] text, end[text]?, int base)
size    wcstoul|wcstoull|wcstoumax(wnumeral[base] text, end[text]?, int base)
float   wcstof(wnumeral text, end[text]?)
double  wcstod(wnumeral text, end[text]?)
ldouble wcstold(wnumeral text, end[text]?)
size    wcsftime(out[4*count], size count, wstr, in[tm]) locked
""")


@by_hand("size wcslen(wstr) pure")
def wcslen(string: Pointer) -> int:
    return WIDE.length(string)


@by_hand("size wcsnlen(wstr[limit], size limit) pure")
def wcsnlen(string: Pointer, limit: int) -> int:
    return WIDE.length_within(string, limit)


@by_hand("within[to] wmemmove|wmemcpy(into[4*count] to, from[4*count], size count)")
def wmemmove(destination: Pointer, source: Pointer, count: int) -> Pointer:
    return memmove(destination, source, product(count, 4))


@by_hand("within[to] wmempcpy(into[4*count] to, from[4*count], size count)")
def wmempcpy(destination: Pointer, source: Pointer, count: int) -> Pointer:
    return wmemmove(destination, source, count) + 4 * count


@by_hand("within[array] wmemchr(from array, int, size) pure")
def wmemchr(array: Pointer, wanted: int, count: int) -> Pointer:
    return WIDE.find_within(array, wanted, count)


@by_hand("within[to] wcpcpy(into to, wstr)")
def wcpcpy(destination: Pointer, source: Pointer) -> Pointer:
    return WIDE.place(destination, source.address, WIDE.length(source))


@by_hand("within[to] wcscpy(into to, wstr)")
def wcscpy(destination: Pointer, source: Pointer) -> Pointer:
    wcpcpy(destination, source)
    return destination


@by_hand("within[to] wcpncpy(into[4*count] to, wstr[count], size count)")
def wcpncpy(destination: Pointer, source: Pointer, count: int) -> Pointer:
    return WIDE.pad(destination, source, count)


@by_hand("within[to] wcsncpy(into[4*count] to, wstr[count], size count)")
def wcsncpy(destination: Pointer, source: Pointer, count: int) -> Pointer:
    WIDE.pad(destination, source, count)
    return destination


@by_hand("within[to] wcscat(into to, wstr)")
def wcscat(destination: Pointer, source: Pointer) -> Pointer:
    return WIDE.append(destination, source, UNLIMITED)


@by_hand("within[to] wcsncat(into to, wstr[limit], size limit)")
def wcsncat(destination: Pointer, source: Pointer, limit: int) -> Pointer:
    return WIDE.append(destination, source, limit)


@by_hand("ptr wcsdup(wstr)")
def wcsdup(string: Pointer) -> Pointer:
    return WIDE.duplicate(string.address, WIDE.length(string))


@by_hand("int wcscmp(wstr, wstr) pure")
def wcscmp(left: Pointer, right: Pointer) -> int:
    return WIDE.compare(left, right, UNLIMITED, WIDE.order)


@by_hand("int wcsncmp(wstr[limit], wstr[limit], size limit) pure")
def wcsncmp(left: Pointer, right: Pointer, limit: int) -> int:
    return WIDE.compare(left, right, limit, WIDE.order)


@by_hand("int wcscasecmp(wstr, wstr) pure")
def wcscasecmp(left: Pointer, right: Pointer) -> int:
    return WIDE.compare(left, right, UNLIMITED, WIDE.order_ignoring_case)


@by_hand("int wcsncasecmp(wstr[limit], wstr[limit], size limit) pure")
def wcsncasecmp(left: Pointer, right: Pointer, limit: int) -> int:
    return WIDE.compare(left, right, limit, WIDE.order_ignoring_case)


@by_hand("within[string] wcschrnul(wstr string, int) pure")
def wcschrnul(string: Pointer, wanted: int) -> Pointer:
    return WIDE.find_or_end(string, wanted)


@by_hand("within[string] wcschr(wstr string, int) pure")
def wcschr(string: Pointer, wanted: int) -> Pointer:
    found = WIDE.find_or_end(string, wanted)
    return found if found.load(Int32) == wanted else NULL


@by_hand("within[string] wcsrchr(wstr string, int) pure")
def wcsrchr(string: Pointer, wanted: int) -> Pointer:
    for offset in range(4 * WIDE.length(string), -1, -4):
        if string.load(Int32, offset) == wanted:
            return string + offset
    return NULL


@by_hand("within[string] wcsstr|wcswcs(wstr string, wstr) pure")
def wcsstr(string: Pointer, wanted: Pointer) -> Pointer:
    return WIDE.find_by_comparing(string, wanted, WIDE.order)


@native
def _span(string: Pointer, members: Pointer, inside: bool) -> int:
    count, length = WIDE.length(members), 0
    while character := string.load(Int32, 4 * length):
        if bool(WIDE.scan(members.address, character, count)) != inside:
            break
        length += 1
    return length


@by_hand("size wcsspn(wstr, wstr) pure")
def wcsspn(string: Pointer, members: Pointer) -> int:
    return _span(string, members, True)


@by_hand("size wcscspn(wstr, wstr) pure")
def wcscspn(string: Pointer, members: Pointer) -> int:
    return _span(string, members, False)


@by_hand("within[string] wcspbrk(wstr string, wstr) pure")
def wcspbrk(string: Pointer, members: Pointer) -> Pointer:
    found = string + 4 * _span(string, members, False)
    return found if found.load(Int32) else NULL


@by_hand("within[string] wcstok(kept wstr? string, wstr, out[8])")
def wcstok(string: Pointer, separators: Pointer, rest: Pointer) -> Pointer:
    return WIDE.split(string, rest, _span, separators)
