"""The core of the pass that lowers managed values: how they are held, and how they are checked.

A ref, a funcref, a tagref64 and each opaque reference is one CAP, so no C signature can pass for a
Mu one. An iref is a `Place`: its object, and an index into an array within it. Every location is an
element of some array, if only of an array of one, so one unsigned comparison checks an access and
SHIFTIREF can never reach a neighbouring field. Addressing itself never faults.

An object whose address is in a register is nailed, and its type and length never change. So what
one check has shown holds wherever that check dominates, across calls and safepoints too.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Final, NamedTuple

from ferrule.ir import cfg, common, ops, raw, types
from ferrule.ir.module import Function, Module
from ferrule.ir.opcode import TABLE
from ferrule.ir.types import CAP, I1, I64, VOID, Type
from ferrule.ir.values import TRUSTED, Access, Block, Value, const
from ferrule.lower import descriptors, layout
from ferrule.lower.indices import indices_in_range
from ferrule.lower.sweep import Parts, Rules, Splitter

RULES: Final = Rules()
ZERO: Final = const(I64, 0)
ONE: Final = const(I64, 1)
NULL: Final = const(CAP, 0)
# For words that the runtime shares. Even a call that "writes nothing" may change them.
OBSERVED: Final = Access(volatile=True, trusted=True)
IREF_PARTS: Final = (CAP, I64, I64, I64)
# What is lowered here even if no managed value is involved.
MU_ONLY: Final = frozenset(
    op
    for op in TABLE.values()
    if op.name.startswith(common.PREFIX) or op.form in ("alias", "trap", "watchpoint", "wpbranch")
)
_NEVER_COLLECTS: Final = frozenset((raw.FAULT_IF, ops.SDIV, ops.SREM, ops.UDIV, ops.UREM))
_TRUE: Final = const(I1, 1)
_RECENT_FACTS: Final = 4  # how far back a search for a dominating fact goes


class Place(NamedTuple):
    """Element `position` of the `length` that lie from `start`, in the object `base`.

    It exists if `base` is not NULL, and its position and that of each `enclosing` element is below
    its length. `length_covers_null` says that some length is 0 whenever `base` is NULL. An iref is
    passed as the first four fields, with everything else folded into `length`.
    """

    base: Value
    start: Value
    position: Value = ZERO
    length: Value = ONE
    enclosing: tuple[tuple[Value, Value], ...] = ()
    length_covers_null: bool = False

    @property
    def bounds(self) -> tuple[tuple[Value, Value], ...]:
        """Each position and length that constants do not settle."""
        position, length = self.position, self.length
        if position.op is length.op is ops.CONST and position.aux < length.aux:
            return self.enclosing
        return (*self.enclosing, (position, length))


class Managed(Splitter):
    rules = RULES

    def __init__(self, function: Function, module: Module) -> None:
        super().__init__(function, module)
        self.places: dict[Value, Place] = {}
        self.null_tests: dict[Value, tuple[Value, bool]] = {}  # the ref, and if true means NULL
        self.newest: Value | None = None  # an object that no collection can have seen yet
        self.kept: Value | None = None  # the part of the frame that holds keep-alives
        self._sources = cfg.predecessors(function)
        self._dominators = cfg.DominatorTree(self._sources)
        self.in_range = indices_in_range(function, self._dominators)
        self._origin = 0
        self._facts: dict[Hashable, list[tuple[int, Value]]] = {}

    @staticmethod
    def part_types(type_: Type) -> Sequence[Type] | None:
        if type_.kind not in types.MANAGED:
            return None
        return IREF_PARTS if type_.kind == "iref" else (CAP,)

    def run(self) -> None:
        super().run()
        insts = [inst for block in self.function.blocks for inst in block.insts]
        if any(inst.op is ops.SETJMP for inst in insts):
            # A throw that left this frame would leave its jump buffers looking alive.
            for inst in insts:
                if inst.op is raw.ENTER and not inst.exits:
                    inst.aux = inst.aux._replace(no_throw=True)

    def begin(self, block: Block) -> None:
        super().begin(block)
        self._origin = block.id
        self.newest = None

    def concerns(self, inst: Value) -> bool:
        return inst.op in MU_ONLY or inst.op is ops.CCALL or super().concerns(inst)

    def visit(self, inst: Value) -> None:
        if inst.op in MU_ONLY and inst.op not in RULES:
            raise self.refuse(f"{inst.op.name} needs a ferrule.Client to carry it out")
        super().visit(inst)

    def keep(self, inst: Value) -> None:
        super().keep(inst)
        if inst.op.effects and inst.op not in _NEVER_COLLECTS:
            self.newest = None
        if inst.op is ops.BRANCH2:
            self._learn_from(inst)

    def enter(self, callee: Function, *args: Value, convention: str = "ferrule") -> Parts:
        self.newest = None
        return super().enter(callee, *args, convention=convention)

    # What is known.

    def remember(self, key: Hashable, value: Value = _TRUE) -> Value:
        """Record a fact, or a value that is available, for all the code that this dominates."""
        self._facts.setdefault(key, []).append((self._origin, value))
        return value

    def recall(self, key: Hashable) -> Value | None:
        for origin, value in self._facts.get(key, ())[-_RECENT_FACTS:]:
            if self._dominators.dominates(origin, self._origin):
                return value
        return None

    def _learn_from(self, branch: Value) -> None:
        if branch.args[0] in self.null_tests:
            base, true_means_null = self.null_tests[branch.args[0]]
            target = branch.exits[true_means_null].target.id
            if len(self._sources[target]) == 1:
                self._facts.setdefault(base, []).append((target, _TRUE))

    def may_be_null(self, base: Value) -> bool:
        return base.op is not ops.SYMBOL and self.recall(base) is None

    # Refs.

    def word(self, value: Value) -> Value:
        """The one part of a managed value, as an integer."""
        return self.bits(self.parts(value)[0])

    def bits(self, held: Value) -> Value:
        if held.op is raw.FORGE:
            return held.args[0]
        if held.op is ops.CONST:
            return const(I64, held.aux)
        return held.aux.viewed_as(I64) if held.op is ops.SYMBOL else self.apply(raw.BASE, held)

    def forge(self, word: Value) -> Value:
        return self.apply(raw.FORGE, word)

    def read(self, type_: Type, address: Value, offset: int = 0, access: Access = TRUSTED) -> Value:
        if type_ is CAP:
            return self.forge(super().read(I64, address, offset, access))
        return super().read(type_, address, offset, access)

    def is_null(self, base: Value) -> Value:
        return self.apply(ops.EQ, self.bits(base), 0)

    def require_object(self, base: Value) -> Value:
        """The address of `base`, once it is known not to be NULL."""
        if self.may_be_null(base):
            self.fault_if(self.is_null(base), "null-pointer")
            self.remember(base)
        return self.bits(base)

    def descriptor(self, type_: Type) -> Value:
        try:
            return descriptors.descriptor(self.module, type_).viewed_as(I64)
        except descriptors.TooIntricate as error:
            raise self.refuse(str(error)) from None

    def trailer(self, header: Value) -> Value:
        """A pinnable object's trailer. For any other object, its descriptor's SELF."""
        return self.offset(self.apply(ops.OR, header, 15), 1)

    def length_of(self, base: Value, hybrid: Type) -> Value:
        """A hybrid's length, or 0 for NULL."""
        if known := self.recall((base, "length")):
            return known
        if not self.may_be_null(base) and not hybrid.is_native:
            word = self.read(I64, self.bits(base), layout.LENGTH)
        else:
            done = self.new_block(I64)
            if self.may_be_null(base):
                self.leave_if(self.is_null(base), done, ZERO)
            word = self.read(I64, self.bits(base), layout.LENGTH)
            if hybrid.is_native:
                # No length is as large as an address, so such a word is a pinnable object's upper.
                pinnable = self.new_block(cold=True)
                self.leave_if(self.apply(ops.UGE, word, self.bits(base)), pinnable)
                self.branch(done, word)
                self.block = pinnable
                word = self.read(I64, self.trailer(word), layout.TRAILER_LENGTH)
            (word,) = self.join(done, word)
        return self.remember((base, "length"), self.apply(ops.LSHR, word, layout.LENGTH_SHIFT))

    # Irefs.

    def place(self, value: Value) -> Place:
        if value in self.places:
            return self.places[value]
        if value.op is ops.SYMBOL:
            cell = descriptors.cell(self.module, value.aux).viewed_as(I64)
            payload = self.offset(cell, layout.CELL_PAYLOAD)
            base = self.forge(payload)
            self.remember(base)
            return Place(base, payload)
        base, start, position, length = self.split.get(value) or (NULL, ZERO, ZERO, ZERO)
        return Place(base, start, position, length, length_covers_null=True)

    def parts(self, value: Value) -> Parts:
        if value.type.kind != "iref":
            return super().parts(value)
        place = self.place(value)
        conditions = [self.apply(ops.ULT, *bound) for bound in place.enclosing]
        if not place.length_covers_null and self.may_be_null(place.base):
            conditions.append(self.apply(ops.NE, self.bits(place.base), 0))
        length = place.length
        for condition in conditions:
            length = self.select(condition, length, 0)
        return place.base, place.start, place.position, length

    def constant_parts(self, constant: Value) -> Parts:
        if constant.op is ops.SYMBOL:
            return (descriptors.function_record(self.module, constant.aux).viewed_as(CAP),)
        return (const(CAP, constant.aux),)

    def plus(self, one: Value, other: Value) -> Value:
        if one.op is other.op is ops.CONST:
            return const(I64, one.aux + other.aux)
        if other.op is ops.CONST:
            return self.offset(one, other.aux)
        return other if one.op is ops.CONST and not one.aux else self.apply(ops.ADD, one, other)

    def times(self, value: Value, factor: int) -> Value:
        if value.op is ops.CONST:
            return const(I64, value.aux * factor)
        if factor & (factor - 1) or not 0 < factor < 1 << 64:
            return self.apply(ops.MUL, value, factor)
        return value if factor == 1 else self.apply(ops.SHL, value, factor.bit_length() - 1)

    def address(self, place: Place, element: Type) -> Value:
        return self.plus(place.start, self.times(place.position, element.size))

    def within(self, place: Place, element: Type, offset: int) -> Place:
        """The lone location at `offset` into the element that `place` names."""
        start = self.offset(self.address(place, element), offset)
        return Place(place.base, start, ZERO, ONE, place.bounds, place.length_covers_null)

    def require(self, place: Place) -> None:
        """Fault unless the location exists."""
        if not (place.length_covers_null and place.bounds):
            self.require_object(place.base)
        for bound in place.bounds:
            if self.recall(bound) is None:
                self.fault_outside(self.apply(ops.UGE, *bound), place.base)
                self.remember(bound)
        if self.may_be_null(place.base):
            self.remember(place.base)

    def fault_outside(self, condition: Value, base: Value) -> None:
        if not self.may_be_null(base):
            self.fault_if(condition, "out-of-bounds")
            return
        outside = self.new_block(cold=True)
        self.leave_if(condition, outside)
        rest, self.block = self.block, outside
        self.fault_if(self.is_null(base), "null-pointer")
        self.emit(ops.FAULT, VOID, [], "out-of-bounds")
        self.block = rest

    def checked_address(self, location: Value) -> Value:
        place = self.place(location)
        self.require(place)
        return self.address(place, location.type.members[0])

    def mark_card(self, base: Value, address: Value) -> None:
        """The write barrier. No collection has seen the newest object, so that is not old."""
        if base is not self.newest:
            card = self.apply(ops.LSHR, address, layout.CARD_SHIFT)
            self.write(card, 0, const(types.I8, 1), OBSERVED)
