"""The records of Mu's stacks and threads. A stackref is the address of a Stack in the C pool."""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.lower import layout
from ferrule.runtime.system import Array, Record, UInt8, embedded, inline, offset_of, static, thread
from ferrule.runtime.threads import MU_AREA, REPORT_SIZE, Words

# A stack's state. Whoever changes it from READY has the stack to itself.
READY: Final = 0
TAKEN: Final = 1
DEAD: Final = 2


class Stack(Record):
    state: int
    rsp: int  # 0 unless its frames are parked, in which case no thread's roots cover them
    expects: int
    resumptions: int  # so that a frame cursor can tell that it is stale
    base: int  # 0 if it has no memory of its own
    limit: int
    top: int
    host_calls: int  # how many calls from the host began on it; a thread's own counts one more
    # C's heap locals and jump buffers belong to frames, so they go with the stack.
    locals_mark: int
    locals: Words = embedded()
    jumps: Words = embedded()
    cookie: int
    next: Stack
    next_recent: Stack
    minors_left: int  # how many more minor collections must scan it
    is_scanned: bool


class MuThread(Record):
    """The collector takes these words as ambiguous roots."""

    local: int
    cookie: int
    exposed: int
    sites: int  # the cache that `throw` keeps
    stack: Stack  # 0 until something needs a record of the thread's own
    home: Stack  # where the latest call from the host began, and must end
    abandoned: Stack  # left for good, but perhaps still under our feet
    reserved: Stack  # taken already, for this thread to swap to
    request: int  # that this thread is about to put to the client
    is_spawned: bool  # by NEWTHREAD
    unused: int


class ThreadFault(Record):
    """The first fault that ended a thread of NEWTHREAD's, kept for whoever joins."""

    is_set: int
    kind: int
    report: Array[UInt8] = embedded(REPORT_SIZE)


thread_fault = static(ThreadFault)

assert MU_AREA + offset_of(MuThread, "local") == layout.THREAD_LOCAL
assert MU_AREA + offset_of(MuThread, "cookie") == layout.THREAD_COOKIE
assert MU_AREA + offset_of(MuThread, "exposed") == layout.THREAD_EXPOSED
assert MU_AREA + MuThread.SIZE <= abi.THREAD_OVERFLOW


@inline
def mu_thread() -> MuThread:
    return MuThread(thread() + MU_AREA)


@inline
def before_calling_host() -> Stack:
    """The host may call back in, on this stack. Give the result to `after_calling_host`."""
    mu = mu_thread()
    outer, mu.home = mu.home, mu.stack
    if outer:
        mu.home.host_calls += 1
    return outer


@inline
def after_calling_host(outer: Stack) -> None:
    if outer:
        mu_thread().home.host_calls -= 1
        mu_thread().home = outer
