"""Splits Mu's text into tokens, steps through them, and collects the errors found on the way."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final, NoReturn

from ferrule.errors import CompileError, Diagnostic
from ferrule.ir.values import Location

_TOKEN: Final = re.compile(
    r"""(?: \s+ | //.* )*+
    ( [@%]? " [^"\n]* "                      # a string, or a name written as one
    | [@%$\#] [\w.-]+                        # a name or a flag
    | ->
    | [+-]? [\w.]+ (?: (?<=\de) [+-] \w+ )?  # a word, a directive or a number
    | \S | \Z )""",
    re.VERBOSE | re.ASCII,
)
_INTEGER: Final = re.compile(r"[+-]?(?:(0x[\da-fA-F]{1,64})|(0[0-7]{0,64})|[1-9]\d{0,63})")
_ESCAPE: Final = re.compile(rb"\\([\da-fA-F]{2})?")
_LONGEST_QUOTED_LINE: Final = 400
_LONGEST_LOOKAHEAD: Final = 64


class Abandoned(Exception):
    """The construct being read is given up. Its error has been reported."""


class Tokens:
    """`at` indexes `texts`, whose last token is the empty string."""

    def __init__(self, text: str, file: str) -> None:
        self.file = file
        self.source = text = text.removeprefix("\ufeff")
        self.texts: list[str] = []
        self._offsets: list[int] = []
        for found in _TOKEN.finditer(text):
            self.texts.append(found[1])
            self._offsets.append(found.start(1))
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self.at = 0
        self.problems: list[Diagnostic] = []

    def peek(self, ahead: int = 0) -> str:
        index = self.at + ahead
        return self.texts[index] if index < len(self.texts) else ""

    def take(self) -> str:
        text = self.texts[self.at]
        self.at += bool(text)
        return text

    def accept(self, text: str) -> bool:
        found = self.texts[self.at] == text
        self.at += found
        return found

    def expect(self, text: str) -> None:
        if self.texts[self.at] != text:
            self.unexpected(f"'{text}'")
        self.at += 1

    def until(self, closing: str) -> Iterator[None]:
        """One step for each item of a list. Each step must take a token or fail."""
        while not self.accept(closing):
            yield

    def bracketed(self, opening: str, closing: str) -> tuple[str, ...]:
        """The tokens from here to the matching bracket, or none if that is not near."""
        texts, start, depth = self.texts, self.at, 0
        for end in range(start, min(start + _LONGEST_LOOKAHEAD, len(texts))):
            depth += (texts[end] == opening) - (texts[end] == closing)
            if depth <= 0:
                return tuple(texts[start : end + 1])
        return ()

    @contextmanager
    def visiting(self, position: int) -> Iterator[None]:
        resume, self.at = self.at, position
        try:
            yield
        finally:
            self.at = resume

    def name(self, sigil: str, what: str) -> str:
        """A name, without its sigil."""
        text = self.texts[self.at]
        if text[:1] != sigil or len(text) < 2:
            self.unexpected(what)
        if text[1] == '"':
            return self.text(skip=1)
        self.at += 1
        return text[1:]

    def string(self, skip: int = 0) -> bytes:
        def unescape(found: re.Match[bytes]) -> bytes:
            if not found[1]:
                self.fail("expected two hexadecimal digits after a backslash")
            return bytes.fromhex(found[1].decode())

        text = self.texts[self.at][skip:]
        if text[:1] != '"' or len(text) < 2:
            self.unexpected("a string")
        data = _ESCAPE.sub(unescape, text[1:-1].encode(errors="replace"))
        self.at += 1
        return data

    def text(self, skip: int = 0) -> str:
        return self.string(skip).decode(errors="replace")

    def is_integer(self) -> bool:
        return bool(_INTEGER.fullmatch(self.texts[self.at]))

    def integer(self, what: str, low: int = 0, high: int = (1 << 64) - 1) -> int:
        found = _INTEGER.fullmatch(self.texts[self.at])
        if not found:
            self.unexpected(what)
        number = int(found[0], 16 if found[1] else 8 if found[2] else 10)
        if not low <= number <= high:
            self.unexpected(f"{what} from {low} to {high}")
        self.at += 1
        return number

    def location(self, position: int, function: str = "") -> Location:
        offset = self._offsets[position]
        line = bisect_right(self._line_starts, offset)
        return Location(self.file, line, offset - self._line_starts[line - 1] + 1, function)

    def starts_line(self, position: int) -> bool:
        return self.source.find("\n", self._offsets[position - 1], self._offsets[position]) >= 0

    def report(self, message: object, position: int | None = None) -> None:
        place = self.location(self.at if position is None else position)
        self.problems.append(Diagnostic(place.file, place.line, place.column, str(message)))

    def fail(self, message: object, position: int | None = None) -> NoReturn:
        self.report(message, position)
        raise Abandoned

    def unexpected(self, expected: str) -> NoReturn:
        text = self.texts[self.at]
        self.fail(
            f"expected {expected}, found {repr(text[:40]) if text else 'the end of the file'}"
        )

    def raise_problems(self) -> None:
        """Raise a CompileError with every problem, in the file's order and with its line's text."""
        if self.problems:
            ordered = sorted(dict.fromkeys(self.problems), key=lambda problem: problem[:3])
            lines = self.source.split("\n")
            raise CompileError(*(self._quoting(problem, lines) for problem in ordered))

    def _quoting(self, problem: Diagnostic, lines: list[str]) -> Diagnostic:
        line = lines[problem.line - 1] if problem.file == self.file else ""
        is_short = len(line) <= _LONGEST_QUOTED_LINE
        return problem._replace(source_line=line.rstrip()) if is_short else problem
