"""Rules for comparisons and for what consumes them: branches, selects and conditional faults."""

from __future__ import annotations

from ferrule.ir import ops, raw
from ferrule.ir.types import I1
from ferrule.ir.values import Value
from ferrule.safety.addresses import highest
from ferrule.x64 import machine
from ferrule.x64.machine import OPPOSITE, real
from ferrule.x64.select.floats import scalar
from ferrule.x64.select.selector import (
    Rules,
    Selector,
    bits_of,
    class_of,
    immediate,
    with_immediate,
)
from ferrule.x64.trees import MOVED

RULES = Rules()

LONGEST_TOTAL_TABLE = 256

_INTEGER = {
    ops.EQ: "E",
    ops.NE: "NE",
    ops.SLT: "L",
    ops.SLE: "LE",
    ops.SGT: "G",
    ops.SGE: "GE",
    ops.ULT: "B",
    ops.ULE: "BE",
    ops.UGT: "A",
    ops.UGE: "AE",
}
# An unordered result sets the zero, parity and carry flags. The other four trade operands.
_FLOAT = {
    ops.FOEQ: "E&NP",
    ops.FUNE: "NE|P",
    ops.FONE: "NE",
    ops.FUEQ: "E",
    ops.FORD: "NP",
    ops.FUNO: "P",
    ops.FOGT: "A",
    ops.FOGE: "AE",
    ops.FULT: "B",
    ops.FULE: "BE",
}
_COMPARISONS = frozenset(ops.NEGATED) - {ops.FTRUE, ops.FFALSE}


def _compare(s: Selector, comparison: Value) -> str:
    """Set the flags, and return the condition under which `comparison` is true."""
    op, (left, right) = comparison.op, comparison.args
    size = left.type.size
    if op not in _INTEGER:
        if op not in _FLOAT:
            op, left, right = ops.SWAPPED[op], right, left
        _test(s, scalar("UCOMI", left), left, right)
        return _FLOAT[op]
    if left.op is ops.CONST or (
        left.id == MOVED and left.op is raw.READ and right.op is not ops.CONST
    ):
        op, left, right = ops.SWAPPED[op], right, left
    bits, number = 8 * size, immediate(right)
    if number is None:
        _test(s, f"CMP_R{bits}_RM{bits}", left, right)
    elif number == 0 and left.id == MOVED and left.op is ops.AND:
        tested, mask = left.args
        if immediate(mask) is None:
            s.emit(real(f"TEST_RM{bits}_R{bits}", "uu"), [], [s.register(tested), s.register(mask)])
        else:
            role, uses, address = s.operand(tested, size)
            form = real(f"TEST_RM{bits}_IMM{min(bits, 32)}", role + "i")
            s.emit(form, [], uses, immediate(mask), address)
    else:
        role, uses, address = s.operand(left, size)
        s.emit(real(with_immediate("CMP", bits, number), role + "i"), [], uses, number, address)
    return _INTEGER[op]


def _test(s: Selector, name: str, left: Value, right: Value) -> None:
    first = s.register(left)
    role, uses, address = s.operand(right, right.type.size)
    s.emit(real(name, "u" + role), [], [first, *uses], None, address)


def _condition(s: Selector, value: Value, single: bool) -> str:
    """Set the flags from an int<1>; with `single`, so that one condition code tells it."""
    negated = False
    while value.id == MOVED and value.op is ops.XOR and immediate(value.args[1]) == 1:
        value, negated = value.args[0], not negated
    fused = value.id == MOVED and value.op in _COMPARISONS
    if fused and not (single and value.op in (ops.FOEQ, ops.FUNE)):
        condition = _compare(s, value)
    else:
        role, uses, address = s.operand(value, 1)
        s.emit(real("CMP_RM8_IMM8", role + "i"), [], uses, 0, address)
        condition = "NE"
    return OPPOSITE[condition] if negated else condition


@RULES(*_COMPARISONS)
def _comparison(s: Selector, value: Value, target: int) -> None:
    condition = _compare(s, value)
    first, _, second = condition.replace("|", "&").partition("&")
    s.emit(real(f"SET{first}_RM8", "d"), [target], [])
    if second:
        other = s.fresh(I1)
        s.emit(real(f"SET{second}_RM8", "d"), [other], [])
        name = "AND_R8_RM8" if "&" in condition else "OR_R8_RM8"
        s.emit(real(name, "tu"), [target], [target, other])


@RULES(ops.SELECT)
def _select(s: Selector, value: Value, target: int) -> None:
    if_true, if_false = s.register(value.args[1]), s.register(value.args[2])
    condition = _condition(s, value.args[0], single=True)
    s.copy(target, if_false)
    if class_of(value.type) == machine.INTEGER:
        bits = bits_of(value)
        s.emit(real(f"CMOV{condition}_R{bits}_RM{bits}", "tu"), [target], [target, if_true])
    else:
        s.emit(machine.MOVE_IF, [target], [target, if_true], condition)


@RULES(ops.BRANCH, ops.BRANCH2)
def _branch(s: Selector, value: Value, _: int) -> None:
    if len(s.blocks[s.block.id].successors) == 1:
        s.emit(machine.JUMP, [], [])
    else:
        s.emit(machine.BRANCH, [], [], _condition(s, value.args[0], single=False))


@RULES(ops.SWITCH)
def _switch(s: Selector, value: Value, _: int) -> None:
    numbers = {block: number for number, block in enumerate(s.blocks[s.block.id].successors)}
    # A table with an entry for every value that the index can have needs no test of it.
    is_total = (reach := highest(value.args[0])) < LONGEST_TOTAL_TABLE
    table = [0] * (max(value.aux[-1], reach if is_total else 0) + 1)
    for case, edge in zip(value.aux, value.exits[1:], strict=True):
        table[case] = numbers[s.blocks[edge.target.id]]
    s.emit(machine.SWITCH, [s.fresh(), s.fresh()], [s.register(value.args[0])], (table, is_total))


@RULES(raw.FAULT_IF)
def _fault_if(s: Selector, value: Value, _: int) -> None:
    s.emit(machine.FAULT_IF, [], [], (_condition(s, value.args[0], single=False), value.aux))


@RULES(ops.FAULT)
def _fault(s: Selector, value: Value, _: int) -> None:
    s.emit(machine.FAULT, [], [], value.aux)


@RULES(raw.POLL)
def _poll(s: Selector, value: Value, _: int) -> None:
    s.emit(machine.POLL, [], [], value.aux or ())


@RULES(raw.KEEP)
def _keep(s: Selector, value: Value, _: int) -> None:
    s.emit(machine.KEEP, [], [s.register(value.args[0])])


def _slot(s: Selector, pair: int, value: Value) -> int:
    if pair not in s.slots:
        s.slots[pair] = s.fresh(value.type)
    return s.slots[pair]


@RULES(raw.PREPHI)
def _prephi(s: Selector, value: Value, _: int) -> None:
    s.into(value.args[0], _slot(s, value.aux, value.args[0]))


@RULES(raw.PHI)
def _phi(s: Selector, value: Value, target: int) -> None:
    s.copy(target, _slot(s, value.aux, value))
