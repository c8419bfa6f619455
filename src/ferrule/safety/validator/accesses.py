"""Finds the evidence for every access.

Checks are numbered, and two bit sets flow through the function: those that have passed on every
path, and those that have done so with nothing since that might free. A third holds the rooms that
are up to date or empty.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Final, NamedTuple, NoReturn

from ferrule.errors import InternalError
from ferrule.ir import entries, ops, raw
from ferrule.ir.checks import HIGH, LARGEST_EXTENT, LOW, NULL
from ferrule.ir.module import Function
from ferrule.ir.opcode import FREES, READS, WRITES
from ferrule.ir.types import CAP
from ferrule.ir.values import Value
from ferrule.safety.validator.terms import (
    fixed_size,
    identity,
    object_at,
    reach_of,
    subject_of,
    term,
)

_CHECKS: Final = (
    raw.CHECK,
    raw.CHECK_OFFSET,
    raw.CHECK_RANGE,
    raw.CHECK_INDEX,
    raw.MEASURE,
    raw.OPEN,
)
_WRITING: Final = (raw.WRITE, raw.SWAP_IF, raw.UPDATE)
_MAKE_CAPABILITIES: Final = (raw.READ_LOWER, raw.FRAME, raw.FORGE, ops.SELECT)
# The runtime's functions that take checked addresses: which operands, and whether it writes there.
_BULK: Final = {entries.COPY: ((1, True), (2, False)), entries.FILL: ((1, True),)}
_ATOMIC: Final = {
    entries.LOAD_POINTER: False,
    entries.EXCHANGE_POINTER: True,
    entries.SWAP_POINTER_IF: True,
}


class _Proof(NamedTuple):
    lower: Value
    start: int
    end: int
    writes: bool


def validate_accesses(function: Function) -> None:
    _Validator(function).run()


class _Validator:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.proofs: list[_Proof] = []
        # The checks about each subject: the first one's number, and a bit set counted from there.
        self.about: dict[Hashable, tuple[int, int]] = {}
        self.passed = self.fresh = self.rooms = 0
        self.measures: dict[int, Value] = {}  # by room number
        self.previous: Value | None = None  # the block's latest CHECK, if nothing freed since

    def run(self) -> None:
        for block, sets in zip(self.function.blocks, self._flow(), strict=True):
            self.passed, self.fresh, self.rooms = sets
            self.previous = None
            for inst in block.insts:
                if inst.op.effects:
                    self._effect(inst)
                if inst.op is not raw.BASE:
                    self._are_open(inst, inst.args)
                if inst.type is CAP and inst.op not in _MAKE_CAPABILITIES:
                    self._refuse(inst, "makes a capability")
                if inst.op is ops.SELECT:
                    self._same_kind(inst, inst.args[1:], [inst, inst])
                for edge in inst.exits:
                    self._same_kind(inst, edge.args, edge.target.params)
                    self._are_open(inst, edge.args)

    def _flow(self) -> list[tuple[int, int, int]]:
        """The three sets at the start of each block."""
        blocks = self.function.blocks
        summaries = []
        count = 0
        for block in blocks:
            first, since_free, frees = count, count, False
            rooms_set, rooms_kept = 0, -1
            for inst in block.insts:
                if inst.op.effects:
                    count += inst.op in _CHECKS
                    if _frees(inst):
                        since_free, frees = count, True
                    rooms_set, rooms_kept = _rooms(inst, rooms_set), _rooms(inst, rooms_kept)
            summaries.append((first, since_free, count, frees, rooms_set, rooms_kept))
        entering = [(0, 0, 0)] + [(-1, -1, -1)] * (len(blocks) - 1)
        again = True
        while again:
            again = False
            for block, summary in zip(blocks, summaries, strict=True):
                first, since_free, last, frees, rooms_set, rooms_kept = summary
                passed, fresh, rooms = entering[block.id]
                passed |= (1 << last) - (1 << first)
                fresh = (0 if frees else fresh) | (1 << last) - (1 << since_free)
                rooms = rooms & rooms_kept | rooms_set
                for edge in block.insts[-1].exits:
                    old = entering[edge.target.id]
                    new = entering[edge.target.id] = old[0] & passed, old[1] & fresh, old[2] & rooms
                    again = again or (edge.target.id <= block.id and new != old)
        return entering

    def _effect(self, inst: Value) -> None:
        op, args = inst.op, inst.args
        if op in _CHECKS:
            self._check(inst)
        elif op is raw.READ or op in _WRITING:
            if not inst.aux.trusted:
                size = (inst if op is raw.READ else args[1]).type.size
                self._access(inst, args[0], size, op is not raw.READ)
        elif op is raw.READ_LOWER or op is raw.WRITE_LOWER:
            if not inst.aux.trusted:
                self._access(inst, args[0], 8, op is raw.WRITE_LOWER)
            if op is raw.WRITE_LOWER and args[1].type is not CAP:
                self._refuse(inst, "stores an integer as a capability")
        elif op is raw.COPY_LOWERS:
            self._access(inst, args[0], inst.aux, True)
            self._access(inst, args[1], inst.aux, False)
        elif op is raw.ENTER or op is raw.TAIL_ENTER:
            self._call(inst)
        elif not op.privileged and op.effects & (READS | WRITES) and op is not ops.FENCE:
            self._refuse(inst, "was never given its check")
        if _frees(inst):
            self.fresh, self.previous = 0, None
        self.rooms = _rooms(inst, self.rooms)

    def _call(self, call: Value) -> None:
        args, signature = call.args, call.aux.signature
        if call.aux.convention != "foreign":
            for arg, type_ in zip(args[1:], signature.params, strict=False):
                if type_ is CAP and arg.type is not CAP:
                    self._refuse(call, "passes an integer as a capability")
        callee = args[0].aux if args[0].op is ops.SYMBOL and not self.function.system else None
        if callee in _ATOMIC:
            self._access(call, args[1], 8, _ATOMIC[callee])
        for operand, writes in _BULK.get(callee, ()):  # type: ignore[arg-type]
            subject = ("range", identity(args[operand]), identity(args[3]))
            if not any(proof.writes >= writes for proof in self._found(subject, self.fresh)):
                self._refuse(call, "has no check of its whole range")

    def _check(self, inst: Value) -> None:
        lower, operand = inst.args[0], inst.args[-1]
        subject: Hashable
        if lower.type is not CAP or (lower.op is ops.CONST and lower.aux):
            self._refuse(inst, "takes an integer for a capability")
        if inst.op is raw.OPEN:
            self._record(_Proof(lower, 0, 0, False), ("open", lower))
            return
        if inst.op is raw.CHECK_RANGE:
            subject = ("range", identity(inst.args[1]), identity(operand))
            self._record(_Proof(lower, 0, 0, inst.aux), subject)
            return
        if inst.op is raw.MEASURE:
            if self.measures.setdefault(inst.aux.number, inst) is not inst:
                self._refuse(inst, "shares its room with another")
            self._record(_Proof(lower, 0, 0, False), inst)
            return
        if inst.op is raw.CHECK_INDEX:
            self._check_index(inst)
            return
        start, end, writes, tests = inst.aux[:4]
        if not -LARGEST_EXTENT <= start < end <= LARGEST_EXTENT:
            self._refuse(inst, "has an impossible extent")
        if inst.op is raw.CHECK_OFFSET:
            size = fixed_size(object_at(lower), writes)
            if size is None or not end - start <= size < 1 << 31:
                self._refuse(inst, "does not know its object's size")
            self._record(_Proof(lower, start, end, writes), (object_at(lower), operand))
            return
        subject, offset = subject_of(operand)
        wanted = _Proof(lower, start + offset, end + offset, writes)
        is_object = fixed_size(object_at(lower), False) is not None
        if not (tests & NULL or is_object or self._found(("null", lower), self.passed, 1)):
            self._refuse(inst, "does not test for null")
        if not (tests & LOW or self._is_above_lower(wanted, subject)):
            self._refuse(inst, "does not test its lower bound")
        if not (tests & HIGH or self._is_below_upper(wanted, subject)):
            self._refuse(inst, "does not test its upper bound")
        before = self.previous
        if inst.aux.reuses_upper and not (
            before and before.args[0] is lower and before.aux.writes == writes
        ):
            self._refuse(inst, "reuses an upper that may not be its own")
        self.previous = inst
        self._record(wanted, subject, ("null", lower))

    def _check_index(self, inst: Value) -> None:
        (*fixed, index), (room, bounds) = inst.args, inst.aux
        measure = self.measures.get(room.number)
        if not (measure and self._found(measure, self.passed) and self.rooms >> room.number & 1):
            self._refuse(inst, "may find its room out of date")
        same_check = measure.aux == room and room[1:4] == bounds[:3]
        if not same_check or measure.args != fixed or (len(fixed) == 1 and room.shift):
            self._refuse(inst, "is not what its room was measured for")
        if (
            not -LARGEST_EXTENT <= room.start < room.end <= LARGEST_EXTENT
            or not 0 <= room.shift <= 3
        ):
            self._refuse(inst, "has an impossible extent")
        if not 0 <= room.bias << room.shift <= LARGEST_EXTENT:
            self._refuse(inst, "has an impossible bias")
        if len(fixed) == 1 or identity(index) == 0:
            if room.bias:
                self._refuse(inst, "has a bias but no index to apply it to")
            subject, offset = subject_of(fixed[1] if len(fixed) == 2 else index)
        else:
            subject, offset = frozenset((term(fixed[1]), (index, room.shift))), 0
        proof = _Proof(fixed[0], room.start + offset, room.end + offset, room.writes)
        self._record(proof, subject, ("null", fixed[0]))

    def _access(self, inst: Value, address: Value, size: int, writes: bool) -> None:
        subject, start = subject_of(address)
        end = start + size
        if isinstance(subject, tuple):
            self._are_open(inst, [subject[0]] if isinstance(subject[0], Value) else [])
            room = fixed_size(subject[0], writes)
            reach = 0 if subject[1] is None else reach_of(subject[1])
            if room is not None and start >= 0 and reach + end <= room:
                return
        for proof in self._found(subject, self.passed):
            wanted = _Proof(proof.lower, start, end, writes)
            if _is_just_below(proof.start, start) and self._is_below_upper(wanted, subject):
                return
        self._refuse(inst, "has no check")

    def _is_above_lower(self, wanted: _Proof, subject: Hashable) -> bool:
        return any(
            proof.lower is wanted.lower and _is_just_below(proof.start, wanted.start)
            for proof in self._found(subject, self.passed)
        )

    def _is_below_upper(self, wanted: _Proof, subject: Hashable) -> bool:
        is_immortal = fixed_size(object_at(wanted.lower), False) is not None
        return any(
            proof.lower is wanted.lower
            and _is_just_below(wanted.end, proof.end)
            and proof.writes >= wanted.writes
            for proof in self._found(subject, self.passed if is_immortal else self.fresh)
        )

    def _record(self, proof: _Proof, *subjects: Hashable) -> None:
        number = len(self.proofs)
        self.proofs.append(proof)
        self.passed |= 1 << number
        self.fresh |= 1 << number
        for subject in subjects:
            first, bits = self.about.get(subject, (number, 0))
            self.about[subject] = first, bits | 1 << (number - first)

    def _found(self, subject: Hashable, among: int, most: int = 64) -> list[_Proof]:
        """The latest checks about `subject` that are in the set `among`."""
        first, bits = self.about.get(subject, (0, 0))
        bits &= among >> first
        found: list[_Proof] = []
        while bits and len(found) < most:
            top = bits.bit_length() - 1
            found.append(self.proofs[first + top])
            bits ^= 1 << top
        return found

    def _are_open(self, inst: Value, values: list[Value]) -> None:
        """Until its OPEN a stack object has no header, and its shadow is a dead frame's."""
        for value in values:
            if value.op is raw.FRAME and not self._found(("open", value), self.passed, 1):
                self._refuse(inst, f"uses the local {value.aux.name} before it is made")

    def _same_kind(self, inst: Value, given: list[Value], taken: list[Value]) -> None:
        for value, receiver in zip(given, taken, strict=True):
            if receiver.type is CAP and value.type is not CAP:
                self._refuse(inst, "passes an integer as a capability")

    def _refuse(self, inst: Value, problem: str) -> NoReturn:
        where = f"{inst.loc.file}:{inst.loc.line}: " if inst.loc else ""
        raise InternalError(f"{where}in {self.function.name}, {inst.op.name} {problem}")


def _is_just_below(one: int, other: int) -> bool:
    """Offsets wrap, so only near ones can be ordered."""
    return 0 <= other - one < 1 << 40


def _frees(inst: Value) -> bool:
    if inst.op is raw.ENTER and inst.args[0].op is ops.SYMBOL:
        return bool(inst.args[0].aux.summary.frees)
    return inst.op is raw.POLL or inst.op.effects & FREES != 0


def _rooms(inst: Value, before: int) -> int:
    """The rooms that can be trusted after `inst`."""
    op = inst.op
    if op is raw.MEASURE:
        return before | 1 << int(inst.aux.number)
    if op is raw.FORGET or op is raw.POLL:
        emptied = sum({1 << int(room.number) for room in inst.aux or ()})
        return before | emptied if op is raw.FORGET else before & emptied
    return 0 if before and _frees(inst) else before
