"""Leaves SSA: each block parameter becomes a numbered pair of PREPHIs and a PHI.

A PREPHI writes its pair's slot on the way into the block, and the PHI reads that slot. Nothing else
touches the slot, and it is not the PHI's result, so the writes of one edge cannot disturb each
other (the swap problem) or a result that is still in use (the lost copy). Selection turns each half
into one copy, and coalescing removes most of them.

An edge with arguments that leaves a block with several exits gets a block of its own, so that the
slot and the parameter's old value are not both live on the other paths.
"""

from __future__ import annotations

from ferrule.errors import InternalError
from ferrule.ir import cfg, ops, raw
from ferrule.ir.module import Function
from ferrule.ir.types import VOID
from ferrule.ir.values import Block, Edge, Value


def lower_parameters(function: Function) -> None:
    first_pair: dict[Block, int] = {}
    count = 0
    for block in function.blocks[1:]:
        if block.params:
            first_pair[block] = count
            for param in block.params:
                param.op, param.aux = raw.PHI, count
                count += 1
            block.insts[:0], block.params = block.params, []
    original = list(function.blocks)
    for block in original:
        last = block.insts[-1]
        for edge in last.exits:
            # A call's results arrive in its normal successor, which so must be its own.
            if not edge.args and last.op is not raw.ENTER:
                continue
            target, source = edge.target, block
            if last.op is not ops.BRANCH:
                edge.target = source = function.add_block(block.cold or target.cold)
                source.insts.append(Value(ops.BRANCH, VOID, [], None, last.loc))
                source.insts[0].exits = [Edge(target, [])]
            pairs = sorted(enumerate(edge.args, first_pair.get(target, 0)), key=_simplicity)
            source.insts[-1:-1] = [Value(raw.PREPHI, VOID, [arg], n, last.loc) for n, arg in pairs]
            edge.args = []
    if len(function.blocks) > len(original):
        cfg.put_in_order(function)


def _simplicity(pair: tuple[int, Value]) -> int:
    """Steps and copies go last: the trees that move into the others may need the old values."""
    arg = pair[1]
    return 2 if not arg.args else int(arg.op is ops.ADD and arg.args[1].op is ops.CONST)


def verify_pairs(function: Function) -> None:
    """Every way into a PHI's block must write its slot exactly once."""
    written = [[i.aux for i in block.insts if i.op is raw.PREPHI] for block in function.blocks]
    for block, sources in zip(function.blocks, cfg.predecessors(function), strict=True):
        pairs = [inst.aux for inst in block.insts if inst.op is raw.PHI]
        for source in sources:
            if sorted(written[source]) != pairs:
                raise InternalError(
                    f"{function.name}: block {block.id} has the PHIs {pairs},"
                    f" but block {source} has the PREPHIs {written[source]}"
                )
