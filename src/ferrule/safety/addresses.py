"""What the passes that weaken checks can tell about an address from its expression alone."""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops, raw
from ferrule.ir.values import Value, signed

LARGEST_OFFSET: Final = 1 << 26  # sums of a few of these stay within checks.LARGEST_EXTENT
_DEEPEST: Final = 6


def peel(address: Value) -> tuple[Value, int]:
    """`address` as a root plus a small constant."""
    offset = 0
    for _ in range(_DEEPEST):
        if address.op is not ops.ADD or address.args[1].op is not ops.CONST:
            break
        total = offset + signed(address.args[1])
        if abs(total) > LARGEST_OFFSET:
            break
        address, offset = address.args[0], total
    return address, offset


def is_start_of(address: Value, lower: Value) -> bool:
    if address.op is raw.BASE:
        return address.args[0] is lower
    return address.op is ops.SYMBOL and lower.op is ops.SYMBOL and address.aux is lower.aux


def highest(value: Value, depth: int = _DEEPEST) -> int:
    """The most that an integer can be, unsigned."""
    op, args = value.op, value.args
    if op is ops.CONST:
        return int(value.aux)
    limit = (1 << 8 * value.type.size) - 1  # memory can hold any byte where an int<1> should be
    if not depth or op not in _BOUNDED:
        return limit
    if op is ops.SELECT:
        return max(highest(args[1], depth - 1), highest(args[2], depth - 1))
    left = highest(args[0], depth - 1)
    if op is ops.SEXT:
        return left if left < 1 << (args[0].type.count - 1) else limit
    if op is ops.ZEXT or op is ops.TRUNC or op is ops.UDIV:
        return min(left, limit)
    right = highest(args[1], depth - 1)
    if op is ops.AND:
        return min(left, right)
    if op is ops.UREM:
        return min(left, max(right - 1, 0))
    if op is ops.OR or op is ops.XOR:
        return (1 << max(left, right).bit_length()) - 1
    if op is ops.ADD or op is ops.MUL:
        return min(left + right if op is ops.ADD else left * right, limit)
    if args[1].op is not ops.CONST or right >= value.type.count:
        return limit
    return min(left << right, limit) if op is ops.SHL else left >> right


_BOUNDED: Final = frozenset(
    (
        *(ops.SELECT, ops.SEXT, ops.ZEXT, ops.TRUNC, ops.UDIV, ops.UREM),
        *(ops.AND, ops.OR, ops.XOR, ops.ADD, ops.MUL, ops.SHL, ops.LSHR),
    )
)
