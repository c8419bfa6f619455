"""Making, killing and swapping stacks. x64/stack_stubs.py moves the registers."""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.lower import layout, services
from ferrule.runtime.faults import FAULTED, leave_for_host, stop
from ferrule.runtime.mu import registry
from ferrule.runtime.mu.state import DEAD, READY, TAKEN, MuThread, Stack, mu_thread, thread_fault
from ferrule.runtime.system import (
    Array,
    address_of,
    atomic_exchange,
    atomic_store,
    cold,
    compare_and_swap,
    export,
    external,
    foreign,
    implements,
    inline,
    native,
    offset_of,
    store_word,
    thread,
    unlikely,
)
from ferrule.runtime.threads import CONTEXT_RSP, Thread, current, process
from ferrule.x64 import stack_stubs

SAVED_REGISTERS: Final = CONTEXT_RSP
PARKED_SIZE: Final = 8 * SAVED_REGISTERS + 8
ANY_WORDS: Final = 1  # what a frame that the runtime pushes expects: no descriptor is this

copy_text = foreign("strcpy", int, int, int)
swap_stack = external(services.SWAP_STACK.name, None, int, int, int)
_start_frame = external(stack_stubs.START_FRAME, None)
_stack_bottom = external(stack_stubs.STACK_BOTTOM, None)


@inline
def take(stack: Stack, passed: int = services.THROWS) -> None:
    """Make a ready stack ours. What is `passed` must be an exception, or what it expects."""
    if unlikely(not stack):
        stop("null-pointer", "the stack is NULL")
    if unlikely(compare_and_swap(stack, READY, TAKEN) != READY):
        stop("bad-argument", "the stack is running or dead")
    if unlikely(passed != stack.expects) and passed != services.THROWS:
        release(stack)
        stop("bad-argument", "the stack expects values of other types")
    stack.resumptions += 1


@inline
def require_free_of_host(stack: Stack) -> None:
    if unlikely(stack != 0 and stack.host_calls != 0):
        stop("bad-argument", "the stack holds a call from the host, and can resume only within it")


@inline
def release(stack: Stack) -> None:
    atomic_store(stack, READY)


@implements(services.NEW_STACK)
def new_stack(code: int, expects: int, size: int, positions: int) -> int:
    bury_abandoned()
    stack = registry.new_record()
    if not stack or not registry.give_memory(stack):
        return 0
    parked = Array[int](stack.top - PARKED_SIZE)
    for index in range(SAVED_REGISTERS):
        parked[index] = 0
    parked[SAVED_REGISTERS] = address_of(_stack_bottom)
    stack.rsp = parked
    _push(stack, code, expects, size, positions)
    return stack


@implements(services.PUSH_FRAME)
def push_frame(
    stack: Stack, code: int, expects: int, size: int, positions: int, returns: int
) -> None:
    take(stack, returns)
    if stack.rsp < stack.limit:
        release(stack)
        stop("stack-overflow", "the stack has no room for another frame")
    _push(stack, code, expects, size, positions)


@native
def _push(stack: Stack, code: int, expects: int, size: int, positions: int) -> None:
    """Slide the saved registers down, to make room for a frame of `start_frame`."""
    old = Array[int](stack.rsp)
    new = Array[int](old - 8 * stack_stubs.START_FRAME_WORDS - 8)
    for index in range(SAVED_REGISTERS):
        new[index] = old[index]
    frame = (address_of(_start_frame) + stack_stubs.START_FRAME_ENTRY, code, size, positions)
    for index, word in enumerate(frame):
        new[SAVED_REGISTERS + index] = word
    stack.expects = expects
    registry.park(stack, new)
    release(stack)


@implements(services.KILL_STACK)
def kill_stack(stack: Stack) -> None:
    take(stack)
    if stack.host_calls:
        stack.state = DEAD
    else:
        registry.destroy(stack)


@inline
def running_stack() -> Stack:
    return mu_thread().stack or _adopt_own_stack()


@implements(services.CURRENT_STACK)
def current_stack() -> int:
    return running_stack()


@cold
def _adopt_own_stack() -> Stack:
    stack = registry.new_record()
    if not stack:
        stop("out-of-memory", "there is no room for a stack's record")
    me, mu = current(), mu_thread()
    stack.limit, stack.top, stack.host_calls = me.limit, me.stack_top, 1
    mu.stack = mu.home = stack
    process.on_leave = address_of(_leave_from_home)
    return stack


@inline
def _move(me: Thread, old: Stack, new: Stack) -> None:
    """Change all that the thread knows of its stack, short of being on it."""
    old.locals_mark, me.locals_mark, new.locals_mark = me.locals_mark, new.locals_mark, 0
    for mine, olds, news in (me.locals, old.locals, new.locals), (me.jumps, old.jumps, new.jumps):
        if unlikely((mine.words | news.words) != 0):
            olds.words, mine.words, news.words = mine.words, news.words, Array[int](0)
            olds.capacity, mine.capacity, news.capacity = mine.capacity, news.capacity, 0
    new.rsp = 0
    mu = mu_thread()
    mu.stack, mu.cookie, old.cookie = new, new.cookie, mu.cookie
    me.stack_top = new.top
    # This fails only if a request has raised the limit, which the safepoint then lowers to ours.
    compare_and_swap(me + abi.THREAD_STACK_LIMIT, me.limit, new.limit)
    me.limit = new.limit


@export(stack_stubs.REBIND)
def rebind(target: Stack, passed: int, expects: int, rsp: int) -> tuple[int, int, int]:
    """There is no safepoint from when `target` is taken until the thread is on it."""
    me, mu = current(), mu_thread()
    old = running_stack()
    if expects == services.NOTHING:
        bury_abandoned()
    if unlikely(mu.reserved != 0):
        mu.reserved = Stack(0)
    else:
        if target != mu.home:
            require_free_of_host(target)
        take(target, passed)
    resumed = target.rsp
    _move(me, old, target)
    if expects == services.NOTHING and not old.host_calls:
        mu.abandoned = old
    else:  # the host's frames outlive even a dead stack
        old.expects = expects
        registry.park(old, rsp)
    if expects == services.NOTHING:
        old.state = DEAD
        return resumed, mu + offset_of(MuThread, "unused"), passed
    return resumed, old + offset_of(Stack, "state"), passed


@inline
def bury_abandoned() -> None:
    mu = mu_thread()
    if mu.abandoned:
        registry.destroy(mu.abandoned)
        mu.abandoned = Stack(0)


@native
def finish_at_home(function: int, argument: int) -> None:
    """Unless the thread is at home, abandon this stack and call `function(argument)` there."""
    mu = mu_thread()
    if mu.stack != mu.home:
        _push(mu.home, function, ANY_WORDS, 0, 0)
        store_word(thread() + layout.MAILBOX, argument)
        swap_stack(mu.home, ANY_WORDS, services.NOTHING)


@native
def _leave_from_home(outcome: int) -> None:
    mu_thread().request = 0
    if mu_thread().is_spawned and outcome == FAULTED and not atomic_exchange(thread_fault, 1):
        thread_fault.kind = current().status
        copy_text(thread_fault.report, current().report)
    finish_at_home(address_of(leave_for_host), outcome)
