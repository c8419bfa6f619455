"""What check sharing and each main pass are worth, measured by switching them off."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping, Sequence
from statistics import geometric_mean
from typing import Final

from bench.measure import Table, Tables, measure, on_all_cores, race, scratch
from ferrule.vm.compiling import SHARE_LEVELS

QUICK_PROGRAMS: Final = ("zlib", "lz4", "cjson")
ROUNDS: Final = 3
PASSES: Final = {
    "Tree mover": ("trees",),
    "Locals into registers": ("promote",),
    "Inlining": ("inline", "unfold"),
    "Folding and value numbering": ("simplify",),
    "Load forwarding": ("memory",),
    "Jump threading": ("thread",),
    "Rotating, unrolling and peeling loops": ("rotate", "unroll", "peel"),
    "Hoisting invariants": ("hoist",),
    "Merging checks": ("merge",),
    "Eliminating checks": ("eliminate",),
    "Measuring a loop's range once": ("measure",),
}


def sharing() -> Tables:
    times, counts = _compare({level: [level] for level in SHARE_LEVELS})
    return {"share": {f"`{level}`": counts[level] | times[level] for level in SHARE_LEVELS}}


def passes() -> Tables:
    variants = {title: ["full", *names] for title, names in PASSES.items()}
    times, _ = _compare(variants | {"full": ["full"]})
    return {"passes": {title: times[title] for title in PASSES}}


def _compare(variants: Mapping[str, Sequence[str]]) -> tuple[Table, Table]:
    """Each variant's run times as ratios to those of "full", and its checks in all the programs."""
    jobs = [(name, variant) for name in QUICK_PROGRAMS for variant in variants]
    paths = {job: scratch() / f"variant-{number}" for number, job in enumerate(jobs)}

    def build(job: tuple[str, str]) -> dict[str, int]:
        command = [sys.executable, "-m", "bench.variant", job[0], paths[job], *variants[job[1]]]
        counted: dict[str, int] = json.loads(measure(command).output)
        return counted

    built = on_all_cores(build, jobs)
    runs = {
        name: race({variant: [paths[name, variant]] for variant in variants}, ROUNDS)
        for name in QUICK_PROGRAMS
    }
    times: Table = {}
    counts: Table = {}
    for variant in variants:
        ratios = {name: run[variant].cpu / run["full"].cpu for name, run in runs.items()}
        times[variant] = ratios | {"Geomean": geometric_mean(ratios.values())}
        counts[variant] = {
            title: sum(built[name, variant][what] for name in QUICK_PROGRAMS)
            for title, what in (("Checks", "checks"), ("Check instructions", "instructions"))
        }
    return times, counts
