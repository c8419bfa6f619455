"""Turns the kernel's refusal of a mapped page into a fault, so that a host survives it.

No header can say that a file has become shorter than its mapping, or that one page among writable
ones is read-only. The signal is watched for only once that can happen. Any other is passed on to
the handler that was there before, which may be that of another copy of the runtime.
"""

from signal import SIGBUS, SIGSEGV
from typing import Final

from ferrule.runtime.faults import stop
from ferrule.runtime.gc import arena, space, spans
from ferrule.runtime.gc.spans import Span
from ferrule.runtime.libc import host
from ferrule.runtime.lifecycle import owner_of_stack
from ferrule.runtime.spawning import SIGNAL_SET_SIZE
from ferrule.runtime.system import (
    Array,
    Int32,
    Record,
    address_of,
    atomic_exchange,
    below,
    embedded,
    foreign,
    indirect,
    inline,
    native,
    offset_of,
    scratch,
    static,
)
from ferrule.runtime.threads import (
    SIG_SETMASK,
    change_signal_mask,
    current,
    end_blocking,
    enter,
    process,
)

SA_SIGINFO: Final = 4
SA_NODEFER: Final = 1 << 30
IGNORE: Final = 1
CONTEXT_MASK: Final = 296  # in a ucontext_t

# A mask of four real-time signals, by which copies of the runtime know each other's handlers.
_SIGNATURE: Final = 0b1001_0101 << 54

host_sigaction = foreign("sigaction", Int32, Int32, int, int)
_raise = foreign("raise", Int32, Int32)
_call_handler = indirect(None, Int32, int, int)


class Action(Record):
    """struct sigaction."""

    handler: int
    mask: Array[int] = embedded(SIGNAL_SET_SIZE // 8)
    flags: Int32
    restorer: int


class Details(Record):
    """The start of siginfo_t."""

    number: Int32
    errno: Int32
    code: Int32
    address: int


class _Watch(Record):
    is_on: int
    previous: Action = embedded()


class _Refusal(Record):
    number: int
    offset: int
    host_stack: int


_bus, _segment = static(_Watch), static(_Watch)


@inline
def _watch_of(number: int) -> _Watch:
    return _Watch(_bus if number == SIGBUS else _segment)


@native
def watch(number: int) -> None:
    if not atomic_exchange(_watch_of(number) + offset_of(_Watch, "is_on"), 1):
        action = Action(scratch(Action.SIZE))
        host.memset(action, 0, Action.SIZE)
        action.handler, action.flags = address_of(_on_signal), SA_SIGINFO | SA_NODEFER
        action.mask[0] = _SIGNATURE
        process.on_unload = address_of(_stop_watching)
        host_sigaction(number, action, _watch_of(number).previous)


@native
def _stop_watching() -> None:
    latest = Action(scratch(Action.SIZE))
    for number in SIGBUS, SIGSEGV:
        host_sigaction(number, 0, latest)
        if latest.handler == address_of(_on_signal):
            host_sigaction(number, _watch_of(number).previous, 0)
        elif latest.mask[0] == _SIGNATURE:
            _call_handler(
                latest.handler, -number, address_of(_on_signal), _watch_of(number).previous
            )


@native
def _on_signal(number: Int32, details: int, context: int) -> None:
    """A negative `number` says that the handler `details` is leaving `context` in its place."""
    previous = _watch_of(abs(number)).previous
    if number < 0 and previous.handler == details:
        host.memmove(previous, context, Action.SIZE)
    elif number < 0 and previous.mask[0] == _SIGNATURE:
        _call_handler(previous.handler, number, details, context)
    elif number > 0:
        stop_if_refused(number, Details(details), context)
        if below(IGNORE, previous.handler):
            _call_handler(previous.handler, number, details, context)
        else:
            host_sigaction(number, previous, 0)
            _raise(number)


@native
def stop_if_refused(number: int, details: Details, context: int) -> None:
    """For a handler, with no thread register."""
    refusal = _Refusal(scratch(_Refusal.SIZE))
    me = owner_of_stack(refusal)
    if me and number in (SIGBUS, SIGSEGV) and details.code > 0 and space.contains(details.address):
        span = Span(arena.segment_at(details.address))
        if spans.is_span(span) and span.mapped:
            refusal.number, refusal.offset = number, details.address - span.lower_at(0)
            refusal.host_stack = me.host_stack
            change_signal_mask(SIG_SETMASK, context + CONTEXT_MASK, 0)
            enter(me, 0, address_of(_report), refusal)


@native
def _report(refusal: _Refusal) -> None:
    current().host_stack = refusal.host_stack  # this `enter` must not count as one
    end_blocking()
    if refusal.number == SIGBUS:
        stop("out-of-bounds", "offset %ld of a mapping is past the end of its file", refusal.offset)
    stop("read-only", "write at offset %ld of a mapping, to a read-only page", refusal.offset)
