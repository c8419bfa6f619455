"""A trap swaps to a new stack, on which the handler is passed the one that trapped."""

from __future__ import annotations

from ferrule.lower import layout, services
from ferrule.runtime.faults import stop
from ferrule.runtime.mu import registry, stacks
from ferrule.runtime.system import Array, implements, static, static_object, thread

static_object(layout.MOST_WATCHPOINTS, name=layout.WATCHPOINTS)
_handler = static(Array[int])


@implements(services.SET_TRAP_HANDLER)
def set_trap_handler(code: int, data: int) -> None:
    stacks.running_stack()  # from then on the collector looks at `handler_data`
    _handler[0], registry.handler_data[0] = code, data


@implements(services.PREPARE_TRAP)
def prepare_trap(watchpoint: int) -> tuple[int, int]:
    if not _handler[0]:
        stop("bad-call", "a trap was reached, and there is no handler")
    trapped = stacks.running_stack()
    stack = stacks.new_stack(_handler[0], stacks.ANY_WORDS, 0, 0)
    if not stack:
        stop("out-of-memory", "there is no room for the trap handler's stack")
    mailbox = Array[int](thread() + layout.MAILBOX)
    mailbox[0], mailbox[1], mailbox[2] = trapped, watchpoint, registry.handler_data[0]
    return stack, stacks.ANY_WORDS
