"""Replace calls by their callees' bodies, where that is cheap or removes the callee's only call.

Functions are taken callees first, so a body is already as small as it will get, and what it brings
in is not looked at again. A callee is never inlined if its frame matters: if it has a local that
escapes, which must end when it returns, or if it can be resumed or inspects its return address.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container
from typing import Final, NamedTuple

from ferrule.ir import common, ops, raw
from ferrule.ir.cfg import DominatorTree, predecessors, redirect_operands
from ferrule.ir.loops import LoopForest
from ferrule.ir.module import Function, Symbol
from ferrule.ir.opcode import ENDS
from ferrule.ir.values import Block, Edge, Location, Value
from ferrule.opt.calls import calls_in, direct_callee, resumes, symbols_in
from ferrule.opt.constants import evaluate_block
from ferrule.opt.copying import copy_blocks, has_keep_alives, size_of
from ferrule.opt.exits import jump, split_side_exits
from ferrule.opt.frames import needs_its_frame
from ferrule.opt.nests import has_cycle
from ferrule.opt.objects import base_and_offset

# Sizes are in instructions, not counting those that become part of another or of the layout.
_CALL_SIZE: Final = 3  # plus one for each argument
# How much one call may grow by, and all the calls of one callee together.
_LEAF: Final = (20, 1200)  # with no call or loop in it, the caller's values stay in their registers
_OTHER: Final = (12, 120)
_HINTED: Final = (60, 3000)
_IN_LOOP_FACTOR: Final = 3
_KNOWN_ARGUMENT_BONUS: Final = 4
_ONLY_CALL: Final = 400
_LARGEST_SPECIALISED: Final = 200
_LARGEST_UNFOLDED: Final = 64
_LARGE_CALLER: Final = 4000  # takes only small callees
_LARGEST_CALLER: Final = 20_000
_LARGEST_LOCALS: Final = 512  # in bytes: they would burden every frame of a recursive caller
_DEEPEST: Final = 32  # bounds the chain of callers in a location

_CALL_THROUGH: Final = {"funcref": ops.CALL, "int": raw.ENTER}  # anything else is a pointer


class _Body(NamedTuple):
    size: int
    local_bytes: int
    depth: int
    is_leaf: bool  # but for its cold blocks
    throws_directly: bool  # otherwise than from a call, so that it cannot be given an exit


class Inliner:
    def __init__(self, mention_counts: Counter[Symbol], leaves_only: bool) -> None:
        self._mention_counts = mention_counts
        self._popularity = mention_counts.copy()
        self._leaves_only = leaves_only
        self._bodies: dict[Function, _Body] = {}
        self._specialised: dict[tuple[Function, tuple[object, ...]], int] = {}
        self._indirect: set[Value] = set()  # in the latest caller
        self._depths: dict[Function, int] = {}

    def offer(self, function: Function) -> None:
        """Let later functions inline this one, whose escape analysis is up to date."""
        if not function.is_final or function.inline == "never":
            return
        size = size_of(function.blocks)
        if size > _ONLY_CALL and function.inline != "always":
            return
        local_bytes = 0
        is_leaf = not has_cycle(function)
        throws_directly = False
        for block in function.blocks:
            for inst in block.insts:
                op = inst.op
                if op.effects and needs_its_frame(inst):
                    return
                if op is ops.LOCAL:
                    local_bytes += inst.aux.size
                elif op.form == "call":
                    if self._leaves_only:
                        return
                    is_leaf &= block.cold
                elif op is ops.THROW or op in common.THROWING:
                    throws_directly = True
        depth = self._depths.get(function, 0)
        if depth < _DEEPEST and not resumes(function):
            self._bodies[function] = _Body(size, local_bytes, depth, is_leaf, throws_directly)

    def inline_calls(self, caller: Function) -> bool:
        return self._inline(caller, self._choose(caller, None))

    def inline_revealed_calls(self, caller: Function) -> bool:
        """Inline the calls that were through pointers at the last attempt, and no longer are."""
        revealed = {call for call in self._indirect if direct_callee(call) is not None}
        return bool(revealed) and self._inline(caller, self._choose(caller, revealed))

    def _inline(self, caller: Function, chosen: dict[Value, Function]) -> bool:
        for block in list(caller.blocks) if chosen else ():
            insts, block.insts = block.insts, []
            for inst in insts:
                if inst in chosen:
                    block = _splice(caller, block, inst, chosen[inst])
                else:
                    block.insts.append(inst)
        self._indirect = {call for call in calls_in(caller) if direct_callee(call) is None}
        if chosen:
            caller.blocks = [block for block in caller.blocks if block.insts]
            split_side_exits(caller)
            redirect_operands(caller)
        return bool(chosen)

    def unfold(self, function: Function) -> bool:
        """Inline a small recursive function into itself, to spare the calls of its base case."""
        if function not in self._bodies:
            return False
        calls = [
            call
            for call in calls_in(function)
            if direct_callee(call) is function and self._is_allowed(function, call, function)
        ]
        size = size_of(function.blocks) * (len(calls) + 1)
        if not calls or size > _LARGEST_UNFOLDED or self._bodies[function].local_bytes:
            return False
        original = Function(function.name, function.signature)
        copy_blocks(original, function.blocks)
        return self._inline(function, dict.fromkeys(calls, original))

    def _choose(self, caller: Function, only: Container[Value] | None) -> dict[Value, Function]:
        sites = [
            (block, inst, callee)
            for block in caller.blocks
            for inst in block.insts
            if inst.op.form == "call"
            and (only is None or inst in only)
            and (callee := direct_callee(inst)) is not None
            and callee in self._bodies
            and self._is_allowed(caller, inst, callee)
        ]
        if not sites:
            return {}
        sources = predecessors(caller)
        innermost = LoopForest(sources, DominatorTree(sources)).innermost
        size = size_of(caller.blocks)
        chosen = {}
        # When the caller cannot take them all, the smallest give the most for their size.
        for block, call, callee in sorted(sites, key=lambda site: self._bodies[site[2]].size):
            body = self._bodies[callee]
            growth = self._size_at(call, callee) - _CALL_SIZE - callee.signature.count
            if growth <= 0 or callee.inline == "always":
                allowance = _LARGEST_CALLER - size
            elif block.cold or size > _LARGEST_CALLER:
                continue
            else:
                allowance = self._allowance(call, callee, innermost[block.id] is not None)
                allowance = allowance if size < _LARGE_CALLER else min(allowance, _LEAF[0])
            fits_frame = body.local_bytes <= _LARGEST_LOCALS or callee.inline == "always"
            is_worthwhile = growth <= max(allowance, 0) and fits_frame
            if is_worthwhile:
                chosen[call] = callee
                size += growth
                self._depths[caller] = max(self._depths.get(caller, 0), body.depth + 1)
                self._count_inlined(callee)
        return chosen

    def _size_at(self, call: Value, callee: Function) -> int:
        size = self._bodies[callee].size
        constants = tuple(arg.aux if arg.op is ops.CONST else None for arg in call.args[1:])
        if size > _LARGEST_SPECIALISED or constants.count(None) == len(constants):
            return size
        if (callee, constants) not in self._specialised:
            self._specialised[callee, constants] = _size_given(callee, call.args[1:])
        return self._specialised[callee, constants]

    def _is_allowed(self, caller: Function, call: Value, callee: Function) -> bool:
        if has_keep_alives(call) or call.aux.convention != "ferrule":
            return False
        if callee.system != caller.system:
            return False
        catches = bool(call.exits) or call.aux.no_throw
        return not (catches and self._bodies[callee].throws_directly)

    def _allowance(self, call: Value, callee: Function, is_in_loop: bool) -> int:
        if self._is_last_mention(callee):
            return _ONLY_CALL
        allowance, total = _LEAF if self._bodies[callee].is_leaf else _OTHER
        if callee.inline == "hint":
            allowance, total = _HINTED
        for arg in call.args[1:]:
            if base_and_offset(arg)[0].op in (ops.SYMBOL, ops.LOCAL):
                allowance += _KNOWN_ARGUMENT_BONUS
        if is_in_loop:
            allowance, total = allowance * _IN_LOOP_FACTOR, total * _IN_LOOP_FACTOR**2
        return min(allowance, total // max(self._popularity[callee], 1))

    def _is_last_mention(self, callee: Function) -> bool:
        return self._mention_counts[callee] == 1

    def _count_inlined(self, callee: Function) -> None:
        if not self._is_last_mention(callee):
            self._mention_counts.update(symbols_in(callee))
        self._mention_counts[callee] -= 1


def _size_given(callee: Function, args: list[Value]) -> int:
    """The size of what is left of `callee` once its constant arguments have been folded in."""
    entry = callee.blocks[0]
    known = {p: arg for p, arg in zip(entry.params, args, strict=True) if arg.op is ops.CONST}
    given = len(known)
    reached = {entry}
    for block in callee.blocks:
        if block in reached:
            evaluate_block(block, known)
            last = block.insts[-1]
            exits = last.exits
            if last.op is ops.BRANCH2 and last.args[0] in known:
                exits = [exits[not known[last.args[0]].aux]]
            elif last.op is ops.SWITCH and last.args[0] in known:
                case = known[last.args[0]].aux
                exits = [exits[last.aux.index(case) + 1 if case in last.aux else 0]]
            reached.update(edge.target for edge in exits)
    return size_of([block for block in callee.blocks if block in reached]) - (len(known) - given)


def _splice(caller: Function, block: Block, call: Value, callee: Function) -> Block:
    """End `block` with the body of `callee`, and return the block that runs after it."""
    body = copy_blocks(caller, callee.blocks)
    for param, arg in zip(body[0].params, call.args[1:], strict=True):
        param.forward = arg
    body[0].params = []
    block.insts.append(jump(Edge(body[0], []), call))
    after = caller.add_block(block.cold)
    for result in call.results:
        result.forward = after.add_param(result.type)
    if call.exits:
        after.insts.append(jump(call.exits[0], call))
    locations: dict[int, Location | None] = {}
    originals = []  # keeps each key's object alive
    for copy in body:
        copy.cold |= block.cold
        if not call.op.effects & ENDS:
            _return_to(after, copy)
        for inst in copy.insts:
            if id(inst.loc) not in locations:
                originals.append(inst.loc)
                locations[id(inst.loc)] = _called_from(inst.loc, call.loc)
            inst.loc = locations[id(inst.loc)]
            if inst.op.form == "call" and not inst.exits and not inst.aux.no_throw:
                _throw_as(call, inst)
    return after


def _return_to(after: Block, block: Block) -> None:
    last = block.insts[-1]
    if last.op is ops.RET:
        block.insts[-1] = jump(Edge(after, last.args), last)
    elif last.op is ops.TAILCALL or last.op is raw.TAIL_ENTER:
        last.op = _CALL_THROUGH.get(last.args[0].type.kind, ops.CCALL)
        last.results = [Value(ops.RESULT, type_, []) for type_ in last.aux.signature.results]
        block.insts.append(jump(Edge(after, list(last.results)), last))


def _throw_as(outer: Value, inner: Value) -> None:
    """Send what `inner` throws where it would have gone on leaving the callee."""
    if outer.exits:
        handler = outer.exits[1]
        inner.exits = [Edge(handler.target, list(handler.args))]
    elif outer.aux.no_throw:
        inner.aux = inner.aux._replace(no_throw=True)


def _called_from(loc: Location | None, site: Location | None) -> Location | None:
    chain = []
    while loc is not None:
        chain.append(loc)
        loc = loc.caller
    for file, line, column, function, _ in reversed(chain):
        site = Location(file, line, column, function, site)
    return site
