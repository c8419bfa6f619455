"""The machine code that prepares a stack object, and that watches a copy for stored pointers."""

from __future__ import annotations

from functools import partial
from typing import Final

from ferrule import abi
from ferrule.ir import entries
from ferrule.ir.types import round_up
from ferrule.x64.assembler import Label
from ferrule.x64.emitter import Emitter
from ferrule.x64.encoding import Memory, repeated_store
from ferrule.x64.machine import Instr
from ferrule.x64.registers import RAX, RCX, RDI, RSP, SCRATCH

LARGEST_UNROLLED: Final = 128
SMALLEST_REPEATED: Final = 1024  # from here `rep stosb` is faster. It needs rax, rcx and rdi.


def open_object(e: Emitter, instr: Instr) -> None:
    scratch, size = instr.defs[0], instr.aux
    assert instr.address is not None
    lower, padded = e.memory(instr.address, ()).disp, round_up(size, 16)
    e.put("LEA_R64_M", scratch, Memory(RSP, lower + size))
    e.put("MOV_RM64_R64", Memory(RSP, lower + abi.READ_UPPER), scratch)
    e.put("MOV_RM64_R64", Memory(RSP, lower + abi.WRITE_UPPER), scratch)
    if size >= SMALLEST_REPEATED:
        _clear_by_string(e, lower, padded)
        return
    e.put("XORPS_XMM_XMMM128", SCRATCH, SCRATCH)

    def clear(chunk: Memory) -> None:
        e.put("MOVUPS_XMMM128_XMM", chunk, SCRATCH)
        if size >= 8:
            e.put("MOVUPS_XMMM128_XMM", chunk._replace(shadow=True), SCRATCH)

    looped = 0 if padded <= LARGEST_UNROLLED else padded & -64
    for offset in range(looped, padded, 16):
        clear(Memory(RSP, lower + offset))
    if looped:
        again = Label()
        e.load_immediate(scratch, -looped)
        e.place(again)
        for offset in range(0, 64, 16):
            clear(Memory(RSP, lower + looped + offset, scratch))
        e.arithmetic("ADD", scratch, 64)
        e.jump("NE", again)


def _clear_by_string(e: Emitter, lower: int, size: int) -> None:
    """A string instruction takes no segment, so the shadow's offset is spelled out."""
    e.load_immediate(RAX, 0)
    for distance in (0, abi.SHADOW_OFFSET):
        e.load_immediate(RDI, distance + lower)
        e.put("ADD_R64_RM64", RDI, RSP)
        e.load_immediate(RCX, size)
        e.text += repeated_store()


def copy_lowers(e: Emitter, instr: Instr) -> None:
    """Most bytes hold no pointers, and then the destination's shadow is not even touched."""
    (word,), (destination, source), (size, to, of) = instr.defs, instr.uses, instr.aux
    arguments = (
        partial(e.put, "LEA_R64_M", RAX, Memory(destination, to)),
        partial(e.put, "LEA_R64_M", RAX, Memory(source, of)),
        partial(e.load_immediate, RAX, size),
    )
    found, back = e.detour(partial(e.cold_call, entries.COPY_SHADOW.name, arguments))
    e.put("LEA_R64_M", word, Memory(source, of))
    e.arithmetic("AND", word, -8)
    for offset in range(0, round_up(size, 8), 8):  # each slot where a whole pointer could start
        e.arithmetic("CMP", Memory(word, offset, shadow=True), 0)
        e.jump("NE", found)
    e.place(back)
