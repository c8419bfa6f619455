"""Turns rows of the table into functions."""

from collections.abc import Callable
from dataclasses import replace
from errno import EPERM
from typing import Any, Final

from ferrule import abi
from ferrule.runtime.libc import results, rules
from ferrule.runtime.libc.errors import lend_errno, set_errno, take_errno
from ferrule.runtime.libc.permissions import allowed
from ferrule.runtime.libc.rules import Rule, Values
from ferrule.runtime.libc.table import Row, parse_row, parse_rows
from ferrule.runtime.system import Def, Pointer, export, foreign, inline, static, unreachable
from ferrule.runtime.threads import Lock, begin_blocking, end_blocking

Function = Callable[..., Any]

# The public rows of the groups imported so far.
ROWS: Final[list[Row]] = []

# Taken by `locked` rows, whose functions share state that glibc does not guard.
shared_state = static(Lock)


def wrap(table: str) -> None:
    """Define a function for each row."""
    for row in parse_rows(table):
        _publish(row, _call_through(row))


def by_hand(line: str) -> Callable[[Def], Def]:
    """Define a row's function by a body that checks its own pointers.

    The row still gives the signature, the Summary and the permission, and tells the tests what the
    body must refuse. Other code may call the body, which is expanded in place.
    """

    def define(body: Def) -> Def:
        _publish(replace(parse_row(line), is_generated=False), inline(body))
        return body

    return define


def checked(line: str) -> Function:
    """A row's function, for hand-written ones to call. C cannot."""
    row = parse_row(line)
    function = _guard(row, _call_through(row))
    name = f"{abi.RUNTIME_PREFIX}libc.{row.names[0]}"
    return export(name, row.summary, signature=row.signature)(function)


def _publish(row: Row, body: Function) -> None:
    ROWS.append(row)
    function = _guard(row, body)
    for name in row.names:
        export(name, row.summary, variadic=row.is_variadic, signature=row.signature)(function)


def _guard(row: Row, body: Function) -> Function:
    permission, result = row.permission, row.result

    def function(*arguments: Any) -> Any:
        if permission is not None and not allowed(permission):
            set_errno(EPERM)
            if result.c_type is None:
                return None
            return result.refusal()
        return body(
            *tuple(
                arguments[row.place_of(position)]
                if rule.implied is None
                else rule.implied.load(Pointer)
                for position, rule in enumerate(row.params)
            )
        )

    function.__name__ = function.__qualname__ = row.names[0]
    return function


@inline
def _is_absent(rule: Rule, value: Any) -> bool:
    if rule.optional:
        return not value
    return False


@inline
def _prepare(rule: Rule, value: Any, arguments: Values) -> Any:
    return 0 if _is_absent(rule, value) else rule.prepare(value, arguments)


@inline
def _lend(rule: Rule, value: Any, own: Any, prepared: Values) -> Any:
    return 0 if _is_absent(rule, value) else rule.lend(value, own, prepared)


def _needs_a_body(rule: Rule) -> bool:
    is_unsized = isinstance(rule, rules.Bytes) and rule.size is None
    return type(rule) in (Rule, rules.Callback, rules.Cursor) or is_unsized or rule.kept


def _call_through(row: Row) -> Function:
    params, result = row.params, row.result
    if any(map(_needs_a_body, params)) or type(result) is results.Result:
        raise ValueError(f"the row {row.line!r} does not say enough to be generated")
    target = foreign(row.target, result.host_type, *(rule.host_type for rule in params))
    blocks, is_locked, uses_errno = row.blocks, row.is_locked, row.uses_errno
    is_signal_safe = row.is_signal_safe

    @inline
    def call(*arguments: Any) -> Any:
        prepared = tuple(
            _prepare(rule, value, arguments) for rule, value in zip(params, arguments, strict=True)
        )
        lent = tuple(
            _lend(rule, value, own, prepared)
            for rule, value, own in zip(params, arguments, prepared, strict=True)
        )
        for rule, value, own in zip(params, arguments, prepared, strict=True):
            if not _is_absent(rule, value):
                rule.hold(own)
        if is_locked:
            shared_state.acquire()
        if blocks:
            begin_blocking(True, is_signal_safe)
        if uses_errno:
            location = lend_errno()

        raw = target(*lent)

        if uses_errno:
            take_errno(location)
        if blocks:
            end_blocking()
        converted = result.convert(raw, arguments, lent)
        if is_locked:
            shared_state.release()
        for rule, value, own, given in zip(params, arguments, prepared, lent, strict=True):
            if not _is_absent(rule, value):
                rule.release(value, own, given)
        for rule, value, given in zip(params, arguments, lent, strict=True):
            if not _is_absent(rule, value):
                rule.settle(value, given, (arguments, prepared, lent))
        if isinstance(result, results.Never):
            unreachable()
        if result.c_type is not None:
            return converted
        return None

    return call
