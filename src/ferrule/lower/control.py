"""The rules of `places` for stacks, threads, futexes and traps.

Leaving a stack is a call, and being resumed is its return. So a parked stack is just a frame at a
call, whether it swapped, trapped, is new, or had the frames above it popped.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Final

from ferrule import abi
from ferrule.ir import common, ops, raw, types
from ferrule.ir.module import Global
from ferrule.ir.rules import operand_count
from ferrule.ir.types import CAP, DOUBLE, FLOAT, I8, I32, I64, VOID, Signature, Type
from ferrule.ir.values import Call, Edge, Value, const
from ferrule.lower import layout, services
from ferrule.lower.aggregates import Aggregates
from ferrule.lower.calls import checked_code, keep_alive, words_of
from ferrule.lower.places import OBSERVED, RULES, ZERO, Managed
from ferrule.lower.references import target_of
from ferrule.lower.sweep import Parts
from ferrule.lower.words import Words

_MOST_PASSED: Final = abi.OVERFLOW_WORDS // 2
_WATCHPOINTS: Final = Global(layout.WATCHPOINTS, 0, 1)
_WATCHPOINTS.data = None


def expectation(values: Iterable[Type]) -> Signature:
    """The signature whose descriptor stands for a list of types."""
    return types.signature(Aggregates.flat_types(values), [])


def _homes(are_floats: Iterable[bool]) -> list[int]:
    """Where each word waits for a stack to resume, as an offset from the thread register."""
    first_float = layout.MAILBOX + 8 * layout.MAILBOX_INTEGERS
    integers = iter(range(layout.MAILBOX, first_float, 8))
    floats = iter(range(first_float, abi.THREAD_SIZE, 8))
    overflow = itertools.count(abi.THREAD_OVERFLOW, 8)
    return [next(floats if is_float else integers, 0) or next(overflow) for is_float in are_floats]


def _shuffle(params: Iterable[Type]) -> layout.Shuffle:
    are_floats: list[bool] = []
    for type_ in Words.flat_types(Managed.flat_types(Aggregates.flat_types(params))):
        are_floats += [type_ in (FLOAT, DOUBLE)] * (1 + types.is_pointer(type_))
    homes = zip(_homes(are_floats), are_floats, strict=True)
    overflowing = [is_float for home, is_float in homes if home < layout.MAILBOX]
    ends = [8 * n for n, is_float in enumerate(overflowing, 1) if not is_float][:4]
    return layout.Shuffle(8 * len(overflowing), sum(end << 16 * n for n, end in enumerate(ends)))


def _entry_of(b: Managed, function: Value) -> list[Value]:
    """What the runtime needs to start a frame of `function`."""
    signature = target_of(function)
    params = signature.members[: signature.count]
    size, positions = _shuffle(params)
    _limit(b, size)
    expects = b.descriptor(expectation(params))
    return [checked_code(b, function), expects, const(I64, size), const(I64, positions)]


def _limit(b: Managed, overflow_size: int) -> None:
    if overflow_size > 8 * _MOST_PASSED:
        raise b.refuse(f"a stack may be passed {_MOST_PASSED} words at most")


def _made(b: Managed, inst: Value, address: Value) -> None:
    """Finish an instruction whose result the runtime made, or gave as 0 for want of memory."""
    failed = b.apply(ops.EQ, address, 0)
    if not inst.exits:
        b.fault_if(failed, "out-of-memory")
        b.define(inst, [b.forge(address)])
        return
    normal, exceptional = inst.exits
    b.write(b.apply(raw.THREAD), abi.THREAD_EXCEPTION, ZERO, OBSERVED)
    b.leave_if(failed, exceptional.target, *b.flatten(exceptional.args))
    b.define(inst, [b.forge(address)])
    b.branch(normal.target, *b.flatten(normal.args))


@RULES.of(common.NEW_STACK)
def _new_stack(b: Managed, inst: Value) -> None:
    _made(b, inst, *b.enter(services.NEW_STACK, *_entry_of(b, inst.args[0])))


@RULES.of(common.PUSH_FRAME)
def _push_frame(b: Managed, inst: Value) -> None:
    stack, function = inst.args
    signature = target_of(function)
    returns = b.descriptor(expectation(signature.members[signature.count :]))
    b.enter(services.PUSH_FRAME, b.word(stack), *_entry_of(b, function), returns)


@RULES.of(common.KILL_STACK)
def _kill_stack(b: Managed, inst: Value) -> None:
    b.enter(services.KILL_STACK, b.word(inst.args[0]))


@RULES.of(common.CURRENT_STACK)
def _current_stack(b: Managed, inst: Value) -> Parts:
    return [b.forge(*b.enter(services.CURRENT_STACK))]


def _hand_over(b: Managed, how: common.Handover, values: Sequence[Value]) -> tuple[Value, int]:
    """Post what a stack is resumed with. Gives its name, and how many words overflowed."""
    if how.throws:
        b.write(b.apply(raw.THREAD), abi.THREAD_EXCEPTION, b.word(values[0]), OBSERVED)
        return const(I64, services.THROWS), 0
    words = words_of(b, values)
    homes = _homes(word.type in (FLOAT, DOUBLE) for word in words)
    _limit(b, 8 * len(words))
    for home, word in zip(homes, words, strict=True):
        b.write(b.apply(raw.THREAD), home, word, OBSERVED)
    overflowed = sum(home < layout.MAILBOX for home in homes)
    return b.descriptor(expectation(how.passed)), overflowed


def _swap(b: Managed, inst: Value, stack: Value, passed: Value, exits: Sequence[Edge]) -> None:
    """Make `inst` the call that parks this stack and resumes another."""
    results = [result.type for result in inst.results]
    expects = b.descriptor(expectation(results))
    inst.op, inst.aux = raw.ENTER, Call(types.signature([I64] * 3, results))
    inst.args, inst.exits = [services.SWAP_STACK.viewed_as(I64), stack, passed, expects], exits
    b.pass_through(inst)


@RULES.of(ops.SWAPSTACK, ops.LEAVESTACK)
def _swap_stack(b: Managed, inst: Value) -> None:
    count = operand_count(inst)
    keep_alive(b, inst.args[count:])
    passed, _ = _hand_over(b, inst.aux, inst.args[1:count])
    if inst.op is ops.SWAPSTACK:
        _swap(b, inst, b.word(inst.args[0]), passed, inst.exits)
    else:
        b.enter(services.SWAP_STACK, b.word(inst.args[0]), passed, const(I64, services.NOTHING))
        b.emit(ops.FAULT, VOID, [], "unreachable")


@RULES.of(ops.NEWTHREAD)
def _new_thread(b: Managed, inst: Value) -> None:
    stack, local, *handed = inst.args
    passed, overflowed = _hand_over(b, inst.aux, handed)
    args = b.word(stack), passed, const(I64, overflowed), b.word(local)
    _made(b, inst, *b.enter(services.NEW_THREAD, *args))


@RULES.of(common.THREAD_EXIT)
def _thread_exit(b: Managed, inst: Value) -> None:
    b.enter(services.THREAD_EXIT)
    b.emit(ops.FAULT, VOID, [], "unreachable")


@RULES.of(common.GET_THREADLOCAL)
def _get_thread_local(b: Managed, inst: Value) -> Parts:
    return [b.read(CAP, b.apply(raw.THREAD), layout.THREAD_LOCAL)]


@RULES.of(common.SET_THREADLOCAL)
def _set_thread_local(b: Managed, inst: Value) -> None:
    b.write(b.apply(raw.THREAD), layout.THREAD_LOCAL, b.word(inst.args[0]))


@RULES.of(common.GET_COOKIE)
def _get_cookie(b: Managed, inst: Value) -> Parts:
    return [b.read(I64, b.apply(raw.THREAD), layout.THREAD_COOKIE)]


def _compared(b: Managed, location: Value, expected: Value) -> list[Value]:
    return [b.checked_address(location), const(I64, expected.type.size), b.resize(expected, I64)]


@RULES.of(common.FUTEX_WAIT, common.FUTEX_WAIT_TIMEOUT)
def _futex_wait(b: Managed, inst: Value) -> Parts:
    location, expected, *timeout = inst.args
    args = _compared(b, location, expected)
    limit = b.select(b.apply(ops.SLT, *timeout, 0), 0, *timeout) if timeout else const(I64, -1)
    return [b.resize(b.enter(services.FUTEX_WAIT, *args, limit)[0], I32)]


@RULES.of(common.FUTEX_WAKE, common.FUTEX_CMP_REQUEUE)
def _futex_wake(b: Managed, inst: Value) -> Parts:
    if inst.op is common.FUTEX_WAKE:
        args, other = [b.checked_address(inst.args[0]), ZERO, ZERO], ZERO
    else:
        args, other = _compared(b, inst.args[0], inst.args[2]), b.checked_address(inst.args[1])
    count = b.resize(inst.args[-1], I64, is_signed=True)
    return [b.resize(b.enter(services.FUTEX_WAKE, *args, count, other)[0], I32)]


def _is_enabled(b: Managed, watchpoint: int) -> Value:
    if watchpoint >= layout.MOST_WATCHPOINTS:
        raise b.refuse(f"a watchpoint's number must be below {layout.MOST_WATCHPOINTS}")
    return b.apply(ops.NE, b.read(I8, _WATCHPOINTS.viewed_as(I64), watchpoint, OBSERVED), 0)


@RULES.of(ops.WPBRANCH)
def _watchpoint_branch(b: Managed, inst: Value) -> None:
    enabled = _is_enabled(b, inst.aux)
    inst.op, inst.args, inst.aux, inst.exits = ops.BRANCH2, [enabled], None, inst.exits[::-1]
    b.keep(inst)


@RULES.of(ops.TRAP, ops.WATCHPOINT)
def _trap(b: Managed, inst: Value) -> None:
    exits = list(inst.exits)
    if inst.op is ops.WATCHPOINT:
        disabled = exits.pop(1)
    elif inst.aux is not None:
        exits = exits or [Edge(b.new_block(), [])]
        disabled = exits[0]
    if inst.aux is not None:
        enabled = b.new_block(cold=True)
        passed_over = Edge(disabled.target, b.flatten(disabled.args))
        b.branch2(_is_enabled(b, inst.aux), Edge(enabled, []), passed_over)
        b.block = enabled
    carries_on = not inst.exits
    keep_alive(b, inst.args)
    handler, passed = b.enter(services.PREPARE_TRAP, const(I64, inst.aux or 0))
    _swap(b, inst, handler, passed, exits if len(exits) == 2 else ())
    if len(exits) == 1:
        b.branch(exits[0].target, *b.flatten(exits[0].args))
        if carries_on:
            b.block = exits[0].target


@RULES.of(common.ENABLE_WATCHPOINT, common.DISABLE_WATCHPOINT)
def _set_watchpoint(b: Managed, inst: Value) -> None:
    number = b.resize(inst.args[0], I64)
    b.fault_if(b.apply(ops.UGE, number, layout.MOST_WATCHPOINTS), "bad-argument")
    flag = b.apply(ops.ADD, _WATCHPOINTS.viewed_as(I64), number)
    b.write(flag, 0, const(I8, inst.op is common.ENABLE_WATCHPOINT), OBSERVED)


@RULES.of(common.SET_TRAP_HANDLER)
def _set_trap_handler(b: Managed, inst: Value) -> None:
    b.enter(services.SET_TRAP_HANDLER, checked_code(b, inst.args[0]), b.word(inst.args[1]))
