"""Move what a loop computes afresh in every iteration to the block before it.

Arithmetic can always move. A load can if the loop leaves its bytes alone and either it cannot fault
or the loop is sure to begin with it: it is in the header, after nothing but other plain accesses. A
raw READ moves only with nothing before it that could be what makes it valid. What is as cheap to
repeat as to keep in a register stays, unless something that moves needs it.

A load of bytes that the loop does store to may still move, as the first value of a variable that
`carry` keeps up to date.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops, raw
from ferrule.ir.loops import Loop
from ferrule.ir.opcode import FAULTS, KEPT
from ferrule.ir.types import I1, PTR, Type
from ferrule.ir.values import Block, Value
from ferrule.opt import ssa
from ferrule.opt.aliases import LOADS, Place, place_of, survives_loop, writes_in_loops
from ferrule.opt.carry import can_carry, carry
from ferrule.opt.constants import DIVISIONS, is_safe_division
from ferrule.opt.dead import remove_dead_code
from ferrule.opt.nests import Nest
from ferrule.opt.objects import is_valid_access

# In a longer loop, a value from a block that may be skipped would only crowd out better ones.
_SHORT_LOOP: Final = 48
_MOST_CARRIED: Final = 6

_FOLDED_INTO_USERS: Final = frozenset(
    (ops.ADDRESS, ops.WITHADDRESS, ops.TRUNC, raw.BASE, raw.FORGE, raw.THREAD, raw.LOWER)
)
_ONLY_FAULTING: Final = frozenset((raw.FAULT_IF, ops.GETLENGTH, ops.REFCAST, *DIVISIONS))
_MU_ADDRESSING: Final = frozenset((ops.GETIREF, ops.GETFIELDIREF))


def hoist_invariants(nest: Nest) -> bool:
    homes: dict[Value, Loop | None] = {}  # the innermost loop around each value that is in one
    for block, loop in zip(nest.blocks, nest.forest.innermost, strict=True):
        if loop is not None:
            homes.update(dict.fromkeys(block.params, loop))
            for inst in block.insts:
                for value in inst.results or (inst,):
                    homes[value] = loop
    writes = writes_in_loops(nest.function, nest.forest)
    variables: list[Type] = []
    changed = False
    for loop in nest.forest.loops:
        preheader = nest.preheader(loop)
        if preheader is not None and not nest.blocks[loop.header].cold:
            changed |= _Hoister(nest, loop, homes, writes[loop]).move_to(preheader, variables)
    if variables:
        ssa.construct(nest.function, variables)
    if changed:
        remove_dead_code(nest.function)
    return changed


class _Hoister:
    def __init__(
        self, nest: Nest, loop: Loop, homes: dict[Value, Loop | None], writes: list[Place] | None
    ) -> None:
        self.nest = nest
        self.loop = loop
        self.homes = homes
        self.writes = writes
        # Each invariant instruction, and what stands for it before the loop once that is needed.
        self.invariant: dict[Value, Value | None] = {}
        self.hoisted: list[Value] = []
        self.reloads: list[Value] = []  # those that could move, but for the loop's stores

    def move_to(self, preheader: Block, variables: list[Type]) -> bool:
        nest, loop = self.nest, self.loop
        blocks = [nest.blocks[index] for index in loop.own_blocks]
        is_short = not loop.children and sum(len(block.insts) for block in blocks) <= _SHORT_LOOP
        for block in blocks:
            if not block.cold and (is_short or self._is_usually_run(block)):
                self._take_from(block)
        if not loop.children and self.writes is not None:
            self._carry_reloads(blocks, variables)
        preheader.insts[-1:-1] = self.hoisted
        for inst in self.hoisted:
            self.homes[inst] = loop.parent
        return bool(self.hoisted)

    def _carry_reloads(self, body: list[Block], variables: list[Type]) -> None:
        for load in self.reloads[:_MOST_CARRIED]:
            if load.op is ops.LOAD and can_carry(place := place_of(load), body):
                first = Value(ops.LOAD, load.type, list(load.args), load.aux, load.loc)
                self._hoist(first)
                self.hoisted.append(ssa.assign(len(variables), first))
                carry(place, body, len(variables))
                variables.append(load.type)

    def _is_usually_run(self, block: Block) -> bool:
        return len(self.loop.latches) <= 8 and self.nest.runs_every_time(self.loop, block.id)

    def _take_from(self, block: Block) -> None:
        is_sure_to_run = is_unguarded = block.id == self.loop.header
        kept = []
        for inst in block.insts[:-1]:
            effects = inst.op.effects
            if self._has_invariant_operands(inst):
                if not effects and not inst.results and _is_cheap(inst):
                    self.invariant[inst] = None
                elif self._can_move(inst, is_sure_to_run, is_unguarded):
                    self._hoist(inst)
                    continue
            kept.append(inst)
            if effects & KEPT:
                is_unguarded &= not effects & FAULTS
                is_sure_to_run &= _may_be_overtaken(inst)
        block.insts[:-1] = kept

    def _has_invariant_operands(self, inst: Value) -> bool:
        homes = self.homes
        for arg in inst.args:
            if arg in homes and arg not in self.invariant and self.loop.contains(homes[arg]):
                return False
        return True

    def _can_move(self, inst: Value, is_sure_to_run: bool, is_unguarded: bool) -> bool:
        op = inst.op
        if not op.effects:
            return not inst.results
        if op in _ONLY_FAULTING:
            return is_sure_to_run or is_safe_division(inst)
        if op not in LOADS or not inst.aux.is_plain:
            return False
        may_run_early = is_sure_to_run or is_valid_access(inst) if op is ops.LOAD else is_unguarded
        if may_run_early and not survives_loop(place_of(inst), self.writes):
            self.reloads.append(inst)
            return False
        return may_run_early

    def _hoist(self, inst: Value) -> None:
        """Cheap operands are copied rather than moved, so their other users still absorb them."""
        pending = [inst]
        self.invariant[inst] = inst
        while pending:
            args = pending[-1].args
            missing = next((arg for arg in args if self.invariant.get(arg, arg) is None), None)
            if missing is None:
                args[:] = [self.invariant.get(arg) or arg for arg in args]
                self.hoisted.append(pending.pop())
            else:
                copy = Value(missing.op, missing.type, list(missing.args), missing.aux, missing.loc)
                self.invariant[missing] = copy
                pending.append(copy)


def _may_be_overtaken(inst: Value) -> bool:
    """By a fault. As with merged checks, C may be stopped a few plain accesses early."""
    is_c_store = inst.op is ops.STORE and inst.args[0].type is PTR
    return (is_c_store or inst.op is ops.LOAD) and inst.aux.is_plain


def _is_cheap(inst: Value) -> bool:
    op = inst.op
    if op is ops.PTRADD or op is ops.ADD:
        return inst.args[1].op is ops.CONST
    return inst.type is I1 or op in _FOLDED_INTO_USERS or op in _MU_ADDRESSING
