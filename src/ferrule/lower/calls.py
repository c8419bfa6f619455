"""The rules of `places` for calls and exceptions, and the keep-alives that a client may read."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Final

from ferrule import abi
from ferrule.ir import ops, raw, types
from ferrule.ir.rules import operand_count
from ferrule.ir.types import CAP, DOUBLE, FLOAT, I64, LONG_DOUBLE, VOID
from ferrule.ir.values import Local, Value
from ferrule.lower import layout, services
from ferrule.lower.places import OBSERVED, RULES, Managed
from ferrule.lower.references import target_of
from ferrule.lower.sweep import Parts


def checked_code(b: Managed, callee: Value) -> Value:
    """A function's entry, once it is known to have the signature that its funcref says."""
    if callee.op is ops.SYMBOL and callee is callee.aux.value:
        entry: Value = callee.aux.viewed_as(I64)
        return entry
    (held,) = b.parts(callee)
    record, signature = b.require_object(held), target_of(callee)
    if b.recall((held, signature)) is None:
        actual = b.read(I64, record, layout.FUNCTION_SIGNATURE)
        b.fault_if(b.apply(ops.NE, actual, b.descriptor(signature)), "bad-call")
        b.remember((held, signature))
    return b.read(I64, record, layout.FUNCTION_CODE)


def words_of(b: Managed, values: Iterable[Value]) -> list[Value]:
    """`values` as a call would pass them, each in an int<64>, a CAP, a float or a double."""
    words: list[Value] = []
    for part in b.flatten(values):
        if types.is_pointer(part.type):
            words += b.apply(ops.ADDRESS, part), b.apply(raw.LOWER, part)
        elif part.type in (CAP, FLOAT, DOUBLE):
            words.append(part)
        else:
            bits = (
                b.convert(ops.BITCAST, part, types.integer(80))
                if part.type is LONG_DOUBLE
                else part
            )
            limbs = -(-bits.type.count // 64)
            bits = b.resize(bits, types.integer(64 * limbs))
            words += [b.resize(b.apply(ops.LSHR, bits, 64 * n), I64) for n in range(limbs)]
    return words


def keep_alive(b: Managed, values: Sequence[Value]) -> None:
    """Put `values` in the frame, where the collector and the client find them."""
    words = words_of(b, values)
    if words and b.kept is None:
        b.kept = Value(raw.FRAME, CAP, [], Local(0, 8, layout.KEPT_LOCAL, escapes=False), b.loc)
        b.function.blocks[0].insts.insert(0, b.kept)
    if words and b.kept:
        b.kept.aux = b.kept.aux._replace(size=max(b.kept.aux.size, 8 * len(words)))
        for index, word in enumerate(words):
            b.write(b.bits(b.kept), 8 * index, word, OBSERVED)


_ENTERING: Final = {ops.CALL: raw.ENTER, ops.TAILCALL: raw.TAIL_ENTER}


@RULES.of(ops.CCALL, *_ENTERING)
def _call(b: Managed, inst: Value) -> None:
    count = operand_count(inst)
    keep_alive(b, inst.args[count:])
    del inst.args[count:]
    if inst.args[0].type.kind == "funcref":
        inst.op, inst.args[0] = _ENTERING[inst.op], checked_code(b, inst.args[0])
    b.pass_through(inst)


@RULES.of(ops.THROW)
def _throw(b: Managed, inst: Value) -> None:
    b.enter(services.THROW, *b.parts(inst.args[0]))
    b.emit(ops.FAULT, VOID, [], "unreachable")


@RULES.of(ops.EXCEPTION)
def _caught(b: Managed, inst: Value) -> Parts:
    return [b.read(CAP, b.apply(raw.THREAD), abi.THREAD_EXCEPTION, OBSERVED)]
