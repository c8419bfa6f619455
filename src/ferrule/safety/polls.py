"""Puts a safepoint on every cycle, so that no thread can keep the others, or Ctrl-C, waiting.

In reverse postorder every cycle has an edge that does not lead forward. Recursion meets the
safepoint in each prologue.
"""

from __future__ import annotations

from ferrule.ir import raw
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
    if function.system:
        return
    for block in function.blocks:
        for edge in block.insts[-1].exits:
            insts = edge.target.insts
            if edge.target.id <= block.id and insts[0].op is not raw.POLL:
                insts.insert(0, Value(raw.POLL, VOID, [], None, insts[0].loc))
