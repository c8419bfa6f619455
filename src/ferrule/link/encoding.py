"""Turns a compiled module into the stored form that `objects` reads."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import Final

from ferrule.ir import common
from ferrule.ir.entries import shape_of
from ferrule.ir.module import Function, Global, Module, Summary, Symbol
from ferrule.link import objects
from ferrule.link.container import pack_texts
from ferrule.link.notes import encode_notes
from ferrule.x64.code import MachineCode

_USE_KINDS: Final = {kind: number for number, kind in enumerate(objects.USE_KINDS)}
_SYMBOL: Final = -1  # the namespace of definitions and references
_NAMESPACES: Final = {"got": objects.FOREIGN, "signature": objects.TEXT}


def encode_object(module: Module, codes: Sequence[MachineCode]) -> bytes:
    return _Encoder(module).encode(codes)


class _Encoder:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.symbols = {
            symbol.name: symbol
            for symbol in module.symbols.values()
            if not getattr(symbol, "foreign", False)
        }
        self.indices: dict[tuple[int, str], int] = {}
        self.keys: list[tuple[int, str]] = []

    def encode(self, codes: Sequence[MachineCode]) -> bytes:
        defined: dict[str, MachineCode | Global | Symbol] = {code.name: code for code in codes}
        defined.update((variable.name, variable) for variable in self.module.globals)
        linkages = {name: self._linkage(name) for name in defined}
        aliases = {
            name: target for name, (target, _) in self.module.aliases.items() if name not in defined
        }
        linkages.update((name, self.module.aliases[name][1]) for name in aliases)
        order = sorted(linkages, key=lambda name: linkages[name] == "private")
        for name in order:
            self._index(_SYMBOL, name)

        rows: list[bytes] = []
        parts: list[bytes] = []
        for name in order:
            definition = defined.get(name)
            if isinstance(definition, MachineCode):
                rows.append(self._row(name, objects.FUNCTION, linkages[name], len(definition.text)))
                parts += self._function(definition)
            elif isinstance(definition, Global):
                kind = objects.CONSTANT if definition.read_only else objects.VARIABLE
                rows.append(
                    self._row(name, kind, linkages[name], definition.size, definition.align)
                )
                parts += self._global(definition)
            else:
                target = aliases[name]
                self.symbols.setdefault(name, target)
                index = self._index(_SYMBOL, target.name)
                rows.append(self._row(name, objects.ALIAS, linkages[name], index))
                parts += [b""] * len(objects.Body._fields)
        constructors = self._calls(self.module.constructors)
        destructors = self._calls(self.module.destructors)
        while len(rows) < len(self.keys):  # a reference's row may add its shape's
            namespace, name = self.keys[len(rows)]
            if namespace == _SYMBOL:
                rows.append(self._row(name, objects.UNDEFINED, self._linkage(name), 0))
            else:
                rows.append(objects.ROW.pack(namespace, 0, 0, False, 0, objects.NO_SHAPE, 0, 0, 0))

        exported = sum(linkage != "private" for linkage in linkages.values())
        return objects.FORMAT.pack(
            [
                _int32([exported, len(order)]),
                pack_texts([name for _, name in self.keys]),
                b"".join(rows),
                array("q", accumulate(map(len, parts), initial=0)).tobytes(),
                b"".join(parts),
                constructors,
                destructors,
                b"",
            ]
        )

    def _index(self, namespace: int, name: str) -> int:
        key = (namespace, name)
        index = self.indices.get(key)
        if index is None:
            index = self.indices[key] = len(self.keys)
            self.keys.append(key)
        return index

    def _linkage(self, name: str) -> str:
        return self.symbols[name].linkage if name in self.symbols else "public"

    def _row(self, name: str, kind: int, linkage: str, size: int, align: int = 32) -> bytes:
        symbol = self.symbols.get(name)
        shape, summary = objects.NO_SHAPE, Summary()
        if isinstance(symbol, Function):
            shape, summary = self._index(objects.TEXT, shape_of(symbol.signature)), symbol.summary
        effects = objects.FREES * summary.frees | objects.WRITES * summary.writes
        masks = _mask(summary.captured), _mask(summary.returned)
        rank = objects.LINKAGES.index(linkage)
        is_managed = isinstance(symbol, Function) and _is_managed(symbol)
        return objects.ROW.pack(kind, rank, effects, is_managed, align, shape, size, *masks)

    def _function(self, code: MachineCode) -> list[bytes]:
        symbol = self.symbols.get(code.name)
        known: dict[tuple[str, str], int] = {}
        uses = []
        for _, kind, target, _ in code.relocations:
            use = known.get((kind, target))
            if use is None:
                index = self._index(_NAMESPACES.get(kind, _SYMBOL), target)
                use = known[kind, target] = index * objects.USES + _USE_KINDS[kind]
            uses.append(use)
        lines: list[int] = []
        file, line, file_index = None, 0, 0
        for offset, loc in code.lines:
            if loc.file != file:
                file, line, file_index = loc.file, -1, self._index(objects.TEXT, loc.file)
            if loc.line != line:
                line = loc.line
                lines += (offset, file_index, line)
        return [
            code.text,
            _int32([relocation.offset for relocation in code.relocations]),
            _int32(uses),
            array("q", [relocation.addend for relocation in code.relocations]).tobytes(),
            encode_notes(code.name, symbol.loc if symbol else None, code),
            _int32(chain.from_iterable(code.depths)),
            _int32(lines),
        ]

    def _global(self, variable: Global) -> list[bytes]:
        pointers = variable.pointers
        for pointer in pointers:
            self.symbols.setdefault(pointer.target.name, pointer.target)
        return [
            (variable.data or b"")[: variable.size].rstrip(b"\0"),
            _int32([pointer.offset for pointer in pointers]),
            _int32(
                self._index(_SYMBOL, pointer.target.name) * objects.USES + objects.POINTER
                for pointer in pointers
            ),
            array("Q", [pointer.addend % 2**64 for pointer in pointers]).tobytes(),
            encode_notes(variable.name, variable.loc),
            b"",
            b"",
        ]

    def _calls(self, calls: list[tuple[int, Function]]) -> bytes:
        return _int32(
            chain.from_iterable(
                (priority, self._index(_SYMBOL, function.name)) for priority, function in calls
            )
        )


def _is_managed(function: Function) -> bool:
    """Whether it is Mu's, or one that the runtime offers under a name of Mu's own."""
    is_offered = function.system and f"@{function.name}".startswith(common.PREFIX)
    return is_offered or function.value.type.kind == "funcref"


def _int32(numbers: Iterable[int]) -> bytes:
    return array("i", numbers).tobytes()


def _mask(mask: int) -> int:
    """The mask in 64 bits, of which the last stands for every later parameter too."""
    return mask % 2**63 - (2**63 if mask >> 63 else 0)
