"""The rules of `operations` for typed pointers, and for accesses that the machine lacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from ferrule.ir import ops, types
from ferrule.ir.types import I1, I64, VOID, Type, is_pointer
from ferrule.ir.values import Access, Edge, Value, const
from ferrule.lower import services
from ferrule.lower.operations import MACHINE_INTS, RULES, Operations, container

_Update = Callable[[Value], Value]
_VOLATILE: Final = Access(volatile=True)
ADDRESSING: Final = (ops.GETFIELDIREF, ops.GETELEMIREF, ops.SHIFTIREF, ops.GETVARPARTIREF)
_COMBINERS: Final = {"ADD": ops.ADD, "SUB": ops.SUB, "AND": ops.AND, "OR": ops.OR, "XOR": ops.XOR}
_KEEPS_OLD_IF: Final = {"MAX": ops.SGT, "MIN": ops.SLT, "UMAX": ops.UGT, "UMIN": ops.ULT}


@RULES.of(*ADDRESSING)
def _pointer_addressing(b: Operations, inst: Value) -> Value | None:
    base = inst.args[0]
    if not is_pointer(base.type):
        return None
    offsets = base.type.members[0].offsets
    if inst.op is ops.GETFIELDIREF:
        distance = const(I64, offsets[inst.aux])
    elif inst.op is ops.GETVARPARTIREF:
        distance = const(I64, offsets[-1])
    else:
        index = b.resize(inst.args[1], I64, is_signed=True)
        distance = b.apply(ops.MUL, index, inst.type.members[0].size)
    return b.emit(ops.PTRADD, inst.type, [base, distance])


@RULES.of(ops.PTRCAST)
def _pointer_cast(b: Operations, inst: Value) -> Value | None:
    (value,) = inst.args
    if value.type.kind == "int" and value.type is not I64:
        return b.convert(ops.PTRCAST, b.resize(value, I64), inst.type)
    if inst.type.kind == "int" and inst.type is not I64:
        return b.resize(b.convert(ops.PTRCAST, value, I64), inst.type)
    return None


def _cell_type(type_: Type, access: Access) -> Type:
    """What the machine accesses for a value of `type_`. An atomic access takes the padding too."""
    is_padded = type_.kind == "int" and (type_ is I1 or access.order != "NOT_ATOMIC")
    return container(type_) if is_padded else type_


def _is_too_wide(type_: Type, access: Access) -> bool:
    return access.order != "NOT_ATOMIC" and type_.size > 8


def _under_lock(b: Operations, inst: Value, type_: Type, update: _Update | None) -> Value:
    """No instruction is atomic beyond a word, so all such accesses take one lock. Gives the old."""
    location = inst.args[0]
    b.enter(services.LOCK_WIDE)
    old = b.emit(ops.LOAD, type_, [location], _VOLATILE)
    if update:
        b.emit(ops.STORE, VOID, [location, update(old)], _VOLATILE)
    b.enter(services.UNLOCK_WIDE)
    return old


@RULES.of(ops.LOAD)
def _load(b: Operations, inst: Value) -> Value | None:
    if _is_too_wide(inst.type, inst.aux):
        return _under_lock(b, inst, inst.type, None)
    cell = _cell_type(inst.type, inst.aux)
    if cell is inst.type:
        return None
    return b.resize(b.emit(ops.LOAD, cell, inst.args, inst.aux), inst.type)


@RULES.of(ops.STORE)
def _store(b: Operations, inst: Value) -> tuple[()] | None:
    value = inst.args[1]
    if _is_too_wide(value.type, inst.aux):
        _under_lock(b, inst, value.type, lambda _: value)
        return ()
    cell = _cell_type(value.type, inst.aux)
    if cell is not value.type:
        inst.args[1] = b.resize(value, cell)
    return None


def _to_bits(b: Operations, value: Value, access: Access) -> Value:
    cell = _cell_type(value.type, access)
    if cell.kind in ("float", "double"):
        return b.convert(ops.BITCAST, value, types.integer(cell.count))
    return b.resize(value, cell) if cell.kind == "int" else value


def _from_bits(b: Operations, bits: Value, type_: Type) -> Value:
    return b.resize(bits, type_) if type_.kind == "int" else b.convert(ops.BITCAST, bits, type_)


@RULES.of(ops.CMPXCHG)
def _compare_exchange(b: Operations, inst: Value) -> tuple[Value, Value] | None:
    location, *values = inst.args
    expected, desired = values
    if _is_too_wide(desired.type, inst.aux):
        old = _under_lock(
            b,
            inst,
            desired.type,
            lambda seen: b.select(b.apply(ops.EQ, seen, expected), desired, seen),
        )
        return old, b.apply(ops.EQ, old, expected)
    bits = [_to_bits(b, value, inst.aux) for value in values]
    if bits[0].type is values[0].type:
        return None
    old, done = b.emit_many(ops.CMPXCHG, [bits[0].type, I1], [location, *bits], inst.aux).results
    return _from_bits(b, old, values[0].type), done


@RULES.of(ops.ATOMICRMW)
def _read_modify_write(b: Operations, inst: Value) -> Value | None:
    location, operand = inst.args
    access: Access = inst.aux
    if _is_too_wide(inst.type, access):
        return _under_lock(
            b, inst, inst.type, lambda old: _combine(b, access.operation, old, operand)
        )
    if access.operation == "XCHG":
        bits = _to_bits(b, operand, access)
        if bits.type is inst.type:
            return None
        return _from_bits(b, b.emit(inst.op, bits.type, [location, bits], access), inst.type)
    if inst.type in MACHINE_INTS and access.operation == "ADD":
        return None
    if inst.type in MACHINE_INTS and access.operation == "SUB":
        negated = b.apply(ops.SUB, 0, operand)
        return b.emit(inst.op, inst.type, [location, negated], access._replace(operation="ADD"))
    cell = _cell_type(inst.type, access)
    attempt, done = b.new_block(cell), b.new_block()
    (seen,) = b.join(attempt, b.emit(ops.LOAD, cell, [location], Access("RELAXED")))
    old = b.resize(seen, inst.type)
    new = b.resize(_combine(b, access.operation, old, operand), cell)
    swap = access._replace(operation="", failure_order="RELAXED")
    found, swapped = b.emit_many(ops.CMPXCHG, [cell, I1], [location, seen, new], swap).results
    b.branch2(swapped, Edge(done, []), Edge(attempt, [found]))
    b.block = done
    return old


def _combine(b: Operations, operation: str, old: Value, operand: Value) -> Value:
    if operation == "XCHG":
        return operand
    if operation == "NAND":
        return b.apply(ops.XOR, b.apply(ops.AND, old, operand), -1)
    if operation in _KEEPS_OLD_IF:
        return b.select(b.apply(_KEEPS_OLD_IF[operation], old, operand), old, operand)
    return b.apply(_COMBINERS[operation], old, operand)
