"""Rules for floating-point arithmetic and conversion."""

from __future__ import annotations

from ferrule.ir import ops
from ferrule.ir.values import Value
from ferrule.x64 import machine
from ferrule.x64.machine import Address, real
from ferrule.x64.select.selector import Rules, Selector, bits_of, class_of

RULES = Rules()

# The rounding mode, with the inexact exception suppressed as C wants for all but rint.
_ROUNDINGS = {ops.FFLOOR: 9, ops.FCEIL: 10, ops.FTRUNC: 11, ops.FRINT: 4}


def suffix(value: Value) -> str:
    return "SD" if value.type.size == 8 else "SS"


def scalar(mnemonic: str, value: Value) -> str:
    """The name of an SSE instruction on `value`'s type."""
    return f"{mnemonic}{suffix(value)}_XMM_XMMM{8 * value.type.size}"


@RULES(ops.FADD, ops.FSUB, ops.FMUL, ops.FDIV)
def _arithmetic(s: Selector, value: Value, target: int) -> None:
    left, right = value.args
    name = scalar(value.op.name[1:], value)
    if right.op is ops.CONST:
        s.into(left, target)
        data = right.aux.to_bytes(value.type.size, "little")
        s.emit(real(name, "tm"), [target], [target], None, Address(False, anchor=data))
    else:
        s.binary(name, target, left, right, value.type.size)


@RULES(ops.FNEG, ops.FABS)
def _sign(s: Selector, value: Value, target: int) -> None:
    sign = 1 << (value.type.count - 1)
    mnemonic, mask = ("XORPS", sign) if value.op is ops.FNEG else ("ANDPS", sign - 1)
    s.into(value.args[0], target)
    address = Address(False, anchor=mask.to_bytes(16, "little"))
    s.emit(real(f"{mnemonic}_XMM_XMMM128", "tm"), [target], [target], None, address)


# These keep the rest of their destination, and so would wait for whatever wrote it last. Writing it
# just before ends that.


@RULES(ops.FSQRT, ops.FPEXT, ops.FPTRUNC, *_ROUNDINGS)
def _in_place(s: Selector, value: Value, target: int) -> None:
    source = value.args[0]
    s.into(source, target)
    if value.op in _ROUNDINGS:
        form = real(scalar("ROUND", value) + "_IMM8", "tri")
    elif value.op is ops.FSQRT:
        form = real(scalar("SQRT", value), "tr")
    else:
        form = real(f"CVT{suffix(source)}2{suffix(value)}_XMM_XMMM{8 * source.type.size}", "tr")
    s.emit(form, [target], [target], _ROUNDINGS.get(value.op))


@RULES(ops.SITOFP)
def _from_integer(s: Selector, value: Value, target: int) -> None:
    bits = bits_of(value.args[0])
    role, uses, address = s.operand(value.args[0], bits // 8)
    s.emit(machine.ZERO, [target], [])
    form = real(f"CVTSI2{suffix(value)}_XMM_RM{bits}", "t" + role)
    s.emit(form, [target], [target, *uses], None, address)


@RULES(ops.FPTOSI)
def _to_integer(s: Selector, value: Value, target: int) -> None:
    source = value.args[0]
    s.emit(machine.TRUNCATE, [target], [s.register(source)], (source.type.size, bits_of(value)))


@RULES(ops.BITCAST)
def _reinterpret(s: Selector, value: Value, target: int) -> None:
    source = value.args[0]
    move, integer = ("MOVQ", "RM64") if value.type.size == 8 else ("MOVD", "RM32")
    if class_of(value.type) == class_of(source.type):
        s.into(source, target)
    elif class_of(value.type) == machine.FLOAT:
        s.unary(f"{move}_XMM_{integer}", target, source, value.type.size)
    else:
        s.emit(real(f"{move}_{integer}_XMM", "du"), [target], [s.register(source)])
