"""C's errno.

glibc's own errno is outside the arena, so C has another, which is passed in and out around each
call. It sits in the thread's record until C first asks for its address.
"""

from typing import Final

from ferrule.runtime.system import (
    Array,
    Int32,
    Pointer,
    Record,
    embedded,
    foreign,
    inline,
    load,
    offset_of,
    store,
    thread,
)
from ferrule.runtime.threads import LIBC_AREA

FENV_WORDS: Final = 4

_host_errno = foreign("__errno_location", int)


class ThreadState(Record):
    """What libc keeps for each thread. The collector scans it."""

    errno_cell: int  # the object that C knows as errno, or 0
    early_errno: Int32  # errno, while there is no such object
    resolver_error_cell: int  # h_errno
    locale: Pointer  # what uselocale was given
    locale_handle: int
    handle_in_use: int  # by the call of glibc that is in progress, if any
    # The settings that are not in force, the host's or C's. The locale is 0 while they share them.
    other_locale: int
    other_environment: Array[int] = embedded(FENV_WORDS)


@inline
def thread_state() -> ThreadState:
    return ThreadState(thread() + LIBC_AREA)


@inline
def _errno_address() -> int:
    state = thread_state()
    return state.errno_cell if state.errno_cell else state + offset_of(ThreadState, "early_errno")


@inline
def errno() -> int:
    return load(Int32, _errno_address())


@inline
def set_errno(code: int) -> None:
    store(Int32, _errno_address(), code)


@inline
def fail(code: int) -> int:
    """Set errno, and give the -1 that goes with it."""
    set_errno(code)
    return -1


@inline
def lend_errno() -> int:
    """Give glibc C's errno, and return where to `take_errno` from."""
    location = _host_errno()
    store(Int32, location, errno())
    return location


@inline
def take_errno(location: int) -> None:
    set_errno(load(Int32, location))
