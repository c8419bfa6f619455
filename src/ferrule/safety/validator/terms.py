"""What the validator reads from an expression: which object it is in, and how far it can reach."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from typing import Final

from ferrule.ir import ops, raw
from ferrule.ir.module import Global
from ferrule.ir.opcode import Op
from ferrule.ir.values import Value, signed


def identity(value: Value) -> Hashable:
    return value.aux if value.op is ops.CONST else value


def object_at(value: Value) -> Hashable:
    """The symbol or frame object that a lower or an address is the start of, if it plainly is."""
    value = value.args[0] if value.op is raw.BASE else value
    return value if value.op is raw.FRAME else value.aux if value.op is ops.SYMBOL else None


def fixed_size(found: Hashable, writes: bool) -> int | None:
    if isinstance(found, Value):
        return int(found.aux.size)
    if isinstance(found, Global) and found.is_final and not (writes and found.read_only):
        return found.size
    return None


def _without_constants(address: Value) -> tuple[Value, int]:
    offset = 0
    for _ in range(32):
        if address.op is not ops.ADD or address.args[1].op is not ops.CONST:
            break
        address, offset = address.args[0], offset + signed(address.args[1])
    return address, offset


def subject_of(address: Value) -> tuple[Hashable, int]:
    """An address as a constant added to a value, an (object, index or None) pair, or two terms."""
    root, offset = _without_constants(address)
    if (found := object_at(root)) is not None:
        return (found, None), offset
    if root.op is ops.ADD:
        for base, index in (root.args, root.args[::-1]):
            base, more = _without_constants(base)
            if (found := object_at(base)) is not None:
                return (found, index), offset + more
        return frozenset(map(term, root.args)), offset
    return ("constant", offset + root.aux) if root.op is ops.CONST else (root, offset)


def term(value: Value) -> tuple[Value, int]:
    """A value as another, shifted left."""
    if value.op is ops.SHL and value.args[1].op is ops.CONST and value.args[1].aux <= 3:
        return value.args[0], value.args[1].aux
    return value, 0


def reach_of(value: Value, depth: int = 8) -> int:
    """A bound on an integer, as the bits of its register that count."""
    anything = (1 << 8 * value.type.size) - 1
    if value.op is ops.CONST:
        return int(value.aux)
    rule = _REACHES.get(value.op)
    if rule is None or depth == 0:
        return anything
    if value.op in (ops.SHL, ops.LSHR) and not (
        value.args[1].op is ops.CONST and value.args[1].aux < value.type.count
    ):
        return anything
    bounds = [reach_of(arg, depth - 1) for arg in value.args]
    if value.op is ops.SEXT and bounds[0] >> (value.args[0].type.count - 1):
        return anything
    return min(rule(*bounds), anything)


_REACHES: Final[dict[Op, Callable[..., int]]] = {
    **dict.fromkeys((ops.ZEXT, ops.SEXT, ops.TRUNC), lambda a: a),
    **dict.fromkeys((ops.OR, ops.XOR), lambda a, b: (1 << (a | b).bit_length()) - 1),
    ops.SELECT: lambda _, a, b: max(a, b),
    ops.AND: min,
    ops.ADD: operator.add,
    ops.MUL: operator.mul,
    ops.SHL: operator.lshift,
    ops.LSHR: operator.rshift,
    ops.UDIV: lambda a, _: a,
    ops.UREM: lambda a, b: min(a, max(b - 1, 0)),
}
