"""Runs emitted bytes on Z3 terms, along every path. It knows only the instructions of checks."""

from dataclasses import dataclass, replace

import z3
from iced_x86 import Decoder, Formatter, FormatterSyntax, OpKind, Register, RegisterExt

from ferrule import abi
from ferrule.x64 import checks
from ferrule.x64.registers import NAMES

WORD = z3.BitVecSort(64)
_MNEMONICS = Formatter(FormatterSyntax.INTEL)
_CONDITIONS = {
    "je": lambda a, b: a == b,
    "jne": lambda a, b: a != b,
    "jl": lambda a, b: a < b,
    "jg": lambda a, b: a > b,
    "jge": lambda a, b: a >= b,
    "jb": z3.ULT,
    "ja": z3.UGT,
    "jae": z3.UGE,
}
_ARITHMETIC = {
    "add": lambda a, b: a + b,
    "and": lambda a, b: a & b,
    "sub": lambda a, b: a - b,
    "shr": z3.LShR,
    "xor": lambda a, b: a ^ b,
}


def register(number):
    return z3.BitVec(NAMES[number], 64)


def header(address):
    """The word at an address outside the stack. Checks never write there."""
    return z3.Function("memory", WORD, WORD)(address)


def stack_word(offset):
    return z3.BitVec(f"stack{offset}", 64)


@dataclass
class Path:
    """`end` is "ret", or the symbol that the path called or jumped to."""

    registers: dict
    stack: dict  # by offset from the first rsp
    conditions: list
    loads: list  # each address read outside the stack
    compared: tuple | None = None
    pushed: int = 0
    end: str = ""

    @property
    def taken(self):
        return z3.And(*self.conditions)

    def fork(self, condition):
        return replace(
            self,
            registers=dict(self.registers),
            stack=dict(self.stack),
            conditions=[*self.conditions, condition],
            loads=list(self.loads),
        )


def upper_of(lower, writes):
    return header(lower + (abi.WRITE_UPPER if writes else abi.READ_UPPER))


def is_valid(lower, first, size, writes):
    """lower != 0 and lower <= first <= upper - size, in integers too wide to wrap."""
    size = z3.BitVecVal(size, 64) if isinstance(size, int) else size
    upper = upper_of(lower, writes)
    low, at, high, length = (z3.ZeroExt(2, word) for word in (lower, first, upper, size))
    return z3.And(lower != 0, low <= at, at <= high - length)


def paths(code):
    """A call of the stub that looks again is taken to do as it says; it has a proof of its own."""
    instructions = {i.ip: i for i in Decoder(64, code.text[: code.code_size])}
    targets = {relocation.offset: relocation.target for relocation in code.relocations}
    finished = []
    pending = [(0, Path({number: register(number) for number in range(16)}, {}, [], []))]
    while pending:
        at, path = pending.pop()
        instruction = instructions[at]
        mnemonic, at = _MNEMONICS.format_mnemonic(instruction), instruction.next_ip
        symbol = targets.get(at - 4)
        if symbol == checks.RECHECK:
            path.pushed -= 16
            packed, offset, address, lower = (path.stack[8 * n - path.pushed] for n in range(-2, 2))
            size, writes = divmod(z3.simplify(packed).as_long(), 2)
            valid = is_valid(lower, address + offset, size, writes)
            finished.append(replace(path.fork(z3.Not(valid)), end=symbol))
            pending.append((at, path.fork(valid)))
        elif mnemonic in ("ret", "ud2") or (mnemonic in ("call", "jmp") and symbol):
            finished.append(replace(path, end=symbol or mnemonic))
        elif mnemonic == "jmp":
            pending.append((instruction.near_branch_target, path))
        elif mnemonic in _CONDITIONS:
            holds = _CONDITIONS[mnemonic](*path.compared)
            pending.append((instruction.near_branch_target, path.fork(holds)))
            pending.append((at, path.fork(z3.Not(holds))))
        else:
            _step(path, mnemonic, instruction, symbol)
            pending.append((at, path))
    return finished


def _number(iced_register):
    return RegisterExt.full_register(iced_register) - Register.RAX


def _step(path, mnemonic, instruction, symbol):
    def address():
        total = z3.BitVecVal(instruction.memory_displacement, 64)
        if instruction.memory_base != Register.RIP:
            total += path.registers[_number(instruction.memory_base)]
        if instruction.memory_index != Register.NONE:
            index = path.registers[_number(instruction.memory_index)]
            total += index * instruction.memory_index_scale
        return total

    def stack_offset():
        return (instruction.memory_displacement + 2**63) % 2**64 - 2**63 - path.pushed

    def read(operand):
        kind = instruction.op_kind(operand)
        if kind == OpKind.REGISTER:
            return path.registers[_number(instruction.op_register(operand))]
        if kind != OpKind.MEMORY:
            return (
                z3.BitVec(symbol, 64)
                if symbol
                else z3.BitVecVal(instruction.immediate(operand), 64)
            )
        if instruction.memory_base == Register.RSP:
            return path.stack.get(stack_offset(), stack_word(stack_offset()))
        path.loads.append(address())
        return header(address())

    def write(operand, value):
        if instruction.op_kind(operand) == OpKind.MEMORY:
            assert instruction.memory_base == Register.RSP
            path.stack[stack_offset()] = value
            return
        target = instruction.op_register(operand)
        kept = value if RegisterExt.size(target) == 8 else value & 0xFFFF_FFFF
        path.registers[_number(target)] = kept

    if mnemonic == "mov":
        write(0, read(1))
    elif mnemonic == "lea":
        write(0, address())
    elif mnemonic == "xchg":
        first, second = read(0), read(1)
        write(0, second)
        write(1, first)
    elif mnemonic == "push":
        path.stack[-path.pushed - 8] = read(0)
        path.pushed += 8
    elif mnemonic == "pop":
        write(0, path.stack[-path.pushed])
        path.pushed -= 8
    elif mnemonic == "cmp":
        path.compared = read(0), read(1)
    elif mnemonic == "test":
        path.compared = read(0) & read(1), 0
    elif mnemonic in ("sub", "add") and instruction.op0_register == Register.RSP:
        path.pushed += instruction.immediate(1) * (1 if mnemonic == "sub" else -1)
    else:
        path.compared = (read(0), read(1)) if mnemonic == "sub" else None
        write(0, _ARITHMETIC[mnemonic](read(0), read(1)))


def counterexample(assumptions, claim):
    """None if the claim follows from the assumptions."""
    solver = z3.SolverFor("QF_UFBV")
    solver.add(*assumptions, z3.Not(claim))
    verdict = solver.check()
    assert verdict != z3.unknown
    return solver.model() if verdict == z3.sat else None
