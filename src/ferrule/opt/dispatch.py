"""Let a computed goto through a constant table switch on the index, not on the label loaded.

An index outside the table goes to a block that makes the load after all, and so faults as it would
have. Nothing with an effect may stand between a load and the switch.
"""

from __future__ import annotations

from collections import Counter
from typing import Final

from ferrule.ir import ops
from ferrule.ir.builder import Builder
from ferrule.ir.cfg import put_in_order
from ferrule.ir.module import Function, Global
from ferrule.ir.types import I64, PTR, VOID
from ferrule.ir.values import PLAIN, Block, Edge, Value
from ferrule.opt.bits import possible_bits
from ferrule.opt.constants import has_constant
from ferrule.opt.flow import Arrival, arrivals_of
from ferrule.opt.objects import constant_table

_LONGEST_TABLE: Final = 1024


def switch_on_indices(function: Function) -> bool:
    dispatchers = [block for block in function.blocks if _label_of(block) is not None]
    if not dispatchers:
        return False
    uses: Counter[Value] = Counter()
    arrivals = arrivals_of(function)
    for block in function.blocks:
        for inst in block.insts:
            uses.update(inst.args)
        for edge in inst.exits:
            uses.update(edge.args)
    changed = [_rewrite(function, block, arrivals[block.id], uses) for block in dispatchers]
    put_in_order(function)
    return any(changed)


def _label_of(block: Block) -> Value | None:
    switch = block.insts[-1]
    if switch.op is not ops.SWITCH or switch.args[0].op is not ops.ADDRESS:
        return None
    label = switch.args[0].args[0]
    return label if label in block.params and block.insts[:-1] == switch.args else None


def _rewrite(
    function: Function, block: Block, arrivals: list[Arrival], uses: Counter[Value]
) -> bool:
    address, switch = block.insts
    position = block.params.index(address.args[0])
    loads = [edge.args[position] for _, edge in arrivals]
    if any(uses[value] != 1 for value in (address, *address.args, *loads)):
        return False
    if not all(_ends_with(source, load) for (source, _), load in zip(arrivals, loads, strict=True)):
        return False
    tables = {_indexed_table(load.args[0]) for load in loads}
    table = tables.pop()
    if tables or table is None or table.pointers or table.size > 8 * _LONGEST_TABLE:
        return False
    for (source, edge), load in zip(arrivals, loads, strict=True):
        source.insts.remove(load)
        edge.args[position] = load.args[0].args[1].args[0]
    index = block.params[position] = Value(ops.PARAM, I64, [])
    default, *edges = switch.exits
    by_label = dict(zip(switch.aux, edges, strict=True))
    data = table.data or b""
    labels = [int.from_bytes(data[at : at + 8], "little") for at in range(0, table.size - 7, 8)]
    chosen = [by_label.get(label, default) for label in labels]
    switch.args, switch.aux = [index], tuple(range(len(labels)))
    switch.exits = [Edge(_beyond(function, table, index, loads[0]), [])]
    switch.exits += [Edge(edge.target, list(edge.args)) for edge in chosen]
    block.insts = [switch]
    return True


def _ends_with(block: Block, load: Value) -> bool:
    """Whether `load` is the last thing with an effect in `block`, which then only jumps."""
    *body, last = block.insts
    effects = [inst for inst in body if inst.op.effects]
    is_plain_load = load.op is ops.LOAD and load.aux.is_plain
    return is_plain_load and last.op is ops.BRANCH and effects[-1:] == [load]


def _indexed_table(pointer: Value) -> Global | None:
    """The constant table of which `pointer` is an element, with no wrapping round."""
    if pointer.op is not ops.PTRADD or not has_constant(pointer.args[1], ops.SHL):
        return None
    index, shift = pointer.args[1].args
    is_bounded = index.op is ops.SEXT or not possible_bits(index) >> 60
    return constant_table(pointer.args[0]) if shift.aux == 3 and is_bounded else None


def _beyond(function: Function, table: Global, index: Value, load: Value) -> Block:
    builder = Builder(function, function.add_block(cold=True))
    builder.loc = load.loc
    pointer = builder.apply(ops.PTRADD, table.value, builder.apply(ops.SHL, index, 3))
    builder.emit(ops.LOAD, PTR, [pointer], PLAIN)
    builder.emit(ops.FAULT, VOID, [], "unreachable")
    return builder.block
