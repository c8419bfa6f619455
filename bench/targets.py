"""The headline ratios, each worked out from the measured tables, and what it should be at most."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from statistics import geometric_mean
from typing import Final, NamedTuple

from bench.measure import Table, Tables
from bench.sources import PROGRAMS


class Target(NamedTuple):
    measure: str
    peer: str
    limit: float
    ratio: Callable[[Tables], float]
    is_charted: bool = False


def rows_of(table: Table, *groups: str) -> Table:
    return {name: row for name, row in table.items() if PROGRAMS[name].group in groups}


def geomean(table: Table, column: str, group: str = "core") -> float:
    return geometric_mean(row[column] for row in rows_of(table, group).values())


def _against_asan(*groups: str) -> Callable[[Tables], float]:
    return lambda t: max(
        row["Ferrule"] / row["ASan"] for row in rows_of(t["run"], *groups).values()
    )


def _against_jvm(tables: Tables, column: str) -> list[float]:
    table = tables["collector"]
    return [
        row[column] / table[name.replace("Ferrule", "JVM Serial")][column]
        for name, row in table.items()
        if name.endswith("Ferrule")
    ]


def _cell(table: str, row: str, column: str = "Ratio") -> Callable[[Tables], float]:
    return lambda tables: tables[table][row][column]


def _worst(table: str, column: str = "Ratio") -> Callable[[Tables], float]:
    return lambda tables: max(row[column] for row in tables[table].values())


TARGETS: Final = (
    Target("Checked C, run time", "gcc -O2", 1.6, lambda t: geomean(t["run"], "Ferrule")),
    Target(
        "Checked C, run time of the held-out programs",
        "the core programs' ratio",
        1.25,
        lambda t: geomean(t["run"], "Ferrule", "held out") / geomean(t["run"], "Ferrule"),
    ),
    Target("Checked C, run time of the worst core program", "ASan", 1.1, _against_asan("core")),
    Target(
        "Checked C, run time of the worst other program",
        "ASan",
        1.1,
        _against_asan("further", "held out"),
    ),
    Target("Checked C, peak memory", "gcc -O2", 2, lambda t: geomean(t["memory"], "Ferrule")),
    Target("Building C", "gcc -O2", 2, lambda t: geomean(t["build"], "Ferrule"), True),
    Target("Editing and running ten lines of C", "gcc -O2", 4, _cell("edit", "After an edit")),
    Target(
        "Building at -O0",
        "an optimised build",
        0.5,
        lambda t: 1 / min(row["Speed-up"] for row in t["quick"].values()),
    ),
    Target("Compiling ten times the input, worst case", "once", 13, _worst("scaling", "Growth")),
    Target("Builder to first call, worst size", "llvmlite -O2", 0.5, _worst("first-call"), True),
    Target("Mu arithmetic, worst kernel", "gcc -O2", 1.25, _worst("kernels"), True),
    Target(
        "Mu allocation",
        "JVM Serial",
        1,
        lambda t: geometric_mean(_against_jvm(t, "CPU seconds")),
        True,
    ),
    Target(
        "Mu allocation, memory of the worst workload",
        "JVM Serial",
        1,
        lambda t: max(_against_jvm(t, "Peak MiB")),
    ),
    Target("A call from Python", "ctypes", 0.5, _cell("calls", "two ints", "÷ ctypes"), True),
    Target("Throw and catch", "C++", 0.1, _cell("control", "throw"), True),
    Target("Switching stacks", "swapcontext", 0.1, _cell("control", "switch"), True),
)


def measured(tables: Tables) -> Iterator[tuple[Target, float]]:
    for target in TARGETS:
        with suppress(KeyError):  # its section has not been run
            yield target, target.ratio(tables)
