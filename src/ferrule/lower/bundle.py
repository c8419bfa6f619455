"""What a Mu bundle needs done as a whole, before its functions are lowered one by one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final

from ferrule import abi
from ferrule.ir import common, ops, types
from ferrule.ir.builder import Builder
from ferrule.ir.module import Function, Global, Module
from ferrule.ir.types import I64, VOID, Type
from ferrule.ir.values import Value, const
from ferrule.lower import descriptors, layout, services
from ferrule.lower.allocation import ALLOCATING, PINNABLE
from ferrule.lower.identity import digest
from ferrule.lower.sweep import refusal

_PINNED: Final = "uvm.pinned."
_ALWAYS_PINNED: Final = const(I64, 1 << 62)


def mu_instructions(module: Module) -> Iterator[Value]:
    for function in module.functions:
        if function.value.type.kind == "funcref":
            for block in function.blocks:
                yield from block.insts


def declare_pins(module: Module) -> dict[str, Type]:
    """Name each type that `module` pins, so that later bundles can inherit it. Gives them all."""
    for inst in mu_instructions(module):
        if inst.op is common.PIN:
            (type_,) = inst.args[0].type.members
            module.types[_PINNED + digest(type_)] = type_
    return {name: type_ for name, type_ in module.types.items() if name.startswith(_PINNED)}


def mark_pinnable_allocations(module: Module) -> None:
    """Objects that a pin could reach are made as C objects, which never move and have bounds."""
    pinned = set(declare_pins(module).values())
    for inst in mu_instructions(module) if pinned else ():
        if inst.op in ALLOCATING:
            (type_,) = inst.type.members
            if type_.is_native and (VOID in pinned or pinned & _contained(type_)):
                inst.aux = PINNABLE


def _contained(whole: Type) -> set[Type]:
    found, pending = {whole}, [whole]
    while pending:
        if (type_ := pending.pop()).kind in types.AGGREGATES:
            pending += set(type_.members) - found
            found.update(type_.members)
    return found


def make_cells(module: Module, globals_: list[Global]) -> None:
    """Give each Mu global its cell, and add a constructor that makes those into objects."""
    name = f"{abi.RUNTIME_PREFIX}cells:{globals_[0].name}"
    constructor = Function(name, types.signature([], []), linkage="private")
    constructor.system = True
    b = Builder(constructor, constructor.add_block())
    for global_ in globals_:
        del module.symbols[global_.name]
        cell = descriptors.cell(module, global_)
        if not global_.is_defined:
            continue
        (type_,) = global_.value.type.members
        try:
            descriptor = descriptors.descriptor(module, type_).viewed_as(I64)
        except descriptors.TooIntricate as error:
            raise refusal(global_.loc, str(error)) from None
        payload = b.offset(cell.viewed_as(I64), layout.CELL_PAYLOAD)
        if type_.is_native:
            for upper in (abi.READ_UPPER, abi.WRITE_UPPER):
                b.write(payload, upper, b.offset(payload, type_.size))
            trailer = descriptors.trailer_offset(type_.size)
            b.write(payload, trailer + layout.TRAILER_DESCRIPTOR, descriptor)
            b.write(payload, trailer + layout.TRAILER_PINS, _ALWAYS_PINNED)
        else:
            b.write(payload, layout.HEADER, descriptor)
            b.enter(services.ADD_ROOT, payload)
    b.emit(ops.RET, VOID, [])
    module.symbols[name] = constructor
    module.constructors.append((0, constructor))
