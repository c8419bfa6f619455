"""LLVM's types: where their parts lie in memory, and what Ferrule calls their values."""

from __future__ import annotations

import re
import struct
from typing import Final

from ferrule.frontends.c.syntax import Unsupported, split_operands
from ferrule.ir import types
from ferrule.ir.types import DOUBLE, FLOAT, LONG_DOUBLE, PTR, VOID, Type, round_up

_SCALARS: Final = {
    "ptr": PTR,
    "void": VOID,
    "float": FLOAT,
    "double": DOUBLE,
    "x86_fp80": LONG_DOUBLE,
}
# These may lie in memory, as members of unions in headers do, but nothing computes with them.
_STORAGE_ONLY: Final = {
    "half": (2, "_Float16"),
    "bfloat": (2, "__bf16"),
    "fp128": (16, "__float128"),
}
_SEQUENCE = re.compile(r"[\[<](\d+) x (.*)[\]>]")


class Layout:
    """A struct has `fields` at `offsets`; an array or a vector has an `element`."""

    __slots__ = ("align", "element", "fields", "name", "offsets", "size", "type")

    def __init__(self, name: str, size: int, align: int, type_: Type | None = None) -> None:
        self.name = name
        self.size = size
        self.align = align
        self.type = type_
        self.element: Layout | None = None
        self.fields: list[Layout] = []
        self.offsets: list[int] = []

    @property
    def value_type(self) -> Type:
        if self.type is None:
            raise Unsupported(f"a value of type {self.name}")
        return self.type


class Layouts(dict[str, Layout]):
    """The layout of each type of one file, by its text. `named` holds its struct definitions."""

    def __init__(self) -> None:
        super().__init__()
        self.named: dict[str, str] = {}

    def __missing__(self, text: str) -> Layout:
        pending = [text]
        opened = set()
        while pending:
            definition = self.named.get(pending[-1], pending[-1])
            parts = _parts_of(definition)
            if missing := [part for part in dict.fromkeys(parts) if part not in self]:
                if pending[-1] in opened:
                    raise Unsupported(f"the type {text}, which contains itself")
                opened.add(pending[-1])
                pending += missing
            else:
                self[pending.pop()] = _lay_out(definition, [self[part] for part in parts])
        return self[text]


def _parts_of(text: str) -> list[str]:
    if sequence := _SEQUENCE.fullmatch(text):
        return [sequence[2]]
    if text.startswith("<{"):
        text = text[1:-1]
    return split_operands(text[2:-2]) if text[0] == "{" else []


def _lay_out(text: str, parts: list[Layout]) -> Layout:
    if sequence := _SEQUENCE.fullmatch(text):
        return _sequence(text, parts[0], int(sequence[1]))
    if text[0] in "<{" or text == "opaque":
        return _struct(text, parts, packed=text[0] == "<")
    if text in _STORAGE_ONLY:
        size, name = _STORAGE_ONLY[text]
        return Layout(name, size, size)
    if re.fullmatch(r"i\d+", text):
        bits = int(text[1:])
        if bits > 128:
            return Layout(f"_BitInt({bits})", round_up(bits, 128) // 8, 16)
        type_ = types.integer(bits)
    elif text in _SCALARS:
        type_ = _SCALARS[text]
    else:
        raise Unsupported(f"the type {text}")
    return Layout(text, type_.size, type_.align, type_)


def _sequence(text: str, element: Layout, count: int) -> Layout:
    if text[0] == "[":
        layout = Layout(text, element.size * count, element.align)
    else:
        size = 1 << (element.size * count - 1).bit_length()
        layout = Layout(text, size, size, element.type and types.vector(element.type, count))
    layout.element = element
    return layout


def _struct(text: str, fields: list[Layout], packed: bool) -> Layout:
    layout = Layout(text, 0, 1)
    layout.fields = fields
    for field in fields:
        align = 1 if packed else field.align
        layout.offsets.append(round_up(layout.size, align))
        layout.size = layout.offsets[-1] + field.size
        layout.align = max(layout.align, align)
    layout.size = round_up(layout.size, layout.align)
    return layout


ZEROS: Final = frozenset(("0", "null", "false", "undef", "poison", "zeroinitializer"))


def literal_bits(type_name: str, text: str) -> int:
    """The bits of a scalar constant. What LLVM leaves undefined is 0."""
    if text in ZEROS:
        return 0
    if type_name not in ("float", "double") and text[:2] != "0x":
        return 1 if text == "true" else int(text)
    if text[:3] == "0xL":  # the low half is printed first
        return int(text[19:] + text[3:19], 16)
    if text[:3] in ("0xK", "0xH", "0xR"):
        return int(text[3:], 16)
    # A float is printed as the double of the same value.
    hexadecimal = text[:2] == "0x"
    bits = int(text, 16) if hexadecimal else int.from_bytes(struct.pack(">d", float(text)))
    if type_name == "double":
        return bits
    if bits >> 52 & 0x7FF == 0x7FF:  # by hand, since the processor would quieten a NaN
        return bits >> 63 << 31 | 0xFF << 23 | bits >> 29 & 0x7FFFFF
    return int.from_bytes(struct.pack(">f", *struct.unpack(">d", bits.to_bytes(8))))
