"""What a C library offers to Python: its functions' and globals' types, and its constants.

clang answers every question. Each file is compiled once more with *probes* after it, one line for
each macro and each name, and the lines that clang refuses are dropped: those macros are not
constants, and those names are not declared there.
"""

from __future__ import annotations

import ctypes
import os
import re
import struct
import subprocess
from collections.abc import Collection, Sequence
from typing import Any, Final, NamedTuple

from ferrule.frontends.c import clang
from ferrule.frontends.c.debug_types import Metadata, Row, TypeTable
from ferrule.frontends.c.program import merge
from ferrule.frontends.c.syntax import split_operands
from ferrule.frontends.c.unit import Entity, Unit
from ferrule.ir.module import Global

_PROBES: Final = "ferrule probes"
_MACRO: Final = "__ferrule_macro_"
_NAME: Final = "__ferrule_name_"
_DIRECTIVE: Final = re.compile(
    r'^#(?: \d+ "((?:\\.|[^"\\])*)".*|(?:define|undef) (\w+)(.*)'
    r'|include(?:_next)? ["<]([^">]*).*)$',
    re.MULTILINE,
)
_NOT_FILES: Final = ("<built-in>", "<command line>")
_LITERAL: Final = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_WORD: Final = re.compile(r"[A-Za-z_]\w*")
_BODY: Final = re.compile(r"\{\nentry:\n.*?\n\}\n", re.DOTALL)
_SIXTEEN_BYTES: Final = re.compile(r"i128|x86_fp80|fp128|<(?!2 x float|1 x)")


class Source(NamedTuple):
    """A file, or `text` under the name `path`."""

    path: str
    text: str | None = None


class Survey(NamedTuple):
    """What the preprocessor saw of one source."""

    source: Source
    files: set[str]  # those that it read, apart from clang's own
    includes: set[str]  # as they were spelled
    macros: list[str]  # the user's, where they may be constants
    words: set[str]


def survey(source: Source, flags: Sequence[str]) -> Survey:
    text = _clang(source, [*flags, "-E", "-dD", "-dI"], "")
    files, includes = set(), set()
    bodies: dict[str, str] = {}
    own: dict[str, None] = {}
    given = {flag[2:].partition("=")[0] for flag in flags if flag.startswith("-D")}
    is_users = False
    for marked, name, body, included in _DIRECTIVE.findall(text):
        if marked:
            file = os.fsdecode(os.fsencode(marked).decode("unicode_escape").encode("latin-1"))
            is_users = not file.startswith((*_NOT_FILES, clang.home()))
            if is_users and os.path.isfile(file):
                files.add(file)
        elif included:
            includes.add(included)
        else:
            own.pop(name, None)
            bodies[name] = _LITERAL.sub("0", body)
            if (is_users or name in given) and body.startswith(" ") and body.strip():
                own[name] = None
    unsafe = _statement_like(bodies)
    macros = [name for name in own if name not in unsafe]
    return Survey(source, files, includes, macros, set(_WORD.findall(text)))


def _statement_like(bodies: dict[str, str]) -> set[str]:
    """The macros whose errors would run on past their own line."""
    users: dict[str, list[str]] = {}
    pending = []
    for name, body in bodies.items():
        if re.search(r"""[{};"']|_Pragma""", body) or any(
            body.count(opening) != body.count(closing) for opening, closing in ("()", "[]")
        ):
            pending.append(name)
        for word in _WORD.findall(body):
            users.setdefault(word, []).append(name)
    found = set(pending)
    while pending:
        more = set(users.pop(pending.pop(), ())) - found
        found |= more
        pending += more
    return found


def probe(surveyed: Survey, flags: Sequence[str], names: Collection[str]) -> str:
    """The source's IR, with the probes that clang accepts."""
    lines = [f"const __auto_type {_MACRO}{name} = ({name});" for name in surveyed.macros]
    for name in sorted(surveyed.words.intersection(names)):
        lines += [f"#undef {name}", f"__typeof__({name}) *{_NAME}{name} = &{name};"]
    options = [*flags, "-S", "-emit-llvm", "-o", "-", "-fno-discard-value-names", "-ferror-limit=0"]
    options += ["-g", "-fno-eliminate-unused-debug-types", "-fdebug-compilation-dir=."]
    while True:
        try:
            return _clang(surveyed.source, options, "\n".join([f'#line 1 "{_PROBES}"', *lines, ""]))
        except clang.ClangError as error:
            refused = {each.line for each in error.diagnostics if each.file == _PROBES}
            kept = [line for number, line in enumerate(lines, 1) if number not in refused]
            if len(kept) == len(lines):
                raise
            lines = kept


def _clang(source: Source, flags: Sequence[str], after: str) -> str:
    included = ["-include", source.path] if source.text is None else []
    text = "" if source.text is None else f'#line 1 "{source.path}"\n{source.text}\n\n'
    command = [*clang.command(flags), "-w", *included, "-x", "c", "-"]
    done = subprocess.run(command, input=(text + after).encode(), capture_output=True)
    if done.returncode:
        raise clang.ClangError(source.path, os.fsdecode(done.stderr).rstrip())
    return os.fsdecode(done.stdout)


class Interface:
    """Gathers the answers. Of two files that know a name, the one that defines it is believed."""

    def __init__(self) -> None:
        self.types = TypeTable()
        self.functions: dict[str, dict[str, Any]] = {}
        self.globals: dict[str, int] = {}
        self.constants: dict[str, Row] = {}

    def add(self, source: Source, llvm: str) -> None:
        # A macro may name a function, whose body is of no interest here.
        unit = Unit(source.path, _BODY.sub("{\nentry:\n  unreachable\n}\n", llvm))
        metadata = Metadata(llvm)
        for name, value in self.types.add_names(metadata):
            self.constants.setdefault(name, ["integer", value])
        probes = {}
        for expression in metadata.items(metadata.unit, "globals"):
            variable = metadata[metadata[expression]["var"]]
            if variable.get("name", "").startswith((_MACRO, _NAME)):
                probes[variable["name"]] = variable["type"]
        macros = {name for name in probes if name.startswith(_MACRO)}
        for name in sorted(probes.keys() - macros):
            entity = unit.entities.get("@" + name.removeprefix(_NAME))
            if entity and entity.linkage != "private":
                self._add_name(entity, metadata, metadata[probes[name]]["baseType"])
        values = merge([unit], macros).symbols if macros else {}
        for name in sorted(macros):
            variable_ = values[name]
            assert isinstance(variable_, Global)
            if constant := self._constant(variable_, self.types.add(metadata, probes[name])):
                self.constants.setdefault(name.removeprefix(_MACRO), constant)

    def _add_name(self, entity: Entity, metadata: Metadata, node: str) -> None:
        name = entity.name
        if not entity.is_defined and (name in self.functions or name in self.globals):
            return
        if entity.scope >= 0:  # an old-style definition has a prototype only here
            node = metadata[f"!{entity.scope}"].get("type", node)
        index = self.types.add(metadata, node)
        if self.types.rows[index][0] != "function":
            self.globals[name] = index
            return
        # Pair C's parameters with LLVM's, to learn their names and which of them pass in memory.
        passed = split_operands(entity.text) if entity.kind == "function" else []
        at = int(bool(passed) and " sret(" in passed[0])
        in_memory, names = [-1] * at, []
        for position, param in enumerate(self.types.rows[index][2]):
            text = passed[at] if at < len(passed) else ""
            named = re.search(r" %([A-Za-z_]\w*)[.\w]*$", text)
            names.append(named[1] if named else "")
            row = self.types.rows[param]
            size = (row[2] or 0) if row[0] not in ("pointer", "array") else 8
            if " byval(" in text and size:
                in_memory.append(position)
                at += 1
            else:
                at += min(size, 1) if _SIXTEEN_BYTES.match(text) else -(-size // 8)
        self.functions[name] = {"type": index, "names": names, "in_memory": in_memory}

    def _constant(self, variable: Global, type_index: int) -> Row | None:
        kind, *details = self.types.rows[type_index]
        data = (variable.data or b"").ljust(variable.size, b"\0")
        if variable.pointers:
            _, target, addend = variable.pointers[0]
            if kind != "pointer" or addend:
                return None
            if not isinstance(target, Global):
                return ["function", target.name]
            is_text = target.read_only and self.types.rows[details[0]][1:] == ["char", 1]
            content = (target.data or b"").ljust(target.size, b"\0")[:-1]
            return ["string", content.decode(errors="surrogateescape")] if is_text else None
        number = int.from_bytes(data, "little", signed=kind == "signed")
        if kind == "pointer":
            return ["address", number, type_index]
        if kind == "float" and variable.size == 16:
            return ["float", ctypes.c_longdouble.from_buffer_copy(data).value.hex()]
        if kind == "float" and len(data) >= 4:
            return ["float", struct.unpack("<f" if len(data) == 4 else "<d", data)[0].hex()]
        return ["integer", number] if kind in ("signed", "unsigned", "bool") else None

    def add_untyped(self, name: str, shape: str) -> None:
        """A function known only by its shape: integers are signed, and pointers are void."""
        intern = self.types.intern
        known = {
            "p": intern("pointer", intern("void"), False),
            "l": intern("signed", "long", 8),
            "i": intern("signed", "int", 4),
            "s": intern("signed", "short", 2),
            "b": intern("signed", "char", 1),
            "d": intern("float", "double", 8),
            "f": intern("float", "float", 4),
            "": intern("void"),
        }
        params, _, result = shape.partition(":")
        fixed = params.removesuffix("v")
        if result in known and known.keys() >= set(fixed):
            indices = tuple(known[letter] for letter in fixed)
            index = intern("function", known[result], indices, fixed != params)
            self.functions[name] = {"type": index, "names": [""] * len(fixed), "in_memory": []}

    def finish(self) -> dict[str, Any]:
        self.types.finish()
        return {
            "types": self.types.rows,
            "type_names": self.types.names,
            "functions": self.functions,
            "globals": self.globals,
            "constants": self.constants,
        }
