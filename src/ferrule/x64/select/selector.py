"""The state of selection, and how a value becomes an operand.

Blocks and their roots are visited last to first, so every use comes before its definition. A root
gets a register when a user asks for one, and is skipped if it has no effect and nobody did.

An integer narrower than its register has unknown upper bits; an int<1> is a byte holding 0 or 1.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

from ferrule import abi
from ferrule.errors import InternalError
from ferrule.ir import ops, raw
from ferrule.ir.module import Function
from ferrule.ir.opcode import KEPT, READS, Op
from ferrule.ir.types import CHUNK, I1, I32, I64, Type, round_up
from ferrule.ir.values import Block, Location, Value, signed
from ferrule.x64 import machine, registers
from ferrule.x64.assembler import fits32
from ferrule.x64.code import FrameObject
from ferrule.x64.frequency import make_blocks
from ferrule.x64.machine import Address, Form, Instr, MachineFunction, real
from ferrule.x64.trees import DISPLACEMENT, LARGEST_DISPLACEMENT, MOVED, is_displaced

# Emits the instructions that compute a value into a register.
Rule = Callable[["Selector", Value, int], None]
Place = tuple[Address, list[int]]

# With a 32-bit result these clear the upper half of their register.
_CLEARING: Final = frozenset(
    (ops.ADD, ops.SUB, ops.MUL, ops.AND, ops.OR, ops.XOR, ops.SHL, ops.LSHR, ops.ASHR, ops.ROTL)
)


class Rules(dict[Op, Rule]):
    def __call__(self, *opcodes: Op) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self.update(dict.fromkeys(opcodes, rule))
            return rule

        return register


class Selector:
    def __init__(self, function: Function, rules: dict[Op, Rule]) -> None:
        self.function = function
        self.rules = rules
        self.machine = MachineFunction(function.name, function.loc)
        self.machine.checks_stack = function.checks_stack
        self.blocks = make_blocks(function, self.machine)
        self.block: Block = function.blocks[0]
        self.out: list[Instr] = []
        self.loc: Location | None = None
        self.slots: dict[int, int] = {}  # the register of each PREPHI pair
        self.rooms: dict[int, list[int]] = {}  # the registers of what each was measured from
        self._objects: dict[Value, int] = {}

    def run(self) -> None:
        for block in reversed(self.function.blocks):
            self.block = block
            backwards: list[Instr] = []
            for root in reversed(block.insts):
                effects = root.op.effects
                if (
                    root.id
                    or effects & KEPT
                    or root.results
                    or (effects == READS and not root.aux.is_plain)
                ):
                    self.out, self.loc = [], root.loc
                    wanted = root.id or (self.fresh(root.type) if root.type.size else 0)
                    self.compute(root, wanted)
                    backwards += self.out[::-1]
            self.blocks[block.id].instrs = backwards[::-1]

    def emit(
        self,
        form: Form,
        defs: list[int],
        uses: list[int],
        aux: Any = None,
        address: Address | None = None,
    ) -> None:
        self.out.append(Instr(form, defs, uses, address, aux, self.loc))

    def copy(self, target: int, source: int) -> None:
        classes = self.machine.classes
        self.emit(machine.COPY, [target], [source], max(classes[target], classes[source]))

    def fresh(self, type_: Type = I64) -> int:
        classes = self.machine.classes
        classes.append(class_of(type_))
        return len(classes) - 1

    def compute(self, value: Value, target: int) -> None:
        rule = self.rules.get(value.op)
        if rule is None:
            raise InternalError(f"{self.function.name}: {value} is not in machine form")
        rule(self, value, target)

    def register(self, value: Value) -> int:
        """A register that holds `value`, which the caller must not change."""
        while value.id <= 0:
            op = value.op
            if op is raw.THREAD:
                return registers.THREAD
            if (op is ops.TRUNC or op is ops.ZEXT) and is_free_conversion(value):
                source = value.args[0]
                if value.id == MOVED or source.id >= 0:
                    value = source
                    continue
            fresh = self.fresh(value.type)
            if is_computed_at_use(value):
                self.compute(value, fresh)
            else:
                value.id = fresh
            return fresh
        return value.id

    def into(self, value: Value, target: int) -> None:
        """Put `value` in `target`, which no operand of it may be in."""
        if is_computed_at_use(value):
            self.compute(value, target)
        else:
            self.copy(target, self.register(value))

    def operand(self, value: Value, size: int) -> tuple[str, list[int], Address | None]:
        """`value` as a register or, if it is a load of `size` bytes, as memory: role and uses."""
        if value.id == MOVED and value.op is raw.READ and value.type.size == size:
            address, uses = self.place(value.args[0])
            return "m", uses, address
        return "u", [self.register(value)], None

    def unary(self, name: str, target: int, value: Value, size: int) -> None:
        role, uses, address = self.operand(value, size)
        self.emit(real(name, "d" + role), [target], uses, None, address)

    def binary(self, name: str, target: int, left: Value, right: Value, size: int) -> None:
        """target = left, then target op= right."""
        source = self.register(left) if left.id == MOVED else None
        role, uses, address = self.operand(right, size)
        if source is None:
            self.into(left, target)
        else:
            self.copy(target, source)
        self.emit(real(name, "t" + role), [target], [target, *uses], None, address)

    def modify(self, name: str, target: int, immediate: int | None = None) -> None:
        self.emit(real(name, "t" if immediate is None else "ti"), [target], [target], immediate)

    def extended(self, value: Value, is_signed: bool) -> int:
        """A register with `value` in at least 32 meaningful bits."""
        if value.type.size >= 4 or (not is_signed and value.op is raw.READ):
            return self.register(value)
        wide = self.fresh()
        name = f"MOV{'S' if is_signed else 'Z'}X_R32_RM{8 * value.type.size}"
        self.unary(name, wide, value, value.type.size)
        return wide

    def place(self, value: Value) -> Place:
        """The address that `value` computes, folding as much of its tree as the hardware can."""
        if value.id < 0 and value.op is ops.ADD:
            return self.place_of_sum(value)
        return self._assemble([value], 0)

    def place_of_sum(self, add: Value) -> Place:
        terms, disp = [add], 0
        index = 0
        while index < len(terms):
            term = terms[index]
            if term.op is ops.ADD and (term.id < 0 or term is add):
                constant = term.args[1]
                if constant.op is ops.CONST and (term.type is not I64 or is_displaced(term)):
                    total = disp + signed(constant)
                    if abs(total) < 4 * LARGEST_DISPLACEMENT or (not disp and fits32(total)):
                        terms[index], disp = term.args[0], total
                        continue
                if len(terms) == 1:
                    terms = list(term.args)
                    continue
            index += 1
        return self._assemble(terms, disp)

    def _assemble(self, terms: list[Value], disp: int) -> Place:
        base: Value | None = terms[0]
        index = terms[1] if len(terms) > 1 else None
        if _scale_of(terms[0]) > 1 or (index is not None and index.op is raw.FRAME):
            base, index = index, base
        if index is None and terms[0].op is ops.SYMBOL and not indirection(terms[0]):
            return Address(False, disp, 0, ("address", terms[0].aux.name)), []
        uses, anchor, scale = [], None, 0
        if base is not None and base.op is raw.FRAME:
            anchor, disp, base = machine.LOCALS, disp + self.frame_offset(base), None
        elif base is not None:
            uses.append(self.register(base))
        if index is not None:
            scale = _scale_of(index)
            uses.append(self.register(index.args[0] if scale > 1 else index))
        return Address(base is not None, disp, scale, anchor), uses

    def frame_offset(self, frame: Value) -> int:
        if frame not in self._objects:
            offset = self._objects[frame] = self.machine.locals_size + abi.HEADER_SIZE
            self.machine.locals_size = round_up(offset + frame.aux.size, 16)
            self.machine.objects.append(FrameObject(offset, frame.aux.name, frame.loc))
        return self._objects[frame]


def class_of(type_: Type) -> int:
    if type_.kind in ("float", "double"):
        return machine.FLOAT
    return machine.WIDE if type_ is CHUNK else machine.INTEGER


def bits_of(value: Value) -> int:
    """The width in which to compute an integer."""
    return 64 if value.type.size == 8 else 32


def immediate(value: Value) -> int | None:
    """`value`, if it is a constant that an instruction can hold."""
    if value.op is not ops.CONST:
        return None
    number = value.aux if value.type is I1 else signed(value)
    return number if fits32(number) else None


def with_immediate(mnemonic: str, bits: int, number: int) -> str:
    return f"{mnemonic}_RM{bits}_IMM{8 if -128 <= number < 128 else min(bits, 32)}"


def indirection(value: Value) -> str | None:
    """The kind of relocation that names a word holding this symbol's address, if it needs one."""
    symbol = value.aux
    if symbol.foreign:
        return "got"
    return "slot" if symbol.linkage == "weak" and not symbol.is_defined else None


def is_computed_at_use(value: Value) -> bool:
    op = value.op
    return (
        value.id in (MOVED, DISPLACEMENT) or op is ops.CONST or op is ops.SYMBOL or op is raw.FRAME
    )


def is_free_conversion(conversion: Value) -> bool:
    """Whether the operand's register already holds the result."""
    source = conversion.args[0]
    if conversion.op is ops.TRUNC:
        return conversion.type is not I1
    if source.op is raw.READ or source.op is ops.ZEXT:
        return True
    return source.type is I32 and source.op in _CLEARING


def _scale_of(term: Value) -> int:
    if term.id == MOVED and term.op is ops.SHL:
        count = term.args[1]
        if count.op is ops.CONST and count.aux <= 3:
            return int(1 << count.aux)
    return 1
