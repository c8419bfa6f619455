"""Which loads and stores go, and which must stay."""

import pytest
from support.opt import Compared, census, from_c

DECLARATIONS = """
struct s { int a, b; int *p; int t[256]; };
int g, h[4];
NOINLINE int pure(int *p) { return *p; }
NOINLINE void lend(int *p) { *p = 1; }
"""
# The body of f(struct s *s, int *q, int n), and the loads and stores that are left.
CASES = {
    "a second load": ("return s->a + s->a;", 1, 0),
    "a load of what was stored": ("s->a = n; return s->a;", 0, 1),
    "a narrower one": ("s->a = n; return *(char *)&s->a;", 0, 1),
    "a wider one": ("s->a = n; return *(long *)s >> 32;", 1, 1),
    "through a reloaded pointer": ("return *s->p + *s->p;", 2, 0),
    "past another field": ("s->a = n; s->b = 1; return s->a;", 0, 2),
    "past an overlapping byte": ("s->a = n; ((char *)s)[3] = 1; return s->a;", 1, 2),
    "past an unknown pointer of any type": ("s->a = n; *(float *)q = 1; return s->a;", 1, 2),
    "past an array that starts later": ("s->a = n; s->t[n & 255] = 1; return s->a;", 0, 2),
    "past an index that may be negative": ("s->a = n; s->t[n] = 1; return s->a;", 1, 2),
    "past another global": ("g = n; h[n] = 1; return g;", 0, 2),
    "past a local": ("int t[4]; g = n; t[n] = 1; return g;", 0, 2),
    "past a call that only reads": ("s->a = n; pure(q); return s->a;", 0, 1),
    "past a call that writes": ("s->a = n; lend(q); return s->a;", 1, 1),
    "past free": ("s->a = n; free(q); return s->a;", 1, 1),
    "past a fence": ("g = n; __atomic_thread_fence(__ATOMIC_SEQ_CST); return g;", 1, 1),
    "past a copy": ("s->b = n; memcpy(s, q, n); return s->b;", 1, 1),
    "from both arms": ("if (n) s->a = pure(q); else s->a = 2; return s->a;", 0, 2),
    "from one arm": ("if (n) s->a = 1; return s->a;", 1, 1),
    "across a loop that leaves it": ("g = 1; while (n--) h[n] = n; return g;", 0, 2),
    "across a loop that may not": ("g = 1; while (n--) q[n] = n; return g;", 1, 2),
    "volatile": ("volatile int *v = q; *v = 1; *v = 2; return *v + *v;", 2, 2),
    "an overwritten store": ("s->a = 1; s->a = 2; return 0;", 0, 1),
    "one that may be read first": ("s->a = 1; n = *q; s->a = 2; return n;", 1, 2),
    "one that a callee may read": ("s->a = 1; n = pure(q); s->a = 2; return n;", 0, 2),
    "a pointer under a number": ("s->p = q; *(long *)&s->p = n; return 0;", 0, 2),
    "a dead load": ("int unused = *q; return 0;", 1, 0),
    "a dead load that is valid": ("int unused = h[3]; return 0;", 0, 0),
    "a dead load that is not": ("int unused = h[4]; return 0;", 1, 0),
}


@pytest.fixture(scope="module")
def cases():
    functions = (
        f"int f{n}(struct s *s, int *q, int n) {{ {case[0]} }}"
        f"int run{n}(int n, int at) {{ struct s *s = malloc(sizeof *s); s->p = &g; s->b = 3;"
        f" int (*volatile f)() = f{n}; return f(s, at < 0 ? &g : (int *)s + at, n); }}"
        for n, case in enumerate(CASES.values())
    )
    return Compared(from_c, DECLARATIONS + "\n".join(functions))


@pytest.mark.parametrize("name", CASES)
def test_accesses(cases, name):
    number = list(CASES).index(name)
    left = census(cases[f"f{number}"])
    assert (left["LOAD"], left["STORE"]) == CASES[name][1:]
    for n, alias in ((0, 0), (1, -1), (3, 0), (2, 1)):
        cases(f"run{number}", n, alias)


def test_a_load_after_free_still_faults():
    text = "int f(void) { int *p = malloc(4); *p = 1; free(p); return *p; }"
    assert Compared(from_c, text)("f") == "use-after-free"
