"""Shares the two parts of a check that depend only on its object.

A pointer's *lower root* is its CAP value: splitting pointers has already followed all arithmetic
back to it. A lower never changes, so once a check of it has passed, the null test of every check
that it dominates is dead. Level "block" uses that within a block, and "null" everywhere.

An upper does change, when its object is freed. At level "upper" a check that directly follows
another of the same object, with only transparent instructions between, is marked to reuse the upper
which that one loaded. The mark is a placeholder: `x64.checks` honours it only if the register still
holds the upper, and otherwise loads it again.

Every check stays where it was. Assumes no call of setjmp, which returns by an edge that the graph
lacks.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import cfg, entries, ops, raw
from ferrule.ir.checks import HIGH, NULL
from ferrule.ir.module import Function
from ferrule.ir.values import Block, Value

LEVELS: Final = ("none", "block", "null", "upper", "full")
LARGEST_REUSED: Final = 16

_ACCESSES = (raw.READ, raw.WRITE, raw.READ_LOWER, raw.WRITE_LOWER)


def share_checks(function: Function, level: str) -> None:
    if level == "none":
        return
    tree = cfg.DominatorTree(cfg.predecessors(function))
    # In preorder, a test that does not dominate this block dominates no later one either.
    tested_in: dict[Value, int] = {}
    for index in tree.preorder:
        block = function.blocks[index]
        for inst in block.insts:
            if inst.op is not raw.CHECK and inst.op is not raw.CHECK_INDEX:
                continue
            where = tested_in.get(inst.args[0])
            if where == index or (
                where is not None and level != "block" and tree.dominates(where, index)
            ):
                if inst.op is raw.CHECK:
                    inst.aux = inst.aux._replace(tests=inst.aux.tests & ~NULL)
            else:
                tested_in[inst.args[0]] = index
        if level in ("upper", "full"):
            _share_uppers(block)


def _share_uppers(block: Block) -> None:
    previous: Value | None = None
    for inst in block.insts:
        if inst.op is raw.CHECK:
            bounds = inst.aux
            if not bounds.tests & HIGH or bounds.end - bounds.start > LARGEST_REUSED:
                previous = None
                continue
            if (
                previous
                and previous.args[0] is inst.args[0]
                and previous.aux.writes == bounds.writes
            ):
                previous.aux = previous.aux._replace(keeps_upper=True)
                inst.aux = bounds._replace(reuses_upper=True)
            previous = inst
        elif inst.op.effects and not (inst.op in _ACCESSES and inst.aux.is_plain):
            previous = None


def calls_setjmp(function: Function) -> bool:
    return any(
        inst.op is raw.ENTER
        and inst.args[0].op is ops.SYMBOL
        and inst.args[0].aux is entries.SAVE_CONTEXT
        for block in function.blocks
        for inst in block.insts
    )
