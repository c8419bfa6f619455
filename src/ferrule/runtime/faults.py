"""Names what went wrong, reports it, and ends the program or returns to the host.

A failed check passes on only its operands. What kind of fault it is comes from the header.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final, NoReturn

from ferrule import abi
from ferrule.ir import entries
from ferrule.runtime.descriptions import is_ended, is_freed, say_history, say_object
from ferrule.runtime.images import run_destructors
from ferrule.runtime.reports import (
    plural,
    say,
    say_backtrace,
    say_formatted,
)
from ferrule.runtime.system import (
    Int32,
    Pointer,
    below,
    cold,
    external,
    foreign,
    implements,
    indirect,
    inline,
    load_word,
    native,
    offset_of,
    text,
)
from ferrule.runtime.threads import (
    SIG_UNBLOCK,
    Thread,
    begin_blocking,
    blocking,
    change_signal_mask,
    current,
    leave,
    process,
)

# What `enter` gives the host when its function did not return. `Thread.status` says more.
FAULTED: Final = 1
ABORTED: Final = 2
EXITED: Final = 3

_SIGABRT: Final = 6
_STDERR: Final = 2

_EXPLANATIONS: Final = {
    "out-of-bounds": "an index is outside its array",
    "null-pointer": "a null reference was used",
    "bad-call": "the callee is not a function with this signature",
    "bad-cast": "the object does not have the type that it is cast to",
    "stack-overflow": "the stack is full",
    "division-by-zero": "an integer was divided by zero",
    "out-of-memory": "the heap is full",
    "unreachable": "the program reached code that it marks as unreachable",
    "uncaught-exception": "no frame catches this exception",
    "unexpected-throw": "an exception reached a call that may not throw",
    "misaligned": "an atomic access is not aligned to its size",
}

_end_locals = external(entries.END_LOCALS.name, None, int)
_abort: Callable[..., NoReturn] = foreign("abort", NoReturn)
_exit: Callable[..., NoReturn] = foreign("exit", NoReturn, Int32)
_raise = foreign("raise", Int32, Int32)
_signal = foreign("signal", int, Int32, int)
_fflush = foreign("fflush", Int32, int)
_fcloseall = foreign("fcloseall", Int32)
_dprintf = foreign("dprintf", Int32, Int32, int, ...)


@inline
def stop(kind: str, message: str = "", *args: int) -> NoReturn:
    """Stop with a fault. If there are `args`, `message` is a template as for `reports.say`."""
    template = message if args else message.replace("%", "%%")
    _stop(abi.FAULT_KINDS.index(kind), text(template), *(*args, 0, 0, 0, 0)[:4])


@cold
def _stop(kind: int, template: int, first: int, second: int, third: int, fourth: int) -> NoReturn:
    _begin(kind)
    say_formatted(template, first, second, third, fourth)
    _finish(0)


@implements(entries.FAULT)
def fault(kind: int) -> NoReturn:
    _begin(kind)
    for name, explanation in _EXPLANATIONS.items():
        if kind == abi.FAULT_KINDS.index(name):
            say(explanation)
    _finish(0)


@implements(entries.FAULT_ACCESS)
def fault_access(lower: int, address: int, size: int, writes: bool) -> NoReturn:
    if below(address, abi.NULL_LIMIT):
        lower = 0  # zeros written over a pointer leave its capability behind
    _begin(_classify(lower, address, size, writes))
    say("%s of %lu byte%s ", text("write") if writes else text("read"), size, plural(size))
    if lower:
        say("at offset %ld of ", address - lower)
        say_object(lower)
    elif not address:
        say("through a null pointer")
    elif below(address, abi.NULL_LIMIT):
        say("at offset %ld from a null pointer", address)
    else:
        say("at %#lx, through a pointer that came from no object", address)
    _finish(lower)


@cold
def invalid_free(pointer: Pointer) -> NoReturn:
    lower = pointer.lower
    _begin(_kind("invalid-free"))
    if not lower:
        say("free of %#lx, a pointer that came from no object", pointer.address)
    elif pointer.address != lower:
        say("free at offset %ld of ", pointer.address - lower)
        say_object(lower)
    else:
        say("free of ")
        say_object(lower)
        if not is_freed(lower):
            say(", which is not from malloc")
    _finish(lower)


@cold
def not_a_function(lower: int, address: int) -> NoReturn:
    _begin(_kind("bad-call") if address else _kind("null-pointer"))
    if not address:
        lower = 0
    if lower:
        say("call at offset %ld of ", address - lower)
        say_object(lower)
    elif address:
        say("call at %#lx, through a pointer that came from no function", address)
    else:
        say("call through a null pointer")
    _finish(lower)


@inline
def _kind(name: str) -> int:
    return abi.FAULT_KINDS.index(name)


@native
def _classify(lower: int, address: int, size: int, writes: bool) -> int:
    if not lower:
        return _kind("null-pointer") if below(address, abi.NULL_LIMIT) else _kind("no-capability")
    if is_ended(lower):
        return _kind("use-after-return")
    if is_freed(lower):
        return _kind("use-after-free")
    upper = load_word(lower + abi.READ_UPPER)
    if writes and lower <= address <= upper and not below(upper - address, size):
        return _kind("read-only")
    return _kind("out-of-bounds")


@native
def _begin(kind: int) -> None:
    me = current()
    me.status = kind
    me.report_length = 0


@cold
def _finish(lower: int) -> NoReturn:
    """End the report's first line, and add where we are and where `lower` came from."""
    me = current()
    say("\n")
    say_backtrace()
    if lower:
        say_history(lower)
    if process.is_hosted:
        leave_for_host(FAULTED)
    if process.threads.next:
        _fcloseall()  # flushes without waiting for a stream that another thread is reading
    else:
        _fflush(0)
    print_report(me)
    _signal(_SIGABRT, 0)
    _abort()


@cold
def print_report(faulted: Thread) -> None:
    for name in abi.FAULT_KINDS:
        if faulted.status == _kind(name):
            _dprintf(_STDERR, text("ferrule: %s: %s"), text(name), faulted.report)


@cold
def leave_for_host(outcome: int) -> NoReturn:
    """Give up every frame since the latest `enter`, which returns `outcome`. The thread blocks."""
    me = current()
    while me.held:
        me.held.release()
    if me.handled_signals:  # the handlers that we leave would have unmasked these as they returned
        change_signal_mask(SIG_UNBLOCK, me + offset_of(Thread, "handled_signals"), 0)
        me.handled_signals = 0
    if process.on_leave:
        indirect(None, int)(process.on_leave, outcome)
    _end_locals(me.entry_mark)
    begin_blocking(False)
    leave(outcome)


@cold
def terminate(status: int) -> NoReturn:
    """The end of `exit`, once the program's own handlers have run."""
    if not process.is_hosted:
        run_destructors()
        _exit(status)
    _begin(status)
    say("exit(%ld) was called\n", status)
    say_backtrace()
    leave_for_host(EXITED)


@cold
def abort_program() -> NoReturn:
    if not process.is_hosted:
        blocking(_raise, _SIGABRT)  # a blocked thread runs the program's handler at once
        _signal(_SIGABRT, 0)
        _abort()
    _begin(0)
    say("abort() was called\n")
    say_backtrace()
    leave_for_host(ABORTED)
