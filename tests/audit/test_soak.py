"""A short run of soak.c, which checks its own results."""

from pathlib import Path

import pytest
from support.runtime import run

from ferrule.cli.main import main

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def soak(tmp_path_factory):
    program = tmp_path_factory.mktemp("soak") / "soak"
    files = [str(HERE / name) for name in ("soak.uir", "soak.c")]
    assert main(["build", *files, "--entry", "@start", "-o", str(program)]) == 0
    return program


def test_threads_signals_and_exposed_functions_mix(soak):
    result = run(soak, "8")
    assert (result.returncode, result.stderr, result.stdout.count("\n")) == (0, "", 8)


@pytest.mark.shared
def test_memory_is_flat(soak):
    sizes = list(map(int, run(soak, "150", check=True).stdout.split()))
    assert max(sizes[100:]) < 1.5 * max(sizes[:100])
