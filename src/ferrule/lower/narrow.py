"""Clears the spare bits of each narrow integer that a function with references receives.

An int<1> or an int<3> travels in a byte, and native code that declares it otherwise may set the
whole byte. The optimiser would still take its width as a bound, and drop the check of an index. So
such a parameter or result is received as its whole word, and then truncated.
"""

from __future__ import annotations

from collections.abc import Sequence

from ferrule.ir import ops
from ferrule.ir.types import Type
from ferrule.ir.values import Block, Edge, Value, redirect
from ferrule.lower.operations import MACHINE_INTS, container
from ferrule.lower.sweep import Sweep


def _is_narrow(type_: Type) -> bool:
    return type_.kind == "int" and type_ not in MACHINE_INTS and type_.count % 64 != 0


class NarrowIntegers(Sweep):
    def begin(self, block: Block) -> None:
        if block is self.function.blocks[0]:
            self.loc, body = self.function.loc, self.restart(block)
            block.params = self._widened(block.params)
            block.insts += body

    def visit(self, inst: Value) -> None:
        self.block.insts.append(inst)
        if inst.op.form != "call" or not any(_is_narrow(result.type) for result in inst.results):
            return
        onward = inst.exits[0] if inst.exits else None
        if onward:
            self.block = self.new_block()
            inst.exits = [Edge(self.block, []), *inst.exits[1:]]
        inst.results = self._widened(inst.results)
        if onward:
            redirect(onward.args)
            self.branch(onward.target, *onward.args)

    def _widened(self, values: Sequence[Value]) -> list[Value]:
        received = list(values)
        for index, value in enumerate(values):
            if _is_narrow(value.type):
                received[index] = Value(value.op, container(value.type), [])
                value.forward = self.emit(ops.TRUNC, value.type, [received[index]])
        return received
