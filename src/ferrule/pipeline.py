"""Every pass, in order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ferrule.ir.module import Function


@dataclass(frozen=True)
class Options:
    optimise: bool = True
    share: str = "full"  # how much of a check is shared: none, block, null, upper or full
    polls: bool = True  # whether loops have safepoints; needless if nothing can interrupt them
    check_allocation: bool = False  # run the register allocator's checker
    observe: Callable[[str, Function], None] | None = None  # called with each pass's name after it
