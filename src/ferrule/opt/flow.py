"""Straighten the control-flow graph: bypass blocks that only jump, and merge chains of blocks."""

from __future__ import annotations

from ferrule.ir import ops
from ferrule.ir.cfg import predecessors, put_in_order, redirect_operands
from ferrule.ir.module import Function
from ferrule.ir.opcode import ENDS
from ferrule.ir.values import Block, Edge, current
from ferrule.opt.constants import same
from ferrule.opt.exits import jump

Arrival = tuple[Block, Edge]


def straighten(function: Function) -> bool:
    """Returns whether a branch went because both its ways had become the same."""
    if len(function.blocks) == 1:
        return False
    if _bypass_empty_blocks(function):
        put_in_order(function)
    collapsed = False
    for block in function.blocks:
        last = block.insts[-1]
        if last.op is ops.BRANCH2 and is_same_edge(*last.exits):
            block.insts[-1] = jump(last.exits[0], last)
            collapsed = True
    _merge_chains(function)
    return collapsed


def arrivals_of(function: Function) -> list[list[Arrival]]:
    """For each block, the edges into it, each with its source, in order."""
    arrivals: list[list[Arrival]] = [[] for _ in function.blocks]
    for block in function.blocks:
        for edge in block.insts[-1].exits:
            arrivals[edge.target.id].append((block, edge))
    return arrivals


def is_same_edge(one: Edge, other: Edge) -> bool:
    return one.target is other.target and all(map(same, one.args, other.args))


def _bypass_empty_blocks(function: Function) -> bool:
    blocks = function.blocks
    forward_entries = [0] * len(blocks)
    for block in blocks:
        for edge in block.insts[-1].exits:
            if edge.target.id > block.id:
                forward_entries[edge.target.id] += 1
    is_empty = [_is_only_a_jump(block, forward_entries) for block in blocks]
    changed = False
    for block in reversed(blocks):
        last = block.insts[-1]
        # An instruction's normal exit keeps its own block.
        for edge in last.exits if last.op.effects & ENDS else last.exits[1:]:
            middle = edge.target
            if not is_empty[middle.id] or middle is block:
                continue
            onward = middle.insts[0].exits[0]
            if onward.args and last.op is ops.SWITCH:
                continue  # each case would need its own copy of the arguments
            if middle.cold and not (block.cold or onward.target.cold or last.op is ops.BRANCH):
                continue  # the block is all that says this edge is rare
            _extend(edge, onward)
            changed = True
    return changed


def _is_only_a_jump(block: Block, forward_entries: list[int]) -> bool:
    """Its parameters must have no uses elsewhere, which is so when it dominates nothing."""
    if block.insts[0].op is not ops.BRANCH:
        return False
    target = block.insts[0].exits[0].target
    if target is block:
        return False
    return not block.params or target.id < block.id or forward_entries[target.id] > 1


def _extend(edge: Edge, onward: Edge) -> None:
    passed = dict(zip(edge.target.params, edge.args, strict=True))
    edge.target = onward.target
    edge.args = [passed.get(arg, arg) for arg in onward.args]


def _merge_chains(function: Function) -> None:
    sources = predecessors(function)
    forwarded = False
    for block in function.blocks:
        insts = block.insts
        while insts and insts[-1].op is ops.BRANCH:
            edge = insts[-1].exits[0]
            follower = edge.target
            if len(sources[follower.id]) > 1:
                break
            for param, arg in zip(follower.params, edge.args, strict=True):
                param.forward = current(arg)
                forwarded = True
            insts[-1:] = follower.insts
            follower.insts = []
    function.blocks = [block for block in function.blocks if block.insts]
    for index, block in enumerate(function.blocks):
        block.id = index
    if forwarded:
        redirect_operands(function)
