"""Loading cached SQLite, beside importing sqlite3: python bench/calls/load.py PATH/sqlite3.c

Each figure is the least CPU time of a whole process, over interleaved rounds.
"""

import os
import subprocess
import sys

ROUNDS = 15
SCRIPTS = {
    "import sqlite3": "import sqlite3",
    "ferrule.load_c": (
        "import sys, ferrule\n"
        "ferrule.load_c(sys.argv[1], define={'SQLITE_OMIT_LOAD_EXTENSION': None})"
        ".sqlite3_libversion()"
    ),
}


def seconds(script):
    child = subprocess.Popen([sys.executable, "-c", script, sys.argv[1]])
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime


def main():
    rounds = [[seconds(script) for script in SCRIPTS.values()] for _ in range(ROUNDS)]
    best = [min(column) for column in zip(*rounds, strict=True)]
    for name, figure in zip(SCRIPTS, best, strict=True):
        print(f"{name:16}{1000 * figure:6.0f} ms{figure / best[0]:6.1f}x")


if __name__ == "__main__":
    main()
