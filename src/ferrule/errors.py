"""Every exception that Ferrule raises on purpose."""

from __future__ import annotations

from typing import NamedTuple


class FerruleError(Exception):
    """The root of the hierarchy. Its message is written for the user, and needs no traceback."""


class Diagnostic(NamedTuple):
    """One thing wrong with one place in a source file."""

    file: str
    line: int
    column: int
    message: str
    source_line: str = ""

    def __str__(self) -> str:
        heading = f"{self.file}:{self.line}:{self.column}: {self.message}"
        if not self.source_line:
            return heading
        indent = "".join(c if c == "\t" else " " for c in self.source_line[: self.column - 1])
        return f"{heading}\n{self.source_line}\n{indent}^"


class CompileError(FerruleError):
    """The input was refused, for every reason in `diagnostics`."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class BuildError(FerruleError, TypeError):
    """A call to the IR builder would have made an ill-formed program."""


class LinkError(FerruleError):
    """A symbol is missing, defined twice, or not what its users take it for."""


class InternalError(FerruleError):
    """One of Ferrule's own checkers caught a fault in the compiler; no code was produced."""


class Fault(FerruleError):
    """A running program was stopped before it could do what `kind` names."""

    def __init__(self, kind: str, report: str = "") -> None:
        super().__init__(kind, report)
        self.kind = kind
        self.report = report

    def __str__(self) -> str:
        return f"{self.kind}: {self.report}" if self.report else self.kind
