"""What lowering refuses, what it leaves alone, and which checks it drops."""

import pytest
from support.lower import function

import ferrule
from ferrule import pipeline
from ferrule.frontends.mu.parser import parse
from ferrule.lower import descriptors, layout
from ferrule.lower.identity import digest


def lowered(text):
    return pipeline.listing(parse(text), "lowered", pipeline.Options())


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%x = COMMINST @uvm.meta.name_of (1)\nRET ()", "needs a ferrule.Client"),
        ("WPBRANCH 2000000 %a() %b()\n%a(): RET ()\n%b(): THROW NULL", "must be below 1048576"),
        (
            "%x = NEW <array<struct<i8 array<struct<i8 ref<void>> 100000> i8> 100000>>\nTHROW %x",
            "65536 evenly spaced runs",
        ),
    ],
)
def test_a_refusal_names_its_line_and_its_cause(body, message):
    with pytest.raises(ferrule.CompileError, match=rf"<text>:3:\d+: .*{message}"):
        lowered(function("f", "", "", body))


def test_a_value_of_c_that_is_too_large_is_refused():
    source = "typedef char big __attribute__((vector_size(4096)));\nvoid f(big *p) { *p += *p; }"
    with pytest.raises(ferrule.CompileError, match=r":2:.*scalars at most"):
        ferrule.VM().load_c(source=source)


def type_of(text):
    return parse(text).types["t"]


def test_slots_are_described_by_few_runs():
    type_ = type_of(
        ".typedef @t = struct<ref<void> iref<i8> i8 array<struct<weakref<void> i64 ptr> 1000>>"
    )
    assert descriptors.runs_of(type_) == (
        (layout.STRONG, 0, 2, 8),
        (layout.WEAK, 24, 1000, 24),
        (layout.POINTER, 40, 1000, 24),
    )


def test_types_that_differ_anywhere_in_a_cycle_have_different_names():
    ring = ".typedef @t = struct<ref<@u> i8>\n.typedef @u = struct<ref<@v> i8>\n"
    rings = [parse(f"{ring}.typedef @v = struct<ref<@t> i{bits}>").types for bits in (16, 32)]
    assert len({digest(type_) for types in rings for type_ in types.values()}) == 6


def test_separately_loaded_bundles_agree_on_a_type():
    vm = ferrule.VM()
    make = "%x = NEW <@a>\n%y = REFCAST <ref<@a> ref<void>> %x\nRET %y"
    vm.load(".typedef @a = struct<ref<@a> i8>\n" + function("make", "", "ref<void>", make))
    made = vm.function("@make")()
    cast = function("cast", "ref<void> %x", "", "%y = REFCAST <ref<void> ref<@b>> %x\nRET ()")
    vm.load(".typedef @b = struct<ref<struct<ref<@b> i8>> i8>\n" + cast)
    assert vm.function("@cast")(made) is None


PAIR = ".typedef @pair = struct<ref<void> ref<void>>\n"
FILL = """%whole = GETIREF <@pair> %p
    %first = GETFIELDIREF <@pair 0> %whole
    %second = GETFIELDIREF <@pair 1> %whole
    STORE <ref<void>> %first %x
    {between}
    STORE <ref<void>> %second %x
    RET %p"""


@pytest.mark.parametrize(
    ("making", "between", "null_checks", "barriers"),
    [
        ("%p = NEW <@pair>", "", 0, 0),
        ("%p = NEW <@pair>", "CALL <() -> ()> @unknown ()", 0, 1),
        ("%p = REFCAST <ref<void> ref<@pair>> %x", "CALL <() -> ()> @unknown ()", 1, 2),
    ],
)
def test_checks_and_barriers_go_only_where_they_are_needless(
    making, between, null_checks, barriers
):
    body = f"{making}\n{FILL.format(between=between)}"
    text = lowered(
        f"{PAIR}.funcdecl @unknown <() -> ()>\n" + function("f", "ref<void> %x", "ref<@pair>", body)
    )
    assert text.count("null-pointer") == null_checks
    assert text.count("LSHR") == barriers


SUM = """%n = GETLENGTH <hybrid<ref<void> i64>> %a
    BRANCH %loop({first} 0)
  %loop(<i64> %i <i64> %sum):
    %more = {test} <i64> %i %n
    BRANCH2 %more %add() %done()
  %add():
    %whole = GETIREF <hybrid<ref<void> i64>> %a
    %start = GETVARPARTIREF <hybrid<ref<void> i64>> %whole
    %at = SHIFTIREF <i64 i64> %start %i
    %x = LOAD <i64> %at
    %total = ADD <i64> %sum %x
    %next = ADD <i64> %i {step}
    BRANCH %loop(%next %total)
  %done(): RET %sum"""


@pytest.mark.parametrize(
    ("first", "test", "step", "is_checked"),
    [
        (0, "SLT", 1, False),
        (0, "ULT", 3, False),
        ("%from", "ULT", -1, False),
        (0, "SLE", 1, True),
        (-1, "SLT", 1, True),
        ("%from", "SLT", 1, True),
        (0, "SLT", -1, True),
        (0, "SLT", 2**63 - 1, True),
        (0, "NE", 2, True),
    ],
)
def test_a_loop_over_a_hybrid_checks_only_what_its_test_does_not(first, test, step, is_checked):
    body = SUM.format(first=first, test=test, step=step)
    text = lowered(function("f", "ref<hybrid<ref<void> i64>> %a, i64 %from", "i64", body))
    assert ("out-of-bounds" in text) == is_checked
