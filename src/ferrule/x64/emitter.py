"""The state of emission: the frame, operands, moves, and the paths that go out of line."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Final

from ferrule import abi
from ferrule.ir.types import round_up
from ferrule.ir.values import Location
from ferrule.x64 import machine
from ferrule.x64.assembler import Assembler, Label
from ferrule.x64.encoding import RIP, Memory, Operand, encode, operand_kinds
from ferrule.x64.machine import Address, Instr, MachineBlock, MachineFunction
from ferrule.x64.registers import CALLEE_SAVED, NO_REGISTER, RAX, RSP, SCRATCH, VIRTUAL

COLD_CALL_THUNK: Final = abi.RUNTIME_PREFIX + "cold_call"

_MOVES = {  # to a register, to memory
    machine.INTEGER: ("MOV_R64_RM64", "MOV_RM64_R64"),
    machine.FLOAT: ("MOVSD_XMM_XMMM64", "MOVSD_XMMM64_XMM"),
    machine.WIDE: ("MOVUPS_XMM_XMMM128", "MOVUPS_XMMM128_XMM"),
}


class Emitter(Assembler):
    def __init__(self, function: MachineFunction, blocks: Sequence[MachineBlock] = ()) -> None:
        super().__init__(function.name)
        self.function = function
        self.labels = {block: Label() for block in blocks}
        self.framed: set[MachineBlock] = set()
        self.tests_limit_late = True  # with the prologue, rather than on entry
        self.entrances: dict[MachineBlock, Label] = {}  # into those, from blocks that are not
        self.block: MachineBlock
        self.following: MachineBlock | None = None
        # A register that holds an upper less a distance: that register, and the distance.
        self.loaded_upper: tuple[int, int] | None = None
        self._out_of_line: list[tuple[Label, int, Location | None, Callable[[], None]]] = []
        written = {location for b in blocks for instr in b.instrs for location in instr.defs}
        self.saved = [r for r in CALLEE_SAVED if r in written]
        self.makes_calls = any(i.form is machine.CALL for b in blocks for i in b.instrs)
        self.rooms_start = function.outgoing_size + round_up(function.spill_size, 16)
        self.locals_start = self.rooms_start + 16 * function.room_count
        self.fixed_size = self.locals_start + function.locals_size
        if self.fixed_size or self.makes_calls:
            self.fixed_size += 8 * (1 - len(self.saved) % 2)
        self.frame_depth = self.fixed_size + 8 * len(self.saved)

    def way_to(self, target: MachineBlock) -> Label:
        if self.block in self.framed or target not in self.framed:
            return self.labels[target]
        return self.entrances[target]

    def located(self, location: int) -> Operand:
        if location < VIRTUAL:
            return location
        offset = self.function.outgoing_size + 8 * (location - VIRTUAL)
        return Memory(RSP, offset + self.depth - self.frame_depth)

    def put_real(self, instr: Instr) -> None:
        form, uses = instr.form, instr.uses
        operands: list[Operand] = []
        used = 0
        for role in form.roles or "":
            if role == "u":
                operands.append(self.located(uses[used]))
                used += 1
            elif role == "m":
                address = instr.address
                assert address is not None
                operands.append(self.memory(address, uses[used:]))
                used += address.has_base + (address.scale != 0)
            elif role == "i":
                operands.append(instr.aux)
            else:
                operands.append(instr.defs[0])
                used += role == "t"
        if instr.aux == 0 and form.name.startswith("CMP_RM") and isinstance(operands[0], int):
            bits = operand_kinds(form.name)[0][2:]  # the same flags, from a shorter instruction
            self.put(f"TEST_RM{bits}_R{bits}", operands[0], operands[0])
        elif instr.address is None:
            self.text += encode(form.name, *operands)
        else:
            self.put_at(form.name, operands, instr.address)

    def memory(self, address: Address, registers: Sequence[int]) -> Memory:
        has_base, disp, scale, anchor, shadow = address
        base = registers[0] if has_base else NO_REGISTER
        if anchor is machine.LOCALS:
            base, disp = RSP, disp + self.locals_start + self.depth - self.frame_depth
        elif anchor is machine.RETURN_SLOT:
            base, disp = RSP, self.depth
        elif anchor is not None:
            base, disp = RIP, 0
        index = registers[has_base] if scale else NO_REGISTER
        return Memory(base, disp, index, scale or 1, shadow)

    def put_at(self, name: str, operands: Sequence[Operand], address: Address | None) -> None:
        """An instruction whose memory operand, if it has one, was made from `address`."""
        if address is None or address.anchor is None or isinstance(address.anchor, str):
            self.text += encode(name, *operands)
        else:
            anchor = address.anchor
            target = self.constant(anchor) if isinstance(anchor, bytes) else anchor
            self.put_relative(name, operands, target, address.disp)

    def move(self, target: int, source: int, kind: int = machine.INTEGER) -> None:
        """Leaves the flags alone."""
        if target == source:
            return
        if source >= VIRTUAL and target >= VIRTUAL:
            kind = max(kind, machine.FLOAT)
            self.move(SCRATCH, source, kind)
            source = SCRATCH
        if kind != machine.INTEGER and max(target, source) < VIRTUAL:
            self.put("MOVAPS_XMM_XMMM128", target, source)
        else:
            self.put(_MOVES[kind][target >= VIRTUAL], self.located(target), self.located(source))

    def jump_if(self, condition: str, label: Label) -> None:
        if condition == "NE|P":
            self.jump("NE", label)
            self.jump("P", label)
        elif condition == "E&NP":
            unordered = Label()
            self.jump("P", unordered)
            self.jump("E", label)
            self.place(unordered)
        else:
            self.jump(condition, label)

    def out_of_line(self, emit: Callable[[], None]) -> Label:
        """Where the code that `emit` makes will be, after all the blocks."""
        label = Label()
        self._out_of_line.append((label, self.depth, self.loc, emit))
        return label

    def detour(self, emit: Callable[[], None]) -> tuple[Label, Label]:
        """Code out of line that comes back: its start, and a label for the caller to place."""
        back = Label()

        def round_trip() -> None:
            emit()
            self.jump("MP", back)

        return self.out_of_line(round_trip), back

    def emit_out_of_line(self) -> None:
        for label, depth, loc, emit in self._out_of_line:
            self.place(label)
            self.set_depth(depth)
            self.loc = loc
            emit()
        self._out_of_line.clear()  # they refer back to the emitter

    def call_to_stop(self, symbol: str) -> None:
        """Call a function that does not return, so nothing need be preserved."""
        if self.depth % 16 == 0:
            self.push(RAX)
        self.transfer("CALL", symbol)
        self.site()

    def cold_call(
        self, symbol: str, arguments: Sequence[int | Callable[[], None]], result: int = NO_REGISTER
    ) -> None:
        """Call a function and preserve every register but `result`.

        An argument is a location, or emits code that leaves it in rax. The thunk finds the
        function in rax and the arguments on top of the stack.
        """
        size = 8 * len(arguments) + 8
        size += (self.depth + size + 8) % 16
        self.grow(size)
        kept = Memory(RSP, size - 8)
        self.put("MOV_RM64_R64", kept, RAX)
        for index, argument in enumerate(arguments):
            source = RAX
            if not isinstance(argument, int):
                argument()
            elif argument >= VIRTUAL:
                self.move(RAX, argument)
            else:
                source = argument
            self.put("MOV_RM64_R64", Memory(RSP, 8 * index), source)
            if source != argument and index + 1 < len(arguments):
                self.put("MOV_R64_RM64", RAX, kept)
        self.put_relative("LEA_R64_M", (RAX, Memory(RIP)), ("call", symbol), 0)
        self.transfer("CALL", COLD_CALL_THUNK)
        self.site()
        if result != NO_REGISTER:
            self.move(result, RAX)
        if result != RAX:
            self.put("MOV_R64_RM64", RAX, kept)
        self.grow(-size)
