"""How names, strings, types and constants are written in the text form."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from fractions import Fraction
from typing import Final

from ferrule.ir import floats, ops, types
from ferrule.ir.module import Module
from ferrule.ir.types import FLOAT, I1, PTR, Signature, Type
from ferrule.ir.values import Value, signed

_PLAIN_NAME: Final = re.compile(r"[\w.-]+", re.ASCII)
_NEEDS_ESCAPE: Final = re.compile(rb'[^ -~]|["\\]')
_LONGEST_INLINE_TYPE: Final = 60


def quoted(data: bytes) -> str:
    return '"' + _NEEDS_ESCAPE.sub(lambda found: b"\\%02x" % found[0][0], data).decode() + '"'


def named(sigil: str, name: str) -> str:
    return sigil + (name if _PLAIN_NAME.fullmatch(name) else quoted(name.encode(errors="replace")))


class Speller:
    """Writes types inline, but names those that are long or recursive, so text stays linear."""

    def __init__(self, module: Module) -> None:
        self._taken = {*module.symbols, *module.aliases, *module.types, *module.constants}
        self._source_names = {type_: name for name, type_ in reversed(module.types.items())}
        self._constant_names = {value: name for name, value in reversed(module.constants.items())}
        self._texts: dict[Type, str] = {PTR: "ptr"}
        self.invented: list[tuple[str, Type]] = []  # each needs a definition

    def type(self, type_: Type) -> str:
        texts = self._texts
        pending = [type_]
        while type_ not in texts:
            top = pending.pop()
            if top in texts:
                continue
            if top.cycle and not _is_written_through(top):
                texts[top] = self._name(top)
            elif missing := [member for member in top.members if member not in texts]:
                pending += [top, *reversed(missing)]
            else:
                text = self.expanded(top)
                texts[top] = text if len(text) <= _LONGEST_INLINE_TYPE else self._name(top)
        return texts[type_]

    def types(self, listed: Iterable[Type]) -> str:
        return " ".join(map(self.type, listed))

    def expanded(self, type_: Type) -> str:
        """The type's outermost constructor, written out."""
        if isinstance(type_, Signature):
            params = [self.type(param) for param in type_.params]
            if type_.kind == "variadic":
                params[-1] = "..."
            return f"({' '.join(params)}) -> ({self.types(type_.results)})"
        if type_.kind == "int":
            return f"i{type_.count}"
        if type_.kind not in types.AGGREGATES and not type_.members:
            return type_.kind
        length = f" {type_.count}" if type_.kind in ("array", "vector") else ""
        return f"{type_.kind}<{self.types(type_.members)}{length}>"

    def _name(self, type_: Type) -> str:
        name = self._source_names.get(type_)
        if name is None:
            name = f"T{len(self.invented)}"
            while name in self._taken:
                name += "_"
            self.invented.append((name, type_))
        return named("@", name)

    def constant(self, value: Value) -> str:
        """A constant or a symbol, where the context gives its type."""
        if value.op is ops.SYMBOL:
            name = named("@", value.aux.name)
            return name if value.type is value.aux.value.type else self.typed(value.type, name)
        if isinstance(value.aux, tuple) and value in self._constant_names:
            return named("@", self._constant_names[value])
        return self.literal(value)

    def typed(self, type_: Type, text: str) -> str:
        return f"<{self.type(type_)}> {text}"

    def literal(self, value: Value) -> str:
        type_ = value.type
        if isinstance(value.aux, tuple):
            return "{" + " ".join(map(self.constant, value.aux)) + "}"
        if type_.kind == "int":
            return str(value.aux if type_ is I1 else signed(value))
        if type_.kind in types.FLOATS:
            return _float_literal(type_, value.aux)
        return hex(value.aux) if value.aux else "NULL"


def _is_written_through(type_: Type) -> bool:
    """Whether a type on a cycle can stay inline, because its member has a name."""
    return type_.kind in types.INDIRECT and type_.members[0].kind not in types.INDIRECT


def _float_literal(type_: Type, bits: int) -> str:
    suffix = type_.kind[0]
    if type_.kind != "longdouble":
        number = float(floats.exact_value(type_, bits))
        if math.isinf(number):
            return f"{number:+}{suffix}"
        if math.isfinite(number):
            text = _shortest_float(number, bits) if type_ is FLOAT and number else repr(number)
            return (text if "." in text else text.replace("e", ".0e")) + suffix
    return f"bits{suffix}({bits:#x})"


def _shortest_float(number: float, bits: int) -> str:
    candidates = (repr(float(f"{number:.{digits}g}")) for digits in range(1, 18))
    return next(text for text in candidates if floats.nearest_bits(FLOAT, Fraction(text)) == bits)
