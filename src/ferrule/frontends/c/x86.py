"""The intrinsics of SSE and SSE2, and a few later ones, computed a lane at a time.

clang writes most of <emmintrin.h> as plain vector operations; these are the rest.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import reduce
from typing import Final

from ferrule.frontends.c.body import Body
from ferrule.frontends.c.intrinsics import lane_by_lane, select
from ferrule.frontends.c.layout import Layout
from ferrule.frontends.c.syntax import Unsupported
from ferrule.ir import ops, types
from ferrule.ir.types import DOUBLE, FLOAT, I8, I32, I64, VOID, Type
from ferrule.ir.values import Access, Value, const, float_const

_CLOCK_MONOTONIC: Final = 1
_CRC32C_POLYNOMIAL: Final = 0x82F63B78
_PREDICATES: Final = (
    ops.FOEQ,
    ops.FOLT,
    ops.FOLE,
    ops.FUNO,
    ops.FUNE,
    ops.FUGE,
    ops.FUGT,
    ops.FORD,
)
_ORDERED: Final = {
    "eq": ops.FOEQ,
    "lt": ops.FOLT,
    "le": ops.FOLE,
    "gt": ops.FOGT,
    "ge": ops.FOGE,
    "neq": ops.FUNE,
}

# Takes the result's type, the arguments, and the groups of its pattern.
_Rule = Callable[..., Value]


def translate(body: Body, name: str, args: list[Value], result: Layout) -> Value | None:
    if name in ("sse2.pause", "sse2.clflush", "mmx.emms"):
        return None
    if name.endswith("fence"):
        body.emit(ops.FENCE, VOID, [], Access("SEQ_CST"))
        return None
    if name.startswith(("addcarry.", "subborrow.")):
        op = ops.UADDO if name[0] == "a" else ops.USUBO
        total, carry = body.with_carry(op, args[1], args[2], body.apply(ops.NE, args[0], 0))
        body.aggregates[body.name] = [body.resize(carry, I8), total]
        return None
    for pattern, rule in _RULES.items():
        if found := re.fullmatch(pattern, name):
            return rule(body, result.value_type, args, *found.groups())
    if name.startswith(("sse.", "sse2.", "mmx.")) or not _has_own_target(body):
        raise Unsupported(f"the intrinsic behind llvm.x86.{name}")
    # Such a function is chosen at run time by `cpuid`, which reports no extension. Should it be
    # called anyway it stops here, as it would on a processor without the instruction.
    body.fault("unreachable")
    return None


def _has_own_target(body: Body) -> bool:
    attributes = body.unit.attributes[body.entity.attributes]
    return bool(re.search(r"\+(?:sse3|aes|pclmul|sha|bmi|rdrnd|rdseed|xsave|adx|gfni)", attributes))


def ticks(body: Body) -> Value:
    """The time-stamp counter, which here counts nanoseconds."""
    now = body.local(16, 8, "")
    body.call_external("clock_gettime", [const(I32, _CLOCK_MONOTONIC), now], [I32])
    seconds = body.apply(ops.MUL, body.load(I64, now), 10**9)
    return body.apply(ops.ADD, seconds, body.load(I64, now, 8))


def _shift(body: Body, type_: Type, args: list[Value], kind: str) -> Value:
    """Unlike a scalar shift, a count past the width shifts everything out."""
    lane, count = type_.members[0], args[1]
    if count.type.kind == "vector":
        count = body.lanes_of(body.emit(ops.BITCAST, types.vector(I64, 2), [count]))[0]
    within = body.apply(ops.ULT, count, lane.count)
    count = select(body, within, body.resize(count, lane), const(lane, lane.count - 1))
    op = {"ll": ops.SHL, "rl": ops.LSHR, "ra": ops.ASHR}[kind]

    def shift(x: Value) -> Value:
        shifted = body.apply(op, x, count)
        return shifted if op is ops.ASHR else select(body, within, shifted, const(lane, 0))

    return lane_by_lane(body, type_, args[:1], shift)


def _widened(body: Body, args: list[Value], signed: bool) -> list[tuple[Value, ...]]:
    columns = [[body.resize(x, I32, signed) for x in body.lanes_of(arg)] for arg in args]
    return list(zip(*columns, strict=True))


def _narrowed(body: Body, type_: Type, lanes: list[Value]) -> Value:
    return body.vector_of(type_, [body.resize(lane, type_.members[0]) for lane in lanes])


def _sums(body: Body, type_: Type, terms: list[Value]) -> Value:
    """Add up neighbouring terms, as many as leaves one for each lane."""
    run = len(terms) // type_.count
    runs = (terms[start : start + run] for start in range(0, len(terms), run))
    return _narrowed(body, type_, [reduce(lambda x, y: body.apply(ops.ADD, x, y), r) for r in runs])


def _multiply_add(body: Body, type_: Type, args: list[Value]) -> Value:
    return _sums(body, type_, [body.apply(ops.MUL, *row) for row in _widened(body, args, True)])


def _sum_differences(body: Body, type_: Type, args: list[Value]) -> Value:
    terms = [
        select(
            body, body.apply(ops.ULT, x, y), body.apply(ops.SUB, y, x), body.apply(ops.SUB, x, y)
        )
        for x, y in _widened(body, args, False)
    ]
    return _sums(body, type_, terms)


def _multiply_high(body: Body, type_: Type, args: list[Value], unsigned: str) -> Value:
    products = [body.apply(ops.MUL, *row) for row in _widened(body, args, not unsigned)]
    return _narrowed(body, type_, [body.apply(ops.LSHR, product, 16) for product in products])


def _average(body: Body, type_: Type, args: list[Value]) -> Value:
    sums = [body.apply(ops.ADD, *row) for row in _widened(body, args, False)]
    return _narrowed(
        body, type_, [body.apply(ops.LSHR, body.apply(ops.ADD, x, 1), 1) for x in sums]
    )


def _pack(body: Body, type_: Type, args: list[Value], sign: str) -> Value:
    span = 1 << type_.members[0].count
    lowest = -span // 2 if sign == "s" else 0
    lanes = []
    for x in (*body.lanes_of(args[0]), *body.lanes_of(args[1])):
        low, high = const(x.type, lowest), const(x.type, lowest + span - 1)
        x = select(body, body.apply(ops.SLT, x, low), low, x)
        lanes.append(select(body, body.apply(ops.SGT, x, high), high, x))
    return _narrowed(body, type_, lanes)


def _sign_mask(body: Body, type_: Type, args: list[Value]) -> Value:
    mask = const(type_, 0)
    for index, x in enumerate(body.lanes_of(args[0])):
        if x.type.kind != "int":
            x = body.emit(ops.BITCAST, types.integer(x.type.count), [x])
        sign = body.resize(body.apply(ops.LSHR, x, x.type.count - 1), type_)
        mask = body.apply(ops.OR, mask, body.apply(ops.SHL, sign, index))
    return mask


def _shuffle_bytes(body: Body, type_: Type, args: list[Value]) -> Value:
    def pick(index: Value) -> Value:
        byte = body.emit(ops.EXTRACTELEMENT, I8, [args[0], body.apply(ops.AND, index, 15)])
        return select(body, body.apply(ops.SLT, index, 0), const(I8, 0), byte)

    return lane_by_lane(body, type_, args[1:], pick)


def _floating(body: Body, type_: Type, args: list[Value], name: str, extent: str) -> Value:
    """On every lane if packed, and otherwise on the first, the rest coming from `args[0]`."""
    lane = type_.members[0]

    def compute(x: Value, y: Value | None = None, predicate: Value | None = None) -> Value:
        if y is None:  # the exact reciprocal is within what the instruction promises
            root = body.apply(ops.FSQRT, x) if name == "rsqrt" else x
            return body.apply(ops.FDIV, float_const(lane, 1), root)
        if predicate is None:
            return select(body, body.apply(ops.FOLT if name == "min" else ops.FOGT, x, y), x, y)
        if predicate.aux >= len(_PREDICATES):
            raise Unsupported("a comparison of AVX's")
        holds = body.apply(_PREDICATES[predicate.aux], x, y)
        return body.emit(ops.BITCAST, lane, [body.resize(holds, types.integer(lane.count), True)])

    if extent == "p":
        return lane_by_lane(body, type_, args, compute)
    first = compute(*(body.lanes_of(a)[0] if a.type is type_ else a for a in args))
    return body.vector_of(type_, [first, *body.lanes_of(args[0])[1:]])


def _compare_first(body: Body, type_: Type, args: list[Value], relation: str) -> Value:
    firsts = [body.lanes_of(arg)[0] for arg in args]
    return body.resize(body.apply(_ORDERED[relation], *firsts), type_)


def _to_integers(body: Body, type_: Type, args: list[Value], truncates: str) -> Value:
    lane = type_.members[0] if type_.kind == "vector" else type_

    def convert(x: Value) -> Value:
        if truncates:
            x = body.apply(ops.FTRUNC, x)
        else:
            x = body.call_external("rintf" if x.type is FLOAT else "rint", [x], [x.type])[0]
        limit = float_const(x.type, 2.0 ** (lane.count - 1))
        fits = body.apply(ops.FOLT, body.apply(ops.FABS, x), limit)
        return select(
            body, fits, body.emit(ops.FPTOSI, lane, [x]), const(lane, 1 << lane.count - 1)
        )

    sources = body.lanes_of(args[0])
    if type_ is lane:
        return convert(sources[0])
    return body.vector_of(type_, [*map(convert, sources), *[const(lane, 0)] * 2][: type_.count])


def _to_floats(body: Body, type_: Type, args: list[Value]) -> Value:
    doubles = body.lanes_of(args[-1])
    lanes = [body.emit(ops.FPTRUNC, FLOAT, [x]) for x in doubles if x.type is DOUBLE]
    if len(args) == 2:
        return body.vector_of(type_, [lanes[0], *body.lanes_of(args[0])[1:]])
    return body.vector_of(type_, [*lanes, *[const(FLOAT, 0)] * 2])


def _crc32(body: Body, type_: Type, args: list[Value]) -> Value:
    state = body.resize(body.resize(args[0], I32), I64)
    state = body.apply(ops.XOR, state, body.resize(args[1], I64))
    for _ in range(args[1].type.count):
        odd = body.apply(ops.SUB, 0, body.apply(ops.AND, state, 1))
        feedback = body.apply(ops.AND, odd, _CRC32C_POLYNOMIAL)
        state = body.apply(ops.XOR, body.apply(ops.LSHR, state, 1), feedback)
    return body.resize(state, type_)


_RULES: Final[dict[str, _Rule]] = {
    r"sse2\.ps(ll|rl|ra)i?\.[wdq]": _shift,
    r"sse2\.pmadd\.wd": _multiply_add,
    r"sse2\.psad\.bw": _sum_differences,
    r"sse2\.pmulh(u?)\.w": _multiply_high,
    r"sse2\.pavg\.[bw]": _average,
    r"sse(?:2|41)\.pack([su])s(?:wb|dw)(?:\.128)?": _pack,
    r"sse2?\.(?:pmovmskb\.128|movmsk\.p[sd])": _sign_mask,
    r"sse2?\.(min|max|cmp|rcp|rsqrt)\.([ps])[sd]": _floating,
    r"sse2?\.u?comi(\w+)\.s[sd]": _compare_first,
    r"sse2?\.cvt(t?)[ps][sd]2(?:dq|si|si64)": _to_integers,
    r"sse2\.cvt(?:pd2ps|sd2ss)": _to_floats,
    r"ssse3\.pshuf\.b\.128": _shuffle_bytes,
    r"sse42\.crc32\.\d+\.\d+": _crc32,
    r"rdtsc": lambda body, type_, args: ticks(body),
    r"xgetbv": lambda body, type_, args: const(I64, 0),
}
