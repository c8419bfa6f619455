"""Find the locals whose every use is a plain access, in bounds, at a constant offset.

Nothing else can reach such a local and none of its accesses can fault, so it need not be in memory.
The same goes for a Mu object or cell, which counts as a local here.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops
from ferrule.ir.module import Function
from ferrule.ir.types import FLOATS, INDIRECT, OPAQUE, Type
from ferrule.ir.values import Value, signed
from ferrule.opt.calls import direct_callee
from ferrule.opt.constants import has_constant
from ferrule.opt.objects import bytes_touched

# A longer copy is cheaper as a copy than as loads and stores.
LONGEST_SPLIT_COPY: Final = 96

_ALLOCATING: Final = frozenset((ops.LOCAL, ops.NEW, ops.ALLOCA))
# The kinds of value for which a constant can say "zero".
_PROMOTABLE: Final = {"int", "vector", "capability"} | FLOATS | INDIRECT | OPAQUE


class Uses:
    """What is done to one LOCAL. Each access comes with its offset."""

    __slots__ = (
        "accesses",
        "borrowers",
        "copied_in",
        "copied_out",
        "fills",
        "is_simple",
        "local",
        "pointers",
        "size",
    )

    def __init__(self, local: Value) -> None:
        self.local = local
        self.size: int = (local.aux if local.op is ops.LOCAL else local.type.members[0]).size
        self.is_simple = True
        self.pointers: list[Value] = []  # into it, other than itself
        self.accesses: list[tuple[int, Value]] = []  # LOADs and STOREs
        self.borrowers: list[Value] = []
        self.fills: list[tuple[int, Value]] = []
        self.copied_in: list[tuple[int, Value]] = []
        self.copied_out: list[tuple[int, Value]] = []


def accessed_type(access: Value) -> Type:
    return access.type if access.op is ops.LOAD else access.args[1].type


def simple_locals(function: Function, may_be_lent: bool = False) -> list[Uses]:
    """With `may_be_lent`, a call that only borrows a local's address counts as simple too."""
    found = []
    places: dict[Value, tuple[Uses, int]] = {}
    known = places.keys()
    for block in function.blocks:
        for inst in block.insts:
            if inst.op in _ALLOCATING and not inst.exits:
                found.append(Uses(inst))
                places[inst] = (found[-1], 0)
                continue
            if known.isdisjoint(inst.args):
                continue
            for position, arg in enumerate(inst.args):
                if arg in places:
                    uses, offset = places[arg]
                    distance = None if inst.op.effects else _displacement(inst)
                    if distance is not None:
                        places[inst] = (uses, offset + distance)
                        uses.pointers.append(inst)
                    elif may_be_lent and _borrows(inst, position):
                        uses.borrowers.append(inst)
                    elif not _record(uses, offset, inst, position):
                        uses.is_simple = False
        for edge in block.insts[-1].exits:
            for arg in edge.args:
                if arg in places:
                    places[arg][0].is_simple = False
    return [uses for uses in found if uses.is_simple]


def _displacement(inst: Value) -> int | None:
    """How far `inst` points from its first operand, if it only does that, and by a constant."""
    op = inst.op
    if op is ops.GETIREF:
        return 0
    if op is ops.GETFIELDIREF:
        return int(inst.args[0].type.members[0].offsets[inst.aux])
    if has_constant(inst, ops.PTRADD):
        return signed(inst.args[1])
    if has_constant(inst, ops.GETELEMIREF):
        index, sequence = signed(inst.args[1]), inst.args[0].type.members[0]
        return index * sequence.members[0].size if 0 <= index < sequence.count else None
    return None


def _borrows(call: Value, position: int) -> bool:
    callee = direct_callee(call) if call.op is ops.CCALL and not call.exits else None
    if callee is None or not 0 < position <= callee.signature.count:
        return False
    return not (callee.summary.captured | callee.summary.returned) >> position - 1 & 1


def _record(uses: Uses, offset: int, inst: Value, position: int) -> bool:
    """Note that operand `position` of `inst` points at `offset`, and say if that is simple."""
    op = inst.op
    if op is ops.LOAD or op is ops.STORE:
        type_ = accessed_type(inst)
        if position or inst.exits or not inst.aux.is_plain:
            return False
        if type_.kind not in _PROMOTABLE:
            return False
        size = bytes_touched(type_)
        uses.accesses.append((offset, inst))
    elif op is ops.MEMFILL and inst.args[1].op is inst.args[2].op is ops.CONST:
        size = inst.args[2].aux
        uses.fills.append((offset, inst))
    elif op is ops.MEMCOPY and inst.args[2].op is ops.CONST:
        size = inst.args[2].aux
        if size > LONGEST_SPLIT_COPY:
            return False
        (uses.copied_out if position else uses.copied_in).append((offset, inst))
    else:
        return False
    return bool(0 <= offset <= uses.size - size)
