"""Checks an allocation by running it on symbols.

Each location holds the set of virtual registers whose current value it has. A use must find its
register there on every path. That needs no liveness, so an error in liveness is caught too.
"""

from __future__ import annotations

from ferrule.errors import InternalError
from ferrule.x64 import machine
from ferrule.x64.machine import Instr, MachineBlock, MachineFunction
from ferrule.x64.registers import CALLER_SAVED, FLOATS, RSP, THREAD, VIRTUAL, XMM0

State = dict[int, frozenset[int]]
_NOTHING: frozenset[int] = frozenset()


class AllocationChecker:
    """Made before allocation, to remember the virtual operands; `check` is called after it."""

    def __init__(self, function: MachineFunction) -> None:
        self.function = function
        self.virtual = {
            instr: (list(instr.defs), list(instr.uses))
            for block in function.blocks
            for instr in block.instrs
        }

    def check(self) -> None:
        blocks = self.function.blocks
        entering: dict[MachineBlock, State] = {
            blocks[0]: {r: frozenset([r]) for r in (RSP, THREAD)}
        }
        stale = {blocks[0]}
        while stale:
            for block in blocks:
                if block not in stale:
                    continue
                stale.remove(block)
                state = dict(entering[block])
                for instr in block.instrs:
                    self._step(instr, state)
                for successor in block.successors:
                    old = entering.get(successor, state)
                    met = {at: both for at in old if (both := old[at] & state.get(at, _NOTHING))}
                    if met != entering.get(successor):
                        entering[successor] = met
                        stale.add(successor)

    def _step(self, instr: Instr, state: State) -> None:
        form = instr.form
        copied = state.get(instr.uses[0], _NOTHING) if form is machine.COPY else _NOTHING
        if instr not in self.virtual:  # a move that the allocator added, or a jump
            if form is machine.COPY:
                state[instr.defs[0]] = copied
            elif form is machine.EXCHANGE:
                one, other = instr.uses
                state[one], state[other] = state.get(other, _NOTHING), state.get(one, _NOTHING)
            return
        defs, uses = self.virtual[instr]
        self._check_constraints(instr, defs, uses)
        moves_nothing = form is machine.COPY and instr.defs == instr.uses
        for register, location in zip(uses, instr.uses, strict=True):
            if not moves_nothing and register not in state.get(location, _NOTHING):
                self._fail(instr, f"does not find v{register} in location {location}")
        if form.clobbers:
            for location in (*CALLER_SAVED, *FLOATS):
                state.pop(location, None)
        for register, location in zip(defs, instr.defs, strict=True):
            for other, held in state.items():
                if form is machine.COPY and uses[0] in held:
                    state[other] = held | {register}
                elif register in held:
                    state[other] = held - {register}
            if not moves_nothing:
                state[location] = copied | {register}

    def _check_constraints(self, instr: Instr, defs: list[int], uses: list[int]) -> None:
        form, classes = instr.form, self.function.classes
        for register, location in zip(defs + uses, instr.defs + instr.uses, strict=True):
            if register < VIRTUAL and location != register:
                self._fail(instr, "moved a fixed register")
            if location < VIRTUAL and (location < XMM0) != (classes[register] == machine.INTEGER):
                self._fail(instr, "has a register of the wrong class")
        for index, location in enumerate(instr.uses):
            folding = (index, machine.EVERY_USE, machine.LATER_USES if index else index)
            if location >= VIRTUAL and form.foldable not in folding:
                self._fail(instr, "needs its operand in a register")
        if form not in (machine.COPY, machine.IMMEDIATE) and max(instr.defs, default=0) >= VIRTUAL:
            self._fail(instr, "needs its result in a register")
        if len(set(instr.defs)) < len(defs):
            self._fail(instr, "has two results in one place")
        for register, location in zip(defs, instr.defs, strict=True):
            for used, source in zip(uses, instr.uses, strict=True):
                if used == register and source != location:
                    self._fail(instr, "has tied operands in two places")
                if form.early and used != register and source == location:
                    self._fail(instr, "overwrites an operand before reading it")

    def _fail(self, instr: Instr, problem: str) -> None:
        raise InternalError(f"{self.function.name}: after allocation, {instr.form.name} {problem}")
