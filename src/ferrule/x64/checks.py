"""The machine code of checks, and the reuse of a loaded upper.

Lowers and uppers are below 2**47 and a check's offsets are small, so `lower - start` and
`upper - end` cannot wrap as signed numbers: comparing the address with them, signed, is exact for
every 64-bit address. Once the low test has passed, `address + end` cannot wrap either, which allows
the shorter high test. tests/x64/test_check_proofs.py proves each shape from its emitted bytes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ferrule import abi
from ferrule.ir import entries
from ferrule.ir.checks import HIGH, LOW, NULL, Check, Part
from ferrule.x64 import machine
from ferrule.x64.assembler import Label
from ferrule.x64.emitter import Emitter
from ferrule.x64.encoding import Memory
from ferrule.x64.machine import Instr
from ferrule.x64.registers import RAX, RCX, RDI, RDX, RSI, VIRTUAL

# Instructions after which a loaded upper is still in its register, unless they wrote that. The rest
# may call, synchronise, or have not been audited. A conditional branch counts on its fall-through.
_KEEP_UPPER = frozenset(
    (
        machine.COPY,
        machine.IMMEDIATE,
        machine.ZERO,
        machine.EXCHANGE,
        machine.FAULT_IF,
        machine.KEEP,
    )
)
_SYNCHRONISING = ("LOCK_", "XCHG_", "MFENCE")


def keeps_upper(instr: Instr, register: int) -> bool:
    form = instr.form
    audited = (
        form in _KEEP_UPPER if form.roles is None else not form.name.startswith(_SYNCHRONISING)
    )
    return audited and register not in instr.defs


def check(e: Emitter, instr: Instr) -> None:
    (scratch,), (lower, address), bounds = instr.defs, instr.uses, instr.aux
    start, end, writes, tests, keeps, reuses, _ = bounds
    loaded, e.loaded_upper = e.loaded_upper if reuses else None, None
    fail = e.out_of_line(partial(_report, e, bounds, partial(_gather, e, lower, address)))
    if tests & NULL:
        if lower < VIRTUAL:
            e.put("TEST_RM64_R64", lower, lower)
        else:
            e.arithmetic("CMP", e.located(lower), 0)
        e.jump("E", fail)
    if loaded is not None and tests & HIGH:  # first, while the scratch register still has it
        register, distance = loaded
        if distance != end or (keeps and register != scratch):
            e.put("LEA_R64_M", scratch, Memory(register, distance - end))
            register = scratch
        e.put("CMP_R64_RM64", address, register)
        e.jump("G", fail)
        if not (tests & LOW and start):
            e.loaded_upper = register, end
    if tests & LOW:
        if start > 0:  # if this wraps it turns negative, and fails
            e.put("LEA_R64_M", scratch, Memory(address, start))
            e.put("CMP_R64_RM64", scratch, e.located(lower))
        elif start < 0:
            e.move(scratch, lower)
            e.arithmetic("SUB", scratch, start)
            e.put("CMP_R64_RM64", address, scratch)
        else:
            e.put("CMP_R64_RM64", address, e.located(lower))
        e.jump("L", fail)
    if loaded is not None or not tests & HIGH:
        return
    in_register = lower < VIRTUAL
    if not in_register:
        e.move(scratch, lower)
    upper = Memory(lower if in_register else scratch, abi.WRITE_UPPER if writes else abi.READ_UPPER)
    if end in (0, 1) and not keeps:
        e.put("CMP_R64_RM64", address, upper)
        e.jump("GE" if end else "G", fail)
    elif in_register and not keeps:
        e.put("LEA_R64_M", scratch, Memory(address, end))
        e.put("CMP_R64_RM64", scratch, upper)
        e.jump("A", fail)
    else:
        e.put("MOV_R64_RM64", scratch, upper)
        e.arithmetic("SUB", scratch, end)
        e.put("CMP_R64_RM64", address, scratch)
        e.jump("G", fail)
        e.loaded_upper = scratch, end


def check_offset(e: Emitter, instr: Instr) -> None:
    (offset,), (bounds, size), place = instr.uses, instr.aux, instr.address
    assert place is not None

    def gather() -> None:
        e.move(RSI, offset)
        e.put_at("LEA_R64_M", (RDI, e.memory(place, ())), place)
        e.put("ADD_R64_RM64", RSI, RDI)

    first = offset
    if bounds.start:
        first = instr.defs[0]
        e.put("LEA_R64_M", first, Memory(offset, bounds.start))
    e.arithmetic("CMP", first, size - (bounds.end - bounds.start))
    e.jump("A", e.out_of_line(partial(_report, e, bounds, gather)))


def check_range(e: Emitter, instr: Instr) -> None:
    (room,), (lower, address, size), upper = instr.defs, instr.uses, instr.aux

    def report() -> None:
        e.push(size)
        _gather(e, lower, address)
        e.pop(RDX)
        e.load_immediate(RCX, int(upper == abi.WRITE_UPPER))
        e.call_to_stop(entries.FAULT_ACCESS.name)

    fail, done = e.out_of_line(report), Label()
    e.put("TEST_RM64_R64", size, size)
    e.jump("E", done)
    e.put("TEST_RM64_R64", lower, lower)
    e.jump("E", fail)
    e.put("CMP_R64_RM64", address, lower)
    e.jump("B", fail)
    e.put("MOV_R64_RM64", room, Memory(lower, upper))
    e.put("SUB_R64_RM64", room, address)
    e.jump("B", fail)
    e.put("CMP_R64_RM64", room, size)
    e.jump("B", fail)
    e.place(done)


def check_call(e: Emitter, instr: Instr) -> None:
    (target,), (lower, address), shape = instr.defs, instr.uses, instr.aux

    def signature() -> None:
        e.put("MOV_R32_IMM32", RAX, 0)
        e.relocate_last_word("signature", shape)

    resolve = partial(e.cold_call, entries.RESOLVE_CALL.name, (lower, address, signature), target)
    mismatch, back = e.detour(resolve)
    e.move(target, address)
    e.put("TEST_RM64_R64", lower, lower)
    e.jump("E", mismatch)
    e.put("CMP_R64_RM64", address, lower)
    e.jump("NE", mismatch)
    e.put("CMP_RM64_IMM32", Memory(lower, abi.WRITE_UPPER), 0)
    e.relocate_last_word("signature", shape)
    e.jump("NE", mismatch)
    e.place(back)


def _gather(e: Emitter, lower: int, address: int) -> None:
    """Bring a failed check's lower to rdi and its address to rsi."""
    if (lower, address) == (RSI, RDI):
        e.put("XCHG_RM64_R64", RSI, RDI)
    elif lower == RSI:
        e.move(RDI, lower)
        e.move(RSI, address)
    else:
        e.move(RSI, address)
        e.move(RDI, lower)


def _report(e: Emitter, bounds: Check, gather: Callable[[], None]) -> None:
    """A merged check asks about each of its accesses in turn, so the first bad one is reported."""
    gather()
    *earlier, last = bounds.parts or [Part(bounds.start, bounds.end, bounds.writes, e.loc)]
    if earlier and e.depth % 16 == 0:
        e.push(RAX)
    for part in (*earlier, last):
        e.loc = part.loc
        e.load_immediate(RDX, part.end - part.start)
        e.load_immediate(RCX, int(part.writes))
        if part is last:
            if part.start:
                e.arithmetic("ADD", RSI, part.start)
            e.call_to_stop(entries.FAULT_ACCESS.name)
        else:
            e.load_immediate(RAX, part.start)
            e.transfer("CALL", RECHECK)
            e.site()


# Takes what `fault_access` does, with an offset to the address in rax. If the access is valid it
# returns, with rdi and rsi unchanged.
RECHECK = abi.RUNTIME_PREFIX + "recheck"
