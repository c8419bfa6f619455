"""Ends a function's heap locals when an exception passes through it.

Follows `places`, so whatever can throw is an ENTER. Each one that has no landing is given one that
ends the locals and throws again. C needs none of this, since no exception may pass through it.
"""

from __future__ import annotations

from ferrule import abi
from ferrule.ir import ops, raw
from ferrule.ir.types import I64, VOID
from ferrule.ir.values import Edge, Value
from ferrule.lower import services
from ferrule.lower.sweep import Sweep


def _is_on_heap(inst: Value) -> bool:
    if inst.op is ops.LOCAL:
        return bool(inst.aux.escapes or not inst.aux.fits_frame)
    return inst.op is ops.DYNLOCAL


def _may_throw_past(inst: Value) -> bool:
    if inst.op is not raw.ENTER or inst.exits or inst.aux.no_throw:
        return False
    callee = inst.args[0]
    if callee.op is not ops.SYMBOL or callee.aux is services.THROW:
        return True
    return bool(inst.aux.convention == "ferrule" and callee.aux.summary.frees)  # as a thrower does


class Cleanups(Sweep):
    def run(self) -> None:
        insts = [inst for block in self.function.blocks for inst in block.insts]
        if self.function.name.startswith(abi.RUNTIME_PREFIX):  # nothing above an entry catches
            return
        if not any(map(_is_on_heap, insts)) or not any(map(_may_throw_past, insts)):
            return
        self.loc, body = self.function.loc, self.restart(self.function.blocks[0])
        mark = self.emit(ops.MARKLOCALS, I64, [])
        self.block.insts += body
        self.landing = self.block = self.new_block(cold=True)
        thrown = self.read(I64, self.apply(raw.THREAD), abi.THREAD_EXCEPTION)
        self.emit(ops.ENDLOCALS, VOID, [mark])
        self.enter(services.THROW, self.apply(raw.FORGE, thrown))
        self.rethrow = self.block.insts[-1]
        self.emit(ops.FAULT, VOID, [], "unreachable")
        super().run()

    def visit(self, inst: Value) -> None:
        self.block.insts.append(inst)
        if _may_throw_past(inst) and inst is not self.rethrow:
            self.block = self.new_block()
            inst.exits = [Edge(self.block, []), Edge(self.landing, [])]
