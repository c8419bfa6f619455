"""Side exits, threading, diamonds, sinking and loops."""

import pytest
from support.opt import Compared, census, census_in_loops, from_c, from_text, instructions

from ferrule.ir import ops
from ferrule.ir.opcode import ENDS
from ferrule.opt.exits import split_side_exits

SIDE_EXITS = """
.funcdef @f <(i64 i64) -> (i64)> {
  %entry(<i64> %a <i64> %b):
    %small = SLT <i64> %a 100
    GUARD %small %failed(1)
    %q = SDIV <i64> %a %b EXC(%failed(2))
    %r = SDIV <i64> %q 3 EXC(%done(%r) %failed(3))
  %failed(<i64> %why):
    %negated = SUB <i64> 0 %why
    BRANCH %done(%negated)
  %done(<i64> %result):
    RET %result
}
"""


def test_side_exits_become_terminators_with_cold_targets():
    function = from_text(SIDE_EXITS).symbols["f"]
    split_side_exits(function)
    assert not any(inst.exits for block in function.blocks for inst in block.insts[:-1])
    leaving = [block.insts[-1] for block in function.blocks if len(block.insts[-1].exits) == 2]
    assert [inst.op for inst in leaving] == [ops.BRANCH2, ops.SDIV, ops.SDIV]
    assert [[edge.target.cold for edge in inst.exits] for inst in leaving] == [[False, True]] * 3
    assert not any(inst.exits[0].args for inst in leaving if not inst.op.effects & ENDS)


def test_side_exits_are_still_taken():
    both = Compared(from_text, SIDE_EXITS)
    assert [both("f", *pair) for pair in ((90, 2), (100, 2), (90, 0))] == [15, -1, -2]
    assert [len(inst.exits) for inst in instructions(both["f"], ops.SDIV)] == [2, 0]


FUNCTIONS = """
int g, t[8] = {1, 2, 3, 4, 5, 6, 7, 8};
struct v { int n; int *p; } vector = {8, t};
static int half(int n, int *out) { if (n & 1) return 0; *out = 100 / n; return 1; }
int threaded(int n) { int h; if (half(n, &h)) { g = h; return h; } return g = -1; }
int retested(int n) { if (n > 3) g = 1; else t[0] = 2; if (n > 3) g++; else t[0]++; return g; }
int clamp(int n) { return n < 0 ? 0 : n > 9 ? 9 : n; }
int guarded(int n) { return n ? 100 / n : 0; }
int rarely(int n) { int buffer[64]; if (n) { other(buffer); g++; } return g; }
int carried(int n) { int seen[4], s = 0; while (n--) s += seen[n & 3]++; return s; }
int product(int n, int k) { int s = 0; for (int i = 0; i < n; i++) s += i ^ k * k; return s; }
NOINLINE int sum(struct v *v, int n) {
    int s = 0; for (int i = 0; i < n; i++) s += v->p[i]; return s;
}
int summed(int n, int is_null) { return sum(is_null ? 0 : &vector, n); }
NOINLINE int late(struct v *v, int n) {
    int s = 0; for (int i = 0; i < n; i++) { if (t[i] == 1 - g) break; s += v->n; } return s;
}
int broken(int n) { return late(0, n); }
NOINLINE void fill(struct v *v) { for (int i = 0; i < v->n; i++) v->p[i] = 2; }
int refilled(void) { struct v v = {8, &v.n}; fill(&v); return v.n; }
struct total { int sum, odd; };
NOINLINE void add_up(struct total *to, int *from, int n) {
    for (int i = 0; i < n; i++) { to->sum += from[i]; to->odd += from[i + 1] & 1; }
}
NOINLINE void add_into(int *to, int *from, int n) { for (int i = 0; i < n; i++) *to += from[i]++; }
int added(int n) { add_up(n ? (struct total *)(t + 2) : 0, t, n); return t[2] * 100 + t[3]; }
int aliased(void) { add_into(t + 1, t, 3); return t[1]; }
int counted(int n) { for (int i = 0; i < 4; i++) n = n * n + i; return n; }
int tangled(int n) {
    int s = 0; if (n & 1) goto in; while (n > 0) { s += g++; in: n -= 2; } return s;
}
"""


@pytest.fixture(scope="module")
def both():
    return Compared(from_c, FUNCTIONS)


def test_a_callees_outcome_is_not_tested_again(both):
    assert census(both["threaded"])["BRANCH2"] == census(both["retested"])["BRANCH2"] == 1
    assert [both("threaded", n) for n in (4, 3, 0)] == [25, -1, "division-by-zero"]
    assert [both("retested", n) for n in (3, 4)] == [0, 2]


def test_only_harmless_arms_become_selects(both):
    assert census(both["clamp"])["SELECT"]
    assert [both("clamp", n) for n in (-3, 4, 12)] == [0, 4, 9]
    assert not census(both["guarded"])["SELECT"]
    assert both("guarded", 0) == 0


def test_a_local_is_made_only_where_it_is_needed_but_never_in_a_loop(both):
    assert not any(inst.op is ops.LOCAL for inst in both["rarely"].blocks[0].insts)
    assert census(both["rarely"])["LOCAL"] == 1
    assert not census_in_loops(both["carried"])["LOCAL"]
    assert both("carried", 9) == 6


def test_a_loop_tests_once_and_computes_invariants_before(both):
    inside = census_in_loops(both["product"])
    assert (inside["MUL"], inside["BRANCH2"], inside["BRANCH"]) == (0, 1, 0)
    assert both("product", 3, 2) == 15


def test_a_hoisted_load_faults_only_if_the_loop_would_have(both):
    assert census_in_loops(both["sum"])["LOAD"] == census_in_loops(both["late"])["LOAD"] == 1
    results = [both("summed", *arguments) for arguments in ((3, 0), (0, 1), (1, 1), (9, 0))]
    assert results == [6, 0, "null-pointer", "out-of-bounds"]
    assert both("broken", 5) == 0


def test_a_load_that_the_loop_may_change_stays(both):
    assert both("refilled") == 2


def test_what_a_loop_updates_is_not_loaded_again_unless_something_else_may_change_it(both):
    inside = census_in_loops(both["add_up"])
    assert (inside["LOAD"], inside["STORE"]) == (2, 2)
    assert [both("added", n) for n in (0, 4)] == [304, 1605]
    assert census_in_loops(both["add_into"])["LOAD"] == 2
    both("aliased")


def test_a_few_constant_trips_are_unrolled(both):
    assert not census(both["counted"])["BRANCH2"]
    assert both("counted", 1) == 39


def test_a_cycle_with_two_entries(both):
    assert [both("tangled", n) for n in (6, 7)] == [3, 3]
