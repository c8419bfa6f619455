"""One instruction to bytes, by iced-x86.

An instruction is named by its iced code, such as ADD_R32_RM32, with LOCK_ in front for the prefix.
The name says which operands are registers, and how wide. Programs repeat themselves, so encodings
are cached.
"""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Final, NamedTuple

from iced_x86 import Code, Encoder, Instruction, MemoryOperand, Register

from ferrule.x64.registers import NO_REGISTER, XMM0

RIP: Final = -2


class Memory(NamedTuple):
    base: int
    disp: int = 0
    scaled: int = NO_REGISTER  # the index register
    scale: int = 1
    shadow: bool = False


Operand = int | Memory

_BYTE_REGISTERS = (*range(Register.AL, Register.AH), *range(Register.SPL, Register.AX))
_FIRST_REGISTER = {"16": Register.AX, "32": Register.EAX, "64": Register.RAX}
_IMPLIED = {"CL": Register.CL, "ST0": Register.ST0, "STI": Register.ST1}


def operand_kinds(name: str) -> list[str]:
    """The parts of a name that stand for operands which the caller supplies."""
    return [kind for kind in name.removeprefix("LOCK_").split("_")[1:] if kind not in _IMPLIED]


@lru_cache(maxsize=1 << 16)
def encode(name: str, *operands: Operand) -> bytes:
    return _encoder(name, operands).take_buffer()


@lru_cache(maxsize=1 << 12)
def encode_relative(name: str, *operands: Operand) -> tuple[bytes, int]:
    """An instruction with an operand based on RIP, and where its displacement is."""
    encoder = _encoder(name, operands)
    return encoder.take_buffer(), encoder.get_constant_offsets().displacement_offset


@cache
def branch_opcode(mnemonic: str, size: int) -> bytes:
    """What precedes a jump's or call's displacement of `size` bytes."""
    encoder = Encoder(64)
    encoder.encode(Instruction.create_branch(getattr(Code, f"{mnemonic}_REL{8 * size}_64"), 0), 0)
    return encoder.take_buffer()[:-size]


@cache
def repeated_store() -> bytes:
    encoder = Encoder(64)
    encoder.encode(Instruction.create_rep_stosb(64), 0)
    return encoder.take_buffer()


def _encoder(name: str, operands: tuple[Operand, ...]) -> Encoder:
    code = name.removeprefix("LOCK_")
    constructor = "create"
    arguments: list[object] = []
    supplied = iter(operands)
    for kind in code.split("_")[1:]:
        if kind in _IMPLIED:
            constructor += "_reg"
            arguments.append(_IMPLIED[kind])
            continue
        operand = next(supplied)
        if isinstance(operand, Memory):
            constructor += "_mem"
            arguments.append(_memory(operand))
        elif kind.startswith("IMM"):
            constructor += "_i64" if kind == "IMM64" else "_i32"
            arguments.append(operand)
        else:
            constructor += "_reg"
            arguments.append(_register(kind, operand))
    instruction = getattr(Instruction, constructor)(getattr(Code, code), *arguments)
    instruction.has_lock_prefix = code != name
    encoder = Encoder(64)
    encoder.encode(instruction, 0)
    return encoder


def _register(kind: str, number: int) -> int:
    if kind.startswith("XMM"):
        return Register.XMM0 + number - XMM0
    bits = kind.lstrip("RM")
    return _BYTE_REGISTERS[number] if bits == "8" else _FIRST_REGISTER[bits] + number


def _memory(memory: Memory) -> MemoryOperand:
    base, disp, index, scale, shadow = memory
    no_base = Register.RIP if base == RIP else Register.NONE
    base_register, disp_size = (no_base, 8) if base < 0 else (Register.RAX + base, int(disp != 0))
    index_register = Register.NONE if index < 0 else Register.RAX + index
    segment = Register.GS if shadow else Register.NONE
    return MemoryOperand(base_register, index_register, scale, disp, disp_size, False, segment)  # type: ignore[arg-type]
