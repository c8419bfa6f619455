"""The client in the loop: traps, frames, replacement, bound functions and memory."""

import ctypes
from pathlib import Path

import pytest
from support.lower import function

import ferrule
from ferrule.vm.client import Client, EndThread, Resume, Throw

TEXT = (
    """
.typedef @record = hybrid<i8 ref<@record> tagref64 iref<i64> array<double 2> i16>
.global @number <i64>
.funcdecl @later <(i64) -> (i64)>
.funcdecl @python <(ref<@record> double) -> (ref<@record> i64)>
"""
    + function(
        "inner",
        "i64 %n",
        "i64",
        """%r = NEW <i64>
        %wide = SEXT <i64 i128> %n
        %x = [%ask] TRAP <i64> KEEPALIVE(%n <double> 2.5d %r %wide @number)
        RET %x""",
    )
    + function(
        "outer",
        "i64 %n",
        "i64",
        """%triple = MUL <i64> %n 3
        %x = [%call] CALL <(i64) -> (i64)> @inner (%n) EXC(%sum() %caught()) KEEPALIVE(%triple)
      %sum():
        %y = ADD <i64> %x %triple
        RET %y
      %caught(): RET -1""",
    )
    + function("double", "i64 %n", "i64", "%x = ADD <i64> %n %n\nRET %x")
    + function("use_later", "i64 %n", "i64", "%x = CALL <(i64) -> (i64)> @later (%n)\nRET %x")
    + function(
        "watch",
        "",
        "i64",
        """WPBRANCH 7 %off() %on()
      %on(): RET -1
      %off(): %x = [%point] WATCHPOINT 8 <i64> %quiet() %loud(%x)
      %quiet(): RET 0
      %loud(<i64> %y): RET %y""",
    )
    + function(
        "use_python",
        "ref<@record> %r",
        "i64",
        """(%same %n) = CALL <(ref<@record> double) -> (ref<@record> i64)> @python (%r 1.5d)
            EXC(%returned() %caught())
      %returned():
        %length = GETLENGTH <@record> %same
        %sum = ADD <i64> %n %length
        RET %sum
      %caught(): RET -1""",
    )
)


@pytest.fixture(scope="module")
def client():
    made = Client()
    made.load(TEXT)
    return made


def run(client, handler, name, *args):
    client.on_trap = handler
    return client.function(name)(*args)


def test_a_handler_sees_every_frame_and_its_keep_alives(client):
    def handler(trap):
        inner, outer = client.frames(trap.stack)
        assert (inner.function, inner.instruction) == ("@inner", "@inner.entry.ask")
        number, real, ref, wide, iref = inner.keep_alives
        assert (number, real, wide) == (-4, 2.5, -4)
        assert client.cell(ref).value == 0
        assert iref == client.reference("@number")
        assert (outer.function, outer.keep_alives) == ("@outer", (-12,))
        client.collect()
        return 100

    assert run(client, handler, "@outer", -4) == 88


def test_a_handler_can_throw_into_the_stack(client):
    def handler(trap):
        raise Throw(client.new("i64"))

    assert run(client, handler, "@outer", 1) == -1


def test_frames_are_replaced_on_the_stack(client):
    def handler(trap):
        inner, outer = client.frames(trap.stack)
        client.pop_frames_to(outer)
        with pytest.raises(ferrule.FerruleError, match="stale"):
            client.pop_frames_to(inner)
        client.push_frame(trap.stack, "@double")
        client.push_frame(trap.stack, "@double")
        with pytest.raises(ferrule.Fault, match="expects values of other types"):
            client.push_frame(trap.stack, "@python")
        assert [frame.function for frame in client.frames(trap.stack)][:2] == ["@double"] * 2
        return Resume(trap.stack, [10])

    assert run(client, handler, "@outer", 1) == 43


def test_popping_frames_restores_the_registers_that_they_saved(client):
    for name, inner in ("busy", "inner"), ("busier", "busy"):
        held = "".join(f"%{k} = MUL <i64> %n {k}\n" for k in range(3, 9))
        sums = "".join(f"%s{k + 1} = XOR <i64> %s{k} %{k}\n" for k in range(3, 9))
        call = f"%more = ADD <i64> %n 1000\n%s3 = CALL <(i64) -> (i64)> @{inner} (%more)\n"
        client.load(function(name, "i64 %n", "i64", f"{held}{call}{sums}RET %s9"))

    def handler(trap):
        client.pop_frames_to(list(client.frames(trap.stack))[2])
        return Resume(trap.stack, [0])

    assert run(client, handler, "@busier", 11) == 33 ^ 44 ^ 55 ^ 66 ^ 77 ^ 88


def test_a_handlers_mistakes_are_exceptions_and_the_vm_lives(client):
    with pytest.raises(TypeError):
        run(client, lambda trap: "text", "@outer", 1)
    with pytest.raises(ZeroDivisionError):
        run(client, lambda trap: 1 // 0, "@outer", 1)
    with pytest.raises(ferrule.Fault, match="no handler"):
        run(client, None, "@outer", 1)
    assert run(client, lambda trap: 1, "@outer", 1) == 4


def test_a_function_is_defined_when_first_called_and_then_again(client):
    def define(constant):
        client.load(function("later", "i64 %n", "i64", f"%x = ADD <i64> %n {constant}\nRET %x"))

    def handler(trap):
        assert (trap.frame.function, trap.frame.version) == ("@later", None)
        assert trap.frame.keep_alives == (5,)
        define(100)

    assert run(client, handler, "@use_later", 5) == 105
    define(200)
    assert run(client, None, "@use_later", 5) == client.function("@later")(5) == 205


def test_watchpoints(client):
    assert run(client, None, "@watch") == 0
    client.enable_watchpoint(8)
    assert run(client, lambda trap: trap.watchpoint, "@watch") == 8
    client.enable_watchpoint(7)
    assert run(client, None, "@watch") == -1


def test_a_bound_function_takes_and_returns_references(client):
    def python(record, number):
        if record is None:
            raise Throw(None)
        return record, int(number * 100)

    client.bind("@python", python)
    assert client.function("@use_python")(client.new("@record", 7)) == 157
    assert client.function("@use_python")(None) == -1


def test_other_threads_trap_to_the_one_that_joins(client):
    seen = []

    def handler(trap):
        seen.append(trap.frame.keep_alives[0])
        if seen[-1] % 2:
            raise EndThread
        return 0

    client.on_trap = handler
    for number in range(6):
        client.start("@outer", number)
    client.join()
    assert sorted(seen) == list(range(6))


def test_a_fault_in_another_thread_is_raised_by_join(client):
    client.load(function("divide", "i64 %n", "i64", "%x = SDIV <i64> 1 %n\nRET %x"), "divide.uir")
    client.start("@divide", 0)
    with pytest.raises(ferrule.Fault, match=r"(?s)division-by-zero.*divide\.uir:3"):
        client.join()
    client.join()


def test_the_client_cannot_misuse_a_stack(client):
    stack = client.new_stack("@double")
    (frame,) = client.frames(stack)
    assert (frame.function, frame.instruction, len(frame.expects)) == ("@double", None, 1)
    with pytest.raises(TypeError, match="expects 1 value, not 2"):
        client.start(stack, 1, 2)
    with pytest.raises(TypeError):
        client.kill_stack(Client().new_stack("@uvm.take_traps"))
    client.kill_stack(stack)
    for use in client.kill_stack, client.start, lambda dead: next(client.frames(dead)):
        with pytest.raises(ferrule.Fault, match="running or dead"):
            use(stack)
    with pytest.raises(ferrule.Fault, match="null-pointer"):
        next(client.frames(None))
    with pytest.raises(ferrule.LinkError, match="@nowhere"):
        client.new_stack("@nowhere")


def test_a_call_from_python_cannot_be_left_by_its_stack(client):
    """The outer call's frames are the host's too, so they may not return before the inner one."""
    client.load(
        ".global @outer_stack <stackref>\n.funcdecl @call_back <() -> ()>\n"
        + function(
            "escape",
            "",
            "",
            "%s = LOAD <stackref> @outer_stack\nSWAPSTACK %s RET_WITH <> PASS_VALUES <> ()\nRET ()",
        )
        + function(
            "enter_coroutine",
            "",
            "",
            """%me = COMMINST @uvm.current_stack
            STORE <stackref> @outer_stack %me
            %s = COMMINST @uvm.new_stack <[() -> ()]> (@coroutine)
            SWAPSTACK %s RET_WITH <> PASS_VALUES <> ()
            RET ()""",
        )
        + function(
            "coroutine", "", "", "CALL <() -> ()> @call_back ()\nTAILCALL <() -> ()> @escape ()"
        )
    )

    def call_back():
        with pytest.raises(ferrule.Fault, match="holds a call from the host"):
            client.function("@escape")()

    client.bind("@call_back", call_back)
    assert client.function("@enter_coroutine")() is None


def test_a_bundle_cannot_pass_for_the_clients_own_code(client):
    with pytest.raises(ferrule.CompileError, match=r"<text>:1:.*reserved"):
        client.load(function("uvm.version.99999", "", "", "RET ()"))


def test_native_code_is_callable_only_once_it_is_granted(client):
    body = """%bytes = NEW <array<i8 4>>
        %pinned = COMMINST @uvm.native.pin <ref<array<i8 4>>> (%bytes)
        %p = PTRCAST <uptr<array<i8 4>> ptr> %pinned
        %same = CCALL #DEFAULT <ptr (ptr i32 i64) -> (ptr)> @raw_fill (%p 7 2)
        %q = SELECT <i1 ptr> %returned %same %p
        %word = LOAD PTR <i32> %q
        %scaled = CCALL #DEFAULT <ptr (float i32) -> (float)> @raw_scale (1.5f -1)
        RET (%word %scaled)"""
    text = function("use_grants", "i1 %returned", "i32 float", body)
    with pytest.raises(ferrule.CompileError, match="@raw_fill is not defined"):
        client.load(text)
    libc, libm = ctypes.CDLL("libc.so.6"), ctypes.CDLL("libm.so.6")
    client.grant("@raw_fill", libc.memset, "(ptr i32 i64) -> (ptr)")
    client.grant("@raw_scale", libm.ldexpf, "(float i32) -> (float)")
    with pytest.raises(TypeError, match="a granted function takes"):
        client.grant("@forge", libc.labs, "(i64) -> (ref<void>)")
    client.load(text)
    assert client.function("@use_grants")(False) == (0x0707, 0.75)
    with pytest.raises(ferrule.Fault, match="no-capability"):
        client.function("@use_grants")(True)


def test_cells_reach_every_kind_of_field(client):
    record = client.new("@record", 3)
    cell = client.cell(record)
    cell[0], cell[1], cell[3], cell[4], cell[5] = (
        -1,
        record,
        client.reference("@number"),
        (1, 2),
        [7, 8, 9],
    )
    client.cell("@number").value = 42
    for tagged in 1.5, -7, (client.cast(record, "ref<void>"), 63), (None, 1):
        cell[2] = tagged
        client.collect()
        assert cell[2].value == tagged
    assert (cell[0].value, cell[1].value, cell[4].value) == (-1, record, (1.0, 2.0))
    assert client.cell(cell[3].value).value == 42
    assert cell[5][-1].value == 9
    with pytest.raises(IndexError):
        cell[5][3]
    with pytest.raises(TypeError):
        cell[1] = client.new("i64")
    with pytest.raises(ferrule.Fault, match="bad-cast"):
        client.cast(record, "ref<i64>")
    with pytest.raises(ferrule.CompileError, match="@missing is not defined"):
        client.new("@missing")


def test_mu_code_inspects_a_stack_through_meta_instructions(client):
    client.load(
        function(
            "parked",
            "stackref %back",
            "",
            "[%here] SWAPSTACK %back RET_WITH <> PASS_VALUES <> () KEEPALIVE(<i64> 77)\nRET ()",
        )
        + function(
            "inspect",
            "i1 %reuse",
            "@uvm.meta.bytes.r i1 @uvm.meta.refs.r",
            """%me = COMMINST @uvm.current_stack
            %s = COMMINST @uvm.new_stack <[(stackref) -> ()]> (@parked)
            SWAPSTACK %s RET_WITH <> PASS_VALUES <stackref> (%me)
            %cursor = COMMINST @uvm.meta.new_cursor (%s)
            %id = COMMINST @uvm.meta.cur_inst (%cursor)
            %name = COMMINST @uvm.meta.name_of (%id)
            %again = COMMINST @uvm.meta.id_of (%name)
            %same = EQ <i32> %id %again
            %kept = COMMINST @uvm.meta.dump_keepalives (%cursor)
            COMMINST @uvm.meta.close_cursor (%cursor)
            BRANCH2 %reuse %closed() %done()
          %closed(): COMMINST @uvm.meta.next_frame (%cursor)  BRANCH %done()
          %done(): RET (%name %same %kept)""",
        )
    )
    name, same, kept = client.function("@inspect")(False)
    assert bytes(client.cell(name)[1].value).endswith(b".entry.here")
    assert same
    assert client.cell(client.cast(client.cell(kept)[1][0].value, "ref<i64>")).value == 77
    with pytest.raises(ferrule.Fault, match="closed"):
        client.function("@inspect")(True)


def test_the_manuals_examples():
    manual = (Path(__file__).parents[2] / "docs" / "mu-runtime.md").read_text()
    scope = {}
    for rest in manual.split("```python\n")[1:]:
        exec(rest.partition("```")[0], scope)
    assert scope["logged"] == [42]
