"""LLVM's portable intrinsics, which is what clang makes of most builtins."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import reduce
from typing import Final

from ferrule.frontends.c.body import NULL, Body
from ferrule.frontends.c.layout import Layout
from ferrule.frontends.c.syntax import Unsupported, split_type
from ferrule.ir import ops, types
from ferrule.ir.module import Global
from ferrule.ir.opcode import TABLE, Op
from ferrule.ir.types import DOUBLE, FLOAT, I1, I8, I32, I64, LONG_DOUBLE, PTR, VOID, Type
from ferrule.ir.values import Value, const

_OVERLOADS = re.compile(r"(?:\.(?:v\d+)?(?:[ifp]\d+))+$")
_IGNORED: Final = {
    *("va_end", "assume", "prefetch", "donothing", "sideeffect", "clear_cache"),
    *("lifetime.start", "lifetime.end", "var.annotation", "experimental.noalias.scope.decl"),
}
_FIRST_ARGUMENT: Final = frozenset(("annotation", "ptr.annotation", "arithmetic.fence"))
_UNARY: Final = {
    "fabs": ops.FABS,
    "sqrt": ops.FSQRT,
    "floor": ops.FFLOOR,
    "ceil": ops.FCEIL,
    "trunc": ops.FTRUNC,
    "roundeven": ops.FRINT,
    "ctlz": ops.CLZ,
    "cttz": ops.CTZ,
    "ctpop": ops.POPCOUNT,
    "bswap": ops.BSWAP,
}
# rint and nearbyint are among these because they obey fesetround.
_LIBM: Final = {
    *("rint", "nearbyint", "round", "lround", "llround", "lrint", "llrint", "fma", "ldexp"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"),
    *("exp", "exp2", "exp10", "log", "log2", "log10", "pow", "minnum", "maxnum"),
}
_LIBM_NAMES: Final = {"minnum": "fmin", "maxnum": "fmax"}
_LIBM_SUFFIXES: Final = {FLOAT: "f", DOUBLE: "", LONG_DOUBLE: "l"}
DIVISION_TRAP: Final = 3
_VA_LIST_SIZE: Final = 24
_REGISTERS_EXHAUSTED: Final = 48 | 176 << 32  # a va_list's gp_offset and fp_offset


def translate(body: Body, full_name: str, arguments: list[str], result: Layout) -> Value | None:
    name = _OVERLOADS.sub("", full_name.removeprefix("llvm."))
    if name in _IGNORED:
        return None
    if name in _FIRST_ARGUMENT:
        return body.operand(arguments[0])
    if name.startswith("experimental.constrained."):
        return _constrained(body, name.rpartition(".")[2], arguments, result)
    if name.endswith("_register"):
        raise Unsupported("a global variable in a register")
    args = [body.operand(argument) for argument in arguments]
    if name.startswith(("memcpy", "memmove")):
        aligns = [re.search(r" align (\d+) ", argument) for argument in arguments[:2]]
        align = min(int(found[1]) if found else 1 for found in aligns)
        body.copy(args[0], args[1], body.resize(args[2], I64), align)
        return None
    if name in _STATEFUL:
        return _STATEFUL[name](body, args, result)
    if name.endswith(".with.overflow"):
        op = TABLE[name[:4].upper() + "O"]
        body.aggregates[body.name] = body.apply(op, *args).results
        return None
    if name in _UNARY:
        return body.apply(_UNARY[name], args[0])
    if name.startswith("vector.reduce.") and name[14:] in _SCALAR:
        lanes = [*args[:-1], *body.lanes_of(args[-1])]
        return reduce(lambda x, y: _SCALAR[name[14:]](body, x, y), lanes)
    if name in _SCALAR:
        return lane_by_lane(body, result.value_type, args, lambda *x: _SCALAR[name](body, *x))
    if name in _LIBM:
        return _call_libm(body, _LIBM_NAMES.get(name, name), args, result.value_type)
    if name.startswith("x86."):
        from ferrule.frontends.c import x86  # few programs need it

        return x86.translate(body, name[4:], args, result)
    raise Unsupported(f"the builtin behind {full_name}")


def _constrained(body: Body, name: str, arguments: list[str], result: Layout) -> Value | None:
    """Under `#pragma STDC FENV_ACCESS ON` each operation is a call. It is compiled as usual."""
    notes = [text.split('"')[1] for text in arguments if text.startswith("metadata ")]
    operands = arguments[: len(arguments) - len(notes)]
    if name.startswith("fcmp"):
        name, operands[0] = "fcmp", f"{notes[0]} {operands[0]}"
    if name not in body.handlers:
        return translate(body, name, operands, result)
    rest = f", {split_type(operands[1])[1]}" if operands[1:] else f" to {result.name}"
    return body.handlers[name](body, operands[0] + rest)


def lane_by_lane(body: Body, type_: Type, args: list[Value], scalar: Callable[..., Value]) -> Value:
    """Apply `scalar` to the arguments, or to each lane if they are vectors."""
    if type_.kind != "vector":
        return scalar(*args)
    columns = [body.lanes_of(a) if a.type.kind == "vector" else [a] * type_.count for a in args]
    return body.vector_of(type_, [scalar(*row) for row in zip(*columns, strict=True)])


def _call_libm(body: Body, name: str, args: list[Value], type_: Type) -> Value:
    def scalar(*row: Value) -> Value:
        result = type_.members[0] if type_.kind == "vector" else type_
        return body.call_external(name + _LIBM_SUFFIXES[row[0].type], list(row), [result])[0]

    return lane_by_lane(body, type_, args, scalar)


# Those that touch memory, the frame or what the reader knows.


def _fill(body: Body, args: list[Value], _: Layout) -> None:
    body.emit(ops.MEMFILL, VOID, [args[0], args[1], body.resize(args[2], I64)])


def _start_arguments(body: Body, args: list[Value], _: Layout) -> None:
    body.store(args[0], 0, const(I64, _REGISTERS_EXHAUSTED))
    body.store(args[0], 8, body.function.blocks[0].params[-1])


def _expect(body: Body, args: list[Value], _: Layout) -> Value:
    if args[1].op is ops.CONST:
        body.expected[args[0]] = args[1].aux
    return args[0]


def _thread_local(body: Body, args: list[Value], _: Layout) -> Value:
    image = args[0].aux
    align = const(I64, image.align if isinstance(image, Global) else 1)
    return body.call_external("__ferrule_thread_local", [args[0], align], [PTR])[0]


def _frame_address(body: Body, args: list[Value], _: Layout) -> Value:
    """Programs measure their stack's depth with this. It reaches nothing."""
    return NULL if args[0].aux else body.local(0, 16, "frame")


def _jump(body: Body, args: list[Value], _: Layout) -> None:
    body.call_external("_longjmp", [args[0], const(I32, 1)], [])


def _through_memory(name: str) -> Callable[[Body, list[Value], Layout], None]:
    """For a function of libm that gives its second result through a pointer."""

    def translate(body: Body, args: list[Value], result: Layout) -> None:
        first, second = (field.value_type for field in result.fields)
        out = body.local(second.size, second.align, "")
        value = body.call_external(name + _LIBM_SUFFIXES[first], [args[0], out], [first])[0]
        body.aggregates[body.name] = [value, body.load(second, out)]

    return translate


def _power(body: Body, args: list[Value], result: Layout) -> Value:
    exponent = body.emit(ops.SITOFP, args[0].type, [args[1]])
    return _call_libm(body, "pow", [args[0], exponent], result.value_type)


def _rounding_mode(body: Body, args: list[Value], _: Layout) -> Value:
    """FLT_ROUNDS, looked up two bits at a time by fegetround's answer."""
    mode = body.apply(ops.LSHR, body.call_external("fegetround", [], [I32])[0], 9)
    return body.apply(ops.AND, body.apply(ops.LSHR, const(I32, 0b00_10_11_01), mode), 3)


_STATEFUL: Final[dict[str, Callable[[Body, list[Value], Layout], Value | None]]] = {
    "memset": _fill,
    "memset.inline": _fill,
    "va_start": _start_arguments,
    "va_copy": lambda b, args, _: b.copy(args[0], args[1], const(I64, _VA_LIST_SIZE), 8),
    "expect": _expect,
    "expect.with.probability": _expect,
    "is.constant": lambda b, args, _: const(I1, args[0].op is ops.CONST),
    "objectsize": lambda b, args, result: const(result.value_type, 0 if args[1].aux else -1),
    "trap": lambda b, args, _: b.fault("unreachable"),
    "debugtrap": lambda b, args, _: b.fault("unreachable"),
    "ubsantrap": lambda b, args, _: b.fault(
        "division-by-zero" if args[0].aux == DIVISION_TRAP else "unreachable"  # as of -ftrapv
    ),
    "stacksave": lambda b, args, _: b.apply(ops.WITHADDRESS, NULL, b.apply(ops.MARKLOCALS)),
    "stackrestore": lambda b, args, _: b.apply(ops.ENDLOCALS, b.apply(ops.ADDRESS, args[0])),
    "threadlocal.address": _thread_local,
    "frameaddress": _frame_address,
    "returnaddress": lambda b, args, _: NULL,
    "eh.sjlj.setjmp": lambda b, args, _: b.apply(ops.SETJMP, args[0], 0),
    "eh.sjlj.longjmp": _jump,
    "frexp": _through_memory("frexp"),
    "modf": _through_memory("modf"),
    "powi": _power,
    "get.rounding": _rounding_mode,
}


# Arithmetic, written for scalars.


def select(body: Body, condition: Value, if_true: Value, if_false: Value) -> Value:
    return body.emit(ops.SELECT, if_true.type, [condition, if_true, if_false])


def _operation(op: Op) -> Callable[..., Value]:
    return lambda body, *args: body.apply(op, *args)


def _extreme(better: Op) -> Callable[..., Value]:
    return lambda body, x, y: select(body, body.apply(better, x, y), x, y)


def _absolute(body: Body, x: Value, _: Value) -> Value:
    return select(body, body.apply(ops.SLT, x, 0), body.apply(ops.SUB, 0, x), x)


def _funnel(left: bool) -> Callable[..., Value]:
    def shift(body: Body, high: Value, low: Value, count: Value) -> Value:
        width = high.type.count
        if width & width - 1:
            raise Unsupported(f"a rotation of {width} bits")
        if high is low:
            return body.apply(ops.ROTL, high, count if left else body.apply(ops.SUB, 0, count))
        # In two steps, so that a count of 0 shifts the other operand right out.
        rest = body.apply(ops.XOR, count, -1)
        if left:
            parts = body.apply(ops.SHL, high, count), body.apply(ops.LSHR, low, 1)
            return body.apply(ops.OR, parts[0], body.apply(ops.LSHR, parts[1], rest))
        parts = body.apply(ops.LSHR, low, count), body.apply(ops.SHL, high, 1)
        return body.apply(ops.OR, parts[0], body.apply(ops.SHL, parts[1], rest))

    return shift


def _saturating(op: Op) -> Callable[..., Value]:
    def compute(body: Body, x: Value, y: Value) -> Value:
        wrapped, overflowed = body.apply(op, x, y).results
        if op in (ops.UADDO, ops.USUBO):
            limit = const(x.type, -1 if op is ops.UADDO else 0)
        else:
            top = x.type.count - 1
            limit = body.apply(ops.XOR, body.apply(ops.ASHR, wrapped, top), 1 << top)
        return select(body, overflowed, limit, wrapped)

    return compute


def _reverse_bits(body: Body, x: Value) -> Value:
    if x.type.count not in (8, 16, 32, 64, 128):
        raise Unsupported(f"a reversal of {x.type.count} bits")
    if x.type is not I8:
        x = body.apply(ops.BSWAP, x)
    for distance, byte in ((4, 0x0F), (2, 0x33), (1, 0x55)):
        mask = int.from_bytes(bytes([byte]) * x.type.size)
        up = body.apply(ops.SHL, body.apply(ops.AND, x, mask), distance)
        x = body.apply(ops.OR, up, body.apply(ops.AND, body.apply(ops.LSHR, x, distance), mask))
    return x


def _bits(body: Body, x: Value) -> Value:
    return body.emit(ops.BITCAST, types.integer(x.type.count), [x])


def _copy_sign(body: Body, x: Value, y: Value) -> Value:
    magnitude = body.apply(ops.FABS, x)
    negative = body.apply(ops.SLT, _bits(body, y), 0)
    return select(body, negative, body.apply(ops.FNEG, magnitude), magnitude)


def _is_of_class(body: Body, x: Value, classes: Value) -> Value:
    """Without its sign, each class of number is one range of bit patterns."""
    width = x.type.count
    fraction = {32: 23, 64: 52, 80: 64}[width]
    explicit_one = 1 << 63 if width == 80 else 0
    sign = 1 << width - 1
    normal = 1 << fraction
    infinity = sign - normal + explicit_one
    quiet = infinity + (explicit_one or normal) // 2
    positive = [(0, 1), (1, normal), (normal, infinity), (infinity, infinity + 1)]
    negative = [(sign + low, sign + high) for low, high in reversed(positive)]
    ranges = [(infinity + 1, quiet), (quiet, sign), *negative, *positive]
    bits = _bits(body, x)
    found = const(I1, 0)
    for index, (low, high) in enumerate(ranges):
        if classes.aux >> index & 1:
            tested = body.apply(ops.AND, bits, sign - 1) if index < 2 else bits
            inside = body.apply(ops.ULT, body.apply(ops.SUB, tested, low), high - low)
            found = body.apply(ops.OR, found, inside)
    return found


def _mask_pointer(body: Body, pointer: Value, mask: Value) -> Value:
    is_va_arg = body.name.startswith("%overflow_arg_area") and pointer.op is ops.PTRADD
    if is_va_arg and f"load x86_fp80, ptr {body.name}," not in body.following(3):
        return pointer.args[0]  # callers align nothing but a long double
    address = body.apply(ops.AND, body.apply(ops.ADDRESS, pointer), mask)
    return body.apply(ops.WITHADDRESS, pointer, address)


_SCALAR: Final[dict[str, Callable[..., Value]]] = {
    **{
        name: _operation(TABLE[name.upper()])
        for name in ["add", "mul", "and", "or", "xor", "fadd", "fmul"]
    },
    "smax": _extreme(ops.SGT),
    "smin": _extreme(ops.SLT),
    "umax": _extreme(ops.UGT),
    "umin": _extreme(ops.ULT),
    "abs": _absolute,
    "fshl": _funnel(left=True),
    "fshr": _funnel(left=False),
    "sadd.sat": _saturating(ops.SADDO),
    "ssub.sat": _saturating(ops.SSUBO),
    "uadd.sat": _saturating(ops.UADDO),
    "usub.sat": _saturating(ops.USUBO),
    "bitreverse": _reverse_bits,
    "copysign": _copy_sign,
    "fmuladd": lambda body, x, y, z: body.apply(ops.FADD, body.apply(ops.FMUL, x, y), z),
    "canonicalize": lambda body, x: x,
    "is.fpclass": _is_of_class,
    "ptrmask": _mask_pointer,
}
