"""Thread records, and how a thread steps aside so that others need not wait for it.

A thread is *running* or *blocked*. While blocked it touches no capability and no reference that it
did not hold already, and its `context` says where those are, so the world can stop without it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, NoReturn, TypeVar

from ferrule import abi
from ferrule.ir import entries
from ferrule.runtime.system import (
    Array,
    Int32,
    Record,
    UInt8,
    atomic_exchange,
    atomic_load,
    atomic_store,
    cold,
    compare_and_swap,
    embedded,
    external,
    foreign,
    indirect,
    inline,
    keep,
    load,
    native,
    offset_of,
    scratch,
    static,
    store,
    store_release,
    thread,
    unlikely,
)

T = TypeVar("T")

# Parts of the thread's record that others lay their own Records over.
CALL_AREA: Final = 240
GC_AREA: Final = 256
LIBC_AREA: Final = 768
MU_AREA: Final = 896

# The text of a report follows the record.
REPORT_SIZE: Final = 8192
RECORD_SIZE: Final = abi.THREAD_SIZE + REPORT_SIZE

CONTEXT_WORDS: Final = 7
CONTEXT_RSP: Final = 5

# What a thread can be asked to do at its next safepoint. Each has a byte of `Thread.requests`.
STOP: Final = 0
INTERRUPT: Final = 1
SIGNALS: Final = 2
# What `Thread.is_blocked` holds unless it is 0.
QUIET: Final = 1
INTERRUPTIBLE: Final = 2  # the runtime's state is in order, so a signal's handler may run
DELICATE: Final = 3  # but glibc's is not, except while it waits for the kernel
# A stack limit that every poll fails.
ALERT: Final = (1 << 63) - 1

SIG_BLOCK, SIG_UNBLOCK, SIG_SETMASK = range(3)
_SYS_SIGPROCMASK: Final = 14
_SYS_FUTEX: Final = 202
_FUTEX_WAIT: Final = 128
_FUTEX_WAKE: Final = 129
EVERYONE: Final = (1 << 31) - 1

enter = external(abi.RUNTIME_PREFIX + "enter", int, int, int, int, int)
leave: Callable[..., NoReturn] = external(abi.RUNTIME_PREFIX + "leave", NoReturn, int)
save_context = external(entries.SAVE_CONTEXT.name, int, int)
errno_location = foreign("__errno_location", int)
_syscall = foreign("syscall", int, int, ...)
_realloc = foreign("realloc", int, int, int)
_memset = foreign("memset", int, int, int, int)


class Words(Record):
    """A growing array outside the arena."""

    words: Array[int]
    capacity: int

    @cold
    def grow(self, needed: int) -> bool:
        """Make room for `needed` words. New ones are zero."""
        capacity = max(2 * needed, 64)
        words = _realloc(self.words, 8 * capacity)
        if not words:
            return False
        _memset(words + 8 * self.capacity, 0, 8 * (capacity - self.capacity))
        self.words = Array[int](words)
        self.capacity = capacity
        return True


class Lock(Record):
    """A mutex whose waiters are blocked threads. Its state is 0, 1, or 2 if some may wait."""

    state: int
    outer: Lock  # the next that its holder holds

    @inline
    def acquire(self) -> None:
        if unlikely(compare_and_swap(self, 0, 1) != 0):
            self._contend()
        me = current()
        self.outer = me.held
        me.held = self

    @cold
    def _contend(self) -> None:
        # It is taken only while running, or a stopped thread could hold what the stopper needs.
        while atomic_exchange(self, 2):
            begin_blocking(False)
            futex_wait(self, 2)
            end_blocking()

    @native
    def release(self) -> None:
        link = thread() + offset_of(Thread, "held")
        while load(Lock, link) != self:
            link = load(Lock, link) + offset_of(Lock, "outer")
        store(Lock, link, self.outer)
        if unlikely(atomic_exchange(self, 0) == 2):
            futex_wake(self, 1)


class Thread(Record):
    # Generated code knows these four.
    stack_limit: int
    host_stack: int
    exception: int
    locals_mark: int

    requests: Array[UInt8] = embedded(8)
    limit: int  # what `stack_limit` is when nothing is requested
    stack_base: int
    stack_top: int
    next: Thread
    is_blocked: int
    context: Array[int] = embedded(CONTEXT_WORDS)
    held: Lock
    locals: Words = embedded()
    jumps: Words = embedded()
    variables: Words = embedded()
    task: int  # what pthreads keeps for it
    deferred_signals: int  # masked until its next safepoint
    handled_signals: int  # masked because a handler is running
    entry_mark: int  # `locals_mark` at the latest `enter`
    status: Int32  # once it has left for the host: the fault's number, or the exit status
    report_length: Int32

    @property
    @inline
    def report(self) -> int:
        return self + abi.THREAD_SIZE

    @inline
    def become(self, state: int) -> None:
        """Become QUIET, INTERRUPTIBLE or DELICATE."""
        store_release(self + offset_of(Thread, "is_blocked"), state)

    @inline
    def become_running(self) -> None:
        # With a fence: either we then see that the world is stopping, or its stopper sees this.
        atomic_store(self + offset_of(Thread, "is_blocked"), 0)


class Process(Record):
    """One for each copy of the runtime: an executable has one, and Python one for each VM."""

    stopper: Thread  # whoever has stopped the world
    is_stopping: int
    lock: Lock = embedded()  # guards the list of threads
    threads: Thread
    hooks: Array[int] = embedded(SIGNALS + 1)  # the function that serves each request
    is_hosted: bool
    call_host: int  # the code that a call of one of the host's functions goes to
    # Optional functions, to call before a fault leaves for the host, and as a shutdown begins
    # and ends.
    on_leave: int
    on_shutdown: int
    on_unload: int
    around_fork: int  # likewise: it is told whether this is before, in the parent or in the child
    # Until an executable has a second thread or a signal handler, blocking need not be announced.
    is_undisturbed: bool
    has_threads: bool
    may_spawn: bool  # whether C may start threads
    allowed: int  # what libc may reach, as it numbers them
    stack_size: int
    list_readers: int  # signal handlers that are walking the list, and can take no lock


process = static(Process)

assert offset_of(Thread, "locals_mark") == abi.THREAD_LOCALS
assert Thread.SIZE <= CALL_AREA


@inline
def current() -> Thread:
    return Thread(thread())


@inline
def request(target: Thread, what: int) -> None:
    """Safe from any thread, with or without a record, and in a signal handler."""
    atomic_store(target.requests + what, 1, UInt8)
    atomic_store(target + abi.THREAD_STACK_LIMIT, ALERT)


@inline
def serve(what: int) -> None:
    """Call the hook of a request, if it was made."""
    if atomic_exchange(current().requests + what, 0, UInt8):
        indirect(None)(process.hooks[what])


@inline
def begin_blocking(takes_signals: bool = True, is_signal_safe: bool = True) -> None:
    if not process.is_undisturbed:
        save_context(current().context)  # here, for the registers that our caller holds
        _block(QUIET if not takes_signals else INTERRUPTIBLE if is_signal_safe else DELICATE)


@inline
def end_blocking() -> None:
    """Leaves glibc's errno as it is."""
    if current().is_blocked:
        _unblock()


@inline
def blocking(function: Callable[..., T], *args: Any) -> T:
    """Call a function of glibc that may take long."""
    begin_blocking()
    result = function(*args)
    end_blocking()
    for arg in args:
        if isinstance(arg, int):
            keep(arg)
    return result


@native
def _block(state: int) -> None:
    me = current()
    me.become(state)
    # A signal that came just before would otherwise wait for as long as the call does.
    while (
        state != QUIET and unlikely(atomic_load(me.requests + SIGNALS, UInt8) != 0) and not me.held
    ):
        unblocked(serve, SIGNALS)
        me.become(state)


@native
def _unblock() -> None:
    me = current()
    is_stopping = process + offset_of(Process, "is_stopping")
    me.become_running()
    while unlikely(atomic_load(is_stopping) != 0) and process.stopper != me:
        me.become(QUIET)
        futex_wait(is_stopping, 1)
        me.become_running()


@inline
def unblocked(function: Callable[..., None], *args: Any) -> None:
    """Run something in a blocked thread, which is then QUIET, with the context that it had."""
    me = current()
    end_blocking()
    context = tuple(me.context[index] for index in range(CONTEXT_WORDS))
    function(*args)
    for index, word in enumerate(context):
        me.context[index] = word
    me.become(QUIET)


@native
def futex_wait(address: int, expected: int, nanoseconds: int = 0) -> None:
    """Sleep if the 32 bits at `address` are `expected`, for ever unless given a time.

    It may wake for no reason.
    """
    errno = load(Int32, errno_location())
    timeout = Array[int](scratch(16))
    timeout[0], timeout[1] = divmod(nanoseconds, 10**9)
    _syscall(_SYS_FUTEX, address, _FUTEX_WAIT, expected, timeout if nanoseconds else 0)
    store(Int32, errno_location(), errno)


@native
def futex_wake(address: int, count: int) -> None:
    _syscall(_SYS_FUTEX, address, _FUTEX_WAKE, count)


@inline
def change_signal_mask(how: int, new: int, old: int) -> None:
    """sigprocmask, on the addresses of the kernel's one-word sets."""
    _syscall(_SYS_SIGPROCMASK, how, new, old, 8)
