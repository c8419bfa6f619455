"""Whole programs, which check themselves. gcc shows that the checks are right."""

from pathlib import Path

import pytest
from support.c import build, gcc_output, needs_gcc, output_of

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
