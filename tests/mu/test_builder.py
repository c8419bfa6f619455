"""The public builder. What it builds is printed, parsed again and interpreted."""

import inspect

import pytest

from ferrule.errors import BuildError, CompileError, Fault
from ferrule.formal.interpreter import Machine
from ferrule.frontends.mu.builder import Bundle, FunctionBuilder
from ferrule.frontends.mu.parser import parse
from ferrule.ir import common
from ferrule.ir.opcode import TABLE


def call(bundle, *args):
    return Machine(parse(str(bundle))).call(*args)


def test_variables_loops_and_branches():
    bundle = Bundle()
    with bundle.function("collatz", ["i64"], ["i64"]) as f:
        n, steps = f.variable("i64", f.params[0]), f.variable("i64")
        with f.loop() as loop:
            loop.while_(f.ne(n, 1))
            with f.if_(f.trunc(n, "i1")):
                n.set(f.add(f.mul(n, 3), 1))
            with f.else_():
                n.set(f.lshr(n, 1))
            steps.set(f.add(steps, 1))
        f.ret(steps)
    assert [call(bundle, "collatz", n) for n in (1, 6, 27)] == [[0], [8], [111]]


def test_counting_with_break_and_continue():
    bundle = Bundle()
    with bundle.function("odd_sum", ["i32"], ["i32", "double"]) as f:
        total = f.variable("i32")
        with f.for_(0, f.params[0]) as (index, loop):
            with f.if_(f.eq(f.and_(index, 1), 0)):
                loop.continue_()
            with f.if_(f.sgt(index, 7)):
                loop.break_()
            total.set(f.add(total, index))
        f.ret(total, f.fsqrt(f.sitofp(total, "double")))
    assert [call(bundle, "odd_sum", n) for n in (0, 4, 99)] == [[0, 0.0], [4, 2.0], [16, 4.0]]


def test_objects_cells_and_recursion():
    bundle = Bundle()
    bundle.define(".typedef @Node = struct<i64 ref<@Node>>")
    head = bundle.cell("head", "ref<@Node>")
    with bundle.function("sum", ["ref<@Node>", "i64"], ["i64"]) as f:
        node, total = f.params
        with f.if_(f.eq(node, None)):
            f.ret(total)
        value, rest = (f.load(f.getfieldiref(node, index)) for index in (0, 1))
        f.tailcall(f.function, rest, f.add(total, value))
    with bundle.function("main", [], ["i64", "i64"]) as f:
        with f.for_(1, 5) as (index, _):
            node = f.new("@Node")
            f.store(node, f.insertvalue(f.constant("@Node", (0, None)), 0, index))
            f.store(f.getfieldiref(node, 1), f.atomicrmw("XCHG", head, node))
        f.ret(f.call(bundle["sum"], f.load(head), 0), f.getlength(f.new("hybrid<i8>", 3)))
    assert call(bundle, "main") == [10, 3]


def test_exceptions_from_callees_and_from_the_same_function():
    bundle = Bundle()
    with bundle.function("raise", ["i64"]) as f:
        box = f.new("i64")
        f.store(box, f.params[0])
        f.throw(box)
    with bundle.function("f", ["i64"], ["i64"]) as f:
        (n,), progress = f.params, f.variable("i64", 100)
        with f.try_():
            with f.try_():
                with f.if_(f.eq(n, 1)):
                    f.call(bundle["raise"], 1)
                progress.set(200)
                with f.if_(f.eq(n, 2)):
                    f.throw(f.new("i64"))
                f.ret(0)
            with f.catch() as exception:
                progress.set(f.add(progress, 10))
                f.throw(exception)
        with f.catch() as exception:
            progress.set(f.add(progress, f.load(f.refcast(exception, "ref<i64>"))))
        f.ret(progress)
    assert [call(bundle, "f", n) for n in range(3)] == [[0], [111], [210]]


def test_blocks_switches_and_failure_edges():
    bundle = Bundle()
    with bundle.function("f", ["i8"], ["i8"]) as f:
        divide, negative, failed = f.block(), f.block(), f.block(cold=True)
        f.switch(f.params[0], {-1: negative}, divide)
        f.at(negative)
        f.ret(-1)
        f.at(divide)
        quotient = f.sdiv(12, f.params[0])
        f.on_failure(failed)
        f.ret(quotient)
        f.at(failed)
        f.ret(99)
    assert [call(bundle, "f", n) for n in (-1, 0, 4)] == [[-1], [99], [3]]


def test_a_coroutine():
    bundle = Bundle()
    with bundle.function("twice", ["stackref", "i64"]) as f:
        f.swapstack(f.params[0], f.add(f.params[1], f.params[1]), kill_old=True)
    with bundle.function("f", ["i64"], ["i64"]) as f:
        stack = f.comminst("new_stack", bundle["twice"])
        f.ret(f.swapstack(stack, f.comminst("current_stack"), f.params[0], results=["i64"]))
    assert call(bundle, "f", 21) == [42]


def test_a_fault_names_the_python_line_or_the_one_given():
    bundle = Bundle()
    with bundle.function("f", ["i8"]) as f:
        line = inspect.currentframe().f_lineno + 1
        f.udiv(1, f.params[0])
        f.location = ("script.lang", 7)
        f.fault()
    for argument, place in (0, f"test_builder.py:{line}"), (1, "script.lang:7"):
        with pytest.raises(Fault, match=place):
            Machine(bundle.module).call("f", argument)


def test_each_regular_instruction_has_its_method():
    rows = [op for op in TABLE.values() if op.form == "regular" and not op.privileged]
    names = {op.name.lower() for op in rows if not op.name.startswith(common.PREFIX)}
    by_other_means = {"newhybrid", "allocahybrid", "exception", "marklocals", "endlocals", "setjmp"}
    assert names - {name.rstrip("_") for name in dir(FunctionBuilder)} == by_other_means


def _use_after_region(f, x):
    with f.if_(True):
        inner = f.add(x, 1)
    f.ret(inner)


def _late_else(f, x):
    with f.if_(True):
        pass
    f.add(x, 1)
    f.else_().__enter__()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda f, x: f.add(x, f.sext(x, "i64")), "expected int<8>, found int<64>"),
        (lambda f, x: f.fadd(x, x), "FADD: expected a floating-point type"),
        (lambda f, x: f.add(x, 256), "expected int<8>, found 256"),
        (lambda f, x: f.add(x, 1.0), "expected int<8>, found 1.0"),
        (lambda f, x: f.add(1, 2), "ADD: expected T T, found 1, 2"),
        (lambda f, x: f.load(x), "expected a ref, an iref or a uptr"),
        (lambda f, x: f.new("struct<@nothing>"), "@nothing is not defined"),
        (lambda f, x: f.new("i8 i8"), "found 'i8'"),
        (lambda f, x: f.variable("void"), "a type for a variable"),
        (lambda f, x: f.call(f.function), "expected 1 operand, found 0"),
        (lambda f, x: f.call(x), "expected a function"),
        (lambda f, x: f.ret(), "RET: expected 1 operand"),
        (lambda f, x: f.comminst("frobnicate"), "no common instruction"),
        (_use_after_region, "a region that has ended"),
        (_late_else, "straight after if_"),
    ],
)
def test_a_mistake_is_refused_at_its_call(mistake, message):
    with Bundle().function("f", ["i8"], ["i8"]) as f:
        with pytest.raises(BuildError, match=message):
            mistake(f, *f.params)
        f.ret(0)


def test_a_function_that_is_refused_is_left_out():
    bundle = Bundle()
    with pytest.raises(BuildError, match="does not end in ret"), bundle.function("f", [], ["i8"]):
        pass
    with (
        pytest.raises(CompileError, match="not defined on every path"),
        bundle.function("f", ["i1"], ["i8"]) as f,
    ):
        one, both = f.block(), f.block()
        f.branch2(f.params[0], one, both)
        f.at(one)
        sometimes = f.zext(f.params[0], "i8")
        f.at(both)
        f.ret(sometimes)
    assert not bundle.module.symbols
