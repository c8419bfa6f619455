"""Drops each test of a check that is known to pass, and the check once it has none left.

A passed check of root + [start, end) proves root + start >= lower for good, since neither value
changes. It proves root + end <= upper until something may free. Both hold wherever the check
dominates. An object on the stack or in a final global is never freed and has a known size, so an
offset into it is compared with a constant, or not at all if its range is known too.

A check keeps its lower in sight of the collector. Where one is dropped and a call may have
collected since its evidence, a KEEP does that in its place.
"""

from __future__ import annotations

from collections import defaultdict

from ferrule.ir import cfg, ops, raw
from ferrule.ir.checks import HIGH, LOW, NULL, Check, size_of
from ferrule.ir.module import Function
from ferrule.ir.values import Value
from ferrule.safety.addresses import highest, is_start_of, peel
from ferrule.safety.epochs import Epoch, entry_epochs, may_free

# Where a check stands, what it proved relative to its root, and its epochs of frees and of calls.
Fact = tuple[int, Check, Epoch | None, Epoch]


def _is_call(inst: Value) -> bool:
    return inst.op is raw.ENTER


def eliminate_checks(function: Function) -> None:
    sources = cfg.predecessors(function)
    tree = cfg.DominatorTree(sources)
    frees = entry_epochs(function, sources, may_free)
    calls = entry_epochs(function, sources, _is_call)
    known: defaultdict[tuple[Value, Value], list[Fact]] = defaultdict(list)
    for index in tree.preorder:
        block, since_free, since_call = function.blocks[index], frees[index], calls[index]
        kept = []
        for inst in block.insts:
            if inst.op is raw.CHECK:
                lower = inst.args[0]
                root, offset = peel(inst.args[1])
                bounds, size = inst.aux.shifted(offset), _usable_size(lower, inst.aux.writes)
                facts = known[lower, root]
                while facts and not tree.dominates(facts[-1][0], index):
                    facts.pop()
                fact = index, bounds, since_free if size is None else None, since_call
                tests, needs_keeping = _unproven(fact, facts)
                if tests:
                    inst.aux = inst.aux._replace(tests=tests)
                    if size is not None and not _against_size(inst, root, bounds, size):
                        continue
                    facts.append(fact)
                elif needs_keeping and size is None:
                    inst.op, inst.args, inst.aux = raw.KEEP, [lower], None
                else:
                    continue
            elif inst.op.effects:
                since_free = inst if may_free(inst) else since_free
                since_call = inst if _is_call(inst) else since_call
            kept.append(inst)
        block.insts = kept


def _usable_size(lower: Value, writes: bool) -> int | None:
    read_only = lower.op is ops.SYMBOL and getattr(lower.aux, "read_only", True)
    return None if writes and read_only else size_of(lower)


def _unproven(wanted: Fact, facts: list[Fact]) -> tuple[int, bool]:
    """The tests that remain, and whether a call may lie between the evidence and here."""
    _, bounds, since_free, since_call = wanted
    tests, needs_keeping = (LOW | HIGH if facts else NULL | LOW | HIGH), True
    for _, proved, freed, called in facts[-16:]:
        if proved.start <= bounds.start:
            tests &= ~LOW
        if freed is since_free and proved.end >= bounds.end and proved.writes >= bounds.writes:
            tests &= ~HIGH
            needs_keeping = needs_keeping and called is not since_call
    return tests, needs_keeping


def _against_size(check: Value, root: Value, bounds: Check, size: int) -> bool:
    """Make the check of an object of known size cheaper. Returns whether any of it is needed."""
    lower = check.args[0]
    check.aux = check.aux._replace(tests=check.aux.tests & ~NULL)
    if is_start_of(root, lower):
        return bounds.start < 0 or bounds.end > size
    if root.op is not ops.ADD or not bounds.end - bounds.start <= size < 1 << 31:
        return True
    for base, index in (root.args, root.args[::-1]):
        start, offset = peel(base)
        if is_start_of(start, lower):
            bounds = bounds.shifted(offset)
            check.op, check.args, check.aux = raw.CHECK_OFFSET, [lower, index], bounds
            return bounds.start < 0 or highest(index) + bounds.end > size
    return True
