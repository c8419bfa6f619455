"""Rewrites the generated parts of docs/performance.md, and leaves its prose alone."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Final, TypedDict

from bench import targets
from bench.measure import Table, Tables
from bench.sources import PROGRAMS

_PART: Final = re.compile(r"(<!-- (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
_BY_PROGRAM: Final = ("run", "memory", "build")


class Section(TypedDict):
    machine: str
    tables: Tables


def all_tables(sections: Mapping[str, Section]) -> Tables:
    return {name: table for each in sections.values() for name, table in each["tables"].items()}


def rewritten(page: str, sections: Mapping[str, Section]) -> str:
    tables = all_tables(sections)
    machines = {name: section["machine"] for name, section in sections.items()}
    parts = {name: markdown(name, table) for name, table in tables.items()}
    parts |= {"targets": _targets(tables), "machine": _machines(machines)}
    return _PART.sub(lambda m: f"{m[1]}{parts.get(m[2], 'Not measured.')}\n{m[3]}", page)


def markdown(name: str, table: Table) -> str:
    columns = list(next(iter(table.values())))
    if name in _BY_PROGRAM:
        table = _with_geomeans(table)
    rows = [
        [title, *(number(row[column]) if column in row else "" for column in columns)]
        for title, row in table.items()
    ]
    return _lines(["", *columns], ["---", *["---:"] * len(columns)], *rows)


def number(figure: float) -> str:
    decimals = 0 if figure >= 100 else 1 if figure >= 10 else 2 if figure >= 0.1 else 3
    return f"{figure:,.{decimals}f}"


def _with_geomeans(table: Table) -> Table:
    extended: Table = {}
    for group in dict.fromkeys(PROGRAMS[name].group for name in table):
        means = {each: targets.geomean(table, each, group) for each in ("Ferrule", "ASan")}
        extended |= targets.rows_of(table, group) | {f"**Geomean, {group}**": means}
    return extended


def _targets(tables: Tables) -> str:
    rows = [
        [measure, peer, number(ratio), f"{limit:g}", "yes" if ratio <= limit else "**no**"]
        for (measure, peer, limit, *_), ratio in targets.measured(tables)
    ]
    header = ["Measure", "Divided by", "Ratio", "Target", "Met"]
    return _lines(header, ["---", "---", "---:", "---:", "---"], *rows)


def _machines(machines: Mapping[str, str]) -> str:
    sections: dict[str, list[str]] = {}
    for section, machine in machines.items():
        sections.setdefault(machine, []).append(f"`{section}`")
    if len(sections) == 1:
        return next(iter(sections))
    return "\n".join(f"- {', '.join(names)}: {machine}" for machine, names in sections.items())


def _lines(*rows: Sequence[str]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)
