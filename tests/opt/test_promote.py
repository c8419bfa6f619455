"""Which locals and Mu objects become values, and that they still behave as memory."""

import pytest
from support.opt import Compared, census, from_c, from_text

DECLARATIONS = """
struct mixed { int n; char c; int *p; };
struct __attribute__((packed)) odd { char c; int *p; };
union word { int *p; long l; unsigned char low; };
int table[4] = {10, 20, 30, 40}; struct mixed one = {1, 2, table}, two; char bytes[32];
int _setjmp(void *); void longjmp(void *, int); long context[32];
"""
# The body, the result for x = 1, and how many locals stay in memory.
CASES = {
    "a scalar in a loop": (
        "int s = 0; for (int i = 0; i < 50 * x; i++) s += i; return s;",
        1225,
        0,
    ),
    "locals start as zero": ("int a, b[3]; return a + b[2];", 0, 0),
    "fields": ("struct mixed m = {x, 2, table}; m.p++; return m.n + m.c + *m.p;", 23, 0),
    "a copy in and out keeps the pointer": (
        "struct mixed m = one; m.n++; two = m; return two.p[x];",
        20,
        0,
    ),
    "so does a chain of copies": (
        "struct mixed a = one, b = a, c = b; two = c; return two.p[x + 3];",
        "out-of-bounds",
        0,
    ),
    "a pointer carried in a number": (
        "long n; int *p; memcpy(&n, &one.p, 8); memcpy(&p, &n, 8); return p[x];",
        20,
        0,
    ),
    "a pointer at an unknown offset": (
        "struct odd o = {1, table}; memcpy(bytes, &o, 9); char b[15]; memcpy(b, bytes, 15);"
        "memcpy(bytes + 16, b, 15); return ((struct odd *)(bytes + 16))->p[x];",
        20,
        2,
    ),
    "a number stored over a pointer keeps its capability": (
        "union word w = {table}; w.l += 4 * x; w.low += 4; return *w.p;",
        30,
        0,
    ),
    "and gains no other": (
        "union word w = {table}, v = {&one.n}; w.l = v.l; return *w.p;",
        "out-of-bounds",
        0,
    ),
    "a number alone has none": (
        "union word w = {table}, v; v.l = w.l; return *v.p;",
        "no-capability",
        0,
    ),
    "a fill of part of a field": ("long n = -x; memset(&n, 1, 3); return n >> 16;", -255, 0),
    "a double's bits": ("union { double d; int i[2]; } u = {x}; return u.i[1] >> 20;", 1023, 0),
    "an overlapping copy": (
        "int t[3] = {x, 2, 3}; __builtin_memmove(t + 1, t, 8); return t[2] * 10 + t[1];",
        21,
        0,
    ),
    "a dead store out of bounds": ("int t[2]; t[2] = x; return 0;", "out-of-bounds", 1),
    "a load that straddles the end": ("char c[7]; return *(long *)c;", "out-of-bounds", 1),
    "a fill that is too long": ("int n; memset(&n, 0, 5); return 0;", "out-of-bounds", 1),
    "volatile": ("volatile int v = x; return v;", 1, 1),
    "a variable index": ("int t[2] = {5, 6}; return t[x];", 6, 1),
    "an index that unrolling fixes": (
        "int t[3]; for (int i = 0; i < 3; i++) t[i] = x + i; return t[0] + t[2];",
        4,
        0,
    ),
}


@pytest.fixture(scope="module")
def cases():
    functions = (f"long f{n}(int x) {{ {case[0]} }}" for n, case in enumerate(CASES.values()))
    return Compared(from_c, DECLARATIONS + "\n".join(functions))


@pytest.mark.parametrize("name", CASES)
def test_locals(cases, name):
    function = f"f{list(CASES).index(name)}"
    assert (cases(function, 1), census(cases[function])["LOCAL"]) == CASES[name][1:]


def test_a_function_that_calls_setjmp_keeps_its_locals_in_memory():
    body = "int n = x; if (_setjmp(context)) return n; n = 5; longjmp(context, 1);"
    both = Compared(from_c, f"{DECLARATIONS} int f(int x) {{ {body} }}")
    assert both("f", 1) == 5


def mu_point(ending):
    return f"""
    .typedef @Point = struct<i64 array<i64 2>>
    .global @kept <ref<@Point>>
    .funcdef @f <(i64) -> (i64)> {{
      %entry(<i64> %x):
        %p = NEW <@Point>
        %whole = GETIREF <@Point> %p
        %first = GETFIELDIREF <@Point 0> %whole
        %rest = GETFIELDIREF <@Point 1> %whole
        STORE <i64> %first %x
        {ending}
        %a = LOAD <i64> %first
        %b = LOAD <i64> %second
        %sum = ADD <i64> %a %b
        RET %sum
    }}
    """


@pytest.mark.parametrize(
    ("ending", "result", "allocations"),
    [
        ("%second = GETELEMIREF <array<i64 2> i64> %rest 1", 7, 0),
        ("%second = GETELEMIREF <array<i64 2> i64> %rest -1", "out-of-bounds", 1),
        ("%second = SHIFTIREF <i64 i64> %first 1", "out-of-bounds", 1),
        ("%second = ALLOCA <i64>  STORE <ref<@Point>> @kept %p", 7, 1),
    ],
)
def test_mu_objects_that_stay_in_sight_vanish(ending, result, allocations):
    both = Compared(from_text, mu_point(ending))
    left = census(both["f"])
    assert (both("f", 7), left["NEW"], left["ALLOCA"]) == (result, allocations, 0)
