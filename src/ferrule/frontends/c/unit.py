"""An index of one file's LLVM IR. Bodies, initialisers and locations stay text until asked for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final, NamedTuple

from ferrule import abi
from ferrule.errors import CompileError, Diagnostic
from ferrule.frontends.c.layout import Layouts
from ferrule.frontends.c.syntax import MISREAD, Unsupported, unescape
from ferrule.ir.module import Symbol
from ferrule.ir.values import Location, Value

_LINKAGES: Final = {
    "private": "private",
    "internal": "private",
    "weak": "weak",
    "weak_odr": "weak",
    "linkonce": "weak",
    "linkonce_odr": "weak",
    "extern_weak": "weak",
    "common": "common",
    "available_externally": "inline",
}
_FUNCTION = re.compile(r'(.*?) (@"[^"]*"|@[^(]+)\(([^#]*)\)[a-z_ ]*(?:#(\d+))?')
_VARIABLE = re.compile(r'(@"[^"]*"|@\S+) = (.*?)\b(global|constant|alias|ifunc) ')
_PLAIN_NAME = re.compile(r"@[^\s,()\[\]{}<>]+")
_PLACE = re.compile(
    r"!\d+ = (?:distinct )?!DILocation\(line: (\d+)(?:, column: (\d+))?, scope: !(\d+)"
)
_FIELD = re.compile(r'(\w+): (?:"([^"]*)"|!?(\d+))')


class Entity(NamedTuple):
    """A function or a variable as one file declares it.

    `kind` is "function", "global", "constant", "alias" or "ifunc". `linkage` is a Symbol's, or
    "inline" for a body that only stands in for a definition elsewhere.
    """

    unit: Unit
    spelling: str
    name: str
    kind: str
    linkage: str
    is_defined: bool
    prefix: str  # the keywords before it; for a function they end with the result's type
    text: str  # a function's parameters, or a variable's type and all that follows
    attributes: str = ""  # the number of a function's group
    body: str = ""
    scope: int = -1  # the number of a function's debugging record


class Unit:
    """`entities` and `symbols` are keyed by the name as LLVM spells it, with its "@"."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.layouts = Layouts()
        self.entities: dict[str, Entity] = {}
        self.symbols: dict[str, Symbol] = {}
        self.constants: dict[str, Value] = {}
        self.assembly: list[str] = []
        self._labels: dict[str, dict[str, int]] = {}
        self._scopes: dict[int, Location] = {}
        self._locations: dict[str, Location | None] = {}
        with self.reading():
            self._split(text)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Report as this file's whatever goes wrong with text that has no place of its own."""
        try:
            yield
        except Unsupported as unsupported:
            raise self.error(f"Ferrule cannot compile {unsupported}") from None
        except MISREAD as error:
            raise self.error("Ferrule cannot read what clang made of this file") from error

    def _split(self, text: str) -> None:
        text, _, metadata = text.partition("\n!0 = ")
        self._metadata = ("!0 = " + metadata).split("\n")
        text, _, groups = text.partition("\nattributes #")
        self.attributes = {"": ""} | dict(re.findall(r"(\d+) = \{(.* )\}$", groups, re.MULTILINE))
        declarations, *definitions = text.split("\ndefine ")
        self._index(declarations)
        for definition in definitions:
            function, _, declarations = definition.partition("\n}\n")
            header, _, body = function.partition("\n")
            self._add_function(header, body)
            if "\ndeclare " in declarations:
                self._index(declarations)

    def _index(self, text: str) -> None:
        for line in text.split("\n"):
            if line.startswith("declare "):
                self._add_function(line[8:], "")
            elif line.startswith("%"):
                name, _, definition = line.partition(" = type ")
                self.layouts.named[name] = definition
            elif line.startswith("module asm "):
                self.assembly.append(os.fsdecode(unescape(line[12:-1])))
            elif variable := _VARIABLE.match(line):
                spelling, prefix, kind = variable.groups()
                is_defined = not prefix.startswith("extern")
                self._add(spelling, kind, is_defined, prefix, line[variable.end() :])

    def _add_function(self, header: str, body: str) -> None:
        scope = re.search(r"!dbg !(\d+) ", header)
        parts = _FUNCTION.match(header, scope.end() if scope and not body else 0)
        assert parts, header
        prefix, spelling, params, group = parts.groups("")
        details = (group, body, int(scope[1]) if scope else -1)
        self._add(spelling, "function", bool(body), prefix, params, details)

    def _add(
        self,
        spelling: str,
        kind: str,
        is_defined: bool,
        prefix: str,
        text: str,
        details: tuple[str, str, int] = ("", "", -1),
    ) -> None:
        name = spelling[1:]
        if name[0] == '"':
            # A leading \01 marks a name given with asm("...").
            name = os.fsdecode(unescape(name[1:-1])).removeprefix("\x01")
            if not _PLAIN_NAME.fullmatch(spelling) or name.startswith(abi.RUNTIME_PREFIX):
                raise self.error(f"'{name}' cannot be the name of a symbol")
        linkage = _LINKAGES.get(prefix.partition(" ")[0], "public")
        self.entities[spelling] = Entity(
            self, spelling, name, kind, linkage, is_defined, prefix, text, *details
        )

    def error(self, message: str, loc: Location | None = None) -> CompileError:
        loc = loc or Location(self.path, 1, 1, "")
        return CompileError(Diagnostic(loc.file, loc.line, loc.column, message))

    def label_number(self, function: str, label: str) -> int:
        """The small integer that stands for the address of a label."""
        numbers = self._labels.setdefault(function, {})
        return numbers.setdefault(label, len(numbers) + 1)

    def location(self, attachments: str) -> Location | None:
        """Where an instruction is, given what follows its first ", !"."""
        try:
            return self._locations[attachments]
        except KeyError:
            pass
        found = None
        if attachments.startswith("dbg !"):
            place = _PLACE.match(self._metadata[int(attachments[5:].partition(",")[0])])
            if place and place[1] != "0":
                scope = self.scope(int(place[3]))
                found = Location(scope.file, int(place[1]), int(place[2] or 1), scope.function)
        self._locations[attachments] = found
        return found

    def scope(self, number: int) -> Location:
        """Where a function starts, or a part of one that lies in another file."""
        if number not in self._scopes:
            fields = function = self._fields(number)
            seen = set()
            while "name" not in function and "scope" in function and function["scope"] not in seen:
                seen.add(function["scope"])
                function = self._fields(int(function["scope"]))
            file = self._fields(int(fields["file"]))["filename"]
            line = int(function.get("line", 1))
            self._scopes[number] = Location(file, line, 1, function.get("name", ""))
        return self._scopes[number]

    def _fields(self, number: int) -> dict[str, str]:
        return {
            key: digits or os.fsdecode(unescape(text))
            for key, text, digits in _FIELD.findall(self._metadata[number])
        }
