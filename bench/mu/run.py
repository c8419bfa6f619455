"""Times Mu's exceptions and stacks beside C++'s, and the example language beside CPython.

    python bench/mu/run.py [--runs N] [--only control|tiny]

It needs g++. Each figure is the least CPU time of a whole process, start-up and any compilation
included, and both contestants must print the same.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
TINY = HERE.parents[1] / "examples" / "tiny"
ROUNDS = 1_000_000
EVENTS_PER_ROUND = {"throw": 1, "switch": 2}


def timed(command: list[object]) -> tuple[float, bytes]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.check_output([str(word) for word in command])
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, output


def race(ours: list[object], theirs: list[object], runs: int) -> tuple[float, float]:
    results = [min(timed(command) for _ in range(runs)) for command in (ours, theirs)]
    if results[0][1] != results[1][1]:
        sys.exit(f"{ours} and {theirs} print different results")
    return results[0][0], results[1][0]


def control(runs: int) -> None:
    print("| | Ferrule, ns | C++, ns | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        mu, cpp = Path(folder, "mu"), Path(folder, "cpp")
        for name, events in EVENTS_PER_ROUND.items():
            timed([sys.executable, "-m", "ferrule", "build", HERE / f"{name}.uir", "-o", mu])
            timed(["g++", "-O2", HERE / f"{name}.cpp", "-o", cpp])
            times = race([mu, ROUNDS], [cpp, ROUNDS], runs)
            ours, theirs = (seconds * 1e9 / ROUNDS / events for seconds in times)
            print(f"| {name} | {ours:.1f} | {theirs:.0f} | {ours / theirs:.3f} |")


def tiny(runs: int) -> None:
    print("| | Tiny, s | CPython, s | Speed-up |\n|---|---|---|---|")
    for sample in sorted(TINY.glob("samples/*.py")):
        ours, theirs = race(
            [sys.executable, TINY / "tiny.py", sample], [sys.executable, sample], runs
        )
        print(f"| {sample.stem} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", choices=("control", "tiny"))
    arguments = parser.parse_args()
    for table in control, tiny:
        if arguments.only in (None, table.__name__):
            table(arguments.runs)
