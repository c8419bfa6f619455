"""Instruction selection: tiles each tree with machine instructions, largest tile first."""

from __future__ import annotations

from ferrule.ir.module import Function
from ferrule.x64.machine import MachineFunction
from ferrule.x64.select import calls, control, floats, integers, memory, x87
from ferrule.x64.select.selector import Selector

_RULES = {
    op: rule
    for module in (calls, control, floats, integers, memory, x87)
    for op, rule in module.RULES.items()
}


def select_instructions(function: Function) -> MachineFunction:
    selector = Selector(function, _RULES)
    selector.run()
    calls.receive_arguments(selector)
    return selector.machine
