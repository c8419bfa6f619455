"""Collects one function's instructions, labels and tables, and gives each jump its shortest form.

Jumps and padding are kept out of the text until the end, so a position is held as a mark: an offset
in that text, and how many of them precede it. iced's block encoder would relax the jumps too, but
does not tell Python where each instruction landed.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Final

from ferrule.ir.values import Location
from ferrule.x64.code import MachineCode, Relocation, Site
from ferrule.x64.encoding import Memory, Operand, branch_opcode, encode, encode_relative
from ferrule.x64.registers import NAMES, RAX, RSP

Mark = tuple[int, int]

_ALIGN: Final = "align"
_LOOP_ALIGNMENT: Final = 16


class Label:
    __slots__ = ("mark",)

    mark: Mark


class Assembler:
    def __init__(self, name: str) -> None:
        self.name = name
        self.text = bytearray()
        self.depth = 0  # bytes from rsp up to the return address
        self.saved: Sequence[int] = ()
        self.loc: Location | None = None
        self._jumps: list[tuple[int, str, Label]] = []
        self._relocations: list[tuple[Mark, str, str, int]] = []
        self._references: list[tuple[Mark, Label, int]] = []
        self._sites: list[tuple[Mark, int, Location | None, Label | None, bool]] = []
        self._depths: list[tuple[Mark, int]] = []
        self._lines: list[tuple[Mark, Location]] = []
        self._constants: dict[bytes, Label] = {}
        self._tables: dict[tuple[Label, ...], Label] = {}

    def put(self, name: str, *operands: Operand) -> None:
        self.text += encode(name, *operands)

    def put_relative(
        self, name: str, operands: Sequence[Operand], target: Label | tuple[str, str], addend: int
    ) -> None:
        """An instruction whose RIP operand is a label, or a relocation's kind and symbol."""
        code, field = encode_relative(name, *operands)
        addend -= len(code) - field
        if isinstance(target, Label):
            self._references.append((self._mark(field), target, addend))
        else:
            self._relocations.append((self._mark(field), *target, addend))
        self.text += code

    def relocate_last_word(self, kind: str, target: str, addend: int = 0) -> None:
        self._relocations.append((self._mark(-4), kind, target, addend))

    def transfer(self, mnemonic: str, symbol: str) -> None:
        """CALL or JMP to a symbol."""
        self.text += branch_opcode(mnemonic, 4) + bytes(4)
        self.relocate_last_word("call", symbol, -4)

    def site(self, landing: Label | None = None, no_throw: bool = False) -> None:
        """Record that the latest instruction was a call."""
        self._sites.append((self._mark(), self.depth, self.loc, landing, no_throw))

    def place(self, label: Label) -> None:
        label.mark = (len(self.text), len(self._jumps))

    def jump(self, condition: str, label: Label) -> None:
        """`condition` is the mnemonic without its J, so "MP" is unconditional."""
        self._jumps.append((len(self.text), "J" + condition, label))

    def align_loop(self) -> None:
        self._jumps.append((len(self.text), _ALIGN, Label()))

    def set_depth(self, depth: int) -> None:
        if depth != self.depth:
            self.depth = depth
            self._depths.append((self._mark(), depth))

    def set_loc(self, loc: Location | None) -> None:
        if loc is not None and (self.loc is None or loc[:2] != self.loc[:2]):
            self._lines.append((self._mark(), loc))
        self.loc = loc

    def push(self, register: int) -> None:
        self.put("PUSH_R64", register)
        self.set_depth(self.depth + 8)

    def pop(self, register: int) -> None:
        self.put("POP_R64", register)
        self.set_depth(self.depth - 8)

    def grow(self, size: int) -> None:
        """Move rsp down, or up for a negative size."""
        if size:
            self.arithmetic("SUB" if size > 0 else "ADD", RSP, abs(size))
            self.set_depth(self.depth + size)

    def arithmetic(self, mnemonic: str, operand: Operand, immediate: int) -> None:
        self.put(f"{mnemonic}_RM64_IMM{8 if -128 <= immediate < 128 else 32}", operand, immediate)

    def load_immediate(self, register: int, number: int) -> None:
        """Changes the flags if `number` is 0."""
        if number == 0:
            self.put("XOR_R32_RM32", register, register)
        elif 0 < number < 1 << 32:
            self.put("MOV_R32_IMM32", register, number - (number >> 31 << 32))
        else:
            self.put("MOV_RM64_IMM32" if fits32(number) else "MOV_R64_IMM64", register, number)

    def constant(self, data: bytes) -> Label:
        """Read-only bytes after the code, aligned to their size."""
        return self._constants.setdefault(data, Label())

    def table(self, targets: tuple[Label, ...]) -> Label:
        """Four bytes for each target: its distance from the table."""
        return self._tables.setdefault(targets, Label())

    def _mark(self, ahead: int = 0) -> Mark:
        return len(self.text) + ahead, len(self._jumps)

    def finish(self) -> MachineCode:
        shift = [0, *accumulate(self._jump_sizes())]

        def at(mark: Mark) -> int:
            return mark[0] + shift[mark[1]]

        text = bytearray()
        copied = 0
        for number, (offset, mnemonic, label) in enumerate(self._jumps):
            text += self.text[copied:offset]
            copied = offset
            size = shift[number + 1] - shift[number]
            if mnemonic == _ALIGN:
                text += _padding(size)
            else:
                width = 1 if size == 2 else 4
                distance = at(label.mark) - len(text) - size
                text += branch_opcode(mnemonic, width) + _signed_bytes(distance, width)
        text += self.text[copied:]
        code_size = len(text)
        for data, label in self._constants.items():
            text += bytes(-len(text) % len(data))
            label.mark = (len(text), 0)
            text += data
        for targets, label in self._tables.items():
            text += bytes(-len(text) % 4)
            label.mark = (len(text), 0)
            text += b"".join([_signed_bytes(at(to.mark) - len(text), 4) for to in targets])
        for mark, label, addend in self._references:
            field = at(mark)
            text[field : field + 4] = _signed_bytes(at(label.mark) + addend - field, 4)
        return MachineCode(
            self.name,
            bytes(text),
            [
                Relocation(at(mark), kind, to, addend)
                for mark, kind, to, addend in self._relocations
            ],
            [
                Site(at(mark), depth, loc, at(landing.mark) if landing else 0, no_throw)
                for mark, depth, loc, landing, no_throw in self._sites
            ],
            tuple(NAMES[register] for register in self.saved),
            [(at(mark), depth) for mark, depth in self._depths],
            [(at(mark), loc) for mark, loc in self._lines],
            code_size=code_size,
        )

    def _jump_sizes(self) -> list[int]:
        """Start long and shorten: every round is then valid, so the rounds can be few."""
        jumps = self._jumps
        longest = {_ALIGN: _LOOP_ALIGNMENT - 1, "JMP": 5}
        sizes = [longest.get(mnemonic, 6) for _, mnemonic, _ in jumps]
        near = [
            (number, label.mark[0] - offset, label.mark[1])
            for number, (offset, mnemonic, label) in enumerate(jumps)
            if mnemonic != _ALIGN and abs(label.mark[0] - offset) < 128
        ]
        for _ in range(2):
            shift = [0, *accumulate(sizes)]
            for number, distance, before in near:
                if -128 <= distance + shift[before] - shift[number + 1] < 128:
                    sizes[number] = 2
        total = 0
        for number, (offset, mnemonic, _) in enumerate(jumps):
            if mnemonic == _ALIGN:
                sizes[number] = -(offset + total) % _LOOP_ALIGNMENT
            total += sizes[number]
        return sizes


def fits32(number: int) -> bool:
    return -(1 << 31) <= number < 1 << 31


def _signed_bytes(number: int, width: int) -> bytes:
    return number.to_bytes(width, "little", signed=True)


def _padding(size: int) -> bytes:
    """The fewest no-ops that fill `size` bytes."""
    wide = [
        Memory(RAX, 0),
        Memory(RAX, 1),
        Memory(RAX, 1, RAX),
        Memory(RAX, 256),
        Memory(RAX, 256, RAX),
    ]
    nops = [encode("NOPD"), encode("NOPW"), *(encode("NOP_RM32", memory) for memory in wide)]
    padding = b""
    while len(padding) < size:
        padding += max((nop for nop in nops if len(nop) <= size - len(padding)), key=len)
    return padding
