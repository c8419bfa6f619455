"""The machine code of checks that were measured before their loop; see `safety.hoisting`.

A room is two words of the frame: how many indices are valid, and, if it has no base, the address
that counts as index 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from ferrule import abi
from ferrule.ir.checks import Room
from ferrule.x64 import checks
from ferrule.x64.assembler import Label
from ferrule.x64.emitter import Emitter
from ferrule.x64.encoding import Memory
from ferrule.x64.machine import Instr
from ferrule.x64.registers import RAX, RDI, RSI, RSP


def _word(e: Emitter, room: Room, number: int) -> Memory:
    return Memory(RSP, e.rooms_start + 16 * room.number + 8 * number + e.depth - e.frame_depth)


def measure(e: Emitter, instr: Instr) -> None:
    _measure(e, instr.aux, instr.defs[0], *instr.uses)


def _measure(e: Emitter, room: Room, scratch: int, lower: int, base: int | None = None) -> None:
    done = Label()
    start, end = (edge + (room.bias << room.shift) for edge in (room.start, room.end))
    forget(e, (room,))
    e.put("TEST_RM64_R64", lower, lower)
    e.jump("E", done)
    lowest = lower
    if start:
        lowest = scratch
        e.put("LEA_R64_M", lowest, Memory(lower, -start))
    if base is None:
        e.put("MOV_RM64_R64", _word(e, room, 1), lowest)
    else:
        e.put("CMP_R64_RM64", base, lowest)
        e.jump("L", done)
    e.put(
        "MOV_R64_RM64", scratch, Memory(lower, abi.WRITE_UPPER if room.writes else abi.READ_UPPER)
    )
    e.put("SUB_R64_RM64", scratch, lower if base is None else base)
    if overhang := end - (start if base is None else 0) - (1 << room.shift):
        e.arithmetic("SUB", scratch, overhang)
    e.jump("L", done)
    if room.shift:
        e.put("SHR_RM64_IMM8", scratch, room.shift)
    e.put("MOV_RM64_R64", _word(e, room, 0), scratch)
    e.place(done)


def forget(e: Emitter, rooms: Sequence[Room]) -> None:
    for room in rooms:
        e.put("MOV_RM64_IMM32", _word(e, room, 0), 0)


def check_index(e: Emitter, instr: Instr) -> None:
    """The index comes first among the uses, and is left out if it is 0."""
    room, _, has_index = instr.aux
    in_full, back = e.detour(partial(_check_in_full, e, instr))
    if not has_index:
        e.arithmetic("CMP", _word(e, room, 0), 0)
        e.jump("E", in_full)
    else:
        index = instr.uses[0]
        if room.bias:
            e.put("LEA_R64_M", instr.defs[0], Memory(index, -room.bias))
            index = instr.defs[0]
        elif instr.defs:
            e.move(instr.defs[0], index)
            index = instr.defs[0]
            e.put("SUB_R64_RM64", index, _word(e, room, 1))
        e.put("CMP_R64_RM64", index, _word(e, room, 0))
        e.jump("AE", in_full)
    e.place(back)


def _check_in_full(e: Emitter, instr: Instr) -> None:
    """Measure again too, in case the room was forgotten."""
    room, bounds, has_index = instr.aux
    borrowed = (RAX, RDI, RSI)
    for register in borrowed:
        e.push(register)

    def fetch(register: int, location: int) -> None:
        if location in borrowed:
            e.put("MOV_R64_RM64", register, Memory(RSP, 8 * borrowed[::-1].index(location)))
        else:
            e.move(register, location)

    lower, *base = instr.uses[has_index:]
    fetch(RDI, lower)
    fetch(RSI, base[0] if base else instr.uses[0])
    _measure(e, room, RAX, RDI, RSI if base else None)
    if base and has_index:
        fetch(RAX, instr.uses[0])
        e.put("LEA_R64_M", RSI, Memory(RSI, 0, RAX, 1 << room.shift))
    checks.look_again(e, bounds, RDI, RSI)
    for register in reversed(borrowed):
        e.pop(register)
