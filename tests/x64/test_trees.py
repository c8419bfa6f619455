import pytest
from support.back_end import assembly, roots
from support.stages import after, from_c

from ferrule.x64.listing import print_trees

# The tree mover's classic case: two calls that inline into a load, an add and a shift.
CPROP = """
.typedef @Thing = struct<i64 i32>
.funcdef @get_F <(ref<@Thing>) -> (i32)> {
  %entry(<ref<@Thing>> %this):
    %whole = GETIREF <@Thing> %this
    %field = GETFIELDIREF <@Thing 1> %whole
    %f = LOAD <i32> %field
    RET %f
}
.funcdef @Inline <(i32) -> (i32)> {
  %entry(<i32> %a):
    %r = MUL <i32> %a 4
    RET %r
}
.funcdef @f <(ref<@Thing> i32) -> (i32)> {
  %entry(<ref<@Thing>> %this <i32> %v):
    %F = CALL <(ref<@Thing>) -> (i32)> @get_F (%this)
    %sum = ADD <i32> %F %v
    %r = CALL <(i32) -> (i32)> @Inline (%sum)
    RET %r
}
"""


def test_a_getter_and_a_helper_become_one_tree():
    assert roots(CPROP)[1:] == ["FAULT_IF (EQ %0 0)", "RET (SHL (ADD (READ (ADD %0 8)) %1) 2)"]
    work = [line for line in assembly(CPROP) if not line.startswith(("mov r", "cmp", "test", "je"))]
    assert work == ["add eax, [rdi+8]", "shl eax, 2", "ret"]


def test_switched_off_it_leaves_each_value_a_root():
    assert not any("(" in root for root in roots(CPROP, without=frozenset({"trees"})))


def trees(body, **options):
    text = f"long g, h; long f(long a, long b, long c) {{ {body} }}"
    return print_trees(after("trees", from_c(text), **options))


def test_a_variable_defined_twice_is_no_obstacle():
    assert "RET (SHL (ADD (READ @g) %0) 2)" in trees("long t = g; t = (t + a) * 4; return t;")


@pytest.mark.parametrize(
    "between",
    ["*(long *)(&h + b) = c;", "other();", "__atomic_thread_fence(5);", "*(volatile long *)&h;"],
    ids=["store", "call", "fence", "volatile"],
)
def test_a_load_stays_above(between):
    printed = trees(f"long t = g; {between} return t ^ a;", optimise=False)
    assert " = READ @g" in printed


def test_a_tree_that_swallowed_a_load_stays_above_a_store():
    """Indirect use: the sum reads memory, though neither it nor the product is a load."""
    printed = trees("long t1 = g + a; long t2 = t1 * b; g = c; return t2 ^ c;")
    assert " = MUL (ADD (READ @g) %0) %1" in printed
    assert printed.index("READ @g") < printed.index("WRITE @g")


def test_arithmetic_moves_past_a_store_and_a_call():
    assert "RET (XOR (MUL %0 %1) %2)" in trees("long t = a * b; g = 1; other(); return t ^ c;")


def test_a_copy_hands_its_uses_to_its_source():
    """Tree forwarding: the product looks used once, by a copy that is used twice."""
    printed = trees("long t = a * b; long copy = t; g = copy; return copy;", optimise=False)
    assert printed.count("MUL") == 1
    assert " = MUL %0 %1" in printed


def test_a_use_in_another_block_is_counted():
    printed = trees("long t = a * b; g = t; if (c) { other(); h = t; } return 0;")
    assert " = MUL %0 %1" in printed


def test_a_load_moves_down_past_a_side_exit_and_a_division_does_not():
    text = "long f(long *p, long *q, long d) { long x = *p, y = 7 / d; return (x ^ *q) - y; }"
    printed = print_trees(after("trees", from_c(text)))
    assert " = SDIV" in printed
    assert " = READ" not in printed
