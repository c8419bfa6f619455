"""Pointer arithmetic, and accesses whose outcome is known. No rule changes a capability."""

from __future__ import annotations

from typing import Final
from weakref import WeakKeyDictionary

from ferrule.ir import ops, raw
from ferrule.ir.module import Global, StoredPointer
from ferrule.ir.opcode import Op
from ferrule.ir.types import I64, Type, is_pointer
from ferrule.ir.values import Value, const
from ferrule.opt.constants import has_constant
from ferrule.opt.folder import Folder, Rule
from ferrule.opt.objects import base_and_offset, constant_table, is_valid_access


def _pointer_add(fold: Folder, inst: Value) -> Value | None:
    pointer, distance = inst.args
    type_ = inst.type
    if distance.op is ops.CONST:
        if not distance.aux:
            return pointer
        if pointer.op is ops.CONST:
            return const(type_, pointer.aux + distance.aux)
        if has_constant(pointer, ops.PTRADD):
            total = const(I64, pointer.args[1].aux + distance.aux)
            return fold.make(ops.PTRADD, type_, pointer.args[0], total)
        return None
    if has_constant(pointer, ops.PTRADD):
        moved = fold.make(ops.PTRADD, type_, pointer.args[0], distance)
        return fold.make(ops.PTRADD, type_, moved, pointer.args[1])
    if has_constant(distance, ops.ADD):
        moved = fold.make(ops.PTRADD, type_, pointer, distance.args[0])
        return fold.make(ops.PTRADD, type_, moved, distance.args[1])
    return None


def _address(fold: Folder, inst: Value) -> Value | None:
    pointer = inst.args[0]
    if pointer.op is ops.WITHADDRESS or pointer.op is raw.POINTER:
        return pointer.args[1]
    return None


def _with_address(fold: Folder, inst: Value) -> Value | None:
    pointer, address = inst.args
    if pointer.op is ops.CONST is address.op:
        return const(inst.type, address.aux)
    if address.op is ops.ADDRESS:
        original = address.args[0]
        if original is pointer or (original.op is ops.PTRADD and original.args[0] is pointer):
            return original
    if pointer.op is ops.WITHADDRESS:
        return fold.make(ops.WITHADDRESS, inst.type, pointer.args[0], address)
    return None


def _lower(fold: Folder, inst: Value) -> Value | None:
    pointer = inst.args[0]
    return pointer.args[0] if pointer.op is raw.POINTER else None


def _load(fold: Folder, inst: Value) -> Value | None:
    base, offset = base_and_offset(inst.args[0])
    table = constant_table(base)
    if table is None or not is_valid_access(inst):
        return None
    return _initial_value(fold, table, offset, inst.type)


_stored_pointers: WeakKeyDictionary[Global, dict[int, StoredPointer]] = WeakKeyDictionary()


def _initial_value(fold: Folder, source: Global, offset: int, type_: Type) -> Value | None:
    if source not in _stored_pointers:
        _stored_pointers[source] = {stored.offset: stored for stored in source.pointers}
    pointers = _stored_pointers[source]
    if offset in pointers and pointers[offset].target.value.type is type_ and is_pointer(type_):
        _, target, addend = pointers[offset]
        return fold.make(ops.PTRADD, type_, target.value, const(I64, addend))
    if any(at in pointers for at in range(offset - 7, offset + type_.size)):
        return None
    if source.data is not None and (type_.kind in ("int", "float", "double") or is_pointer(type_)):
        return const(type_, int.from_bytes(source.data[offset : offset + type_.size], "little"))
    return None


def _copy_or_fill(fold: Folder, inst: Value) -> Value | None:
    size = inst.args[2]
    return size if size.op is ops.CONST and not size.aux else None


RULES: Final[dict[Op, Rule]] = {
    ops.PTRADD: _pointer_add,
    ops.ADDRESS: _address,
    ops.WITHADDRESS: _with_address,
    raw.LOWER: _lower,
    ops.LOAD: _load,
    ops.MEMCOPY: _copy_or_fill,
    ops.MEMFILL: _copy_or_fill,
}
