"""Fold constants, apply the rules, number values and decide branches, in one sweep.

Dominator-tree preorder reaches a block after every forward edge into it, so a block that decided
branches have cut off is never visited, and its edges do not count at the joins below. Deciding a
branch only adds dominance, so the tree computed beforehand stays valid.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops
from ferrule.ir.cfg import DominatorTree, predecessors, put_in_order
from ferrule.ir.module import Function
from ferrule.ir.types import VOID
from ferrule.ir.values import Block, Edge, Value, redirect
from ferrule.opt.constants import has_constant, is_safe_division, same
from ferrule.opt.dead import remove_dead_code
from ferrule.opt.exits import jump
from ferrule.opt.flow import is_same_edge, straighten
from ferrule.opt.folder import Folder
from ferrule.opt.memory import Memory
from ferrule.opt.parameters import forward_trivial_parameters
from ferrule.opt.rules import RULES

_CLEANING_ROUNDS: Final = 3


def simplify(function: Function, is_machine_form: bool = False, memory: bool = False) -> None:
    """With `memory`, loads and stores are simplified too."""
    forward_trivial_parameters(function)
    if _sweep(function, is_machine_form, memory):
        put_in_order(function)
    # A branch that turns out to choose nothing leaves its condition dead, and so perhaps a block.
    for _ in range(_CLEANING_ROUNDS):
        remove_dead_code(function)
        if not straighten(function):
            break


def _sweep(function: Function, is_machine_form: bool, tracks_memory: bool) -> bool:
    """Returns whether any edge was removed or moved."""
    blocks = function.blocks
    sources = predecessors(function)
    tree = DominatorTree(sources)
    fold = Folder(RULES, len(blocks), is_machine_form)
    memory = Memory(function, fold, sources, tree) if tracks_memory else None
    place_pure = fold.place
    place_effect = memory.place if memory else fold.place
    arrivals: list[list[tuple[Value, Edge]]] = [[] for _ in blocks]
    is_reached = [False] * len(blocks)
    reshaped = False
    for index in tree.preorder:
        parent = tree.parent[index]
        # Edges from later blocks have not been seen yet, and must be taken to exist.
        has_unseen = index > 0 and sources[index][-1] >= index
        if index and not arrivals[index]:
            later = (source for source in sources[index] if source >= index)
            if not is_reached[parent] or all(tree.dominates(index, source) for source in later):
                continue
        is_reached[index] = True
        block = blocks[index]
        *body, last = fold.enter(block, parent)
        if index and not has_unseen:
            _learn_from(arrivals[index], block, fold)
        if memory:
            memory.enter(block, [edge for _, edge in arrivals[index]])
        for inst in body:
            for arg in inst.args:
                if arg.forward is not None:
                    redirect(inst.args)
                    break
            result = place_effect(inst) if inst.op.effects else place_pure(inst)
            if result is not inst and inst.type is not VOID:
                inst.forward = result
        redirect(last.args)
        exits = last.exits
        for edge in exits:
            redirect(edge.args)
        if len(exits) > 1 or last.op is ops.SWITCH:
            last = _simplest_terminator(fold, last)
            reshaped |= last.exits is not exits
        block.insts.append(last)
        if memory:
            memory.leave(block)
        for edge in last.exits:
            arrivals[edge.target.id].append((last, edge))
    return reshaped


def _learn_from(arrivals: list[tuple[Value, Edge]], block: Block, fold: Folder) -> None:
    """Use what all the ways into `block` have in common."""
    branch, first = arrivals[0]
    if len(arrivals) == 1 and branch.op is ops.BRANCH2:
        fold.assume(branch.args[0], first is branch.exits[0])
    for position, param in enumerate(block.params):
        if param.forward is None:
            value = first.args[position]
            for _, edge in arrivals:
                if not same(edge.args[position], value):
                    break
            else:
                param.forward = value


def _simplest_terminator(fold: Folder, last: Value) -> Value:
    if last.op is ops.SWITCH:
        _simplify_switch(fold, last)
    if last.op is ops.BRANCH2:
        condition = last.args[0]
        if has_constant(condition, ops.XOR):
            last.args[0] = condition = condition.args[0]
            last.exits = [last.exits[1], last.exits[0]]
        outcome = fold.outcome(condition)
        if outcome is not None or is_same_edge(*last.exits):
            return jump(last.exits[0 if outcome else 1], last)
    elif is_safe_division(last):
        normal = last.exits[0]
        last.exits = ()
        result = fold.place(last)
        if result is not last:
            last.forward = result
        return jump(normal, last)
    return last


def _simplify_switch(fold: Folder, switch: Value) -> None:
    value = switch.args[0]
    default, *edges = switch.exits
    cases = {
        case: edge
        for case, edge in zip(switch.aux, edges, strict=True)
        if not is_same_edge(edge, default)
    }
    if value.op is ops.CONST or not cases:
        switch.op, switch.args, switch.aux = ops.BRANCH, [], None
        switch.exits = [cases.get(value.aux, default) if cases else default]
    elif len(cases) == 1 and value.type.kind == "int":
        ((case, edge),) = cases.items()
        switch.op, switch.args, switch.aux = ops.BRANCH2, [fold.binary(ops.EQ, value, case)], None
        switch.exits = [edge, default]
