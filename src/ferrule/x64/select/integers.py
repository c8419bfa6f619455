"""Rules for constants, and for integer arithmetic and conversion."""

from __future__ import annotations

from ferrule.ir import ops, raw
from ferrule.ir.types import I1, I64
from ferrule.ir.values import Value, signed
from ferrule.x64 import machine
from ferrule.x64.machine import Address, real
from ferrule.x64.registers import RAX, RCX, RDX
from ferrule.x64.select.selector import (
    Rules,
    Selector,
    bits_of,
    class_of,
    immediate,
    is_free_conversion,
    with_immediate,
)
from ferrule.x64.trees import MOVED

RULES = Rules()

_SHIFTS = {ops.SHL: "SHL", ops.LSHR: "SHR", ops.ASHR: "SAR", ops.ROTL: "ROL"}
_MASKS = {0xFF: "MOVZX_R32_RM8", 0xFFFF: "MOVZX_R32_RM16", 0xFFFF_FFFF: "MOV_R32_RM32"}
_OVERFLOWS = {
    ops.SADDO: ("ADD", "O"),
    ops.UADDO: ("ADD", "B"),
    ops.SSUBO: ("SUB", "O"),
    ops.USUBO: ("SUB", "B"),
    ops.SMULO: ("IMUL", "O"),
}


@RULES(ops.CONST)
def _constant(s: Selector, value: Value, target: int) -> None:
    size = value.type.size
    if class_of(value.type) == machine.INTEGER:
        s.emit(machine.IMMEDIATE, [target], [], signed(value) if size == 8 else value.aux)
        return
    if isinstance(value.aux, tuple):
        data = b"".join(lane.aux.to_bytes(8, "little") for lane in value.aux)
    else:
        data = value.aux.to_bytes(size, "little")
    if any(data):
        name = {4: "MOVSS_XMM_XMMM32", 8: "MOVSD_XMM_XMMM64", 16: "MOVUPS_XMM_XMMM128"}[size]
        s.emit(real(name, "dm"), [target], [], None, Address(False, anchor=data))
    else:
        s.emit(machine.ZERO, [target], [])


def _ordered(value: Value) -> tuple[Value, Value]:
    """The operands, with the one best overwritten first, and a constant or a load second."""
    left, right = value.args
    if value.op.commutes and right.op is not ops.CONST:
        left_is_load = left.id == MOVED and left.op is raw.READ
        right_is_scratch = right.id == MOVED and right.op is not raw.READ
        if left.op is ops.CONST or left_is_load or (right_is_scratch and left.id != MOVED):
            return right, left
    return left, right


def _operate(s: Selector, mnemonic: str, target: int, left: Value, right: Value) -> None:
    bits, number = bits_of(left), immediate(right)
    if number is None:
        s.binary(f"{mnemonic}_R{bits}_RM{bits}", target, left, right, bits // 8)
    elif mnemonic == "IMUL":
        role, uses, address = s.operand(left, bits // 8)
        s.emit(real(f"IMUL_R{bits}_RM{bits}_IMM32", f"d{role}i"), [target], uses, number, address)
    else:
        s.into(left, target)
        s.modify(with_immediate(mnemonic, bits, number), target, number)


@RULES(ops.ADD)
def _add(s: Selector, value: Value, target: int) -> None:
    left, right = _ordered(value)
    folds = any(arg.id < 0 and arg.op in (ops.ADD, ops.SHL) for arg in value.args)
    if (
        not folds
        and immediate(right) is None
        and (MOVED in (left.id, right.id) or left.op is raw.PHI)
    ):
        _operate(s, "ADD", target, left, right)
    else:
        address, uses = s.place_of_sum(value)
        s.emit(real(f"LEA_R{bits_of(value)}_M", "dm"), [target], uses, None, address)


@RULES(ops.SUB, ops.AND, ops.OR, ops.XOR)
def _logic(s: Selector, value: Value, target: int) -> None:
    left, right = _ordered(value)
    if value.op is ops.SUB and immediate(left) == 0:
        s.into(right, target)
        s.modify(f"NEG_RM{bits_of(value)}", target)
    elif value.op is ops.AND and right.op is ops.CONST and right.aux in _MASKS:
        s.emit(real(_MASKS[right.aux], "du"), [target], [s.register(left)])
    else:
        _operate(s, value.op.name, target, left, right)


@RULES(ops.MUL)
def _multiply(s: Selector, value: Value, target: int) -> None:
    left, right = _ordered(value)
    factor = immediate(right)
    if factor in (3, 5, 9):
        source = s.register(left)
        form = real(f"LEA_R{bits_of(value)}_M", "dm")
        s.emit(form, [target], [source, source], None, Address(True, 0, factor - 1))
    else:
        _operate(s, "IMUL", target, left, right)


@RULES(*_SHIFTS)
def _shift(s: Selector, value: Value, target: int) -> None:
    op, (left, count) = value.op, value.args
    width = value.type.count
    bits = width if op is ops.ROTL else bits_of(value)
    source = s.extended(left, op is ops.ASHR) if op in (ops.LSHR, ops.ASHR) else s.register(left)
    if count.op is ops.CONST:
        s.copy(target, source)
        s.modify(f"{_SHIFTS[op]}_RM{bits}_IMM8", target, count.aux % width)
        return
    distance = s.register(count)
    s.copy(target, source)
    s.copy(RCX, distance)
    if width < 32:
        s.modify("AND_RM32_IMM8", RCX, width - 1)
    s.emit(real(f"{_SHIFTS[op]}_RM{bits}_CL", "t"), [target], [target, RCX])


@RULES(ops.SDIV, ops.SREM, ops.UDIV, ops.UREM)
def _divide(s: Selector, value: Value, target: int) -> None:
    is_signed, bits = value.op in (ops.SDIV, ops.SREM), bits_of(value)
    dividend, divisor = (s.extended(arg, is_signed) for arg in value.args)
    if not immediate(value.args[1]):
        s.emit(real(f"TEST_RM{bits}_R{bits}", "uu"), [], [divisor, divisor])
        s.emit(machine.FAULT_IF, [], [], ("E", "division-by-zero"))
    s.copy(RAX, dividend)
    s.emit(machine.DIVIDE, [RAX, RDX], [divisor, RAX], (bits, is_signed))
    s.copy(target, RAX if value.op in (ops.SDIV, ops.UDIV) else RDX)


def _widening_multiply(s: Selector, mnemonic: str, left: Value, right: Value) -> None:
    if left.id == MOVED and left.op is raw.READ:
        left, right = right, left
    bits, first = bits_of(left), s.register(left)
    role, uses, address = s.operand(right, bits // 8)
    s.copy(RAX, first)
    s.emit(real(f"{mnemonic}_RM{bits}", role), [RAX, RDX], [*uses, RAX], None, address)


@RULES(ops.SMULH, ops.UMULH)
def _high_product(s: Selector, value: Value, target: int) -> None:
    _widening_multiply(s, "IMUL" if value.op is ops.SMULH else "MUL", value.args[1], value.args[0])
    s.copy(target, RDX)


@RULES(raw.WIDE_MUL)
def _wide_product(s: Selector, value: Value, _: int) -> None:
    _widening_multiply(s, "MUL", *value.args)
    for result, source in zip(value.results, (RAX, RDX), strict=True):
        s.copy(s.register(result), source)


@RULES(raw.WIDE_ADD, raw.WIDE_SUB)
def _wide_sum(s: Selector, value: Value, _: int) -> None:
    """Every operand is made ready first: nothing between the halves may spoil the carry."""
    targets, left, right = [*map(s.register, value.results)], value.args[:2], value.args[2:]
    if value.op is raw.WIDE_ADD and left[0].id == MOVED and left[0].op is raw.READ:
        left, right = right, left
    sources = [s.operand(half, 8) if immediate(half) is None else None for half in right]
    for half, target in zip(left, targets, strict=True):
        s.into(half, target)
    mnemonics = ("ADD", "ADC") if value.op is raw.WIDE_ADD else ("SUB", "SBB")
    for mnemonic, target, half, source in zip(mnemonics, targets, right, sources, strict=True):
        if source is None:
            s.modify(with_immediate(mnemonic, 64, signed(half)), target, signed(half))
        else:
            role, uses, address = source
            s.emit(
                real(f"{mnemonic}_R64_RM64", "t" + role), [target], [target, *uses], None, address
            )


@RULES(*_OVERFLOWS, ops.UMULO)
def _overflowing(s: Selector, value: Value, _: int) -> None:
    result, flag = map(s.register, value.results)
    if value.op is ops.UMULO:
        _widening_multiply(s, "MUL", *value.args)
        s.copy(result, RAX)
        condition = "O"
    else:
        mnemonic, condition = _OVERFLOWS[value.op]
        _operate(s, mnemonic, result, *_ordered(value))
    s.emit(real(f"SET{condition}_RM8", "d"), [flag], [])


@RULES(ops.CLZ, ops.CTZ)
def _count_zeros(s: Selector, value: Value, target: int) -> None:
    bits, leading = bits_of(value), value.op is ops.CLZ
    source, for_zero = s.register(value.args[0]), s.fresh()
    s.emit(machine.IMMEDIATE, [for_zero], [], 2 * bits - 1 if leading else bits)
    s.emit(real(f"{'BSR' if leading else 'BSF'}_R{bits}_RM{bits}", "du"), [target], [source])
    s.emit(real(f"CMOVE_R{bits}_RM{bits}", "tu"), [target], [target, for_zero])
    if leading:
        s.modify("XOR_RM32_IMM8", target, bits - 1)


@RULES(ops.POPCOUNT)
def _count_ones(s: Selector, value: Value, target: int) -> None:
    bits = bits_of(value)
    s.unary(f"POPCNT_R{bits}_RM{bits}", target, value.args[0], bits // 8)


@RULES(ops.BSWAP)
def _swap_bytes(s: Selector, value: Value, target: int) -> None:
    s.into(value.args[0], target)
    if value.type.size == 2:
        s.modify("ROL_RM16_IMM8", target, 8)
    else:
        s.modify(f"BSWAP_R{bits_of(value)}", target)


@RULES(ops.TRUNC, ops.ZEXT, ops.SEXT)
def _resize(s: Selector, value: Value, target: int) -> None:
    source = value.args[0]
    size, bits = source.type.size, bits_of(value)
    if value.op is not ops.SEXT and is_free_conversion(value):
        s.into(source, target)
    elif value.op is ops.TRUNC:
        s.into(source, target)
        s.modify("AND_RM32_IMM8", target, 1)
    elif value.op is ops.ZEXT or source.type is I1:
        s.unary(_MASKS[(1 << 8 * size) - 1], target, source, size)
        if value.op is ops.SEXT:
            s.modify(f"NEG_RM{bits}", target)
    else:
        assert size < 4 or value.type is I64
        s.unary(
            "MOVSXD_R64_RM32" if size == 4 else f"MOVSX_R{bits}_RM{8 * size}", target, source, size
        )
