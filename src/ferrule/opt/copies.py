"""Turn each copy to or from a simple local into loads and stores that match the local's fields.

Eight bytes move as a pointer, capability and all, unless the local's other uses show that it never
holds a capability there, or that none is ever read from there. A copy that could carry a pointer at
an unknown offset is left whole. All the loads come before the stores, since ranges may overlap.
"""

from __future__ import annotations

from ferrule.ir import ops
from ferrule.ir.builder import Builder
from ferrule.ir.module import Function
from ferrule.ir.types import I64, PTR, VOID, Type, integer, is_pointer
from ferrule.ir.values import PLAIN, Value, const
from ferrule.opt.locals import Uses, accessed_type


class _Fields:
    """A local's layout, as its uses reveal it. Sets hold offsets."""

    def __init__(self, uses: Uses) -> None:
        self.types: dict[int, Type] = {}  # the widest access at each offset
        self.pointers: set[int] = set()
        for offset, access in uses.accesses:
            type_ = accessed_type(access)
            if is_pointer(type_):
                self.pointers.add(offset)
            if offset not in self.types or type_.size > self.types[offset].size:
                self.types[offset] = type_
        self.copied_in = _words_within(uses.copied_in)
        self.copied_out = _words_within(uses.copied_out)


def _words_within(copies: list[tuple[int, Value]]) -> set[int]:
    """Every offset at which a whole pointer would be part of one of `copies`."""
    return {at for start, copy in copies for at in range(start, start + copy.args[2].aux - 7)}


_Side = tuple[_Fields, int] | None  # a simple local and an offset in it, or any other memory


def split_copies(function: Function, simple: list[Uses]) -> bool:
    targets: dict[Value, _Side] = {}
    sources: dict[Value, _Side] = {}
    for uses in simple:
        if uses.copied_in or uses.copied_out:
            fields = _Fields(uses)
            targets.update((copy, (fields, offset)) for offset, copy in uses.copied_in)
            sources.update((copy, (fields, offset)) for offset, copy in uses.copied_out)
    if not targets and not sources:
        return False
    builder = Builder(function, function.blocks[0])
    for block in function.blocks:
        for inst in builder.restart(block):
            pieces = None
            if inst in targets or inst in sources:
                pieces = _pieces(inst, targets.get(inst), sources.get(inst))
            if pieces is None:
                block.insts.append(inst)
            else:
                _emit(builder, inst, pieces)
    return True


def _pieces(copy: Value, target: _Side, source: _Side) -> list[tuple[int, Type]] | None:
    """The offset and type of each load and store that stands for `copy`."""
    size = copy.args[2].aux
    sides = [side for side in (target, source) if side is not None]
    pointers = _pointer_offsets(copy, target, source)
    if pointers is None:
        return None
    fields = {
        at: layout.types[start + at]
        for layout, start in reversed(sides)
        for at in range(size)
        if start + at in layout.types
    }
    pieces = []
    at = 0
    while at < size:
        room = min((later for later in pointers if later > at), default=size) - at
        if at in pointers:
            type_ = PTR
        elif at in fields and fields[at].size <= room and _is_all_bits(fields[at]):
            type_ = fields[at]
        else:
            room = min(room, 8, min((later for later in fields if later > at), default=size) - at)
            alignment = (sides[0][1] + at) | 1 << room.bit_length() - 1
            type_ = integer(8 * (alignment & -alignment))
        pieces.append((at, type_))
        at += type_.size
    return pieces


def _pointer_offsets(copy: Value, target: _Side, source: _Side) -> list[int] | None:
    """Where in its range `copy` must carry a capability, or None if that cannot be known."""
    size = copy.args[2].aux
    offsets: list[int] = []
    for at in range(size - 7):
        is_field = any(side and side[1] + at in side[0].pointers for side in (target, source))
        passes_through = (
            (target is None or target[1] + at in target[0].copied_out)
            and (source is None or source[1] + at in source[0].copied_in)
            and at % copy.aux == 0
        )
        if not (is_field or passes_through):
            continue
        if offsets and at < offsets[-1] + 8:
            return None
        offsets.append(at)
    return offsets


def _is_all_bits(type_: Type) -> bool:
    """Whether a load and a store of this type move every bit of its bytes, and nothing else."""
    return type_.kind in ("int", "float", "double") and type_.count == 8 * type_.size


def _emit(builder: Builder, copy: Value, pieces: list[tuple[int, Type]]) -> None:
    def at(pointer: Value, offset: int) -> Value:
        if not offset:
            return pointer
        return builder.emit(ops.PTRADD, pointer.type, [pointer, const(I64, offset)])

    builder.loc = copy.loc
    target, source, _ = copy.args
    values = [
        builder.emit(ops.LOAD, type_, [at(source, offset)], PLAIN) for offset, type_ in pieces
    ]
    for (offset, _), value in zip(pieces, values, strict=True):
        builder.emit(ops.STORE, VOID, [at(target, offset), value], PLAIN)
