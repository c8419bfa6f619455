"""Desugaring: one test for each rule, and the properties of its output."""

import textwrap
from pathlib import Path

import pytest
from support.programs import compare
from support.programs.generator import generate

from ferrule.formal.checker import find_sugar, is_formal
from ferrule.formal.desugar import desugar
from ferrule.frontends.mu.parser import parse
from ferrule.ir.printer import print_function, print_module

PRELUDE = """
.funcsig @sig = (i32) -> (i32 i32)
.funcdecl @callee <@sig>
.const @ONE <i32> = 1
.global @cell <i32>
.expose @exposed = @callee #DEFAULT 0
"""


def surface(body):
    return parse(f"{PRELUDE}.funcdef @f <(i32 i32) -> (i32)> {{ %e(<i32> %a <i32> %b): {body} }}")


def assert_desugars(body, expected):
    module = surface(body)
    formal = desugar(module)
    assert not is_formal(module) and is_formal(formal)
    lines = print_function(formal.symbols["f"]).splitlines()[2:-1]
    assert textwrap.dedent("\n".join(lines)).strip() == textwrap.dedent(expected).strip()


def test_a_call_that_falls_through():
    assert_desugars(
        """%lv = ADD <i32> %a %b
        (%rv1 %rv2) = CALL <@sig> @callee (%a)
        %lv3 = ADD <i32> %lv %rv2
        RET %lv3""",
        """
          %lv = ADD <i32> %a %b
          %0 = GETFUNCREF @callee
          CALL <(i32) -> (i32 i32)> %0 (%a) EXC(%b0(%lv $1) %rethrow())
        %b0(<i32> %lv <i32> %rv2):
          %lv3 = ADD <i32> %lv %rv2
          RET %lv3
        %rethrow() [%1] COLD:
          THROW %1
        """,
    )


def test_a_reference_to_a_constant():
    assert_desugars(
        "%c = ADD <i32> %a @ONE RET %c",
        """
        %0 = GETCONST <i32> 1
        %c = ADD <i32> %a %0
        RET %c
        """,
    )


def test_references_to_symbols():
    assert_desugars(
        "%p = ADDRESS <ufuncptr<@sig>> @exposed %c = LOAD <i32> @cell RET %c",
        """
        %0 = GETEXPFUNC @exposed
        %p = ADDRESS <ufuncptr<(i32) -> (i32 i32)>> %0
        %1 = GETGLOBALCELLIREF @cell
        %c = LOAD <i32> %1
        RET %c
        """,
    )


def test_a_side_exit_and_a_guard():
    assert_desugars(
        """%q = SDIV <i32> %a %b EXC(%out())
        %c = EQ <i32> %q %b
        GUARD %c %out()
        RET %q
        %out(): RET %a""",
        """
          SDIV <i32> %a %b EXC(%b0(%a %b $0) %out(%a))
        %b0(<i32> %a <i32> %b <i32> %q):
          %c = EQ <i32> %q %b
          BRANCH2 %c %b1(%q) %out(%a)
        %b1(<i32> %q):
          RET %q
        %out(<i32> %a):
          RET %a
        """,
    )


def test_no_throw():
    assert_desugars(
        "CALL <@sig> @callee (%a) NO_THROW RET %b",
        """
          %0 = GETFUNCREF @callee
          CALL <(i32) -> (i32 i32)> %0 (%a) EXC(%b0(%b) %b1())
        %b0(<i32> %b):
          RET %b
        %b1() COLD:
          FAULT "unexpected-throw"
        """,
    )


def test_a_watchpoint_within_a_block():
    assert_desugars(
        "WATCHPOINT 3 <> KEEPALIVE(%a) RET %b",
        """
          WATCHPOINT 3 <> %b0(%b) %b0(%b) WPEXC(%rethrow()) KEEPALIVE(%a)
        %b0(<i32> %b):
          RET %b
        %rethrow() [%0] COLD:
          THROW %0
        """,
    )


@pytest.mark.parametrize(
    ("body", "sugar"),
    [
        ("RET 1", "RET uses a constant or a symbol directly"),
        ("BRANCH %next() %next(): RET %a", "RET uses a value of another block"),
        ("%q = UDIV <i32> %a %b EXC(%z(%a)) RET %q %z(<i32> %r): RET %r", "UDIV has a side exit"),
        ("TRAP <> RET %a", "TRAP does not say where an exception goes"),
    ],
)
def test_the_checker_names_the_sugar(body, sugar):
    assert [found.message for found in find_sugar(surface(body))] == [sugar]


def test_only_live_values_are_passed():
    calls = "".join(f"(%v{n + 1} %w{n}) = CALL <@sig> @callee (%v{n})\n" for n in range(300))
    formal = desugar(surface(f"%v0 = ADD <i32> %a %a\n{calls}RET %b")).symbols["f"]
    assert len(formal.blocks) == 302
    assert max(len(block.params) for block in formal.blocks) == 2


def assert_settles(text):
    module = parse(text)
    before, formal = print_module(module), print_module(desugar(module))
    assert print_module(module) == before
    assert is_formal(parse(formal))
    assert print_module(desugar(parse(formal))) == formal
    return formal


def test_desugaring_is_idempotent():
    assert_settles((Path(__file__).parent / "everything.uir").read_text(encoding="utf-8"))


@pytest.mark.parametrize("seed", range(100, 110))
def test_the_formal_text_of_a_generated_program_is_the_same_program(seed):
    program = generate(seed)
    formal = program._replace(text=assert_settles(program.text))
    assert compare.interpreted([formal]) == compare.interpreted([program])
