"""Times the collector beside the JVM's serial collector and Boehm's, and prints a table.

    python bench/gc/run.py [--runs N] [WORKLOAD...]

It needs gcc, a JDK and Boehm's library (Debian's libgc-dev). Each figure is from the run with the
least CPU time. Every contestant runs on one core with its default settings, and must print the
same result. The "churn" workloads are C alone, beside glibc's malloc.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
FERRULE = [sys.executable, "-m", "ferrule"]
MU_SIZES = {"binary_trees": 18, "gcbench": 18, "old_to_young": 20_000_000}
CHURNED_BYTES = 20 * 10**9
# A pause as Ferrule and boehm.h log it, and as the JVM does.
PAUSE = re.compile(r" in (\d+) us$|Pause .* ([\d.]+)ms$", re.MULTILINE)


class Result(NamedTuple):
    seconds: float
    mebibytes: float
    longest_pause: float  # in milliseconds
    output: str


def build(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True)


def contestants(workload: str, folder: Path) -> dict[str, list[object]]:
    """Build a workload in each way, and give the commands that run it."""
    ours, theirs = folder / "ferrule", folder / "gcc"
    if workload not in MU_SIZES:
        build(*FERRULE, "cc", "-O2", HERE / "churn.c", "-o", ours)
        arguments = [workload.removeprefix("churn_"), CHURNED_BYTES]
        if workload == "churn_leak":
            return {"Ferrule": [ours, *arguments]}
        build("gcc", "-O2", HERE / "churn.c", "-o", theirs)
        return {"Ferrule": [ours, *arguments], "glibc": [theirs, *arguments]}
    size = MU_SIZES[workload]
    build(*FERRULE, "build", HERE / f"{workload}.uir", "-o", ours)
    build("javac", "-d", folder, HERE / f"{workload}.java")
    build("gcc", "-O2", HERE / f"{workload}.c", "-lgc", "-o", theirs)
    java = ["java", "-XX:+UseSerialGC", "-Xlog:gc:stderr", "-cp", folder, workload, size]
    return {"Ferrule": [ours, size], "JVM Serial": java, "Boehm": [theirs, size]}


def measure(command: list[object]) -> Result:
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env={**os.environ, "FERRULE_GC_LOG": "1", "GC_MARKERS": "1"},
        )
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        logged = log.read()
    if status:
        sys.exit(f"{command[0]} failed:\n{logged[-2000:]}")
    pauses = [int(us) / 1000 if us else float(ms) for us, ms in PAUSE.findall(logged)]
    seconds = usage.ru_utime + usage.ru_stime
    return Result(seconds, usage.ru_maxrss / 1024, max(pauses, default=0), output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[*MU_SIZES, "churn_free", "churn_leak"])
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| Workload | Collector | CPU seconds | Peak MiB | Longest pause, ms |")
    print("|---|---|---:|---:|---:|")
    for workload in options.workloads:
        with tempfile.TemporaryDirectory() as folder:
            commands = contestants(workload, Path(folder))
            rounds = [[measure(c) for c in commands.values()] for _ in range(options.runs)]
        if len({result.output for results in rounds for result in results}) != 1:
            sys.exit(f"{workload}: the results differ")
        for name, results in zip(commands, zip(*rounds, strict=True), strict=True):
            seconds, mebibytes, pause, _ = min(results)
            print(f"| {workload} | {name} | {seconds:.2f} | {mebibytes:.0f} | {pause:.1f} |")


if __name__ == "__main__":
    main()
