"""The `@uvm.meta` instructions that only a client can carry out. Each becomes a bound function."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final

from ferrule.errors import Fault
from ferrule.ir import common, rules, types
from ferrule.ir.module import Function
from ferrule.ir.opcode import Op
from ferrule.ir.types import FRAMECURSORREF
from ferrule.vm.frames import Frame
from ferrule.vm.machine import VM
from ferrule.vm.mu_values import Reference

if TYPE_CHECKING:
    from ferrule.vm.client import Client

_FIRST_ID: Final = 1 << 16  # Mu reserves the rest
_BYTES: Final = common.PREDEFINED["uvm.meta.bytes"]
_REFS: Final = common.PREDEFINED["uvm.meta.refs"]


class Meta:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._ids: dict[str, int] = {}
        self._names: list[str] = []
        self._cursors: dict[Reference, Frame] = {}
        self._loaded: set[Op] = set()
        self._rules: dict[Op, Callable[..., Any]] = {
            common.ID_OF: lambda name: self.id_of(self._text(name)),
            common.NAME_OF: lambda number: self._bytes(self.name_of(number)),
            common.LOAD_BUNDLE: lambda text: client.load(self._text(text)),
            common.LOAD_HAIL: lambda text: client.load_hail(self._text(text)),
            common.NEW_CURSOR: lambda stack: self._open(next(client.frames(stack))),
            common.COPY_CURSOR: lambda cursor: self._open(copy.copy(self._frame(cursor))),
            common.NEXT_FRAME: self._advance,
            common.CLOSE_CURSOR: self._close,
            common.CUR_FUNC: lambda cursor: self._id(self._frame(cursor).function),
            common.CUR_FUNC_VER: lambda cursor: self._id(self._frame(cursor).version),
            common.CUR_INST: lambda cursor: self._id(self._frame(cursor).instruction),
            common.DUMP_KEEPALIVES: self._keep_alives,
            common.POP_FRAMES_TO: lambda cursor: client.pop_frames_to(self._frame(cursor)),
        }

    def function_for(self, op: Op) -> Function | None:
        """A declaration of the function that does what `op` does, if it is one of these."""
        if op not in self._rules:
            return None
        name, signature = op.name[1:], types.signature(*rules.typing_of(op, ()))
        if op not in self._loaded:
            VM.load(self._client, self._client._bound(name, signature, self._rules[op]))
            self._loaded.add(op)
        return Function(name, signature, types.funcref(signature))

    def id_of(self, name: str) -> int:
        if name not in self._ids and not self._is_known(name.removeprefix("@")):
            raise Fault("bad-argument", f"nothing is named {name}")
        return self._id(name)

    def name_of(self, number: int) -> str:
        if not 0 <= number - _FIRST_ID < len(self._names):
            raise Fault("bad-argument", f"nothing has the ID {number}")
        return self._names[number - _FIRST_ID]

    def _is_known(self, name: str) -> bool:
        declared = self._client._declared
        return name in {*declared.symbols, *declared.types, *declared.constants} or any(
            name == version.name or any(name == site.name for site in version.sites.values())
            for version in self._client._versions.values()
        )

    def _id(self, name: str | None) -> int:
        """IDs are given out as they are asked for."""
        if name is not None and name not in self._ids:
            self._ids[name] = _FIRST_ID + len(self._names)
            self._names.append(name)
        return 0 if name is None else self._ids[name]

    def _text(self, data: Reference | None) -> str:
        """Its first field gives its length, but is not believed beyond the object's own."""
        if data is None:
            raise Fault("null-pointer", "the bytes are NULL")
        cell = self._client.cell(data)
        return bytes(byte % 256 for byte in cell[1].value[: max(cell[0].value, 0)]).decode(
            errors="replace"
        )

    def _bytes(self, text: str) -> Reference:
        return self._filled(_BYTES, text.encode())

    def _filled(self, hybrid: types.Type, elements: Any) -> Reference:
        made = self._client.new(hybrid, len(elements))
        cell = self._client.cell(made)
        cell[0], cell[1] = len(elements), elements
        return made

    def _open(self, frame: Frame) -> Reference:
        """A cursor is an empty object, which only this table gives a meaning."""
        cursor = self._client.new(types.VOID)._retyped(FRAMECURSORREF)
        self._cursors[cursor] = frame
        return cursor

    def _frame(self, cursor: Reference) -> Frame:
        if cursor not in self._cursors:
            raise Fault("bad-argument", "the frame cursor is NULL or closed")
        return self._cursors[cursor]

    def _advance(self, cursor: Reference) -> None:
        below = self._client._walker.below(self._frame(cursor))
        if below is None:
            raise Fault("bad-argument", "the frame cursor is at the bottom of its stack")
        self._cursors[cursor] = below

    def _close(self, cursor: Reference) -> None:
        self._frame(cursor)
        del self._cursors[cursor]

    def _keep_alives(self, cursor: Reference) -> Reference:
        frame, boxes = self._frame(cursor), []
        for type_, value in zip(frame.keep_alive_types, frame.keep_alives, strict=True):
            boxes.append(self._client.new(type_))
            self._client.cell(boxes[-1]).value = value
        return self._filled(_REFS, boxes)
