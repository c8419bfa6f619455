"""Measures an object once before a loop, so that each check inside is a single comparison.

For base + (index << shift), with the lower and the base fixed during the loop, a MEASURE stores how
many indices are valid, and the CHECK_INDEX that replaces the check compares the index with that.
An index that fails is checked in full, out of line, before anything faults: a loop that would stop
short of the bad access, or uses negative indices, runs as it should. With no fixed base the address
itself is the index, counted from the object's start.

A count of 0 is always safe. Whatever may free sets the loop's counts to that, and the next check
measures again, so safepoints and rare calls do not stand in the way.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import cfg, ops, raw
from ferrule.ir.checks import HIGH, Room
from ferrule.ir.loops import Loop, LoopForest
from ferrule.ir.module import Function
from ferrule.ir.types import I64, VOID
from ferrule.ir.values import Block, Value, const
from ferrule.safety.addresses import peel
from ferrule.safety.epochs import may_free

MOST_ROOMS: Final = 64  # for one loop: each is measured on the way in, and reset at each safepoint

_OFFSETS: Final = frozenset((ops.ZEXT, ops.SEXT, ops.SHL, ops.LSHR, ops.AND, ops.MUL, ops.UREM))


def hoist_checks(function: Function) -> None:
    sources = cfg.predecessors(function)
    if any(source >= index for index, into in enumerate(sources) for source in into):
        _Hoister(function, sources).run()


def _is_step(value: Value) -> bool:
    """Whether it is a parameter plus something that was not just loaded."""
    if value.op not in (ops.ADD, ops.SUB) or value.args[0].op is not ops.PARAM:
        return False
    return value.args[1].op in (ops.CONST, ops.PARAM, ops.SHL, ops.SEXT, ops.ZEXT)


class _Hoister:
    def __init__(self, function: Function, sources: list[list[int]]) -> None:
        self.blocks = function.blocks
        self.dominators = cfg.DominatorTree(sources)
        self.forest = LoopForest(sources, self.dominators)
        self.home: dict[Value, Loop] = {}  # the innermost loop that defines a value
        self.busy: set[Loop] = set()  # loops that may free as a matter of course
        # Those that step something along. A walk down a chain is mostly over too soon to repay.
        self.counted: set[Loop] = set()
        self.rooms: dict[tuple[object, ...], Room] = {}
        self.rooms_of: dict[Loop, list[Room]] = {}
        for loop in self.forest.loops:
            if not self.busy.isdisjoint(loop.children):
                self.busy.add(loop)
            for index in loop.own_blocks:
                self._survey(self.blocks[index], loop)

    def _survey(self, block: Block, loop: Loop) -> None:
        self.home.update(dict.fromkeys(block.params + block.insts, loop))
        for inst in block.insts:
            self.home.update(dict.fromkeys(inst.results, loop))
            frees = inst.op.effects and inst.op is not raw.POLL and may_free(inst)
            if frees and (inst.exits or not block.cold):
                self.busy.add(loop)
        if any(_is_step(arg) for edge in block.insts[-1].exits for arg in edge.args):
            self.counted.add(loop)

    def run(self) -> None:
        for block, loop in zip(self.blocks, self.forest.innermost, strict=True):
            if loop is not None and loop not in self.busy and not block.cold:
                for inst in block.insts:
                    if inst.op is raw.CHECK and inst.aux.tests & HIGH:
                        self._hoist(inst, loop)
        for block, loop in zip(self.blocks, self.forest.innermost, strict=True):
            if loop is not None and loop not in self.busy:
                self._forget_after_frees(block, loop)

    def _is_fixed(self, value: Value, loop: Loop) -> bool:
        return not loop.contains(self.home.get(value))

    def _hoist(self, check: Value, loop: Loop) -> None:
        lower = check.args[0]
        if not self._is_fixed(lower, loop):
            return
        root, offset = peel(check.args[1])
        base, index, shift = self._split(root, loop)
        is_counted = loop in self.counted
        fixed = [lower] if base is None else [lower, base]
        while (outer := loop.parent) and outer not in self.busy:
            if not all(self._is_fixed(value, outer) for value in fixed):
                break
            loop = outer
            is_counted = is_counted or loop in self.counted
        # It dominates the loop, and whatever is defined outside the loop and used inside.
        before = self.blocks[self.dominators.parent[loop.header]]
        if not is_counted or not self._leads_straight_to(before, loop):
            return
        bounds = check.aux.shifted(offset)
        start, end, writes = bounds[:3]
        # For a[i - 1] the count starts at 1, as a[-1] is most likely outside the object.
        bias = max(-(start >> shift), 0) if base and index.op is not ops.CONST else 0
        key = (loop, *fixed, shift, bias, start, end, writes)
        if key not in self.rooms:
            if len(self.rooms_of.get(loop, ())) == MOST_ROOMS:
                return
            room = self.rooms[key] = Room(len(self.rooms), start, end, writes, shift, bias)
            self.rooms_of.setdefault(loop, []).append(room)
            before.insts.insert(-1, Value(raw.MEASURE, VOID, list(fixed), room, check.loc))
        check.op, check.args, check.aux = (
            raw.CHECK_INDEX,
            [*fixed, index],
            (self.rooms[key], bounds),
        )

    def _leads_straight_to(self, before: Block, loop: Loop) -> bool:
        """Whether the loop is entered only from the end of `before`, with no call on the way."""
        entries = [s for s in self.forest.sources[loop.header] if s not in loop.latches]
        return set(entries) == {before.id} and before.insts[-1].op is not raw.ENTER

    def _split(self, root: Value, loop: Loop) -> tuple[Value | None, Value, int]:
        """`root` as a fixed base, if it has one, plus an index shifted left."""
        if self._is_fixed(root, loop):
            return root, const(I64, 0), 0
        if root.op is ops.ADD:
            for base, index in (root.args, root.args[::-1]):
                is_pointer = base.op not in _OFFSETS and peel(base)[0].op not in (
                    ops.SYMBOL,
                    ops.CONST,
                    raw.BASE,
                )
                if (
                    is_pointer
                    and self._is_fixed(base, loop)
                    and (index.op in _OFFSETS or base is root.args[0])
                ):
                    if (
                        index.op is ops.SHL
                        and index.args[1].op is ops.CONST
                        and index.args[1].aux <= 3
                    ):
                        return base, index.args[0], index.args[1].aux
                    return base, index, 0
        return None, root, 0

    def _forget_after_frees(self, block: Block, loop: Loop | None) -> None:
        rooms: list[Room] = []
        while loop is not None:
            rooms += self.rooms_of.get(loop, ())
            loop = loop.parent
        if not rooms:
            return
        insts, block.insts = block.insts, []
        for inst in insts:
            block.insts.append(inst)
            if inst.op is raw.POLL:
                inst.aux = tuple(rooms)
            elif inst.op.effects and may_free(inst):
                block.insts.append(Value(raw.FORGET, VOID, [], tuple(rooms), inst.loc))
