"""Shrink-wrapping: paths that return before any call run without a frame.

Before selection, such paths get return blocks of their own and are placed first, and the allocator
then cuts every range where they end. That is only encouragement. What has a frame is decided after
allocation, from what the instructions use, and once a path has made its frame it keeps it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Final, TypeVar

from ferrule.ir import cfg, ops, raw
from ferrule.ir.module import Function
from ferrule.ir.values import Block, Value
from ferrule.x64 import machine
from ferrule.x64.machine import Instr, MachineBlock
from ferrule.x64.registers import CALLEE_SAVED, RSP, THREAD, VIRTUAL

Node = TypeVar("Node")

LONGEST_COPIED: Final = 8  # instructions of a return block

_NEED_FRAME: Final = frozenset((raw.ENTER, raw.OPEN, raw.MEASURE, raw.POLL, raw.X87))
# A throw may unwind through a call, and expects the saved registers to be there.
_FRAMED_FORMS: Final = frozenset(
    (machine.CALL, machine.COLD_CALL, machine.POLL, machine.MEASURE, machine.FORGET)
)
_CHECKS: Final = frozenset((machine.CHECK, machine.CHECK_RANGE))


def _downstream(starts: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> set[Node]:
    pending = list(starts)
    found = set(pending)
    while pending:
        for successor in successors(pending.pop()):
            if successor not in found:
                found.add(successor)
                pending.append(successor)
    return found


def frameless_blocks(function: Function) -> set[Block]:
    """The blocks that no call precedes, if that is not all of them and one of them returns."""
    framed = _after_calls(function)
    early = {block for block in function.blocks if block not in framed}
    returns = any(block.insts[-1].op is ops.RET and not block.cold for block in early)
    return early if framed and returns else set()


def _after_calls(function: Function) -> set[Block]:
    starts = (b for b in function.blocks if any(inst.op in _NEED_FRAME for inst in b.insts))
    return _downstream(starts, lambda block: [edge.target for edge in block.insts[-1].exits])


def separate_returns(function: Function) -> None:
    if any(inst.op in _NEED_FRAME for inst in function.blocks[0].insts):
        return
    framed, count = _after_calls(function), len(function.blocks)
    for block in [block for block in function.blocks if block not in framed]:
        for edge in block.insts[-1].exits:
            target = edge.target
            is_short_return = target.insts[-1].op is ops.RET and len(target.insts) <= LONGEST_COPIED
            if (
                target in framed
                and is_short_return
                and not any(
                    i.results or i.op in _NEED_FRAME or i.op is raw.FRAME for i in target.insts
                )
            ):
                edge.target = function.add_block(block.cold)
                copies = dict(zip(target.params, edge.args, strict=True))
                edge.args = []
                for inst in target.insts:
                    args = [copies.get(arg, arg) for arg in inst.args]
                    copies[inst] = Value(inst.op, inst.type, args, inst.aux, inst.loc)
                    edge.target.insts.append(copies[inst])
    if len(function.blocks) > count:
        cfg.put_in_order(function)


def framed_blocks(blocks: list[MachineBlock]) -> set[MachineBlock]:
    if any(map(_uses_frame, blocks[0].instrs)):
        return set(blocks)
    starts = (block for block in blocks if any(map(_uses_frame, block.instrs)))
    return _downstream(starts, lambda block: block.successors)


def relies_on_no_safepoint(block: MachineBlock) -> bool:
    """Whether a check or an allocation may be under way at its end. The passes know of no
    safepoint there, so a late prologue must not be one."""
    return any(instr.form in _CHECKS or THREAD in instr.uses for instr in block.instrs)


def _uses_frame(instr: Instr) -> bool:
    if instr.form in _FRAMED_FORMS or (instr.address and instr.address.anchor is machine.LOCALS):
        return True
    return any(at >= VIRTUAL or at in CALLEE_SAVED or at == RSP for at in instr.defs + instr.uses)
