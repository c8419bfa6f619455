"""signal.h. A handler runs only where its thread could have called it.

A signal that finds its thread blocked in glibc is handled at once. Otherwise it is *deferred*: sent
again with the same details and left masked, until the thread unmasks it at its next safepoint. So
the kernel still does all the queueing and masking, and there is one way into a handler.
"""

from errno import EINVAL, EPERM
from signal import SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP
from typing import Final

from ferrule import abi
from ferrule.runtime.libc import host
from ferrule.runtime.libc.errors import fail
from ferrule.runtime.libc.memory import copy_of, new_object, read_bytes
from ferrule.runtime.libc.permissions import allowed
from ferrule.runtime.libc.wrappers import by_hand, wrap
from ferrule.runtime.lifecycle import STACK_RESERVE
from ferrule.runtime.spawning import SIGNAL_SET_SIZE
from ferrule.runtime.system import (
    NULL,
    Array,
    Int32,
    Pointer,
    Record,
    address_of,
    atomic_add,
    atomic_exchange,
    below,
    embedded,
    export,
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

wrap("""
int  raise|gsignal(int) signals
int  kill(int, int) signals
int  killpg(int, int) signals
int  sigqueue(int, int, long) signals
uint alarm(uint) signals
uint ualarm(uint, uint) signals
int  setitimer(int, in[itimerval]?, out[itimerval]?) signals
int  getitimer(int, out[itimerval])
int  pause() blocks
int  sigsuspend(in[sigset_t]) signals
int  sigprocmask(int, in[sigset_t]?, out[sigset_t]?) signals
int  pthread_sigmask(int, in[sigset_t]?, out[sigset_t]?) signals
int  sigpending(out[sigset_t]) blocks
int  sigwait(in[sigset_t], out[int]) signals
int  sigwaitinfo(in[sigset_t], out[siginfo_t]?) signals
int  sigtimedwait(in[sigset_t], out[siginfo_t]?, in[timespec]?) signals
int  siginterrupt(int, int) signals
int  sigemptyset(out[sigset_t])
int  sigfillset(out[sigset_t])
int  sigaddset(out[sigset_t], int)
int  sigdelset(out[sigset_t], int)
int  sigismember(in[sigset_t], int)
int  __libc_current_sigrtmin() pure
int  __libc_current_sigrtmax() pure
void psignal(int, str?) blocks
""")

_SIGNALS: Final = 65
_DEFAULT, _IGNORE = 0, 1
_SA_SIGINFO: Final = 4
_SA_ONSTACK: Final = 1 << 27
_SA_RESTART: Final = 1 << 28
_SA_NODEFER: Final = 1 << 30
_SA_RESETHAND: Final = -1 << 31
_SS_DISABLE: Final = 2
_INFO_SIZE: Final = 128
_INFO_CODE: Final = 8
_CONTEXT_SIZE: Final = 968
_CONTEXT_MASK: Final = 296
_STACK_SIZE: Final = 24
_SYS_GETPID: Final = 39
_SYS_GETTID: Final = 186
_SYS_TGSIGQUEUEINFO: Final = 297

_sigaction = foreign("sigaction", Int32, Int32, int, int)
_signal = foreign("signal", int, Int32, int)
_raise = foreign("raise", Int32, Int32)
_syscall = foreign("syscall", int, int, ...)


class _Action(Record):
    """struct sigaction."""

    handler: int
    mask: Array[int] = embedded(SIGNAL_SET_SIZE // 8)
    flags: Int32
    restorer: int


class _Installed(Record):
    handler: Pointer  # null unless it is the program's
    flags: Int32
    is_changed: bool
    is_orphaned: bool  # it came to a thread of the host's, and waits for one of ours
    original: _Action = embedded()


class _Arrival(Record):
    number: int
    info: int
    host_stack: int


_table = static(Array[int], _SIGNALS * _Installed.SIZE // 8)
_table_lock = static(Lock)


@inline
def _installed(number: int) -> _Installed:
    return _Installed(_table + number * _Installed.SIZE)


@inline
def _bit(number: int) -> int:
    return 1 << number - 1


@native
def _install(number: int, action: _Action, handler: Pointer, old: _Action) -> tuple[bool, Pointer]:
    """Whether it worked, and the old handler. `action` is private, and 0 only asks."""
    if not 0 < number < _SIGNALS:
        return False, NULL
    process.hooks[SIGNALS] = address_of(_take_deferred)
    process.on_shutdown = address_of(restore_signals)
    entry = _installed(number)
    flags = action.flags if action else 0
    _table_lock.acquire()
    if not entry.is_changed:
        _sigaction(number, 0, entry.original)
    is_function = not below(handler.address, _IGNORE + 1)
    if is_function and not handler.lower and handler.address == entry.original.handler:
        # The program puts back the host's handler, which it was shown but cannot call.
        action, is_function = entry.original, False
    if is_function:
        process.is_undisturbed = False
        action.handler = address_of(_on_signal)
        action.flags = flags & ~(_SA_RESETHAND | _SA_ONSTACK) | _SA_SIGINFO
    worked = _sigaction(number, action, old) == 0
    old_handler = Pointer(0, old.handler)
    if worked and old.handler == address_of(_on_signal):
        old_handler, old.flags = entry.handler, entry.flags
    if worked and action:
        entry.handler, entry.flags = handler if is_function else NULL, flags
        entry.is_changed = action != entry.original
    _table_lock.release()
    return worked, old_handler


@export(abi.RUNTIME_PREFIX + "restore_signals")
def restore_signals() -> None:
    """Give the host its own handlers back."""
    for number in range(1, _SIGNALS):
        entry = _installed(number)
        if entry.is_changed:
            _sigaction(number, entry.original, 0)
            entry.is_changed = False


@by_hand("int sigaction(int, from[152]?, into[152]?) signals")
def sigaction(number: int, wanted: Pointer, previous: Pointer) -> int:
    action, old, handler = _Action(0), _Action(scratch(_Action.SIZE)), NULL
    host.memset(old, 0, _Action.SIZE)
    if wanted:
        action = _Action(scratch(_Action.SIZE))
        read_bytes(action, wanted, _Action.SIZE)
        handler = wanted.load(Pointer).at(action.handler)
    if previous:
        previous.check(_Action.SIZE, True)
    worked, old_handler = _install(number, action, handler, old)
    if not worked:
        return fail(EINVAL)
    if previous:
        previous.fill(0, _Action.SIZE)
        previous.store(Pointer, old_handler)
        previous.store(int, old.mask[0], offset_of(_Action, "mask"))
        previous.store(Int32, old.flags, offset_of(_Action, "flags"))
    return 0


@native
def _set_handler(number: int, handler: Pointer, flags: int) -> Pointer:
    action, old = _Action(scratch(_Action.SIZE)), _Action(scratch(_Action.SIZE))
    host.memset(action, 0, _Action.SIZE)
    action.handler, action.flags = handler.address, flags
    if not allowed("signals"):
        return Pointer(0, fail(EPERM))
    worked, old_handler = _install(number, action, handler, old)
    return old_handler if worked else Pointer(0, fail(EINVAL))


@export("bsd_signal")
@export("signal")
def signal(number: Int32, handler: Pointer) -> Pointer:
    return _set_handler(number, handler, _SA_RESTART)


@export("sysv_signal")
@export("__sysv_signal")
def sysv_signal(number: Int32, handler: Pointer) -> Pointer:
    return _set_handler(number, handler, _SA_RESETHAND | _SA_NODEFER)


@by_hand("int sigaltstack(from[24]?, into[24]?)")
def sigaltstack(wanted: Pointer, previous: Pointer) -> int:
    """An overflow is a fault, not a signal, so no handler ever needs another stack."""
    if wanted:
        wanted.check(_STACK_SIZE)
    if previous:
        previous.fill(0, _STACK_SIZE)
        previous.store(Int32, _SS_DISABLE, 8)
    return 0


@native
def _on_signal(number: Int32, info: int, context: int) -> None:
    """What the kernel calls, with no thread register."""
    if number in (SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP) and load(Int32, info + _INFO_CODE) > 0:
        _signal(number, _DEFAULT)  # the instruction cannot go on, so it ends the process
        return
    errno = load(Int32, errno_location())
    arrival = _Arrival(scratch(_Arrival.SIZE))
    me = _owner_of_stack(arrival)
    if not me:
        _installed(number).is_orphaned = True
        request(_first_thread(), SIGNALS)
    elif me.is_blocked == INTERRUPTIBLE and not me.held:
        arrival.number, arrival.info, arrival.host_stack = number, info, me.host_stack
        me.become(QUIET)
        outer, mask = me.handled_signals, scratch(8)
        change_signal_mask(SIG_BLOCK, 0, mask)
        me.handled_signals |= load_word(mask) & ~load_word(context + _CONTEXT_MASK)
        enter(me, 0, address_of(_deliver), arrival)
        me.handled_signals = outer
        me.become(INTERRUPTIBLE)
    else:
        # Masked now as well as on return, or with SA_NODEFER it would come straight back.
        mask = scratch(8)
        store_word(mask, _bit(number))
        change_signal_mask(SIG_BLOCK, mask, 0)
        store_word(context + _CONTEXT_MASK, load_word(context + _CONTEXT_MASK) | _bit(number))
        _syscall(_SYS_TGSIGQUEUEINFO, _syscall(_SYS_GETPID), _syscall(_SYS_GETTID), number, info)
        me.deferred_signals |= _bit(number)
        request(me, SIGNALS)
    store(Int32, errno_location(), errno)


@native
def _owner_of_stack(address: int) -> Thread:
    readers = process + offset_of(Process, "list_readers")
    atomic_add(readers, 1)
    found = process.threads
    while found and not found.limit - STACK_RESERVE <= address < found.stack_top:
        found = found.next
    atomic_add(readers, -1)
    return found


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
    entry = _installed(number)
    _table_lock.acquire()
    handler, flags = entry.handler, entry.flags
    if flags & _SA_RESETHAND:
        _signal(number, _DEFAULT)
    _table_lock.release()
    if handler and flags & _SA_SIGINFO:
        call = indirect(None, Int32, Pointer, Pointer)
        call(handler, number, copy_of(info, _INFO_SIZE), new_object(_CONTEXT_SIZE))
    elif handler:
        indirect(None, Int32)(handler, number)


@native
def _take_deferred() -> None:
    me = current()
    # A prologue's safepoint comes before it has read its arguments.
    arguments = scratch(8 * abi.OVERFLOW_WORDS)
    host.memmove(arguments, me + abi.THREAD_OVERFLOW, 8 * abi.OVERFLOW_WORDS)
    mask = scratch(8)
    store_word(mask, atomic_exchange(me + offset_of(Thread, "deferred_signals"), 0))
    blocking(change_signal_mask, SIG_UNBLOCK, mask, 0)
    for number in range(1, _SIGNALS):
        if _installed(number).is_orphaned:
            _installed(number).is_orphaned = False
            blocking(_raise, number)
    host.memmove(me + abi.THREAD_OVERFLOW, arguments, 8 * abi.OVERFLOW_WORDS)
