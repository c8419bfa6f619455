"""Calls from Python.

`call` is a METH_FASTCALL function whose `self` is an entry: bytes that describe a signature, as
`protocol` lays them out. It converts the arguments, lets go of the GIL, and runs the function on
the instance's own stack. One routine reads every signature, so a new function needs no new code.

These functions run with no thread register, except those that are passed to `enter`.
"""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.runtime import faults, startup
from ferrule.runtime.host import buffers, callbacks, protocol, python, turns
from ferrule.runtime.host.frames import (
    ARGUMENTS,
    RESULTS,
    Buffer,
    Entry,
    Frame,
    Words,
    enter,
    state,
)
from ferrule.runtime.host.protocol import ATTENTION, OWNER, RETURNED
from ferrule.runtime.host.values import give, give_tuple, take
from ferrule.runtime.images import Image
from ferrule.runtime.libc import handles, permissions, settings
from ferrule.runtime.spawning import wait_for_others
from ferrule.runtime.system import (
    Int32,
    address_of,
    cold,
    export,
    foreign,
    indirect,
    inline,
    load_word,
    native,
    scratch,
    text,
    unlikely,
)
from ferrule.runtime.threads import INTERRUPT, begin_blocking, end_blocking, process, request

assert (faults.FAULTED, faults.ABORTED, faults.EXITED) == (
    protocol.FAULTED,
    protocol.ABORTED,
    protocol.EXITED,
)
assert permissions.PERMISSIONS == protocol.PERMISSIONS

_PREFIX: Final = abi.RUNTIME_PREFIX + "host_"
_STACK_OVERFLOW: Final = abi.FAULT_KINDS.index("stack-overflow")

_pthread_self = foreign("pthread_self", int)
_get_specific = foreign("pthread_getspecific", int, Int32)
_set_specific = foreign("pthread_setspecific", Int32, Int32, int)


@export(_PREFIX + "open")
def open_instance(image: Image, shadow_key: int, allowed: int) -> int:
    """Start the runtime, and give the state's address or 0."""
    state.thread = startup.boot(image)
    if not state.thread:
        startup.shutdown()
        return 0
    state.stack_top = state.thread.stack_top
    state.shadow_key = shadow_key
    state.key_name = python.intern(text("_key"))
    state.greenlet_name = python.intern(text("greenlet"))
    process.allowed = allowed
    process.hooks[INTERRUPT] = address_of(callbacks.interrupted)
    process.call_host = address_of(callbacks.dispatch)
    return state


@export(_PREFIX + "close")
def close_instance() -> int:
    """Give everything back, and give 1; or 0 if the program's own threads still need it."""
    if process.threads.next:
        return 0
    startup.use_shadow()
    enter(state.thread, state.stack_top, address_of(_release), 0)
    startup.shutdown()
    return 1


@native
def _release() -> None:
    end_blocking()
    wait_for_others()  # they have ended, but may not yet have left this code
    handles.release_everything()
    begin_blocking(False)


@export(_PREFIX + "interrupt")
def interrupt() -> None:
    """From any thread: have the call in progress call its entry's `poll`."""
    request(state.thread, INTERRUPT)


@export(_PREFIX + "call")
def call(receiver: int, arguments: int, count: int) -> int:
    entry = Entry(python.bytes_of(receiver))
    if unlikely(count != entry.parameter_count):
        return python.call_method(receiver, "miscount", "l", count)
    if unlikely(_get_specific(state.shadow_key) == 0):
        startup.use_shadow()
        _set_specific(state.shadow_key, 1)
    me = _pthread_self()
    is_outermost = state.shared[OWNER] != me
    if is_outermost and not turns.begin(me):
        return 0
    # A service makes no callback, so it ends before any greenlet can switch.
    is_from_callback = not is_outermost and state.visitor != 0 and not entry.keeps_gil
    if is_from_callback and turns.current_greenlet() != state.visitor:
        return python.call_method(receiver, "refuse_greenlet", "")

    result = successor = 0
    if unlikely(state.shared[ATTENTION] & entry.heeds != 0):
        successor = python.call_method(receiver, "before", "")
        if successor == python.none():
            python.release(successor)
            successor = 0
            result = _call(receiver, entry, arguments)
    else:
        result = _call(receiver, entry, arguments)
    if is_outermost:
        turns.end()
    if unlikely(successor != 0):
        result = python.call_with_vector(successor, arguments, count, 0)
        python.release(successor)
    return result


@native
def _call(receiver: int, entry: Entry, arguments: int) -> int:
    top, outer = state.stack_top, state.frame
    size = Frame.SIZE + 8 * entry.word_count + Buffer.SIZE * entry.buffer_count
    frame = Frame(top - size & -16)
    if unlikely(frame - buffers.MOST_ON_STACK < state.thread.limit):
        return _fail(receiver, protocol.FAULTED, _STACK_OVERFLOW, text("calls nest too deeply"), 0)
    frame.python, frame.entry = receiver, entry
    frame.words = Words(frame + Frame.SIZE)
    frame.buffers = frame.words + 8 * entry.word_count
    frame.buffer_count = frame.room = frame.kept = frame.raised = 0
    state.stack_top, state.frame = frame, frame

    taken = 0
    while taken < entry.parameter_count and take(frame, taken, load_word(arguments + 8 * taken)):
        taken += 1
    result = _run_and_give(frame) if taken == entry.parameter_count else 0
    for index in range(frame.buffer_count):
        python.release_buffer(frame.buffer(index).view)
    if unlikely(state.shared[ATTENTION] & entry.heeds != 0):
        result = _after(receiver, result)
    if frame.kept:
        python.release(frame.kept)
    state.stack_top, state.frame = top, outer
    return result


@inline
def _run_and_give(frame: Frame) -> int:
    entry, thread = frame.entry, state.thread
    outer_mark, thread.entry_mark = thread.entry_mark, thread.locals_mark
    frame.python_thread = 0 if entry.keeps_gil else python.release_gil()
    settings.trade(thread)
    outcome = enter(thread, frame - frame.room, address_of(_run), frame)
    if unlikely(outcome != RETURNED):
        enter(thread, frame, address_of(_abandon), frame)
    settings.trade(thread)
    if frame.python_thread:
        python.take_gil(frame.python_thread)
    thread.entry_mark = outer_mark

    if unlikely(outcome != RETURNED):
        return _fail(frame.python, outcome, thread.status, thread.report, frame.raised)
    if entry.result_count == 1:
        return give(frame.words, entry.value(entry.parameter_count))
    if entry.result_count:
        return give_tuple(frame, entry.parameter_count, entry.result_count)
    python.retain(python.none())
    return python.none()


@native
def _run(frame: Frame) -> int:
    end_blocking()
    if frame.buffer_count:
        buffers.copy_in(frame)
    count = frame.entry.word_count
    registers = frame.words.deliver(protocol.ARGUMENT_REGISTERS, count)
    frame.words.capture(indirect(RESULTS, *ARGUMENTS)(frame.entry.code, *registers), count)
    if frame.buffer_count:
        buffers.copy_back(frame)
    begin_blocking(False)
    return RETURNED


@native
def _abandon(frame: Frame) -> None:
    """A call that did not return leaves Python's buffers as they were."""
    end_blocking()
    buffers.end_copies(frame)
    begin_blocking(False)


@cold
def _fail(receiver: int, outcome: int, status: int, report: int, raised: int) -> int:
    cause = raised if raised else python.none()
    error = python.call_method(receiver, "failure", "llyO", outcome, status, report, cause)
    python.release(raised)
    if error:
        python.set_error(python.type_of(error), error)
        python.release(error)
    return 0


@cold
def _after(receiver: int, result: int) -> int:
    """Call `after`, whether or not the call has failed. An error of its own comes second."""
    error = scratch(24)
    python.fetch_error(error, error + 8, error + 16)
    done = python.call_method(receiver, "after", "")
    python.release(done)
    if not result:
        python.restore_error(load_word(error), load_word(error + 8), load_word(error + 16))
    elif not done:
        python.release(result)
        return 0
    return result
