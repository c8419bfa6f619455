"""Turn a chain of comparisons of one value with constants into one test of a range, or of a bit.

Each such branch asks whether the value is in a set. A block that holds nothing but the next test,
and shares an exit with the one before it, is folded into that one while the set stays cheap.
"""

from __future__ import annotations

from typing import Final, NamedTuple

from ferrule.ir import ops
from ferrule.ir.builder import Builder
from ferrule.ir.cfg import predecessors, put_in_order
from ferrule.ir.module import Function
from ferrule.ir.types import I64
from ferrule.ir.values import Block, Edge, Value, const
from ferrule.opt.dead import remove_dead_code
from ferrule.opt.flow import is_same_edge

_FEWEST_FOR_BITS: Final = 3  # comparisons
_LONGEST_CHAIN: Final = 64

# Sorted bounds: the set holds the unsigned numbers from the first up to the second, from the third
# up to the fourth, and so on.
_Set = tuple[int, ...]


class _Test(NamedTuple):
    subject: Value
    members: _Set
    inside: Edge
    outside: Edge
    comparisons: tuple[Value, ...]

    def negated(self) -> _Test:
        members = tuple(sorted({*self.members} ^ {0, 1 << self.subject.type.count}))
        return self._replace(members=members, inside=self.outside, outside=self.inside)


def merge_comparisons(function: Function) -> bool:
    entries = [len(sources) for sources in predecessors(function)]
    tests: dict[Block, _Test] = {}
    absorbed: set[Block] = set()
    for block in reversed(function.blocks):
        test = _test_of(block)
        while test is not None:
            tests[block] = test
            test = _absorb_next(test, tests, entries, absorbed)
    merged = [
        (block, test)
        for block, test in tests.items()
        if len(test.comparisons) > 1 and block not in absorbed
    ]
    if not sum(_emit(function, block, test) for block, test in merged):
        return False
    put_in_order(function)
    remove_dead_code(function)
    return True


def _test_of(block: Block) -> _Test | None:
    branch = block.insts[-1]
    if branch.op is not ops.BRANCH2 or branch.args[0].op not in ops.NEGATED:
        return None
    comparison = branch.args[0]
    subject, constant = comparison.args
    if constant.op is not ops.CONST or subject.type.kind != "int" or subject.type.count > 64:
        return None
    op, (inside, outside) = comparison.op, branch.exits
    if op in (ops.NE, ops.SGT, ops.SGE, ops.UGT, ops.UGE):
        op, inside, outside = ops.NEGATED[op], outside, inside
    top = 1 << subject.type.count
    start = {ops.EQ: constant.aux, ops.SLT: top // 2, ops.SLE: top // 2}.get(op, 0)
    end = start + (constant.aux - start) % top + (op is not ops.SLT and op is not ops.ULT)
    bounds = {start} ^ {end} if end <= top else {start} ^ {top} ^ {0} ^ {end - top}
    return _Test(subject, tuple(sorted(bounds)), inside, outside, (comparison,))


def _absorb_next(
    test: _Test, tests: dict[Block, _Test], entries: list[int], absorbed: set[Block]
) -> _Test | None:
    """`test`, extended by the test that follows it on one side."""
    for first in (test, test.negated()):
        follower = first.outside.target
        second = tests.get(follower)
        if second is None or second.subject is not test.subject or entries[follower.id] > 1:
            continue
        if follower.params or follower.insts[:-1] != [second.comparisons[0]]:
            continue
        if not is_same_edge(first.inside, second.inside):
            second = second.negated()
        comparisons = first.comparisons + second.comparisons
        if is_same_edge(first.inside, second.inside) and len(comparisons) <= _LONGEST_CHAIN:
            members = _union(first.members, second.members)
            both = _Test(test.subject, members, first.inside, second.outside, comparisons)
            if _cheapest(both) is not None:
                entries[first.inside.target.id] -= 1
                absorbed.add(follower)
                return both
    return None


def _union(one: _Set, other: _Set) -> _Set:
    bounds: list[int] = []
    both = one + other
    for start, end in sorted(zip(both[::2], both[1::2], strict=True)):
        if bounds and start <= bounds[-1]:
            bounds[-1] = max(bounds[-1], end)
        else:
            bounds += (start, end)
    return tuple(bounds)


def _cheapest(test: _Test) -> _Test | None:
    """The test or its negation, if that is one range, or else lies within 64 numbers."""
    forms = [form for form in (test, test.negated()) if form.members]
    ranges = [form for form in forms if len(form.members) == 2]
    narrow = [form for form in forms if form.members[-1] - form.members[0] <= 64]
    return next(iter(ranges + narrow), None)


def _emit(function: Function, block: Block, merged: _Test) -> bool:
    test = _cheapest(merged)
    assert test is not None
    subject, members, inside, outside, comparisons = test
    if len(members) > 2 and len(comparisons) < _FEWEST_FOR_BITS:
        return False
    b = Builder(function, block)
    b.loc = block.insts.pop().loc
    block.insts += comparisons[1:]  # for any other users that they have
    low = members[0]
    position = b.apply(ops.ADD, subject, -low) if low else subject
    in_range = b.apply(ops.ULE, position, members[-1] - 1 - low)
    if len(members) == 2:
        b.branch2(in_range, inside, outside)
        return True
    among = function.add_block(block.cold)
    b.branch2(in_range, Edge(among, []), Edge(outside.target, list(outside.args)))
    b.block = among
    mask = sum(1 << end - low for end in members[1::2]) - sum(1 << at - low for at in members[::2])
    count = position if subject.type is I64 else b.emit(ops.ZEXT, I64, [position])
    bit = b.apply(ops.AND, b.apply(ops.LSHR, const(I64, mask), count), 1)
    b.branch2(b.apply(ops.NE, bit, 0), inside, outside)
    return True
