"""What the interpreter's values and frames are.

| Type | Value |
|---|---|
| integer, floating-point | its bits, as an unsigned `int` |
| struct, array, vector | a `tuple` |
| pointer | a `Pointer` |
| ref, iref, funcref, stackref, threadref | an `Object`, `Interior`, `Function`, `Stack`, `Thread` |
| tagref64 | a `Tagged` |

A NULL reference is `None`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

from ferrule.ir.module import Function
from ferrule.ir.types import VOID, Type
from ferrule.ir.values import Block, Value


class Stop(Exception):
    """The running instruction faults, unless the fault `is_catchable` and it has an EXC clause."""

    def __init__(self, kind: str, detail: str = "", is_catchable: bool = False) -> None:
        super().__init__(kind, detail)
        self.kind = kind
        self.detail = detail
        self.is_catchable = is_catchable


@dataclass(eq=False, slots=True)
class Object:
    """A piece of memory. `held` has what bytes cannot: references, and pointers' capabilities."""

    address: int
    data: bytearray
    type: Type = VOID  # of a managed object, as is a hybrid's `length`
    length: int = 0
    held: dict[int, Any] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Capability:
    """The right to the addresses from `lower` up to `upper`, or to call `function`."""

    object: Object
    lower: int
    upper: int
    origin: str  # "heap", "local", "global", "pin" or "function"
    read_only: bool = False
    ended: str = ""  # the fault that any use gives from now on
    function: Function | None = None
    cookie: int = 0


class Pointer(NamedTuple):
    address: int
    capability: Capability | None = None

    def plus(self, distance: int) -> Pointer:
        return Pointer((self.address + distance) % (1 << 64), self.capability)


NULL: Final = Pointer(0)


class Interior(NamedTuple):
    """Element `at` of `length` that lie `stride` bytes apart. It may be out of range."""

    object: Object
    first: int  # the offset of element 0
    stride: int
    length: int = 1
    at: int = 0

    @property
    def offset(self) -> int:
        return self.first + self.at * self.stride

    @property
    def is_valid(self) -> bool:
        return 0 <= self.at < self.length


class Tagged(NamedTuple):
    kind: str  # "fp", "int" or "ref"
    payload: Any
    tag: int = 0


@dataclass(eq=False, slots=True)
class Frame:
    """`values` holds the variables of `block` alone: in the formal form no others are in reach."""

    function: Function
    block: Block
    values: dict[Value, Any]
    at: int = 0
    caught: Object | None = None
    cookie: int = 0
    locals: dict[Value, Capability] = field(default_factory=dict)
    dynamic_locals: list[Capability] = field(default_factory=list)

    @property
    def inst(self) -> Value:
        return self.block.insts[self.at]


@dataclass(eq=False, slots=True)
class Stack:
    """`awaits` gives the types that it can be resumed with, or None if it is running or dead."""

    frames: list[Frame] = field(default_factory=list)
    awaits: tuple[Type, ...] | None = None
    start: Function | None = None  # what a new stack will run


@dataclass(eq=False, slots=True)
class Thread:
    stack: Stack
    local: Object | None = None
    results: list[Any] | None = None  # set when it ends
    waits_at: int | None = None  # a futex's address
    may_time_out: bool = False
