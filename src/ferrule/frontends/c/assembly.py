"""Small inline assembly, translated to ordinary IR so that its accesses are checked like C's.

It takes straight-line integer code in AT&T syntax: barriers, byte swaps, wide multiplication, carry
chains, conditional moves and the common atomics. `cpuid` reports no features, which steers a
library to its portable code. Anything else is refused.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Final, NamedTuple

from ferrule.frontends.c import x86
from ferrule.frontends.c.body import NULL, Body
from ferrule.frontends.c.intrinsics import select
from ferrule.frontends.c.syntax import Unsupported, last_type, split_operands, unescape
from ferrule.ir import ops, types
from ferrule.ir.opcode import Op
from ferrule.ir.types import I1, I8, I32, I64, PTR, VOID, Type
from ferrule.ir.values import Access, Value, const

_STATEMENT = re.compile(r'(.*?) asm ([a-z ]*)"([^"]*)", "([^"]*)"\((.*)\)(?: #\d+)?')
_OPERAND = re.compile(r"\$(\d+)|\$\{(\d+):([a-zA-Z])\}")
_MEMORY = re.compile(r"(-?\w*)\(([^,]+)(?:,([^,]+)(?:,([1248]))?)?\)")
_NO_EFFECT = re.compile(r"(?:\.(?:p2|b)?align|prefetch\w*)\b.*|nop|pause|rep(?: nop)?|endbr64|")
_ENCODED: Final = {".byte0x0f,0x01,0xd0": "xgetbv", ".byte0x0f,0xa2": "cpuid"}
_SUFFIXES: Final = {"b": 8, "w": 16, "l": 32, "q": 64}
_MODIFIERS: Final = {"b": 8, "w": 16, "k": 32, "q": 64}
_REGISTERS: Final = {
    f"%{spelling}": (name, bits)
    for name, spellings in {
        **{f"{x}x": (f"{x}l", f"{x}x", f"e{x}x", f"r{x}x") for x in "abcd"},
        **{x: (f"{x}l", x, f"e{x}", f"r{x}") for x in ("si", "di")},
        **{f"r{n}": (f"r{n}b", f"r{n}w", f"r{n}d", f"r{n}") for n in range(8, 16)},
    }.items()
    for spelling, bits in zip(spellings, (8, 16, 32, 64), strict=True)
}
_SYNONYMS: Final = {"c": "b", "z": "e", "nae": "b", "na": "be", "nge": "l", "ng": "le"}
_OPPOSITES: Final = {"a": "be", "ae": "b", "g": "le", "ge": "l"}
_LOCKED: Final = Access("SEQ_CST", volatile=True)


class _Place(NamedTuple):
    """A register by name, memory by pointer, or an immediate. `bits` is 0 if it has no width."""

    register: str = ""
    pointer: Value | None = None
    immediate: int = 0
    bits: int = 0


def translate(body: Body, text: str) -> Value | None:
    statement = _STATEMENT.fullmatch(text)
    if not statement or "inteldialect" in statement[2]:
        raise Unsupported("this inline assembly")
    head, _, template, constraints, arguments = statement.groups()
    machine = _Machine(body)
    outputs = machine.bind(constraints, split_operands(arguments), last_type(head))
    source = re.sub(r"/\*.*?\*/|#.*", "", unescape(template).decode(errors="replace"))
    for line in re.split(r"[\n;]", re.sub(r"\$\((.*?)\$\|.*?\$\)", r"\1", source)):
        try:
            if not machine.run(" ".join(line.split())):
                return None
        except Unsupported:
            shown = _OPERAND.sub(lambda m: f"%{m[3] or ''}{m[1] or m[2]}", line).replace("$$", "$")
            raise Unsupported(f"the inline assembly '{' '.join(shown.split())}'") from None
    values = [machine.output(register, type_) for register, type_ in outputs]
    if len(values) > 1:
        body.aggregates[body.name] = values
    return values[0] if len(values) == 1 else None


def _refusal() -> Unsupported:
    return Unsupported("this inline assembly")


class _Machine:
    """Registers and flags hold IR values. A register that was given a pointer stays one."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self.operands: list[_Place] = []
        self.registers: dict[str, Value] = {}
        self.flags: dict[str, Value] = {}  # those that are defined, of "c", "z", "s" and "o"
        self.locked = False
        self.conditions: list[bool] = []  # of the .if directives that are open

    def bind(self, constraints: str, arguments: list[str], result: str) -> list[tuple[str, Type]]:
        """Place the operands, and give the register and type of each output."""
        layout = self.body.layouts[result]
        result_types = [field.value_type for field in layout.fields or [layout]]
        pending = iter(arguments)
        outputs: list[tuple[str, Type]] = []
        for index, constraint in enumerate(constraints.replace("%", "").split(",")):
            if constraint[:1] in ("~", ""):
                continue
            fixed = re.fullmatch(r"=?&?\{(.*)\}", constraint)
            name = _REGISTERS.get(f"%{fixed[1]}", (fixed[1],))[0] if fixed else str(index)
            if "*" in constraint:
                text = next(pending)
                element = re.search(r" elementtype\((.*?)\)(?= )", text)
                assert element
                pointer = self.body.operand(text.replace(element[0], ""))
                place = _Place(pointer=pointer, bits=8 * self.body.layouts[element[1]].size)
            elif constraint[0] == "=":
                type_ = result_types[len(outputs)]
                outputs.append((name, type_))
                place = _Place(name, bits=8 * type_.size)
            else:
                value = self.body.operand(next(pending))
                if (tied := constraint.partition("|")[0]).isdigit():
                    name = self.operands[int(tied)].register
                self.registers[name] = value
                place = _Place(name, bits=8 * value.type.size)
            self.operands.append(place)
        return outputs

    def output(self, register: str, type_: Type) -> Value:
        body = self.body
        if register.startswith("@cc"):
            return body.resize(self.condition(register[3:]), type_)
        value = self.registers.get(register) or body.value(type_, "undef")
        if value.type is type_:
            return value
        if type_ is PTR:
            return body.apply(ops.WITHADDRESS, NULL, self.read(_Place(register), I64))
        bits = self.read(_Place(register), types.integer(type_.count))
        if type_.kind == "int":
            return bits
        if type_.kind not in ("float", "double"):
            raise _refusal()
        return body.emit(ops.BITCAST, type_, [bits])

    def run(self, line: str) -> bool:
        """Translate one statement, and say whether any can follow it."""
        if self._is_left_out(line):
            return True
        if line.partition(" ")[0] == "lock":
            self.locked, line = True, line[5:]
        if _NO_EFFECT.fullmatch(line):
            return True
        name, _, rest = _ENCODED.get(line.replace(" ", ""), line).lower().partition(" ")
        if name in ("ud2", "int3") or (name, rest) == ("int", "$$3"):
            self.body.fault("unreachable")
            return False
        if name in ("mfence", "lfence", "sfence") or (
            self.locked and re.fullmatch(r"\$\$0, ?-?\d*\(%rsp\)", rest)
        ):
            self.body.emit(ops.FENCE, VOID, [], Access("SEQ_CST"))
        else:
            texts = re.findall(r"(?:[^,(]|\(.*?\))+", rest.replace(" ", ""))
            self._instruction(name, [self._place(text) for text in texts])
        self.locked = False
        return True

    def _is_left_out(self, line: str) -> bool:
        """Follow .ifc and .ifnc, with which wrappers of `cpuid` ask where an operand is."""
        if test := re.fullmatch(r"\.if(n?)c ([^,]+), ?(.+)", line):
            first, second = self._place(test[2].strip()), self._place(test[3])
            self.conditions.append((first == second) != bool(test[1]))
        elif line == ".endif" and self.conditions:
            self.conditions.pop()
        else:
            return not all(self.conditions)
        return True

    def _instruction(self, name: str, places: list[_Place]) -> None:
        bits = next((place.bits for place in reversed(places) if place.bits), 64)
        if extension := re.fullmatch(r"mov([sz])([bwl])[wlq]?", name):
            if len(places) != 2:
                raise _refusal()
            narrow = self.read(places[0], types.integer(_SUFFIXES[extension[2]]))
            return self.write(
                places[1], self.body.resize(narrow, types.integer(bits), name[3] == "s")
            )
        if name.startswith("set") and len(places) == 1:
            return self.write(places[0], self.body.resize(self.condition(name[3:]), I8))
        if name.startswith("cmov") and len(places) == 2:
            code = name[4:-1] if re.fullmatch(r"cmov(?!n[lb]$).+[wlq]", name) else name[4:]
            source, old = (self.read(place, types.integer(bits)) for place in places)
            pointers = [self.registers.get(place.register, source) for place in places]
            if bits == 64 and all(value.type is PTR for value in pointers):
                source, old = pointers
            return self.write(places[1], select(self.body, self.condition(code), source, old))
        if (name, len(places)) not in _INSTRUCTIONS and name[-1] in _SUFFIXES:
            name, bits = name[:-1], _SUFFIXES[name[-1]]
        if (name, len(places)) not in _INSTRUCTIONS or bits > 64:
            raise _refusal()
        if self.locked and name not in ("add", "sub", "and", "or", "xor", "inc", "dec", *_ATOMIC):
            raise _refusal()
        return _INSTRUCTIONS[name, len(places)](self, types.integer(bits), *places)

    def _place(self, text: str) -> _Place:
        if text in _REGISTERS:
            return _Place(_REGISTERS[text][0], bits=_REGISTERS[text][1])
        if text.startswith("$$"):
            return _Place(immediate=_number(text[2:]))
        if (operand := _OPERAND.fullmatch(text)) and operand[3] in (None, *_MODIFIERS):
            place = self.operands[int(operand[1] or operand[2])]
            return place._replace(bits=_MODIFIERS.get(operand[3], place.bits))
        memory = _MEMORY.fullmatch(text)
        if not memory:
            raise _refusal()
        pointer = self.registers.get(self._place(memory[2]).register)
        if not pointer or pointer.type is not PTR:
            raise _refusal()
        if memory[3]:
            index = self.read(self._place(memory[3]), I64)
            distance = self.body.apply(ops.MUL, index, int(memory[4] or 1))
            pointer = self.body.apply(ops.PTRADD, pointer, distance)
        return _Place(pointer=self.body.displaced(pointer, _number(memory[1] or "0")))

    def read(self, place: _Place, type_: Type) -> Value:
        body = self.body
        if place.pointer:
            return body.emit(ops.LOAD, type_, [place.pointer], Access(volatile=True))
        value = self.registers.get(place.register) or const(type_, place.immediate)
        if value.type is PTR:
            value = body.apply(ops.ADDRESS, value)
        elif value.type.kind in ("float", "double"):
            value = body.emit(ops.BITCAST, types.integer(value.type.count), [value])
        elif value.type.kind != "int":
            raise _refusal()
        return body.resize(value, type_, signed=value.op is ops.CONST and value.type is I32)

    def write(self, place: _Place, value: Value) -> None:
        body = self.body
        if place.pointer:
            body.emit(ops.STORE, VOID, [place.pointer, value], Access(volatile=True))
            return
        if not place.register:
            raise _refusal()
        if value.type is not PTR:
            old, width = self.registers.get(place.register), value.type.count
            value = body.resize(value, I64)
            if width < 32:  # the rest of the register stays
                kept = body.apply(ops.AND, self.read(place, I64), -1 << width)
                value = body.apply(ops.OR, kept, value)
            if old and old.type is PTR:
                value = body.apply(ops.WITHADDRESS, old, value)
        self.registers[place.register] = value

    def condition(self, code: str) -> Value:
        body = self.body
        code = _SYNONYMS.get(code, code)
        if code.startswith("n") or code in _OPPOSITES:
            return body.apply(ops.XOR, self.condition(_OPPOSITES.get(code, code[1:])), 1)
        if code in ("be", "le"):
            return body.apply(ops.OR, self.condition(code[0]), self.condition("e"))
        if code == "l":
            return body.apply(ops.XOR, self.condition("s"), self.condition("o"))
        flag = {"b": "c", "e": "z"}.get(code, code)
        if flag not in self.flags:
            raise _refusal()
        return self.flags[flag]

    def set_flags(self, result: Value, **others: Value) -> None:
        apply = self.body.apply
        self.flags = {"z": apply(ops.EQ, result, 0), "s": apply(ops.SLT, result, 0), **others}

    def combine(self, name: str, left: Value, right: Value) -> Value:
        """An arithmetic or logical operation, with its flags."""
        body = self.body
        if name in ("and", "or", "xor"):
            result = body.apply({"and": ops.AND, "or": ops.OR, "xor": ops.XOR}[name], left, right)
            self.set_flags(result, c=const(I1, 0), o=const(I1, 0))
            return result
        adds = name in ("add", "adc")
        carry = self.condition("b") if name in ("adc", "sbb") else None
        result, carry = body.with_carry(ops.UADDO if adds else ops.USUBO, left, right, carry)
        agree = body.apply(ops.XOR, result if adds else left, right)
        overflow = body.apply(ops.AND, body.apply(ops.XOR, left, result), agree)
        self.set_flags(result, c=carry, o=body.apply(ops.SLT, overflow, 0))
        return result

    def update(self, name: str, place: _Place, operand: Value) -> Value:
        """Combine `operand` into `place`, atomically after a lock prefix; give the old value."""
        if self.locked and place.pointer:
            access = _LOCKED._replace(operation=name.upper())
            old = self.body.emit(ops.ATOMICRMW, operand.type, [place.pointer, operand], access)
            self.combine(name, old, operand)
        else:
            old = self.read(place, operand.type)
            self.write(place, self.combine(name, old, operand))
        return old


def _number(text: str) -> int:
    if not re.fullmatch(r"-?(?:0x[0-9a-f]+|[1-9]\d*|0)", text):
        raise _refusal()
    return int(text, 0)


_AX: Final = _Place("ax")
_DX: Final = _Place("dx")
_Instruction = Callable[..., None]


def _move(m: _Machine, type_: Type, source: _Place, target: _Place) -> None:
    held = m.registers.get(source.register)
    if type_ is I64 and source.pointer and not target.pointer:
        held = m.body.emit(ops.LOAD, PTR, [source.pointer], Access(volatile=True))
    m.write(target, held if type_ is I64 and held and held.type is PTR else m.read(source, type_))


def _arithmetic(name: str) -> _Instruction:
    def translate(m: _Machine, type_: Type, source: _Place, target: _Place) -> None:
        m.update(name, target, m.read(source, type_))

    return translate


def _comparison(name: str) -> _Instruction:
    def translate(m: _Machine, type_: Type, source: _Place, target: _Place) -> None:
        m.combine(name, m.read(target, type_), m.read(source, type_))

    return translate


def _step(name: str) -> _Instruction:
    def translate(m: _Machine, type_: Type, target: _Place) -> None:
        carry = m.flags.get("c")
        m.update(name, target, const(type_, 1))
        del m.flags["c"]
        m.flags.update({"c": carry} if carry else {})

    return translate


def _shift(op: Op, rightwards: bool = False) -> _Instruction:
    def translate(m: _Machine, type_: Type, *places: _Place) -> None:
        body = m.body
        count = m.read(places[0], I8) if len(places) == 2 else const(I8, 1)
        value = m.read(places[-1], type_)
        if op is not ops.ROTL and type_.count < 32:  # the count is masked to five bits even so
            value = body.resize(value, I32, signed=op is ops.ASHR)
        count = body.resize(count, value.type)
        result = body.apply(op, value, body.apply(ops.SUB, 0, count) if rightwards else count)
        m.write(places[-1], body.resize(result, type_))
        m.flags = {}

    return translate


def _scan(op: Op) -> _Instruction:
    def translate(m: _Machine, type_: Type, source: _Place, target: _Place) -> None:
        body, value = m.body, m.read(source, type_)
        index = body.apply(op, value)
        index = body.apply(ops.XOR, index, type_.count - 1) if op is ops.CLZ else index
        m.flags = {"z": body.apply(ops.EQ, value, 0)}
        m.write(target, select(body, m.flags["z"], m.read(target, type_), index))

    return translate


def _multiply(signed: bool) -> _Instruction:
    def translate(m: _Machine, type_: Type, source: _Place) -> None:
        if type_ is I8:
            raise _refusal()
        body, wide = m.body, types.integer(2 * type_.count)
        factors = [body.resize(m.read(place, type_), wide, signed) for place in (_AX, source)]
        product = body.apply(ops.MUL, *factors)
        m.write(_AX, body.resize(product, type_))
        m.write(_DX, body.resize(body.apply(ops.LSHR, product, type_.count), type_))
        m.flags = {}

    return translate


def _multiply_into(m: _Machine, type_: Type, source: _Place, target: _Place) -> None:
    factors = m.read(source, type_), m.read(target, type_)
    product, overflow = m.body.apply(ops.SMULO, *factors).results
    m.write(target, product)
    m.flags = {"c": overflow, "o": overflow}


def _divide(m: _Machine, type_: Type, source: _Place) -> None:
    if type_ is I8:
        raise _refusal()
    body, wide = m.body, types.integer(2 * type_.count)
    high, low, divisor = (body.resize(m.read(place, type_), wide) for place in (_DX, _AX, source))
    dividend = body.apply(ops.OR, body.apply(ops.SHL, high, type_.count), low)
    m.write(_AX, body.resize(body.apply(ops.UDIV, dividend, divisor), type_))
    m.write(_DX, body.resize(body.apply(ops.UREM, dividend, divisor), type_))
    m.flags = {}


def _exchange(m: _Machine, type_: Type, first: _Place, second: _Place) -> None:
    first, second = (second, first) if first.pointer else (first, second)
    held = m.registers.get(first.register)
    value = held if held and held.type is PTR and type_ is I64 else m.read(first, type_)
    if second.pointer:
        access = _LOCKED._replace(operation="XCHG")
        m.write(first, m.body.emit(ops.ATOMICRMW, value.type, [second.pointer, value], access))
    else:
        _move(m, type_, second, first)
        m.write(second, value)


def _exchange_and_add(m: _Machine, type_: Type, source: _Place, target: _Place) -> None:
    if not target.pointer:
        raise _refusal()
    m.write(source, m.update("add", target, m.read(source, type_)))


def _compare_exchange(m: _Machine, type_: Type, source: _Place, target: _Place) -> None:
    if not target.pointer:
        raise _refusal()
    body = m.body
    expected, desired = m.read(_AX, type_), m.registers.get(source.register)
    if desired and desired.type is PTR and type_ is I64:
        expected = body.apply(ops.WITHADDRESS, NULL, expected)
    else:
        desired = m.read(source, type_)
    args, access = [target.pointer, expected, desired], _LOCKED._replace(failure_order="SEQ_CST")
    old, swapped = body.emit_many(ops.CMPXCHG, [desired.type, I1], args, access).results
    m.write(_AX, old)
    m.flags = {"z": swapped}


def _swap_bytes(m: _Machine, type_: Type, target: _Place) -> None:
    if type_.count < 32:
        raise _refusal()
    m.write(target, m.body.apply(ops.BSWAP, m.read(target, type_)))


def _no_features(*registers: str) -> _Instruction:
    return lambda m, _: m.registers.update(dict.fromkeys(registers, const(I64, 0)))


def _read_clock(m: _Machine, _: Type) -> None:
    ticks = x86.ticks(m.body)
    m.write(_AX, m.body.resize(ticks, I32))
    m.write(_DX, m.body.apply(ops.LSHR, ticks, 32))


_ATOMIC: Final = ("xchg", "xadd", "cmpxchg")
_SHIFTS: Final = {
    "shl": _shift(ops.SHL),
    "sal": _shift(ops.SHL),
    "shr": _shift(ops.LSHR),
    "sar": _shift(ops.ASHR),
    "rol": _shift(ops.ROTL),
    "ror": _shift(ops.ROTL, rightwards=True),
}
# By name and number of operands.
_INSTRUCTIONS: Final[dict[tuple[str, int], _Instruction]] = {
    **{(name, 2): _arithmetic(name) for name in ("add", "adc", "sub", "sbb", "and", "or", "xor")},
    **{(name, count): shift for name, shift in _SHIFTS.items() for count in (1, 2)},
    ("mov", 2): _move,
    ("cmp", 2): _comparison("sub"),
    ("test", 2): _comparison("and"),
    ("inc", 1): _step("add"),
    ("dec", 1): _step("sub"),
    ("neg", 1): lambda m, t, x: m.write(x, m.combine("sub", const(t, 0), m.read(x, t))),
    ("not", 1): lambda m, t, x: m.write(x, m.body.apply(ops.XOR, m.read(x, t), -1)),
    ("bswap", 1): _swap_bytes,
    ("bsf", 2): _scan(ops.CTZ),
    ("bsr", 2): _scan(ops.CLZ),
    ("mul", 1): _multiply(signed=False),
    ("imul", 1): _multiply(signed=True),
    ("imul", 2): _multiply_into,
    ("div", 1): _divide,
    ("xchg", 2): _exchange,
    ("xadd", 2): _exchange_and_add,
    ("cmpxchg", 2): _compare_exchange,
    ("cpuid", 0): _no_features("ax", "bx", "cx", "dx"),
    ("xgetbv", 0): _no_features("ax", "dx"),
    ("rdtsc", 0): _read_clock,
}
