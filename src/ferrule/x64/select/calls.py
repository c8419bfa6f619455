"""Rules for calls and returns, in each convention."""

from __future__ import annotations

from collections.abc import Sequence

from ferrule import abi
from ferrule.errors import CompileError, Diagnostic
from ferrule.ir import entries, ops, raw
from ferrule.ir.types import LONG_DOUBLE, Signature, Type, round_up
from ferrule.ir.values import Value
from ferrule.x64 import machine
from ferrule.x64.machine import Address, Callee
from ferrule.x64.registers import (
    ARGUMENTS,
    FLOAT_ARGUMENTS,
    FOREIGN_ARGUMENTS,
    RAX,
    RESULTS,
    RSP,
    THREAD,
)
from ferrule.x64.select.memory import load, store
from ferrule.x64.select.selector import Place, Rules, Selector, class_of
from ferrule.x64.select.x87 import pop_pair
from ferrule.x64.trees import MOVED

RULES = Rules()

Home = int | Place  # where a value is passed


def _homes(s: Selector, values: Sequence[Value], integers: Sequence[int]) -> list[Home]:
    free = [iter(integers), iter(FLOAT_ARGUMENTS)]
    homes: list[Home] = []
    offset = abi.THREAD_OVERFLOW
    for value in values:
        register = next(free[class_of(value.type) != machine.INTEGER], None)
        homes.append((Address(True, offset), [THREAD]) if register is None else register)
        offset += max(value.type.size, 8) if register is None else 0
    if offset > abi.THREAD_SIZE:
        place = (s.loc or s.function.loc or (s.function.name, 1, 1))[:3]
        message = f"a call may pass or return at most {abi.OVERFLOW_WORDS} words"
        raise CompileError(Diagnostic(*place, message))
    return homes


def _foreign_homes(s: Selector, params: Sequence[Type]) -> list[Home]:
    free = [iter(FOREIGN_ARGUMENTS), iter(FLOAT_ARGUMENTS)]
    homes: list[Home] = []
    offset = 0
    for type_ in params:
        if type_ is LONG_DOUBLE:
            offset = round_up(offset, 16) + 16
            homes += [(Address(True, offset - 16), [RSP]), (Address(True, offset - 8), [RSP])]
            continue
        register = next(free[class_of(type_) != machine.INTEGER], None)
        homes.append((Address(True, offset), [RSP]) if register is None else register)
        offset += 8 if register is None else 0
    s.machine.outgoing_size = max(s.machine.outgoing_size, round_up(offset, 16))
    return homes


def _send(s: Selector, values: Sequence[Value], homes: Sequence[Home]) -> list[int]:
    """Trees are computed first: one may need a register that an argument goes in."""
    passed = list(zip(values, homes, strict=True))
    for value, home in passed:
        if not isinstance(home, int):
            store(s, value, (home[0], list(home[1])))
    in_registers = [(value, home) for value, home in passed if isinstance(home, int)]
    computed = [s.register(value) if value.id == MOVED else None for value, _ in in_registers]
    for (value, home), source in zip(in_registers, computed, strict=True):
        if source is None:
            s.into(value, home)
        else:
            s.copy(home, source)
    return [home for _, home in in_registers]


def _receive(s: Selector, values: Sequence[Value], homes: Sequence[Home]) -> None:
    wanted = [(value, home) for value, home in zip(values, homes, strict=True) if value.id]
    for value, home in wanted:
        if isinstance(home, int):
            s.copy(value.id, home)
    for value, home in wanted:
        if not isinstance(home, int):
            load(s, value, value.id, home)


def _receive_at_start(s: Selector, block: int, values: Sequence[Value], homes: list[Home]) -> None:
    rest, s.out = s.out, []
    s.emit(machine.RECEIVE, [home for home in homes if isinstance(home, int)], [])
    _receive(s, values, homes)
    s.blocks[block].instrs[:0], s.out = s.out, rest


def receive_arguments(s: Selector) -> None:
    params = s.function.blocks[0].params
    s.loc = s.function.loc
    _receive_at_start(s, 0, params, _homes(s, params, ARGUMENTS))


@RULES(ops.RET)
def _return(s: Selector, value: Value, _: int) -> None:
    s.emit(machine.RETURN, [], _send(s, value.args, _homes(s, value.args, RESULTS)))


def _word_count(signature: Signature) -> int:
    return sum(2 if type_ is LONG_DOUBLE else 1 for type_ in signature.params)


@RULES(raw.ENTER, raw.TAIL_ENTER)
def _call(s: Selector, call: Value, _: int) -> None:
    signature, no_throw, convention = call.aux
    target, *operands = call.args
    count = _word_count(signature)
    args, kept = operands[:count], [s.register(value) for value in operands[count:]]
    symbol = target.aux.name if target.op is ops.SYMBOL else None
    if convention == "cold":
        results = [s.register(result) for result in call.results]
        s.emit(machine.COLD_CALL, results, [s.register(arg) for arg in args], symbol)
        return
    s.machine.returns_twice |= symbol == entries.SAVE_CONTEXT.name
    foreign = convention == "foreign"
    address = [] if symbol else [s.register(target)]
    homes = _foreign_homes(s, signature.params) if foreign else _homes(s, args, ARGUMENTS)
    uses = _send(s, args, homes)
    if foreign:  # a variadic callee wants to know how many xmm registers are in use
        s.emit(machine.IMMEDIATE, [RAX], [], sum(use in FLOAT_ARGUMENTS for use in uses))
        uses.append(RAX)
    callee = Callee(symbol, symbol is not None and target.aux.foreign, no_throw, bool(call.exits))
    if call.op is raw.TAIL_ENTER:
        if address:  # it must outlive the frame and the callee-saved registers
            s.copy(RAX, address[0])
        s.emit(machine.TAIL_CALL, [], [RAX, *uses] if address else uses, callee)
        return
    on_x87 = foreign and LONG_DOUBLE in signature.results
    homes = [] if on_x87 else _homes(s, call.results, RESULTS)
    defs = [home for home in homes if isinstance(home, int)]
    s.emit(machine.CALL, defs, [*address, *uses], callee)
    if call.exits:
        _receive_at_start(s, call.exits[0].target.id, call.results, homes)
    elif on_x87:
        for first in range(0, len(call.results), 2):
            pop_pair(s, call.results[first : first + 2])
    else:
        _receive(s, call.results, homes)
    if kept and call.exits:
        s.blocks[call.exits[0].target.id].instrs.insert(-1, machine.Instr(machine.KEEP, [], kept))
    elif kept:
        s.emit(machine.KEEP, [], kept)
