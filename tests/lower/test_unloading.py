"""Code is freed when nothing reaches it, and not before."""

import gc
import sys
import weakref

import pytest
from support.lower import function

import ferrule

BASE = (
    """
.typedef @box = struct<funcref<() -> (i64)> iref<i64> uptr<i64> ufuncptr<() -> (i64)> stackref>
.global @root <ref<@box>>
.global @any <ref<void>>
.global @code <funcref<() -> (i64)>>
.global @total <i64>
"""
    + function("add", "i64 %n", "i64", "%old = ATOMICRMW RELAXED ADD <i64> @total %n\nRET %old")
    + function("call", "funcref<() -> (i64)> %f", "i64", "TAILCALL <() -> (i64)> %f ()")
    + function("throw", "", "", "THROW NULL")
)
ANSWER = function("answer", "", "i64", "RET 42") + ".global @cell <i64>\n"
CALL = "TAILCALL <() -> (i64)> %x ()"
PINNED = "STORE <i64> @cell 42\n%p = COMMINST @uvm.native.get_addr <iref<i64>> (@cell)\n"
OWN = ".typedef @own = struct<i64 array<ref<void> 37>>\n"
NEW_OWN = """%own = NEW <@own>
    %whole = GETIREF <@own> %own
    %first = GETFIELDIREF <@own 0> %whole
    STORE <i64> %first 42
    %x = REFCAST <ref<@own> ref<void>> %own
"""


def in_box(index, type_, making, using):
    """A way to leave `%x` in a new object, and to use it from there."""
    field = f"%whole = GETIREF <@box> %box\n%at = GETFIELDIREF <@box {index}> %whole\n"
    return (
        f"{making}\n%box = NEW <@box>\nSTORE <ref<@box>> @root %box\n{field}STORE <{type_}> %at %x",
        f"%box = LOAD <ref<@box>> @root\n{field}%x = LOAD <{type_}> %at\n{using}",
    )


FUNCREF = "funcref<() -> (i64)>"
POINTER = "ufuncptr<() -> (i64)>"
# For each way to reach a bundle: how the bundle leaves itself, and how a later one gets 42 by that.
ROUTES = {
    "funcref in a global": (
        f"STORE <{FUNCREF}> @code @answer",
        f"%x = LOAD <{FUNCREF}> @code\n{CALL}",
    ),
    "funcref in an object": in_box(0, FUNCREF, f"%x = REFCAST <{FUNCREF} {FUNCREF}> @answer", CALL),
    "iref to a cell": in_box(
        1,
        "iref<i64>",
        "STORE <i64> @cell 42\n%x = SHIFTIREF <i64 i64> @cell 0",
        "%n = LOAD <i64> %x\nRET %n",
    ),
    "capability alone": in_box(
        2,
        "uptr<i64>",
        f"{PINNED}%x = SHIFTIREF PTR <i64 i64> %p {2**40}",
        f"%p = SHIFTIREF PTR <i64 i64> %x -{2**40}\n%n = LOAD PTR <i64> %p\nRET %n",
    ),
    "exposure": in_box(
        3,
        POINTER,
        "%x = COMMINST @uvm.native.expose [#DEFAULT] <[() -> (i64)]> (@answer 0)",
        f"%n = CCALL #DEFAULT <{POINTER} () -> (i64)> %x ()\nRET %n",
    ),
    "parked frame": in_box(
        4,
        "stackref",
        """%me = COMMINST @uvm.current_stack
        %x = COMMINST @uvm.new_stack <[(stackref) -> ()]> (@coroutine)
        SWAPSTACK %x RET_WITH <> PASS_VALUES <stackref> (%me)""",
        """%me = COMMINST @uvm.current_stack
        %n = SWAPSTACK %x RET_WITH <i64> PASS_VALUES <stackref> (%me)
        RET %n""",
    ),
    "descriptor": (
        f"{NEW_OWN}STORE <ref<void>> @any %x",
        """%x = LOAD <ref<void>> @any
        %own = REFCAST <ref<void> ref<@own>> %x
        %whole = GETIREF <@own> %own
        %first = GETFIELDIREF <@own 0> %whole
        %n = LOAD <i64> %first
        RET %n""",
    ),
}
COROUTINE = function(
    "coroutine",
    "stackref %back",
    "",
    "%to = SWAPSTACK %back RET_WITH <stackref> PASS_VALUES <> ()\n"
    "SWAPSTACK %to KILL_OLD PASS_VALUES <i64> (42)",
)
CLEAR = f"""STORE <ref<@box>> @root NULL
    STORE <ref<void>> @any NULL
    STORE <{FUNCREF}> @code NULL
    RET 0"""


# A thread remembers its latest callee, exposure and swap. This replaces them by lasting ones.
SETTLE = function("settled", "", "i64", "RET 0") + COROUTINE.replace("@coroutine", "@settling")
SETTLE += function(
    "settle",
    "",
    "i64",
    f"""%f = COMMINST @uvm.native.expose [#DEFAULT] <[() -> (i64)]> (@settled 0)
    %zero = CCALL #DEFAULT <{POINTER} () -> (i64)> %f ()
    %me = COMMINST @uvm.current_stack
    %s = COMMINST @uvm.new_stack <[(stackref) -> ()]> (@settling)
    SWAPSTACK %s RET_WITH <> PASS_VALUES <stackref> (%me)
    %n = SWAPSTACK %s RET_WITH <i64> PASS_VALUES <stackref> (%me)
    RET %n""",
)


def evaluate(vm, body, definitions=""):
    return vm.compile(definitions + function("line", "", "i64", body), "@line")()


def images(vm):
    return len(vm._code._nameless)


def churn(vm):
    """Free what can be freed, and put other code where it was."""
    vm.function("@settle")()
    vm.collect()
    others = [vm.compile(function("other", "", "i64", f"RET {n}"), "@other") for n in range(3)]
    assert [other() for other in others] == [0, 1, 2]
    del others
    vm.function("@settle")()
    vm.collect()


def new(kind):
    made = kind()
    made.load(BASE + SETTLE)
    made.function("@settle")
    return made


@pytest.fixture(scope="module")
def vm():
    return new(ferrule.VM)


@pytest.fixture(scope="module")
def client():
    return new(ferrule.Client)


@pytest.mark.parametrize("route", ROUTES)
def test_a_bundle_lives_just_while_the_program_can_reach_it(vm, route):
    leave, use = ROUTES[route]
    evaluate(vm, leave + "\nRET 0", ANSWER + OWN + COROUTINE)
    churn(vm)
    assert images(vm) == 1
    assert evaluate(vm, use, OWN) == 42
    evaluate(vm, CLEAR)
    churn(vm)
    assert images(vm) == 0


def test_handles_keep_a_bundle(vm):
    get = vm.compile(ANSWER + function("get", "", FUNCREF, "RET @answer"), "@get")
    churn(vm)
    funcref = get()
    del get
    churn(vm)
    assert vm.function("@call")(funcref) == 42
    del funcref
    churn(vm)
    assert images(vm) == 0


def test_a_bundles_own_globals_keep_objects_but_not_the_bundle(vm):
    text = OWN + ".global @mine <ref<void>>\n"
    text += function(
        "swap",
        "",
        "i64",
        f"""{NEW_OWN}%old = ATOMICRMW RELAXED XCHG <ref<void>> @mine %x
        %number = REFCAST <ref<void> ref<i64>> %old
        %at = GETIREF <i64> %number
        %n = LOAD <i64> %at EXC(%found() %null())
      %found(): RET %n
      %null(): RET 0""",
    )
    swap = vm.compile(text, "@swap")
    assert swap() == 0
    churn(vm)
    assert swap() == 42
    del swap
    churn(vm)
    assert images(vm) == 0


def test_a_chain_through_globals_and_objects_is_kept_to_its_end(vm):
    follow = f"""%box = LOAD <ref<@box>> @earlier
        %whole = GETIREF <@box> %box
        %at = GETFIELDIREF <@box 0> %whole
        %f = LOAD <{FUNCREF}> %at
        %n = CALL <() -> (i64)> %f ()
        %more = ADD <i64> %n 1
        RET %more"""
    link = ".global @earlier <ref<@box>>\n" + function("answer", "", "i64", follow)
    leave, use = ROUTES["funcref in an object"]
    evaluate(vm, leave + "\nRET 0", ANSWER)
    for _ in range(5):
        remember = "%old = LOAD <ref<@box>> @root\nSTORE <ref<@box>> @earlier %old\n"
        evaluate(vm, f"{remember}{leave}\nRET 0", link)
    churn(vm)
    assert (images(vm), evaluate(vm, use)) == (6, 47)
    evaluate(vm, CLEAR)
    churn(vm)
    assert images(vm) == 0


def test_a_later_bundle_keeps_the_one_whose_descriptor_it_shares():
    vm = new(ferrule.VM)
    make = function("make", "", "ref<void>", NEW_OWN + "RET %x")
    leave, use = ROUTES["descriptor"]
    first = vm.compile(OWN + make, "@make")
    second = vm.compile(OWN + function("leave", "", "", leave + "\nRET ()"), "@leave")
    del first
    churn(vm)
    second()
    assert evaluate(vm, use, OWN) == 42
    vm.load(OWN + function("use", "", "i64", use) + make)
    vm.function("@use")
    del second
    evaluate(vm, CLEAR)
    churn(vm)
    store = function("store", "ref<void> %x", "", "STORE <ref<void>> @any %x\nRET ()")
    vm.compile(store, "@store")(vm.function("@make")())
    assert vm.function("@use")() == 42


def test_a_bundle_that_is_linked_late_outlives_the_descriptor_that_it_would_have_shared():
    vm = new(ferrule.VM)
    make = function("make", "", "ref<void>", NEW_OWN + "RET %x")
    first = vm.compile(OWN + make, "@make")
    vm.load(OWN + make)
    evaluate(vm, "RET 0")
    del first
    churn(vm)
    assert images(vm) == 0
    assert vm.function("@make")() is not None


def test_a_throw_does_not_land_where_freed_code_would_have(vm):
    for count in 1, 2, 1, 3:
        calls = "".join(
            f"CALL <() -> ()> @throw () EXC(%wrong() %caught{n}())\n%caught{n}():\n"
            for n in range(count)
        )
        assert evaluate(vm, f"{calls}RET {count}\n%wrong(): RET 0") == count
        churn(vm)
        assert images(vm) == 0


def test_names_are_not_kept_and_may_not_be_the_vms(vm):
    assert evaluate(vm, "TAILCALL <() -> (i64)> @answer ()", ANSWER) == 42
    with pytest.raises(ferrule.CompileError, match="@answer is not defined"):
        evaluate(vm, "TAILCALL <() -> (i64)> @answer ()")
    with pytest.raises(ferrule.CompileError, match=r"<text>:1:.*@throw is already declared"):
        vm.compile(function("throw", "", "", "RET ()"), "@throw")
    with pytest.raises(ferrule.LinkError, match="defines no function @nothing"):
        vm.compile(ANSWER, "@nothing")
    with pytest.raises(ferrule.LinkError, match="undefined symbol 'later'"):
        evaluate(vm, "TAILCALL <() -> (i64)> @later ()", ".funcdecl @later <() -> (i64)>\n")


def test_an_old_version_goes_when_its_last_frame_does(client):
    def define(number):
        body = f"[%t] TRAP <> KEEPALIVE(<i64> {number})\nRET {number}"
        client.load(function("version", "", "i64", body))

    def handler(trap):
        for number in range(2, 6):
            define(number)
        churn(client)
        assert images(client) == 2
        assert next(client.frames(trap.stack)).keep_alives == (1,)

    define(0)
    define(1)
    client.on_trap = handler
    assert client.function("@version")() == 1
    versions = len(client._versions)
    client.on_trap = lambda trap: None
    assert client.function("@version")() == 5
    churn(client)
    assert (images(client), len(client._versions)) == (1, versions - 1)


def test_a_python_function_is_dropped_once_it_is_bound_over(client):
    functions = [lambda n=n: n for n in range(3)]
    for each in functions:
        client.bind("@bound", each, "() -> (i64)")
    replaced = weakref.ref(functions.pop(1))
    churn(client)
    assert (replaced(), client.function("@bound")()) == (None, 2)


def test_another_threads_frame_keeps_its_code(client):
    spin = """BRANCH %wait()
      %wait():
        %now = LOAD SEQ_CST <i64> @total
        %is_set = NE <i64> %now 0
        BRANCH2 %is_set %end() %wait()
      %end(): TAILCALL <(i64) -> (i64)> @add (2)"""
    start = """%s = COMMINST @uvm.new_stack <[() -> (i64)]> (@spin)
        %t = NEWTHREAD %s PASS_VALUES <> ()
        RET 0"""
    evaluate(client, start, function("spin", "", "i64", spin))
    churn(client)
    client.function("@add")(40)
    client.join()
    assert client.cell("@total").value == 42


def footprint():
    gc.collect()
    with open("/proc/self/statm") as statm, open("/proc/self/maps") as maps:
        return int(statm.read().split()[1]) * 4096, len(maps.readlines()), sys.getallocatedblocks()


@pytest.mark.parametrize("count", [300, pytest.param(3000, marks=pytest.mark.shared)])
@pytest.mark.parametrize("kind", [ferrule.VM, ferrule.Client])
def test_evaluations_hold_flat_memory(kind, count):
    vm = new(kind)
    for number in range(100 + count):
        if number == 100:
            before = footprint()
        assert evaluate(vm, "TAILCALL <(i64) -> (i64)> @add (1)") == number
    resident, mappings, blocks = (now - then for now, then in zip(footprint(), before, strict=True))
    # Keeping them would take 33 KB and four mappings each. Python's own garbage comes and goes.
    assert resident < 12 << 20
    assert mappings < 400
    assert blocks < 15_000
