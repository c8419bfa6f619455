"""Objects: a compiled module's code and data, each symbol on its own so that it can be dropped.

An object is a view of its stored form, and decodes a symbol only when the linker asks for it.
Linking against a large runtime therefore costs only what is used.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Final, NamedTuple

from ferrule import abi
from ferrule.link.container import Format, unpack_texts

if TYPE_CHECKING:
    from ferrule.ir.module import Module
    from ferrule.x64.code import MachineCode

# Raise the revision when the layout below, or what compiled code expects of the runtime, changes.
_REVISION: Final = 3
_ABI: Final = sorted((name, value) for name, value in vars(abi).items() if name.isupper())
FORMAT: Final = Format("object", zlib.crc32(repr((_REVISION, _ABI)).encode()))

# Kinds of entry. The first three are definitions.
FUNCTION: Final = 0
CONSTANT: Final = 1
VARIABLE: Final = 2
ALIAS: Final = 3  # its `size` is the index of its target
UNDEFINED: Final = 4
FOREIGN: Final = 5
TEXT: Final = 6  # no symbol, but the name of a shape or a file

LINKAGES: Final = ("public", "common", "weak", "private")  # of two definitions, the earlier wins

# A *use* is an entry's index times USES, plus how it is used: a kind of `x64.code.Relocation`, or
# "pointer" for eight bytes of a global's contents.
USES: Final = 8
CALL: Final = 0
ADDRESS: Final = 1
GOT: Final = 2
SLOT: Final = 3
SIGNATURE: Final = 4
POINTER: Final = 5
USE_KINDS: Final = ("call", "address", "got", "slot", "signature", "pointer")

# kind, linkage, effects, is_managed, alignment, shape's index or -1, size, captured, returned
ROW: Final = struct.Struct("<BBB?IiQqq")
FREES: Final = 1
WRITES: Final = 2
NO_SHAPE: Final = -1


class Body(NamedTuple):
    """A definition's stored parts. The arrays hold int32, but `addends` int64."""

    content: memoryview
    offsets: memoryview  # with the next two, the relocations
    uses: memoryview
    addends: memoryview
    notes: memoryview  # see `tables`
    depths: memoryview  # pairs of offset and depth
    lines: memoryview  # triples of offset, file's index and line


_BODY_TYPES: Final = ("B", "i", "i", "q", "B", "i", "i")


class Entry:
    """One row of an object's table."""

    __slots__ = (
        "align",
        "captured",
        "effects",
        "index",
        "is_managed",
        "kind",
        "linkage",
        "name",
        "owner",
        "returned",
        "shape",
        "size",
    )

    def __init__(self, owner: Object, index: int, row: tuple[int, ...]) -> None:
        self.owner = owner
        self.index = index
        self.name = owner.names[index]
        self.kind, linkage, self.effects, self.is_managed, self.align, shape, self.size = row[:7]
        self.captured, self.returned = row[7:]
        self.linkage = LINKAGES[linkage]
        self.shape = None if shape == NO_SHAPE else owner.names[shape]

    @property
    def body(self) -> Body:
        return self.owner.body(self.index)

    @property
    def definition(self) -> Entry:
        """Itself, unless it is an alias."""
        return self.owner.entry(self.size) if self.kind == ALIAS else self


class Object:
    """`name` is what errors call it. Its table has exports, other definitions, then the rest."""

    def __init__(self, data: bytes, name: str = "") -> None:
        self.name = name
        self._data = data
        self._sections = FORMAT.unpack(data, name)
        counts, names, self._rows, bounds, self._bodies, *rest = self._sections
        # `source` is whatever its maker needs in order to compile it again, and may be empty.
        constructors, destructors, self.source = rest
        self.names = unpack_texts(names)
        export_count, self._definition_count = counts.cast("i")
        self.exports = dict(zip(self.names, range(export_count), strict=False))
        # Each is a priority and an entry's index.
        self.constructors: list[tuple[int, int]] = list(struct.iter_unpack("<ii", constructors))
        self.destructors: list[tuple[int, int]] = list(struct.iter_unpack("<ii", destructors))
        self._bounds = bounds.cast("q")
        self._entries: dict[int, Entry] = {}
        self._decoded: dict[int, Body] = {}

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "") -> Object:
        return cls(data, name)

    def to_bytes(self) -> bytes:
        return self._data

    def with_source(self, source: bytes) -> Object:
        return Object(FORMAT.pack([*self._sections[:-1], source]), self.name)

    def __reduce__(self) -> tuple[type[Object], tuple[bytes, str]]:
        return Object, (self._data, self.name)

    def __repr__(self) -> str:
        return f"<Object {self.name!r}, {len(self.exports)} exports>"

    def entry(self, index: int) -> Entry:
        found = self._entries.get(index)
        if found is None:
            made = Entry(self, index, ROW.unpack_from(self._rows, index * ROW.size))
            found = self._entries.setdefault(index, made)
        return found

    def body(self, index: int) -> Body:
        found = self._decoded.get(index)
        if found is None:
            bounds = self._bounds[index * len(_BODY_TYPES) :]
            parts = (
                self._bodies[bounds[part] : bounds[part + 1]].cast(type_)  # type: ignore[call-overload]
                for part, type_ in enumerate(_BODY_TYPES)
            )
            found = self._decoded[index] = Body(*parts)
        return found

    @property
    def definitions(self) -> list[Entry]:
        """Functions, globals and aliases, whether exported or not."""
        return [self.entry(index) for index in range(self._definition_count)]

    @property
    def references(self) -> list[Entry]:
        """The symbols that another object must, or if weak may, define."""
        rest = map(self.entry, range(self._definition_count, len(self.names)))
        return [entry for entry in rest if entry.kind == UNDEFINED]


def make_object(module: Module, codes: Sequence[MachineCode], name: str = "") -> Object:
    """The object of a compiled module. Code that has no symbol there is public, with no shape."""
    from ferrule.link.encoding import encode_object  # linking alone needs none of the IR

    return Object(encode_object(module, codes), name)
