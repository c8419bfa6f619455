import pytest
from support.opt import (
    Compared,
    census,
    census_in_loops,
    from_c,
    from_text,
    instructions,
    optimised,
)

from ferrule.ir import ops


def test_helpers_vanish_and_locations_name_each_caller():
    both = Compared(
        from_c,
        """static int inner(int *p) { return *p; }
        static int outer(int *p) { return inner(p) + 1; }
        int f(int *p) { return outer(p); }""",
    )
    assert list(both.after.symbols) == ["f"]
    loc = instructions(both["f"], ops.LOAD)[0].loc
    chain = [loc, loc.caller, loc.caller.caller]
    assert [(at.function, at.line - loc.line) for at in chain] == [
        ("inner", 0),
        ("outer", 1),
        ("f", 2),
    ]


def test_a_pointer_to_a_finished_frame_still_faults():
    both = Compared(
        from_c,
        """
        int *saved;
        static inline int *leak(int n) { int local = n; return &local; }
        static inline void stash(int n) { int local[n]; saved = local; }
        int returned(void) { return *leak(1); }
        int stored(void) { stash(2); return *saved; }
        """,
    )
    assert both("returned") == both("stored") == "use-after-return"


def test_an_inlined_local_is_cleared_for_each_call():
    both = Compared(
        from_c,
        """
        static int once(int i) { int seen[4], old = seen[i]; seen[i] = 9; return old + seen[0]; }
        int f(int n) { int sum = 0; for (int i = 0; i < n; i++) sum += once(n); return sum; }
        """,
    )
    assert not census(both["f"])["CCALL"]
    assert both("f", 3) == 0


@pytest.mark.parametrize("local", ["_Alignas(8192) char t[64]", "char t[2 << 20]"])
def test_a_local_that_needs_the_heap_ends_with_each_call(local):
    callee = f"__attribute__((always_inline)) static int g(int i) {{ {local}; return t[i]; }}"
    module = optimised(from_c(callee + "int f(int n) { while (g(n)) n--; return n; }"))
    assert not census(module.symbols["f"])["LOCAL"]


def test_doubling_at_each_level_does_not_grow_without_bound():
    levels = (
        f"char *f{n + 1}(char *p, long i) {{ return f{n}(f{n}(p, i), i); }}" for n in range(30)
    )
    module = optimised(from_c("char *f0(char *p, long i) { return p + i; }" + "".join(levels)))
    assert max(census(function).total() for function in module.functions) < 1000


def test_what_may_be_replaced_or_says_no_is_still_called():
    module = optimised(
        from_c(
            """
            __attribute__((weak)) int weak(void) { return 1; }
            NOINLINE static int unwilling(void) { return 2; }
            int f(void) { return weak() + unwilling(); }
            """
        )
    )
    assert census(module.symbols["f"])["CCALL"] == 2


def test_only_what_is_unreachable_and_private_is_dropped():
    module = optimised(
        from_c(
            """
            static int tabled(void) { return 1; } int (*table[])(void) = {tabled};
            __attribute__((constructor)) static void early(void) {}
            static int datum; static int lost(void) { return datum; }
            int f(void) { int never = 0; return never ? lost() : 0; }
            """
        )
    )
    assert sorted(module.symbols) == ["early", "f", "table", "tabled"]


CATCHING = """
.funcdef @thrower <(i64) -> (i64)> {
  %entry(<i64> %x):
    %bad = EQ <i64> %x 0
    BRANCH2 %bad %throw() %fine()
  %throw():
    %e = NEW <i64>
    THROW %e
  %fine():
    RET %x
}
.funcdef @middle <(i64) -> (i64)> {
  %entry(<i64> %x):
    %y = SUB <i64> %x 1
    TAILCALL <(i64) -> (i64)> @thrower (%y)
}
.funcdef @passing <(i64) -> (i64)> {
  %entry(<i64> %x):
    %y = CALL <(i64) -> (i64)> @outside (%x) EXC(%ok(%y) %caught(%x))
  %ok(<i64> %r):
    RET %r
  %caught(<i64> %s) [%e]:
    %t = SUB <i64> %s 100
    RET %t
}
.funcdef @outside <(i64) -> (i64)> {
  %entry(<i64> %x):
    %y = CALL <(i64) -> (i64)> @middle (%x)
    %z = ADD <i64> %y %y
    RET %z
}
"""


@pytest.mark.parametrize("callee", ["never", "auto"])
def test_an_exception_reaches_its_handler_through_inlined_frames(callee):
    def read(text):
        module = from_text(text)
        module.symbols["thrower"].inline = callee
        return module

    both = Compared(read, CATCHING)
    assert (both("passing", 4), both("passing", 1)) == (6, -99)
    (call,) = instructions(both["passing"], ops.CALL)
    assert call.args[0].aux.name == ("thrower" if callee == "never" else "outside")


def test_recursion():
    both = Compared(
        from_c,
        """
        int gcd(int a, int b) { return b ? gcd(b, a % b) : a; }
        int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        int mixed(int n) { return n < 2 ? 1 : n & 1 ? mixed(n - 1) * 3 : mixed(n - 2) + n; }
        int chain(int n, int *up) { int mine = n; return n ? chain(n - 1, &mine) : *up; }
        int chained(int n) { return chain(n, 0); }
        int endless(int n) { return endless(n + 1); }
        """,
    )
    assert (both("gcd", 84, 36), both("fib", 12), both("chained", 3)) == (12, 144, 1)
    assert both("mixed", 7) == 39
    assert not census(both["gcd"])["CCALL"]
    assert census_in_loops(both["fib"])["CCALL"] == census(both["fib"])["CCALL"] == 1
    assert not census_in_loops(both["endless"])
