"""HAIL scripts, read back through the interpreter."""

import pytest

from ferrule.errors import CompileError, Fault
from ferrule.formal.interpreter import Machine
from ferrule.frontends.mu.hail import parse_hail
from ferrule.frontends.mu.parser import parse
from ferrule.ir.printer import print_module

BUNDLE = """
.typedef @Node = struct<i64 ref<@Node>>
.typedef @Text = hybrid<i32 i8>
.typedef @Pair = array<i16 2>
.const @THREE <i8> = 3
.global @pair <@Pair>
.global @other <@Pair>
.global @number <i64>
.global @byte <iref<i8>>
.global @first <ref<i64>>
.global @tagged <array<tagref64 3>>
.funcdef @pairs <() -> (@Pair @Pair)> {
  %b(): %a = LOAD <@Pair> @pair  %b = LOAD <@Pair> @other  RET (%a %b)
}
.funcdef @numbers <() -> (i64 i64 i8)> {
  %b():
    %number = LOAD <i64> @number
    %node = LOAD <ref<i64>> @first
    %head = GETIREF <i64> %node
    %value = LOAD <i64> %head
    %place = LOAD <iref<i8>> @byte
    %next = SHIFTIREF <i8 i64> %place 1
    %byte = LOAD <i8> %next
    RET (%number %value %byte)
}
.funcdef @tags <() -> (double i52 i6)> {
  %b():
    %all = LOAD <array<tagref64 3>> @tagged
    %a = EXTRACTELEMENT <array<tagref64 3> i8> %all 0
    %b = EXTRACTELEMENT <array<tagref64 3> i8> %all 1
    %c = EXTRACTELEMENT <array<tagref64 3> i8> %all 2
    %real = COMMINST @uvm.tr64.to_fp (%a)
    %whole = COMMINST @uvm.tr64.to_int (%b)
    %tag = COMMINST @uvm.tr64.to_tag (%c)
    RET (%real %whole %tag)
}
"""


def after(script, function):
    module = parse(BUNDLE)
    parse_hail(script, "script.hail", module)
    return Machine(parse(print_module(module))).call(function)


def test_objects_are_allocated_before_any_is_initialised():
    script = """
        .init $a = {7 $b}
        .init $b = {8 $a}
        .init @first = $b
        .init @number = *$a[0]
        .init $text = {3 {10 20}}
        .init $text[1][2] = @THREE
        .init @byte = &$text[1][1]
        .new $a <@Node>
        .new $b <@Node>
        .newhybrid $text <@Text> @THREE
    """
    assert after(script, "numbers") == [7, 8, 3]


def test_the_right_side_is_read_first_and_a_short_list_leaves_the_rest():
    script = """
        .init @pair = {1 2}
        .init @pair = {*@pair[1] *@pair[0]}
        .init @other = *@pair
        .init @other = {9}
    """
    assert after(script, "pairs") == [(2, 1), (9, 1)]


def test_tagged_references():
    assert after(".new $v <void> .init @tagged = {2.5d -4 {$v 9}}", "tags") == [2.5, -4, 9]


def test_an_implicit_cast_is_checked():
    with pytest.raises(Fault, match="bad-cast"):
        after(".new $text <i8> .init @first = $text", "pairs")


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (".init @pair[2] = 0", "no index past the 2 members"),
        (".init @pair = {1 2 3}", "no index past the 2 members"),
        (".newhybrid $t <@Text> 1 .init $t[1][1] = 0", "no index past the 1 member"),
        (".init @number = 1.0d", "expected an integer"),
        (".init @first = 4096", "expected NULL"),
        (".init @first = @number", "expected ref<int<64>>, found iref<int<64>>"),
        (".init @first = $nobody", "$nobody is not defined"),
        (".new $t <@Text> .init $t = {}", "a type of fixed size"),
        (".new $a <i8> .new $a <i8>", "$a is already defined"),
        (".init @pairs = 0", "expected a global cell"),
        ("init", "expected .new, .newhybrid or .init"),
    ],
)
def test_a_bad_script_is_refused_and_adds_nothing(script, message):
    module = parse(BUNDLE)
    with pytest.raises(CompileError) as caught:
        parse_hail(script, "script.hail", module)
    (error,) = caught.value.diagnostics
    assert message in error.message
    assert print_module(module) == print_module(parse(BUNDLE))
