"""Real C programs under Ferrule, gcc -O2 and ASan: run time, memory and build time."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Final

from bench.measure import FERRULE, Cost, Tables, measure, on_all_cores, race, scratch
from bench.sources import PROGRAMS

ROUNDS: Final = 3
COMPILERS: Final = {
    "ASan": ("gcc", "-O2", "-fsanitize=address"),
    "Ferrule": (*FERRULE, "cc"),
    "gcc": ("gcc", "-O2"),
}


def checked_c(names: Sequence[str] = tuple(PROGRAMS)) -> Tables:
    words = {name: PROGRAMS[name].compiler_words() for name in names}

    def executable(name: str, compiler: str) -> Path:
        return scratch() / f"{name}-{compiler}"

    def build(job: tuple[str, str]) -> Cost:
        name, compiler = job
        return measure([*COMPILERS[compiler], *words[name], "-lm", "-o", executable(*job)])

    builds = on_all_cores(build, [(name, compiler) for name in names for compiler in COMPILERS])
    tables: Tables = {"run": {}, "memory": {}, "build": {}}
    for name in names:
        arguments = PROGRAMS[name].arguments()
        runs = race({each: [executable(name, each), *arguments] for each in COMPILERS}, ROUNDS)
        tables["run"][name] = _row("s", {each: runs[each].cpu for each in COMPILERS})
        tables["memory"][name] = _row("MiB", {each: runs[each].mebibytes for each in COMPILERS})
        tables["build"][name] = _row("s", {each: builds[name, each].cpu for each in COMPILERS})
        tables["build"][name]["Ferrule's peak, MiB"] = builds[name, "Ferrule"].mebibytes
    return tables


def _row(unit: str, figures: dict[str, float]) -> dict[str, float]:
    native = figures["gcc"]
    ratios = {compiler: figures[compiler] / native for compiler in ("Ferrule", "ASan")}
    return {f"gcc -O2, {unit}": native} | ratios
