"""Calls from compiled code to Python.

A callback is no code, but an object that allows no access and holds the addresses of an entry and
a callable. A call through it fails the signature check, and `resolve_call` sends it here. Python
runs on the host's stack. If it raises, every frame since the call from Python is given up.
"""

from __future__ import annotations

from typing import Any, Final

from ferrule import abi
from ferrule.runtime.calls import HOST_CALLBACK, PendingCall
from ferrule.runtime.faults import leave_for_host, stop
from ferrule.runtime.gc import pool
from ferrule.runtime.gc.finalise import finalise
from ferrule.runtime.host import protocol, python, turns
from ferrule.runtime.host.frames import (
    ARGUMENTS,
    RESULTS,
    Entry,
    Frame,
    Words,
    enter,
    has_loans,
    state,
)
from ferrule.runtime.host.values import give_tuple, take
from ferrule.runtime.images import shape_text
from ferrule.runtime.libc import settings
from ferrule.runtime.mu.state import after_calling_host, before_calling_host
from ferrule.runtime.reports import say, say_backtrace
from ferrule.runtime.system import (
    Int32,
    Pointer,
    Record,
    address_of,
    export,
    foreign,
    inline,
    keep,
    load_word,
    native,
    scratch,
    store_word,
    thread,
)
from ferrule.runtime.threads import CALL_AREA, begin_blocking, current, end_blocking

_PREFIX: Final = abi.RUNTIME_PREFIX + "host_"
_RED_ZONE: Final = 128

_strcmp = foreign("strcmp", Int32, int, int)


class _Callback(Record):
    """Python keeps both objects until the collector finds this one unreachable."""

    python: int
    entry: Entry
    callable: int
    signature: int  # the number of its shape, once a call has shown which that is


class _Visit(Frame):
    callback: _Callback  # or 0, to poll


@export(_PREFIX + "new_callback")
def new_callback(entry_object: int, entry: int, callable_: int) -> Pointer:
    callback = _Callback(pool.allocate(_Callback.SIZE, 16, 0))
    if not callback or not finalise(callback):
        stop("out-of-memory", "there is no room for a callback")
    callback.python, callback.entry, callback.callable = entry_object, Entry(entry), callable_
    store_word(callback + abi.READ_UPPER, abi.NO_ACCESS)
    store_word(callback + abi.WRITE_UPPER, HOST_CALLBACK)
    return Pointer(callback, callback)


@export(_PREFIX + "callback", signature=(ARGUMENTS, RESULTS))
def dispatch(*arguments: Any) -> tuple[Any, ...]:
    pending = PendingCall(thread() + CALL_AREA)
    callback = _Callback(pending.callee)
    entry = callback.entry
    if callback.signature != pending.signature:
        if _strcmp(shape_text(pending.signature), entry.shape):
            stop("bad-call", "a Python callback is called with a signature that is not its own")
        callback.signature = pending.signature
    visit = _Visit(scratch(_Visit.SIZE + 8 * protocol.MOST_CALLBACK_WORDS))
    visit.python, visit.entry, visit.callback = callback.python, entry, callback
    visit.words = Words(visit + _Visit.SIZE)
    visit.words.capture(arguments, entry.word_count)
    _visit_host(visit)
    keep(callback)
    return visit.words.deliver(protocol.RESULT_REGISTERS, entry.word_count)


@native
def interrupted() -> None:
    visit = _Visit(scratch(_Visit.SIZE))
    visit.callback = _Callback(0)
    _visit_host(visit)


@native
def _visit_host(visit: _Visit) -> None:
    me = current()
    if me != state.thread:
        stop("bad-call", "a Python callback is called from a thread that Python did not start")
    outer = before_calling_host()
    begin_blocking(False)
    settings.trade(me)
    enter(me, me.host_stack - _RED_ZONE & -16, address_of(_on_host), visit)
    settings.trade(me)
    end_blocking()
    after_calling_host(outer)
    if state.frame.raised:
        me.report_length = 0
        say("\n")
        say_backtrace()
        leave_for_host(protocol.RAISED)


@native
def _on_host(visit: _Visit) -> None:
    caller, top = state.frame, state.stack_top
    # `enter` has swapped the stacks' roles, so this is where the instance's stack now ends.
    state.stack_top = current().host_stack & -16
    if caller.python_thread:
        python.take_gil(caller.python_thread)
    visitor, state.visitor = state.visitor, turns.current_greenlet()
    if not (_call_back(visit) if visit.callback else _tell(caller, "poll")):
        caller.raised = _catch()
    state.visitor = visitor
    if caller.python_thread:
        python.release_gil()
    state.stack_top = top


@inline
def _call_back(visit: _Visit) -> bool:
    entry = visit.entry
    if has_loans() and not _tell(state.frame, "after"):
        return False
    visit.buffer_count = visit.kept = 0
    arguments = give_tuple(visit, 0, entry.parameter_count)
    result = python.call_with_tuple(visit.callback.callable, arguments) if arguments else 0
    is_taken = result != 0 and (
        not entry.result_count or take(visit, entry.parameter_count, result)
    )
    python.release(arguments)
    python.release(result)
    python.release(visit.kept)
    return is_taken and (not has_loans() or _tell(state.frame, "resume"))


@inline
def _tell(frame: Frame, method: str) -> bool:
    done = python.call_method(frame.python, method, "")
    python.release(done)
    return done != 0


@native
def _catch() -> int:
    """Take the error that is set, as an exception with its traceback."""
    type_, error, traceback = scratch(8), scratch(8), scratch(8)
    python.fetch_error(type_, error, traceback)
    python.normalise_error(type_, error, traceback)
    if load_word(traceback):
        python.set_traceback(load_word(error), load_word(traceback))
    python.release(load_word(type_))
    python.release(load_word(traceback))
    return load_word(error)
