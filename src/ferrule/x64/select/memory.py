"""Rules for addresses, accesses, shadow memory and checks."""

from __future__ import annotations

from ferrule import abi
from ferrule.ir import ops, raw
from ferrule.ir.checks import size_of
from ferrule.ir.values import Value, signed
from ferrule.x64 import machine
from ferrule.x64.machine import Address, real
from ferrule.x64.registers import RAX, RCX, RDI
from ferrule.x64.select.selector import (
    Place,
    Rules,
    Selector,
    class_of,
    immediate,
    indirection,
    is_computed_at_use,
    with_immediate,
)
from ferrule.x64.shadow import SMALLEST_REPEATED
from ferrule.x64.trees import MOVED, is_displaced

RULES = Rules()

# By whether the register is an xmm, and size. A narrow load clears the rest of its register.
_LOADS = {
    (False, 1): "MOVZX_R32_RM8",
    (False, 2): "MOVZX_R32_RM16",
    (False, 4): "MOV_R32_RM32",
    (False, 8): "MOV_R64_RM64",
    (True, 4): "MOVSS_XMM_XMMM32",
    (True, 8): "MOVSD_XMM_XMMM64",
    (True, 16): "MOVUPS_XMM_XMMM128",
}
_FLOAT_STORES = {4: "MOVSS_XMMM32_XMM", 8: "MOVSD_XMMM64_XMM", 16: "MOVUPS_XMMM128_XMM"}
_UPDATES = (ops.ADD, ops.SUB, ops.AND, ops.OR, ops.XOR)


def load(s: Selector, value: Value, target: int, place: Place) -> None:
    name = _LOADS[class_of(value.type) != machine.INTEGER, value.type.size]
    s.emit(real(name, "dm"), [target], place[1], None, place[0])


def store(s: Selector, value: Value, place: Place, mnemonic: str = "MOV") -> None:
    address, uses = place
    bits, number = 8 * value.type.size, immediate(value) if value.type.size < 16 else None
    if number is not None:
        name = with_immediate(mnemonic, bits, number)
        name = f"MOV_RM{bits}_IMM{min(bits, 32)}" if mnemonic == "MOV" else name
        s.emit(real(name, "mi"), [], uses, number, address)
        return
    is_integer = class_of(value.type) == machine.INTEGER
    name = f"{mnemonic}_RM{bits}_R{bits}" if is_integer else _FLOAT_STORES[value.type.size]
    s.emit(real(name, "mu"), [], [*uses, s.register(value)], None, address)


@RULES(ops.SYMBOL, raw.FRAME, raw.RETURN_SLOT)
def _address_of(s: Selector, value: Value, target: int) -> None:
    if value.op is raw.RETURN_SLOT:
        name, address = "LEA_R64_M", Address(False, anchor=machine.RETURN_SLOT)
    elif value.op is ops.SYMBOL and (kind := indirection(value)):
        name, address = "MOV_R64_RM64", Address(False, anchor=(kind, value.aux.name))
    else:
        name, address = "LEA_R64_M", s.place(value)[0]
    s.emit(real(name, "dm"), [target], [], None, address)


@RULES(raw.READ)
def _read(s: Selector, value: Value, target: int) -> None:
    load(s, value, target, s.place(value.args[0]))


@RULES(raw.WRITE)
def _write(s: Selector, value: Value, _: int) -> None:
    address, stored = value.args
    if stored.id == MOVED and stored.op in _UPDATES and value.aux.is_plain:
        old, change = stored.args
        if old.id == MOVED and old.op is raw.READ and old.args[0] is address:
            store(s, change, s.place(address), stored.op.name)
            return
    store(s, stored, s.place(address))
    if value.aux.order == "SEQ_CST":
        s.emit(real("MFENCE"), [], [])


@RULES(raw.PREFETCH)
def _prefetch(s: Selector, value: Value, _: int) -> None:
    address, uses = s.place(value.args[0])
    s.emit(real("PREFETCHT0_M8", "m"), [], uses, None, address)


@RULES(ops.FENCE)
def _fence(s: Selector, value: Value, _: int) -> None:
    if value.aux.order == "SEQ_CST":
        s.emit(real("MFENCE"), [], [])


@RULES(raw.SWAP_IF)
def _swap_if(s: Selector, value: Value, _: int) -> None:
    (address, uses), bits = s.place(value.args[0]), 8 * value.args[1].type.size
    expected, desired = map(s.register, value.args[1:])
    s.copy(RAX, expected)
    form = real(f"LOCK_CMPXCHG_RM{bits}_R{bits}", "mu")
    s.emit(form, [RAX], [*uses, desired, RAX], None, address)
    s.copy(s.register(value.results[0]), RAX)
    s.emit(real("SETE_RM8", "d"), [s.register(value.results[1])], [])


@RULES(raw.UPDATE)
def _update(s: Selector, value: Value, target: int) -> None:
    (address, uses), bits = s.place(value.args[0]), 8 * value.type.size
    s.into(value.args[1], target)
    mnemonic = {"XCHG": "XCHG", "ADD": "LOCK_XADD"}[value.aux.operation]
    s.emit(real(f"{mnemonic}_RM{bits}_R{bits}", "mt"), [target], [*uses, target], None, address)


def _displaced(value: Value) -> tuple[Value, int]:
    """An address as a value that has to be computed, plus a constant that does not."""
    if value.id < 0 and value.op is ops.ADD and is_displaced(value):
        return value.args[0], signed(value.args[1])
    return value, 0


def _shadow_of(s: Selector, word: Value) -> Place:
    address, uses = s.place(word)
    return address._replace(shadow=True), uses


@RULES(raw.READ_LOWER)
def _read_lower(s: Selector, value: Value, target: int) -> None:
    load(s, value, target, _shadow_of(s, value.args[0]))


@RULES(raw.WRITE_LOWER)
def _write_lower(s: Selector, value: Value, _: int) -> None:
    store(s, value.args[1], _shadow_of(s, value.args[0]))


@RULES(raw.COPY_LOWERS)
def _copy_lowers(s: Selector, value: Value, _: int) -> None:
    (destination, to), (source, of) = map(_displaced, value.args)
    uses = [s.register(destination), s.register(source)]
    s.emit(machine.COPY_LOWERS, [s.fresh()], uses, (value.aux, to, of))


@RULES(raw.OPEN)
def _open(s: Selector, value: Value, _: int) -> None:
    frame = value.args[0]
    defs = [RAX, RCX, RDI] if frame.aux.size >= SMALLEST_REPEATED else [s.fresh()]
    s.emit(machine.OPEN, defs, [], frame.aux.size, s.place(frame)[0])


@RULES(raw.CHECK)
def _check(s: Selector, value: Value, _: int) -> None:
    base, disp = _displaced(value.args[1])
    uses = [s.register(value.args[0]), s.register(base)]
    s.emit(machine.CHECK, [s.fresh()], uses, value.aux.shifted(disp))


@RULES(raw.CHECK_OFFSET)
def _check_offset(s: Selector, value: Value, _: int) -> None:
    lower, offset = value.args
    defs = [s.fresh()] if value.aux.start else []
    s.emit(
        machine.CHECK_OFFSET,
        defs,
        [s.register(offset)],
        (value.aux, size_of(lower)),
        s.place(lower)[0],
    )


@RULES(raw.MEASURE)
def _measure(s: Selector, value: Value, _: int) -> None:
    s.machine.room_count = max(s.machine.room_count, value.aux.number + 1)
    uses = _room_operands(s, value.aux.number, value.args)
    for operand, register in zip(value.args, uses, strict=True):
        if is_computed_at_use(operand):
            s.into(operand, register)
    s.emit(machine.MEASURE, [s.fresh()], uses, value.aux)


def _room_operands(s: Selector, number: int, operands: list[Value]) -> list[int]:
    """Only the rare path of a check reads these, so a constant is made once, by the MEASURE."""
    if number not in s.rooms:
        s.rooms[number] = [s.fresh() if is_computed_at_use(v) else s.register(v) for v in operands]
    return list(s.rooms[number])


@RULES(raw.FORGET)
def _forget(s: Selector, value: Value, _: int) -> None:
    s.emit(machine.FORGET, [], [], value.aux)


@RULES(raw.CHECK_INDEX)
def _check_index(s: Selector, value: Value, _: int) -> None:
    *fixed, index = value.args
    uses = _room_operands(s, value.aux[0].number, fixed)
    if len(fixed) == 2 and immediate(index) == 0:
        s.emit(machine.CHECK_ROOM, [], uses, (*value.aux, False))
    else:
        defs = [] if len(fixed) == 2 and not value.aux[0].bias else [s.fresh()]
        s.emit(machine.CHECK_INDEX, defs, [s.register(index), *uses], (*value.aux, True))


@RULES(raw.CHECK_RANGE)
def _check_range(s: Selector, value: Value, _: int) -> None:
    upper = abi.WRITE_UPPER if value.aux else abi.READ_UPPER
    s.emit(machine.CHECK_RANGE, [s.fresh()], list(map(s.register, value.args)), upper)


@RULES(raw.CHECK_CALL)
def _check_call(s: Selector, value: Value, target: int) -> None:
    s.emit(machine.CHECK_CALL, [target], list(map(s.register, value.args)), value.aux)
