"""Which locals may stay on the stack. A wrong "does not escape" would break safety."""

import pytest
from support.opt import from_c, instructions, optimised

from ferrule.ir import ops
from ferrule.ir.module import Summary

CALLEES = """
int *global; long number; void (*hook)(int *); struct box { int *p; };
NOINLINE int reads(int *p) { return *p; }
NOINLINE void writes(int *p) { *p = 1; }
NOINLINE void keeps(int *p) { global = p; }
NOINLINE int *second(int *a, int *b) { *a = 0; return b + 1; }
NOINLINE void frees(int *p) { free(p); }
NOINLINE void stops(void) { for (;;) {} }
NOINLINE int odd(int *p, int *q, int n);
NOINLINE int even(int *p, int *q, int n) { return n ? odd(p, q, n - 1) + 1 : *p; }
NOINLINE int odd(int *p, int *q, int n) { if (!n) global = q; return even(p, q, n - 1) + 1; }
NOINLINE int turns(int *p, int *q, int *r, int n) {
    if (n) return turns(q, r, p, n - 1) * 3; global = r; return 0;
}
__attribute__((weak)) int replaceable(int *p) { return *p; }
NOINLINE int acquires(int *p) { return __atomic_load_n(p, __ATOMIC_ACQUIRE); }
"""
STAYS = {
    "indexed": "t[n] = 1;",
    "read by a callee": "number = reads(t);",
    "written by a callee": "writes(t + n);",
    "returned by a callee and read": "number = *second(global, t);",
    "not the argument that is returned": "global = second(t, global);",
    "compared": "number = t + n == global;",
    "chosen between": "writes(n ? t : global);",
    "walked": "for (int *p = t; p < t + n; p++) *p = 1;",
    "copied": "memcpy(global, t, n);",
    "through mutual recursion": "even(t, global, n);",
}
ESCAPES = {
    "stored": "global = t + n;",
    "stored by a callee": "keeps(t);",
    "returned": "return t + n;",
    "returned by a callee and stored": "global = second(global, t);",
    "returned by a callee and returned": "return second(global, t);",
    "exposed": "number = (long)t;",
    "chosen and stored": "global = n ? t : 0;",
    "carried round a loop": "int *p = 0, *q = 0; while (n--) { q = p; p = t; } global = q;",
    "given to an unknown function": "other(t);",
    "given to an indirect call": "hook(t);",
    "given to a weak function": "replaceable(t);",
    "given through the wrong signature": "((void (*)(long, int *))reads)(0, t);",
    "freed": "frees(t);",
    "stored in another local": "struct box b[2]; b[n].p = t; global = b[number].p;",
    "exchanged atomically": "__atomic_exchange_n(&global, t, __ATOMIC_SEQ_CST);",
    "stored deep in a recursion": "even(global, t, n);",
    "stored once the arguments have turned": "turns(t, global, global, n);",
}
BODIES = STAYS | ESCAPES


@pytest.fixture(scope="module")
def module():
    functions = (
        f"int *f{n}(int n) {{ int t[4]; {body} return 0; }}"
        for n, body in enumerate(BODIES.values())
    )
    return optimised(from_c(CALLEES + "\n".join(functions)))


@pytest.mark.parametrize("name", BODIES)
def test_a_local(module, name):
    function = module.symbols[f"f{list(BODIES).index(name)}"]
    (local,) = (inst.aux for inst in instructions(function, ops.LOCAL) if inst.aux.name == "t")
    assert local.escapes == (name in ESCAPES)


@pytest.mark.parametrize(
    ("name", "summary"),
    {
        "reads": Summary(0, 0, frees=False, writes=False),
        "writes": Summary(0, 0, frees=False),
        "keeps": Summary(1, 0, frees=False),
        "second": Summary(0, 0b10, frees=False),
        "frees": Summary(1, 0),
        "stops": Summary(0, 0, frees=False, writes=False, returns=False),
        "even": Summary(0b10, 0, frees=False),
        "turns": Summary(0b111, 0, frees=False),
        "acquires": Summary(0, 0),
        "replaceable": Summary(),
    }.items(),
)
def test_a_summary(module, name, summary):
    assert module.symbols[name].summary == summary
