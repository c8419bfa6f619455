"""time.h and sys/time.h. What depends on the time zone is locked, since tzset may change that."""

from typing import Final

from ferrule.runtime.libc.text import copy_of_text
from ferrule.runtime.libc.wrappers import by_hand, checked, shared_state, wrap
from ferrule.runtime.system import (
    Int32,
    Pointer,
    constructor,
    foreign_variable,
    load,
    load_word,
    static_object,
)

wrap("""
long     time(out[long]?)
long     clock()
double   difftime(long, long) pure
int      timespec_get(out[timespec], int)
int      clock_gettime(int, out[timespec])
int      clock_getres(int, out[timespec]?)
int      clock_getcpuclockid(int, out[int])
int      gettimeofday(out[timeval]?, out[timezone]?)
long     times(out[tms]?)
int      nanosleep(in[timespec], out[timespec]?) blocks
int      clock_nanosleep(int, int, in[timespec], out[timespec]?) blocks
uint     sleep(uint) blocks
int      usleep(uint) blocks
copy[tm] gmtime(in[long]) locked
within[broken] gmtime_r(in[long], out[tm] broken) locked
within[broken] localtime_r(in[long], out[tm] broken) locked
long     timegm(out[tm]) locked
text     asctime(in[tm]) locked
within[line] asctime_r(in[tm], out[26] line)
text     ctime(in[long]) locked
within[line] ctime_r(in[long], out[26] line) locked
size     strftime(out[size], size size, str, in[tm]) locked
within[input] strptime(str input, str, out[tm]) locked
""")

_zone_names: Final = static_object(16, name="tzname")
_zone_offset: Final = static_object(8, name="timezone")
_has_summer_time: Final = static_object(4, name="daylight")

_set_zone = checked("void tzset() locked")
_local_time = checked("copy[tm] localtime(in[long]) locked")
_make_time = checked("long mktime(out[tm]) locked")


@constructor
def _follow_zone() -> None:
    """Bring C's three variables up to date."""
    shared_state.acquire()
    for offset in (0, 8):
        _zone_names.store(
            Pointer, copy_of_text(load_word(foreign_variable("tzname") + offset)), offset
        )
    _zone_offset.store(int, load_word(foreign_variable("timezone")))
    _has_summer_time.store(Int32, load(Int32, foreign_variable("daylight")))
    shared_state.release()


@by_hand("void tzset() locked")
def tzset() -> None:
    _set_zone()
    _follow_zone()


@by_hand("copy[tm] localtime(in[long]) locked")
def localtime(seconds: Pointer) -> Pointer:
    broken: Pointer = _local_time(seconds)
    _follow_zone()
    return broken


@by_hand("long mktime|timelocal(out[tm]) locked")
def mktime(broken: Pointer) -> int:
    seconds: int = _make_time(broken)
    _follow_zone()
    return seconds
