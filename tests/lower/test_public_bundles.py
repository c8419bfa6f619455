"""The runnable bundles of Mu's reference implementation, run natively and in the interpreter.

They stop at traps and check nothing themselves, so the drivers and expected values are ours. The
ill-typed ones are corrected as they are read.
"""

import math
import os
import time
from pathlib import Path

import pytest
from support.interpreted_client import InterpretedClient

import ferrule

pytestmark = pytest.mark.shared

SUITE = Path(__file__).parents[3] / "shared" / "mu-tests"
# For each file, by line: what to replace, and with what.
CORRECTIONS = {
    "primitives.uir": dict.fromkeys((71, 72), ("<@i64>", "<@i1>")),
    "basic-tests.uir": {
        **dict.fromkeys(range(149, 153), ("= S", "= U")),
        494: ("@StructBar", "struct<@i64 @i32 @i16 @i8>"),
        543: ("@StructBar", "struct<@i64 @i32 @i16 @i8>"),
        639: ("@ptrptrvoid", "@ptrvoid"),
        640: ("@ptrfpi_i", "@fpi_i"),
        994: ("@i64", "@void"),
    },
    "gc-tests.uir": {
        **dict.fromkeys((86, 89, 139, 143, 149, 155), ("@irefi64", "iref<@refi64>")),
        **dict.fromkeys((272, 276, 282, 290), ("@irefi64", "@ireftr64")),
    },
    "futex-tests.uir": dict.fromkeys((104, 105, 113, 118), ("i64", "i32")),
    "native-tests.uir": {
        58: ("@write_sig", "@memcpy_sig"),
        **{154 + n: ("@i64", type_) for n, type_ in enumerate(("@i32", "@i16", "@i8"))},
    },
    "native-callback-tests.uir": {211: ("@i64", "@i32")},
    "factorial.uir": {27: ("<@int_32>", "<@int_64>")},
    "helloworld.uir": {46: ("<@iref_ref_string", "<@ref_string")},
    "hello-world-test.uir": {
        5: ("@ptrvoid", "@ptri8"),
        8: ("@write ", "@writer "),
        28: ("> @write", "> @writer"),
    },
}


def text_of(name):
    (path,) = SUITE.rglob(name)
    lines = path.read_text().split("\n")
    for line, (old, new) in CORRECTIONS.get(name, {}).items():
        assert old in lines[line - 1]
        lines[line - 1] = lines[line - 1].replace(old, new)
    return "\n".join(lines)


class Driving:
    def __init__(self, *files, c=None):
        super().__init__()
        if c:
            self.load_c(source=c)
        for file in files:
            self.add(file)

    def add(self, file):
        (self.load_hail if file.endswith(".hail") else self.load)(text_of(file), file)

    def run(self, function, *args, **replies):
        """Each trap's name and keep-alives, in order. A reply handles the trap that it names."""
        seen = []

        def on_trap(trap):
            name = (trap.frame.instruction or "undefined").rpartition(".")[2]
            seen.append((name, *trap.frame.keep_alives))
            return replies[name](trap) if name in replies else None

        self.on_trap = on_trap
        self.start(function, *args)
        self.join()
        return seen

    def last(self, function, *args, **replies):
        return self.run(function, *args, **replies)[-1][1:]


class Native(Driving, ferrule.Client):
    pass


class Interpreted(Driving, InterpretedClient):
    pass


@pytest.fixture(scope="module", params=[Native, Interpreted])
def way(request):
    return request.param


def throw(exception):
    def handler(trap):
        raise ferrule.Throw(exception)

    return handler


@pytest.fixture(scope="module")
def basic(way):
    return way("primitives.uir", "basic-tests.uir")


def test_arithmetic(basic):
    for name in "@binops32", "@binops64":
        assert basic.last(name, 42, 3) == (45, 39, 126, 14, 14, 0, 0, 336, 5, 5, 2, 43, 41)
    assert basic.run("@binops64_div0", 1, 1, 1, 1, 1) == [("trapnor",)]
    assert basic.run("@binops64_div0", 1, 1, 1, 1, 0) == [("trapexc",)]
    for name in "@binops_f", "@binops_d":
        assert basic.last(name, 8.0, 2.0) == (10, 6, 16, 4, 0)
    four, two = [(1, 2, 3, 4), (4, 3, 2, 1)], [(1, 2), (2, 2)]
    sums = [(5,) * 4, (-3, -1, 1, 3)]
    assert basic.last("@binops_vec", *four, *four, *two) == (*sums, *sums, (3, 4), (-1, 0))
    orders = [(0,) * 4, (1, 1, 0, 0)]
    assert basic.last("@cmp_vec", *four, *four, *two) == (*orders, *orders, (0, 1), (1, 0))
    assert basic.last("@cmp64", -1, 1) == (0, 1, 0, 0, 1, 1, 1, 1, 0, 0)
    assert basic.last("@cmpptr", 8, 16)[:6] == (0, 1, 1, 1, 0, 0)
    for name in "@cmp_f", "@cmp_d":
        assert basic.last(name, math.nan, 1.0) == (1, *[0] * 8, *[1] * 7)
    converted = basic.last("@conv", -1, 2**32 + 5, 1.5, -2.5)
    assert converted[:11] == (5, 2**32 - 1, -1, -2.5, 1.5, 0, -2, 1, 1, 2**32 + 5, 2**32 + 5)
    assert basic.last("@conv_vec", (-1,) * 4, (1,) * 4, (2, 3))[1] == (2**32 - 1,) * 4
    assert basic.last("@select")[:2] == (2, 3)


def test_references_compare_by_identity(basic):
    ref, stack = basic.new("@i64"), basic.new_stack("@dummy_func2")
    names = "@dummy_global1", "@dummy_global2", "@dummy_func1", "@dummy_func1"
    compared = basic.last("@cmp_ref", ref, ref, *map(basic.reference, names), stack, None)
    assert compared == (1, 0, 0, 1, 1, 0, 0, 1)


def test_control_flow(basic):
    assert [basic.run("@branch", n) for n in (0, 1)] == [[("traptrue",)], [("trapfalse",)]]
    assert [basic.last("@switch", n) for n in range(4)] == [(4,), (5,), (6,), (7,)]
    assert basic.last("@edge_asgn_test") == (2, 1)
    assert basic.last("@call_ret", 3, 4) == (25,)
    assert [basic.run("@call_throw", n) for n in (3, 0)] == [[("trapnor", 3)], [("trapexc", None)]]
    assert basic.last("@call_multi_return") == (8, 7)
    assert basic.last("@testdependency") == (3,)


def test_aggregates_and_memory(basic):
    assert basic.last("@aggregate_struct") == (2, 7)
    assert basic.last("@aggregate_seq")[2:] == ((0, 2, 4, 6), 7, (0, 2, 4, 6, 7, 1))
    assert len(basic.cell(basic.last("@allocs", 20)[1])[1]) == 20
    bar, _, field, baz, _, sixth, *_ = basic.last("@memAddressing")
    assert (field, sixth) == (basic.cell(bar)[3].iref, basic.cell(baz)[6].iref)
    addresses = [pointer._address for pointer in basic.last("@memAddressingPtr")]
    assert addresses == [1024, 1024, 1024, 1038, 1030, 1036, 1028]
    ref, iref, *numbers, loaded, loaded_iref, weak, function = basic.last("@memAccessing")
    assert numbers == [41, 42, 43, 44, 45, 46]
    assert (loaded, loaded_iref, weak, function) == (
        ref,
        iref,
        ref,
        basic.reference("@memAccessing"),
    )
    updates = (1, 0x55AB, 0x55AE, 0x55AA, 0x500A, ~0x500A, ~0xA, ~0x55A0)
    updates += (-0x7FFFFFFFFFFFFFDE, 42, 11, -0x22)
    swaps = (43, 1, 53, 0, 44, 1, 54, 0, 53, 54)
    seen = basic.last("@memAccessingAtomic")
    assert (seen[3:13], seen[18:]) == (swaps, updates)
    basic.load_c(source="#include <stdlib.h>\nvoid *get(void) { return malloc(8); }")
    pointers = [basic.function("@get")() for _ in range(8)]
    assert basic.last("@memAccessingPtr", *pointers)[:6] == (41, 42, 43, 44, 45, 46)
    seen = basic.last("@memAccessingAtomicPtr", *pointers)
    assert (seen[:10], seen[20:]) == (swaps, updates)
    assert basic.run("@memAccessingNull") == [("trap_exit",)]
    assert basic.last("@objectpinning")[4:] == (42, 42)
    ref, *tagged = basic.last("@testtr64")
    number = 0xFEDCBA9876543 - 2**52
    assert tagged == [42, number, (ref, 31), 1, 0, 0, 0, 1, 0, 0, 0, 1, 42, number, ref, 31]


def test_traps_and_watchpoints(basic):
    error = basic.new("@void")
    replies = {"t1": lambda _: 1, "t2": lambda _: (2.0, 3.0), "t3": throw(error)}
    assert basic.last("@traptest", **replies) == (1, 2, 3, error)
    assert basic.run("@wptest") == [("trap_dis",)]
    basic.enable_watchpoint(1)
    assert basic.last("@wptest", w1=lambda _: 1, w2=lambda _: 2.0, w3=throw(error)) == (1, 2, error)
    basic.enable_watchpoint(2)
    assert basic.last("@trapExc", t=throw(error), w=throw(None)) == (error, None)
    places = []
    for change in basic.enable_watchpoint, basic.disable_watchpoint:
        change(42)
        basic.run("@wpbranch", trap=lambda trap: places.append(trap.frame.instruction))
    assert places == ["@wpbranch.v1.ena.trap", "@wpbranch.v1.dis.trap"]


def test_stacks_and_threads(basic):
    assert [trap[-1] for trap in basic.run("@testswapstack")] == [2, 3, 3.0, 7]
    local = basic.new("@void")
    first, second = basic.run("@newthread", local)
    assert first[1] == local != second[1] == second[2]


def test_simple_programs(way):
    driver = way("primitives.uir", "simple-tests.uir", "simple-sum.uir", "int128-test.uir")
    assert driver.last("@test_fac") == (3628800,) * 3
    assert driver.last("@test_fib") == (55, 55)
    assert [trap[1] for trap in driver.run("@test_coroutine")[:-1]] == list(range(10))
    assert driver.last("@test_multithreading") == (4950,)
    last = 10**6 if way is Native else 1000
    assert driver.last("@simplesum", 1, last) == (sum(range(last + 1)),)
    a, b = 2**100 + 7, 3
    expected = (a + b, a - b, a * b, a // b, a // b, a % b, a % b, a << b, a >> b, a >> b)
    assert driver.last("@binops128", a, b)[:10] == expected
    assert driver.last("@cmp128", -a, a) == (0, 1, 0, 0, 1, 1, 1, 1, 0, 0)
    assert driver.last("@memAccessing128") == (0, 0xFEDCBA9876543210123456789ABCDEF0 - 2**128)
    driver.add("meta-tests.uir")
    assert bytes(driver.cell(driver.last("@id_name")[1])[1].value) == b"@foo"
    assert way("factorial.uir").last("@main") == (3628800,)
    assert way("extra-big-func.uir").last("@big", 0) == (200,)


def test_collection(way):
    driver = way("primitives.uir", "gc-tests.uir")
    collecting = {"gctrap": lambda _: driver.collect()}
    assert driver.last("@keepglobal", **collecting)[1] == 42
    assert len(driver.run("@nokeepalloca", **collecting)) == 2
    for name in "@testtagrefgc", "@testtagrefgcmem":
        assert driver.last(name, **collecting)[2:] == (13, 42)
    for name in "@breadcrumbs", "@breadcrumbstr64":
        assert driver.run(name) == []
    scale = 100 if way is Native else 1
    assert driver.run("@los_crazy_allocation_test", 1 << 20, 5 * scale) == []
    assert driver.run("@stackcollecttest", 100 * scale) == [("trap",)]
    cleared = []

    def on_trap(trap):  # holds no handle, which would keep the object
        cleared.extend(ref is None for ref in trap.frame.keep_alives)
        if trap.frame.instruction.endswith("gctrap"):
            driver.collect()

    driver.on_trap = on_trap
    driver.start("@testweakref")
    driver.join()
    assert cleared == [False, way is Native]  # the interpreter collects nothing


def test_futexes(way):
    driver = way("primitives.uir", "futex-tests.uir")
    assert sorted(driver.run("@futex_setter")) == [("trap_setter",), ("trap_waiter", 0, 42)]
    assert driver.last("@futex_delayer") == (-3,)
    assert driver.last("@futex_no_sleep") == (-1,)

    def let_them_sleep(trap):
        time.sleep(0.5)
        return 1

    assert ("trap_setter", 1, 1) in driver.run("@futex_requeue_test", trap_wait=let_them_sleep)
    seen = driver.run(
        "@futex_with_gc", trap_wait=let_them_sleep, trap_gc=lambda _: driver.collect()
    )
    assert {("trap_exit", 1), ("trap_gc_waiter", 0)} <= set(seen)


def test_introspection_and_on_stack_replacement(way):
    driver = way("primitives.uir", "osr-tests.uir")
    frames = []

    def look(trap):
        frames.extend((frame.version, frame.keep_alives) for frame in driver.frames(trap.stack))
        return 0

    driver.run("@intro_test_base", 2, trap_rec=look)
    recursive = [("@intro_rec_v1", kept) for kept in ((0,), (1, 0), (2, 1))]
    assert frames == [*recursive, ("@intro_test_base_v1", ())]

    def replace(trap):
        n, i, total = trap.frame.keep_alives
        driver.add("osr-tests-part2.uir")
        driver.pop_frames_to(list(driver.frames(trap.stack))[1])
        driver.push_frame(trap.stack, "@sum_osr_oneshot")
        return ferrule.Resume(trap.stack, (total, i, n))

    assert driver.last("@osr_test_base", 4) == (6,)
    assert driver.last("@osr_test_base", 8, trap_opt=replace) == (28,)
    assert driver.run("@osr_test_base", 10) == [("trap_base_exit", 45)]

    def push(trap):
        for name in "@add_one", "@add_one", "@forty_two_returner":
            driver.push_frame(trap.stack, name)
        return ferrule.Resume(trap.stack, ())

    seen = driver.run("@intro_test_base", 0, trap_rec=push)
    assert seen == [("trap_rec", 0), ("trap", 42, 43), ("trap", 43, 44)]
    assert driver.run("@consecutive_push_main", 45) == [("trap", 45)]


def test_redefinition(way):
    driver = way("primitives.uir", "redef-file1.uir")
    seen = driver.run(
        "@main",
        undefined=lambda _: driver.add("redef-file2.uir"),
        change_meaning=lambda _: driver.add("redef-file3.uir"),
    )
    assert [trap[1] for trap in seen if trap[1:]] == [42, 99, 43]
    error = driver.new("@void")
    assert driver.last("@main2", undefined=throw(error)) == (error,)


NATIVE = """
#include <string.h>
#include <unistd.h>
struct foo { long a; int b; short c; char d; };
struct bar { void *a; void (*b)(void); };
struct baz { struct { float a; int b; } a; double b; };
void foo(struct foo v, long *a, int *b, short *c, char *d) {
    *a = v.a, *b = v.b, *c = v.c, *d = v.d;
}
void bar(struct bar v, void **a, void (**b)(void)) { *a = v.a, *b = v.b; }
struct baz baz(struct baz v, float *a, int *b, double *c, struct baz *extra) {
    *a = v.a.a, *b = v.a.b, *c = v.b;
    return (struct baz){{4, 5}, 6};
}
long exposed(int n) { return (long)(void *[]){getpid, foo, bar, baz}[n]; }
void *library(int n) { return n ? (void *)memcpy : (void *)write; }
double one_level(double x, double (*f)(double)) { return f(x) + f(x + 1); }
typedef int (*player)(int, void *);
int ping(int n, player peer) { return n ? n * peer(n - 1, (void *)ping) : 1; }
void giver(void (*give)(int)) { for (int n = 1; n <= 4; n++) give(n); }
int taker(int (*take)(void)) { int sum = 0; for (int n; (n = take()) != -1;) sum += n; return sum; }
"""
# The interpreter makes no system calls, and knows nothing of how C passes a struct.
SYSTEM_CALLS = f"""
#include <stdio.h>
#include <unistd.h>
int getpid(void) {{ return {os.getpid()}; }}
long write(int file, const void *bytes, size_t size) {{ return fwrite(bytes, 1, size, stdout); }}
"""
BY_VALUE = """
.funcdef @mu_foo <@foo_func_sig> {
  %entry(<@struct_foo> %v <@ptri64> %a <@ptri32> %b <@ptri16> %c <@ptri8> %d):
    %0 = EXTRACTVALUE <@struct_foo 0> %v  STORE PTR <i64> %a %0
    %1 = EXTRACTVALUE <@struct_foo 1> %v  STORE PTR <i32> %b %1
    %2 = EXTRACTVALUE <@struct_foo 2> %v  STORE PTR <i16> %c %2
    %3 = EXTRACTVALUE <@struct_foo 3> %v  STORE PTR <i8> %d %3
    RET ()
}
.funcdef @mu_bar <@bar_func_sig> {
  %entry(<@struct_bar> %v <uptr<@ptrvoid>> %a <uptr<@fpv_v>> %b):
    %0 = EXTRACTVALUE <@struct_bar 0> %v  STORE PTR <@ptrvoid> %a %0
    %1 = EXTRACTVALUE <@struct_bar 1> %v  STORE PTR <@fpv_v> %b %1
    RET ()
}
.funcdef @mu_baz <@baz_func_sig> {
  %entry(<@struct_baz> %v <uptr<float>> %a <@ptri32> %b <uptr<double>> %c <@ptrstruct_baz> %extra):
    %inner = EXTRACTVALUE <@struct_baz 0> %v
    %0 = EXTRACTVALUE <struct<float i32> 0> %inner  STORE PTR <float> %a %0
    %1 = EXTRACTVALUE <struct<float i32> 1> %inner  STORE PTR <i32> %b %1
    %2 = EXTRACTVALUE <@struct_baz 1> %v  STORE PTR <double> %c %2
    RET {{4.0f 5} 6.0d}
}
.expose @foo_exposed = @mu_foo #DEFAULT 0
.expose @bar_exposed = @mu_bar #DEFAULT 0
.expose @baz_exposed = @mu_baz #DEFAULT 0
.funcdef @exposed_in_mu <(i32) -> (i64)> {
  %entry(<i32> %n): SWITCH <i32> %n %foo() { 2 %bar() 3 %baz() }
  %foo(): %x = PTRCAST <@foo_func_fp i64> @foo_exposed  RET %x
  %bar(): %x = PTRCAST <@bar_func_fp i64> @bar_exposed  RET %x
  %baz(): %x = PTRCAST <@baz_func_fp i64> @baz_exposed  RET %x
}
"""


def peers(way):
    return NATIVE if way is Native else SYSTEM_CALLS + NATIVE


def test_calling_c(way, capfd):
    driver = way("primitives.uir", "native-tests.uir", c=peers(way))
    address, library = driver.function("@exposed"), driver.function("@library")
    assert driver.last("@getpidtest", address(0))[1] == os.getpid()
    assert driver.last("@writetest", library(0))[1] == 6
    assert capfd.readouterr().out == "Hello\n"
    driver.cell("@FP_MEMCPY").value = library(1)
    assert bytes(driver.last("@memcpytest")[3:]) == b"Hello\n"
    if way is Interpreted:
        driver.load(BY_VALUE)
        address = driver.function("@exposed_in_mu")
    expected = (0x55AA55AA55AA55AA, 0x5A5A5A5A, 0xA5A5 - 2**16, 0x61)
    assert driver.last("@foo_func_test", address(1))[1:] == expected
    pointers = driver.last("@bar_func_test", address(2))[1:]
    assert [p._address for p in pointers] == [0x123456789ABCDEF0, 0xFEDCBA9876543210]
    assert driver.last("@baz_func_test", address(3))[1:5] == (((4, 5), 6), 1, 2, 3)


def test_being_called_by_c(way):
    driver = way("primitives.uir", "native-callback-tests.uir", c=peers(way))
    for name in "one_level", "giver", "taker":
        driver.cell(f"@{name}.global").value = driver.reference(f"@{name}")
    assert [trap[-1] for trap in driver.run("@one_level_test")[1:]] == [42, 42, 25]
    seen = driver.run("@one_level_test2")
    assert ([trap[-1] for trap in seen[1:-1]], seen[-1][2:4]) == ([84, 84, 126, 126], (25, 25))
    seen = driver.run("@one_level_test3", driver.reference("@square.exposed"))
    assert [trap[-1] for trap in seen[1:]] == [42, 42, 25]
    assert driver.last("@pong_test", 10, driver.reference("@ping")) == (3628800,)
    assert driver.last("@native_sched_test") == (10,)


def test_hail(way):
    scripts = [f"basic-hail-test{suffix}.hail" for suffix in ("", "-2", "-3", "-4", "-5", "-6")]
    driver = way("primitives.uir", "basic-hail-test.uir", *scripts)

    def value(name, *, through=False):
        found = driver.cell(name).value
        return driver.cell(found).value if through else found

    assert (value("@g_ri8", through=True), value("@g_slot2", through=True)) == (42, 42)
    assert (value("@g_tr1"), value("@g_tr6")) == (3.14, (value("@g_empty"), 15))
    assert value("@g_big_struct") == (5, (6, 7, 8, 9), 10)
    assert value("@g_iri8_2") == driver.cell(value("@g_my_hybrid_r"))[2][2].iref


def test_hello_world(way, capfd):
    driver = way("primitives.uir", "hello-world-test.uir", "hello-world-test.hail", c=peers(way))
    driver.cell("@writer").value = driver.function("@library")(0)
    assert driver.last("@main") == (13,)
    assert capfd.readouterr().out == "Hello world!\n"


def test_the_python_bindings_hello_world(way, capfd):
    driver = way("prelude.uir", "helloworld.uir", "helloworld.hail", c=peers(way))
    driver.cell("@write.g").value = driver.function("@library")(0)
    words = b"one", b"", b"three"
    arguments, status = driver.new("@array_ref_string", len(words)), driver.new("@i32")
    driver.cell(arguments)[0], driver.cell(status).value = len(words), -1
    for index, word in enumerate(words):
        driver.cell(arguments)[1][index] = string = driver.new("@string", len(word))
        driver.cell(string)[1], driver.cell(string)[2] = len(word), word
    assert driver.run("@_start", arguments, status) == []
    assert driver.cell(status).value == 0
    assert capfd.readouterr().out == "Hello world!\none\n\nthree\n"


CLIENT_PEERS = """
int square(int n) { return n * n; }
long call(long (*f)(long), long n) { return f(n); }
"""
EXPOSING = """
.funcdef @expose_plus_two <(i64) -> (@native_callback.fp)> {
  %entry(<i64> %cookie):
    %f = COMMINST @uvm.native.expose [#DEFAULT] <[@plus_two.sig]> (@plus_two %cookie)
    RET %f
}
.funcdef @constants <() -> (struct<@s1 @a1>)> { %entry(): RET {@S1 @A1} }
"""


def test_the_bundle_for_a_native_client(way):
    driver = way("primitives.uir", "native-client-test.uir", c=CLIENT_PEERS)
    driver.load(EXPOSING)
    assert driver.function("@constants")() == ((6, 7.0), (2, 3, 4))
    assert driver.function("@plus_one")(41) == 42
    assert driver.function("@call")(driver.reference("@plus_one_native"), 6) == 7
    assert driver.run("@trapper", 5, trap1=lambda _: 50) == [("trap1", 5), ("trap2", 50)]
    assert driver.run("@wptest") == [("trap",)]
    driver.enable_watchpoint(44)
    assert driver.run("@wptest") == [("wp",)]
    number = driver.new("@i32")
    driver.cell(number).value = 8
    callbacks = {81: driver.reference("@square"), 11: driver.function("@expose_plus_two")(2)}
    for expected, callback in callbacks.items():
        driver.cell("@g_native_callback").value = callback
        assert driver.last("@native_test", number) == (expected,)


def test_the_bundle_of_memory_types(way):
    driver = way("primitives.uir", "uvm-mem-test-bundle.uir")
    void, short, stack = driver.new("@void"), driver.new("@i16"), driver.new_stack("@fun2")
    values = {
        "@s1": (-1, 2, -3, 4, 5.5, 6.5, void, driver.cell(void).iref, void, short),
        "@s2": (driver.reference("@fun"), None, stack, (void, 9)),
        "@Cons": (1, driver.new("@Cons")),
        "@a0": tuple(range(100)),
    }
    cells = {name: driver.cell(driver.new(name)) for name in values}
    assert cells["@s1"].value == (0, 0, 0, 0, 0.0, 0.0, None, None, None, None)
    assert cells["@s2"].value == (None, None, None, 0.0)
    for name, fields in values.items():
        for index, field in enumerate(fields):
            cells[name][index] = field
    grid, hybrid = driver.cell(driver.new("@a2")), driver.cell(driver.new("@h1", 3))
    grid[9][8], hybrid[0], hybrid[1] = (1.5, 2), (2.5, 3), [4, 5, 6]
    driver.collect()
    assert {name: cell.value for name, cell in cells.items()} == values
    assert (grid[9][8][1].value, grid[9][9].value) == (2, (0.0, 0))
    assert (hybrid[0].value, hybrid[1].value) == ((2.5, 3), [4, 5, 6])
    assert len(driver.cell(driver.new("@h0", 7))[0]) == 7
    definition = ".funcdef @fun <@sig0> { %entry(): [%defined] TRAP <> RET () }"
    seen = driver.run("@fun", undefined=lambda _: driver.load(definition))
    assert seen == [("undefined",), ("defined",)]
