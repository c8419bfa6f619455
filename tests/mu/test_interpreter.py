"""The interpreter against answers known from elsewhere: by hand, or from the host's C library."""

import ast
import ctypes
import io
import math
import random

import pytest

from ferrule import pipeline
from ferrule.errors import Fault, FerruleError, InternalError, LinkError
from ferrule.formal import control, numbers, operations
from ferrule.formal.bisect import Bisector
from ferrule.formal.interpreter import Machine, OutOfSteps, run_main
from ferrule.frontends.c.driver import translate
from ferrule.frontends.mu.parser import parse
from ferrule.ir import floats, ops
from ferrule.ir.opcode import TABLE
from ferrule.ir.types import LONG_DOUBLE
from ferrule.opt import schedule


def run(body, result="i64", prelude="", **options):
    module = parse(f"{prelude}\n.funcdef @f <() -> ({result})> {{\n%entry():\n{body}\n}}", "t.uir")
    return Machine(module, **options).call("f")


def test_every_instruction_has_a_rule_but_reflection():
    rows = [op for op in TABLE.values() if not op.privileged and op.form not in ("value", "alias")]
    missing = [op.name for op in rows if op not in operations.RULES and op not in control.RULES]
    assert [name for name in missing if not name.startswith("@uvm.meta.")] == ["GUARD"]  # sugar


@pytest.mark.parametrize(
    ("instruction", "result", "expected"),
    [
        ("SDIV <i8> -128 -1", "i8", -128),
        ("SDIV <i32> -7 2", "i32", -3),
        ("SREM <i32> -7 2", "i32", -1),
        ("UDIV <i8> -1 2", "i8", 127),
        ("SHL <i32> 1 33", "i32", 2),
        ("LSHR <i24> -1 30", "i24", 0),
        ("ASHR <i24> -8 33", "i24", -4),
        ("ROTL <i8> 0x81 9", "i8", 3),
        ("SMULH <i64> -1 1", "i64", -1),
        ("UMULH <i64> -1 -1", "i64", -2),
        ("CLZ <i16> 0", "i16", 16),
        ("CTZ <i128> 0x10000000000000000", "i128", 64),
        ("BSWAP <i24> 0x010203", "i24", 0x030201),
        ("FPTOSI <double i8> 1.0e9", "i8", 127),
        ("FPTOUI <float i8> -3.0", "i8", 0),
        ("FPTOSI <double i32> nand", "i32", 0),
        ("UITOFP <i64 float> 0x8000008000000001", "float", 2.0**63 + 2.0**40),
        ("FDIV <double> -1.0 -0.0", "double", math.inf),
        ("FMUL <float> 1.0e30 1.0e30", "float", math.inf),
        ("FREM <double> -7.0 2.0", "double", -1.0),
        ("FRINT <float> 2.5", "float", 2.0),
        ("FUGT <double> nand 1.0", "i1", 1),
        ("FONE <double> nand 1.0", "i1", 0),
        ("SLT <vector<i8 2>> {-1 1} {0 0}", "vector<i1 2>", (1, 0)),
        ("BITCAST <vector<i8 2> i16> {1 2}", "i16", 0x0201),
        (
            "SHUFFLEVECTOR <vector<i8 2> vector<i8 3>> {1 2} {3 4} {3 0 2}",
            "vector<i8 3>",
            (4, 1, 3),
        ),
    ],
)
def test_arithmetic(instruction, result, expected):
    assert run(f"%r = {instruction} RET %r", result) == [expected]


@pytest.mark.parametrize(
    ("instruction", "expected"),
    [("SADDO <i8> 127 1", [-128, 1]), ("UADDO <i8> 127 1", [-128, 0]), ("USUBO <i8> 0 1", [-1, 1])],
)
def test_overflow_flags(instruction, expected):
    assert run(f"(%r %o) = {instruction} RET (%r %o)", "i8 i1") == expected


def test_long_double_arithmetic_agrees_with_the_c_library():
    draw, fused = random.Random(4), numbers.libm("fma", LONG_DOUBLE)
    one, minus_zero = (floats.nearest_bits(LONG_DOUBLE, number) for number in (1.0, -0.0))
    specials = [floats.nearest_bits(LONG_DOUBLE, number) for number in (0.0, -0.0, 1.0, -1.0)]

    def number():
        exponent = draw.choice((1, 8200, 16383, 32766 - 70)) + draw.randrange(70)
        bits = draw.getrandbits(1) << 79 | exponent << 64 | 1 << 63 | draw.getrandbits(63)
        return draw.choice(specials) if draw.random() < 0.2 else bits

    for left, right in ((number(), number()) for _ in range(200)):
        for op, expected in (
            (ops.FADD, fused(left, one, right)),
            (ops.FMUL, fused(left, right, minus_zero)),
        ):
            assert numbers.compute(op, LONG_DOUBLE, LONG_DOUBLE, [left, right]) == expected


GRID = (
    "%grid = ALLOCA <array<array<i64 2> 3>> %row = GETELEMIREF <array<array<i64 2> 3> i8> %grid 1"
)
BUFFER = "%p = LOCAL SIZE 8 ALIGN 8"
PRELUDE = """
.data @text READ_ONLY SIZE 8 ALIGN 8 = "x"
.funcdef @leak NATIVE <() -> (ptr)> { %b(): %p = LOCAL SIZE 8 ALIGN 8 RET %p }
.funcdef @throws <() -> ()> { %b(): THROW NULL }
"""


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (f"{GRID} %e = GETELEMIREF <array<i64 2> i8> %row 3 LOAD <i64> %e", None),
        (f"{GRID} %e = GETELEMIREF <array<i64 2> i8> %row 4 LOAD <i64> %e", "out-of-bounds"),
        (
            "%s = ALLOCA <struct<i64 ref<i8>>> %a = GETFIELDIREF <struct<i64 ref<i8>> 0> %s "
            "%b = SHIFTIREF <i64 i8> %a 1 STORE <i64> %b 1",
            "out-of-bounds",
        ),
        ("%o = NEW <struct<i8 i64>> REFCAST <ref<struct<i8 i64>> ref<i8>> %o", None),
        ("%o = NEW <struct<i8 i64>> REFCAST <ref<struct<i8 i64>> ref<i64>> %o", "bad-cast"),
        ("%o = NEWHYBRID <hybrid<i8> i8> 0 REFCAST <ref<hybrid<i8>> ref<i8>> %o", "bad-cast"),
        ("%i = GETIREF <i64> NULL LOAD <i64> %i", "null-pointer"),
        ("NEWHYBRID <hybrid<i64> i64> -1", "out-of-memory"),
        ("UDIV <i8> 1 0", "division-by-zero"),
        ("%t = COMMINST @uvm.tr64.from_int (8) COMMINST @uvm.tr64.to_ref (%t)", "bad-cast"),
        (f"{BUFFER} %q = PTRADD <ptr> %p 4 LOAD PTR <i32> %q", None),
        (f"{BUFFER} %q = PTRADD <ptr> %p 5 LOAD PTR <i24> %q", None),
        (f"{BUFFER} %q = PTRADD <ptr> %p 5 LOAD PTR <i32> %q", "out-of-bounds"),
        (f"{BUFFER} %a = PTRCAST <ptr i64> %p %q = PTRCAST <i64 ptr> %a LOAD PTR <i8> %q", None),
        (
            f"{BUFFER} %a = ADDRESS <ptr> %p %q = PTRCAST <i64 ptr> %a LOAD PTR <i8> %q",
            "no-capability",
        ),
        ("STORE PTR <i8> @text 0", "read-only"),
        ("%p = CCALL <ptr () -> (ptr)> @leak () LOAD PTR <i8> %p", "use-after-return"),
        ("CCALL <ptr () -> ()> @text ()", "bad-call"),
        ("CALL <() -> ()> @throws ()", "uncaught-exception"),
        ("CALL <() -> ()> @throws () NO_THROW", "unexpected-throw"),
        (
            "%s = COMMINST @uvm.current_stack SWAPSTACK %s RET_WITH <> PASS_VALUES <> ()",
            "bad-argument",
        ),
    ],
)
def test_faults(body, kind):
    if kind is None:
        assert run(f"{body} RET 1", prelude=PRELUDE) == [1]
        return
    with pytest.raises(Fault, match=r"at f \(t.uir:8\)") as caught:
        run(f"{body} RET 1", prelude=PRELUDE)
    assert caught.value.kind == kind


def test_recursion_overflows_but_tail_calls_do_not(monkeypatch):
    monkeypatch.setattr("ferrule.formal.interpreter.MAX_FRAMES", 50)
    with pytest.raises(Fault, match="stack-overflow"):
        run("%r = CALL <() -> (i64)> @f () RET %r")
    with pytest.raises(OutOfSteps):
        run("TAILCALL <() -> (i64)> @f ()", steps=1000)


def test_a_coroutine_and_a_thread():
    prelude = """
    .global @done <i32>
    .funcdef @doubler <(stackref i64) -> ()> {
      %b(<stackref> %caller <i64> %n):
        %twice = ADD <i64> %n %n
        SWAPSTACK %caller KILL_OLD PASS_VALUES <i64> (%twice)
    }
    .funcdef @waker <() -> ()> {
      %b():
        STORE SEQ_CST <i32> @done 5
        COMMINST @uvm.futex.wake <i32> (@done 1)
        COMMINST @uvm.thread_exit
    }"""
    body = """
        %own = COMMINST @uvm.current_stack
        %doubler = COMMINST @uvm.new_stack <[(stackref i64) -> ()]> (@doubler)
        %twice = SWAPSTACK %doubler RET_WITH <i64> PASS_VALUES <stackref i64> (%own 21)
        %waker = COMMINST @uvm.new_stack <[() -> ()]> (@waker)
        NEWTHREAD %waker PASS_VALUES <> ()
        COMMINST @uvm.futex.wait <i32> (@done 0)
        %done = LOAD SEQ_CST <i32> @done
        RET (%twice %done)"""
    assert run(body, "i64 i32", prelude) == [42, 5]


def test_traps_and_watchpoints_reach_the_handler():
    body = """
        [%off] WATCHPOINT 1 <>
        COMMINST @uvm.meta.enable_watchpoint (1)
        [%on] WATCHPOINT 1 <> KEEPALIVE(<i8> 4)
        %r = [%ask] TRAP <i64>
        RET %r"""
    seen = []
    assert run(body, on_trap=lambda *trap: seen.append(trap) or [9]) == [9]
    assert seen == [("f.entry.on", [4]), ("f.entry.ask", [])]
    with pytest.raises(FerruleError, match="no handler"):
        run(body)


FORMATS = [
    ("%d|%+5d|%-5d|%05d|% d|%.3d|%.0d", "-1, 2, 3, -4, 5, 6, 0"),
    ("%u|%#x|%#o|%X|%hhd|%hu|%*d|%%", "-1, 255, 8, 171, 200, -1, -4, 7"),
    ("%f|%8.2f|%-+8.1e|%g|%#g|%010.3f|%G", "1.5, -2.345, 1234.5, 1e-5, 2.0, -3.25, 1e20"),
    ("%s|%5s|%-5s|%.2s|%c", '"a", "b", "c", "def", 65'),
]
PROGRAM = """
#include <ctype.h>
#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static jmp_buf back;
static const char *words[] = {"pear", "fig", "apple"};
static int by_text(const void *a, const void *b) { return strcmp(*(char **)a, *(char **)b); }
static void goodbye(void) { puts("bye"); }
int main(int argc, char **argv) {
    char *text = calloc(4, 1);
    if (argc > 1 && argv[1][0] == 'o') strcpy(text, "four");
    if (argc > 1 && argv[1][0] == 'f') { free(text); return *text; }
    if (argc > 1 && argv[1][0] == 'i') free(text + 1);
    if (argc > 1) return system(argv[1]);
    atexit(goodbye);
    PRINTS
    qsort(words, 3, sizeof *words, by_text);
    text = realloc(strcpy(text, words[1]), 16);
    strcat(text, words[0]);
    if (!setjmp(back)) longjmp(back, 1);
    fprintf(stdout, "%s %zu %s %d %.1f\\n", text, strlen(text), strchr(text, 'p'),
            !isdigit(*text) + !!isalpha(*text), pow(argc + 1, 3));
    exit(3);
}
""".replace("PRINTS", "".join(f'printf("{text}\\n", {args});' for text, args in FORMATS))


@pytest.fixture(scope="module")
def c_program():
    return translate([], ["-w"], sources={"program.c": PROGRAM})


def as_glibc_formats(template, args):
    buffer = ctypes.create_string_buffer(200)
    convert = {float: ctypes.c_double, str: str.encode, int: int}
    values = [convert[type(arg)](arg) for arg in ast.literal_eval(args)]
    ctypes.CDLL(None).snprintf(buffer, 200, template.encode(), *values)
    return buffer.value.decode()


def test_a_c_program(c_program):
    output = io.BytesIO()
    assert run_main(c_program, ["program"], stdout=output) == 3
    expected = [*(as_glibc_formats(*case) for case in FORMATS), "figapple 8 pple 2 8.0", "bye"]
    assert output.getvalue().decode().splitlines() == expected


@pytest.mark.parametrize(
    ("argument", "error", "message"),
    [
        ("o", Fault, r"out-of-bounds(?s:.*)program.c:14"),
        ("f", Fault, r"use-after-free(?s:.*)program.c:15"),
        ("i", Fault, r"invalid-free(?s:.*)program.c:16"),
        ("x", LinkError, "program.c:17: the interpreter has no model of system"),
    ],
)
def test_a_c_program_that_goes_wrong(c_program, argument, error, message):
    with pytest.raises(error, match=message):
        run_main(c_program, ["program", argument])


def test_the_bisector_names_the_pass_that_broke_a_program(monkeypatch):
    text = ".funcdef @f <(i8) -> (i8)> { %b(<i8> %x): %y = MUL <i8> %x %x RET %y }"

    def optimise():
        module = parse(text)
        bisector = Bisector(module, lambda module: Machine(module).call("f", 5))
        pipeline.optimise(module, pipeline.Options(observe=bisector))
        return bisector

    def sabotage(function):
        function.blocks[0].insts[0].op = ops.ADD

    assert optimise().passes_checked
    monkeypatch.setattr(schedule, "mark_cold_blocks", sabotage)
    with pytest.raises(
        InternalError, match=r"'cold' on @f changed the result from \[25\] to \[10\]"
    ):
        optimise()
