"""The meaning of each instruction that goes on to the next, other than arithmetic.

A rule takes the machine, the instruction and its operands' values. It returns the instruction's
value, or a sequence of them if they are its `results`, or raises `Stop`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final

from ferrule.formal import memory, numbers
from ferrule.formal.state import Capability, Interior, Object, Pointer, Stop, Tagged
from ferrule.ir import common, ops, rules
from ferrule.ir.opcode import TABLE, Op
from ferrule.ir.types import I1, I64, VOID, Type, is_pointer
from ferrule.ir.values import Value

if TYPE_CHECKING:
    from ferrule.formal.interpreter import Machine

Rule = Callable[..., Any]
RULES: Final[dict[Op, Rule]] = {}


def rule(*opcodes: Op, table: dict[Op, Rule] = RULES) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        table.update(dict.fromkeys(opcodes, function))
        return function

    return register


@rule(*numbers.RULES)
def _arithmetic(machine: Machine, inst: Value, *operands: Any) -> Any:
    type_ = inst.args[0].type
    if not rules.lane(type_).count:  # pointers and references compare by where they point
        ranked = [tuple(map(rank, v)) if type_.kind == "vector" else rank(v) for v in operands]
        return numbers.compute(inst.op, type_, inst.type, ranked)
    return numbers.compute(inst.op, type_, inst.type, list(operands))


def rank(value: Any) -> int:
    """A number that equal values, and only they, share."""
    if isinstance(value, Interior):
        return value.object.address << 128 | (value.offset + (1 << 127))
    if isinstance(value, Pointer | Object):
        return value.address
    return value if isinstance(value, int) else 0 if value is None else id(value)


@rule(*numbers.OVERFLOWING)
def _overflowing(machine: Machine, inst: Value, left: int, right: int) -> tuple[int, int]:
    return numbers.with_overflow(inst.op, inst.args[0].type, left, right)


@rule(ops.BITCAST)
def _bitcast(machine: Machine, inst: Value, value: Any) -> Any:
    return numbers.reinterpret(inst.args[0].type, inst.type, value)


@rule(ops.SELECT)
def _select(machine: Machine, inst: Value, condition: Any, if_true: Any, if_false: Any) -> Any:
    if inst.args[0].type is I1:
        return if_true if condition else if_false
    return tuple(a if c else b for c, a, b in zip(condition, if_true, if_false, strict=True))


@rule(common.KILL_DEPENDENCY)
def _same(machine: Machine, inst: Value, value: Any) -> Any:
    return value


# Aggregates.


def _within(index: int, members: tuple[Any, ...]) -> int:
    if index >= len(members):
        raise Stop("out-of-bounds", f"element {index} of {len(members)}")
    return index


@rule(ops.EXTRACTVALUE, ops.EXTRACTELEMENT)
def _extract(machine: Machine, inst: Value, members: tuple[Any, ...], *index: int) -> Any:
    return members[_within(index[0] if index else inst.aux, members)]


@rule(ops.INSERTVALUE, ops.INSERTELEMENT)
def _insert(machine: Machine, inst: Value, members: tuple[Any, ...], *operands: Any) -> Any:
    index = _within(operands[0] if inst.op is ops.INSERTELEMENT else inst.aux, members)
    return (*members[:index], operands[-1], *members[index + 1 :])


@rule(ops.SHUFFLEVECTOR)
def _shuffle(machine: Machine, inst: Value, left: Any, right: Any, mask: tuple[int, ...]) -> Any:
    return tuple((left + right)[_within(index, left + right)] for index in mask)


# Managed memory.


@rule(ops.NEW, ops.NEWHYBRID, ops.ALLOCA, ops.ALLOCAHYBRID)
def _allocate(machine: Machine, inst: Value, length: int = 0) -> Any:
    made = machine.memory.new_managed(inst.aux, length)
    return made if inst.type.kind == "ref" else memory.whole(made)


@rule(ops.GETIREF)
def _get_iref(machine: Machine, inst: Value, object_: Object | None) -> Interior | None:
    return memory.whole(object_)


@rule(ops.GETLENGTH)
def _get_length(machine: Machine, inst: Value, object_: Object | None) -> int:
    return memory.reach(memory.whole(object_), 0, writes=False)[0].length


def _target(value: Value) -> Type:
    return value.type.members[0]


@rule(ops.GETFIELDIREF, ops.GETVARPARTIREF)
def _get_field(machine: Machine, inst: Value, base: Pointer | Interior | None) -> Any:
    record = _target(inst.args[0])
    index = inst.aux if inst.op is ops.GETFIELDIREF else len(record.members) - 1
    if isinstance(base, Pointer):
        return base.plus(record.offsets[index])
    return base and memory.field(base, record, index)


@rule(ops.GETELEMIREF, ops.SHIFTIREF)
def _get_element(machine: Machine, inst: Value, base: Pointer | Interior | None, bits: int) -> Any:
    index = numbers.signed(inst.args[1].type, bits)
    if isinstance(base, Pointer):
        return base.plus(index * _target(inst).size)
    if inst.op is ops.SHIFTIREF:
        return base and memory.shift(base, index)
    return base and memory.element(base, _target(inst.args[0]), index)


@rule(ops.REFCAST)
def _cast_reference(machine: Machine, inst: Value, reference: Any) -> Any:
    source, target = _target(inst.args[0]), _target(inst)
    if isinstance(reference, Interior):
        return memory.cast(reference, source, target)
    if isinstance(reference, Object) and target is not VOID:
        memory.cast(Interior(reference, 0, 0), VOID, target)
    return reference


@rule(ops.COPYELEMS)
def _copy_elements(machine: Machine, inst: Value, target: Any, source: Any, count: int) -> None:
    if count:
        for location in (source, target):
            memory.reach(location and location._replace(at=location.at + count - 1), 0, False)
        memory.copy(target, source, count * _target(inst.args[0]).size)


# Access. One thread runs at a time, so every order is sequentially consistent.


@rule(ops.LOAD)
def _load(machine: Machine, inst: Value, location: Any) -> Any:
    return memory.load(inst.type, location)


@rule(ops.STORE)
def _store(machine: Machine, inst: Value, location: Any, value: Any) -> None:
    memory.store(inst.args[1].type, location, value)


@rule(ops.CMPXCHG)
def _compare_and_swap(machine: Machine, inst: Value, location: Any, expected: Any, new: Any) -> Any:
    type_ = inst.args[1].type
    place = memory.reach(location, memory.extent(type_), writes=True)
    old = memory.read(type_, *place)
    if is_equal := rank(old) == rank(expected):
        memory.write(type_, *place, new)
    return old, int(is_equal)


@rule(ops.ATOMICRMW)
def _update(machine: Machine, inst: Value, location: Any, operand: Any) -> Any:
    type_, operation = inst.type, inst.aux.operation
    place = memory.reach(location, memory.extent(type_), writes=True)
    old = memory.read(type_, *place)
    if operation != "XCHG":
        operand = numbers.wrapped(type_, numbers.UPDATES[operation](type_, old, operand))
    memory.write(type_, *place, operand)
    return old


@rule(ops.FENCE)
def _fence(machine: Machine, inst: Value) -> None:
    pass


# Pointers.


@rule(ops.PTRCAST)
def _cast_pointer(machine: Machine, inst: Value, value: Any) -> Any:
    if not is_pointer(inst.type):
        return numbers.wrapped(inst.type, machine.memory.expose(value))
    if isinstance(value, Pointer):
        return value
    return machine.memory.recover(numbers.wrapped(I64, value))


RULES[ops.PTRADD] = lambda machine, inst, pointer, distance: pointer.plus(distance)
RULES[ops.ADDRESS] = lambda machine, inst, pointer: pointer.address
RULES[ops.WITHADDRESS] = lambda machine, inst, pointer, to: pointer._replace(address=to)
RULES[ops.MEMCOPY] = lambda machine, inst, *operands: memory.copy(*operands)
RULES[ops.MEMFILL] = lambda machine, inst, *operands: memory.fill(*operands)


@rule(ops.LOCAL)
def _local(machine: Machine, inst: Value) -> Pointer:
    locals_, (size, align, *_) = machine.frame.locals, inst.aux
    if inst not in locals_:
        locals_[inst] = machine.memory.new_native(size, "local", align)
    memory.fill(memory.start_of(locals_[inst]), 0, size)
    return memory.start_of(locals_[inst])


@rule(ops.DYNLOCAL)
def _dynamic_local(machine: Machine, inst: Value, size: int) -> Pointer:
    capability = machine.memory.new_native(size, "local", inst.aux.align)
    machine.frame.dynamic_locals.append(capability)
    return memory.start_of(capability)


@rule(ops.MARKLOCALS)
def _mark_locals(machine: Machine, inst: Value) -> int:
    return len(machine.frame.dynamic_locals)


@rule(ops.ENDLOCALS)
def _end_locals(machine: Machine, inst: Value, mark: int) -> None:
    while len(machine.frame.dynamic_locals) > mark:
        machine.frame.dynamic_locals.pop().ended = "use-after-return"


@rule(ops.SETJMP)
def _set_jump(machine: Machine, inst: Value, buffer: Pointer, saves_signals: int) -> int:
    memory.reach(buffer, 1, writes=True)
    frame = machine.frame
    machine.jumps[buffer.address] = frame, frame.block, frame.at, dict(frame.values)
    return 0


# The native interface.


@rule(common.PIN, common.GET_ADDR, common.UNPIN)
def _pin(machine: Machine, inst: Value, location: Object | Interior | None) -> Pointer:
    """A pin grants the whole object, and its pointer stays good once the pin is gone."""
    if location is None:
        raise Stop("null-pointer", "the location is NULL")
    object_ = location.object if isinstance(location, Interior) else location
    if not object_.type.is_native:
        raise Stop("bad-argument", "the object holds references")
    if inst.op is not common.PIN and not machine.pins[object_] and object_ not in machine.cells:
        raise Stop("bad-argument", "the object is not pinned")
    machine.pins[object_] += (inst.op is common.PIN) - (inst.op is common.UNPIN)
    end = object_.address + len(object_.data)
    address = object_.address + (location.offset if isinstance(location, Interior) else 0)
    return Pointer(address % (1 << 64), Capability(object_, object_.address, end, "pin"))


@rule(common.UNEXPOSE)
def _unexpose(machine: Machine, inst: Value, pointer: Pointer) -> None:
    machine.callee_at(pointer).ended = "bad-call"


@rule(common.EXPOSE)
def _expose(machine: Machine, inst: Value, function: Any, cookie: int) -> Pointer:
    return machine.entry_of(machine.checked_callee(function, _target(inst)), cookie)


RULES[common.GET_COOKIE] = lambda machine, inst: machine.frame.cookie
RULES[ops.EXCEPTION] = lambda machine, inst: machine.frame.caught


# The collector's controls. Nothing is ever collected here.

RULES[common.GC_COLLECT] = RULES[common.GC_NEXT_FINALISED] = lambda machine, inst: None
RULES[common.GC_IDENTITY_HASH] = lambda machine, inst, object_: rank(object_)


@rule(common.GC_FINALISE)
def _finalise(machine: Machine, inst: Value, object_: Object | None) -> None:
    if object_ is None:
        raise Stop("null-pointer", "the object is NULL")


# Tagged references.


def _untag(kind: str, part: str) -> Rule:
    def untag(machine: Machine, inst: Value, tagged: Tagged) -> Any:
        if tagged.kind != kind:
            raise Stop("bad-cast", f"the tagref64 holds no {kind}")
        return getattr(tagged, part)

    return untag


def _define_tagging(kind: str) -> None:
    prefix = common.PREFIX + "tr64."
    RULES[TABLE[f"{prefix}is_{kind}"]] = lambda machine, inst, tagged: int(tagged.kind == kind)
    RULES[TABLE[f"{prefix}from_{kind}"]] = lambda machine, inst, *parts: Tagged(kind, *parts)
    RULES[TABLE[f"{prefix}to_{kind}"]] = _untag(kind, "payload")


for _kind in ("fp", "int", "ref"):
    _define_tagging(_kind)
RULES[common.TR64_TO_TAG] = _untag("ref", "tag")
