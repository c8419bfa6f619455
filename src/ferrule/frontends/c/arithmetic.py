"""LLVM's instructions on numbers, vectors and aggregates, which mostly map one to one."""

from __future__ import annotations

from typing import Final

from ferrule.frontends.c.body import Body, Handler, without_flags
from ferrule.frontends.c.syntax import split_operands, split_type
from ferrule.ir import ops, types
from ferrule.ir.opcode import TABLE, Op
from ferrule.ir.types import I1, I64, PTR
from ferrule.ir.values import Value, const

# clang's va_arg asks these before reading a register save area, and Ferrule never has one.
_FITS_IN_REGISTERS: Final = ("%fits_in_gp", "%fits_in_fp")
_TAGGING: Final = (ops.AND, ops.OR, ops.XOR, ops.ADD, ops.SUB, ops.SHL, ops.LSHR, ops.ASHR)


def _pair(body: Body, text: str) -> list[Value]:
    first, second = text.split(", ") if text.count(",") == 1 else split_operands(text)
    left = body.operand(first)
    return [left, body.value(left.type, second)]


def _binary(op: Op) -> Handler:
    def translate(body: Body, text: str) -> Value:
        args = _pair(body, text)
        return body.emit(op, args[0].type, args)

    return translate


def _step(op: Op) -> Handler:
    def translate(body: Body, text: str) -> Value:
        args = _pair(body, text)
        result = body.emit(op, args[0].type, args)
        if args[1].op is ops.CONST and text.startswith("nsw "):
            body.signed_steps.add(result)
        return result

    return translate


def _comparison(prefix: str) -> Handler:
    def translate(body: Body, text: str) -> Value:
        if body.name.startswith(_FITS_IN_REGISTERS):
            return const(I1, 0)
        predicate, _, text = without_flags(text).partition(" ")
        left, right = args = _pair(body, text)
        if left.type is PTR and predicate[0] == "s":
            args = [body.emit(ops.ADDRESS, I64, [arg]) for arg in args]
        type_ = types.vector(I1, left.type.count) if left.type.kind == "vector" else I1
        result = body.emit(TABLE[prefix + predicate.upper()], type_, args)
        if left in body.expected and right.op is ops.CONST and predicate in ("eq", "ne"):
            body.expected[result] = (body.expected[left] == right.aux) == (predicate == "eq")
        return result

    return translate


def _conversion(op: Op) -> Handler:
    def translate(body: Body, text: str) -> Value:
        source, _, type_ = text.rpartition(" to ")
        value = body.operand(source)
        result = body.emit(op, body.layouts[type_].value_type, [value])
        if value in body.expected:
            body.expected[result] = body.expected[value]
        return result

    return translate


def _pointer_to_integer(body: Body, text: str) -> Value:
    source, _, type_name = text.rpartition(" to ")
    pointer, type_ = body.operand(source), body.layouts[type_name].value_type
    if pointer.op is ops.CONST:
        return const(type_, pointer.aux)
    # A subtraction of pointers is no cast, and a narrowed address can never be cast back.
    exposes = type_.count >= 64 and not body.name.startswith("%sub.ptr.")
    return body.resize(body.emit(ops.PTRCAST if exposes else ops.ADDRESS, I64, [pointer]), type_)


def _integer_to_pointer(body: Body, text: str) -> Value:
    source = text.rpartition(" to ")[0]
    value = body.operand(source)
    if value.op is ops.CONST:
        return const(PTR, value.aux)
    if source[4:] in body.carried:
        # A __sync builtin's result looks the same whether its variable holds a pointer or an
        # integer made from one. Going by way of exposure is right for both.
        value = body.emit(ops.PTRCAST, I64, [body.pointer_behind(source)])
    else:
        _expose_if_punned(body, value)
    return body.emit(ops.PTRCAST, PTR, [body.resize(value, I64)])


def _expose_if_punned(body: Body, value: Value) -> None:
    """Reading a stored pointer as an integer exposes it too, as in `(T *)(word.bits & ~7)`.

    Doing so at every load would be too slow, so it is done for a load that is cast straight back.
    """
    while value.op in _TAGGING and value.args[1].op is ops.CONST:
        value = value.args[0]
    is_word = value.op is ops.LOAD and value.type is I64 and not body.holds_number(value.args[0])
    if is_word and body.reload_as_pointer(value):
        value.op = ops.PTRCAST


def _negate(body: Body, text: str) -> Value:
    return body.apply(ops.FNEG, body.operand(text))


def _select(body: Body, text: str) -> Value:
    args = [body.operand(part) for part in split_operands(text)]
    return body.emit(ops.SELECT, args[1].type, args)


def _extract_element(body: Body, text: str) -> Value:
    args = [body.operand(part) for part in split_operands(text)]
    return body.emit(ops.EXTRACTELEMENT, args[0].type.members[0], args)


def _insert_element(body: Body, text: str) -> Value:
    vector, lane, index = map(body.operand, split_operands(text))
    return body.emit(ops.INSERTELEMENT, vector.type, [vector, index, lane])


def _shuffle(body: Body, text: str) -> Value:
    args = [body.operand(part) for part in split_operands(text)]
    type_ = types.vector(args[0].type.members[0], args[2].type.count)
    return body.emit(ops.SHUFFLEVECTOR, type_, args)


def _extract_value(body: Body, text: str) -> Value:
    aggregate, index = split_operands(text)
    member = body.aggregate(aggregate)[int(index)]
    declared = body.layouts[split_type(aggregate)[0]].fields[int(index)]
    return member if member.type is declared.type else body.carry(body.name, member)


def _insert_value(body: Body, text: str) -> None:
    aggregate, member, index = split_operands(text)
    members = list(body.aggregate(aggregate))
    members[int(index)] = body.operand(member)
    body.aggregates[body.name] = members


_BINARY = "mul sdiv srem udiv urem shl lshr ashr and or xor fadd fsub fmul fdiv frem"
_CONVERSIONS = "trunc zext sext fptrunc fpext fptoui fptosi uitofp sitofp bitcast"

HANDLERS: Final[dict[str, Handler]] = {
    **{name: _binary(TABLE[name.upper()]) for name in _BINARY.split()},
    **{name: _conversion(TABLE[name.upper()]) for name in _CONVERSIONS.split()},
    "add": _step(ops.ADD),
    "sub": _step(ops.SUB),
    "icmp": _comparison(""),
    "fcmp": _comparison("F"),
    "ptrtoint": _pointer_to_integer,
    "inttoptr": _integer_to_pointer,
    "fneg": _negate,
    "freeze": Body.operand,
    "select": _select,
    "extractelement": _extract_element,
    "insertelement": _insert_element,
    "shufflevector": _shuffle,
    "extractvalue": _extract_value,
    "insertvalue": _insert_value,
}
