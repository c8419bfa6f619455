"""The passes that shape code for the back end, and those that spare it calls and memory."""

import pytest
from support.opt import Compared, census, census_in_loops, from_c, from_text, instructions

from ferrule.ir import ops

FUNCTIONS = """
int g, t[8] = {1, 2, 3, 4, 5, 6, 7, 8}; long number;

int dispatched(int first) {
    static void *labels[] = {&&add, &&twice, &&end};
    static const signed char code[] = {0, 1, 0, 2, 3, -1};
    const signed char *pc = code + first; int s = 0;
    goto *labels[*pc++];
add: s += 3; goto *labels[*pc++];
twice: s *= 2; goto *labels[*pc++];
end: return s;
}

static int never_written = 5, written = 6, pointed_to = 7, *pointer = &pointed_to;
int constants(int n) { written += n; *pointer += n; return never_written + written + pointed_to; }

int compared(int *p) { return (unsigned long)p >= (unsigned long)t && !((long)p & 3); }
int carried(int n) {
    int *p = malloc(4), *q = malloc(4); *p = 1; *q = 2;
    long kept = (long)p;
    if ((number = (long)q) & 3) return 0;
    return *(int *)(kept ^ n) + *(int *)(number ^ n);
}
int compressed(void) {
    int *p = malloc(4); *p = 9;
    unsigned low = (long)p; number = (char *)p - (char *)0;
    return *(int *)(number >> 32 << 32 | low);
}

NOINLINE void slow(int n, int *out) { if (n > 0) *out += n; }
NOINLINE void swap(long *slot) { int **p = (int **)slot; g += *p ? **p : 0; *p = t + 2; }
int lent(int n) {
    int s = 0;
    for (int i = -2; i < n; i++) { int v; if (i & 1) v = 10; else slow(i, &v); s += v; }
    return s;
}
int kept(int n) { int v = 1; for (int i = 0; i < n; i++) { slow(i, &v); v *= 2; } return v; }
int punned(int n) { long slot = 0; while (n--) { swap(&slot); number += !slot; } return g; }

long counted(int n) { long s = 0; for (int i = 0; i < n; i++) s += t[i]; return s; }
long down(int n) { long s = 0; for (int i = n; i >= 0; i--) s += t[i]; return s; }
long wrapping(int i, int n) { long s = 0; do s += i; while (++i < n && s > 0); return s; }

int both_hold(int a, int b) { if ((a < 3) & (b > 4)) slow(a, &g); return g; }
int either_holds(int a, int b) { if ((a < 3) | (b > 4)) slow(a, &g); return g; }

static int apply(int (*f)(int), int n) { return f(n) + 1; }
static int square(int n) { return n * n; }
NOINLINE static int scan(int *p, int *end, int unused, int step, int *from) {
    int s = *from; for (; p < end - 1; p += step) s += *p; return s;
}
NOINLINE static int taken(int unused) { return 1; }
int (*hook)(int) = taken;
int trimmed(int n) { return scan(t, t + n, n, 2, &g) + scan(t + 1, t + 3, 0, 2, &g) + taken(0); }
NOINLINE static int is_before(int *p, int *q) { return p < q; }
NOINLINE static int passes_on(int *p, int *q) { return is_before(p, q); }
int ordered(int n) { return is_before(t + n, t + 1) * 2 + passes_on(t + 1, t + n); }
int applied(int n) { return apply(square, n); }
"""


@pytest.fixture(scope="module")
def both():
    return Compared(from_c, FUNCTIONS)


def test_a_computed_goto_switches_on_its_index_and_still_checks_it(both):
    blocks = both["dispatched"].blocks
    warm = [
        inst.type.kind for b in blocks for inst in b.insts if inst.op is ops.LOAD and not b.cold
    ]
    assert set(warm) == {"int"}
    assert [both("dispatched", n) for n in (0, 4, 5)] == [9, "out-of-bounds", "out-of-bounds"]


def test_only_a_global_that_nothing_writes_is_a_constant(both):
    assert both("constants", 1) == 20
    assert {"never_written", "written", "pointed_to"} & set(both.after.symbols) == {
        "written",
        "pointed_to",
    }


def test_an_address_is_exposed_only_if_it_could_be_cast_back(both):
    assert not census(both["compared"])["PTRCAST"]
    assert (both("compressed"), both("carried", 0)) == (9, 3)


def test_a_lent_local_is_in_memory_only_around_its_call(both):
    assert both("lent", 4) == 32
    (block,) = (b for b in both["lent"].blocks if any(i.op is ops.LOCAL for i in b.insts))
    assert [inst.op.name for inst in block.insts[:3]] == ["LOCAL", "CCALL", "LOAD"]
    assert not census(both["lent"])["STORE"]


def test_a_lent_local_keeps_its_value_and_any_capability(both):
    assert (both("kept", 3), both("punned", 3)) == (16, 6)


def test_a_counter_widens_only_if_it_cannot_wrap(both):
    assert census_in_loops(both["counted"])["SEXT"] == 1  # of the element
    assert census_in_loops(both["down"])["SEXT"] == 1  # of the element
    assert (both("counted", 8), both("down", 7), both("down", -1)) == (36, 36, 0)
    assert both("wrapping", (1 << 31) - 1, 0) == -1


@pytest.mark.parametrize(
    ("name", "results"), {"both_hold": [0, 2, 0], "either_holds": [2, 2, 0]}.items()
)
def test_a_compound_condition_is_two_branches(both, name, results):
    assert census(both[name])["BRANCH2"] == 2
    assert [both(name, *pair) for pair in ((2, 0), (2, 5), (3, 4))] == results


def test_a_call_that_becomes_direct_is_inlined(both):
    assert census(both["applied"]) == {"MUL": 1, "ADD": 1, "RET": 1}


def test_a_private_function_takes_only_what_it_needs(both):
    assert [str(both[name].signature) for name in ("scan", "taken")] == [
        "(uptr<void> int<64>) -> (int<32>)",
        "(int<32>) -> (int<32>)",
    ]
    assert (both("trimmed", 5), both("trimmed", 12)) == (7, "out-of-bounds")
    assert [both("ordered", n) for n in range(3)] == [2, 0, 1]


FILL = """
.funcdef @fill <(i64) -> (i64)> {
  %entry(<i64> %n):
    %cells = ALLOCA <array<i64 7>>
    BRANCH %loop(0)
  %loop(<i64> %i):
    %cell = GETELEMIREF <array<i64 7> i64> %cells %i
    STORE <i64> %cell %i
    %next = ADD <i64> %i 1
    %more = SLT <i64> %next %n
    BRANCH2 %more %loop(%next) %done()
  %done():
    %last = LOAD <i64> %cell
    RET %last
}
"""


def test_a_repeated_loop_leaves_after_any_number_of_trips():
    both = Compared(from_text, FILL)
    assert len(instructions(both["fill"], ops.STORE)) == census_in_loops(both["fill"])["STORE"] == 4
    assert [both("fill", n) for n in range(1, 9)] == [*range(7), "out-of-bounds"]
