"""Calls, with their aggregates and extra arguments."""

from __future__ import annotations

import re
from typing import Final

from ferrule.frontends.c import intrinsics
from ferrule.frontends.c.body import Body
from ferrule.frontends.c.layout import Layout
from ferrule.frontends.c.signatures import is_coerced, result_types
from ferrule.frontends.c.syntax import last_type, split_operands, split_type
from ferrule.frontends.c.unit import Entity
from ferrule.ir import ops
from ferrule.ir.module import Function
from ferrule.ir.types import (
    DOUBLE,
    FLOAT,
    I32,
    I64,
    LONG_DOUBLE,
    PTR,
    Signature,
    round_up,
    signature,
)
from ferrule.ir.values import Call, Edge, Value, const

_CALL = re.compile(
    r"(.*?) ([@%][^ (,]+|null|undef|poison|(?:inttoptr|getelementptr|blockaddress)\b.*?\))"
    r"\((.*)\)(?: #(\d+))?(?: \[ .* \])?"
)
_BY_VALUE = re.compile(r" byval\((.*?)\) align (\d+)")
_DIVE = re.compile(r"  %coerce\.dive\d* = getelementptr [a-z ]*(%[^,]+),")
_SQUARE_ROOTS: Final = {"sqrt": DOUBLE, "sqrtf": FLOAT}
# Whether each saves the signal mask, or None if its second argument says.
_SET_JUMP: Final = {"setjmp": 1, "_setjmp": 0, "sigsetjmp": None, "__sigsetjmp": None}


def call(body: Body, text: str) -> Value | None:
    if " asm " in text:
        from ferrule.frontends.c import assembly  # few programs need it

        return assembly.translate(body, text)
    parts = _CALL.fullmatch(text)
    assert parts, text
    head, callee, argument_text, group = parts.groups("")
    arguments = split_operands(argument_text)
    fixed = None
    if head.endswith("...)"):
        head, _, params = head[:-1].rpartition(" (")
        fixed = len(split_operands(params)) - 1
    result = body.layouts[last_type(head)]
    attributes = body.unit.attributes[group]
    if entity := body.unit.entities.get(callee):
        if callee.startswith("@llvm."):
            return intrinsics.translate(body, entity.name, arguments, result)
        if entity.name in _SET_JUMP and not entity.is_defined and arguments:
            return _set_jump(body, _SET_JUMP[entity.name], arguments)
        if entity.name == "__cpu_indicator_init":
            return None
        attributes += body.unit.attributes[entity.attributes]
    if " cold " in attributes:
        body.block.cold = True

    # clang also writes a call as variadic when the callee has no prototype.
    unprototyped = entity and fixed == len(arguments) and not entity.text.endswith(", ...")
    args = [_argument(body, argument) for argument in arguments[:fixed]]
    coerced = result.type is I64 and _is_stored_as_aggregate(body)
    results = result_types(result, coerced)
    called_as = signature([arg.type for arg in args], results)
    if fixed is not None and not unprototyped:
        called_as = signature([*called_as.params, PTR], results, variadic=True)
    if entity:
        symbol = body.symbols.callee(body.unit, callee, called_as)
        target = symbol.value
        defined_as = symbol.signature if isinstance(symbol, Function) else called_as
        if unprototyped and defined_as.kind == "variadic" and defined_as.count - 1 <= len(args):
            fixed = defined_as.count - 1
            del args[fixed:]
            called_as = signature([*called_as.params[:fixed], PTR], results, variadic=True)
    else:
        target = body.value(PTR, callee)
    if called_as.kind == "variadic":
        args.append(_extra_arguments(body, arguments[fixed:]))

    if entity and _is_square_root(body, entity, called_as, attributes):
        return _square_root(body, target, args[0], called_as)

    values = body.emit_many(ops.CCALL, results, [target, *args], Call(called_as)).results
    if result.fields:
        body.aggregates[body.name] = values
        return None
    if coerced:
        return body.carry(body.name, values[0])
    return values[0] if values else None


def _is_square_root(body: Body, callee: Entity, called_as: Signature, attributes: str) -> bool:
    type_ = _SQUARE_ROOTS.get(callee.name)
    if (
        type_ is None
        or callee.is_defined
        or body.symbols.defines(callee.name)
        or " nobuiltin " in attributes
    ):
        return False
    return called_as is signature([type_], [type_])


def _square_root(body: Body, callee: Value, x: Value, called_as: Signature) -> Value:
    """One instruction, and a call only when libm has to set errno."""
    negative, done = body.function.add_block(cold=True), body.function.add_block()
    root = body.apply(ops.FSQRT, x)
    body.branch2(body.apply(ops.FOLT, x, 0), Edge(negative, []), Edge(done, [root]))
    body.block = negative
    body.branch(done, *body.emit_many(ops.CCALL, [x.type], [callee, x], Call(called_as)).results)
    body.block = done
    return done.add_param(x.type)


def _is_stored_as_aggregate(body: Body) -> bool:
    for position in range(body.position + 1, len(body.lines)):
        line = body.lines[position]
        if not line.startswith("  %coerce.dive"):
            return line.startswith(f"  store i64 {body.name}, ptr %coerce.dive")
    return False


def _argument(body: Body, text: str) -> Value:
    if is_coerced(text):
        return body.pointer_behind(text)
    return body.operand(_BY_VALUE.sub("", text) if text[-1] == ")" else text)


def by_value(body: Body, text: str) -> tuple[Layout, int] | None:
    """The type and alignment of the struct that a parameter or an argument passes in memory."""
    found = _BY_VALUE.search(text)
    return (body.layouts[found[1]], int(found[2])) if found else None


def _extra_arguments(body: Body, arguments: list[str]) -> Value:
    """A local of eight-byte slots, no bigger than the arguments need.

    A long double is aligned as System V aligns it. Nothing else is, since the alignment of a struct
    that clang has split into registers is lost; `intrinsics` makes va_arg agree.
    """
    if not arguments:
        return body.symbols.no_arguments().value
    slots = []
    end = 0
    for text in arguments:
        copied = by_value(body, text)
        layout = copied[0] if copied else body.layouts[split_type(text)[0]]
        offset = round_up(end, 16) if layout.type is LONG_DOUBLE else end
        value = _argument(body, text)
        if text.startswith("float noundef "):  # clang forgets to promote an _Atomic float
            value = body.emit(ops.FPEXT, DOUBLE, [value])
        slots.append((offset, value, copied))
        end = offset + round_up(max(layout.size, _size_with_padding(body, text)), 8)
    area = body.local(end, 16, "...")
    for offset, value, copied in slots:
        if copied:
            size = const(I64, copied[0].size)
            body.copy(body.displaced(area, offset), value, size, copied[1])
        else:
            body.store(area, offset, value)
    return area


def _size_with_padding(body: Body, argument: str) -> int:
    """The size of the struct that `argument` is all of, or 0: clang leaves its padding out."""
    type_, value = split_type(argument)
    if not value.startswith("%"):
        return 0
    load = f"  {value} = load {type_}, ptr %coerce.dive"
    position = body.position - 1
    while position >= 0 and not body.lines[position].startswith(f"  {value} = "):
        position -= 1
    size = 0
    if position >= 0 and body.lines[position].startswith(load):
        while dive := _DIVE.match(body.lines[position := position - 1]):
            size = body.layouts[dive[1]].size
    return size


def _set_jump(body: Body, saves_mask: int | None, arguments: list[str]) -> Value:
    mask = body.operand(arguments[-1]) if saves_mask is None else const(I32, saves_mask)
    return body.apply(ops.SETJMP, body.operand(arguments[0]), mask)
