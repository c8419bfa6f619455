"""Locals, address arithmetic, loads, stores and atomics.

clang performs most atomics on pointers as i64. One is taken for a pointer's unless the code around
it shows that it is a number's: that is always right, and for a number only slower.
"""

from __future__ import annotations

import re
from typing import Final

from ferrule.frontends.c.body import Body, Handler, without_flags
from ferrule.frontends.c.signatures import member_types
from ferrule.frontends.c.syntax import Unsupported, split_operands, split_type
from ferrule.ir import ops, types
from ferrule.ir.opcode import TABLE
from ferrule.ir.types import I1, I64, PTR, VOID
from ferrule.ir.values import PLAIN, Access, Edge, Local, Value, const, signed

_VOLATILE: Final = Access(volatile=True)
_ORDERS: Final = {
    "unordered": "RELAXED",
    "monotonic": "RELAXED",
    "acquire": "ACQUIRE",
    "release": "RELEASE",
    "acq_rel": "ACQ_REL",
    "seq_cst": "SEQ_CST",
}
_UPDATES: Final = ("xchg", "add", "sub", "and", "nand", "or", "xor", "max", "min", "umax", "umin")
_ATOMIC = re.compile(
    r'(?:atomic )?(weak )?(volatile )?(.*?)(?: syncscope\("\w*"\))?'
    rf" ({'|'.join(_ORDERS)})(?: (\w+))?(?:, align \d+)?"
)
_USED_AS_POINTER = re.compile(r"inttoptr i64 (%\S+) to|store i64 (%\S+), ptr (%[^,]+),")


def _allocate(body: Body, text: str) -> Value:
    type_, *count, align = split_operands(text)
    layout = body.layouts[type_]
    name = "" if body.name[1].isdigit() else body.name[1:].removesuffix(".addr")
    if count:
        length = body.resize(body.operand(count[0]), I64)
        size = length if layout.size == 1 else body.apply(ops.MUL, length, layout.size)
        return body.emit(ops.DYNLOCAL, PTR, [size], Local(0, int(align[6:]), name))
    local = body.local(layout.size, int(align[6:]), name)
    body.local_types[local] = layout
    return local


def _address(body: Body, text: str) -> Value:
    """The variable part comes first, so that the constant can fold into a check and an operand."""
    type_, base, *indices = split_operands(without_flags(text))
    pointer = body.operand(base)
    layout = body.layouts[type_]
    offset = 0
    for position, spelled in enumerate(indices):
        index = body.operand(spelled)
        if position:
            if not layout.element:
                offset += layout.offsets[index.aux]
                layout = layout.fields[index.aux]
                continue
            layout = layout.element
        if index.op is ops.CONST:
            offset += signed(index) * layout.size
        else:
            # a[i - 1] and a[i + 1] share a base, and so a check. Should the sum overflow, this is
            # another address than the wrapped one, and is checked all the same.
            if index.op is ops.SEXT and index.args[0] in body.signed_steps:
                index = index.args[0]
                while index in body.signed_steps:
                    step = signed(index.args[1]) * layout.size
                    offset += step if index.op is ops.ADD else -step
                    index = index.args[0]
            distance = body.resize(index, I64, signed=True)
            if layout.size != 1:
                distance = body.emit(ops.MUL, I64, [distance, const(I64, layout.size)])
            pointer = body.emit(ops.PTRADD, PTR, [pointer, distance])
    return body.displaced(pointer, offset)


def _load(body: Body, text: str) -> Value | None:
    access = PLAIN
    if text[0] in "av":
        if text.startswith("atomic "):
            return _atomic_load(body, text)
        access, text = _VOLATILE, text.removeprefix("volatile ")
    type_, source, _ = split_operands(text)
    layout, pointer = body.layouts[type_], body.operand(source)
    if not layout.fields:
        return body.emit(ops.LOAD, layout.value_type, [pointer], access)
    body.aggregates[body.name] = [
        body.emit(ops.LOAD, member, [body.displaced(pointer, offset)], access)
        for member, offset in zip(member_types(layout), layout.offsets, strict=True)
    ]
    return None


def _store(body: Body, text: str) -> None:
    access = PLAIN
    if text[0] in "av":
        if text.startswith("atomic "):
            return _atomic_store(body, text)
        access, text = _VOLATILE, text.removeprefix("volatile ")
    source, destination, _ = split_operands(text)
    pointer = body.operand(destination)
    if source[0] in "{%" or source[:2] == "<{":
        offsets = body.layouts[split_type(source)[0]].offsets
        for member, offset in zip(body.aggregate(source), offsets, strict=True):
            body.emit(ops.STORE, VOID, [body.displaced(pointer, offset), member], access)
        return None
    value = body.operand(source)
    # A cast stored in a union may be read back as a pointer, with no cast to find its object.
    was_pointer = source[4:] in body.carried or (value.op is ops.PTRCAST and value.type is I64)
    if was_pointer and not body.holds_number(pointer):
        value = body.pointer_behind(source)
    body.emit(ops.STORE, VOID, [pointer, value], access)
    return None


def _may_be_pointer(body: Body, text: str) -> bool:
    """Whether an atomic's operand could be a pointer that clang has retyped."""
    value = body.operand(text)
    if value.type is not I64:
        return False
    if value.op is ops.LOAD:
        return not body.holds_number(value.args[0])
    return value.op in (ops.CONST, ops.PTRCAST, ops.ADDRESS)


def _result_used_as_pointer(body: Body, lines: int) -> str:
    """The name of an i64 that the next few lines cast to a pointer, or store where one may be."""
    use = _USED_AS_POINTER.search(body.following(lines))
    if not use or (use[3] and body.holds_number(body.values.get(use[3]))):
        return ""
    return use[1] or use[2]


def _atomic_parts(text: str) -> tuple[list[str], Access]:
    parts = _ATOMIC.fullmatch(text)
    assert parts, text
    weak, volatile, operands, order, failure = parts.groups()
    access = Access(_ORDERS[order], bool(volatile), "", _ORDERS.get(failure, ""), bool(weak))
    return split_operands(operands), access


def _atomic_load(body: Body, text: str) -> Value:
    (type_name, source), access = _atomic_parts(text)
    type_, args = body.layouts[type_name].value_type, [body.operand(source)]
    if type_ is I64 and _result_used_as_pointer(body, 1) == body.name:
        return body.carry(body.name, body.emit(ops.LOAD, PTR, args, access))
    return body.emit(ops.LOAD, type_, args, access)


def _atomic_store(body: Body, text: str) -> None:
    (source, destination), access = _atomic_parts(text)
    value = body.operand(source)
    if value.op is not ops.CONST and _may_be_pointer(body, source):
        value = body.pointer_behind(source)
    body.emit(ops.STORE, VOID, [body.operand(destination), value], access)


def _compare_exchange(body: Body, text: str) -> None:
    (location, *operands), access = _atomic_parts(text)
    is_pointer = all(_may_be_pointer(body, operand) for operand in operands)
    values = [*map(body.pointer_behind if is_pointer else body.operand, operands)]
    args = [body.operand(location), *values]
    swap = body.emit_many(ops.CMPXCHG, [values[0].type, I1], args, access)
    body.aggregates[body.name] = swap.results


def _update(body: Body, text: str) -> Value:
    (first, source), access = _atomic_parts(text)
    operation, _, location = first.partition(" ")
    pointer, value = body.operand(location), body.operand(source)
    if value.type.kind in ("float", "double"):
        return _update_float(body, operation, pointer, value, access)
    if operation not in _UPDATES:
        raise Unsupported(f"the atomic operation '{operation}'")
    access = access._replace(operation=operation.upper())
    if operation == "xchg" and _may_be_pointer(body, source):
        args = [pointer, body.pointer_behind(source)]
        return body.carry(body.name, body.emit(ops.ATOMICRMW, PTR, args, access))
    old = body.emit(ops.ATOMICRMW, value.type, [pointer, value], access)
    if value.type is I64 and (name := _result_used_as_pointer(body, 2)):
        # Arithmetic in place leaves the stored capability as it was.
        body.carried[name] = body.emit(ops.LOAD, PTR, [pointer], Access("RELAXED"))
    return old


def _update_float(
    body: Body, operation: str, pointer: Value, value: Value, access: Access
) -> Value:
    """A loop around a compare-and-swap of the number's bits."""
    if operation not in ("xchg", "fadd", "fsub"):
        raise Unsupported(f"the atomic operation '{operation}'")
    bits = types.integer(value.type.count)
    retry, done = body.function.add_block(), body.function.add_block()
    body.branch(retry, body.emit(ops.LOAD, bits, [pointer], Access("RELAXED")))
    body.block = retry
    expected = retry.add_param(bits)
    old = body.emit(ops.BITCAST, value.type, [expected])
    new = value if operation == "xchg" else body.apply(TABLE[operation.upper()], old, value)
    args = [pointer, expected, body.emit(ops.BITCAST, bits, [new])]
    access = access._replace(failure_order="RELAXED")
    seen, swapped = body.emit_many(ops.CMPXCHG, [bits, I1], args, access).results
    body.branch2(swapped, Edge(done, []), Edge(retry, [seen]))
    body.block = done
    return old


def _fence(body: Body, text: str) -> None:
    body.emit(ops.FENCE, VOID, [], Access(_ORDERS[text.rpartition(" ")[2]]))


HANDLERS: Final[dict[str, Handler]] = {
    "alloca": _allocate,
    "getelementptr": _address,
    "load": _load,
    "store": _store,
    "cmpxchg": _compare_exchange,
    "atomicrmw": _update,
    "fence": _fence,
}
