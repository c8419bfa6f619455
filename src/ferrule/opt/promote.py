"""Promote simple locals to SSA values, replacing aggregates by their fields.

Accesses that overlap form one *slice*, and each slice becomes a variable that starts as zero. Where
the accesses disagree on offset or type, the variable holds the slice's bits. If one of them is a
pointer, so is the variable: storing a number then changes its address and keeps its capability,
just as memory does.
"""

from __future__ import annotations

from bisect import bisect_right
from typing import Final

from ferrule.ir import ops
from ferrule.ir.builder import Builder
from ferrule.ir.module import Function
from ferrule.ir.types import PTR, VOID, Type, integer, is_pointer
from ferrule.ir.values import Value, const
from ferrule.opt import ssa
from ferrule.opt.constants import zero
from ferrule.opt.copies import split_copies
from ferrule.opt.locals import Uses, accessed_type, simple_locals
from ferrule.opt.objects import bytes_touched

_MOST_SLICES: Final = 128  # more would only be spilled, at a parameter each in every loop


class _Slice:
    __slots__ = ("end", "is_mixed", "start", "type", "types", "variable")

    def __init__(self, start: int, type_: Type) -> None:
        self.start = start
        self.end = start + bytes_touched(type_)
        self.type = type_
        self.types = [type_]
        self.is_mixed = False
        self.variable = -1


def promote_locals(function: Function) -> bool:
    simple = simple_locals(function)
    if split_copies(function, simple):
        simple = simple_locals(function)
    variables: list[Type] = []
    rewrites: dict[Value, tuple[int, list[_Slice]]] = {}
    for uses in simple:
        slices = _slices(uses)
        if slices is None:
            continue
        for piece in slices:
            piece.variable = len(variables)
            variables.append(piece.type)
        _plan(uses, slices, rewrites)
    if not rewrites:
        return False
    _rewrite(function, rewrites)
    ssa.construct(function, variables)
    return True


def _slices(uses: Uses) -> list[_Slice] | None:
    """The local's slices in order, or None if it has to stay in memory."""
    if uses.copied_in or uses.copied_out:
        return None
    shapes = dict.fromkeys((offset, accessed_type(access)) for offset, access in uses.accesses)
    slices: list[_Slice] = []
    for offset, type_ in sorted(shapes, key=lambda shape: shape[0]):
        if slices and offset < slices[-1].end:
            last = slices[-1]
            last.end = max(last.end, offset + bytes_touched(type_))
            last.types.append(type_)
            last.is_mixed = True
        else:
            slices.append(_Slice(offset, type_))
    if len(slices) > _MOST_SLICES:
        return None
    for offset, fill in uses.fills:
        for piece in _overlapping(slices, offset, fill.args[2].aux):
            is_cleared = offset <= piece.start and piece.end <= offset + fill.args[2].aux
            piece.is_mixed |= bool(fill.args[1].aux) or not is_cleared
    for piece in slices:
        if piece.is_mixed:
            size = piece.end - piece.start
            if size > 8 or not all(map(_has_bits, piece.types)):
                return None
            piece.type = PTR if PTR in piece.types else integer(8 << (size - 1).bit_length())
    return slices


def _has_bits(type_: Type) -> bool:
    return type_ is PTR or (type_.kind in ("int", "float", "double") and type_.count % 8 == 0)


def _overlapping(slices: list[_Slice], offset: int, size: int) -> list[_Slice]:
    first = bisect_right(slices, offset, key=lambda piece: piece.end)
    last = bisect_right(slices, offset + size - 1, key=lambda piece: piece.start)
    return slices[first:last] if size else []


def _plan(
    uses: Uses, slices: list[_Slice], rewrites: dict[Value, tuple[int, list[_Slice]]]
) -> None:
    """Rewrite the accesses that are a whole slice, and leave the rest in `rewrites`."""
    rewrites[uses.local] = (0, slices)
    rewrites.update(dict.fromkeys(uses.pointers, (0, [])))
    for offset, fill in uses.fills:
        rewrites[fill] = (offset, _overlapping(slices, offset, fill.args[2].aux))
    for offset, access in uses.accesses:
        piece = slices[0] if len(slices) == 1 else _overlapping(slices, offset, 1)[0]
        if piece.is_mixed and accessed_type(access) is not piece.type:
            rewrites[access] = (offset, [piece])
        else:
            access.op = ssa.FETCH if access.op is ops.LOAD else ssa.ASSIGN
            access.aux = piece.variable
            del access.args[0]


def _rewrite(function: Function, rewrites: dict[Value, tuple[int, list[_Slice]]]) -> None:
    builder = Builder(function, function.blocks[0])
    for block in function.blocks:
        for inst in builder.restart(block):
            if inst not in rewrites:
                block.insts.append(inst)
                continue
            offset, slices = rewrites[inst]
            builder.loc = inst.loc
            if inst.op is ops.LOAD:
                inst.forward = _load(builder, slices[0], offset, inst.type)
            elif inst.op is ops.STORE:
                _store(builder, slices[0], offset, inst.args[1])
            elif inst.op is ops.MEMFILL:
                for piece in slices:
                    _fill(builder, piece, offset, inst)
            else:  # the local itself, or a pointer into it, which has no slices
                block.insts += [ssa.assign(piece.variable, zero(piece.type)) for piece in slices]


def _load(builder: Builder, piece: _Slice, offset: int, type_: Type) -> Value:
    bits = _bits(builder, builder.emit(ssa.FETCH, piece.type, [], piece.variable))
    bits = builder.apply(ops.LSHR, bits, 8 * (offset - piece.start))
    if type_.count < bits.type.count:
        bits = builder.emit(ops.TRUNC, integer(type_.count), [bits])
    return bits if bits.type is type_ else builder.emit(ops.BITCAST, type_, [bits])


def _store(builder: Builder, piece: _Slice, offset: int, value: Value) -> None:
    old = builder.emit(ssa.FETCH, piece.type, [], piece.variable)
    new = _inserted(builder, old, 8 * (offset - piece.start), _bits(builder, value))
    if piece.type is PTR:
        new = builder.apply(ops.WITHADDRESS, old, new)
    builder.emit(ssa.ASSIGN, VOID, [new], piece.variable)


def _fill(builder: Builder, piece: _Slice, offset: int, fill: Value) -> None:
    new = zero(piece.type)
    if piece.is_mixed:
        start = max(offset, piece.start)
        size = min(offset + fill.args[2].aux, piece.end) - start
        pattern = const(integer(8 * size), int.from_bytes(bytes([fill.args[1].aux]) * size))
        old = builder.emit(ssa.FETCH, piece.type, [], piece.variable)
        bits = _inserted(builder, old, 8 * (start - piece.start), pattern)
        new = builder.apply(ops.WITHADDRESS, new, bits) if piece.type is PTR else bits
    builder.emit(ssa.ASSIGN, VOID, [new], piece.variable)


def _inserted(builder: Builder, old: Value, shift: int, part: Value) -> Value:
    """The bits of `old`, with `part` in place of those from `shift` up."""
    whole = _bits(builder, old)
    if part.type is whole.type:
        return part
    kept = builder.apply(ops.AND, whole, ~((1 << part.type.count) - 1 << shift))
    if part.op is ops.CONST:
        return builder.apply(ops.OR, kept, part.aux << shift)
    widened = builder.emit(ops.ZEXT, whole.type, [part])
    return builder.apply(ops.OR, kept, builder.apply(ops.SHL, widened, shift))


def _bits(builder: Builder, value: Value) -> Value:
    if is_pointer(value.type):
        return builder.apply(ops.ADDRESS, value)
    if value.type.kind == "int":
        return value
    return builder.emit(ops.BITCAST, integer(value.type.count), [value])
