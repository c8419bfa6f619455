"""Finds the indices that a program's own tests keep within their arrays, as a loop's usually do.

An index is in range if it is below the length unsigned, or else signed and not negative. Each claim
is settled by a test on the way to it, or passed back to the arguments of a block parameter. A claim
that comes back to itself holds by induction. No length is near 2**63, so adding a small step to an
index that is below one cannot overflow.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Final, NamedTuple

from ferrule.ir import ops
from ferrule.ir.cfg import DominatorTree
from ferrule.ir.module import Function
from ferrule.ir.opcode import Op
from ferrule.ir.types import I64
from ferrule.ir.values import Edge, Value, const, signed
from ferrule.lower.layout import TOO_LARGE

_MOST_CLAIMS: Final = 32  # in one proof
_MOST_TESTS: Final = 16  # of one value, that are looked at
_NOT_NEGATIVE: Final = ops.SGE


class _Claim(NamedTuple):
    """That `value` is ULT or SLT the length, or not negative, in `block` or on `edge` from it."""

    relation: Op
    value: Value
    block: int
    edge: Edge | None = None


class _Test(NamedTuple):
    """On `edge`, some value is ULT or SLT `limit`."""

    relation: Op
    limit: Value
    edge: Edge


def _subject(value: Value, limit: Value) -> object:
    """What a test is filed under. One constant is compared with many lengths."""
    return (value.aux, limit) if value.op is ops.CONST else value


def _is_zero(value: Value) -> bool:
    return value.op is ops.CONST and not value.aux


class _Prover:
    def __init__(self, function: Function, dominators: DominatorTree) -> None:
        self.dominators = dominators
        self.home: dict[Value, int] = {}
        self.position: dict[Value, int] = {}  # of a parameter
        self.entering: list[list[tuple[int, Edge]]] = [[] for _ in function.blocks]
        self.tests: defaultdict[object, list[_Test]] = defaultdict(list)
        for block in function.blocks:
            self.home.update(dict.fromkeys((*block.params, *block.insts), block.id))
            self.position.update((param, n) for n, param in enumerate(block.params))
            last = block.insts[-1]
            for edge in last.exits:
                self.entering[edge.target.id].append((block.id, edge))
            if last.op is ops.BRANCH2 and (test := last.args[0]).op in ops.NEGATED:
                for op, edge in zip((test.op, ops.NEGATED[test.op]), last.exits, strict=True):
                    left, right = test.args
                    self._note(op, left, right, edge)
                    self._note(ops.SWAPPED[op], right, left, edge)

    def _note(self, relation: Op, value: Value, limit: Value, edge: Edge) -> None:
        if relation is ops.NE and _is_zero(value):
            relation = ops.ULT
        if relation in (ops.SLT, ops.ULT) and value.type is I64:
            self.tests[_subject(value, limit)].append(_Test(relation, limit, edge))

    def is_within(self, index: Value, length: Value, block: int) -> bool:
        return self._holds([_Claim(ops.ULT, index, block)], length) or self._holds(
            [_Claim(ops.SLT, index, block), _Claim(_NOT_NEGATIVE, index, block)], length
        )

    def _holds(self, claims: list[_Claim], length: Value) -> bool:
        for claim in claims:
            reasons = self._reasons(claim, length)
            if reasons is None or len(claims) + len(reasons) > _MOST_CLAIMS:
                return False
            claims += [reason for reason in reasons if reason not in claims]
        return True

    def _reasons(self, claim: _Claim, length: Value) -> list[_Claim] | None:
        """What `claim` follows from, or None if it is not known to."""
        relation, value = claim.relation, claim.value
        if relation is _NOT_NEGATIVE and value.op is ops.CONST:
            return [] if signed(value) >= 0 else None
        if relation is _NOT_NEGATIVE and value.op is ops.ADD:
            before, step = value.args
            if step.op is not ops.CONST or step.aux >= TOO_LARGE:
                return None
            return [_Claim(each, before, self.home[value]) for each in (relation, ops.SLT)]
        if relation is not _NOT_NEGATIVE and self._is_tested(claim, length):
            return []
        block = self.home.get(value, 0)
        if value.op is not ops.PARAM or not block or not self._is_fixed_in(length, block):
            return None
        position = self.position[value]
        return [_Claim(relation, e.args[position], source, e) for source, e in self.entering[block]]

    def _is_fixed_in(self, length: Value, block: int) -> bool:
        """Whether it is the same length on every way into `block`."""
        home = self.home.get(length)
        if length.op is ops.CONST or home is None:
            return length.op is ops.CONST
        return home != block and self.dominators.dominates(home, block)

    def _is_tested(self, claim: _Claim, length: Value) -> bool:
        value = claim.value
        if value.op is length.op is ops.CONST:
            return bool(value.aux < length.aux)
        for relation, limit, edge in self.tests[_subject(value, length)][:_MOST_TESTS]:
            is_lower = limit.op is length.op is ops.CONST and limit.aux <= length.aux
            # A length is not negative, so ULT implies SLT; and of zero, SLT implies ULT.
            is_as_strong = relation in (claim.relation, ops.ULT) or _is_zero(value)
            if (limit is length or is_lower) and is_as_strong and self._has_passed(edge, claim):
                return True
        return False

    def _has_passed(self, edge: Edge, claim: _Claim) -> bool:
        target = edge.target.id
        is_only_way = len(self.entering[target]) == 1
        return edge is claim.edge or (
            is_only_way and self.dominators.dominates(target, claim.block)
        )


def indices_in_range(function: Function, dominators: DominatorTree) -> set[Value]:
    """The GETELEMIREFs, and the SHIFTIREFs of a variable part's start, that stay in their array."""
    insts = [(block.id, inst) for block in function.blocks for inst in block.insts]
    indexing = [each for each in insts if each[1].op in (ops.GETELEMIREF, ops.SHIFTIREF)]
    if not indexing:
        return set()
    measured = {inst.args[0]: inst for _, inst in reversed(insts) if inst.op is ops.GETLENGTH}

    def lengths(inst: Value) -> Iterator[Value]:
        base = inst.args[0]
        if inst.op is ops.GETELEMIREF:
            if (count := base.type.members[0].count) < TOO_LARGE:
                yield const(I64, count)
        elif base.op is ops.GETVARPARTIREF and base.args[0].op is ops.GETIREF:
            (ref,) = base.args[0].args
            if ref in measured:
                yield measured[ref]
            if ref.op is ops.NEWHYBRID:  # which has succeeded by now, so this is a true length
                yield ref.args[0]

    prover = _Prover(function, dominators)
    return {
        inst
        for block, inst in indexing
        if inst.args[1].type is I64
        and any(prover.is_within(inst.args[1], length, block) for length in lengths(inst))
    }
