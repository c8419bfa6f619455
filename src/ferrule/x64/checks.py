"""The machine code of checks, and the reuse of a loaded upper.

Lowers and uppers are below 2**47 and a check's offsets are small, so `lower - start` and
`upper - end` cannot wrap as signed numbers: comparing the address with them, signed, is exact for
every 64-bit address. Once the low test has passed, `address + end` cannot wrap either, which allows
the shorter high test.

The tests in line may be stricter than they have to be, since a failure is looked at again out of
line: the low test leaves out a positive `start`, as a pointer to a field nearly always points into
its object itself. tests/x64/test_check_proofs.py proves each shape from its emitted bytes.
"""

from __future__ import annotations

from functools import lru_cache, partial

from ferrule import abi
from ferrule.ir import entries
from ferrule.ir.checks import HIGH, LOW, NULL, Check
from ferrule.x64 import machine
from ferrule.x64.assembler import Label
from ferrule.x64.emitter import Emitter
from ferrule.x64.encoding import Memory, encode
from ferrule.x64.machine import Instr
from ferrule.x64.registers import RAX, RCX, RDI, RDX, RSI, VIRTUAL

# Takes a lower, an address, an offset from that, and twice the size plus whether it writes, pushed
# in that order. It faults, or pops the last two and returns with every register unchanged.
RECHECK = abi.RUNTIME_PREFIX + "recheck"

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
    loaded, e.loaded_upper = e.loaded_upper if reuses and tests & HIGH else None, None
    doubt, passed = e.detour(partial(look_again, e, bounds, lower, address))
    if loaded is not None:  # first, while the scratch register may still hold it
        register, distance = loaded
        if distance != end or (keeps and register != scratch):
            e.put("LEA_R64_M", scratch, Memory(register, distance - end))
            register = scratch
        e.put("CMP_R64_RM64", address, register)
        e.jump("G", doubt)
        e.loaded_upper = None if tests & LOW and start < 0 else (register, end)
    if tests & NULL:
        if lower < VIRTUAL:
            e.put("TEST_RM64_R64", lower, lower)
        else:
            e.arithmetic("CMP", e.located(lower), 0)
        e.jump("E", doubt)
    if tests & LOW:
        _test_low(e, scratch, lower, address, start if keeps and not loaded else min(start, 0))
        e.jump("L", doubt)
    if tests & HIGH and loaded is None:
        upper = abi.WRITE_UPPER if writes else abi.READ_UPPER
        e.jump(_test_high(e, scratch, lower, address, end, upper, keeps), doubt)
    e.place(passed)


def _test_low(e: Emitter, scratch: int, lower: int, address: int, start: int) -> None:
    if start and lower < VIRTUAL:
        e.put("LEA_R64_M", scratch, Memory(lower, -start))
    elif start:
        e.move(scratch, lower)
        e.arithmetic("SUB", scratch, start)
    e.put("CMP_R64_RM64", address, scratch if start else e.located(lower))


def _test_high(
    e: Emitter, scratch: int, lower: int, address: int, end: int, upper: int, keeps: bool
) -> str:
    """Returns the condition for failure."""
    if lower >= VIRTUAL:
        e.move(scratch, lower)
        lower = scratch
    if end in (0, 1) and not keeps:
        e.put("CMP_R64_RM64", address, Memory(lower, upper))
        return "GE" if end else "G"
    if lower != scratch and not keeps:
        e.put("LEA_R64_M", scratch, Memory(address, end))
        e.put("CMP_R64_RM64", scratch, Memory(lower, upper))
        return "A"
    e.put("MOV_R64_RM64", scratch, Memory(lower, upper))
    e.arithmetic("SUB", scratch, end)
    e.put("CMP_R64_RM64", address, scratch)
    e.loaded_upper = scratch, end
    return "G"


def look_again(e: Emitter, bounds: Check, lower: int, address: int) -> None:
    """Fault at the first of a check's accesses that is invalid. If none is, change nothing."""
    depth = e.depth
    for location in (lower, lower, address)[depth % 16 // 8 :]:  # an extra one aligns the stack
        e.put("PUSH_RM64" if location >= VIRTUAL else "PUSH_R64", e.located(location))
        e.depth += 8
    pushed = e.depth - depth
    e.set_depth(e.depth + 16)
    for start, end, writes, loc in bounds.parts or [(*bounds[:3], e.loc)]:
        e.loc = loc
        e.text += _pushing(start, 2 * (end - start) + writes)
        e.transfer("CALL", RECHECK)
        e.site()
    e.depth = depth + pushed
    e.grow(-pushed)


@lru_cache(maxsize=1024)
def _pushing(*numbers: int) -> bytes:
    return b"".join(encode(f"PUSHQ_IMM{8 if -128 <= n < 128 else 32}", n) for n in numbers)


def check_offset(e: Emitter, instr: Instr) -> None:
    (offset,), (bounds, size), place = instr.uses, instr.aux, instr.address
    assert place is not None

    def report() -> None:
        e.move(RSI, offset)
        e.put_at("LEA_R64_M", (RDI, e.memory(place, ())), place)
        e.put("ADD_R64_RM64", RSI, RDI)
        look_again(e, bounds, RDI, RSI)
        e.put("UD2")

    first = offset
    if bounds.start:
        first = instr.defs[0]
        e.put("LEA_R64_M", first, Memory(offset, bounds.start))
    e.arithmetic("CMP", first, size - (bounds.end - bounds.start))
    e.jump("A", e.out_of_line(report))


def check_range(e: Emitter, instr: Instr) -> None:
    (room,), (lower, address, size), upper = instr.defs, instr.uses, instr.aux

    def report() -> None:
        for register in (size, address, lower):
            e.push(register)
        for register in (RDI, RSI, RDX):
            e.pop(register)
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
