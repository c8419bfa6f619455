"""Allocated instructions to bytes: the prologue, each pseudo instruction, then the cold paths."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from ferrule import abi
from ferrule.errors import CompileError, Diagnostic
from ferrule.ir import entries
from ferrule.ir.checks import Room
from ferrule.x64 import checks, machine, rooms, shadow
from ferrule.x64.assembler import Label, fits32
from ferrule.x64.code import MachineCode
from ferrule.x64.emitter import Emitter
from ferrule.x64.encoding import RIP, Memory
from ferrule.x64.layout import lay_out
from ferrule.x64.machine import OPPOSITE, Form, Instr, MachineBlock, MachineFunction
from ferrule.x64.registers import RAX, RDI, RDX, RSP, SCRATCH, THREAD, VIRTUAL
from ferrule.x64.wrapping import framed_blocks, relies_on_no_safepoint

LARGEST_FRAME = 1 << 28

_LIMIT = Memory(THREAD, abi.THREAD_STACK_LIMIT)
_SMALL_FRAME = abi.STACK_SLACK // 4


def emit_function(function: MachineFunction) -> MachineCode:
    blocks = lay_out(function)
    e = Emitter(function, blocks)
    if e.frame_depth > LARGEST_FRAME:
        file, line, column = (function.loc or (function.name, 1, 1))[:3]
        message = f"the locals of {function.name} take more than {LARGEST_FRAME >> 20} MiB"
        raise CompileError(Diagnostic(file, line, column, message))
    loop_tops = _loop_tops(blocks)
    e.set_loc(function.loc)
    # The test for a large frame needs a free register, and an endless tail call a safepoint.
    wraps = e.frame_depth <= _SMALL_FRAME and not _tail_calls(e)
    e.framed = framed_blocks(blocks) if wraps else set(blocks)
    e.tests_limit_late = not any(relies_on_no_safepoint(b) for b in blocks if b not in e.framed)
    if not e.tests_limit_late:
        _test_limit(e)
    rejoined = {successor for block in e.framed for successor in block.successors}
    e.entrances = entrances = _entrances(e, blocks, rejoined)
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        e.block, e.following, e.loaded_upper = block, following, None
        if block not in e.framed and following in rejoined:
            e.following = None  # the prologue is not on the way
        if block in e.framed and block not in rejoined:
            e.set_depth(0)
            e.place(entrances[block])
            _prologue(e)
        e.set_depth(e.frame_depth if block in e.framed else 0)
        if block in loop_tops:
            e.align_loop()
        e.place(e.labels[block])
        for instr in block.instrs:
            if instr.loc is not e.loc and instr.loc is not None:
                e.set_loc(instr.loc)
            if instr.form is machine.CHECK:
                checks.check(e, instr)
                continue
            if instr.form.roles is None:
                _EXPANSIONS[instr.form](e, instr)
            else:
                e.put_real(instr)
            if e.loaded_upper and not checks.keeps_upper(instr, e.loaded_upper[0]):
                e.loaded_upper = None
    e.emit_out_of_line()
    for block in function.blocks:  # without its cycles, the function is freed at once
        block.sources = block.successors = []
    top = e.frame_depth - e.locals_start
    objects = [found._replace(depth=top - found.depth) for found in function.objects]
    return e.finish()._replace(objects=objects)


def _entrances(
    e: Emitter, blocks: list[MachineBlock], rejoined: set[MachineBlock]
) -> dict[MachineBlock, Label]:
    """Where to make the frame on the way into a block: out of line, if some paths have one."""

    def enter(block: MachineBlock) -> None:
        _prologue(e)
        e.jump("MP", e.labels[block])

    entered = [
        blocks[0],
        *(to for block in blocks if block not in e.framed for to in block.successors),
    ]
    return {
        block: e.out_of_line(partial(enter, block)) if block in rejoined else Label()
        for block in dict.fromkeys(entered)
        if block in e.framed
    }


def _loop_tops(blocks: list[MachineBlock]) -> set[MachineBlock]:
    """Blocks that are mostly reached by jumping backwards."""
    seen, tops = set(), set()
    for block in blocks:
        seen.add(block)
        if block.frequency > 2 and not block.cold and block.instrs[-1].form is not machine.SWITCH:
            for successor, weight in zip(block.successors, block.weights, strict=True):
                if successor in seen and 2 * weight > successor.frequency:
                    tops.add(successor)
    return tops


def _test_limit(e: Emitter) -> None:
    if e.function.checks_stack and e.frame_depth > _SMALL_FRAME:
        e.put("LEA_R64_M", RAX, Memory(RSP, -e.frame_depth))
        _safepoint_below(e, RAX)
    elif e.function.checks_stack and (e.makes_calls or _tail_calls(e)):
        _safepoint_below(e, RSP)


def _prologue(e: Emitter) -> None:
    if e.tests_limit_late:
        _test_limit(e)
    for register in e.saved:
        e.push(register)
    e.grow(e.fixed_size)


def _tail_calls(e: Emitter) -> bool:
    """A cycle of tail calls is a loop, and needs a safepoint like any other."""
    return any(block.instrs[-1].form is machine.TAIL_CALL for block in e.labels)


def _safepoint_below(e: Emitter, register: int, measured: Sequence[Room] = ()) -> None:
    def safepoint() -> None:
        e.cold_call(entries.SAFEPOINT.name, (register,))
        rooms.forget(e, measured)

    stop, back = e.detour(safepoint)
    e.put("CMP_R64_RM64", register, _LIMIT)
    e.jump("B", stop)
    e.place(back)


def _epilogue(e: Emitter) -> None:
    if e.block not in e.framed:
        return
    e.grow(-e.fixed_size)
    for register in reversed(e.saved):
        e.pop(register)


def _immediate(e: Emitter, instr: Instr) -> None:
    if instr.defs[0] < VIRTUAL:
        e.load_immediate(instr.defs[0], instr.aux)
    else:
        assert fits32(instr.aux)
        e.put("MOV_RM64_IMM32", e.located(instr.defs[0]), instr.aux)


def _transfer(e: Emitter, mnemonic: str, instr: Instr) -> None:
    callee = instr.aux
    if callee.symbol is None:
        e.put(f"{mnemonic}_RM64", e.located(instr.uses[0]))
    elif callee.foreign:
        e.put_relative(f"{mnemonic}_RM64", (Memory(RIP),), ("got", callee.symbol), 0)
    else:
        e.transfer(mnemonic, callee.symbol)


def _call(e: Emitter, instr: Instr) -> None:
    _transfer(e, "CALL", instr)
    callee = instr.aux
    e.site(e.labels[e.block.successors[1]] if callee.catches else None, callee.no_throw)
    if callee.catches:
        _go_to(e, e.block.successors[0])


def _tail_call(e: Emitter, instr: Instr) -> None:
    _epilogue(e)
    _transfer(e, "JMP", instr)


def _return(e: Emitter, instr: Instr) -> None:
    _epilogue(e)
    e.put("RETNQ")


def _go_to(e: Emitter, target: MachineBlock) -> None:
    if target is not e.following:
        e.jump("MP", e.way_to(target))


def _branch(e: Emitter, instr: Instr) -> None:
    condition, (taken, other) = instr.aux, e.block.successors
    first_is_rarer = e.block.weights[0] < e.block.weights[1]
    if taken is e.following or (other is not e.following and first_is_rarer):
        condition, taken, other = OPPOSITE[condition], other, taken
    e.jump_if(condition, e.way_to(taken))
    _go_to(e, other)


def _switch(e: Emitter, instr: Instr) -> None:
    (table, target), (index,), successors = instr.defs, instr.uses, e.block.successors
    numbers, is_total = instr.aux
    if not is_total:
        e.arithmetic("CMP", index, len(numbers))
        e.jump("AE", e.way_to(successors[0]))
    label = e.table(tuple([e.way_to(successors[number]) for number in numbers]))
    e.put_relative("LEA_R64_M", (table, Memory(RIP)), label, 0)
    e.put("MOVSXD_R64_RM32", target, Memory(table, 0, index, 4))
    e.put("ADD_R64_RM64", target, table)
    e.put("JMP_RM64", target)


def _fault(e: Emitter, kind: str) -> None:
    e.load_immediate(RDI, abi.FAULT_KINDS.index(kind))
    e.call_to_stop(entries.FAULT.name)


def _fault_if(e: Emitter, instr: Instr) -> None:
    condition, kind = instr.aux
    e.jump_if(condition, e.out_of_line(partial(_fault, e, kind)))


def _divide(e: Emitter, instr: Instr) -> None:
    (bits, is_signed), divisor = instr.aux, e.located(instr.uses[0])
    if not is_signed:
        e.load_immediate(RDX, 0)
        e.put(f"DIV_RM{bits}", divisor)
        return

    def negate() -> None:  # the hardware would trap on MIN / -1
        e.put(f"NEG_RM{bits}", RAX)
        e.load_immediate(RDX, 0)

    by_minus_one, back = e.detour(negate)
    e.put(f"CMP_RM{bits}_IMM8", divisor, -1)
    e.jump("E", by_minus_one)
    e.put("CQO" if bits == 64 else "CDQ")
    e.put(f"IDIV_RM{bits}", divisor)
    e.place(back)


def _truncate(e: Emitter, instr: Instr) -> None:
    """The hardware gives MIN for whatever does not fit, and subtracting 1 overflows only that."""
    (target,), (source,), (size, bits) = instr.defs, instr.uses, instr.aux
    suffix, operand = "SD" if size == 8 else "SS", f"XMMM{8 * size}"

    def saturate() -> None:
        ordered = Label()
        e.put("XORPS_XMM_XMMM128", SCRATCH, SCRATCH)
        e.put(f"UCOMI{suffix}_XMM_{operand}", source, SCRATCH)
        e.jump("NP", ordered)
        e.put("MOV_R32_IMM32", target, 0)
        e.place(ordered)
        e.jump("BE", back)
        e.put(f"NOT_RM{bits}", target)

    too_large, back = e.detour(saturate)
    e.put(f"CVTT{suffix}2SI_R{bits}_{operand}", target, source)
    e.put(f"CMP_RM{bits}_IMM8", target, 1)
    e.jump("O", too_large)
    e.place(back)


def _move_if(e: Emitter, instr: Instr) -> None:
    skip = Label()
    e.jump(OPPOSITE[instr.aux], skip)
    e.move(instr.defs[0], instr.uses[1], machine.FLOAT)
    e.place(skip)


_EXPANSIONS: dict[Form, Callable[[Emitter, Instr], None]] = {
    machine.COPY: lambda e, instr: e.move(instr.defs[0], instr.uses[0], instr.aux),
    machine.EXCHANGE: lambda e, instr: e.put("XCHG_RM64_R64", *instr.uses),
    machine.IMMEDIATE: _immediate,
    machine.ZERO: lambda e, instr: e.put("XORPS_XMM_XMMM128", *instr.defs * 2),
    machine.RECEIVE: lambda e, instr: None,
    machine.KEEP: lambda e, instr: None,
    machine.CALL: _call,
    machine.COLD_CALL: lambda e, instr: e.cold_call(instr.aux, instr.uses, *instr.defs),
    machine.POLL: lambda e, instr: _safepoint_below(e, RSP, instr.aux),
    machine.MEASURE: rooms.measure,
    machine.FORGET: lambda e, instr: rooms.forget(e, instr.aux),
    machine.CHECK_INDEX: rooms.check_index,
    machine.CHECK_ROOM: rooms.check_index,
    machine.FAULT_IF: _fault_if,
    machine.CHECK_OFFSET: checks.check_offset,
    machine.CHECK_RANGE: checks.check_range,
    machine.CHECK_CALL: checks.check_call,
    machine.OPEN: shadow.open_object,
    machine.COPY_LOWERS: shadow.copy_lowers,
    machine.DIVIDE: _divide,
    machine.TRUNCATE: _truncate,
    machine.MOVE_IF: _move_if,
    machine.JUMP: lambda e, instr: _go_to(e, e.block.successors[0]),
    machine.BRANCH: _branch,
    machine.SWITCH: _switch,
    machine.RETURN: _return,
    machine.TAIL_CALL: _tail_call,
    machine.FAULT: lambda e, instr: _fault(e, instr.aux),
}
