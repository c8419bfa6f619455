"""Wraps unchecked native code as a function of C's kind, for a client that chooses to trust it."""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops, raw, types
from ferrule.ir.builder import Builder
from ferrule.ir.entries import entry
from ferrule.ir.module import Function, Module, Summary
from ferrule.ir.types import CAP, DOUBLE, FLOAT, I1, I8, I16, I32, I64, VOID, Signature, Type
from ferrule.ir.values import Value, const

_INTEGERS: Final = 6
_FLOATS: Final = 8
_NUMBERS: Final = (I1, I8, I16, I32, I64, FLOAT, DOUBLE)
_CALL: Final = entry(
    "call_granted", [I64] * (1 + _INTEGERS) + [DOUBLE] * _FLOATS, [I64, DOUBLE], Summary()
)


def granting(name: str, code: int, signature: Signature) -> Module:
    """A pointer goes as its address, and stays alive meanwhile. One returned reaches nothing."""
    floats = sum(type_ in (FLOAT, DOUBLE) for type_ in signature.params)
    if (
        signature.kind == "variadic"
        or len(signature.results) > 1
        or any(type_ not in _NUMBERS and type_.kind != "uptr" for type_ in signature.members)
        or floats > _FLOATS
        or signature.count - floats > _INTEGERS
    ):
        raise TypeError(
            f"a granted function takes up to {_INTEGERS} integers or data pointers and {_FLOATS}"
            f" floats, and returns at most one; {signature} does not"
        )
    function = Function(name, signature)
    function.system, function.inline = True, "never"
    b = Builder(function, function.add_block())
    params = [b.block.add_param(type_) for type_ in signature.params]
    words = [_widened(b, param) for param in params]
    args = [const(I64, code)]
    for type_, count in (I64, _INTEGERS), (DOUBLE, _FLOATS):
        args += ([word for word in words if word.type is type_] + [const(type_, 0)] * count)[:count]
    integer, number = b.enter(_CALL, *args)
    for param in params:
        if types.is_pointer(param.type):
            b.apply(raw.KEEP, b.apply(raw.LOWER, param))
    b.emit(ops.RET, VOID, [_narrowed(b, type_, integer, number) for type_ in signature.results])
    module = Module()
    module.symbols[name] = function
    return module


def _widened(b: Builder, value: Value) -> Value:
    if value.type is FLOAT:  # in the low half of its register
        bits = b.emit(ops.ZEXT, I64, [b.emit(ops.BITCAST, I32, [value])])
        return b.emit(ops.BITCAST, DOUBLE, [bits])
    if types.is_pointer(value.type):
        return b.apply(ops.ADDRESS, value)
    if value.type in (I64, DOUBLE):
        return value
    return b.emit(ops.ZEXT if value.type is I1 else ops.SEXT, I64, [value])


def _narrowed(b: Builder, type_: Type, integer: Value, number: Value) -> Value:
    if type_ is FLOAT:
        bits = b.emit(ops.TRUNC, I32, [b.emit(ops.BITCAST, I64, [number])])
        return b.emit(ops.BITCAST, FLOAT, [bits])
    if types.is_pointer(type_):
        return b.emit(raw.POINTER, type_, [const(CAP, 0), integer])
    if type_ in (I64, DOUBLE):
        return integer if type_ is I64 else number
    return b.emit(ops.TRUNC, type_, [integer])
