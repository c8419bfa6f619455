"""The final order of blocks: each followed by its likeliest successor, and cold ones last."""

from __future__ import annotations

from typing import Final

from ferrule.x64 import machine
from ferrule.x64.machine import MachineBlock, MachineFunction

LONGEST_DUPLICATE: Final = 16  # instructions of a dispatch block


def lay_out(function: MachineFunction) -> list[MachineBlock]:
    """Runs after allocation, when blocks that held only copies have become empty."""
    blocks = function.blocks
    for index, block in enumerate(blocks):
        block.id = index
        block.instrs = [
            i for i in block.instrs if i.form is not machine.COPY or i.defs[0] != i.uses[0]
        ]
    for block in reversed(blocks):
        block.successors = [_past_empty(successor) for successor in block.successors]
    for block in blocks:
        _thread_dispatch(block)
    reachable = _reachable(blocks[0])
    blocks = [block for block in blocks if block in reachable]
    # Edges become fall-throughs heaviest first, as in Pettis and Hansen's algorithm.
    edges = [
        (weight, block, successor)
        for block in blocks
        if block.instrs[-1].form is not machine.SWITCH
        for successor, weight in zip(block.successors, block.weights, strict=True)
        if block.cold == successor.cold and _may_follow(block, successor)
    ]
    edges.sort(key=lambda edge: -edge[0])
    following: dict[MachineBlock, MachineBlock] = {}
    followers = set()
    other_end = {block: block for block in blocks}  # of the chain that a block starts or ends
    for _, block, successor in edges:
        if (
            block not in following
            and successor not in followers
            and other_end[block] is not successor
        ):
            following[block] = successor
            followers.add(successor)
            head, tail = other_end[block], other_end[successor]
            other_end[head], other_end[tail] = tail, head
    order = []
    for head in sorted((b for b in blocks if b not in followers), key=lambda block: block.cold):
        order.append(head)
        while order[-1] in following:
            order.append(following[order[-1]])
    return order


def _may_follow(block: MachineBlock, successor: MachineBlock) -> bool:
    """A loop is turned to end with its test, unless it already ends with one."""
    return successor.id > block.id or block.instrs[-1].form is machine.JUMP


def _past_empty(block: MachineBlock) -> MachineBlock:
    for _ in range(8):  # an empty endless loop has no end
        if len(block.instrs) > 1 or block.instrs[0].form is not machine.JUMP:
            break
        block = block.successors[0]
    return block


def _thread_dispatch(block: MachineBlock) -> None:
    """Give a jump back to a short dispatch its own copy of that, and so its own prediction."""
    if block.instrs[-1].form is machine.JUMP and not block.cold:
        target = block.successors[0]
        if target.instrs[-1].form is machine.SWITCH and len(target.instrs) <= LONGEST_DUPLICATE:
            block.instrs[-1:] = target.instrs
            block.successors, block.weights = target.successors, target.weights


def _reachable(entry: MachineBlock) -> set[MachineBlock]:
    found, pending = {entry}, [entry]
    while pending:
        for successor in pending.pop().successors:
            if successor not in found:
                found.add(successor)
                pending.append(successor)
    return found
