"""What a CHECK instruction tests."""

from __future__ import annotations

from typing import Final, NamedTuple

from ferrule.ir import ops, raw
from ferrule.ir.module import Global
from ferrule.ir.values import Location, Value

# A check's three tests. One is left out where it is known to pass.
NULL: Final = 1  # lower != 0
LOW: Final = 2  # lower <= address + start
HIGH: Final = 4  # address + end <= upper
ALL: Final = NULL | LOW | HIGH

# `start` and `end` stay this close to 0, so that they fit in instructions and bounds cannot wrap.
LARGEST_EXTENT: Final = 1 << 28


class Part(NamedTuple):
    """One access of the source program that a check stands for."""

    start: int
    end: int
    writes: bool
    loc: Location | None


class Check(NamedTuple):
    """The bytes from address + `start` up to address + `end` may be read, or even written."""

    start: int
    end: int
    writes: bool
    tests: int = ALL
    keeps_upper: bool = False  # a later check would like the upper that this one loads
    reuses_upper: bool = False  # the check before it loaded the same upper, which has not changed
    parts: tuple[Part, ...] = ()  # the checks that it merges, so a report names the right one

    def __repr__(self) -> str:
        names = {NULL: "null", LOW: "low", HIGH: "reused-high" if self.reuses_upper else "high"}
        tests = [name for test, name in names.items() if self.tests & test]
        merged = [f"merging {len(self.parts)}"] if self.parts else []
        return " ".join([_extent(self.start, self.end, self.writes), *tests, *merged])

    def shifted(self, distance: int) -> Check:
        """The same check, relative to an address `distance` bytes lower."""
        if not distance:
            return self
        parts = tuple(
            Part(p.start + distance, p.end + distance, p.writes, p.loc) for p in self.parts
        )
        return Check(self.start + distance, self.end + distance, *self[2:6], parts)


class Room(NamedTuple):
    """A count, kept in the frame, of the indices for which such a check is known to pass."""

    number: int
    start: int
    end: int
    writes: bool
    shift: int  # an index is shifted left by this much
    bias: int = 0  # the first index that it counts

    def __repr__(self) -> str:
        return f"room {self.number} for {_extent(*self[1:4])} by {1 << self.shift}"


def _extent(start: int, end: int, writes: bool) -> str:
    return f"{'write' if writes else 'read'} {start}:{end}"


def size_of(lower: Value) -> int | None:
    """The size of a capability's object, if it is fixed: on the stack, or a final global."""
    if lower.op is raw.FRAME or (
        lower.op is ops.SYMBOL and isinstance(lower.aux, Global) and lower.aux.is_final
    ):
        size: int = lower.aux.size
        return size
    return None
