"""Numbered variables, and their translation to SSA.

A pass that would rather think in mutable variables emits ASSIGN and FETCH, then calls `construct`.
Parameters go on the iterated dominance frontier, where the variable is live; both problems are
solved for all variables at once, with an integer as the set. No path may reach a FETCH without
passing an ASSIGN of its variable.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Final

from ferrule.ir import raw
from ferrule.ir.cfg import DominatorTree, predecessors
from ferrule.ir.module import Function
from ferrule.ir.types import VOID, Type
from ferrule.ir.values import Value, redirect

# The pair that takes a function out of SSA is exactly a write and a read of a numbered variable.
ASSIGN: Final = raw.PREPHI
FETCH: Final = raw.PHI


def assign(variable: int, value: Value) -> Value:
    return Value(ASSIGN, VOID, [value], variable)


def fetch(variable: int, type_: Type) -> Value:
    return Value(FETCH, type_, [], variable)


def construct(function: Function, types: Sequence[Type]) -> None:
    """Replace the variables, whose types are `types`, by block parameters."""
    sources = predecessors(function)
    tree = DominatorTree(sources)
    merged = _merged_variables(function, sources, tree.parent)
    values: dict[int, Value] = {}
    overwritten: list[tuple[int, Value | None]] = []
    path: list[tuple[int, int]] = []  # each dominator, and the log's length on entering it
    for index in tree.preorder:
        while path and path[-1][0] != tree.parent[index]:
            mark = path.pop()[1]
            while len(overwritten) > mark:
                variable, old = overwritten.pop()
                if old is not None:
                    values[variable] = old
        path.append((index, len(overwritten)))
        block = function.blocks[index]
        for variable in merged[index]:
            overwritten.append((variable, values.get(variable)))
            values[variable] = block.add_param(types[variable])
        kept = []
        for inst in block.insts:
            if inst.op is FETCH:
                inst.forward = values[inst.aux]
                continue
            args = inst.args
            for arg in args:
                if arg.forward is not None:
                    redirect(args)
                    break
            if inst.op is ASSIGN:
                overwritten.append((inst.aux, values.get(inst.aux)))
                values[inst.aux] = args[0]
            else:
                kept.append(inst)
        block.insts = kept
        for edge in kept[-1].exits:
            redirect(edge.args)
            edge.args += [values[variable] for variable in merged[edge.target.id]]


def _merged_variables(
    function: Function, sources: list[list[int]], parent: Sequence[int]
) -> list[list[int]]:
    """For each block, the variables that need a parameter there."""
    count = len(sources)
    if all(len(edges) < 2 for edges in sources):
        return [[]] * count
    variables, assigned, live = _local_sets(function)
    _spread_liveness(sources, assigned, live)
    frontiers = _frontiers(sources, parent)
    merges = [0] * count
    changed = True
    while changed:
        changed = False
        for index in range(1, count):
            defined = assigned[index] | merges[index]
            if defined:
                for join in frontiers[index]:
                    grown = merges[join] | defined & live[join]
                    if grown != merges[join]:
                        merges[join] = grown
                        changed |= join < index
    return [[variables[bit] for bit in set_bits(mask)] for mask in merges]


def _local_sets(function: Function) -> tuple[list[int], list[int], list[int]]:
    """The variables that outlive a block, and as masks over those, what each block assigns and
    what it fetches before assigning."""
    bits: dict[int, int] = {}
    written_sets = []
    live = []
    for block in function.blocks:
        written: set[int] = set()
        exposed = 0
        for inst in block.insts:
            if inst.op is FETCH:
                if inst.aux not in written:
                    exposed |= 1 << bits.setdefault(inst.aux, len(bits))
            elif inst.op is ASSIGN:
                written.add(inst.aux)
        written_sets.append(written)
        live.append(exposed)
    assigned = [sum(1 << bits[v] for v in written if v in bits) for written in written_sets]
    return list(bits), assigned, live


def _spread_liveness(sources: list[list[int]], assigned: list[int], live: list[int]) -> None:
    stale = [True] * len(sources)
    changed = True
    while changed:
        changed = False
        for index in range(len(sources) - 1, 0, -1):
            if stale[index]:
                stale[index] = False
                for source in sources[index]:
                    grown = live[source] | live[index] & ~assigned[source]
                    if grown != live[source]:
                        live[source] = grown
                        stale[source] = True
                        changed |= source > index


def _frontiers(sources: list[list[int]], parent: Sequence[int]) -> list[list[int]]:
    frontiers: list[list[int]] = [[] for _ in sources]
    for join, edges in enumerate(sources):
        if len(edges) > 1:
            for runner in edges:
                while runner != parent[join] and frontiers[runner][-1:] != [join]:
                    frontiers[runner].append(join)
                    runner = parent[runner]
    return frontiers


def set_bits(mask: int) -> Iterator[int]:
    """The positions of the ones in `mask`, lowest first."""
    if mask:
        digits = bin(mask)[:1:-1]
        position = digits.find("1")
        while position >= 0:
            yield position
            position = digits.find("1", position + 1)
