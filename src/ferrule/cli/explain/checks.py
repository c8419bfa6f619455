"""Follows each check of a function through the passes, to say what became of it and why."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

from ferrule.ir import raw
from ferrule.ir.checks import ALL, HIGH, LOW, NULL, size_of
from ferrule.ir.module import Function
from ferrule.ir.values import Location, Value

_CHECKS: Final = (raw.CHECK, raw.CHECK_OFFSET, raw.CHECK_INDEX, raw.CHECK_RANGE, raw.CHECK_CALL)
_TESTS: Final = {NULL: "null", LOW: "lower bound", HIGH: "upper bound"}


@dataclass
class _Followed:
    check: Value
    access: str
    ending: tuple[str, str] | None = None  # its fate and the reason, once it is gone


class Ledger:
    def __init__(self) -> None:
        self._followed: list[_Followed] = []
        self._is_open = False

    def after(self, pass_name: str, function: Function) -> None:
        self._is_open |= pass_name == "capabilities"
        if not self._is_open:
            return
        present = [inst for block in function.blocks for inst in block.insts if inst.op in _CHECKS]
        known, remaining = {each.check for each in self._followed}, set(present)
        fresh: defaultdict[Location | None, list[Value]] = defaultdict(list)
        for check in reversed(present):
            if check not in known:
                fresh[check.loc].append(check)
        for each in self._followed:
            if each.ending is None and each.check not in remaining:
                if fresh[each.check.loc]:  # the pass made it anew
                    each.check = fresh[each.check.loc].pop()
                else:
                    each.ending = _ending(pass_name, each.check)
        new = {check for checks in fresh.values() for check in checks}
        self._followed += [_Followed(check, _access(check)) for check in present if check in new]
        self._is_open = pass_name != "checks"

    def verdicts(self) -> Iterator[tuple[Location | None, str, str, str]]:
        """Each check's place, its access, "kept", "shared" or "removed", and why."""
        for each in self._followed:
            yield each.check.loc, each.access, *(each.ending or _standing(each.check))


def _access(check: Value) -> str:
    if check.op is raw.CHECK_CALL:
        return "indirect call"
    if check.op is raw.CHECK_RANGE:
        return f"{'write' if check.aux else 'read'} of a range"
    bounds = check.aux[1] if check.op is raw.CHECK_INDEX else check.aux
    return f"{bounds.end - bounds.start}-byte {'write' if bounds.writes else 'read'}"


def _ending(pass_name: str, check: Value) -> tuple[str, str]:
    if pass_name == "merge":
        return "shared", "merged into an earlier check of the same pointer"
    if pass_name != "eliminate":
        return "removed", f"'{pass_name}' found it repeated or unreachable"
    size = size_of(check.args[0])
    if size is None:
        return "removed", "an earlier check covers it, and nothing between can free"
    return "removed", f"proved to lie within an object of {size} bytes"


def _standing(check: Value) -> tuple[str, str]:
    if check.op is raw.CHECK_CALL:
        return "kept", "the callee and its signature are known only at run time"
    if check.op is raw.CHECK_RANGE:
        return "kept", "the size is known only at run time"
    if check.op is raw.CHECK_INDEX:
        return "shared", "one comparison with a count that is measured before the loop"
    if check.op is raw.CHECK_OFFSET:
        return "kept", "one comparison, since the object's size is a constant"
    bounds = check.aux
    known = [name for test, name in _TESTS.items() if ALL & ~bounds.tests & test]
    reasons = [f"the {' and '.join(known)} test{'s' * (len(known) > 1)} passed earlier"] * bool(
        known
    )
    reasons += ["it reuses the upper bound that the last check loaded"] * bounds.reuses_upper
    if reasons:
        return "shared", "; ".join(reasons)
    return (
        "kept",
        "it also stands for later accesses" if bounds.parts else "nothing earlier proves it",
    )
