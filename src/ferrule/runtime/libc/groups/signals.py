"""signal.h. `delivery` decides when a handler runs."""

from errno import EINVAL, EPERM
from typing import Final

from ferrule import abi
from ferrule.runtime.libc import host
from ferrule.runtime.libc.delivery import (
    SA_RESETHAND,
    SIGNAL_COUNT,
    installed,
    on_signal,
    table_lock,
    take_deferred,
    unpark,
)
from ferrule.runtime.libc.errors import fail
from ferrule.runtime.libc.memory import read_bytes
from ferrule.runtime.libc.permissions import allowed
from ferrule.runtime.libc.refused_pages import (
    IGNORE,
    SA_NODEFER,
    SA_SIGINFO,
    Action,
    host_sigaction,
)
from ferrule.runtime.libc.wrappers import by_hand, wrap
from ferrule.runtime.system import (
    NULL,
    Int32,
    Pointer,
    address_of,
    below,
    export,
    native,
    offset_of,
    scratch,
)
from ferrule.runtime.threads import (
    SIGNALS,
    process,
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

_SA_ONSTACK: Final = 1 << 27
_SA_RESTART: Final = 1 << 28
_SS_DISABLE: Final = 2
_STACK_SIZE: Final = 24


@native
def _install(number: int, action: Action, handler: Pointer, old: Action) -> tuple[bool, Pointer]:
    """Whether it worked, and the old handler. `action` is private, and 0 only asks."""
    if not 0 < number < SIGNAL_COUNT:
        return False, NULL
    process.hooks[SIGNALS] = address_of(take_deferred)
    process.on_shutdown = address_of(restore_signals)
    entry = installed(number)
    flags = action.flags if action else 0
    table_lock.acquire()
    if not entry.is_changed:
        host_sigaction(number, 0, entry.original)
    is_function = not below(handler.address, IGNORE + 1)
    if is_function and not handler.lower and handler.address == entry.original.handler:
        # The program puts back the host's handler, which it was shown but cannot call.
        action, is_function = entry.original, False
    if is_function:
        process.is_undisturbed = False
        action.handler = address_of(on_signal)
        action.flags = flags & ~(SA_RESETHAND | _SA_ONSTACK) | SA_SIGINFO
    worked = host_sigaction(number, action, old) == 0
    old_handler = Pointer(0, old.handler)
    if worked and old.handler == address_of(on_signal):
        old_handler, old.flags = entry.handler, entry.flags
    if worked and action:
        entry.handler, entry.flags = handler if is_function else NULL, flags
        entry.is_changed = action != entry.original
    table_lock.release()
    return worked, old_handler


@export(abi.RUNTIME_PREFIX + "restore_signals")
def restore_signals() -> None:
    """Give the host its own handlers back."""
    for number in range(1, SIGNAL_COUNT):
        entry = installed(number)
        if entry.parked_by:
            unpark(entry, entry.parked)
        if entry.is_changed:
            host_sigaction(number, entry.original, 0)
            entry.is_changed = False


@by_hand("int sigaction(int, from[152]?, into[152]?) signals")
def sigaction(number: int, wanted: Pointer, previous: Pointer) -> int:
    action, old, handler = Action(0), Action(scratch(Action.SIZE)), NULL
    host.memset(old, 0, Action.SIZE)
    if wanted:
        action = Action(scratch(Action.SIZE))
        read_bytes(action, wanted, Action.SIZE)
        handler = wanted.load(Pointer).at(action.handler)
    if previous:
        previous.check(Action.SIZE, True)
    worked, old_handler = _install(number, action, handler, old)
    if not worked:
        return fail(EINVAL)
    if previous:
        previous.fill(0, Action.SIZE)
        previous.store(Pointer, old_handler)
        previous.store(int, old.mask[0], offset_of(Action, "mask"))
        previous.store(Int32, old.flags, offset_of(Action, "flags"))
    return 0


@native
def _set_handler(number: int, handler: Pointer, flags: int) -> Pointer:
    action, old = Action(scratch(Action.SIZE)), Action(scratch(Action.SIZE))
    host.memset(action, 0, Action.SIZE)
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
    return _set_handler(number, handler, SA_RESETHAND | SA_NODEFER)


@by_hand("int sigaltstack(from[24]?, into[24]?)")
def sigaltstack(wanted: Pointer, previous: Pointer) -> int:
    """An overflow is a fault, not a signal, so no handler ever needs another stack."""
    if wanted:
        wanted.check(_STACK_SIZE)
    if previous:
        previous.fill(0, _STACK_SIZE)
        previous.store(Int32, _SS_DISABLE, 8)
    return 0
