"""C files to a module of surface IR."""

from __future__ import annotations

import os
from collections.abc import Container, Mapping, Sequence
from typing import Final

from ferrule.cycles import collecting_seldom
from ferrule.frontends.c import clang
from ferrule.frontends.c.program import merge
from ferrule.frontends.c.unit import Unit
from ferrule.ir.module import Function, Module, Summary

# The functions of libc after which other code may run at any moment.
_INTERRUPTING: Final = {
    *("pthread_create", "thrd_create", "timer_create"),
    *("sigaction", "signal", "__sysv_signal", "sysv_signal", "bsd_signal", "ssignal", "sigset"),
}


def translate(
    paths: Sequence[str | os.PathLike[str]],
    flags: Sequence[str] = (),
    keep: Container[str] | None = None,
    sources: Mapping[str, str] | None = None,
) -> Module:
    """Merge the files at `paths`, and `sources` by their names, compiled with clang's `flags`.

    With `keep`, the module is a whole program: its other names become private, and what they do not
    reach is never read.
    """
    return read(parse(paths, flags, sources), keep)


def parse(
    paths: Sequence[str | os.PathLike[str]],
    flags: Sequence[str],
    sources: Mapping[str, str] | None = None,
) -> list[tuple[str, str]]:
    """The first half of `translate`: each file's name, with what clang makes of it."""
    inputs = [*((os.fspath(path), None) for path in paths), *(sources or {}).items()]

    def run(named: tuple[str, str | None]) -> tuple[str, str]:
        return named[0], clang.to_llvm(named[0], flags, named[1])

    if len(inputs) == 1:
        return [run(inputs[0])]
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(run, inputs))


@collecting_seldom()
def read(files: Sequence[tuple[str, str]], keep: Container[str] | None = None) -> Module:
    return merge([Unit(*file) for file in files], keep)


def hidden_names(files: Sequence[tuple[str, str]]) -> set[str]:
    """The names that a shared library of these files keeps to itself."""
    units = (Unit(*file) for file in files if " hidden " in file[1])
    return {
        e.name for unit in units for e in unit.entities.values() if "hidden" in e.prefix.split()
    }


def can_be_interrupted(module: Module) -> bool:
    """Whether a whole program may start a thread or handle a signal, and so needs polls."""
    return not _INTERRUPTING.isdisjoint(module.symbols)


def distrust_own_declarations(module: Module, flags: Sequence[str]) -> None:
    """Forget what libc's functions do wherever another object may define one of the same name.

    That is so if the program declares it for itself, as many do `warn`, or if a flag says so.
    """
    freestanding = "-fno-builtin" in flags or "-ffreestanding" in flags
    for name, symbol in module.symbols.items():
        if isinstance(symbol, Function) and not symbol.is_defined:
            is_own = symbol.loc and not symbol.loc.file.startswith(clang.home())
            if is_own or freestanding or f"-fno-builtin-{name}" in flags:
                symbol.summary = Summary()
