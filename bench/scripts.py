"""The benchmarks that are scripts of their own, each in its folder: runs them, reads the tables."""

from __future__ import annotations

import re
import sys
from typing import Final

from bench.measure import HERE, Table, Tables, measure

_NUMBER: Final = re.compile(r"[\d,.]+")


def read_table(text: str) -> Table:
    """Markdown, or columns two spaces apart. A row is named by the cells that are not numbers."""
    lines = [line.strip("| ") for line in text.splitlines() if line.strip("|-: ")]
    header, *rows = (re.split(r" *\| *| {2,}", line) for line in lines)
    table: Table = {}
    for cells in rows:
        numbers = [float(cell.replace(",", "")) for cell in cells if _NUMBER.fullmatch(cell)]
        name = ", ".join(cells[: -len(numbers)])
        table[name] = dict(zip(header[-len(numbers) :], numbers, strict=True))
    return table


def _output(script: str, *arguments: object) -> str:
    return measure([sys.executable, HERE / script, *arguments]).output


def kernels() -> Tables:
    return {"kernels": read_table(_output("kernels/run.py", "--runs", 3))}


def collector() -> Tables:
    mu = _output("gc/run.py", "--runs", 2, "binary_trees", "gcbench", "old_to_young")
    churn = _output("gc/run.py", "--runs", 1, "churn_free", "churn_leak")
    return {"collector": read_table(mu), "churn": read_table(churn)}


def control() -> Tables:
    return {"control": read_table(_output("mu/run.py", "--only", "control"))}


def tiny() -> Tables:
    return {"tiny": read_table(_output("mu/run.py", "--only", "tiny", "--runs", 2))}


def calls() -> Tables:
    return {"calls": read_table(_output("calls/run.py"))}
