"""Runs commands and says what they cost."""

from __future__ import annotations

import atexit
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Final, NamedTuple, TypeVar

Key = TypeVar("Key")
Result = TypeVar("Result")
Command = Sequence[object]
Table = dict[str, dict[str, float]]  # by row, then by column
Tables = dict[str, Table]

HERE: Final = Path(__file__).resolve().parent
FERRULE: Final = (sys.executable, "-m", "ferrule")


class Failed(Exception):
    """A command failed, or contestants disagreed, so there is no figure."""


class Cost(NamedTuple):
    cpu: float
    wall: float
    mebibytes: float
    output: str


@cache
def scratch() -> Path:
    folder = tempfile.mkdtemp(prefix="ferrule-bench-")
    atexit.register(shutil.rmtree, folder)
    return Path(folder)


@cache
def launcher() -> Path:
    path = scratch() / "launcher"
    subprocess.run(["gcc", "-O1", HERE / "launcher.c", "-o", path], check=True)
    return path


def measure(command: Command, **settings: str) -> Cost:
    """`settings` are added to the environment."""
    words = list(map(str, command))
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"} | settings
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    with tempfile.NamedTemporaryFile("r") as report:
        done = subprocess.run(
            [launcher(), report.name, *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            cwd=HERE.parent,
            env=environment,
        )
        if done.returncode:
            raise Failed(f"{shlex.join(words)} exited {done.returncode}:\n{done.stderr[-2000:]}")
        cpu, wall, mebibytes = map(float, report.read().split())
    return Cost(cpu, wall, mebibytes, done.stdout)


def race(commands: Mapping[Key, Command], rounds: int) -> dict[Key, Cost]:
    """Each command's run of least CPU time. They take turns, so that drift hits all alike."""
    runs = [{key: measure(command) for key, command in commands.items()} for _ in range(rounds)]
    if len({cost.output for costs in runs for cost in costs.values()}) != 1:
        raise Failed(f"these print different results: {', '.join(map(str, commands))}")
    return {key: min(costs[key] for costs in runs) for key in commands}


def on_all_cores(action: Callable[[Key], Result], keys: Sequence[Key]) -> dict[Key, Result]:
    launcher()  # before the threads, which would each build it
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return dict(zip(keys, pool.map(action, keys), strict=True))
