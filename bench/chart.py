"""The README's chart. It has no background, and its colours read on light and dark pages."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Final

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench import targets
from bench.measure import Tables
from bench.page import number

_INK: Final = "#788089"
_COLOURS: Final = {"Ferrule": "#2f81f7", "ASan": "#d0843a"}
_STYLE: Final[dict[Any, object]] = {
    "svg.hashsalt": "ferrule",  # the same figures give the same file
    "svg.fonttype": "none",
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 10,
    "text.color": _INK,
    "ytick.labelcolor": _INK,
    "ytick.left": False,
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
}


def draw(tables: Tables, path: Path) -> None:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(9.5, 4.4), layout="constrained")
        left, right = figure.subplots(1, 2)
        _checked_c(left, tables)
        _others(right, tables)
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})


def _checked_c(axes: Axes, tables: Tables) -> None:
    rows = tables.get("run", {})
    for shift, (compiler, colour) in zip((-0.21, 0.21), _COLOURS.items(), strict=True):
        places = [place + shift for place in range(len(rows))]
        _bars(axes, places, [row[compiler] for row in rows.values()], 0.4, colour, compiler)
    axes.legend(frameon=False, loc="best")
    _finish(axes, "Checked C: run time ÷ gcc -O2", list(rows))


def _others(axes: Axes, tables: Tables) -> None:
    rows = {
        f"{target.measure}\n÷ {target.peer}": ratio
        for target, ratio in targets.measured(tables)
        if target.is_charted
    }
    _bars(axes, list(range(len(rows))), list(rows.values()), 0.5, _COLOURS["Ferrule"])
    _finish(axes, "Ferrule's time ÷ its peer's", list(rows))


def _bars(
    axes: Axes, places: list[float], ratios: list[float], height: float, colour: str, name: str = ""
) -> None:
    bars = axes.barh(places, ratios, height, color=colour, label=name)
    axes.bar_label(bars, list(map(number, ratios)), padding=3, fontsize=9)


def _finish(axes: Axes, title: str, names: list[str]) -> None:
    axes.set_title(title)
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.axvline(1, color=_INK, linewidth=0.8, linestyle=":", zorder=0)
    axes.set_xticks([1], ["1: as fast as the peer; shorter is faster"], color=_INK, fontsize=9)
    axes.tick_params(bottom=False)
    axes.margins(x=0.15, y=0.02)
    axes.spines[:].set_visible(False)
