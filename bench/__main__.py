"""Measures Ferrule beside its peers, then rewrites docs/performance.md and its chart."""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Final

from bench import ablation, chart, checked_c, commands, first_call, page, scaling, scripts
from bench.measure import HERE, Failed, Tables, measure

FIGURES: Final = HERE / "figures.json"
PAGE: Final = HERE.parent / "docs" / "performance.md"
SECTIONS: Final[dict[str, Callable[[], Tables]]] = {
    "c": checked_c.checked_c,
    "share": ablation.sharing,
    "passes": ablation.passes,
    "first-call": first_call.first_call,
    "edit": commands.edit_and_run,
    "quick": commands.quick_tier,
    "scaling": scaling.scaling,
    "kernels": scripts.kernels,
    "collector": scripts.collector,
    "control": scripts.control,
    "tiny": scripts.tiny,
    "calls": scripts.calls,
}


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)} (default: all)")
    only = parser.add_mutually_exclusive_group()
    only.add_argument("--print", action="store_true", help="show the figures and store nothing")
    only.add_argument("--redraw", action="store_true", help="use the stored figures")
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"no section is called {unknown[0]}; choose from {', '.join(SECTIONS)}")
    stored = json.loads(FIGURES.read_text())
    failures = 0
    for name in () if options.redraw else options.sections or SECTIONS:
        try:
            stored[name] = {"machine": _machine(), "tables": _run(name)}
        except Failed as failure:
            print(f"{name} failed, and keeps its old figures: {failure}", file=sys.stderr)
            failures += 1
        if not options.print:
            FIGURES.write_text(_compact_json(stored))
    if not options.print:
        stored = json.loads(FIGURES.read_text())  # as rounded
        PAGE.write_text(page.rewritten(PAGE.read_text(), stored))
        chart.draw(page.all_tables(stored), PAGE.with_suffix(".svg"))
    return int(failures > 0)


def _run(section: str) -> Tables:
    start = time.monotonic()
    # Only the `edit` section is to pay for compiling the runtime, in a cache of its own.
    measure([sys.executable, "-c", "import ferrule.runtime.build as runtime; runtime.build_all()"])
    tables = SECTIONS[section]()
    for name, table in tables.items():
        print(f"\n{name}\n{page.markdown(name, table)}", flush=True)
    print(f"{section} took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return tables


def _machine() -> str:
    processor = dict(re.findall(r"(?m)^(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text()))
    gcc = measure(["gcc", "-dumpfullversion"]).output.strip()
    java = " ".join(measure(["java", "--version"]).output.split()[:2])
    return (
        f"{processor['model name']} (family {processor['cpu family']}, model {processor['model']}),"
        f" {len(os.sched_getaffinity(0))} cores; Python {platform.python_version()}, gcc {gcc},"
        f" {java}, llvmlite {version('llvmlite')}."
    )


def _compact_json(figures: object) -> str:
    """Four significant digits, and a row to a line, so that a change reads well as a diff."""
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.4g}"))
    text = json.dumps(rounded, indent=1, ensure_ascii=False)
    return re.sub(r"\{[^{}]*\}", lambda row: " ".join(row[0].split()), text) + "\n"


if __name__ == "__main__":
    sys.exit(main())
