"""The runtime's half of `vm.client`: asking Python for something, and looking into stacks.

Python runs only on the thread that called into the instance. That thread serves its own requests at
once. Any other queues its request, interrupts that thread, and waits.
"""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.runtime.faults import FAULTED, leave_for_host, stop
from ferrule.runtime.frames import site_at
from ferrule.runtime.host.frames import state
from ferrule.runtime.images import symbol_at
from ferrule.runtime.mu import registry, stacks
from ferrule.runtime.mu.exceptions import CONTEXT_RIP, leave_frame
from ferrule.runtime.mu.state import Stack, mu_thread, thread_fault
from ferrule.runtime.mu.threads import thread_exit
from ferrule.runtime.spawning import RUNNING, wait_for_others
from ferrule.runtime.system import (
    Array,
    Capability,
    Int32,
    Record,
    atomic_exchange,
    atomic_load,
    atomic_store,
    embedded,
    export,
    indirect,
    scratch,
    static,
)
from ferrule.runtime.threads import (
    CONTEXT_RSP,
    CONTEXT_WORDS,
    EVERYONE,
    INTERRUPT,
    Lock,
    blocking,
    current,
    futex_wait,
    futex_wake,
    process,
    request,
)

_PREFIX: Final = abi.RUNTIME_PREFIX + "client_"
_WAITING, _SERVED, _FAILED = range(3)


class _Request(Record):
    """On the stack of the thread that makes it."""

    status: int
    service: int
    box: int
    next: _Request


class _Queue(Record):
    lock: Lock = embedded()
    first: _Request
    last: _Request


_queue = static(_Queue)


@export("uvm.ask_client")
def ask_client(service: Int32, box: Capability) -> None:
    if not state.thread:
        stop("bad-call", "there is no client to ask")
    asked = _Request(scratch(_Request.SIZE))
    asked.status, asked.service, asked.box, asked.next = _WAITING, service, box, _Request(0)
    if current() == state.thread:
        stacks.running_stack()  # so that the request is withdrawn if the call is given up
        mu_thread().request = asked
        indirect(None)(process.hooks[INTERRUPT])
        return
    _queue.lock.acquire()
    if _queue.first:
        _queue.last.next = asked
    else:
        _queue.first = asked
    _queue.last = asked
    _queue.lock.release()
    request(state.thread, INTERRUPT)
    futex_wake(RUNNING, EVERYONE)
    while atomic_load(asked) == _WAITING:
        blocking(futex_wait, asked, _WAITING)
    if asked.status == _FAILED:
        thread_exit()


@export(_PREFIX + "next_request")
def next_request() -> tuple[int, int, int]:
    """The request to `answer`, or 0 if it is this thread's own; its service; its box, or 0."""
    own = _Request(mu_thread().request)
    if own:
        mu_thread().request = 0
        return 0, own.service, own.box
    _queue.lock.acquire()
    asked = _queue.first
    if asked:
        _queue.first = asked.next
    _queue.lock.release()
    if not asked:
        return 0, 0, 0
    if _queue.first:  # should Python raise an exception, the rest must not be forgotten
        request(current(), INTERRUPT)
    return asked, asked.service, asked.box


@export(_PREFIX + "answer")
def answer(asked: _Request, is_served: bool) -> None:
    atomic_store(asked, _SERVED if is_served else _FAILED)
    futex_wake(asked, 1)


@export(_PREFIX + "join")
def join() -> None:
    wait_for_others()
    if atomic_exchange(thread_fault, 0):
        current().status = thread_fault.kind
        stacks.copy_text(current().report, thread_fault.report)
        leave_for_host(FAULTED)


@export(_PREFIX + "hold")
def hold(stack: Stack) -> tuple[int, int]:
    """Keep every thread off a ready stack. Gives its first return slot, and its resumptions."""
    stacks.take(stack)
    stack.resumptions -= 1
    return stack.rsp + 8 * stacks.SAVED_REGISTERS, stack.resumptions


@export(_PREFIX + "let_go")
def let_go(stack: Stack) -> None:
    stacks.release(stack)


@export(_PREFIX + "site")
def site(return_address: int) -> tuple[int, int]:
    return site_at(return_address)


@export(_PREFIX + "notes")
def notes(code: int) -> int:
    return symbol_at(code)[1]


@export(_PREFIX + "pop")
def pop_frames(stack: Stack, slot: int, expects: int) -> int:
    """Make a held stack resume at the return address in `slot`. Gives its resumptions, or 0."""
    if stack.jumps.words:  # a jump buffer might name one of the frames
        return 0
    context = Array[int](scratch(8 * CONTEXT_WORDS))
    parked = Array[int](stack.rsp)
    for index in range(stacks.SAVED_REGISTERS):
        context[index] = parked[stacks.SAVED_REGISTERS - 1 - index]
    context[CONTEXT_RSP] = parked + stacks.PARKED_SIZE
    context[CONTEXT_RIP] = parked[stacks.SAVED_REGISTERS]
    while context[CONTEXT_RSP] <= slot:
        function, call = site_at(context[CONTEXT_RIP])
        leave_frame(context, call.depth, function.saved)
    parked = Array[int](slot - 8 * stacks.SAVED_REGISTERS)
    for index in range(stacks.SAVED_REGISTERS):
        parked[stacks.SAVED_REGISTERS - 1 - index] = context[index]
    stack.expects = expects
    stack.resumptions += 1
    registry.park(stack, parked)
    return stack.resumptions
