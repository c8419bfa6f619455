"""Times Mu kernels that do not allocate beside the same C under gcc -O2.

    python bench/kernels/run.py [--runs N] [KERNEL...]

Each figure is the least CPU time of a whole process, and both contestants must print the same.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
SIZES = {"recursion": 42, "n_body": 2_000_000, "sort": 4_000_000, "sieve": 800}


def timed(*command: object) -> tuple[float, bytes]:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.check_output([str(word) for word in command])
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, output


def race(name: str, folder: Path, runs: int) -> tuple[float, float]:
    mu, c = folder / "mu", folder / "c"
    timed(sys.executable, "-m", "ferrule", "build", HERE / f"{name}.uir", "-o", mu)
    timed("gcc", "-O2", HERE / f"{name}.c", "-lm", "-o", c)
    rounds = [(timed(mu, SIZES[name]), timed(c, SIZES[name])) for _ in range(runs)]
    ours, theirs = map(min, zip(*rounds, strict=True))
    if ours[1] != theirs[1]:
        sys.exit(f"{name}: Mu printed {ours[1]!r}, and C {theirs[1]!r}")
    return ours[0], theirs[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("kernels", nargs="*", default=list(SIZES), metavar="KERNEL")
    arguments = parser.parse_args()
    print("| | Mu, s | gcc -O2, s | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.kernels:
            ours, theirs = race(name, Path(folder), arguments.runs)
            print(f"| {name} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |")
