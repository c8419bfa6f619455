"""Mutation tests: each way of weakening optimised code must be refused, wherever it is applied."""

import pytest
from support.stages import after, from_c, instructions

from ferrule.errors import InternalError
from ferrule.ir import ops, raw
from ferrule.ir.checks import HIGH, LOW, NULL
from ferrule.ir.types import I64, VOID
from ferrule.ir.values import Value, const
from ferrule.safety.validator import validate

# Each access has a pointer of its own, so no check is spare and every mutant is unsafe.
PROGRAM = """
long table[8];
void *memcpy(void *, const void *, unsigned long);
__attribute__((noinline)) void fill(long *to, long i) { to[i] = i; }
long f(struct pair *s, long *p, long **q, char *x, char *y, long *r, long i, int n) {
    long local[4];
    fill(local, i);
    s->a = s->b;
    if (n) { *q = p; memcpy(x, y, i); }
    free(x);
    long sum = s->a + table[i] + local[n];
    for (int k = 0; k < n; k++) { sum += r[k]; if (__builtin_expect(sum == 7, 0)) other(); }
    return sum;
}
"""
CHECKS = (
    raw.CHECK,
    raw.CHECK_OFFSET,
    raw.CHECK_RANGE,
    raw.CHECK_INDEX,
    raw.MEASURE,
    raw.FORGET,
    raw.OPEN,
)


def optimised():
    function = after("checks", from_c(PROGRAM), polls=True, without=frozenset({"peel", "unroll"}))
    validate(function)
    return function


@pytest.fixture(scope="module")
def function():
    return optimised()


def is_refused(function):
    try:
        validate(function)
    except InternalError:
        return True
    return False


def survivors(function, opcodes, change):
    """The instructions for which `change`, which gives a new `aux` or None, goes unnoticed."""
    changed = [
        (inst, aux)
        for inst in instructions(function, *opcodes)
        if (aux := change(inst.aux)) is not None
    ]
    assert changed
    unnoticed = []
    for inst, aux in changed:
        original, inst.aux = inst.aux, aux
        if not is_refused(function):
            unnoticed.append(inst)
        inst.aux = original
    return unnoticed


def test_the_program_has_every_kind_of_check(function):
    assert {inst.op for inst in instructions(function, *CHECKS)} == set(CHECKS)


def test_dropping_any_check(function):
    for block in function.blocks:
        whole = block.insts
        for dropped in [inst for inst in whole if inst.op in CHECKS]:
            block.insts = [inst for inst in whole if inst is not dropped]
            assert is_refused(function), dropped
        block.insts = whole


@pytest.mark.parametrize("test", [NULL, LOW, HIGH])
def test_dropping_any_test(function, test):
    def drop(bounds):
        return bounds._replace(tests=bounds.tests & ~test) if bounds.tests & test else None

    assert survivors(function, [raw.CHECK], drop) == []


WEAKENINGS = {
    "a byte short": lambda bounds: bounds._replace(end=bounds.end - 1),
    "a byte late": lambda bounds: (
        bounds._replace(start=bounds.start + 1) if getattr(bounds, "tests", LOW) & LOW else None
    ),
    "only for reading": lambda bounds: bounds._replace(writes=False) if bounds.writes else None,
}


@pytest.mark.parametrize("weaken", WEAKENINGS.values(), ids=WEAKENINGS)
def test_weakening_any_check(function, weaken):
    assert survivors(function, [raw.CHECK, raw.CHECK_OFFSET, raw.MEASURE], weaken) == []


def test_checking_a_copy_only_for_reading(function):
    assert survivors(function, [raw.CHECK_RANGE], lambda writes: False if writes else None) == []


def test_reusing_the_upper_of_another_object_or_from_before_a_free(function):
    assert survivors(function, [raw.CHECK], lambda b: b._replace(reuses_upper=True)) == []


def test_keeping_a_room_across_a_safepoint(function):
    assert survivors(function, [raw.POLL], lambda rooms: () if rooms else None) == []


def test_a_free_between_any_check_and_its_access(function):
    free = next(
        call for call in instructions(function, raw.ENTER) if call.args[0].aux.name == "free"
    )
    for block in function.blocks:
        for index, inst in enumerate(block.insts):
            if inst.op in (raw.CHECK, raw.CHECK_INDEX, raw.CHECK_RANGE):
                block.insts.insert(index + 1, free)
                assert is_refused(function), inst
                del block.insts[index + 1]


def test_an_integer_in_place_of_any_capability(function):
    for inst in instructions(function, raw.CHECK, raw.WRITE_LOWER, raw.ENTER):
        for index, arg in enumerate(inst.args):
            if arg.type.kind == "capability":
                inst.args[index] = const(I64, 4096)
                assert is_refused(function), inst
                inst.args[index] = arg


def test_storing_or_returning_a_stack_object():
    function = optimised()
    (frame,) = instructions(function, raw.FRAME)
    (store,) = instructions(function, raw.WRITE_LOWER)
    stored, store.args[1] = store.args[1], frame
    with pytest.raises(InternalError, match="local may outlive"):
        validate(function)
    store.args[1] = stored
    instructions(function, ops.RET)[0].args.append(frame)
    with pytest.raises(InternalError, match="local may outlive"):
        validate(function)


@pytest.mark.parametrize("claim", [{"frees": False}, {"captured": 0}])
def test_a_summary_that_promises_too_much(claim):
    function = optimised()
    function.summary = function.summary._replace(**claim)
    with pytest.raises(InternalError, match="summary"):
        validate(function)


def test_an_access_that_never_had_a_check():
    function = optimised()
    function.blocks[0].insts.insert(0, Value(ops.STORE, VOID, function.blocks[0].params[:2]))
    assert is_refused(function)
