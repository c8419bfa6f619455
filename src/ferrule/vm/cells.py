"""Locations in Mu's memory, as Python objects."""

from __future__ import annotations

import operator
from typing import Any

from ferrule.ir import rules, types
from ferrule.ir.types import I64, Type
from ferrule.vm.mu_values import Reference
from ferrule.vm.snippets import Snippets


class Cell:
    """A location. `cell[n]` is a field or an element, and `cell.value` what it holds.

    As in HAIL, a hybrid's variable part counts as an array that follows its fixed fields.
    """

    __slots__ = ("_length", "_snippets", "iref", "type")

    def __init__(self, snippets: Snippets, iref: Reference, length: int | None = None) -> None:
        self._snippets = snippets
        self.iref = iref
        self.type: Type = iref.type.members[0]
        self._length = length  # of a hybrid's variable part, if this is that or the hybrid

    def __repr__(self) -> str:
        return f"<cell of {self.type}>"

    @property
    def _is_variable_part(self) -> bool:
        return self._length is not None and self.type.kind != "hybrid"

    def __len__(self) -> int:
        if self._is_variable_part:
            return self._length or 0
        if self.type.kind not in types.AGGREGATES:
            raise TypeError(f"a {self.type} has no parts")
        return self.type.count or len(self.type.members)

    def __getitem__(self, index: int) -> Cell:
        index, type_ = range(len(self))[operator.index(index)], self.type
        if self._is_variable_part:
            return self._step("SHIFTIREF <@T0 i64> %0 %1", type_, index)
        if type_.count:
            return self._step("GETELEMIREF <@T0 i64> %0 %1", type_.members[0], index)
        if type_.kind == "hybrid" and index == len(self) - 1:
            part = self._step("GETVARPARTIREF <@T0> %0", type_.members[index], 0)
            part._length = self._length
            return part
        return self._step(f"GETFIELDIREF <@T0 {index}> %0", type_.members[index], 0)

    def _step(self, text: str, reached: Type, index: int) -> Cell:
        step = self._snippets.instruction(
            [self.iref.type, I64], types.iref(reached), text, self.type
        )
        return Cell(self._snippets, step(self.iref, index))

    def __setitem__(self, index: int, value: Any) -> None:
        self[index].value = value

    @property
    def value(self) -> Any:
        """Of a variable part, a list."""
        if self._is_variable_part:
            return [self[index].value for index in range(len(self))]
        load = self._snippets.instruction([self.iref.type], self._held, "LOAD <@T0> %0", self.type)
        return load(self.iref)

    @value.setter
    def value(self, value: Any) -> None:
        if not self._is_variable_part:
            body = "STORE <@T0> %0 %1\nRET ()"
            self._snippets.get([self.iref.type, self._held], [], body, self.type)(self.iref, value)
        elif len(value) != len(self):
            raise ValueError(f"the variable part has {len(self)} elements, not {len(value)}")
        else:
            for index, element in enumerate(value):
                self[index].value = element

    @property
    def _held(self) -> Type:
        if not rules.is_sized(self.type):
            raise TypeError(f"a {self.type} is not one value")
        return rules.strong(self.type)
