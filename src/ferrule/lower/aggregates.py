"""Splits structs, arrays and vectors into their scalars.

An operation on vectors becomes one for each lane, and an access one for each scalar. The scalar at
an offset within a location is named by PTRADD, even where the location is an iref.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Final

from ferrule.ir import common, ops, raw, types
from ferrule.ir.opcode import TABLE
from ferrule.ir.types import I64, VOID, Type
from ferrule.ir.values import Value, const
from ferrule.lower.sweep import Parts, Rules, Splitter

AGGREGATES: Final = frozenset(("struct", "array", "vector"))
RULES: Final = Rules()


@lru_cache(maxsize=1024)
def scalars_of(whole: Type) -> tuple[tuple[int, Type], ...]:
    """The offset and type of each scalar in `whole`, in order."""
    found = []
    pending = [(0, whole)]
    while pending:
        offset, type_ = pending.pop()
        if type_.kind == "struct":
            fields = zip(type_.offsets, type_.members, strict=True)
            pending += reversed([(offset + start, field) for start, field in fields])
        elif type_.kind in AGGREGATES:
            (element,) = type_.members
            pending += [(offset + n * element.size, element) for n in reversed(range(type_.count))]
        else:
            found.append((offset, type_))
    return tuple(found)


class Aggregates(Splitter):
    rules = RULES

    @staticmethod
    @lru_cache(maxsize=1024)
    def part_types(type_: Type) -> Sequence[Type] | None:
        if type_.kind not in AGGREGATES:
            return None
        return tuple(scalar for _, scalar in scalars_of(type_))

    def constant_parts(self, constant: Value) -> Parts:
        found = []
        pending = [constant]
        while pending:
            value = pending.pop()
            if value.type.kind not in AGGREGATES:
                found.append(value)
            elif value.aux:
                pending += reversed(value.aux)
            else:
                found += [const(scalar, 0) for _, scalar in scalars_of(value.type)]
        return found

    def elements(self, sequence: Value) -> list[Parts]:
        parts = self.parts(sequence)
        width = len(parts) // sequence.type.count
        return [parts[start : start + width] for start in range(0, len(parts), width)]

    def checked_index(self, index: Value, count: int) -> Value:
        """`index` as an int<64>, once it is known to be below `count`."""
        if index.type.count < 64:
            index = self.resize(index, I64)
        if index.op is not ops.CONST or index.aux >= count:
            self.fault_if(self.apply(ops.UGE, index, count), "out-of-bounds")
        return self.resize(index, I64)

    def pick(self, elements: Sequence[Parts], index: Value) -> Parts:
        index = self.checked_index(index, len(elements))
        if index.op is ops.CONST:
            return elements[min(index.aux, len(elements) - 1)]
        picked = elements[0]
        for position, element in enumerate(elements[1:], 1):
            picked = self.choose(self.apply(ops.EQ, index, position), element, picked)
        return picked

    def choose(self, condition: Value, if_true: Parts, if_false: Parts) -> Parts:
        return [self.select(condition, *pair) for pair in zip(if_true, if_false, strict=True)]

    def scalar_location(self, location: Value, offset: int, scalar: Type) -> Value:
        if location.type is I64:
            return self.offset(location, offset)
        type_ = types.make(location.type.kind, (scalar,))
        return self.emit(ops.PTRADD, type_, [location, const(I64, offset)])


_OVER_LANES = ("ints", "floats", "equatable", "ordered")


@RULES.of(*(op for op in TABLE.values() if op.variables.get("T") in _OVER_LANES))
def _each_lane(b: Aggregates, inst: Value) -> Parts:
    lanes = zip(*map(b.parts, inst.args), strict=True)
    return [b.emit(inst.op, inst.type.members[0], list(lane)) for lane in lanes]


@RULES.of(common.KILL_DEPENDENCY)
def _unchanged(b: Aggregates, inst: Value) -> Parts:
    return b.parts(inst.args[0])


@RULES.of(ops.SELECT)
def _select(b: Aggregates, inst: Value) -> Parts:
    conditions, if_true, if_false = map(b.parts, inst.args)
    if len(conditions) == 1:
        return b.choose(conditions[0], if_true, if_false)
    return [b.select(*lane) for lane in zip(conditions, if_true, if_false, strict=True)]


@RULES.of(ops.BITCAST)
def _bitcast(b: Aggregates, inst: Value) -> Parts:
    sources = b.parts(inst.args[0])
    targets = b.flat_types([inst.type])
    if len(sources) == len(targets):
        return [b.convert(ops.BITCAST, *pair) for pair in zip(sources, targets, strict=True)]
    source, target = types.integer(sources[0].type.count), types.integer(targets[0].count)
    bits = const(types.integer(source.count * len(sources)), 0)
    for lane, part in enumerate(sources):
        widened = b.resize(b.convert(ops.BITCAST, part, source), bits.type)
        bits = b.apply(ops.OR, bits, b.apply(ops.SHL, widened, lane * source.count))
    return [
        b.convert(ops.BITCAST, b.resize(b.apply(ops.LSHR, bits, lane * target.count), target), to)
        for lane, to in enumerate(targets)
    ]


def _member_span(whole: Type, index: int) -> slice:
    """Where a member's scalars lie among those of `whole`."""
    if whole.kind == "struct":
        start = sum(len(scalars_of(field)) for field in whole.members[:index])
        return slice(start, start + len(scalars_of(whole.members[index])))
    width = len(scalars_of(whole.members[0]))
    return slice(index * width, (index + 1) * width)


@RULES.of(ops.EXTRACTVALUE)
def _extract_value(b: Aggregates, inst: Value) -> Parts:
    (whole,) = inst.args
    return b.parts(whole)[_member_span(whole.type, inst.aux)]


@RULES.of(ops.INSERTVALUE)
def _insert_value(b: Aggregates, inst: Value) -> Parts:
    whole, member = inst.args
    parts = list(b.parts(whole))
    parts[_member_span(whole.type, inst.aux)] = b.parts(member)
    return parts


@RULES.of(ops.EXTRACTELEMENT)
def _extract_element(b: Aggregates, inst: Value) -> Parts:
    return b.pick(b.elements(inst.args[0]), inst.args[1])


@RULES.of(ops.INSERTELEMENT)
def _insert_element(b: Aggregates, inst: Value) -> Parts:
    elements, new = b.elements(inst.args[0]), b.parts(inst.args[2])
    index = b.checked_index(inst.args[1], len(elements))
    parts: list[Value] = []
    for position, old in enumerate(elements):
        if index.op is ops.CONST:
            parts += new if position == index.aux else old
        else:
            parts += b.choose(b.apply(ops.EQ, index, position), new, old)
    return parts


@RULES.of(ops.SHUFFLEVECTOR)
def _shuffle(b: Aggregates, inst: Value) -> Parts:
    one, other, mask = inst.args
    lanes = b.elements(one) + b.elements(other)
    return [b.pick(lanes, index)[0] for index in b.parts(mask)]


@RULES.of(ops.LOAD, raw.READ)
def _load(b: Aggregates, inst: Value) -> Parts:
    return [
        b.emit(inst.op, scalar, [b.scalar_location(inst.args[0], offset, scalar)], inst.aux)
        for offset, scalar in scalars_of(inst.type)
    ]


@RULES.of(ops.STORE, raw.WRITE)
def _store(b: Aggregates, inst: Value) -> None:
    location, whole = inst.args
    for (offset, scalar), part in zip(scalars_of(whole.type), b.parts(whole), strict=True):
        b.emit(inst.op, VOID, [b.scalar_location(location, offset, scalar), part], inst.aux)


@RULES.of(ops.CMPXCHG, ops.ATOMICRMW)
def _indivisible(b: Aggregates, inst: Value) -> None:
    raise b.refuse_instruction(inst)
