"""The rules of `places` for tagref64, whose encoding `layout` gives."""

from __future__ import annotations

from typing import Final

from ferrule.ir import common, ops
from ferrule.ir.opcode import Op
from ferrule.ir.types import DOUBLE, I64
from ferrule.ir.values import Value, const
from ferrule.lower.layout import (
    TAGREF_ADDRESS,
    TAGREF_HIGH_TAG,
    TAGREF_INT,
    TAGREF_KIND_SHIFT,
    TAGREF_NAN,
    TAGREF_REF,
)
from ferrule.lower.places import RULES, Managed
from ferrule.lower.sweep import Parts

_QUIET_NAN: Final = 0x7FF8 << 48
_HIGH_TAG_SHIFT: Final = TAGREF_HIGH_TAG - 3


def _is_ref(b: Managed, word: Value, op: Op = ops.EQ) -> Value:
    return b.apply(op, b.apply(ops.LSHR, word, TAGREF_KIND_SHIFT), TAGREF_REF >> TAGREF_KIND_SHIFT)


@RULES.of(common.TR64_IS_FP)
def _is_fp(b: Managed, inst: Value) -> Parts:
    return [b.apply(ops.ULE, b.word(inst.args[0]), TAGREF_NAN)]


@RULES.of(common.TR64_IS_INT)
def _is_int(b: Managed, inst: Value) -> Parts:
    return [b.apply(ops.UGE, b.word(inst.args[0]), TAGREF_INT)]


@RULES.of(common.TR64_IS_REF)
def _holds_ref(b: Managed, inst: Value) -> Parts:
    return [_is_ref(b, b.word(inst.args[0]))]


@RULES.of(common.TR64_FROM_FP)
def _from_fp(b: Managed, inst: Value) -> Parts:
    """Every NaN becomes the same one, so that none can pass for a ref."""
    word = b.apply(ops.ROTL, b.convert(ops.BITCAST, inst.args[0], I64), 1)
    return [b.forge(b.select(b.apply(ops.ULT, word, TAGREF_NAN), word, TAGREF_NAN))]


@RULES.of(common.TR64_FROM_INT)
def _from_int(b: Managed, inst: Value) -> Parts:
    return [b.forge(b.apply(ops.OR, b.resize(inst.args[0], I64), TAGREF_INT))]


@RULES.of(common.TR64_FROM_REF)
def _from_ref(b: Managed, inst: Value) -> Parts:
    tag = b.resize(inst.args[1], I64)
    high = b.apply(ops.SHL, b.apply(ops.AND, tag, 0o70), _HIGH_TAG_SHIFT)
    marks = b.apply(ops.OR, b.apply(ops.OR, high, b.apply(ops.AND, tag, 0o07)), TAGREF_REF)
    return [b.forge(b.apply(ops.OR, b.word(inst.args[0]), marks))]


@RULES.of(common.TR64_TO_FP)
def _to_fp(b: Managed, inst: Value) -> Parts:
    word = b.word(inst.args[0])
    done, unusual = b.new_block(I64), b.new_block(cold=True)
    b.leave_if(b.apply(ops.UGE, word, TAGREF_NAN), unusual)
    b.branch(done, b.apply(ops.ROTL, word, 63))
    b.block = unusual
    b.fault_if(b.apply(ops.NE, word, TAGREF_NAN), "bad-cast")
    return [b.convert(ops.BITCAST, b.join(done, const(I64, _QUIET_NAN))[0], DOUBLE)]


@RULES.of(common.TR64_TO_INT)
def _to_int(b: Managed, inst: Value) -> Parts:
    word = b.word(inst.args[0])
    b.fault_if(b.apply(ops.ULT, word, TAGREF_INT), "bad-cast")
    return [b.resize(word, inst.type)]


@RULES.of(common.TR64_TO_REF, common.TR64_TO_TAG)
def _to_ref(b: Managed, inst: Value) -> Parts:
    word = b.word(inst.args[0])
    b.fault_if(_is_ref(b, word, ops.NE), "bad-cast")
    if inst.op is common.TR64_TO_REF:
        return [b.forge(b.apply(ops.AND, word, TAGREF_ADDRESS))]
    high = b.apply(ops.AND, b.apply(ops.LSHR, word, _HIGH_TAG_SHIFT), 0o70)
    return [b.resize(b.apply(ops.OR, high, b.apply(ops.AND, word, 0o07)), inst.type)]
