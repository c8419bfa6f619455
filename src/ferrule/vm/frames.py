"""Reads the frames of a parked stack, and pops them."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ferrule.errors import FerruleError
from ferrule.ir.types import I64, STACKREF, Type
from ferrule.link import tables
from ferrule.link.loader import view
from ferrule.lower import layout
from ferrule.vm import mu_values
from ferrule.vm.instance import Instance
from ferrule.vm.mu_values import Reference
from ferrule.vm.versions import RESERVED, Version
from ferrule.x64.stack_stubs import START_FRAME

_Row = TypeVar("_Row", tables.Notes, tables.SiteRow, tables.ObjectRow, tables.LocationRow)
Service = Callable[[str, list[Type], list[Type]], Callable[..., Any]]


@dataclass
class Frame:
    """A frame as it was when it was read. It is stale once its stack has run or changed.

    `version` is None for an undefined function, and `instruction` for one that has not started or
    is at an instruction with no name. `expects` lists the types that it is to be resumed with.
    """

    stack: Reference
    function: str
    version: str | None
    instruction: str | None
    keep_alives: tuple[Any, ...]
    keep_alive_types: tuple[Type, ...]
    expects: tuple[Type, ...]
    _slot: int = field(repr=False)  # where the address that it resumes at is stored
    _below: int = field(repr=False)  # the same of the next frame
    _resumptions: int = field(repr=False)
    _is_under_native: bool = field(repr=False)


def _row(kind: type[_Row], address: int, index: int = 0) -> _Row:
    size = 4 * len(kind._fields)
    return kind._make(struct.unpack(f"<{size // 4}i", view(address + index * size, size)))


def _word(address: int) -> int:
    return int.from_bytes(view(address, 8), "little")


def _text(address: int) -> str:
    return ctypes.string_at(address).decode()


def _named(name: str | None) -> str | None:
    return name and f"@{name}"


class Walker:
    """`parameters` gives those of a function, by the name of its symbol."""

    def __init__(
        self,
        instance: Instance,
        service: Service,
        versions: Mapping[str, Version],
        parameters: Callable[[str], tuple[Type, ...]],
    ) -> None:
        self._instance = instance
        self._versions = versions
        self._parameters = parameters
        self._hold = service("hold", [STACKREF], [I64, I64])
        self._let_go = service("let_go", [STACKREF], [])
        self._site = service("site", [I64], [I64, I64])
        self._notes = service("notes", [I64], [I64])
        self._pop = service("pop", [STACKREF, I64, I64], [I64])

    @contextmanager
    def _held(self, stack: Reference, frame: Frame | None = None) -> Iterator[tuple[int, int]]:
        slot, resumptions = self._hold(stack)
        try:
            if frame and frame._resumptions != resumptions:
                raise FerruleError("the frame is stale: its stack has run or changed since")
            yield slot, resumptions
        finally:
            self._let_go(stack)

    def top(self, stack: Reference) -> Frame:
        with self._held(stack) as (slot, resumptions):
            frame = self._read(stack, slot, resumptions, False)
        if frame is None:
            raise FerruleError("the stack has no frame of a Mu function")
        return frame

    def below(self, frame: Frame) -> Frame | None:
        with self._held(frame.stack, frame):
            return self._read(frame.stack, frame._below, frame._resumptions, frame._is_under_native)

    def pop_to(self, frame: Frame, expects: int) -> None:
        if frame._is_under_native:
            raise FerruleError("frames of C or of the host cannot be popped")
        with self._held(frame.stack, frame):
            resumptions = self._pop(frame.stack, frame._slot, expects)
        if not resumptions:
            raise FerruleError("frames cannot be popped from a stack that has called setjmp")
        frame._resumptions = resumptions

    def _read(self, stack: Reference, slot: int, resumptions: int, hidden: bool) -> Frame | None:
        """The first Mu frame from `slot` on. Others are passed over, and `hidden` notes that."""
        while True:
            notes, site = self._site(_word(slot))
            if not site:
                return None
            symbol, call = _row(tables.Notes, notes), _row(tables.SiteRow, site)
            name, below = _text(notes + symbol.name), slot + 8 + call.depth
            where = slot, below, resumptions, hidden
            if name == START_FRAME:
                code = self._notes(_word(slot + 8))
                name = _text(code + _row(tables.Notes, code).name)
                return Frame(stack, f"@{name}", None, None, (), (), self._parameters(name), *where)
            if name in self._versions:
                function, version, sites = self._versions[name]
                place = _row(tables.LocationRow, notes + call.location)
                while place.caller:
                    place = _row(tables.LocationRow, notes + place.caller)
                if found := sites.get((place.line, place.column)):
                    kept = self._kept(notes, below, found.kept)
                    names = f"@{function}", _named(version), _named(found.name)
                    fields = *names, kept, found.kept, found.results, *where
                    return Frame(stack, *fields)
            hidden = hidden or not name.startswith(RESERVED)
            slot = below

    def _kept(self, notes: int, return_slot: int, kept: tuple[Type, ...]) -> tuple[Any, ...]:
        symbol = _row(tables.Notes, notes)
        for index in range(symbol.object_count if kept else 0):
            local = _row(tables.ObjectRow, notes + symbol.objects, index)
            if local.name and _text(notes + local.name) == layout.KEPT_LOCAL:
                words = map(_word, range(return_slot - local.depth, return_slot, 8))
                return tuple(mu_values.from_words(self._instance, type_, words) for type_ in kept)
        return ()
