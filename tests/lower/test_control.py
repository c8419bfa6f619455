"""Stacks, threads, futexes and the native interface."""

import pytest
from support.lower import Both, Native, function

MANY = "i8 double i128 ref<i64> float iref<i64> i24 struct<i64 double>"
GLOBALS = """
.global @total <i64>
.global @left <i32>
.global @other <i32>
.global @saved <stackref>
.expose @exposed = @with_cookie #DEFAULT 100
.expose @exposed_thrower = @thrower #DEFAULT 0
"""
PROGRAMS = {
    "counter": (
        "stackref %back, i64 %from",
        "",
        """BRANCH %loop(%from)
      %loop(<i64> %n):
        %step = SWAPSTACK %back RET_WITH <i64> PASS_VALUES <i64> (%n) EXC(%next() %caught())
      %next():
        %more = ADD <i64> %n %step
        BRANCH %loop(%more)
      %caught() [%e]:
        SWAPSTACK %back KILL_OLD THROW_EXC %e""",
    ),
    "start_counter": (
        "",
        "stackref",
        """%me = COMMINST @uvm.current_stack
        %s = COMMINST @uvm.new_stack <[(stackref i64) -> ()]> (@counter)
        %first = SWAPSTACK %s RET_WITH <i64> PASS_VALUES <stackref i64> (%me 10)
        RET %s""",
    ),
    "generate": (
        "i64 %step",
        "i64 i64",
        """%s = CALL <() -> (stackref)> @start_counter ()
        %a = SWAPSTACK %s RET_WITH <i64> PASS_VALUES <i64> (%step)
        %b = SWAPSTACK %s RET_WITH <i64> PASS_VALUES <i64> (%a)
        %e = NEW <i64>
        %c = SWAPSTACK %s RET_WITH <i64> THROW_EXC %e EXC(%no() %back())
      %no(): RET (0 0)
      %back() [%x]: RET (%a %b)""",
    ),
    "misuse": (
        "i64 %how",
        "",
        """%s = CALL <() -> (stackref)> @start_counter ()
        SWITCH <i64> %how %types() { 1 %dead() 2 %self() 3 %null() 4 %twice() 5 %inside() }
      %types(): SWAPSTACK %s RET_WITH <> PASS_VALUES <ref<void>> (NULL)  RET ()
      %dead(): COMMINST @uvm.kill_stack (%s)  SWAPSTACK %s RET_WITH <> PASS_VALUES <i64> (1)  RET ()
      %self(): %me = COMMINST @uvm.current_stack
        SWAPSTACK %me RET_WITH <> PASS_VALUES <> ()  RET ()
      %null(): SWAPSTACK NULL RET_WITH <> PASS_VALUES <> ()  RET ()
      %twice(): COMMINST @uvm.kill_stack (%s)  COMMINST @uvm.kill_stack (%s)  RET ()
      %inside():
        %t = COMMINST @uvm.new_stack <[() -> ()]> (@thrower)
        SWAPSTACK %t RET_WITH <> PASS_VALUES <> ()
        RET ()""",
    ),
    "only_ask": ("", "stackref", "%me = COMMINST @uvm.current_stack\nRET %me"),
    "thrower": ("", "", "THROW NULL"),
    "echo": (
        "stackref %back, i8 %a, double %b, i128 %c, ref<i64> %d, float %e, iref<i64> %f, i24 %g,"
        " struct<i64 double> %h",
        "",
        f"SWAPSTACK %back KILL_OLD PASS_VALUES <{MANY}> (%a %b %c %d %e %f %g %h)",
    ),
    "pass_many": (
        "",
        "i8 double i64 i1 float i1 i24 double",
        f"""%me = COMMINST @uvm.current_stack
        %s = COMMINST @uvm.new_stack <[(stackref {MANY}) -> ()]> (@echo)
        %r = NEW <i64>
        (%a %b %c %d %e %f %g %h) = SWAPSTACK %s RET_WITH <{MANY}>
            PASS_VALUES <stackref {MANY}>
            (%me -3 1.5d 0x70000000000000000 %r 2.5f @total -9 {{1 4.5d}})
        %top = LSHR <i128> %c 64
        %high = TRUNC <i128 i64> %top
        %same = EQ <ref<i64>> %d %r
        %global = EQ <iref<i64>> %f @total
        %last = EXTRACTVALUE <struct<i64 double> 1> %h
        RET (%a %b %high %same %e %global %g %last)""",
    ),
    "last_words": (
        "stackref %back, " + ", ".join(f"double %d{n}, i64 %i{n}" for n in range(12)),
        "",
        "SWAPSTACK %back KILL_OLD PASS_VALUES <i64 i64 i64 double double> (%i3 %i6 %i7 %d8 %d11)",
    ),
    "overflow_both_kinds": (
        "",
        "i64 i64 i64 double double",
        f"""%me = COMMINST @uvm.current_stack
        %s = COMMINST @uvm.new_stack <[(stackref {"double i64 " * 12}) -> ()]> (@last_words)
        (%a %b %c %d %e) = SWAPSTACK %s RET_WITH <i64 i64 i64 double double>
            PASS_VALUES <stackref {"double i64 " * 12}>
            (%me {" ".join(f"{n}.5d {n}" for n in range(12))})
        RET (%a %b %c %d %e)""",
    ),
    "worker": (
        "i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %amount",
        "",
        """%any = COMMINST @uvm.get_threadlocal
        %local = REFCAST <ref<void> ref<i64>> %any
        %cell = GETIREF <i64> %local
        %scale = LOAD <i64> %cell
        %scaled = MUL <i64> %amount %scale
        %old = ATOMICRMW SEQ_CST ADD <i64> @total %scaled
        %was = ATOMICRMW SEQ_CST SUB <i32> @left 1
        %woken = COMMINST @uvm.futex.wake <i32> (@left 1)
        COMMINST @uvm.thread_exit""",
    ),
    "fan_out": (
        "i32 %count",
        "i64",
        """STORE SEQ_CST <i32> @left %count
        STORE SEQ_CST <i64> @total 0
        %scale = NEW <i64>
        %cell = GETIREF <i64> %scale
        STORE <i64> %cell 100
        %local = REFCAST <ref<i64> ref<void>> %scale
        BRANCH %spawn(%count)
      %spawn(<i32> %n):
        %s = COMMINST @uvm.new_stack <[(i64 i64 i64 i64 i64 i64) -> ()]> (@worker)
        %wide = ZEXT <i32 i64> %n
        %t = NEWTHREAD %s THREADLOCAL(%local)
            PASS_VALUES <i64 i64 i64 i64 i64 i64> (0 0 0 0 0 %wide)
        %less = SUB <i32> %n 1
        %more = NE <i32> %less 0
        BRANCH2 %more %spawn(%less) %wait()
      %wait():
        %now = LOAD SEQ_CST <i32> @left
        %done = EQ <i32> %now 0
        BRANCH2 %done %end() %sleep()
      %sleep():
        %why = COMMINST @uvm.futex.wait <i32> (@left %now)
        BRANCH %wait()
      %end():
        %sum = LOAD SEQ_CST <i64> @total
        RET %sum""",
    ),
    "futex_alone": (
        "i32 %count",
        "i32 i32 i32 i32",
        """%differs = COMMINST @uvm.futex.wait <i32> (@other 1)
        %late = COMMINST @uvm.futex.wait_timeout <i32> (@other 0 1000)
        %none = COMMINST @uvm.futex.wake <i32> (@other %count)
        %changed = COMMINST @uvm.futex.cmp_requeue <i32> (@other @left 1 1)
        RET (%differs %late %none %changed)""",
    ),
    "with_cookie": (
        "i64 %x",
        "i64",
        "%cookie = COMMINST @uvm.native.get_cookie\n%sum = ADD <i64> %x %cookie\nRET %sum",
    ),
    "call_exposed": (
        "",
        "i64 i64",
        """%x = CCALL #DEFAULT <ufuncptr<(i64) -> (i64)> (i64) -> (i64)> @exposed (5)
        %outside = COMMINST @uvm.native.get_cookie
        RET (%x %outside)""",
    ),
    "throw_through_c": (
        "",
        "",
        """CCALL #DEFAULT <ufuncptr<() -> ()> () -> ()> @exposed_thrower () EXC(%done() %caught())
      %done(): RET ()
      %caught(): RET ()""",
    ),
    "recurse": (
        "i64 %n",
        "i64",
        "%x = CALL <(i64) -> (i64)> @recurse (%n)\n%y = XOR <i64> %x 1\nRET %y",
    ),
    "overflow_a_coroutine": (
        "",
        "",
        """%s = COMMINST @uvm.new_stack <[(i64) -> (i64)]> (@recurse)
        SWAPSTACK %s RET_WITH <> PASS_VALUES <i64> (0)
        RET ()""",
    ),
    "holder": (
        "stackref %back, i64 %n",
        "",
        """%me = COMMINST @uvm.current_stack
        %r = NEW <struct<i64 stackref>>
        %whole = GETIREF <struct<i64 stackref>> %r
        %number = GETFIELDIREF <struct<i64 stackref> 0> %whole
        %self = GETFIELDIREF <struct<i64 stackref> 1> %whole
        STORE <i64> %number %n
        STORE <stackref> %self %me
        %to = SWAPSTACK %back RET_WITH <stackref> PASS_VALUES <> () KEEPALIVE(%r)
        %x = LOAD <i64> %number
        SWAPSTACK %to KILL_OLD PASS_VALUES <i64> (%x)""",
    ),
    "abandon": (
        "i64 %count",
        "i64",
        """%me = COMMINST @uvm.current_stack
        BRANCH %loop(%count)
      %loop(<i64> %n):
        %s = COMMINST @uvm.new_stack <[(stackref i64) -> ()]> (@holder)
        SWAPSTACK %s RET_WITH <> PASS_VALUES <stackref i64> (%me %n)
        %garbage = NEWHYBRID <hybrid<ref<void>> i64> 500
        %old = LOAD <stackref> @saved
        %is_first = EQ <i64> %n %count
        %kept = SELECT <i1 stackref> %is_first %s %old
        STORE <stackref> @saved %kept
        %less = SUB <i64> %n 1
        %more = NE <i64> %less 0
        BRANCH2 %more %loop(%less) %end()
      %end():
        %first = LOAD <stackref> @saved
        %x = SWAPSTACK %first RET_WITH <i64> PASS_VALUES <stackref> (%me)
        RET %x""",
    ),
}
TEXT = GLOBALS + "".join(function(name, *parts) for name, parts in PROGRAMS.items())


@pytest.fixture(scope="module")
def both():
    return Both(TEXT)


def natively(both, name, *args):
    return Native.__call__(both, name, *args)


def test_a_coroutine_takes_values_and_exceptions(both):
    assert both("generate", 5) == [15, 30]


def test_values_of_every_kind_pass_to_a_new_stack_and_back(both):
    assert both("pass_many") == [-3, "1.5", 7, 1, "2.5", 1, -9, "4.5"]
    assert both("overflow_both_kinds") == [3, 6, 7, "8.5", "11.5"]


def test_each_misuse_of_a_stack_is_a_fault(both):
    kinds = [*["bad-argument"] * 3, "null-pointer", "bad-argument", "uncaught-exception"]
    assert [both("misuse", how) for how in range(6)] == kinds
    assert both("generate", 1) == [11, 22]


def test_a_fault_on_a_coroutine_leaves_the_vm_usable(both):
    for _ in range(3):
        assert natively(both, "overflow_a_coroutine") == "stack-overflow"
    assert both("generate", 2) == [12, 24]


def test_threads_take_arguments_and_thread_locals(both):
    assert both("fan_out", 8) == [3600]


def test_futex_results(both):
    assert both("futex_alone", 1) == [-1, -3, 0, -1]
    assert both("futex_alone", -1) == "bad-argument"


def test_an_exposed_function_has_its_cookie_and_may_not_throw(both):
    assert both("call_exposed") == [105, 0]
    assert natively(both, "throw_through_c") == "unexpected-throw"


def resident_bytes():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * 4096


def test_stacks_that_refer_to_themselves_are_collected_and_live_ones_are_not(both):
    before = resident_bytes()
    assert natively(both, "abandon", 20_000) == [20_000]
    assert resident_bytes() - before < 20_000 * 4096 // 2
