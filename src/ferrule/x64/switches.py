"""Turns each SWITCH into a binary search whose leaves are comparisons or dense SWITCHes.

Afterwards every SWITCH can be a jump table: its operand is an int<64>, its cases ascend from
nearly 0, and no edge out of it has arguments that another edge to the same block lacks.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import cfg, ops
from ferrule.ir.builder import Builder
from ferrule.ir.module import Function
from ferrule.ir.types import I32, I64, VOID
from ferrule.ir.values import Block, Edge, Value

FEWEST_IN_TABLE: Final = 4
ENTRIES_PER_CASE: Final = 10  # a table may be this sparse

Case = tuple[int, Block]


def lower_switches(function: Function) -> None:
    switching = [block for block in function.blocks if block.insts[-1].op is ops.SWITCH]
    for block in switching:
        switch = block.insts.pop()
        builder = Builder(function, block)
        builder.loc = switch.loc
        default, *targets = _landing_blocks(builder, switch)
        cases = [case for case in zip(switch.aux, targets, strict=True) if case[1] is not default]
        builder.block = block
        value = switch.args[0]
        if value.type.size < 4:
            value = builder.emit(ops.ZEXT, I32, [value])
        _search(builder, value, _clusters(sorted(cases, key=lambda case: case[0])), default)
    if switching:
        cfg.put_in_order(function)


def _landing_blocks(builder: Builder, switch: Value) -> list[Block]:
    """For each exit a block without parameters, shared among equal exits."""
    made: dict[tuple[object, ...], Block] = {}
    landings = []
    for edge in switch.exits:
        key = (edge.target, *edge.args)
        if edge.args and key not in made:
            made[key] = builder.block = builder.function.add_block(edge.target.cold)
            builder.branch(edge.target, *edge.args)
        landings.append(made.get(key, edge.target))
    return landings


def _clusters(cases: list[Case]) -> list[list[Case]]:
    """Runs of cases that are dense enough for a table, and single cases."""
    runs: list[list[Case]] = []
    for case in cases:
        runs.append([case])
        while len(runs) > 1 and _is_dense(runs[-2], runs[-1]):
            last = runs.pop()
            runs[-1] += last
    clusters = []
    for run in runs:
        clusters += [run] if len(run) >= FEWEST_IN_TABLE else [[case] for case in run]
    return clusters


def _is_dense(low: list[Case], high: list[Case]) -> bool:
    return high[-1][0] - low[0][0] < ENTRIES_PER_CASE * (len(low) + len(high))


def _search(builder: Builder, value: Value, clusters: list[list[Case]], default: Block) -> None:
    function = builder.function
    pending = [(builder.block, clusters)]
    while pending:
        builder.block, clusters = pending.pop()
        cold = builder.block.cold
        if not clusters:
            builder.branch(default)
        elif len(clusters) > 3:
            middle = len(clusters) // 2
            low, high = function.add_block(cold), function.add_block(cold)
            below = builder.apply(ops.ULT, value, clusters[middle][0][0])
            builder.branch2(below, Edge(low, []), Edge(high, []))
            pending += [(low, clusters[:middle]), (high, clusters[middle:])]
        else:
            first, *rest = sorted(clusters, key=len, reverse=True)
            otherwise = function.add_block(cold) if rest else default
            _test(builder, value, first, otherwise)
            if rest:
                pending.append((otherwise, rest))


def _test(builder: Builder, value: Value, cases: list[Case], otherwise: Block) -> None:
    lowest, target = cases[0]
    if len(cases) == 1:
        builder.branch2(builder.apply(ops.EQ, value, lowest), Edge(target, []), Edge(otherwise, []))
        return
    bias = lowest if lowest > ENTRIES_PER_CASE else 0
    index = builder.apply(ops.ADD, value, -bias) if bias else value
    if index.type is not I64:
        index = builder.emit(ops.ZEXT, I64, [index])
    table = builder.emit(ops.SWITCH, VOID, [index], [number - bias for number, _ in cases])
    table.exits = [Edge(otherwise, []), *(Edge(target, []) for _, target in cases)]
