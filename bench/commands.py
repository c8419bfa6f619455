"""How long a person waits: for `ferrule run` after an edit, and for a build at -O0."""

from __future__ import annotations

from typing import Final

from bench.measure import FERRULE, Failed, Table, Tables, measure, scratch
from bench.sources import PROGRAMS

ROUNDS: Final = 10
TEN_LINES: Final = """\
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    int *squares = malloc(100 * sizeof *squares), sum = EDIT;
    for (int i = 0; i < 100; i++) squares[i] = i * i;
    for (int i = 0; i < 100; i += 3) sum += squares[i];
    printf("%d\\n", sum);
    free(squares);
}
"""


def edit_and_run() -> Tables:
    source, native = scratch() / "edited.c", scratch() / "edited"
    ours, theirs = [], []
    for edit in range(ROUNDS):
        source.write_text(TEN_LINES.replace("EDIT", str(edit)))
        ran = measure([*FERRULE, "run", source])
        built, expected = measure(["gcc", "-O2", source, "-o", native]), measure([native])
        if ran.output != expected.output:
            raise Failed(f"Ferrule printed {ran.output!r}, and gcc {expected.output!r}")
        ours.append(ran.wall)
        theirs.append(built.wall + expected.wall)
    first = measure([*FERRULE, "run", source], FERRULE_CACHE=str(scratch() / "empty")).wall
    peer = min(theirs)
    table = {
        title: {"Ferrule, ms": 1000 * wall, "gcc -O2, ms": 1000 * peer, "Ratio": wall / peer}
        for title, wall in (("After an edit", min(ours)), ("The first run ever", first))
    }
    return {"edit": table}


def quick_tier() -> Tables:
    table: Table = {}
    for name in ("lua", "zlib", "cjson"):
        command = [*FERRULE, "cc", *PROGRAMS[name].compiler_words(), "-lm", "-o", scratch() / "a"]
        full, quick = (measure([*command, level]).cpu for level in ("-O2", "-O0"))
        table[name] = {"Optimised, s": full, "-O0, s": quick, "Speed-up": full / quick}
    return {"quick": table}
