"""Installed as a user would, away from the checkout, Ferrule runs the demo's programs."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
pytestmark = pytest.mark.shared


def from_a_wheel(pip, folder):
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
    return f"{next(folder.glob('ferrule-*.whl'))}[c]"


def from_git(pip, folder):
    return f"ferrule[c] @ git+file://localhost{ROOT}"


@pytest.mark.parametrize("requirement", [from_a_wheel, from_git])
def test_the_demo(requirement, tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["FERRULE_CACHE"] = str(tmp_path / "cache")

    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    pip, ferrule = [tmp_path / "venv/bin/pip", "--quiet"], tmp_path / "venv/bin/ferrule"
    installed = run(*pip, "install", requirement(pip, tmp_path))
    assert installed.returncode == 0, installed.stderr
    for name in ("primes.c", "overflow.c"):
        shutil.copy(ROOT / "examples" / name, tmp_path)

    assert run(ferrule, "run", "primes.c", "--", "12").stdout == "primes up to 12: 2 3 5 7 11\n"
    stopped = run(ferrule, "run", "overflow.c")
    assert stopped.returncode == -signal.SIGABRT
    assert "ferrule: out-of-bounds" in stopped.stderr
    assert "overflow.c:11" in stopped.stderr
