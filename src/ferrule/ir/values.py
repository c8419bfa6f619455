"""Values, instructions, edges and blocks.

An instruction with one result is itself that value. There are no use lists: a pass replaces a
value by setting its `forward`, and redirects each operand when it reaches the user. Block
parameters make every use come after its definition in reverse postorder, so one sweep does both.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from ferrule.ir import ops
from ferrule.ir.opcode import Op
from ferrule.ir.types import DOUBLE, Signature, Type


class Location(NamedTuple):
    """A place in the source. After inlining, `caller` is where its function was called."""

    file: str
    line: int
    column: int
    function: str
    caller: Location | None = None


class Value:
    """A constant, a block parameter, an instruction, or one of an instruction's `results`.

    Calls, and instructions with several results, have type void and list their values in `results`.
    An instruction that can exit has no `exits`, or one side exit, or two exits (normal, then
    exceptional) which make it a terminator. Its values exist only on the normal path.
    """

    __slots__ = ("args", "aux", "exits", "forward", "id", "loc", "op", "results", "type")

    def __init__(
        self,
        op: Op,
        type_: Type,
        args: list[Value],
        aux: Any = None,
        loc: Location | None = None,
    ) -> None:
        self.op = op
        self.type = type_
        self.args = args
        self.aux = aux
        self.loc = loc
        self.exits: Sequence[Edge] = ()
        self.results: Sequence[Value] = ()
        self.forward: Value | None = None
        self.id = 0  # scratch for the running pass, such as a dense number; never set on constants

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.type}{'' if self.aux is None else f' {self.aux!r}'}>"


class Edge:
    __slots__ = ("args", "target")

    def __init__(self, target: Block, args: list[Value]) -> None:
        self.target = target
        self.args = args


class Block:
    """`id` is the block's index in its function, and `cold` says that it seldom runs."""

    __slots__ = ("cold", "id", "insts", "params")

    def __init__(self, cold: bool = False) -> None:
        self.params: list[Value] = []
        self.insts: list[Value] = []
        self.cold = cold
        self.id = 0

    def add_param(self, type_: Type) -> Value:
        param = Value(ops.PARAM, type_, [])
        self.params.append(param)
        return param

    def __repr__(self) -> str:
        return f"<block {self.id}>"


class Access(NamedTuple):
    """How memory is accessed. Unless `is_plain`, it is never merged, moved or dropped."""

    order: str = "NOT_ATOMIC"
    volatile: bool = False
    operation: str = ""  # of an ATOMICRMW or UPDATE
    failure_order: str = ""  # of a CMPXCHG, as is `weak`
    weak: bool = False
    trusted: bool = False  # of a raw access: its author answers for it, not the validator

    @property
    def is_plain(self) -> bool:
        return self.order == "NOT_ATOMIC" and not self.volatile


PLAIN = Access()
TRUSTED = Access(trusted=True)


class Call(NamedTuple):
    """How a function is called.

    Only ENTER has a choice of `convention`: "ferrule"; "foreign" for System V, where a long double
    in the signature stands for two int<64> values; or "cold", which takes up to six int<64> or CAP,
    returns at most one, and preserves every register, so that a rare call causes no spills.
    """

    signature: Signature
    no_throw: bool = False
    convention: str = "ferrule"


class Local(NamedTuple):
    """A C local. It goes on the stack only once analysis has cleared `escapes`."""

    size: int
    align: int
    name: str = ""
    escapes: bool = True

    @property
    def fits_frame(self) -> bool:
        return self.size <= 1 << 20 and self.align <= 16


# The cache makes equal constants the same object nearly always: enough for value numbering to
# profit, but nothing may depend on it.
@lru_cache(maxsize=1 << 16)
def const(type_: Type, bits: int) -> Value:
    """A scalar constant. An integer is wrapped to its width, and a float is given by its bits."""
    return Value(ops.CONST, type_, [], bits & ((1 << (type_.count or 64)) - 1))


def float_const(type_: Type, number: float) -> Value:
    """A float or a double."""
    return const(
        type_, int.from_bytes(struct.pack("<d" if type_ is DOUBLE else "<f", number), "little")
    )


def signed(constant: Value) -> int:
    """An integer constant, read as two's complement."""
    bits: int = constant.aux
    width = constant.type.count or 64
    return bits - (1 << width) if bits >> (width - 1) else bits


def current(value: Value) -> Value:
    """What now stands in place of `value`."""
    while value.forward is not None:
        value = value.forward
    return value


def redirect(values: list[Value]) -> None:
    """Replace each of `values` by what now stands in its place."""
    for index, value in enumerate(values):
        if value.forward is not None:
            values[index] = current(value)
