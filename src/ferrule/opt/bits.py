"""Which bits of an integer can be ones, judged from the few instructions above it."""

from __future__ import annotations

from ferrule.ir import ops
from ferrule.ir.values import Value


def all_ones(value: Value) -> int:
    return (1 << value.type.count) - 1


def possible_bits(value: Value, depth: int = 4) -> int:
    """A mask of every one that `value` can have, which also bounds it as an unsigned number."""
    op = value.op
    if op is ops.CONST:
        return int(value.aux)
    full = (1 << value.type.count) - 1
    args = value.args
    if not depth or not args:
        return full
    depth -= 1
    if op is ops.ZEXT:
        return possible_bits(args[0], depth)
    if op is ops.AND:
        return possible_bits(args[0], depth) & possible_bits(args[1], depth)
    if op is ops.OR or op is ops.XOR or op is ops.SELECT:
        left = possible_bits(args[-2], depth)
        return left if left == full else left | possible_bits(args[-1], depth)
    if op is ops.ADD:
        left = possible_bits(args[0], depth)
        return left if left == full else _up_to(left + possible_bits(args[1], depth)) & full
    if op is ops.TRUNC:
        return possible_bits(args[0], depth) & full
    if op is ops.SHL or op is ops.LSHR:
        count = args[1]
        if count.op is ops.CONST and count.aux < value.type.count:
            shifted = possible_bits(args[0], depth)
            return int(shifted << count.aux & full if op is ops.SHL else shifted >> count.aux)
    elif op is ops.MUL:
        return _up_to(possible_bits(args[0], depth) * possible_bits(args[1], depth)) & full
    elif op is ops.UREM:
        return _up_to(max(possible_bits(args[1], depth) - 1, 0))
    elif op is ops.UDIV and args[1].op is ops.CONST:
        return _up_to(possible_bits(args[0], depth) // max(args[1].aux, 1))
    elif op is ops.CLZ or op is ops.CTZ or op is ops.POPCOUNT:
        return _up_to(value.type.count)
    return full


def is_non_negative(value: Value) -> bool:
    return not possible_bits(value) >> value.type.count - 1


def _up_to(bound: int) -> int:
    return (1 << bound.bit_length()) - 1
