"""Whole programs, which check themselves. gcc shows that the checks are right."""

from pathlib import Path

import pytest
from support.c import build, gcc_output, needs_gcc, output_of, run

PROGRAMS = Path(__file__).parent / "programs"
SELF_CHECKING = ["language", "aggregates", "atomics", "builtins"]


def files_of(name):
    return sorted(PROGRAMS.glob(f"{name}*.c"))


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("name", SELF_CHECKING)
def test_program(name, level, tmp_path):
    build("-w", level, *files_of(name), "-o", tmp_path / name)
    assert output_of(tmp_path / name) == "done\n"


@needs_gcc
@pytest.mark.parametrize("name", SELF_CHECKING)
def test_gcc_agrees(name, tmp_path):
    assert gcc_output(tmp_path / name, *files_of(name)) == "done\n"


def test_files_compiled_apart_agree_on_aggregates(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build("-c", "-w", *files_of("aggregates"))
    build("aggregates.o", "aggregates_callee.o")
    assert output_of("a.out") == "done\n"


@needs_gcc
def test_intrinsics_and_assembly_match_the_processor(tmp_path):
    source = PROGRAMS / "machine.c"
    build("-w", source, "-o", tmp_path / "checked")
    assert output_of(tmp_path / "checked") == gcc_output(tmp_path / "native", "-O1", source)


FAULTY = r"""
#include <stdarg.h>
#include <stdlib.h>
static int second(int n, ...) { va_list l; va_start(l, n); va_arg(l, int); return va_arg(l, int); }
int main(int argc, char **argv) {
    static void *labels[] = {&&out};
    int *kept;
    switch (atoi(argv[1])) {
    case 9: return 1 / 0;
    case 10: return 1 % (argc - 2);
    case 11: return second(0, 1);
    case 12: goto *((char *)labels[0] + argc);
    case 13: __asm__("movl 8(%1), %0" : "=r"(argc) : "r"(labels)); return argc;
    case 14: { int sized[argc]; kept = sized; } return *kept;
    case 15: __builtin_unreachable();
    }
out: return 0;
}
"""


def test_faults_that_rest_on_the_front_end(tmp_path):
    (tmp_path / "faulty.c").write_text(FAULTY)
    build("-w", tmp_path / "faulty.c", "-o", tmp_path / "faulty")
    kinds = {
        9: "division-by-zero",
        10: "division-by-zero",
        11: "out-of-bounds",
        12: "bad-call",
        13: "out-of-bounds",
        14: "use-after-return",
        15: "unreachable",
    }
    for line, kind in kinds.items():
        report = run(tmp_path / "faulty", str(line)).stderr
        assert report.startswith(f"ferrule: {kind}") and f"faulty.c:{line}:" in report, report
