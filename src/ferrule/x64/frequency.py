"""Makes the machine blocks, each loop's in one run, and estimates how often each is executed."""

from __future__ import annotations

from typing import Final

from ferrule.ir import cfg, ops
from ferrule.ir.loops import Loop, LoopForest
from ferrule.ir.module import Function
from ferrule.ir.values import Block
from ferrule.x64.machine import MachineBlock, MachineFunction, Region
from ferrule.x64.wrapping import frameless_blocks

TRIPS: Final = 8.0  # of a loop
COLD_ODDS: Final = 1 / 500
EQUAL_ODDS: Final = 0.6  # two values are less often equal than not
RAREST: Final = 1e-6
COMMONEST: Final = 1e12


def make_blocks(function: Function, machine: MachineFunction) -> list[MachineBlock]:
    """Fill in `machine.blocks` and `machine.region`. The result is indexed by IR block id."""
    sources = cfg.predecessors(function)
    forest = LoopForest(sources, cfg.DominatorTree(sources))
    _spread_cold(function, sources)
    made = [MachineBlock(0.0, block.cold) for block in function.blocks]
    inflow: list[list[tuple[MachineBlock, int]]] = [[] for _ in made]
    # Open loops, outermost first, with the edges found so far that leave each.
    nest: list[tuple[Loop, float, list[tuple[MachineBlock, int, int]], list[Region]]] = []
    outermost: list[Region] = []

    def close_loop() -> None:
        loop, entries, exits, children = nest.pop()
        region = Region(made[loop.header].id, len(machine.blocks), children)
        (nest[-1][3] if nest else outermost).append(region)
        # A loop is left as often as it is entered.
        total = sum(source.weights[number] for source, number, _ in exits)
        for source, number, target in exits:
            source.weights[number] *= entries / total
            if nest and not nest[-1][0].contains(forest.innermost[target]):
                nest[-1][2].append((source, number, target))

    early = frameless_blocks(function)
    machine.early_count = len(early)
    for index in sorted(_loop_order(forest), key=lambda at: function.blocks[at] not in early):
        block, current, loop = function.blocks[index], made[index], forest.innermost[index]
        while nest and not nest[-1][0].contains(loop):
            close_loop()
        frequency = sum(source.weights[number] for source, number in inflow[index]) if index else 1
        frequency = min(max(frequency, RAREST), COMMONEST)
        if loop is not None and loop.header == index:
            nest.append((loop, frequency, [], []))
            frequency *= TRIPS
        current.frequency, current.id = frequency, len(machine.blocks)
        machine.blocks.append(current)
        odds = _odds(block, forest)
        scale = frequency / sum(odds.values()) if odds else 0
        for number, (target, odd) in enumerate(odds.items()):
            current.successors.append(made[target])
            current.weights.append(odd * scale)
            made[target].sources.append(current)
            inflow[target].append((current, number))
            if loop is not None and not loop.contains(forest.innermost[target]):
                nest[-1][2].append((current, number, target))
    while nest:
        close_loop()
    machine.region = Region(0, len(made), outermost)
    return made


def _spread_cold(function: Function, sources: list[list[int]]) -> None:
    """A block is cold if it faults, or if only cold blocks lead to it or follow it."""
    blocks = function.blocks
    for block in reversed(blocks[1:]):
        last = block.insts[-1]
        if last.op is ops.FAULT or (last.exits and all(edge.target.cold for edge in last.exits)):
            block.cold = True
    blocks[0].cold = False
    for block in blocks[1:]:
        if all(blocks[source].cold for source in sources[block.id] if source < block.id):
            block.cold = True


def _loop_order(forest: LoopForest) -> list[int]:
    """Reverse postorder, but with each loop's blocks straight after its header."""
    members: dict[Loop | None, list[int]] = {None: []}
    for index, loop in enumerate(forest.innermost):
        if loop is not None and loop.header == index:
            members[loop] = []
            loop = loop.parent
        members[loop].append(index)
    order = []
    pending = members[None][::-1]
    while pending:
        index = pending.pop()
        order.append(index)
        loop = forest.innermost[index]
        if loop is not None and loop.header == index:
            pending += reversed(members[loop])
    return order


def _odds(block: Block, forest: LoopForest) -> dict[int, float]:
    """How likely each distinct successor is, relative to the others."""
    last, loop = block.insts[-1], forest.innermost[block.id]
    odds: dict[int, float] = {}
    for number, edge in enumerate(last.exits):
        odd = 1.0
        if edge.target.cold or (number == 1 and last.op.can_exit):
            odd = COLD_ODDS
        elif loop is not None and not loop.contains(forest.innermost[edge.target.id]):
            odd = 1 / (2 * TRIPS)
        elif last.op is ops.BRANCH2 and last.args[0].op is (ops.EQ, ops.NE)[number]:
            odd = EQUAL_ODDS
        odds[edge.target.id] = odd
    return odds
