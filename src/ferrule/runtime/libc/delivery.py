"""How a signal reaches its handler, which runs only where its thread could have called it.

A signal that finds its thread in a plain system call is handled at once. In any other function of
glibc, whose heap or stream may be half updated, that is so only if the function is waiting.
Otherwise the signal is *deferred*: sent again with the same details and left masked, until the
thread unmasks it at its next safepoint. So the kernel still does all the queueing and masking.

A function such as fgets may begin to wait just after a signal was put off. Such a signal is
therefore *parked* instead: kept unmasked in our table, with a timer that brings it up again.
"""

from errno import EINTR
from signal import SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP
from typing import Final

from ferrule import abi
from ferrule.runtime.faults import stop
from ferrule.runtime.libc import host
from ferrule.runtime.libc.errors import thread_state
from ferrule.runtime.libc.handles import Handle
from ferrule.runtime.libc.memory import copy_of, new_object
from ferrule.runtime.libc.refused_pages import (
    CONTEXT_MASK,
    SA_SIGINFO,
    Action,
    Details,
    stop_if_refused,
)
from ferrule.runtime.lifecycle import owner_of_stack
from ferrule.runtime.system import (
    Array,
    Int32,
    Pointer,
    Record,
    address_of,
    atomic_add,
    atomic_exchange,
    compare_and_swap,
    embedded,
    foreign,
    indirect,
    inline,
    load,
    load_word,
    native,
    offset_of,
    scratch,
    static,
    store,
    store_word,
)
from ferrule.runtime.threads import (
    DELICATE,
    INTERRUPTIBLE,
    QUIET,
    SIG_BLOCK,
    SIG_UNBLOCK,
    SIGNALS,
    Lock,
    Process,
    Thread,
    blocking,
    change_signal_mask,
    current,
    enter,
    errno_location,
    process,
    request,
    unblocked,
)

SIGNAL_COUNT: Final = 65
SA_RESETHAND: Final = -1 << 31

_DEFAULT: Final = 0
_INFO_SIZE: Final = 128
_INFO_VALUE: Final = 24
_SI_TIMER: Final = -2
_CONTEXT_SIZE: Final = 968
_CONTEXT_RAX, _CONTEXT_RCX, _CONTEXT_RIP = 144, 152, 168
_SYSCALL_SIZE: Final = 2
_SYS_GETPID: Final = 39
_SYS_GETTID: Final = 186
_SYS_TIMER_CREATE, _SYS_TIMER_SETTIME, _SYS_TIMER_DELETE = 222, 223, 226
_SYS_TGSIGQUEUEINFO: Final = 297
_CLOCK_MONOTONIC: Final = 1
_SIGEV_THREAD_ID: Final = 4
_EVENT_SIZE: Final = 64
_REMINDER_NANOSECONDS: Final = 1_000_000

_signal = foreign("signal", int, Int32, int)
_raise = foreign("raise", Int32, Int32)
_syscall = foreign("syscall", int, int, ...)


class Installed(Record):
    handler: Pointer  # null unless it is the program's
    flags: Int32
    is_changed: bool
    is_orphaned: bool  # it came to a thread of the host's, and waits for one of ours
    original: Action = embedded()
    parked_by: int  # a thread, or 0
    timer: Int32
    parked: Array[int] = embedded(_INFO_SIZE // 8)


class _Event(Record):
    """The start of struct sigevent."""

    value: int
    number: Int32
    how: Int32
    thread: Int32


class _Arrival(Record):
    number: int
    info: int
    host_stack: int


_table = static(Array[int], SIGNAL_COUNT * Installed.SIZE // 8)
table_lock = static(Lock)


@inline
def installed(number: int) -> Installed:
    return Installed(_table + number * Installed.SIZE)


@inline
def _bit(number: int) -> int:
    return 1 << number - 1


@native
def on_signal(number: Int32, info: int, context: int) -> None:
    """What the kernel calls, with no thread register."""
    code = Details(info).code
    if number in (SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP) and code > 0:
        stop_if_refused(number, Details(info), context)
        _signal(number, _DEFAULT)  # the instruction cannot go on, so it ends the process
        return
    errno = load(Int32, errno_location())
    me, entry = owner_of_stack(scratch(8)), installed(number)
    if code == _SI_TIMER and load_word(info + _INFO_VALUE) == entry:
        if me and entry.parked_by == me and _may_handle(me, context):
            unpark(entry, info)
            _handle(me, number, info, context)
        elif me and entry.parked_by == me and me.is_blocked == DELICATE:
            _set_reminder(entry)
    elif not me:
        entry.is_orphaned = True
        request(_first_thread(), SIGNALS)
    elif _may_handle(me, context):
        _handle(me, number, info, context)
    else:
        if me.is_blocked != DELICATE or not _park(me, number, info):
            _defer(me, number, info)
            mask = context + CONTEXT_MASK
            store_word(mask, load_word(mask) | _bit(number))
        request(me, SIGNALS)
    store(Int32, errno_location(), errno)


@native
def _may_handle(me: Thread, context: int) -> bool:
    if me.held or me.is_blocked != DELICATE:
        return not me.held and me.is_blocked == INTERRUPTIBLE
    # A system call leaves its return address in rcx. One that was waiting has failed with EINTR,
    # or has been wound back to run again.
    ahead = load_word(context + _CONTEXT_RCX) - load_word(context + _CONTEXT_RIP)
    return ahead == _SYSCALL_SIZE or (not ahead and load_word(context + _CONTEXT_RAX) == -EINTR)


@native
def _handle(me: Thread, number: int, info: int, context: int) -> None:
    arrival = _Arrival(scratch(_Arrival.SIZE))
    arrival.number, arrival.info, arrival.host_stack = number, info, me.host_stack
    state = me.is_blocked
    me.become(QUIET)
    outer, mask = me.handled_signals, scratch(8)
    change_signal_mask(SIG_BLOCK, 0, mask)
    me.handled_signals |= load_word(mask) & ~load_word(context + CONTEXT_MASK)
    enter(me, 0, address_of(_deliver), arrival)
    me.handled_signals = outer
    me.become(state)


@native
def _defer(me: Thread, number: int, info: int) -> None:
    mask = scratch(8)
    store_word(mask, _bit(number))
    change_signal_mask(SIG_BLOCK, mask, 0)  # first, or with SA_NODEFER it would come straight back
    _syscall(_SYS_TGSIGQUEUEINFO, _syscall(_SYS_GETPID), _syscall(_SYS_GETTID), number, info)
    atomic_add(me + offset_of(Thread, "deferred_signals"), _bit(number) & ~me.deferred_signals)


@native
def _park(me: Thread, number: int, info: int) -> bool:
    """Whether there was room for it."""
    entry = installed(number)
    if compare_and_swap(entry + offset_of(Installed, "parked_by"), 0, me):
        return False
    event = _Event(scratch(_EVENT_SIZE))
    host.memset(event, 0, _EVENT_SIZE)
    event.value, event.number = entry, number
    event.how, event.thread = _SIGEV_THREAD_ID, _syscall(_SYS_GETTID)
    if _syscall(_SYS_TIMER_CREATE, _CLOCK_MONOTONIC, event, entry + offset_of(Installed, "timer")):
        entry.parked_by = 0
        return False
    host.memmove(entry.parked, info, _INFO_SIZE)
    _set_reminder(entry)
    return True


@native
def _set_reminder(entry: Installed) -> None:
    times = Array[int](scratch(32))
    times[0] = times[1] = times[2] = 0
    times[3] = _REMINDER_NANOSECONDS
    _syscall(_SYS_TIMER_SETTIME, entry.timer, 0, times, 0)


@native
def unpark(entry: Installed, info: int) -> None:
    _syscall(_SYS_TIMER_DELETE, entry.timer)
    host.memmove(info, entry.parked, _INFO_SIZE)
    entry.parked_by = 0


@native
def _first_thread() -> Thread:
    """The oldest, which lasts as long as the runtime."""
    readers = process + offset_of(Process, "list_readers")
    atomic_add(readers, 1)
    found = process.threads
    while found.next:
        found = found.next
    atomic_add(readers, -1)
    return found


@native
def _deliver(arrival: _Arrival) -> None:
    # The handler may fault or longjmp, and then this `enter` must not count as one.
    me = current()
    entered, me.host_stack = me.host_stack, arrival.host_stack
    unblocked(_run_handler, arrival.number, arrival.info)
    me.host_stack = entered


@native
def _run_handler(number: int, info: int) -> None:
    me, state, entry = current(), thread_state(), installed(number)
    if info < me.limit:  # a function of the library, such as raise, has no prologue to say so
        stop("stack-overflow", "there is no room for another signal handler")
    table_lock.acquire()
    handler, flags = entry.handler, entry.flags
    if flags & SA_RESETHAND:
        _signal(number, _DEFAULT)
    table_lock.release()
    interrupted, state.handle_in_use = Handle(state.handle_in_use), 0
    if interrupted:
        interrupted.last_user = 0
    if handler and flags & SA_SIGINFO:
        call = indirect(None, Int32, Pointer, Pointer)
        call(handler, number, copy_of(info, _INFO_SIZE), new_object(_CONTEXT_SIZE))
    elif handler:
        indirect(None, Int32)(handler, number)
    if interrupted and interrupted.last_user == me:
        stop("bad-argument", "a signal's handler used the stream that it interrupted, and returned")
    state.handle_in_use = interrupted


@native
def take_deferred() -> None:
    me, state = current(), thread_state()
    # A prologue's safepoint comes before it has read its arguments.
    arguments = scratch(8 * abi.OVERFLOW_WORDS)
    host.memmove(arguments, me + abi.THREAD_OVERFLOW, 8 * abi.OVERFLOW_WORDS)
    handle, state.handle_in_use = state.handle_in_use, 0  # glibc has not yet been given it
    mask, info = scratch(8), scratch(_INFO_SIZE)
    for number in range(1, SIGNAL_COUNT):
        if installed(number).parked_by == me:
            unpark(installed(number), info)
            _defer(me, number, info)
    store_word(mask, atomic_exchange(me + offset_of(Thread, "deferred_signals"), 0))
    blocking(change_signal_mask, SIG_UNBLOCK, mask, 0)
    for number in range(1, SIGNAL_COUNT):
        if installed(number).is_orphaned:
            installed(number).is_orphaned = False
            blocking(_raise, number)
    state.handle_in_use = handle
    host.memmove(me + abi.THREAD_OVERFLOW, arguments, 8 * abi.OVERFLOW_WORDS)
