"""stdlib.h, unistd.h and assert.h: the ways a program ends."""

from typing import NoReturn

from ferrule.runtime.faults import abort_program, terminate
from ferrule.runtime.libc.memory import new_object
from ferrule.runtime.libc.text import private_string
from ferrule.runtime.libc.wrappers import by_hand
from ferrule.runtime.system import (
    NULL,
    Int32,
    Pointer,
    Record,
    foreign,
    foreign_variable,
    indirect,
    keep,
    literal,
    load_word,
    native,
    static,
    text,
)
from ferrule.runtime.threads import Lock, process

_host_exit_now = foreign("_exit", NoReturn, Int32)
_dprintf = foreign("dprintf", Int32, Int32, int, ...)
_call = indirect(None)
_call_with_status = indirect(None, Int32, Pointer)


class _Handler(Record):
    earlier: Pointer
    function: Pointer
    argument: Pointer
    takes_status: bool


class _Handlers(Record):
    latest: Pointer


_at_exit = static(_Handlers)
_at_quick_exit = static(_Handlers)
_lock = static(Lock)


@native
def _add(handlers: _Handlers, function: Pointer, argument: Pointer, takes_status: bool) -> int:
    node = new_object(_Handler.SIZE)
    handler = _Handler(node.address)
    handler.function, handler.argument, handler.takes_status = function, argument, takes_status
    _lock.acquire()
    handler.earlier, handlers.latest = handlers.latest, node
    _lock.release()
    return 0


@native
def _run(handlers: _Handlers, status: int) -> None:
    """Each is taken off before it runs, since it may add another or exit again."""
    while True:
        _lock.acquire()
        handler = _Handler(handlers.latest.address)
        if handler:
            handlers.latest = handler.earlier
        _lock.release()
        if not handler:
            return
        if handler.takes_status:
            _call_with_status(handler.function, status, handler.argument)
        else:
            _call(handler.function)


@by_hand("int atexit(kept callback)")
def atexit(function: Pointer) -> int:
    return _add(_at_exit, function, NULL, False)


@by_hand("int on_exit(kept callback, kept ptr)")
def on_exit(function: Pointer, argument: Pointer) -> int:
    return _add(_at_exit, function, argument, True)


@by_hand("int at_quick_exit(kept callback)")
def at_quick_exit(function: Pointer) -> int:
    return _add(_at_quick_exit, function, NULL, False)


@by_hand("never exit(int)")
def exit_(status: int) -> NoReturn:
    _run(_at_exit, status)
    terminate(status)


@by_hand("never _exit|_Exit(int)")
def exit_now(status: int) -> NoReturn:
    if not process.is_hosted:
        _host_exit_now(status)
    terminate(status)


@by_hand("never quick_exit(int)")
def quick_exit(status: int) -> NoReturn:
    _run(_at_quick_exit, status)
    exit_now(status)


@by_hand("never abort()")
def abort() -> NoReturn:
    abort_program()


@by_hand("never __assert_fail(str, str, uint, str?)")
def assert_fail(condition: Pointer, file: Pointer, line: int, function: Pointer) -> NoReturn:
    names = (
        private_string(file),
        private_string(function or literal("")),
        private_string(condition),
    )
    _dprintf(
        2,
        text("%s: %s:%u: %s%sAssertion `%s' failed.\n"),
        load_word(foreign_variable("program_invocation_short_name")),
        names[0],
        line,
        names[1],
        text(": ") if function else text(""),
        names[2],
    )
    for name in names:
        keep(name)
    abort_program()
