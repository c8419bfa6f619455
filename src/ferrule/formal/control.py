"""The meaning of each instruction that decides what runs next: branches, calls, stacks, threads.

A rule takes the machine, the instruction and its operands' values, and moves the machine on itself.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Final

from ferrule.errors import FerruleError
from ferrule.formal import memory, operations
from ferrule.formal.operations import Rule, rank
from ferrule.formal.state import Object, Pointer, Stack, Stop, Thread
from ferrule.ir import common, ops, rules
from ferrule.ir.module import Function
from ferrule.ir.types import Signature, Type, is_pointer
from ferrule.ir.values import Value

if TYPE_CHECKING:
    from ferrule.formal.interpreter import Machine

RULES: Final[dict[Any, Rule]] = {}
transition = partial(operations.rule, table=RULES)


@transition(ops.BRANCH)
def _branch(machine: Machine, inst: Value) -> None:
    machine.follow(inst.exits[0])


@transition(ops.BRANCH2)
def _branch2(machine: Machine, inst: Value, condition: int) -> None:
    machine.follow(inst.exits[0 if condition else 1])


@transition(ops.SWITCH)
def _switch(machine: Machine, inst: Value, value: int) -> None:
    machine.follow(inst.exits[inst.aux.index(value) + 1 if value in inst.aux else 0])


@transition(ops.FAULT)
def _fault(machine: Machine, inst: Value) -> None:
    raise Stop(inst.aux)


@transition(ops.RET)
def _return(machine: Machine, inst: Value, *results: Any) -> None:
    machine.pop_frame()
    machine.resume(list(results))


@transition(ops.THROW)
def _throw(machine: Machine, inst: Value, exception: Object | None) -> None:
    if len(machine.thread.stack.frames) == 1:
        raise Stop("uncaught-exception")
    machine.pop_frame()
    machine.catch(exception)


@transition(ops.CALL, ops.CCALL, ops.TAILCALL)
def _call(machine: Machine, inst: Value, callee: Any, *operands: Any) -> None:
    signature: Signature = inst.aux.signature
    if isinstance(callee, Pointer):
        entry = machine.callee_at(callee)
        function, cookie = entry.function, entry.cookie
    else:
        function, cookie = machine.checked_callee(callee, signature), 0
    assert function is not None
    own, arguments = function.signature, list(operands[: signature.count])
    if not function.blocks and is_pointer(function.value.type):
        results = machine.library.call(function.name, signature, arguments)
        if results is not None:
            if inst.op is ops.TAILCALL:
                machine.pop_frame()
            machine.resume(results)
        return
    if not _begins_with(signature.params, own.params) or not _begins_with(
        own.results, signature.results
    ):
        raise Stop("bad-call", f"{function} is {own}, but is called as {signature}")
    if inst.op is ops.TAILCALL:
        machine.pop_frame()
    machine.push_frame(function, arguments[: own.count], cookie)


def _begins_with(given: tuple[Type, ...], needed: tuple[Type, ...]) -> bool:
    """C may pass arguments that the callee ignores, and ignore its result."""
    pairs = zip(given, needed, strict=False)
    agree = all(one is other or (is_pointer(one) and is_pointer(other)) for one, other in pairs)
    return agree and len(given) >= len(needed)


# Traps.


@transition(ops.TRAP, ops.WATCHPOINT)
def _trap(machine: Machine, inst: Value, *kept: Any) -> None:
    if inst.op is ops.WATCHPOINT and inst.aux not in machine.watchpoints:
        machine.follow(inst.exits[1])
        return
    name = machine.frame.function.instruction_names.get(inst, "")
    if machine.on_trap is None:
        raise FerruleError(f"{machine.position()}: a trap was reached, and there is no handler")
    machine.resume(list(machine.on_trap(name, list(kept))))


@transition(ops.WPBRANCH)
def _branch_on_watchpoint(machine: Machine, inst: Value) -> None:
    machine.follow(inst.exits[inst.aux in machine.watchpoints])


operations.RULES[common.ENABLE_WATCHPOINT] = lambda machine, _, at: machine.watchpoints.add(at)
operations.RULES[common.DISABLE_WATCHPOINT] = lambda machine, _, at: machine.watchpoints.discard(at)


# Stacks and threads.


@operations.rule(common.NEW_STACK)
def _new_stack(machine: Machine, inst: Value, callee: Function | None) -> Stack:
    function = machine.checked_callee(callee, inst.args[0].type.members[0])
    return Stack(awaits=function.signature.params, start=function)


def _claim(stack: Stack | None, passed: tuple[Type, ...] | None = None) -> Stack:
    """Take a stack that is ready, so that nobody else can."""
    if stack is None:
        raise Stop("null-pointer", "the stack is NULL")
    if stack.awaits is None:
        raise Stop("bad-argument", "the stack is running or dead")
    if passed is not None and passed != stack.awaits:
        raise Stop("bad-argument", "the stack awaits values of other types")
    stack.awaits = None
    return stack


@operations.rule(common.KILL_STACK)
def _kill_stack(machine: Machine, inst: Value, stack: Stack | None) -> None:
    _end(machine, _claim(stack))


def _end(machine: Machine, stack: Stack) -> None:
    while stack.frames:
        machine.pop_frame(stack)


def _hand_over(machine: Machine, inst: Value, handed: tuple[Any, ...]) -> None:
    """Resume the stack that the running thread has just been bound to."""
    stack = machine.thread.stack
    start, stack.start = stack.start, None
    if inst.aux.throws and start:
        raise Stop("uncaught-exception")
    if inst.aux.throws:
        machine.catch(handed[0])
    elif start:
        machine.push_frame(start, list(handed))
    else:
        machine.resume(list(handed))


@transition(ops.SWAPSTACK, ops.LEAVESTACK)
def _swap_stack(machine: Machine, inst: Value, *operands: Any) -> None:
    stack, *handed = operands[: rules.operand_count(inst)]
    thread = machine.thread
    old, thread.stack = thread.stack, _claim(stack, None if inst.aux.throws else inst.aux.passed)
    if inst.op is ops.LEAVESTACK:
        _end(machine, old)
    else:
        old.awaits = tuple(result.type for result in inst.results)
    _hand_over(machine, inst, tuple(handed))


@operations.rule(ops.NEWTHREAD)
def _new_thread(machine: Machine, inst: Value, stack: Any, local: Any, *handed: Any) -> Thread:
    thread = Thread(_claim(stack, None if inst.aux.throws else inst.aux.passed), local)
    machine.others.append(thread)
    with machine.running(thread):
        _hand_over(machine, inst, handed)
    return thread


@transition(common.THREAD_EXIT)
def _exit_thread(machine: Machine, inst: Value) -> None:
    _end(machine, machine.thread.stack)
    machine.resume([])


operations.RULES[common.CURRENT_STACK] = lambda machine, inst: machine.thread.stack
operations.RULES[common.GET_THREADLOCAL] = lambda machine, inst: machine.thread.local


@operations.rule(common.SET_THREADLOCAL)
def _set_thread_local(machine: Machine, inst: Value, local: Object | None) -> None:
    machine.thread.local = local


# Futexes. There is no clock: a wait times out only when no thread can run.

_DIFFERS: Final = (1 << 32) - 1


@transition(common.FUTEX_WAIT, common.FUTEX_WAIT_TIMEOUT)
def _wait(machine: Machine, inst: Value, location: Any, expected: int, *timeout: int) -> None:
    if memory.load(inst.args[1].type, location) != expected:
        machine.resume([_DIFFERS])
    else:
        machine.thread.waits_at, machine.thread.may_time_out = rank(location), bool(timeout)


@operations.rule(common.FUTEX_WAKE)
def _wake(machine: Machine, inst: Value, location: Any, count: int) -> int:
    memory.reach(location, 0, writes=False)
    if count >> 31:
        raise Stop("bad-argument", "the number of threads is negative")
    woken = [thread for thread in machine.others if thread.waits_at == rank(location)][:count]
    for thread in woken:
        machine.wake(thread, 0)
    return len(woken)


@operations.rule(common.FUTEX_CMP_REQUEUE)
def _requeue(machine: Machine, inst: Value, source: Any, target: Any, *operands: int) -> int:
    expected, count = operands
    memory.reach(target, 0, writes=False)
    if memory.load(inst.args[2].type, source) != expected:
        return _DIFFERS
    woken: int = _wake(machine, inst, source, count)
    for thread in machine.others:
        if thread.waits_at == rank(source):
            thread.waits_at = rank(target)
    return woken
