"""The initial contents of a C variable: its bytes, and the pointers among them."""

from __future__ import annotations

import re
from collections.abc import Callable

from ferrule.frontends.c.layout import ZEROS, Layout, literal_bits
from ferrule.frontends.c.syntax import (
    Unsupported,
    fold_expression,
    split_operands,
    split_type,
    unescape,
)
from ferrule.frontends.c.unit import Unit
from ferrule.ir.module import Global, StoredPointer, Symbol

_LARGEST = 1 << 31
_STRING = re.compile(r'(?<= c)"([^"]*)"')


def split_definition(text: str) -> list[str]:
    """A variable's type and value, then its properties. Strings become "c" and hex digits."""
    return split_operands(_STRING.sub(lambda string: unescape(string[1]).hex(), text))


def initialise(
    variable: Global, definition: str, unit: Unit, resolve: Callable[[str], Symbol]
) -> list[Symbol]:
    """Fill in `variable`, and return the symbols whose addresses it holds as integers."""
    data = bytearray()
    exposed = []
    type_, value = split_type(definition)
    pending = [(unit.layouts[type_], value, 0)]
    while pending:
        layout, text, offset = pending.pop()
        if text in ZEROS:
            continue
        if text[0] in "[{<" or text.startswith("splat"):
            pending += reversed(_members(layout, text, offset))
            continue
        if text[0] == "c":
            contents = bytes.fromhex(text[1:])
        else:
            if text[-1] == ")":
                text = fold_expression(text, lambda *parts: _evaluate(unit, *parts))
            if text[0] == "@":
                if layout.size != 8:
                    raise Unsupported("an address in fewer than 64 bits of an initialiser")
                name, addend = _address(text)
                variable.pointers.append(StoredPointer(offset, resolve(name), addend))
                if layout.name != "ptr":
                    exposed.append(resolve(name))
                continue
            bits = literal_bits(layout.name, text)
            contents = (bits & (1 << 8 * layout.size) - 1).to_bytes(layout.size, "little")
        if offset >= _LARGEST:
            raise Unsupported("an initialiser of more than 2 GiB")
        # Members come in order of address, so this overwrites only an odd integer's padding.
        data += bytes(max(offset - len(data), 0))
        data[offset:] = contents
    variable.data = bytes(data[: variable.size])
    return exposed


def _members(layout: Layout, text: str, offset: int) -> list[tuple[Layout, str, int]]:
    if element := layout.element:
        if text.startswith("splat"):
            members = [text[7:-1]] * layout.value_type.count
        else:
            members = split_operands(text[1:-1])
        start = len(split_type(members[0])[0]) + 1 if members else 0
        return [(element, m[start:], offset + i * element.size) for i, m in enumerate(members)]
    members = split_operands(text[3:-3] if text[0] == "<" else text[2:-2])
    return [
        (field, split_type(member)[1], offset + start)
        for field, start, member in zip(layout.fields, layout.offsets, members, strict=True)
    ]


def _address(text: str) -> tuple[str, int]:
    """A symbol, or "" for none, and a number. `_evaluate` writes their sum as "@name 8"."""
    if text[0] != "@":
        return "", literal_bits("i64", text)
    name, _, addend = text.partition(" ")
    return name, int(addend or 0)


def _evaluate(unit: Unit, opcode: str, operands: str) -> str:
    if opcode == "blockaddress":
        return str(unit.label_number(*operands.split(", ")))
    if opcode in ("ptrtoint", "inttoptr", "trunc"):
        return split_type(operands)[1].rpartition(" to ")[0]
    parts = split_operands(operands)
    if opcode == "getelementptr":
        name, addend = _address(split_type(parts[1])[1])
        indices = [_address(split_type(index)[1])[1] for index in parts[2:]]
        layout = unit.layouts[parts[0]]
        addend += indices[0] * layout.size
        for index in indices[1:]:
            if layout.element:
                layout = layout.element
                addend += index * layout.size
            else:
                addend += layout.offsets[index]
                layout = layout.fields[index]
        return f"{name} {addend}".lstrip()
    if opcode in ("add", "sub"):
        (name, left), (other, right) = (_address(split_type(part)[1]) for part in parts)
        if opcode == "add" and not (name and other):
            return f"{name or other} {left + right}".lstrip()
        if opcode == "sub" and other in ("", name):
            return f"{'' if other else name} {left - right}".lstrip()
    raise Unsupported("this arithmetic on addresses in an initialiser")
