"""C's types, read from clang's debugging metadata into the rows of a library's interface.

docs/python.md describes the rows. Typedefs and qualifiers are looked through, except that a pointer
says whether its target is const. A struct that several files see is one row.
"""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, Final

from ferrule.frontends.c import clang
from ferrule.frontends.c.syntax import unescape

Row = list[Any]
Record = dict[str, str]

_FIELD: Final = re.compile(r'(\w+): (?:"([^"]*)"|(?:i64 )?([^,)]*))')
_AGGREGATES: Final = {"DW_TAG_structure_type": "struct", "DW_TAG_union_type": "union"}
_ENUM: Final = "DW_TAG_enumeration_type"
_TYPEDEF: Final = "DW_TAG_typedef"
_TRANSPARENT: Final = frozenset(
    f"DW_TAG_{tag}"
    for tag in ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")
)
_BASIC_KINDS: Final = {"boolean": "bool", "float": "float", "complex_float": "complex"}


class Metadata:
    """One file's nodes, by their spelling, such as "!12"."""

    def __init__(self, llvm: str) -> None:
        self._texts = dict(
            re.findall(r"^(!\d+) = (?:distinct )?(!(?!DILoc).*)", llvm, re.MULTILINE)
        )
        self._records: dict[str, Record] = {"null": {}}
        units = (node for node, text in self._texts.items() if text.startswith("!DICompileUnit("))
        self.unit = self[next(units, "null")]

    def __getitem__(self, node: str) -> Record:
        if node not in self._records:
            self._records[node] = {
                key: word or os.fsdecode(unescape(text))
                for key, text, word in _FIELD.findall(self._texts[node])
            }
        return self._records[node]

    def items(self, record: Record, key: str) -> list[str]:
        listed = self._texts[record[key]][2:-1] if key in record else ""
        return listed.split(", ") if listed else []

    def is_users(self, record: Record) -> bool:
        file = self[record.get("file", "null")].get("filename")
        return file is not None and not file.startswith(clang.home())

    def stripped(self, node: str) -> tuple[str, bool]:
        """The type beneath typedefs and qualifiers, and whether it is const."""
        is_const = False
        while (record := self[node]).get("tag") in _TRANSPARENT or (
            record.get("tag") == _ENUM and "baseType" in record
        ):
            is_const |= record["tag"] == "DW_TAG_const_type"
            node = record.get("baseType", "null")
        return node, is_const


class TypeTable:
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.names: dict[str, int] = {}  # typedefs, and tags with their keywords
        self._indices: dict[object, int] = {}
        self._unfilled: list[tuple[Metadata, Record, Row]] = []
        self._typedefs: dict[tuple[Metadata, str], str] = {}  # of structs that have no tag

    def add_names(self, metadata: Metadata) -> Iterator[tuple[str, int]]:
        """Add the user's types and the system's integer typedefs. Gives the user's enumerators."""
        listed = [*metadata.items(metadata.unit, "retainedTypes")]
        listed += metadata.items(metadata.unit, "enums")
        nodes = [node for node in listed if "scope" not in metadata[node]]
        for node in nodes:
            if metadata[node].get("tag") == _TYPEDEF:
                target = metadata.stripped(node)[0]
                self._typedefs.setdefault((metadata, target), metadata[node]["name"])
        for node in nodes:
            record = metadata[node]
            tag, name = record.get("tag", ""), record.get("name", "")
            if not metadata.is_users(record):
                is_number = "encoding" in metadata[metadata.stripped(node)[0]]
                if tag == _TYPEDEF and is_number and not name.startswith("_"):
                    self.names.setdefault(name, self.add(metadata, node))
            elif tag in _AGGREGATES:
                self.add(metadata, node)
            elif tag == _TYPEDEF:
                self.names.setdefault(name, self.add(metadata, node))
            elif tag == _ENUM:
                if name:
                    self.names.setdefault(f"enum {name}", self.add(metadata, node))
                for element in metadata.items(record, "elements"):
                    yield metadata[element]["name"], int(metadata[element]["value"])

    def add(self, metadata: Metadata, node: str) -> int:
        """The index of a type's row. Fields wait for `finish`, so types may contain themselves."""
        node = metadata.stripped(node)[0]
        record = metadata[node]
        tag, size = record.get("tag"), int(record.get("size", 0)) // 8
        if not record:
            return self.intern("void")
        if "encoding" in record:
            encoding = record["encoding"].removeprefix("DW_ATE_")
            kind = _BASIC_KINDS.get(encoding, "unsigned" if "unsigned" in encoding else "signed")
            return self.intern(kind, record["name"], size)
        if "types" in record:
            result, *params = metadata.items(record, "types") or ["null"]
            is_variadic = params[-1:] == ["null"]
            fixed = tuple(self.add(metadata, param) for param in params if param != "null")
            return self.intern("function", self.add(metadata, result), fixed, is_variadic)
        if tag == "DW_TAG_pointer_type":
            target, is_const = metadata.stripped(record["baseType"])
            return self.intern("pointer", self.add(metadata, target), is_const)
        if tag == "DW_TAG_array_type":
            index = self.add(metadata, record["baseType"])
            for dimension in reversed(metadata.items(record, "elements")):
                count = metadata[dimension].get("count", "")
                index = self.intern("array", index, int(count) if count.isdigit() else None)
            return index
        return self._aggregate(metadata, node, record, size)

    def intern(self, *row: object) -> int:
        return self._index(row, list(row))

    def _index(self, key: object, row: Row) -> int:
        index = self._indices.setdefault(key, len(self.rows))
        if index == len(self.rows):
            self.rows.append(row)
        return index

    def _aggregate(self, metadata: Metadata, node: str, record: Record, size: int) -> int:
        kind = _AGGREGATES.get(record["tag"], "struct")
        name = f"{kind} {record['name']}" if "name" in record else None
        name = name or self._typedefs.get((metadata, node))
        if "DIFlagFwdDecl" in record.get("flags", ""):
            return self.intern(kind, name, None, ())
        file = os.path.basename(metadata[record.get("file", "null")].get("filename", ""))
        row: Row = [kind, name or f"{kind} #{len(self.rows)}", size, []]
        index = self._index((name, file, record.get("line")) if name else (metadata, node), row)
        if self.rows[index] is row:
            self._unfilled.append((metadata, record, row))
        return index

    def finish(self) -> None:
        while self._unfilled:
            metadata, record, row = self._unfilled.pop()
            for member in map(metadata.__getitem__, metadata.items(record, "elements")):
                if member.get("tag") == "DW_TAG_member":
                    bits = int(member["size"]) if "BitField" in member.get("flags", "") else 0
                    type_ = self.add(metadata, member["baseType"])
                    row[3].append(
                        [member.get("name", ""), type_, int(member.get("offset", 0)), bits]
                    )
        aggregates = [
            (at, row) for at, row in enumerate(self.rows) if row[0] in ("struct", "union")
        ]
        complete = {row[1]: row for _, row in aggregates if row[2] is not None}
        counts = Counter(row[1] for _, row in aggregates if row[2] is not None)
        for index, row in aggregates:
            # What one file only declares, another may define.
            if row[2] is None and counts[row[1]] == 1:
                self.rows[index] = complete[row[1]]
            self.names.setdefault(row[1], index)
