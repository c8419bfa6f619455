"""Integers of more than 128 bits, taken apart into 64-bit limbs as they are read.

clang makes them of a long run of packed bit-fields, and to check an overflow between 128-bit types
of mixed sign. Limbs are listed lowest first, and the top one's spare bits are kept zero.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Final

from ferrule.frontends.c.body import Body, Handler
from ferrule.frontends.c.layout import literal_bits
from ferrule.frontends.c.syntax import Unsupported
from ferrule.ir import ops, types
from ferrule.ir.opcode import TABLE
from ferrule.ir.types import I64, I128, VOID
from ferrule.ir.values import Access, Value, const

WIDE_TYPE = re.compile(r" i(129|1[3-9]\d|[2-9]\d\d|\d{4,})\b")
_LIMIT: Final = 1 << 14
_ZERO: Final = const(I64, 0)
_TRANSLATED = (
    "load store trunc zext sext and or xor add sub mul shl lshr ashr icmp call extractvalue"
)

Limbs = Sequence[Value]


def extend(handlers: Mapping[str, Handler]) -> dict[str, Handler]:
    """`handlers`, for a function in which WIDE_TYPE occurs."""

    def extended(opcode: str) -> Handler:
        def translate(body: Body, text: str) -> Value | None:
            found = WIDE_TYPE.search(f" {text}")
            if not found:
                return handlers[opcode](body, text)
            if int(found[1]) > _LIMIT:
                raise Unsupported(f"an integer of more than {_LIMIT} bits")
            result = _translate(body, opcode, f" {text}", found)
            if isinstance(result, Value):
                return result
            body.aggregates[body.name] = result
            return None

        return translate

    return {**handlers, **{opcode: extended(opcode) for opcode in _TRANSLATED.split()}}


def _translate(body: Body, opcode: str, text: str, found: re.Match[str]) -> Value | Limbs:
    bits, before, after = int(found[1]), text[: found.start()], text[found.end() :].lstrip(", ")
    refusal = Unsupported(f"the operation '{opcode}' on an integer of {bits} bits")
    if opcode in ("load", "store") and "atomic" not in before:
        return _access(body, opcode, bits, after, Access(volatile="volatile" in before))
    if opcode in ("trunc", "zext", "sext"):
        return _convert(body, opcode, *text.split()[-4:])
    if opcode == "extractvalue":
        members = body.aggregates[after.split()[-2].rstrip(",")]
        return members[-1] if after.endswith("1") else members[:-1]
    if opcode == "call":
        call = re.search(r"@llvm\.([su])(\w+)\.with\.overflow\.\w+\(\w+ (\S+), \w+ (\S+)\)", text)
        if not call:
            raise refusal
        operands = [_limbs(body, bits, spelled) for spelled in call.groups()[2:]]
        return _overflowing(body, call[2], call[1] == "s", bits, *operands)
    if opcode in ("load", "store"):
        raise refusal
    first, second = after.split(", ")
    left = _limbs(body, bits, first)
    if opcode in ("shl", "lshr", "ashr"):
        if second[0] == "%":
            raise refusal
        return _shift(body, opcode, bits, left, literal_bits("int", second) % bits)
    right = _limbs(body, bits, second)
    if opcode == "icmp":
        return _compare(body, before.split()[-1], bits, left, right)
    return _resized(body, _combine(body, opcode, left, right), 64 * len(left), bits)


def _limbs(body: Body, bits: int, text: str) -> Limbs:
    if text in body.aggregates:
        return body.aggregates[text]
    if text in body.values:
        value = body.resize(body.values[text], I128 if bits > 64 else I64)
        halves = [value, body.apply(ops.LSHR, value, 64)] if bits > 64 else [value]
        return [body.resize(half, I64) for half in halves]
    number = literal_bits("int", text) % (1 << bits)
    return [const(I64, number >> start) for start in range(0, bits, 64)]


def _resized(body: Body, limbs: Limbs, old: int, new: int, signed: bool = False) -> Limbs:
    result, fill = list(limbs), _ZERO
    if signed:
        top = body.apply(ops.SHL, result[-1], -old % 64)
        result[-1], fill = body.apply(ops.ASHR, top, -old % 64), body.apply(ops.ASHR, top, 63)
    count = -(-new // 64)
    result = (result + [fill] * count)[:count]
    if new % 64:
        result[-1] = body.apply(ops.AND, result[-1], (1 << new % 64) - 1)
    return result


def _access(body: Body, opcode: str, bits: int, text: str, access: Access) -> Limbs:
    source, _, text = text.partition(", ") if opcode == "store" else ("", "", text)
    pointer = body.operand(text.rpartition(", align")[0])
    stored = _limbs(body, bits, source) if source else ()
    loaded = []
    for start in range(0, bits, 64):
        type_, place = types.integer(min(bits - start, 64)), body.displaced(pointer, start // 8)
        if stored:
            body.emit(ops.STORE, VOID, [place, body.resize(stored[start // 64], type_)], access)
        else:
            loaded.append(body.resize(body.emit(ops.LOAD, type_, [place], access), I64))
    return loaded


def _convert(body: Body, opcode: str, source: str, text: str, _: str, target: str) -> Value | Limbs:
    old, new = int(source[1:]), int(target[1:])
    limbs = _resized(body, _limbs(body, old, text), old, new, opcode == "sext")
    if new > 128:
        return limbs
    value = limbs[0]
    if new > 64:
        high = body.apply(ops.SHL, body.resize(limbs[1], I128), 64)
        value = body.apply(ops.OR, high, body.resize(value, I128))
    return body.resize(value, types.integer(new))


def _shift(body: Body, opcode: str, bits: int, limbs: Limbs, count: int) -> Limbs:
    """Every shift is a window on the limbs, with zeros below them and their extension above."""
    size = len(limbs)
    padded = [*[_ZERO] * size, *_resized(body, limbs, bits, 128 * size + 64, opcode == "ashr")]
    first, skip = divmod(64 * size + (-count if opcode == "shl" else count), 64)
    window = padded[first : first + size]
    if skip:
        window = [
            body.apply(
                ops.OR, body.apply(ops.LSHR, low, skip), body.apply(ops.SHL, high, 64 - skip)
            )
            for low, high in zip(window, padded[first + 1 :], strict=False)
        ]
    return _resized(body, window, 64 * size, bits)


def _combine(body: Body, opcode: str, left: Limbs, right: Limbs) -> Limbs:
    if opcode == "mul":
        total: Limbs = [_ZERO] * len(left)
        for place, factor in enumerate(right):
            for op, offset in ((ops.MUL, place), (ops.UMULH, place + 1)):
                row = [body.apply(op, limb, factor) for limb in left[: len(left) - offset]]
                total = _combine(body, "add", total, [*[_ZERO] * offset, *row])
        return total
    if opcode not in ("add", "sub"):
        return [body.apply(TABLE[opcode.upper()], *pair) for pair in zip(left, right, strict=True)]
    limbs, carry = [], None
    for x, y in zip(left, right, strict=True):
        limb, carry = body.with_carry(ops.UADDO if opcode == "add" else ops.USUBO, x, y, carry)
        limbs.append(limb)
    return limbs


def _compare(body: Body, predicate: str, bits: int, left: Limbs, right: Limbs) -> Value:
    if predicate in ("eq", "ne"):
        differences = _ZERO
        for limb in _combine(body, "xor", left, right):
            differences = body.apply(ops.OR, differences, limb)
        return body.apply(TABLE[predicate.upper()], differences, 0)
    if predicate[1:] in ("gt", "le"):
        left, right = right, left
    room = 64 * len(left) + 64
    left, right = (_resized(body, x, bits, room, predicate[0] == "s") for x in (left, right))
    sign = _combine(body, "sub", left, right)[-1]
    return body.apply(ops.SLT if predicate[2] == "t" else ops.SGE, sign, 0)


def _overflowing(body: Body, opcode: str, signed: bool, bits: int, *operands: Limbs) -> Limbs:
    """The limbs of the wrapped result, then whether it differs from the exact one."""
    room = 128 * len(operands[0])
    exact = _combine(body, opcode, *(_resized(body, x, bits, room, signed) for x in operands))
    wrapped = _resized(body, exact, room, bits)
    return [
        *wrapped,
        _compare(body, "ne", room, exact, _resized(body, wrapped, bits, room, signed)),
    ]
