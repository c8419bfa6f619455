"""setjmp and longjmp.

A jmp_buf holds only a ticket. The registers are in a table of the thread, which C cannot reach, so
the worst that a forged ticket can do is to choose another live `setjmp`. An entry is live while its
`frame`, a heap local of the function that made it, has not ended.

Calls at one site in one frame share an entry: they differ only in variables that changed in
between, which C leaves indeterminate. So the table is bounded by the stack, and nothing is
allocated for a `setjmp`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final, NoReturn

from ferrule import abi
from ferrule.ir import entries
from ferrule.ir.module import Summary
from ferrule.runtime.faults import stop
from ferrule.runtime.gc.spans import ENDED_LOCAL
from ferrule.runtime.heap_locals import end_locals
from ferrule.runtime.system import (
    Array,
    Int32,
    Pointer,
    Record,
    below,
    embedded,
    export,
    external,
    implements,
    inline,
    load_word,
    return_slot,
    unlikely,
)
from ferrule.runtime.threads import (
    CONTEXT_RSP,
    CONTEXT_WORDS,
    SIG_SETMASK,
    change_signal_mask,
    current,
)

_JUMPS: Final = Summary(captured=0, returned=0, returns=False)

_resume_context: Callable[..., NoReturn] = external(
    abi.RUNTIME_PREFIX + "resume_context", NoReturn, int, int
)


class _Table(Record):
    """The start of a thread's `jumps`. The entries follow."""

    count: int
    last_serial: int


class _Entry(Record):
    context: Array[int] = embedded(CONTEXT_WORDS)
    frame: int
    site: int
    serial: int
    locals_mark: int
    host_stack: int
    has_signal_mask: int
    signal_mask: Array[int] = embedded(1)


class _Ticket(Record):
    thread: int
    index: int
    serial: int


@inline
def _entry(table: _Table, index: int) -> _Entry:
    return _Entry(table + _Table.SIZE + index * _Entry.SIZE)


@inline
def _has_ended(entry: _Entry) -> bool:
    return load_word(entry.frame + abi.WRITE_UPPER) == ENDED_LOCAL


@inline
def _table_with_room(count: int) -> _Table:
    jumps = current().jumps
    words = (_Table.SIZE + count * _Entry.SIZE) >> 3
    if unlikely(words > jumps.capacity and not jumps.grow(words)):
        stop("out-of-memory", "there is no room for another setjmp")
    return _Table(jumps.words)


@implements(entries.SET_JUMP)
def set_jump(lower: int, address: int, frame: int, saves_signals: Int32) -> int:
    ticket = _Ticket(Pointer(lower, address).check(_Ticket.SIZE, True))
    me = current()
    site = load_word(return_slot())
    table = _table_with_room(0)
    count = table.count
    while count and _has_ended(_entry(table, count - 1)):
        count -= 1
    index = count - 1
    while index >= 0 and _entry(table, index).frame == frame and _entry(table, index).site != site:
        index -= 1
    if index < 0 or _entry(table, index).frame != frame:
        index = count
        count += 1
        table = _table_with_room(count)
        table.last_serial += 1
        _entry(table, index).serial = table.last_serial
    table.count = count
    entry = _entry(table, index)
    entry.frame, entry.site = frame, site
    entry.locals_mark, entry.host_stack = me.locals_mark, me.host_stack
    entry.has_signal_mask = saves_signals
    if saves_signals:
        change_signal_mask(SIG_SETMASK, 0, entry.signal_mask)
    ticket.thread, ticket.index, ticket.serial = me, index, entry.serial
    return entry.context


@export("__longjmp_chk", _JUMPS)
@export("siglongjmp", _JUMPS)
@export("_longjmp", _JUMPS)
@export("longjmp", _JUMPS)
def longjmp(buffer: Pointer, value: Int32) -> NoReturn:
    ticket = _Ticket(buffer.check(_Ticket.SIZE))
    me = current()
    if ticket.thread != me:
        stop("bad-argument", "longjmp to a buffer that no setjmp of this thread has filled")
    table = _table_with_room(0)
    index = ticket.index
    entry = _entry(table, index)
    if not below(index, table.count) or entry.serial != ticket.serial or _has_ended(entry):
        stop("use-after-return", "longjmp to a function that has returned")
    is_on_this_stack = return_slot() < entry.context[CONTEXT_RSP] < me.stack_top
    if entry.host_stack != me.host_stack or not is_on_this_stack:
        stop("bad-argument", "longjmp to another stack, or across a call from the host")
    end_locals(entry.locals_mark)
    if entry.has_signal_mask:
        change_signal_mask(SIG_SETMASK, entry.signal_mask, 0)
    _resume_context(entry.context, value or 1)
