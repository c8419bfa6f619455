"""What one row of the opcode table says. The rows are in `ops` and, if privileged, `raw`."""

from __future__ import annotations

from typing import Final

# Effects. An instruction with none may be merged, moved or dropped at will.
READS: Final = 1
WRITES: Final = 2
FAULTS: Final = 4  # may stop the program, so it stays even when its result is unused
FREES: Final = 8  # may end an object's life, or let other code run that does
FRESH: Final = 16  # may be dropped, but never merged or moved
ENDS: Final = 32  # always a block's last instruction
ANYTHING: Final = READS | WRITES | FAULTS | FREES
KEPT: Final = WRITES | FAULTS | FREES | ENDS

TABLE: Final[dict[str, Op]] = {}


class Op:
    """An opcode, compared with `is`.

    Most have a regular `shape` such as "T:ints | T T -> bool(T)": the type variables that the text
    spells in angle brackets, each with the class of types it ranges over, then the operands and the
    results. `bool(T)` is int<1>, or a vector of it as long as T. The others have the name of an
    irregular `form` instead, which has its own syntax and typing rule.
    """

    __slots__ = (
        "can_exit",
        "commutes",
        "effects",
        "form",
        "name",
        "operands",
        "privileged",
        "results",
        "variables",
    )

    def __init__(
        self,
        name: str,
        shape: str,
        effects: int = 0,
        *,
        commutes: bool = False,
        can_exit: bool = False,
        privileged: bool = False,
    ) -> None:
        self.name = name
        self.effects = effects
        self.commutes = commutes
        self.can_exit = can_exit  # takes an EXC clause
        self.privileged = privileged
        self.form = "regular" if "->" in shape else shape
        variables, _, terms = shape.rpartition("|") if "->" in shape else ("", "", "")
        operands, _, results = terms.partition("->")
        self.variables = dict(variable.split(":") for variable in variables.split())
        self.operands = tuple(operands.split())
        self.results = tuple(results.split())
        TABLE[name] = self

    def __repr__(self) -> str:
        return self.name
