"""Random programs from csmith must give gcc's checksum. CSMITH_SEEDS=0:1000 widens the run."""

import os
import shutil
import subprocess

import pytest
from support.c import build, needs_gcc, output_of

HEADERS = "-I/usr/include/csmith"
SEEDS = range(*map(int, os.environ.get("CSMITH_SEEDS", "0:20").split(":")))

pytestmark = [
    pytest.mark.shared,
    needs_gcc,
    pytest.mark.skipif(not shutil.which("csmith"), reason="needs csmith"),
]


@pytest.mark.parametrize("seed", SEEDS)
def test_checksum(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run(["csmith", "--seed", str(seed), "--max-funcs", "5", "-o", "a.c"], check=True)
    subprocess.run(["gcc", "-w", HEADERS, "a.c", "-o", "native"], check=True)
    try:
        expected = subprocess.run(["./native"], capture_output=True, text=True, timeout=0.5).stdout
    except subprocess.TimeoutExpired:
        pytest.skip("csmith's programs need not end")
    build("-w", "-O0" if seed % 8 == 0 else "-O2", HEADERS, "a.c")
    assert output_of("a.out") == expected
