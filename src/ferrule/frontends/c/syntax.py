"""Takes apart the text of LLVM IR.

It reads what the pinned clang prints, not all that LLVM would accept: one instruction a line, with
single spaces. That lets string methods do the work of a tokeniser, several times faster.
"""

from __future__ import annotations

import re
from collections.abc import Callable


class Unsupported(Exception):
    """C that Ferrule cannot compile. Whoever knows the place makes a CompileError of it."""


# What text that clang would not print makes the reader raise.
MISREAD = (AssertionError, LookupError, ValueError, TypeError, AttributeError, ArithmeticError)

_BRACKETS = str.maketrans("[{<]}>", "((()))")
_OPENER = re.compile(r"[(\[{<]")
_BRACKET = re.compile(r"[()\[\]{}<>]")
_ESCAPE = re.compile(rb"\\([0-9A-F]{2}|\\)")
_EXPRESSION_PART = re.compile(r"\b([a-z]+)(?: inbounds| nusw| nuw| nsw)* ?\(|\)")
_COMPOUND_VALUE = re.compile(
    r"(?<![^ ])(?:[<\[{]|blockaddress\(|(?:getelementptr|inttoptr|ptrtoint|bitcast|trunc|splat"
    r"|add|sub|xor|extractelement|insertelement|shufflevector) )"
)


def split_operands(text: str) -> list[str]:
    """Split at the commas that are outside all brackets."""
    if not _OPENER.search(text):
        return text.split(", ") if text else []
    operands = []
    start = end = depth = 0
    for piece in text.translate(_BRACKETS).split(", "):
        end += len(piece) + 2
        depth += piece.count("(") - piece.count(")")
        if not depth:
            operands.append(text[start : end - 2])
            start = end
    return operands


def split_type(text: str) -> tuple[str, str]:
    """The type that `text` starts with, and what follows it."""
    if text[0] not in "[{<":
        type_, _, rest = text.partition(" ")
        return type_.rstrip(","), rest
    depth = 0
    for bracket in _BRACKET.finditer(text):
        depth += 1 if bracket[0] in "([{<" else -1
        if not depth:
            return text[: bracket.end()], text[bracket.end() :].lstrip(", ")
    raise Unsupported(f"the type {text}")


def last_type(text: str) -> str:
    """The type that `text` ends with, after any keywords."""
    if text[-1] in "]}>":
        return text[min(index for opener in "[{<" if (index := text.find(opener)) >= 0) :]
    return text[text.rfind(" ") + 1 :]


def without_attributes(text: str) -> str:
    """The value that `text` ends with."""
    compound = _COMPOUND_VALUE.search(text) if text[-1] in ")]}>" else None
    return text[compound.start() if compound else text.rfind(" ") + 1 :]


def unescape(text: str) -> bytes:
    """The bytes that the inside of a quoted string stands for."""
    return _ESCAPE.sub(
        lambda escape: b"\\" if escape[1] == b"\\" else bytes([int(escape[1], 16)]), text.encode()
    )


def fold_expression(text: str, evaluate: Callable[[str, str], str]) -> str:
    """Replace each constant expression, innermost first, by `evaluate(opcode, operands)`."""
    open_parts: list[tuple[str, list[str]]] = [("", [])]
    position = 0
    for part in _EXPRESSION_PART.finditer(text):
        open_parts[-1][1].append(text[position : part.start()])
        position = part.end()
        if part[1]:
            open_parts.append((part[1], []))
        else:
            opcode, operands = open_parts.pop()
            open_parts[-1][1].append(evaluate(opcode, "".join(operands)))
    return "".join(open_parts[0][1]) + text[position:]
