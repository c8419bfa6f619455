"""Runs thread records on threads of the system, and forks.

A thread outlives its record: it discards that from glibc's stack, under a borrowed one. Each then
joins the thread that ended before it, so that only the latest is ever left to be joined.
"""

from __future__ import annotations

from typing import Final, NoReturn

from ferrule import abi
from ferrule.runtime.faults import FAULTED, print_report
from ferrule.runtime.gc import state
from ferrule.runtime.heap_locals import end_locals
from ferrule.runtime.lifecycle import discard_thread
from ferrule.runtime.system import (
    Array,
    Int32,
    Record,
    address_of,
    atomic_add,
    atomic_exchange,
    atomic_load,
    embedded,
    foreign,
    indirect,
    load,
    load_word,
    native,
    offset_of,
    poll,
    scratch,
    static,
    store,
)
from ferrule.runtime.threads import (
    EVERYONE,
    RECORD_SIZE,
    SIG_SETMASK,
    Thread,
    begin_blocking,
    blocking,
    current,
    end_blocking,
    enter,
    errno_location,
    futex_wait,
    futex_wake,
    leave,
    process,
)
from ferrule.runtime.world import resume_world, stop_world

BEFORE_FORK, IN_PARENT, IN_CHILD = range(3)

SIGNAL_SET_SIZE: Final = 128
_HOSTED_PATIENCE: Final = 20_000_000
_ATTRIBUTES_SIZE: Final = 64
_HOST_STACK_SIZE: Final = 256 << 10

set_signal_mask = foreign("pthread_sigmask", Int32, Int32, int, int)
_sigfillset = foreign("sigfillset", Int32, int)
_attr_init = foreign("pthread_attr_init", Int32, int)
_attr_setstacksize = foreign("pthread_attr_setstacksize", Int32, int, int)
_create = foreign("pthread_create", Int32, int, int, int, int)
_join = foreign("pthread_join", Int32, int, int)
_self = foreign("pthread_self", int)
_fork = foreign("fork", Int32)
_memset = foreign("memset", int, int, int, int)


class _Launch(Record):
    """In the new thread's overflow area, where the collector sees it."""

    function: int
    argument: int
    signal_mask: Array[int] = embedded(SIGNAL_SET_SIZE // 8)


class _Spawned(Record):
    running: int
    last_ended: int


_spawned = static(_Spawned)
RUNNING: Final = _spawned + offset_of(_Spawned, "running")
_LAST_ENDED: Final = _spawned + offset_of(_Spawned, "last_ended")


@native
def spawn(made: Thread, function: int, argument: int) -> int:
    """Run `function(argument)` on a `new_thread`, which is discarded when that returns.

    Gives glibc's name for the thread, valid until then, or 0 if none could be started.
    """
    launch = _Launch(made + abi.THREAD_OVERFLOW)
    launch.function, launch.argument = function, argument
    attributes, identity, mask = scratch(_ATTRIBUTES_SIZE), scratch(8), scratch(SIGNAL_SET_SIZE)
    _attr_init(attributes)
    _attr_setstacksize(attributes, _HOST_STACK_SIZE)
    # It starts with every signal masked, and takes on our mask once it is on its own stack.
    _mask_every_signal(mask)
    launch.signal_mask[0] = load_word(mask) & ~current().deferred_signals
    atomic_add(RUNNING, 1)
    failed = _create(identity, attributes, address_of(_thread_main), made)
    set_signal_mask(SIG_SETMASK, mask, 0)
    if failed:
        discard_thread(made)
        _count_out()
        return 0
    return load_word(identity)


@native
def _mask_every_signal(old: int) -> None:
    everything = scratch(SIGNAL_SET_SIZE)
    _sigfillset(everything)
    set_signal_mask(SIG_SETMASK, everything, old)


@native
def _thread_main(me: Thread) -> int:
    if enter(me, me.stack_top, address_of(_run), 0) == FAULTED:
        print_report(me)  # within a host, a fault ends only its own thread
    _mask_every_signal(0)
    borrowed = scratch(RECORD_SIZE)
    _memset(borrowed, 0, abi.THREAD_OVERFLOW)
    enter(borrowed, 0, address_of(discard_thread), me)
    if earlier := atomic_exchange(_LAST_ENDED, _self()):
        _join(earlier, 0)
    _count_out()
    return 0


@native
def _count_out() -> None:
    atomic_add(RUNNING, -1)
    futex_wake(RUNNING, EVERYONE)


@native
def _run(_: int) -> NoReturn:
    end_blocking()
    launch = _Launch(current() + abi.THREAD_OVERFLOW)
    function, argument = launch.function, launch.argument
    set_signal_mask(SIG_SETMASK, launch.signal_mask, 0)
    indirect(None, int)(function, argument)
    end_thread()


@native
def end_thread() -> NoReturn:
    """End this thread, which `spawn` started."""
    _mask_every_signal(0)
    end_locals(0)
    begin_blocking(False)
    leave(0)


@native
def wait_for_others() -> None:
    """In the first thread: return once every thread that `spawn` started is gone."""
    while running := atomic_load(RUNNING):
        # A host's requests come without a signal, so only a timeout lets us see them.
        blocking(futex_wait, RUNNING, running, _HOSTED_PATIENCE if process.is_hosted else 0)
        poll()
    if last := atomic_exchange(_LAST_ENDED, 0):
        blocking(_join, last, 0)


@native
def fork() -> int:
    """As glibc's. The world is stopped meanwhile, so that the child's heap is in order."""
    _tell(BEFORE_FORK)
    blocking(_self)  # takes deferred signals, which the child would inherit as masked
    state.lock.acquire()
    stop_world()
    child = _fork()
    if child == 0:
        process.threads = current()
        current().next = Thread(0)
        process.list_readers = _spawned.running = _spawned.last_ended = 0
    resume_world()
    state.lock.release()
    _tell(IN_PARENT if child else IN_CHILD)
    return child


@native
def _tell(stage: int) -> None:
    if process.around_fork:
        errno = load(Int32, errno_location())
        indirect(None, int)(process.around_fork, stage)
        store(Int32, errno_location(), errno)
