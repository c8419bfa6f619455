"""The rules of `places` that make objects, pin them, and ask the collector about them.

A small object is bumped out of the thread's buffer, which is already zeroed. An ALLOCA cell is an
ordinary object too, so it is safe however far its iref escapes.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import common, ops, raw
from ferrule.ir.types import I64, Type
from ferrule.ir.values import Access, Block, Edge, Value, const
from ferrule.lower import layout, services
from ferrule.lower.descriptors import flags_of, payload_size
from ferrule.lower.places import OBSERVED, RULES, ZERO, Managed, Place
from ferrule.lower.sweep import Parts

ALLOCATING: Final = (ops.NEW, ops.NEWHYBRID, ops.ALLOCA, ops.ALLOCAHYBRID)
PINNABLE: Final = "pinnable"  # in place of an allocation's `aux`: the program may pin this object


def allocate(
    b: Managed,
    type_: Type,
    length: Value = ZERO,
    failed: Edge | None = None,
    pinnable: bool = False,
) -> Value:
    """A new object. With no memory for it, go along `failed` or else fault."""
    descriptor, flags = b.descriptor(type_), flags_of(type_)
    done = b.new_block(I64)
    size = payload_size(type_) + (type_.members[-1].size if type_.kind == "hybrid" else 0)
    if not pinnable and not flags & layout.HAS_POINTERS and size + 16 <= layout.LARGEST_INLINE:
        slow = b.new_block(cold=True)
        b.branch(done, _bump(b, type_, length, slow))
        b.block = slow
    service = services.NEW_PINNABLE if pinnable else services.NEW_OBJECT
    (address,) = b.enter(service, descriptor, length, convention="cold")
    if failed:
        b.leave_if(b.apply(ops.EQ, address, 0), failed.target, *b.flatten(failed.args))
    else:
        b.fault_if(b.apply(ops.EQ, address, 0), "out-of-memory")
    base = b.newest = b.forge(b.join(done, address)[0])
    b.remember(base)
    b.remember((base, type_))
    if type_.kind == "hybrid":
        b.remember((base, "length"), length)
    return base


def _bump(b: Managed, type_: Type, length: Value, slow: Block) -> Value:
    if type_.kind == "hybrid":
        header = -layout.LENGTH
        size = _hybrid_size(b, type_, length, slow)
    else:
        header = -layout.HEADER
        size = const(I64, header + payload_size(type_))
    thread = b.apply(raw.THREAD)
    cursor = layout.LEAF_CURSOR if flags_of(type_) & layout.LEAF else layout.SCANNED_CURSOR
    start = b.read(I64, thread, cursor, OBSERVED)
    end = b.apply(ops.ADD, start, size)
    b.leave_if(b.apply(ops.UGT, end, b.read(I64, thread, cursor + 8)), slow)
    b.write(thread, cursor, end, OBSERVED)
    if type_.kind == "hybrid":
        tagged = b.plus(b.times(length, 1 << layout.LENGTH_SHIFT), const(I64, layout.LENGTH_TAG))
        b.write(start, header + layout.LENGTH, tagged)
    b.write(start, header + layout.HEADER, b.descriptor(type_))
    return b.offset(start, header)


def _hybrid_size(b: Managed, hybrid: Type, length: Value, slow: Block) -> Value:
    """The bytes that a hybrid takes with its header, unless they are too many."""
    element, fixed = hybrid.members[-1].size, hybrid.size - layout.LENGTH
    longest = (layout.LARGEST_INLINE - fixed) // element
    if hybrid.size:
        b.leave_if(b.apply(ops.UGT, length, longest), slow)
    else:  # an empty payload still takes a word, which is left to the runtime
        b.leave_if(b.apply(ops.UGE, b.apply(ops.SUB, length, 1), longest), slow)
    if fixed % 8 or element % 8:
        return b.apply(ops.AND, b.offset(b.times(length, element), fixed + 7), -8)
    return b.offset(b.times(length, element), fixed)


@RULES.of(*ALLOCATING)
def _new(b: Managed, inst: Value) -> None:
    length = inst.args[0] if inst.args else ZERO
    if length.type.count > 64:
        length = b.select(b.apply(ops.UGT, length, layout.TOO_LARGE), layout.TOO_LARGE, length)
    failed = inst.exits[1] if inst.exits else None
    base = allocate(b, inst.type.members[0], b.resize(length, I64), failed, inst.aux is PINNABLE)
    if inst.type.kind == "iref":
        b.places[inst] = Place(base, b.bits(base))
    else:
        b.define(inst, [base])
    if inst.exits:
        b.branch(inst.exits[0].target, *b.flatten(inst.exits[0].args))


def _pinnable(b: Managed, reference: Value) -> tuple[Value, Value, Value]:
    """The object that `reference` points into, the address within it, and its count of pins."""
    if reference.type.kind == "iref":
        place = b.place(reference)
        base, address = place.base, b.address(place, reference.type.members[0])
    else:
        (base,) = b.parts(reference)
        address = b.bits(base)
    header = b.read(I64, b.require_object(base), layout.HEADER)
    trailer = b.trailer(header)
    is_ordinary = b.apply(ops.EQ, b.read(I64, trailer), b.apply(ops.AND, header, -16))
    b.fault_if(is_ordinary, "bad-argument")
    return base, address, b.offset(trailer, layout.TRAILER_PINS)


def _add_pins(b: Managed, count: Value, change: int) -> Value:
    access = Access("SEQ_CST", operation="ADD", trusted=True)
    return b.emit(raw.UPDATE, I64, [count, const(I64, change)], access)


@RULES.of(common.PIN, common.GET_ADDR)
def _pin(b: Managed, inst: Value) -> Parts:
    base, address, count = _pinnable(b, inst.args[0])
    if inst.op is common.PIN:
        _add_pins(b, count, 1)
    else:
        b.fault_if(b.apply(ops.SLE, b.read(I64, count), 0), "bad-argument")
    return [b.emit(raw.POINTER, inst.type, [base, address])]


@RULES.of(common.UNPIN)
def _unpin(b: Managed, inst: Value) -> None:
    _, _, count = _pinnable(b, inst.args[0])
    b.fault_if(b.apply(ops.SLE, _add_pins(b, count, -1), 0), "bad-argument")


@RULES.of(common.GC_COLLECT)
def _collect(b: Managed, inst: Value) -> None:
    b.enter(services.COLLECT)


@RULES.of(common.GC_IDENTITY_HASH)
def _identity_hash(b: Managed, inst: Value) -> Parts:
    ref = b.word(inst.args[0])
    return [b.select(b.apply(ops.EQ, ref, 0), 0, b.enter(services.IDENTITY_HASH, ref)[0])]


@RULES.of(common.GC_FINALISE)
def _finalise(b: Managed, inst: Value) -> None:
    (is_registered,) = b.enter(services.FINALISE, b.require_object(*b.parts(inst.args[0])))
    b.fault_if(b.apply(ops.EQ, is_registered, 0), "out-of-memory")


@RULES.of(common.GC_NEXT_FINALISED)
def _next_finalised(b: Managed, inst: Value) -> Parts:
    return [b.forge(*b.enter(services.NEXT_FINALISED))]
