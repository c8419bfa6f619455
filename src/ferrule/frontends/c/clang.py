"""Runs the clang that the ziglang package carries, with glibc's headers from the same package."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import Final

from ferrule.errors import CompileError, Diagnostic, FerruleError

VERSION: Final = "22.1.8"  # in the pinned ziglang
TARGET: Final = "x86_64-linux-gnu"
GLIBC_MINOR: Final = 36  # the version whose names the table of wrappers has

_HEADERS: Final = (
    "include",
    "libc/include/x86-linux-gnu",
    "libc/include/generic-glibc",
    "libc/include/x86-linux-any",
    "libc/include/any-linux-any",
)
# gcc 12 only warns of these, and old code and configure scripts count on it.
_LENIENT: Final = (
    "implicit-function-declaration",
    "implicit-int",
    "int-conversion",
    "incompatible-pointer-types",
    "incompatible-function-pointer-types",
    "return-mismatch",
)
# With these undefined, libraries choose their portable code, which is the faster one here.
_VECTOR_MACROS: Final = ("MMX", "SSE", "SSE2", "SSE3", "SSSE3", "SSE4_1", "SSE4_2")
# These follow the user's flags, and so override them.
_LANGUAGE: Final = (
    # -O1 keeps __builtin_expect and the bodies of inline functions; no pass of LLVM's runs.
    *("-O1", "-Xclang", "-disable-llvm-passes"),
    # Otherwise glibc's headers would reach inside FILE, and rename calls to their __*_chk twins.
    *("-U__OPTIMIZE__", "-D__NO_INLINE__", "-U_FORTIFY_SOURCE"),
    *(f"-U__{name}__" for name in _VECTOR_MACROS),
    "-D__FERRULE__",
)
_EMIT: Final = (
    *("-S", "-emit-llvm", "-o", "-", "-fno-discard-value-names", "-fno-crash-diagnostics"),
    *("-gline-tables-only", "-gno-key-instructions", "-fdebug-compilation-dir=."),
    *("-fno-strict-aliasing", "-ffp-contract=off", "-fno-delete-null-pointer-checks"),
    *("-Xclang", "-disable-lifetime-markers"),
    "-fverify-intermediate-code",  # asm("llvm.…") could name an intrinsic with the wrong types
    # Without its test for a zero divisor, clang would fold 1 / 0 away.
    *("-Xclang", "-fsanitize=integer-divide-by-zero"),
    *("-Xclang", "-fsanitize-trap=integer-divide-by-zero"),
    # Locals start zeroed anyway. Saying so where a small one is declared keeps it from being live
    # around the whole of an enclosing loop.
    *("-ftrivial-auto-var-init=zero", "-ftrivial-auto-var-init-max-size=16"),
)


class ClangError(CompileError):
    """clang refused the source, in its own words."""

    def __init__(self, path: str, report: str) -> None:
        super().__init__(*_diagnostics(path, report))
        self.report = report

    def __str__(self) -> str:
        return self.report

    def __reduce__(self) -> tuple[type[ClangError], tuple[str, str]]:
        return ClangError, (self.diagnostics[0].file, self.report)


def _diagnostics(path: str, report: str) -> list[Diagnostic]:
    found = re.findall(r"^(.+?):(\d+):(\d+): (?:fatal )?error: (.*)", report, re.MULTILINE)
    errors = [Diagnostic(file, int(line), int(column), text) for file, line, column, text in found]
    return errors or [Diagnostic(path, 1, 1, report)]


@cache
def home() -> str:
    spec = find_spec("ziglang")
    if spec is None or spec.origin is None:
        raise FerruleError("compiling C needs clang: install it with pip install 'ferrule[c]'")
    return os.path.dirname(spec.origin)


def command(flags: Sequence[str]) -> list[str]:
    """The start of a command that sees C as Ferrule does."""
    folders = [os.path.join(home(), "lib", folder) for folder in _HEADERS]
    folders += ["/usr/local/include", "/usr/include"]
    return [
        *(os.path.join(home(), "zig"), "clang", f"--target={TARGET}", "-nostdinc"),
        *(
            "-Qunused-arguments",
            "-Wno-unknown-warning-option",
            "-Wno-null-dereference",
            f"-D__GLIBC_MINOR__={GLIBC_MINOR}",
        ),
        *(() if "-Werror" in flags else (f"-Wno-error={warning}" for warning in _LENIENT)),
        *flags,
        *(() if "-nostdinc" in flags else (f"-idirafter{folder}" for folder in folders)),
        *_LANGUAGE,
    ]


def to_llvm(path: str, flags: Sequence[str], source: str | None = None) -> str:
    """The unoptimised IR of the file at `path`, or of `source` under that name."""
    return _run(path, [*command(flags), *_EMIT], source)


def preprocess(path: str, flags: Sequence[str]) -> str:
    return _run(path, [*command(flags), "-E"])


def _run(path: str, start: list[str], source: str | None = None) -> str:
    if source is None:
        # Neither an option nor a response file, whatever its name.
        inputs, text = [f"./{path}" if path[:1] in "-@" and path != "-" else path], None
    else:
        quoted = "".join(f"\\{byte:03o}" for byte in os.fsencode(path))
        inputs, text = ["-x", "c", "-"], f'#line 1 "{quoted}"\n{source}'.encode()
    done = subprocess.run([*start, *inputs], input=text, capture_output=True)
    report = done.stderr.decode(errors="replace")
    if done.returncode:
        raise ClangError(path, report.rstrip() or f"{path}: clang stopped without a message")
    sys.stderr.write(report)
    return done.stdout.decode(errors="replace")
