"""The rules of `places` that read and write managed memory.

Every reference is stored as one word, so a race cannot tear it. An iref needs four, and is stored
as a ref to a box that never changes.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops, raw, types
from ferrule.ir.types import CAP, I1, I64, REF, VOID, Type, is_pointer
from ferrule.ir.values import TRUSTED, Access, Edge, Value, const
from ferrule.lower import layout, services
from ferrule.lower.allocation import allocate
from ferrule.lower.descriptors import flags_of
from ferrule.lower.places import IREF_PARTS, NULL, RULES, ZERO, Managed, Place
from ferrule.lower.references import is_null_constant, same_location, target_of
from ferrule.lower.sweep import Parts

# The object, the array's offset within it, the position and the length.
BOX: Final = types.struct([REF, I64, I64, I64])


def _box(b: Managed, iref: Value) -> Value:
    if is_null_constant(iref):
        return NULL
    base, start, position, length = b.parts(iref)
    offset = b.apply(ops.SUB, start, b.bits(base))
    box = allocate(b, BOX)
    for at, part in zip(BOX.offsets, (base, offset, position, length), strict=True):
        b.write(b.bits(box), at, part)
    return box


def _unbox(b: Managed, box: Value) -> Parts:
    done = b.new_block(*IREF_PARTS)
    b.leave_if(b.is_null(box), done, NULL, ZERO, ZERO, ZERO)
    base, offset, position, length = (
        b.read(type_, b.bits(box), at) for type_, at in zip(IREF_PARTS, BOX.offsets, strict=True)
    )
    return b.join(done, base, b.apply(ops.ADD, b.bits(base), offset), position, length)


def to_slot(b: Managed, value: Value) -> Value:
    """What is stored for `value`, which is not a pointer."""
    return _box(b, value) if value.type.kind == "iref" else b.parts(value)[0]


def from_slot(b: Managed, stored: Value, type_: Type) -> Parts:
    return _unbox(b, stored) if type_.kind == "iref" else [stored]


def _barrier(b: Managed, location: Value, address: Value, value: Value) -> None:
    if value.type.kind in types.MANAGED - {"funcref"} and not is_null_constant(value):
        b.mark_card(b.place(location).base, address)


def _trusted(inst: Value) -> Access:
    access: Access = inst.aux
    return access._replace(trusted=True)


def _pointer_parts(b: Managed, pointer: Value) -> tuple[Value, Value]:
    return b.apply(raw.LOWER, pointer), b.apply(ops.ADDRESS, pointer)


def read_value(b: Managed, type_: Type, address: Value, access: Access = TRUSTED) -> Parts:
    if not is_pointer(type_):
        held = CAP if type_.kind in types.MANAGED else type_
        return from_slot(b, b.read(held, address, 0, access), type_)
    if access.is_plain:
        parts: Parts = b.emit(raw.READ_LOWER, CAP, [address], access), b.read(I64, address)
    else:
        parts = b.enter(services.LOAD_POINTER, address)
    return [b.emit(raw.POINTER, type_, list(parts))]


@RULES.of(ops.LOAD)
def _load(b: Managed, inst: Value) -> Parts:
    return read_value(b, inst.type, b.checked_address(inst.args[0]), _trusted(inst))


@RULES.of(ops.STORE)
def _store(b: Managed, inst: Value) -> None:
    location, value = inst.args
    address = b.checked_address(location)
    if not is_pointer(value.type):
        b.write(address, 0, to_slot(b, value), _trusted(inst))
        _barrier(b, location, address, value)
    elif inst.aux.is_plain:
        lower, bits = _pointer_parts(b, value)
        b.emit(raw.WRITE_LOWER, VOID, [address, lower], TRUSTED)
        b.write(address, 0, bits)
    else:
        b.enter(services.EXCHANGE_POINTER, address, *_pointer_parts(b, value))


@RULES.of(ops.ATOMICRMW)
def _update(b: Managed, inst: Value) -> Parts:
    location, value = inst.args
    address = b.checked_address(location)
    if is_pointer(value.type):
        parts = b.enter(services.EXCHANGE_POINTER, address, *_pointer_parts(b, value))
        return [b.emit(raw.POINTER, inst.type, list(parts))]
    if value.type.kind == "int":
        return [b.emit(raw.UPDATE, inst.type, [address, value], _trusted(inst))]
    old = b.emit(raw.UPDATE, I64, [address, b.bits(to_slot(b, value))], _trusted(inst))
    _barrier(b, location, address, value)
    return from_slot(b, b.forge(old), inst.type)


@RULES.of(ops.CMPXCHG)
def _compare_exchange(b: Managed, inst: Value) -> None:
    location, expected, desired = inst.args
    address, type_ = b.checked_address(location), desired.type

    def swap_if(old: Value, new: Value) -> Parts:
        return b.emit_many(raw.SWAP_IF, [old.type, I1], [address, old, new], _trusted(inst)).results

    if is_pointer(type_):
        wanted = b.apply(ops.ADDRESS, expected)
        lower, bits = b.enter(
            services.SWAP_POINTER_IF, address, wanted, *_pointer_parts(b, desired)
        )
        results = [b.emit(raw.POINTER, type_, [lower, bits]), b.apply(ops.EQ, bits, wanted)]
    elif type_.kind == "int":
        results = list(swap_if(expected, desired))
    elif type_.kind != "iref":
        found, swapped = swap_if(b.word(expected), b.word(desired))
        results = [b.forge(found), swapped]
    else:
        # Equal irefs may lie in different boxes, so compare the contents and then swap the box.
        new, wanted_place = b.bits(_box(b, desired)), b.place(expected)
        attempt, done = b.new_block(I64), b.new_block(I1)
        (seen,) = b.join(attempt, b.read(I64, address, 0, Access("SEQ_CST", trusted=True)))
        base, start, position, length = _unbox(b, b.forge(seen))
        same = same_location(b, Place(base, start, position), wanted_place, target_of(expected))
        b.leave_if(b.apply(ops.XOR, same, 1), done, same)
        found, swapped = swap_if(seen, new)
        b.branch2(swapped, Edge(done, [swapped]), Edge(attempt, [found]))
        b.block = done
        results = [base, start, position, length, *done.params]
    _barrier(b, location, address, desired)
    b.define(inst.results[0], results[:-1])
    b.define(inst.results[1], results[-1:])


def _require_range(b: Managed, location: Value, count: Value) -> Value:
    base, _, position, length = b.parts(location)
    outside = b.apply(ops.UGE, position, length)
    too_long = b.apply(ops.UGT, count, b.apply(ops.SUB, length, position))
    b.fault_outside(b.apply(ops.OR, outside, too_long), base)
    return b.address(b.place(location), target_of(location))


@RULES.of(ops.COPYELEMS)
def _copy_elements(b: Managed, inst: Value) -> None:
    *locations, count = inst.args
    element = target_of(locations[0])
    done = b.new_block()
    b.leave_if(b.apply(ops.EQ, count, 0), done)
    destination, source = [_require_range(b, location, count) for location in locations]
    size = b.times(count, element.size)
    flags = flags_of(element)
    if element.is_native and not flags & layout.HAS_POINTERS:
        b.enter(services.COPY_BYTES, destination, source, size)
    else:
        b.enter(services.COPY_SLOTS, destination, source, size, const(I64, flags))
    b.join(done)
