"""How compile time grows with each dimension of a C program."""

from __future__ import annotations

import gc
import resource
from collections.abc import Callable
from typing import Final

from bench.measure import Table, Tables
from ferrule.vm.compiling import Inputs


def functions(count: int) -> str:
    return "".join(
        f"int f{n}(int *p, int k) {{ int s = {n}; while (k--) s += p[k] * {n}; return s; }}\n"
        for n in range(count)
    )


def blocks(count: int) -> str:
    steps = (f"if (p[{n % 50}] > s) s = g(s + {n});\n" for n in range(count // 2))
    return f"int g(int); int f(int *p, int s) {{ {''.join(steps)} return s; }}"


def live_pointers(count: int) -> str:
    """Each is live across calls, and across as many blocks as there are pointers."""
    made = "".join(f"int *p{n} = g({n});\n" for n in range(count))
    used = "".join(f"if (*p{n} > s) s = h(s);\n" for n in range(count))
    return f"int *g(int); int h(int); int f(int s) {{ {made} {used} return s; }}"


def switch_cases(count: int) -> str:
    cases = (f"case {3 * n}: s += p[{n % 50}] ^ {n}; break;\n" for n in range(count))
    loop = f"while (k--) switch (p[k]) {{ {''.join(cases)} }}"
    return f"int f(int *p, int k, int s) {{ {loop} return s; }}"


def initialiser(count: int) -> str:
    rows = "".join(f'{{{n}, "name {n}", {n}.5}},\n' for n in range(count))
    return f"struct {{ int id; const char *name; double weight; }} table[] = {{ {rows} }};"


DIMENSIONS: Final[dict[str, tuple[Callable[[int], str], int]]] = {
    "Functions in a file": (functions, 100),
    "Blocks in a function": (blocks, 400),
    "Live pointers": (live_pointers, 200),
    "Switch cases": (switch_cases, 200),
    "Rows of an initialiser": (initialiser, 3000),
}


def compile_seconds(source: str) -> float:
    """CPU time, with clang's but without Python's start-up, which would hide the growth."""

    def spent() -> float:
        whose = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
        return sum(sum(resource.getrusage(who)[:2]) for who in whose)

    gc.collect()
    gc.disable()  # as good as what the commands do
    try:
        start = spent()
        inputs = Inputs([], texts={"generated.c": source})
        inputs.compile(inputs.module())
        return spent() - start
    finally:
        gc.enable()


def scaling() -> Tables:
    table: Table = {}
    for title, (generate, size) in DIMENSIONS.items():
        small = min(compile_seconds(generate(size)) for _ in range(3))
        large = compile_seconds(generate(10 * size))
        table[title] = {"n": size, "n, s": small, "10 n, s": large, "Growth": large / small}
    return {"scaling": table}
