"""C's types as Python sees them, made on demand from the rows of a library's interface."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any, Final, NamedTuple

INTEGERS: Final = ("signed", "unsigned", "bool")
AGGREGATES: Final = ("struct", "union")


class Field(NamedTuple):
    type: CType
    offset: int  # in bits
    bits: int  # 0 unless it is a bit-field


class CType:
    """`size` is None if the type is incomplete. `target` is a pointer's, an array's or a result."""

    target: CType
    is_const: bool = False  # of a pointer's target
    length: int | None = None
    params: tuple[CType, ...] = ()
    is_variadic: bool = False

    def __init__(
        self,
        kind: str,
        name: str,
        size: int | None,
        members: Callable[[], list[tuple[str, Field]]] = list,
    ) -> None:
        self.kind = kind
        self.name = name
        self.size = size
        self._members = members

    @cached_property
    def members(self) -> list[tuple[str, Field]]:
        """In order. An unnamed struct or union has the name ""."""
        return self._members()

    @cached_property
    def fields(self) -> dict[str, Field]:
        found: dict[str, Field] = {}
        for name, field in self.members:
            inner = {name: field._replace(offset=0)} if name else field.type.fields
            found |= {n: f._replace(offset=field.offset + f.offset) for n, f in inner.items()}
        return found

    @cached_property
    def identity(self) -> str | None:
        """Pointers mix if their targets have the same, or one has none. Compared by address."""
        if self.kind == "void":
            return None
        if self.kind in INTEGERS:
            name = f"{self.size}-byte integer"
        elif self.kind == "pointer":
            name = f"{self.target.identity}*"
        elif self.kind == "array":
            name = f"{self.target.identity}[{self.length}]"
        elif self.kind == "function":
            parts = (
                "*" if t.kind == "pointer" else t.identity for t in (self.target, *self.params)
            )
            name = repr([*parts, self.is_variadic])
        else:
            name = self.name
        return sys.intern(name)

    @property
    def is_char(self) -> bool:
        """Plain char, whose arrays C takes for strings."""
        return self.name == "char"

    @property
    def is_byte(self) -> bool:
        return self.kind == "void" or (self.size == 1 and self.kind in ("signed", "unsigned"))

    def limits(self, bits: int = 0) -> tuple[int, int]:
        bits = 1 if self.kind == "bool" else bits or 8 * (self.size or 0)
        low = -(1 << bits - 1) if self.kind == "signed" else 0
        return low, low + (1 << bits) - 1

    def declaring(self, name: str = "", param_names: list[str] | None = None) -> str:
        """A declaration of `name`, as C spells it."""
        type_, const = self, ""
        while type_.kind in ("pointer", "array", "function"):
            if type_.kind == "pointer":
                name, const = f"*{const}{name}", "const " * type_.is_const
            else:
                name = f"({name})" if name.startswith("*") else name
                if type_.kind == "array":
                    name += f"[{'' if type_.length is None else type_.length}]"
                else:
                    names = param_names or [""] * len(type_.params)
                    params = list(map(CType.declaring, type_.params, names))
                    name += f"({', '.join(params + ['...'] * type_.is_variadic) or 'void'})"
                    param_names = None
            type_ = type_.target
        return f"{const}{type_.name} {name}".strip()

    def __repr__(self) -> str:
        return self.declaring()


def pointer_to(target: CType, is_const: bool = False) -> CType:
    made = CType("pointer", "", 8)
    made.target, made.is_const = target, is_const
    return made


def array_of(element: CType, length: int | None) -> CType:
    size = None if length is None or element.size is None else length * element.size
    made = CType("array", "", size)
    made.target, made.length = element, length
    return made


def function_of(result: CType, params: tuple[CType, ...], is_variadic: bool) -> CType:
    made = CType("function", "", None)
    made.target, made.params, made.is_variadic = result, params, is_variadic
    return made


def _built_in() -> dict[str, CType]:
    rows = [("signed", "char", 1), ("bool", "_Bool", 1), ("bool", "bool", 1)]
    rows += [("float", "float", 4), ("float", "double", 8), ("float", "long double", 16)]
    rows += [("unsigned", "size_t", 8), ("signed", "ssize_t", 8), ("signed", "ptrdiff_t", 8)]
    for kind, u in ("signed", ""), ("unsigned", "u"):
        rows += [(kind, f"{u}int{8 * size}_t", size) for size in (1, 2, 4, 8)]
        rows += [(kind, f"{u}intptr_t", 8), (kind, kind, 4), (kind, f"{kind} char", 1)]
        for name, size in ("short", 2), ("int", 4), ("long", 8), ("long long", 8), ("__int128", 16):
            rows += [(kind, f"{kind} {name}", size), ("signed", name, size)]
    return {row[1]: CType(*row) for row in rows} | {"void": CType("void", "void", None)}


BUILT_IN: Final = _built_in()
VOID: Final = BUILT_IN["void"]
CHAR: Final = BUILT_IN["char"]


class Types:
    def __init__(self, rows: list[list[Any]], names: dict[str, int]) -> None:
        self._rows = rows
        self.names = names
        self._made: dict[int | str, CType] = {}

    def __getitem__(self, index: int) -> CType:
        if index not in self._made:
            self._made[index] = self._make(*self._rows[index])
        return self._made[index]

    def _make(self, kind: str, *details: Any) -> CType:
        if kind == "void":
            return VOID
        if kind in ("pointer", "array"):
            target, detail = details
            return (pointer_to if kind == "pointer" else array_of)(self[target], detail)
        if kind == "function":
            result, params, is_variadic = details
            return function_of(self[result], tuple(self[param] for param in params), is_variadic)
        name, size, *rest = details
        rows = rest[0] if rest else ()
        return CType(kind, name, size, lambda: [(n, Field(self[t], *at)) for n, t, *at in rows])

    def parse(self, text: str) -> CType:
        """A type name such as "struct point", "char *[4]" or "int (*)(void *, int)"."""
        if text not in self._made:
            if len(self._made) > len(self._rows) + 1024:  # array lengths vary without end
                self._made.clear()
            self._made[text] = self._parse(text)
        return self._made[text]

    def _parse(self, text: str) -> CType:
        if function := re.fullmatch(r"([^(]*)\((?:\s*\*\s*\)\s*\()?([^()]*)\)\s*", text):
            words = [word.strip() for word in function[2].split(",")]
            params = tuple(self._parse(word) for word in words if word not in ("", "void", "..."))
            return pointer_to(function_of(self._parse(function[1]), params, "..." in words))
        parts = re.fullmatch(r"([\w\s]+)((?:\*[\w\s]*)*)((?:\[\s*\d*\s*\]\s*)*)", text)
        if not parts:
            raise TypeError(f"cannot read the type '{text}'")
        words = [word for word in parts[1].split() if word not in ("const", "volatile")]
        name = re.sub(r"(?:(?<=short)|(?<=long)) int$", "", " ".join(words))
        if name in self.names:
            type_ = self[self.names[name]]
        elif name in BUILT_IN:
            type_ = BUILT_IN[name]
        else:
            raise TypeError(f"the library has no type '{name}'")
        for qualifiers in (parts[1] + parts[2]).split("*")[:-1]:
            type_ = pointer_to(type_, "const" in qualifiers.split())
        for length in reversed(re.findall(r"\[\s*(\d*)", parts[3])):
            type_ = array_of(type_, int(length) if length else None)
        return type_
