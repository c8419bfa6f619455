"""Holds each integer of an odd or great width, and each long double, in machine words.

An integer of up to 64 bits takes the next machine width. A wider one takes int<64> limbs, the least
significant first, and a long double is held as an int<80> is. Spare bits are always zero. This pass
follows `operations`, so the arithmetic it meets is on whole limbs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from itertools import pairwise
from typing import Final

from ferrule.ir import ops, raw, types
from ferrule.ir.opcode import Op
from ferrule.ir.types import I1, I64, VOID, Type
from ferrule.ir.values import Value, const
from ferrule.lower.operations import MACHINE_INTS, container
from ferrule.lower.sweep import Parts, Rules, Splitter

RULES: Final = Rules()
_ZERO: Final = const(I64, 0)


class Words(Splitter):
    rules = RULES

    @staticmethod
    @lru_cache(maxsize=1024)
    def part_types(type_: Type) -> Sequence[Type] | None:
        if type_ is I1 or type_ in MACHINE_INTS or type_.kind not in ("int", "longdouble"):
            return None
        return (container(type_),) if type_.count < 64 else (I64,) * -(-type_.count // 64)

    def constant_parts(self, constant: Value) -> Parts:
        part_types = self.flat_types([constant.type])
        return [const(type_, constant.aux >> 64 * n) for n, type_ in enumerate(part_types)]

    def fold(self, op: Op, values: Sequence[Value]) -> Value:
        return reduce(lambda one, other: self.apply(op, one, other), values)

    def without_spare_bits(self, parts: Parts, type_: Type) -> Parts:
        *lower, top = parts
        used = type_.count - 64 * len(lower)
        return (
            parts if used == top.type.count else [*lower, self.apply(ops.AND, top, (1 << used) - 1)]
        )

    def displaced(self, location: Value, distance: int) -> Value:
        if location.type is I64 or not distance:
            return self.offset(location, distance)
        return self.apply(ops.PTRADD, location, distance)


def _is_zero(value: Value) -> bool:
    return value.op is ops.CONST and not value.aux


@RULES.of(ops.TRUNC, ops.ZEXT, ops.SEXT)
def _resize(b: Words, inst: Value) -> Parts:
    *parts, top = b.parts(inst.args[0])
    targets = b.flat_types([inst.type])
    is_signed = inst.op is ops.SEXT
    spare = 64 * len(parts) + top.type.count - inst.args[0].type.count
    if is_signed and spare:
        top = b.apply(ops.ASHR, b.apply(ops.SHL, top, spare), spare)
    parts = [b.resize(part, targets[0], is_signed) for part in (*parts, top)[: len(targets)]]
    if len(parts) < len(targets):
        fill = b.apply(ops.ASHR, parts[-1], 63) if is_signed else _ZERO
        parts += [fill] * (len(targets) - len(parts))
    return parts if inst.op is ops.ZEXT else b.without_spare_bits(parts, inst.type)


@RULES.of(ops.BITCAST)
def _same_bits(b: Words, inst: Value) -> Parts:
    return b.parts(inst.args[0])


@RULES.of(ops.AND, ops.OR, ops.XOR)
def _logic(b: Words, inst: Value) -> Parts:
    return [b.apply(inst.op, *pair) for pair in zip(*map(b.parts, inst.args), strict=True)]


@RULES.of(ops.EQ, ops.NE)
def _equality(b: Words, inst: Value) -> Parts:
    pairs = list(zip(*map(b.parts, inst.args), strict=True))
    if len(pairs) == 1:
        return [b.apply(inst.op, *pairs[0])]
    return [b.apply(inst.op, b.fold(ops.OR, [b.apply(ops.XOR, *pair) for pair in pairs]), 0)]


_UNSIGNED: Final = {ops.SLT: ops.ULT, ops.SLE: ops.ULE, ops.SGT: ops.UGT, ops.SGE: ops.UGE}


@RULES.of(*_UNSIGNED, *_UNSIGNED.values())
def _order(b: Words, inst: Value) -> Parts:
    """The most significant limb that differs decides, and only the top one has a sign."""
    pairs = list(zip(*map(b.parts, inst.args), strict=True))
    compare = [_UNSIGNED.get(inst.op, inst.op)] * (len(pairs) - 1) + [inst.op]
    result = b.apply(compare[0], *pairs[0])
    for op, pair in zip(compare[1:], pairs[1:], strict=True):
        result = b.select(b.apply(ops.EQ, *pair), result, b.apply(op, *pair))
    return [result]


def _with_carry(b: Words, op: Op, one: Value, other: Value) -> tuple[Value, list[Value]]:
    """The sum or difference of two limbs, and the carry out of it if there can be one."""
    if _is_zero(other):
        return one, []
    if _is_zero(one) and op is ops.ADD:
        return other, []
    result = b.apply(op, one, other)
    carry = b.apply(ops.ULT, result, one) if op is ops.ADD else b.apply(ops.ULT, one, other)
    return result, [b.resize(carry, I64)]


def _sum_columns(b: Words, op: Op, columns: list[list[Value]]) -> Parts:
    """Combine each column's first limb with the rest, carrying into the next column."""
    result = []
    for position, (total, *terms) in enumerate(columns[:-1]):
        carries: list[Value] = []
        for term in terms:
            total, carry = _with_carry(b, op, total, term)
            carries += carry
        result.append(total)
        if carries:
            columns[position + 1].append(b.fold(ops.ADD, carries))
    return [*result, b.fold(op, columns[-1])]


@RULES.of(ops.ADD, ops.SUB)
def _add(b: Words, inst: Value) -> Parts:
    left, right = map(b.parts, inst.args)
    if len(left) == 2:
        return b.apply(raw.WIDE_ADD if inst.op is ops.ADD else raw.WIDE_SUB, *left, *right).results
    return _sum_columns(b, inst.op, [list(pair) for pair in zip(left, right, strict=True)])


@RULES.of(ops.MUL)
def _multiply(b: Words, inst: Value) -> Parts:
    left, right = map(b.parts, inst.args)
    columns = [[_ZERO] for _ in left]
    for row, one in enumerate(left):
        for column, other in enumerate(right[: len(left) - row], row):
            if _is_zero(one) or _is_zero(other):
                continue
            if column + 1 == len(columns):
                columns[column].append(b.apply(ops.MUL, one, other))
                continue
            low, high = b.apply(raw.WIDE_MUL, one, other).results
            columns[column].append(low)
            columns[column + 1].append(high)
    return _sum_columns(b, ops.ADD, columns)


@RULES.of(ops.SHL, ops.LSHR, ops.ASHR)
def _shift(b: Words, inst: Value) -> Parts:
    """By whole limbs, then by bits. `limbs` runs from the end that bits fall off."""
    order = -1 if inst.op is ops.SHL else 1
    limbs = list(b.parts(inst.args[0]))[::order]
    count = b.parts(inst.args[1])[0]
    fill = b.apply(ops.ASHR, limbs[-1], 63) if inst.op is ops.ASHR else _ZERO
    for stage in range((len(limbs) - 1).bit_length()):
        moved = limbs[1 << stage :] + [fill] * (1 << stage)
        if count.op is not ops.CONST:
            moves = b.apply(ops.NE, b.apply(ops.AND, count, 64 << stage), 0)
            limbs = [b.select(moves, *pair) for pair in zip(moved, limbs, strict=True)]
        elif count.aux & 64 << stage:
            limbs = moved
    if count.op is ops.CONST and not count.aux % 64:
        return limbs[::order]
    forwards, backwards = (ops.SHL, ops.LSHR) if inst.op is ops.SHL else (ops.LSHR, ops.SHL)

    def entering(limb: Value) -> Value:
        if count.op is ops.CONST:
            return b.apply(backwards, limb, -count.aux % 64)
        # In two steps, because a count of 64 would be masked to 0.
        return b.apply(backwards, b.apply(backwards, limb, 1), b.apply(ops.XOR, count, 63))

    shifted = [
        b.apply(ops.OR, b.apply(forwards, limb, count), entering(following))
        for limb, following in pairwise(limbs)
    ]
    return [*shifted, b.apply(inst.op, limbs[-1], count)][::order]


@RULES.of(ops.CLZ, ops.CTZ, ops.POPCOUNT)
def _count_bits(b: Words, inst: Value) -> Parts:
    limbs = b.parts(inst.args[0])[:: -1 if inst.op is ops.CTZ else 1]
    count = b.apply(inst.op, limbs[0])
    for limb in limbs[1:]:
        if inst.op is not ops.POPCOUNT:
            count = b.select(b.apply(ops.EQ, limb, 0), count, 0)
        count = b.apply(ops.ADD, count, b.apply(inst.op, limb))
    return [count, *[_ZERO] * (len(limbs) - 1)]


@RULES.of(ops.BSWAP)
def _swap_bytes(b: Words, inst: Value) -> Parts:
    return [b.apply(ops.BSWAP, limb) for limb in reversed(b.parts(inst.args[0]))]


def _pieces(type_: Type) -> Iterator[tuple[int, Type]]:
    """The offset and type of each access that together cover a value's bytes, and no more."""
    offset, size = 0, -(-type_.count // 8)
    while offset < size:
        piece = types.integer(min(64, 4 << (size - offset).bit_length()))
        yield offset, piece
        offset += piece.size


@RULES.of(ops.LOAD, raw.READ)
def _load(b: Words, inst: Value) -> Parts:
    (part_type, *_) = b.flat_types([inst.type])
    parts: list[Value] = []
    for offset, piece in _pieces(inst.type):
        loaded = b.emit(inst.op, piece, [b.displaced(inst.args[0], offset)], inst.aux)
        loaded = b.resize(loaded, part_type)
        if offset % 8:
            loaded = b.apply(ops.OR, parts.pop(), b.apply(ops.SHL, loaded, offset % 8 * 8))
        parts.append(loaded)
    return b.without_spare_bits(parts, inst.type) if inst.type.count % 8 else parts


@RULES.of(ops.STORE, raw.WRITE)
def _store(b: Words, inst: Value) -> None:
    location, value = inst.args
    parts = b.parts(value)
    # The last piece goes first, so that a store that runs off its object changes nothing.
    for offset, piece in reversed(list(_pieces(value.type))):
        part = parts[offset // 8]
        if offset % 8:
            part = b.apply(ops.LSHR, part, offset % 8 * 8)
        b.emit(inst.op, VOID, [b.displaced(location, offset), b.resize(part, piece)], inst.aux)
