"""Puts a safepoint on every cycle, so that no thread can keep the others, or Ctrl-C, waiting.

In reverse postorder every cycle has an edge that does not lead forward. Recursion meets the
safepoint in each prologue.
"""

from __future__ import annotations

from ferrule.ir import cfg, raw
from ferrule.ir.module import Function, Module
from ferrule.ir.types import VOID
from ferrule.ir.values import Value


def account_for_safepoints(module: Module) -> None:
    """At a safepoint a signal handler or another thread may free, so summaries must say so."""
    for function in module.functions:
        if not function.system and not function.summary.frees and _has_safepoint(function):
            function.summary = function.summary._replace(frees=True)


def _has_safepoint(function: Function) -> bool:
    return any(
        inst.op.form == "call" or any(edge.target.id <= block.id for edge in inst.exits)
        for block in function.blocks
        for inst in block.insts
    )


def insert_polls(function: Function) -> None:
    blocks = function.blocks
    backwards = [
        (edge.target.id, block.id)
        for block in blocks
        for edge in block.insts[-1].exits
        if edge.target.id <= block.id
    ]
    if function.system or not backwards:
        return
    parent = cfg.DominatorTree(cfg.predecessors(function)).parent
    polled = set()
    for target, source in sorted(backwards, reverse=True):  # inner loops first
        while source > target and source not in polled:
            source = parent[source]
        # A poll that dominates the edge's source serves, if it lies below the edge's target.
        if target not in polled and not (source > target and _is_below(source, target, parent)):
            polled.add(target)
            insts = blocks[target].insts
            insts.insert(0, Value(raw.POLL, VOID, [], None, insts[0].loc))


def _is_below(block: int, above: int, parent: tuple[int, ...]) -> bool:
    while block > above:
        block = parent[block]
    return block == above
