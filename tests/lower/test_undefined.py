"""The outcomes of what Mu leaves undefined, where no test of the feature itself gives them."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.lower import Both, Native, function, outcome

import ferrule

AS_NODE = "%bad = REFCAST <ref<void> ref<ref<void>>> %any\nRET ()"
ANY = "%n = NEW <i64>\n%erased = REFCAST <ref<i64> ref<void>> %n\n"
MISCAST = "%f = REFCAST <funcref<() -> (iref<i64>)> funcref<(i64) -> ()>> @returned\n"
VECTOR = "vector<i32 2>"
# Each body, and the fault that it must give.
FAULTS = {
    "huge_array": (
        "%x = NEW <array<i64 18446744073709551615>>\nTHROW %x",
        "out-of-memory",
    ),
    "huge_alloca": (
        "%x = ALLOCAHYBRID <hybrid<i64> i64> -1\n%y = GETVARPARTIREF <hybrid<i64>> %x\n"
        "STORE <iref<i64>> @place %y",
        "out-of-memory",
    ),
    "cast_exception": (
        ANY + "CALL <(ref<void>) -> ()> @throw (%erased) EXC(%no() %caught())\n"
        f"%no(): RET ()\n%caught() [%any]: {AS_NODE}",
        "bad-cast",
    ),
    "cast_thread_local": (
        ANY + "COMMINST @uvm.set_threadlocal (%erased)\n"
        f"%any = COMMINST @uvm.get_threadlocal\n{AS_NODE}",
        "bad-cast",
    ),
    "cast_tagged": (
        ANY + "%t = COMMINST @uvm.tr64.from_ref (%erased 1)\n"
        f"%any = COMMINST @uvm.tr64.to_ref (%t)\n{AS_NODE}",
        "bad-cast",
    ),
    "int_as_double": (
        "%t = COMMINST @uvm.tr64.from_int (1)\n%x = COMMINST @uvm.tr64.to_fp (%t)",
        "bad-cast",
    ),
    "double_as_ref": (
        "%t = COMMINST @uvm.tr64.from_fp (1.0d)\n%x = COMMINST @uvm.tr64.to_ref (%t)",
        "bad-cast",
    ),
    "miscast_stack": (MISCAST + "%s = COMMINST @uvm.new_stack <[(i64) -> ()]> (%f)", "bad-call"),
    "miscast_exposure": (
        MISCAST + "%p = COMMINST @uvm.native.expose [#DEFAULT] <[(i64) -> ()]> (%f 0)",
        "bad-call",
    ),
    "shift_a_scalar": (
        "%at = SHIFTIREF <i64 i64> @number 1\nSTORE <i64> %at 1",
        "out-of-bounds",
    ),
    "store_null": ("STORE <i64> NULL 1", "null-pointer"),
    "swap_null": ("(%a %b) = CMPXCHG SEQ_CST RELAXED <i64> NULL 0 1", "null-pointer"),
    "update_null": ("%a = ATOMICRMW SEQ_CST ADD <i64> NULL 1", "null-pointer"),
    "extract_outside": (f"%x = EXTRACTELEMENT <{VECTOR} i8> {{1 2}} 2", "out-of-bounds"),
    "insert_outside": (f"%x = INSERTELEMENT <{VECTOR} i8> {{1 2}} -1 0", "out-of-bounds"),
    "shuffle_outside": (
        f"%x = SHUFFLEVECTOR <{VECTOR} {VECTOR}> {{1 2}} {{3 4}} {{0 4}}",
        "out-of-bounds",
    ),
    "divide_by_zero": ("%x = UREM <i64> 1 0", "division-by-zero"),
    "kill_running": (
        "%me = COMMINST @uvm.current_stack\nCOMMINST @uvm.kill_stack (%me)",
        "bad-argument",
    ),
    "stack_of_null": ("%s = COMMINST @uvm.new_stack <[() -> ()]> (NULL)", "null-pointer"),
    "thread_of_null": ("%t = NEWTHREAD NULL PASS_VALUES <> ()", "null-pointer"),
    "wait_on_null": ("%x = COMMINST @uvm.futex.wait <i32> (NULL 0)", "null-pointer"),
    "wake_on_null": ("%x = COMMINST @uvm.futex.wake <i32> (NULL 1)", "null-pointer"),
    "made_up_pointer": (
        "%p = PTRCAST <i64 uptr<i64>> 0x123456789000\nSTORE PTR <i64> %p 1",
        "no-capability",
    ),
    "pin_references": (
        "%n = NEW <ref<void>>\n%any = REFCAST <ref<ref<void>> ref<void>> %n\n"
        "%p = COMMINST @uvm.native.pin <ref<void>> (%any)",
        "bad-argument",
    ),
    "call_made_up_address": (
        "%f = PTRCAST <i64 ptr> 0x123456789000\nCCALL #DEFAULT <ptr () -> ()> %f ()",
        "bad-call",
    ),
    "unexpose_twice": (
        "%f = COMMINST @uvm.native.expose [#DEFAULT] <[() -> ()]> (@divide_by_zero 0)\n"
        + "COMMINST @uvm.native.unexpose [#DEFAULT] (%f)\n" * 2,
        "bad-call",
    ),
}
CELL = "%cell = ALLOCA <i64>\nSTORE <i64> %cell 7\nSTORE <iref<i64>> @place %cell\n"
PROGRAMS = {
    "throw": ("ref<void> %e", "", "THROW %e"),
    "returned": ("", "iref<i64>", CELL + "RET %cell"),
    "thrown": ("", "iref<i64>", CELL + "THROW NULL"),
    "replaced": ("", "iref<i64>", CELL + "TAILCALL <() -> (iref<i64>)> @nothing ()"),
    "nothing": ("", "iref<i64>", "%other = ALLOCA <i64>\nRET %other"),
    "left": ("stackref %back", "", CELL + "SWAPSTACK %back KILL_OLD PASS_VALUES <> ()"),
    "outlive": (
        "i64 %how",
        "i64 i1 i1",
        """SWITCH <i64> %how %return() { 1 %throw() 2 %tail() 3 %kill() }
      %return(): %x = CALL <() -> (iref<i64>)> @returned ()  BRANCH %read()
      %throw(): %x = CALL <() -> (iref<i64>)> @thrown () EXC(%read() %read())
      %tail(): %x = CALL <() -> (iref<i64>)> @replaced ()  BRANCH %read()
      %kill():
        %me = COMMINST @uvm.current_stack
        %s = COMMINST @uvm.new_stack <[(stackref) -> ()]> (@left)
        SWAPSTACK %s RET_WITH <> PASS_VALUES <stackref> (%me)
        BRANCH %read()
      %read():
        COMMINST @uvm.gc.collect
        %new = CALL <() -> (iref<i64>)> @nothing ()
        %old = LOAD <iref<i64>> @place
        %value = LOAD <i64> %old
        %same = EQ <iref<i64>> %old %new
        %below = ULT <iref<i64>> %old %new
        %above = UGT <iref<i64>> %old %new
        %ordered = XOR <i1> %below %above
        RET (%value %same %ordered)""",
    ),
    "mix_accesses": (
        "",
        "i64",
        """STORE <i64> @number 1
        %old = ATOMICRMW RELAXED ADD <i64> @number 2
        %x = LOAD <i64> @number
        RET %x""",
    ),
    "after_unpin": (
        "",
        "i64",
        """%n = NEW <i64>
        %p = COMMINST @uvm.native.pin <ref<i64>> (%n)
        STORE PTR <i64> %p 5
        COMMINST @uvm.native.unpin <ref<i64>> (%n)
        COMMINST @uvm.gc.collect
        %x = LOAD PTR <i64> %p
        RET %x""",
    ),
    # Half of one iref with half of the other would be out of bounds, or would not read 1.
    "race_irefs": (
        "i64 %index, i64 %rounds",
        "",
        """%length = ADD <i64> %index 1
        %h = NEWHYBRID <hybrid<ref<void> i64> i64> %length
        %whole = GETIREF <hybrid<ref<void> i64>> %h
        %first = GETVARPARTIREF <hybrid<ref<void> i64>> %whole
        %own = SHIFTIREF <i64 i64> %first %index
        STORE <i64> %own 1
        BRANCH %loop(%rounds)
      %loop(<i64> %n):
        STORE <iref<i64>> @place %own
        FENCE SEQ_CST
        %seen = LOAD <iref<i64>> @place
        %x = LOAD <i64> %seen
        %old = ATOMICRMW RELAXED ADD <i64> @number %x
        %less = SUB <i64> %n 1
        %more = NE <i64> %less 0
        BRANCH2 %more %loop(%less) %end()
      %end(): RET ()""",
    ),
    "hoard_stacks": (
        "i1 %catches",
        "i1",
        """%h = NEWHYBRID <hybrid<stackref> i64> 20000
        %whole = GETIREF <hybrid<stackref>> %h
        %first = GETVARPARTIREF <hybrid<stackref>> %whole
        BRANCH %loop(%first)
      %loop(<iref<stackref>> %at): BRANCH2 %catches %careful() %careless()
      %careful(): %s = COMMINST @uvm.new_stack <[() -> ()]> (@store_null) EXC(%keep(%s) %full())
      %careless(): %s = COMMINST @uvm.new_stack <[() -> ()]> (@store_null)  BRANCH %keep(%s)
      %keep(<stackref> %made):
        STORE <stackref> %at %made
        %next = SHIFTIREF <stackref i64> %at 1
        BRANCH %loop(%next)
      %full(): RET 1""",
    ),
}
GLOBALS = ".global @number <i64>\n.global @place <iref<i64>>\n"


def program(name):
    return function(name, *PROGRAMS[name])


def faulting(name):
    body = FAULTS[name][0]
    return function(name, "", "", body if "RET" in body or "THROW" in body else body + "\nRET ()")


@pytest.fixture(scope="module")
def both():
    return Both(GLOBALS + "".join([*map(program, PROGRAMS), *map(faulting, FAULTS)]))


@pytest.mark.parametrize("name", FAULTS)
def test_a_misuse_is_its_fault(both, name):
    assert both(name) == FAULTS[name][1]


@pytest.mark.parametrize("how", range(4))
def test_an_alloca_cell_outlives_its_frame_and_stays_distinct(both, how):
    assert both("outlive", how) == [7, 0, 1]


def test_atomic_and_plain_accesses_mix(both):
    assert both("mix_accesses") == [3]


def test_a_pointer_outlives_its_pin(both):
    assert both("after_unpin") == [5]


def test_a_function_that_takes_a_reference_cannot_be_exposed():
    with pytest.raises(ferrule.CompileError, match="holds no reference"):
        Native(program("throw") + ".expose @exposed = @throw #DEFAULT 0")


def test_no_room_for_a_stack_is_an_edge_or_a_fault():
    vm = ferrule.VM(heap_limit=1 << 20)
    vm.load(faulting("store_null") + program("hoard_stacks"))
    hoard = vm.function("@hoard_stacks")
    assert (outcome(hoard, True), outcome(hoard, False)) == ([1], "out-of-memory")


NO_ROOM_FOR_A_THREAD = """
import resource, sys, ferrule
vm = ferrule.VM()
vm.load(sys.argv[1])
spawn = vm.function("@spawn")
spawn(0)
with open("/proc/self/statm") as statm:
    resource.setrlimit(resource.RLIMIT_AS, (int(statm.read().split()[0]) * 4096 + (1 << 20), -1))
print(spawn(1))
try:
    spawn(2)
except ferrule.Fault as fault:
    print(fault.kind)
"""


def test_no_room_for_a_thread_is_an_edge_or_a_fault():
    sleep = "%why = COMMINST @uvm.futex.wait <i64> (@number 0)\nRET ()"
    spawn = """BRANCH %loop()
      %loop():
        %s = COMMINST @uvm.new_stack <[() -> ()]> (@sleep)
        SWITCH <i8> %how %done() { 1 %careful() 2 %careless() }
      %careful(): %t = NEWTHREAD %s PASS_VALUES <> () EXC(%loop() %done())
      %careless(): %t = NEWTHREAD %s PASS_VALUES <> ()  BRANCH %loop()
      %done(): RET %how"""
    text = GLOBALS + function("sleep", "", "", sleep) + function("spawn", "i8 %how", "i8", spawn)
    printed = subprocess.check_output(
        [sys.executable, "-c", NO_ROOM_FOR_A_THREAD, text], timeout=120
    )
    assert printed.split() == [b"1", b"out-of-memory"]


def test_a_module_cannot_be_changed_once_it_is_loaded():
    bundle, vm = ferrule.Bundle(), ferrule.VM()
    with bundle.function("f", [], ["i8"]) as f:
        f.ret(1)
    vm.load(bundle.module)
    with pytest.raises(ferrule.BuildError):
        f.ret(2)
    with pytest.raises(ferrule.FerruleError):
        vm.load(bundle.module)
    assert vm.function("@f")() == 1


C = """
#include <setjmp.h>
jmp_buf buffer;
int *leaked;
int through_c(int (*f)(void)) { int local = 1; leaked = &local; return f() + local; }
int read_leaked(void) { return *leaked; }
int protect(int (*f)(void)) { return setjmp(buffer) ? -1 : f(); }
void jump(void) { longjmp(buffer, 1); }
int takes_pointer(int *p) { return *p; }
"""
CURSOR = "%cursor = COMMINST @uvm.meta.new_cursor (%s)\n"
BYTES = "@uvm.meta.bytes.r"
CLIENT_PROGRAMS = {
    "ask": ("", "i32", "%x = TRAP <i32> KEEPALIVE(<i64> 1)\nRET %x"),
    "ask_through_c": (
        "",
        "i32",
        """%f = PTRCAST <ufuncptr<() -> (i32)> ptr> @exposed_ask
        %x = CCALL #DEFAULT <ptr (ptr) -> (i32)> @through_c (%f)
        RET %x""",
    ),
    "jumper": ("", "i32", "CCALL #DEFAULT <ptr () -> ()> @jump ()\nRET 0"),
    "jump_from_coroutine": (
        "",
        "i32",
        """%s = COMMINST @uvm.new_stack <[() -> (i32)]> (@jumper)
        SWAPSTACK %s RET_WITH <> PASS_VALUES <> ()
        RET 0""",
    ),
    "integer_for_pointer": (
        "",
        "i32",
        "%x = CCALL #DEFAULT <ptr (i64) -> (i32)> @takes_pointer (0x123456789000)\nRET %x",
    ),
    "same": ("i32 %x", "i32", "RET %x"),
    "idle": ("", "", "RET ()"),
    "count": ("", "", "%old = ATOMICRMW SEQ_CST ADD <i64> @number 1\nRET ()"),
    "contend": ("stackref %s", "", "SWAPSTACK %s KILL_OLD PASS_VALUES <> ()"),
    "push_for_ever": (
        "stackref %s",
        "",
        """BRANCH %loop()
      %loop(): COMMINST @uvm.meta.push_frame <[() -> ()]> (%s @idle)  BRANCH %loop()""",
    ),
    "below_bottom": (
        "stackref %s",
        "",
        CURSOR + "COMMINST @uvm.meta.next_frame (%cursor)\nRET ()",
    ),
    "null_cursor": ("", "", "%id = COMMINST @uvm.meta.cur_func (NULL)\nRET ()"),
    "kept": (
        "stackref %s",
        "@uvm.meta.refs.r",
        CURSOR + "%kept = COMMINST @uvm.meta.dump_keepalives (%cursor)\nRET %kept",
    ),
    "id_of": (f"{BYTES} %name", "i32", "%id = COMMINST @uvm.meta.id_of (%name)\nRET %id"),
    "name_of": ("i32 %id", BYTES, "%name = COMMINST @uvm.meta.name_of (%id)\nRET %name"),
    "call_missing": ("", "", "TAILCALL <() -> ()> @missing ()"),
}


@pytest.fixture(scope="module")
def client():
    made = ferrule.Client()
    made.load_c(source=C)
    made.load(
        GLOBALS
        + ".funcdecl @missing <() -> ()>\n"
        + "".join(
            f".expose @exposed_{name} = @{name} #DEFAULT 0\n"
            for name in ("ask", "jumper", "jump_from_coroutine")
        )
        + program("race_irefs")
        + "".join(function(name, *parts) for name, parts in CLIENT_PROGRAMS.items())
    )
    return made


def run(client, name, *args, handler=None):
    client.on_trap = handler
    return outcome(client.function(name), *args)


def test_a_race_on_an_iref_gives_one_of_those_stored(client):
    client.cell("@number").value = 0
    for index in 0, 3, 100, 5000:
        client.start("@race_irefs", index, 20_000)
    client.join()
    assert client.cell("@number").value == 80_000


def test_one_thread_wins_a_race_for_a_stack_and_ends_by_returning(client):
    client.cell("@number").value = 0
    prize = client.new_stack("@count")
    for _ in range(4):
        client.start("@contend", prize)
    with pytest.raises(ferrule.Fault, match="running or dead"):
        client.join()
    assert client.cell("@number").value == 1


def test_changes_to_frames_do_not_overlap_with_reading_them(client):
    stack = client.new_stack("@same")

    def push_and_read(_):
        try:
            client.push_frame(stack, "@same")
        except ferrule.Fault as fault:
            assert "running or dead" in str(fault)
            return 0
        try:
            assert {frame.function for frame in client.frames(stack)} == {"@same"}
        except ferrule.FerruleError as error:
            assert "stale" in str(error) or "running or dead" in str(error)
        return 1

    with ThreadPoolExecutor(4) as pool:
        pushed = sum(pool.map(push_and_read, range(40)))
    assert len(list(client.frames(stack))) == 1 + pushed > 1


def test_a_pushed_frame_is_checked(client):
    stack = client.new_stack("@idle")
    miscast = client.cast(client.reference("@same"), "funcref<() -> ()>")
    assert outcome(client.push_frame, stack, miscast) == "bad-call"
    with pytest.raises(TypeError):
        client.push_frame(stack, None)
    assert run(client, "@push_for_ever", stack) == "stack-overflow"


def test_a_cursor_is_checked(client):
    assert run(client, "@null_cursor") == "bad-argument"
    assert run(client, "@below_bottom", client.new_stack("@idle")) == "bad-argument"
    frames = []

    def leave(trap):
        frames.append(trap.frame)
        box = client.cell(client.function("@kept")(trap.stack))[1][0].value
        assert outcome(client.cast, box, "ref<ref<void>>") == "bad-cast"
        return 0

    assert run(client, "@ask", handler=leave) == [0]
    killed = client.new_stack("@idle")
    frames += client.frames(killed)
    client.kill_stack(killed)
    for frame in frames:
        with pytest.raises(ferrule.FerruleError, match=r"stale|running or dead"):
            client.pop_frames_to(frame)


def test_a_handler_must_give_the_results_and_must_exist(client):
    with pytest.raises(TypeError):
        run(client, "@ask", handler=lambda trap: None)
    assert run(client, "@call_missing") == "bad-call"


def test_names_and_ids_are_checked_and_copied(client):
    def text(data, claimed):
        cell = client.cell(made := client.new("@uvm.meta.bytes", len(data)))
        cell[0], cell[1] = claimed, data
        return made

    assert run(client, "@id_of", text(b"@nobody", 7)) == "bad-argument"
    assert run(client, "@name_of", 0) == run(client, "@name_of", 2**31 - 1) == "bad-argument"
    assert run(client, "@id_of", None) == "null-pointer"
    (number,) = run(client, "@id_of", text(b"@idle", 2**40))
    for _ in range(2):
        name = client.cell(client.function("@name_of")(number))[1]
        assert bytes(name.value) == b"@idle"
        name[0] = 0
    assert outcome(client.enable_watchpoint, 2**31 - 1) == "bad-argument"


def test_a_hail_cast_is_checked(client):
    client.load(".global @link <ref<ref<void>>>")
    assert outcome(client.load_hail, ".new $n <i64> .init @link = $n") == "bad-cast"


def test_frames_of_c_are_neither_listed_nor_popped_but_can_be_killed(client):
    def handler(trap):
        inner, outer = client.frames(trap.stack)
        assert (inner.function, outer.function) == ("@ask", "@ask_through_c")
        with pytest.raises(ferrule.FerruleError, match="cannot be popped"):
            client.pop_frames_to(outer)
        client.kill_stack(trap.stack)
        raise ferrule.EndThread

    client.on_trap = handler
    client.start("@ask_through_c")
    client.join()
    assert run(client, "@read_leaked") == "use-after-return"


def test_c_called_with_another_signature_gets_no_capability(client):
    assert run(client, "@integer_for_pointer") == "no-capability"


def test_longjmp_passes_mu_frames_but_does_not_change_stacks(client):
    assert run(client, "@protect", client.reference("@exposed_jumper")) == [-1]
    elsewhere = client.reference("@exposed_jump_from_coroutine")
    assert run(client, "@protect", elsewhere) == "use-after-return"
