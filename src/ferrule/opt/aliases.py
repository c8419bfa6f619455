"""Which accesses can touch the same bytes.

An access that does not fault lies inside the object that its pointer was derived from, so pointers
derived from different objects never alias, whatever their offsets. C's types are not trusted; Mu's
are, because its casts are checked. A raw address has no capability to vouch for it, so it names an
object only when a constant offset puts it inside.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops, raw
from ferrule.ir.loops import Loop, LoopForest
from ferrule.ir.module import Function
from ferrule.ir.opcode import FREES, WRITES
from ferrule.ir.types import MANAGED, Type
from ferrule.ir.values import Value
from ferrule.opt.bits import possible_bits
from ferrule.opt.calls import direct_callee
from ferrule.opt.objects import base_and_offset, known_size

# Spaces. A whole pointer reaches shadow as well as data, and a trusted address reaches anything.
ANY: Final = 0
DATA: Final = 1
SHADOW: Final = 2
HEAP: Final = 3  # through an iref

LOADS: Final = frozenset((ops.LOAD, raw.READ, raw.READ_LOWER))
STORES: Final = frozenset((ops.STORE, raw.WRITE, raw.WRITE_LOWER))

_FARTHEST: Final = 1 << 48  # offsets below this cannot wrap
_LONGEST_DERIVATION: Final = 8
_MOST_LOOP_WRITES: Final = 32


class Place:
    """`size` bytes at `base` + `offset`, which are within [`low`, `high`) from `anchor`.

    `origin` is the value whose capability the access uses, or None for a raw address.
    """

    __slots__ = ("anchor", "base", "high", "low", "offset", "origin", "size", "space", "type")

    def __init__(self, location: Value, type_: Type | None, size: int, space: int = ANY) -> None:
        base, offset = base_and_offset(location)
        if abs(offset) > _FARTHEST:
            base, offset = location, 0
        self.base = self.anchor = base
        self.offset = self.low = offset
        self.size = size
        self.high = offset + size
        self.type = type_
        self.space = HEAP if base.type.kind == "iref" else space
        self.origin: Value | None = base
        if base.op is ops.PTRADD:
            reach = possible_bits(base.args[1])
            if reach < _FARTHEST:
                self.anchor = base.args[0]
                self.high += reach
            self.origin = _origin(base)
        elif base.type.kind == "int":
            start = base.args[0] if base.op is raw.BASE else base
            is_inside = 0 <= offset <= (known_size(start) or -1) - size
            self.origin = start if is_inside else None

    def is_same(self, other: Place) -> bool:
        return self.base is other.base and self.offset == other.offset and self.type is other.type

    def overlaps(self, other: Place) -> bool:
        if self.space != other.space:
            return {self.space, other.space} != {DATA, SHADOW}
        if self.space == HEAP:
            return not _are_distinct_cells(self, other)
        if self.base is other.base:
            return -self.size < self.offset - other.offset < other.size
        if self.anchor is other.anchor:
            return self.low < other.high and other.low < self.high
        one, another = self.origin, other.origin
        if one is another or one is None or another is None:
            return True
        return not (_excludes(one, another) or _excludes(another, one))


def _origin(pointer: Value) -> Value:
    for _ in range(_LONGEST_DERIVATION):
        if pointer.op is not ops.PTRADD and pointer.op is not ops.WITHADDRESS:
            break
        pointer = pointer.args[0]
    return pointer


def _excludes(one: Value, other: Value) -> bool:
    """Whether `one` is an object that the different value `other` cannot lead to."""
    if one.op is ops.SYMBOL:
        are_final = other.op is ops.SYMBOL and one.aux.is_final and other.aux.is_final
        return are_final and one.aux is not other.aux
    if one.op is not ops.LOCAL and one.op is not raw.FRAME:
        return False
    if other.op is one.op or other.op is ops.SYMBOL:
        return True
    return other.op is ops.LOAD and not one.aux.escapes  # no memory holds its capability


def _are_distinct_cells(one: Place, other: Place) -> bool:
    if one.type is None or other.type is None:
        return False
    if not (one.type.kind in MANAGED and other.type.kind in MANAGED):
        are_numbers = {one.type.kind, other.type.kind} <= {"int", "float", "double"}
        if are_numbers and one.type is not other.type:
            return True
    left, right = one.base, other.base
    if left.op is ops.GETFIELDIREF is right.op and left.args[0].type is right.args[0].type:
        return bool(left.aux != right.aux)
    return left.op is ops.SYMBOL is right.op and left.aux is not right.aux


def place_of(access: Value) -> Place:
    """What one of LOADS or STORES touches."""
    op = access.op
    type_ = access.type if op in LOADS else access.args[1].type
    if op is raw.READ_LOWER or op is raw.WRITE_LOWER:
        return Place(access.args[0], type_, type_.size, SHADOW)
    is_checked_data = op.privileged and not access.aux.trusted
    return Place(access.args[0], type_, type_.size, DATA if is_checked_data else ANY)


def changed_by(inst: Value) -> list[Place] | None:
    """What `inst` may write. None means anything, or that it may free an object."""
    op = inst.op
    if op in LOADS or op in STORES:
        if inst.aux.order != "NOT_ATOMIC":
            return None
        return [place_of(inst)] if op in STORES else []
    if not op.effects & (WRITES | FREES) or op is ops.PTRCAST:
        # Running again clears a local; a safepoint lets the collector change the thread's state.
        if op is ops.LOCAL:
            return [Place(inst, None, inst.aux.size)]
        return None if op is raw.POLL else []
    if op is ops.MEMCOPY or op is ops.MEMFILL:
        size = inst.args[2]
        return [Place(inst.args[0], None, size.aux if size.op is ops.CONST else _FARTHEST)]
    if op is ops.CALL or op is ops.CCALL:
        callee = direct_callee(inst)
        if callee is not None and not callee.summary.writes and not callee.summary.frees:
            return []
    return None


def writes_in_loops(function: Function, forest: LoopForest) -> dict[Loop, list[Place] | None]:
    """What each loop may write, in the manner of `changed_by`."""
    found: dict[Loop, list[Place] | None] = {}
    for loop in forest.loops:
        found[loop] = _loop_writes(function, loop, found)
    return found


def _loop_writes(
    function: Function, loop: Loop, inner: dict[Loop, list[Place] | None]
) -> list[Place] | None:
    writes: list[Place] = []
    insts = (inst for index in loop.own_blocks for inst in function.blocks[index].insts)
    for parts in (map(inner.get, loop.children), (changed_by(i) for i in insts if i.op.effects)):
        for part in parts:
            if part is None or len(writes) > _MOST_LOOP_WRITES:
                return None
            writes += part
    return writes


def survives_loop(place: Place, writes: list[Place] | None) -> bool:
    # Every loop gets a safepoint later, at which the runtime may change the thread's words.
    if writes is None or place.base.op is raw.THREAD:
        return False
    return not any(map(place.overlaps, writes))
