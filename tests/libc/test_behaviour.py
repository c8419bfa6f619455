"""Correct programs print what gcc's builds of them print."""

import subprocess
from pathlib import Path

import pytest
from support.c import build, needs_gcc

PROGRAMS = sorted((Path(__file__).parent / "programs").glob("*.c"))


def build_with_gcc(*arguments):
    subprocess.run(["gcc", "-fno-builtin", *arguments, "-lm", "-latomic"], check=True)


def outcome(compiler, source, folder):
    folder.mkdir()
    compiler("-w", source, "-o", folder / "program")
    done = subprocess.run(["./program"], cwd=folder, capture_output=True, timeout=60)
    return done.stderr, done.returncode, done.stdout.splitlines()


@needs_gcc
@pytest.mark.parametrize("source", PROGRAMS, ids=lambda source: source.stem)
def test_output_is_as_with_gcc(source, tmp_path):
    expected = outcome(build_with_gcc, source, tmp_path / "gcc")
    assert expected[:2] == (b"", 0)
    assert outcome(build, source, tmp_path / "ferrule") == expected
