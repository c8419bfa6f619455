"""Global register allocation, by priority, with coalescing, eviction and splitting.

1. `ranges` finds where each virtual register is live, and joins those that a copy links and that
   never overlap into one *bundle*.
2. `assign` hands out registers, most densely used bundle first. One that fits nowhere is cut into
   *pieces* by `split`, and whatever no piece covers lives in the bundle's spill slot.
3. `resolve` writes the locations into the instructions, and adds the moves between pieces.

`checker` follows every value through the result, and shares nothing with the three.
"""

from __future__ import annotations

from ferrule.x64.machine import MachineFunction
from ferrule.x64.regalloc.assign import assign_registers
from ferrule.x64.regalloc.checker import AllocationChecker
from ferrule.x64.regalloc.ranges import Ranges
from ferrule.x64.regalloc.resolve import resolve


def allocate_registers(function: MachineFunction, checked: bool = False) -> None:
    checker = AllocationChecker(function) if checked else None
    ranges = Ranges(function)
    assign_registers(ranges)
    resolve(ranges)
    for bundle in ranges.bundles:
        bundle.pieces.clear()  # a cycle, which would keep all this until the collector ran
    if checker:
        checker.check()
