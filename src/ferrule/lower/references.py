"""The rules of `places` for addressing, comparing and casting references."""

from __future__ import annotations

from ferrule.ir import common, ops
from ferrule.ir.opcode import TABLE
from ferrule.ir.types import I1, I64, VOID, Type
from ferrule.ir.values import Value, const
from ferrule.lower import layout, services
from ferrule.lower.descriptors import prefixes
from ferrule.lower.places import IREF_PARTS, NULL, RULES, ZERO, Managed, Place
from ferrule.lower.sweep import Parts


def target_of(reference: Value) -> Type:
    return reference.type.members[0]


@RULES.of(common.KILL_DEPENDENCY, *(op for op in TABLE.values() if op.form == "alias"))
def _unchanged(b: Managed, inst: Value) -> None:
    (inst.forward,) = inst.args


@RULES.of(ops.GETIREF)
def _whole_object(b: Managed, inst: Value) -> None:
    (base,) = b.parts(inst.args[0])
    b.places[inst] = Place(base, b.bits(base))


@RULES.of(ops.GETFIELDIREF, ops.PTRADD)
def _field(b: Managed, inst: Value) -> None:
    record = target_of(inst.args[0])
    offset = record.offsets[inst.aux] if inst.op is ops.GETFIELDIREF else inst.args[1].aux
    b.places[inst] = b.within(b.place(inst.args[0]), record, offset)


def _element(b: Managed, place: Place, sequence: Type, index: Value) -> Place:
    """An array of arrays counts as one array, unless padding lies between them."""
    if sequence.size != sequence.count * sequence.members[0].size:
        place = b.within(place, sequence, 0)
    position = b.plus(b.times(place.position, sequence.count), index)
    return place._replace(position=position, length=b.times(place.length, sequence.count))


def _index(b: Managed, index: Value) -> Value:
    if index.type is I64 or index.op is ops.CONST:
        return b.resize(index, I64, is_signed=True)
    return b.recall((index, I64)) or b.remember((index, I64), b.resize(index, I64, is_signed=True))


@RULES.of(ops.GETELEMIREF)
def _get_element(b: Managed, inst: Value) -> None:
    sequence, index = inst.args
    whole = b.place(sequence)
    place = b.places[inst] = _element(b, whole, target_of(sequence), _index(b, index))
    if inst in b.in_range and whole.bounds == whole.enclosing:
        b.remember((place.position, place.length))


@RULES.of(ops.SHIFTIREF)
def _shift(b: Managed, inst: Value) -> None:
    place = b.place(inst.args[0])
    position = b.plus(place.position, _index(b, inst.args[1]))
    b.places[inst] = place._replace(position=position)
    if inst in b.in_range:
        b.remember((position, place.length))


@RULES.of(ops.GETVARPARTIREF)
def _variable_part(b: Managed, inst: Value) -> None:
    place, hybrid = b.place(inst.args[0]), target_of(inst.args[0])
    first = b.within(place, hybrid, hybrid.offsets[-1])
    length = b.length_of(place.base, hybrid)
    b.places[inst] = first._replace(length=length, length_covers_null=True)


@RULES.of(ops.GETLENGTH)
def _length(b: Managed, inst: Value) -> Parts:
    (base,) = b.parts(inst.args[0])
    b.require_object(base)
    return [b.length_of(base, target_of(inst.args[0]))]


def is_null_constant(value: Value) -> bool:
    return value.op is ops.CONST and not value.aux


def _base(b: Managed, value: Value) -> Value:
    return b.place(value).base if value.type.kind == "iref" else b.parts(value)[0]


def _comparable_address(b: Managed, place: Place, element: Type) -> Value:
    """Whatever is derived from NULL is NULL."""
    address = b.address(place, element)
    return b.select(b.is_null(place.base), 0, address) if b.may_be_null(place.base) else address


def same_location(b: Managed, one: Place, other: Place, element: Type) -> Value:
    addresses = [_comparable_address(b, place, element) for place in (one, other)]
    same_object = b.apply(ops.EQ, b.bits(one.base), b.bits(other.base))
    return b.apply(ops.AND, same_object, b.apply(ops.EQ, *addresses))


@RULES.of(ops.EQ, ops.NE)
def _equality(b: Managed, inst: Value) -> Parts:
    one, other = sorted(inst.args, key=is_null_constant)
    if is_null_constant(other):
        base = _base(b, one)
        if not b.may_be_null(base):
            return [const(I1, inst.op is ops.NE)]
        test = b.apply(inst.op, b.bits(base), 0)
        b.null_tests[test] = base, inst.op is ops.EQ
        return [test]
    if one.type.kind != "iref":
        return [b.apply(inst.op, b.word(one), b.word(other))]
    same = same_location(b, b.place(one), b.place(other), target_of(one))
    return [same if inst.op is ops.EQ else b.apply(ops.XOR, same, 1)]


@RULES.of(ops.ULT, ops.ULE, ops.UGT, ops.UGE)
def _order(b: Managed, inst: Value) -> Parts:
    addresses = [_comparable_address(b, b.place(arg), target_of(arg)) for arg in inst.args]
    return [b.apply(inst.op, *addresses)]


@RULES.of(ops.REFCAST)
def _cast(b: Managed, inst: Value) -> Parts | None:
    (value,) = inst.args
    if inst.type.kind == "funcref":  # a call checks the signature
        return b.parts(value)
    source, target = target_of(value), target_of(inst)
    is_upcast = target is VOID or target in prefixes(source)
    if inst.type.kind == "ref":
        (base,) = b.parts(value)
        if not is_upcast and base is not NULL and b.recall((base, target)) is None:
            _require_type(b, base, target)
            for prefix in prefixes(target):
                b.remember((base, prefix))
        return [base]
    place = b.place(value)
    b.places[inst] = (_upcast if is_upcast else _downcast)(b, place, source, target)
    return None


def _require_type(b: Managed, base: Value, target: Type) -> None:
    done, otherwise = b.new_block(), b.new_block(cold=True)
    if b.may_be_null(base):
        b.leave_if(b.is_null(base), done)
    actual = b.read(I64, b.trailer(b.read(I64, b.bits(base), layout.HEADER)))
    depth = len(prefixes(target)) - 1
    if depth >= layout.SHORT_DISPLAY:
        b.leave_if(b.apply(ops.ULE, b.read(I64, actual, layout.DISPLAY_LENGTH), depth), otherwise)
    found = b.read(I64, actual, layout.DISPLAY + 8 * depth)
    b.leave_if(b.apply(ops.NE, found, b.descriptor(target)), otherwise)
    b.branch(done)
    b.block = otherwise
    b.enter(services.REQUIRE_PREFIX, b.bits(base), b.descriptor(target), convention="cold")
    b.join(done)


def _require_within(b: Managed, place: Place) -> None:
    for bound in place.bounds:
        b.fault_if(b.apply(ops.UGE, *bound), "bad-cast")


def _upcast(b: Managed, place: Place, source: Type, target: Type) -> Place:
    if target is VOID:
        return place if source is VOID else b.within(place, source, 0)
    if source is not target and place.bounds:
        exists = b.new_block()
        b.leave_if(b.is_null(place.base), exists)
        _require_within(b, place)
        b.join(exists)
    while source is not target:
        is_sequence = source.kind in ("array", "vector")
        place = _element(b, place, source, ZERO) if is_sequence else b.within(place, source, 0)
        source = source.members[0]
    return place


def _downcast(b: Managed, place: Place, source: Type, target: Type) -> Place:
    """The runtime finds what lies at the address, by the object's descriptor."""
    done = b.new_block(*IREF_PARTS[1:])
    b.leave_if(b.is_null(place.base), done, ZERO, ZERO, ZERO)
    _require_within(b, place)
    address = b.address(place, source)
    found = b.enter(services.LOCATE, b.bits(place.base), address, b.descriptor(target))
    b.fault_if(b.apply(ops.EQ, found[2], 0), "bad-cast")
    start, position, length = b.join(done, *found)
    return Place(place.base, start, position, length, length_covers_null=True)
