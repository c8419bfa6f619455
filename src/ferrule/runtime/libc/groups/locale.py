"""locale.h and langinfo.h, and what takes a locale_t."""

from errno import EPERM
from typing import Final

from ferrule.runtime.libc import handles, settings
from ferrule.runtime.libc.errors import set_errno, thread_state
from ferrule.runtime.libc.groups.ctype import CLASSES, copy_tables, follow_locale
from ferrule.runtime.libc.handles import HANDLES, Handle
from ferrule.runtime.libc.memory import new_object
from ferrule.runtime.libc.permissions import allowed
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import NULL, Pointer, below, foreign, inline, native

wrap("""
copy[lconv] localeconv() locked
size    __ctype_get_mb_cur_max() pure
long    strtol_l|strtoll_l(numeral[base] text, end[text]?, int base, locale_t)
size    strtoul_l|strtoull_l(numeral[base] text, end[text]?, int base, locale_t)
float   strtof_l(numeral text, end[text]?, locale_t)
double  strtod_l(numeral text, end[text]?, locale_t)
ldouble strtold_l(numeral text, end[text]?, locale_t)
int     strcoll_l(str, str, locale_t)
size    strxfrm_l(out[size]?, str, size size, locale_t)
int     strcasecmp_l(str, str, locale_t)
int     strncasecmp_l(str[limit], str[limit], size limit, locale_t)
int     wcscoll_l(wstr, wstr, locale_t)
int     wcscasecmp_l(wstr, wstr, locale_t)
int     wcsncasecmp_l(wstr[limit], wstr[limit], size limit, locale_t)
size    wcsxfrm_l(out[4*count]?, wstr, size count, locale_t)
uint    towlower_l(uint, locale_t)
uint    towupper_l(uint, locale_t)
int     tolower_l(byte, locale_t)
int     toupper_l(byte, locale_t)
text    strerror_l(int, locale_t)
size    strftime_l(out[size], size size, str, in[tm], locale_t) locked
""")

wrap(
    "\n".join(
        f"int is{name}_l(byte, locale_t)\nint isw{name}_l(uint, locale_t)" for name in CLASSES
    )
)

_LOCALE: Final = HANDLES["locale_t"]
_GLOBAL: Final = -1
_NO_ITEM: Final = -1  # glibc gives an empty string for it
# For each category, how many of its first items are strings. Some of the rest are numbers.
_TEXT_ITEMS: Final = {1: 3, 2: 45, 4: 16, 5: 4}
_OTHER_TEXT_ITEMS: Final = (14, *(2 << 16 | item for item in (46, 48, 49)))

_set = checked("text setlocale(int, str?) locked")
_new = checked("long newlocale(int, str, long)")
_duplicate = checked("long duplocale(locale_t)")
_describe = checked("text nl_langinfo(int) locked")
_describe_in = checked("text nl_langinfo_l(int, locale_t)")
_host_duplicate = foreign("duplocale", int, int)
_host_use = foreign("uselocale", int, int)


@by_hand("text setlocale(int, str?) locked")
def setlocale(category: int, name: Pointer) -> Pointer:
    if name and not allowed("processes"):  # the locale is the whole process's
        set_errno(EPERM)
        return NULL
    chosen: Pointer = _set(category, name)
    if name:
        follow_locale()
    return chosen


@inline
def _host_copy(locale: Pointer) -> int:
    return _host_duplicate(_GLOBAL) if locale.address == _GLOBAL else int(_duplicate(locale))


@native
def _adopt(host_locale: int) -> Pointer:
    if not host_locale:
        return NULL
    locale = new_object(_LOCALE.size)
    locale.store(Pointer, _LOCALE.new(host_locale))
    copy_tables(locale, host_locale)
    return locale


@by_hand("ptr newlocale(int, str, locale_t?) frees")
def newlocale(categories: int, name: Pointer, base: Pointer) -> Pointer:
    copy = _host_copy(base) if base else 0
    made = _adopt(_new(categories, name, copy))
    if base and made:
        handles.close(_LOCALE.find(base))
    elif copy:
        _LOCALE.closer(copy)
    return made


@by_hand("ptr duplocale(locale_t)")
def duplocale(locale: Pointer) -> Pointer:
    return _adopt(_host_copy(locale))


@by_hand("void freelocale(locale_t) frees")
def freelocale(locale: Pointer) -> None:
    handles.close(_LOCALE.find(locale))


@by_hand("ptr uselocale(kept locale_t?) frees")
def uselocale(locale: Pointer) -> Pointer:
    """The thread holds the handle for as long as it uses it."""
    settings.before_change()
    state = thread_state()
    previous, held = state.locale, Handle(state.locale_handle)
    if locale.address == _GLOBAL:
        state.locale, state.locale_handle = NULL, 0
        _host_use(_GLOBAL)
    elif locale:
        handle = _LOCALE.find(locale)
        handles.hold(handle)
        state.locale, state.locale_handle = locale, handle
        _host_use(handle.host)
    if locale and held:
        handles.release(held)
    return previous or Pointer(0, _GLOBAL)


@inline
def _if_text(item: int) -> int:
    for category, count in _TEXT_ITEMS.items():
        if below(item - (category << 16), count):
            return item
    return item if item in _OTHER_TEXT_ITEMS else _NO_ITEM


@by_hand("text nl_langinfo(int) locked")
def nl_langinfo(item: int) -> Pointer:
    description: Pointer = _describe(_if_text(item))
    return description


@by_hand("text nl_langinfo_l(int, locale_t)")
def nl_langinfo_l(item: int, locale: Pointer) -> Pointer:
    description: Pointer = _describe_in(_if_text(item), locale)
    return description
