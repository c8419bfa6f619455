"""What a thread does when its stack pointer is below its limit."""

from __future__ import annotations

from ferrule import abi
from ferrule.ir import entries
from ferrule.runtime.faults import stop
from ferrule.runtime.system import atomic_store, implements
from ferrule.runtime.threads import (
    INTERRUPT,
    SIGNALS,
    STOP,
    begin_blocking,
    current,
    end_blocking,
    serve,
)


@implements(entries.SAFEPOINT)
def safepoint(needed: int) -> None:
    me = current()
    if needed < me.limit:
        stop("stack-overflow", "the stack of %ld KiB is full", (me.stack_top - me.limit) >> 10)
    # The limit goes back first, so that a request made from here on raises it again.
    atomic_store(me + abi.THREAD_STACK_LIMIT, me.limit)
    if me.requests[STOP]:
        me.requests[STOP] = 0
        begin_blocking(False)
        end_blocking()
    serve(INTERRUPT)
    serve(SIGNALS)
