"""Removes the reloads and spills whose result nothing reads.

Splitting reloads a value where a hole in its register ends, even if the next thing on the way is
another hole. Liveness is a bit for each location.
"""

from __future__ import annotations

from ferrule.x64 import machine
from ferrule.x64.machine import MachineBlock, MachineFunction


def remove_dead_moves(function: MachineFunction) -> None:
    blocks = function.blocks
    live_in: dict[MachineBlock, int] = {}
    written: dict[MachineBlock, int] = {}
    for block in blocks:
        read = defined = 0
        for instr in reversed(block.instrs):
            if instr.form is machine.COPY and instr.defs == instr.uses:
                continue
            for location in instr.defs:
                defined |= 1 << location
                read &= ~(1 << location)
            for location in instr.uses:
                read |= 1 << location
        live_in[block], written[block] = read, defined
    live_out = dict.fromkeys(blocks, 0)
    pending = dict.fromkeys(blocks)
    while pending:
        block = pending.popitem()[0]
        for source in block.sources:
            if fresh := live_in[block] & ~live_out[source]:
                live_out[source] |= fresh
                live_in[source] |= fresh & ~written[source]
                pending[source] = None
    for block in blocks:
        live, kept = live_out[block], []
        for instr in reversed(block.instrs):
            if instr.form is machine.COPY and not live >> instr.defs[0] & 1:
                if instr.defs == instr.uses:  # no move at all, but the checker follows it
                    kept.append(instr)
                continue
            kept.append(instr)
            for location in instr.defs:
                live &= ~(1 << location)
            for location in instr.uses:
                live |= 1 << location
        block.instrs = kept[::-1]
