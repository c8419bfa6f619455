"""Copy blocks, for the passes that duplicate code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from ferrule.ir import ops, raw
from ferrule.ir.cfg import put_in_order
from ferrule.ir.module import Function
from ferrule.ir.opcode import ENDS
from ferrule.ir.types import VOID, Type
from ferrule.ir.values import Block, Edge, Value
from ferrule.opt import ssa
from ferrule.opt.constants import has_constant

# These become part of another instruction, or of the layout.
_FREE: Final = frozenset(
    (ops.BRANCH, ops.BRANCH2, ops.RET, ops.PTRADD, ops.ADDRESS, ops.TRUNC, ops.ZEXT, ops.FAULT)
)
# Each of these is a place in the frame, or one that a client can name.
_UNIQUE: Final = frozenset(
    (ops.LOCAL, raw.FRAME, ops.EXCEPTION, ops.TRAP, ops.WATCHPOINT, ops.SWAPSTACK)
)


def size_of(blocks: Sequence[Block]) -> int:
    """Roughly, in machine instructions. Nothing is wholly free, so copying always adds up."""
    insts = [inst for block in blocks for inst in block.insts]
    size = sum(len(i.exits) if i.op is ops.SWITCH else 1 for i in insts if i.op not in _FREE)
    return max(size, len(insts) // 4)


def has_keep_alives(call: Value) -> bool:
    return bool(len(call.args) > call.aux.signature.count + 1)


def can_copy(blocks: Sequence[Block]) -> bool:
    """Whether a function may hold these blocks twice."""
    for block in blocks:
        if not block.insts[-1].op.effects & ENDS:
            return False  # its normal successor could not be shared
        for inst in block.insts:
            if inst.op in _UNIQUE or (inst.op.form == "call" and has_keep_alives(inst)):
                return False
    return True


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


class Duplication:
    """While this is open, an edge into one of `regions` may be sent to a copy of it instead.

    Regions are disjoint, and entered only at their first block. A value that is used outside its
    region travels in a variable meanwhile, so each use gets it from whichever copy ran.
    """

    def __init__(self, function: Function, regions: Sequence[Sequence[Block]]) -> None:
        self._function = function
        self._regions = {block: region[0] for region in regions for block in region}
        self._homes: dict[Value, Block] = {}
        self._displaced: dict[Value, Value] = {}  # each pointer plus a constant, and that pointer
        self._variables: dict[Value, int] = {}
        self._types: list[Type] = []

    def __enter__(self) -> Duplication:
        for block, first in self._regions.items():
            self._homes.update(dict.fromkeys(block.params, first))
            for inst in block.insts:
                self._homes.update(dict.fromkeys(inst.results or (inst,), first))
                if has_constant(inst, ops.PTRADD) and not has_constant(inst.args[0], ops.PTRADD):
                    self._displaced[inst] = inst.args[0]
        for block in self._function.blocks:
            self._fetch_operands(block)
        if self._variables:
            for block in self._regions:
                self._assign_values(block)
        return self

    def __exit__(self, *_: object) -> None:
        put_in_order(self._function)
        if self._variables:
            ssa.construct(self._function, self._types)

    def copy(self, region: Sequence[Block]) -> list[Block]:
        return copy_blocks(self._function, region)

    def _fetch_operands(self, block: Block) -> None:
        homes = self._homes.keys()
        here = self._regions.get(block)
        *body, last = block.insts
        insts = block.insts = []
        for inst in body:
            if not homes.isdisjoint(inst.args):
                inst.args = [self._fetched(value, here, insts) for value in inst.args]
            insts.append(inst)
        for operands in (last.args, *[edge.args for edge in last.exits]):
            if not homes.isdisjoint(operands):
                operands[:] = [self._fetched(value, here, insts) for value in operands]
        insts.append(last)

    def _fetched(self, value: Value, here: Block | None, insts: list[Value]) -> Value:
        if self._homes.get(value, here) is here:
            return value
        if value in self._displaced:
            # Made again, since a parameter would hide the offset from checks and address modes.
            args = [self._fetched(self._displaced[value], here, insts), value.args[1]]
            insts.append(Value(ops.PTRADD, value.type, args, None, value.loc))
            return insts[-1]
        if value not in self._variables:
            self._variables[value] = len(self._types)
            self._types.append(value.type)
        insts.append(ssa.fetch(self._variables[value], value.type))
        return insts[-1]

    def _assign_values(self, block: Block) -> None:
        defined = list(block.params)
        for inst in block.insts:
            defined += inst.results if inst.type is VOID else (inst,)
        variables = self._variables
        block.insts[-1:-1] = [ssa.assign(variables[v], v) for v in defined if v in variables]
