"""Copy blocks, for the passes that duplicate code."""

from __future__ import annotations

from collections.abc import Sequence

from ferrule.ir import ops
from ferrule.ir.module import Function
from ferrule.ir.values import Block, Edge, Value


def copy_blocks(function: Function, blocks: Sequence[Block]) -> list[Block]:
    """Add a copy of `blocks`, which are in order, to `function`.

    Values and edges within them lead to the copies, and the rest stay as they are.
    """
    twins = {block: function.add_block(block.cold) for block in blocks}
    values: dict[Value, Value] = {}
    lookup = values.get
    for block, twin in twins.items():
        for param in block.params:
            values[param] = twin.add_param(param.type)
        for inst in block.insts:
            args = [lookup(arg, arg) for arg in inst.args]
            copy = values[inst] = Value(inst.op, inst.type, args, inst.aux, inst.loc)
            if inst.results:
                copy.results = [Value(ops.RESULT, result.type, []) for result in inst.results]
                values.update(zip(inst.results, copy.results, strict=True))
            twin.insts.append(copy)
        copy.exits = [
            Edge(twins.get(edge.target, edge.target), [lookup(arg, arg) for arg in edge.args])
            for edge in inst.exits
        ]
    return list(twins.values())
