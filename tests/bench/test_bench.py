"""The benchmarks' own logic. Nothing here is timed."""

import json
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT))

from bench import page, scripts, targets, variant  # noqa: E402
from bench.measure import Failed, measure, race  # noqa: E402


def test_a_commands_memory_is_its_own():
    assert measure(["true"]).mebibytes < 8
    assert measure([sys.executable, "-c", "b'x' * (100 << 20)"]).mebibytes > 100


def test_a_failure_or_a_disagreement_gives_no_figure():
    with pytest.raises(Failed, match="exited 1"):
        measure(["false"])
    with pytest.raises(Failed, match="different results"):
        race({"one": ["echo", 1], "two": ["echo", 2]}, 1)


def test_both_kinds_of_printed_table_are_read():
    markdown = "| Work | Who | Time, s |\n|---|---|---:|\n| trees | JVM Serial | 0.5 |\n"
    assert scripts.read_table(markdown) == {"trees, JVM Serial": {"Time, s": 0.5}}
    assert scripts.read_table("| | a | b |\n|---|---|---|\n| x | 1 | 2 |") == {
        "x": {"a": 1, "b": 2}
    }
    columns = "ns for each call    ours   cffi compiled\n1 KB of bytes   1,200   30\n"
    assert scripts.read_table(columns) == {"1 KB of bytes": {"ours": 1200, "cffi compiled": 30}}


def test_a_missed_target_is_shown_and_prose_is_kept():
    run = {"lua": {"Ferrule": 4, "ASan": 5}, "zlib": {"Ferrule": 1, "ASan": 2}}
    tables = {"run": run | {"cminpack": {"Ferrule": 1, "ASan": 2}}}
    assert [ratio for _, ratio in targets.measured(tables)] == pytest.approx([2, 0.5, 0.8, 0.5])
    text = page.rewritten(
        "Before\n<!-- targets -->\nold\n<!-- end -->\nAfter",
        {"c": {"machine": "", "tables": tables}},
    )
    assert "| Checked C, run time | gcc -O2 | 2.00 | 1.6 | **no** |" in text
    assert text.startswith("Before\n") and text.endswith("\nAfter") and "old" not in text


def test_the_page_shows_the_stored_figures():
    stored = json.loads((ROOT / "bench" / "figures.json").read_text())
    text = (ROOT / "docs" / "performance.md").read_text()
    assert page.rewritten(text, stored) == text


def test_sharing_lowers_the_count_of_check_instructions(tmp_path):
    source = tmp_path / "fields.c"
    source.write_text(
        "int *volatile p; int main(void) { int *q = p; return q ? q[0] + q[1] + q[2] : 0; }"
    )
    none, upper, full = (
        variant.build([str(source)], str(tmp_path / share), share, frozenset())
        for share in ("none", "upper", "full")
    )
    assert (none["checks"], upper["checks"], full["checks"]) == (4, 4, 1)
    assert none["instructions"] > upper["instructions"] > full["instructions"] > 0
