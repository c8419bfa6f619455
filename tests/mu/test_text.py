"""The text form: it parses, prints back, and means what it says."""

import random
import struct
from itertools import product
from pathlib import Path

import pytest
from support.programs.generator import generate

from ferrule.errors import CompileError
from ferrule.formal.interpreter import Machine
from ferrule.frontends.mu.parser import parse
from ferrule.frontends.mu.scope import Scope
from ferrule.frontends.mu.tokens import Tokens
from ferrule.ir import common, floats, rules, types
from ferrule.ir.module import Module
from ferrule.ir.opcode import ENDS, TABLE
from ferrule.ir.printer import print_module
from ferrule.ir.spelling import Speller
from ferrule.ir.types import DOUBLE, FLOAT, I8, I64
from ferrule.ir.values import const

EVERYTHING = (Path(__file__).parent / "everything.uir").read_text(encoding="utf-8")


def structure(module):
    """All that a module means, without going through the printer."""

    def operand(value, numbers):
        if value in numbers:
            return numbers[value]
        aux = value.aux
        held = [operand(part, numbers) for part in aux] if isinstance(aux, tuple) else repr(aux)
        return value.type, held

    def body(function):
        insts = [inst for block in function.blocks for inst in block.insts]
        values = [param for block in function.blocks for param in block.params]
        values += [value for inst in insts for value in rules.values_of(inst)]
        numbers = {value: (index, value.type) for index, value in enumerate(values)}
        return [
            (
                *(inst.op, inst.aux, function.instruction_names.get(inst)),
                [operand(arg, numbers) for arg in inst.args],
                [
                    (e.target.id, e.target.cold, [operand(a, numbers) for a in e.args])
                    for e in inst.exits
                ],
            )
            for inst in insts
        ]

    ignored = {"loc", "value", "_views", "blocks", "names", "instruction_names"}
    return (
        [
            (s.value.type, {k: repr(v) for k, v in vars(s).items() if k not in ignored})
            for s in module.symbols.values()
        ],
        [body(function) for function in module.functions],
        {name: operand(value, {}) for name, value in module.constants.items()},
        repr((module.aliases, module.constructors, module.destructors)),
    )


def assert_round_trip(text):
    module = parse(text)
    printed = print_module(module)
    again = parse(printed)
    assert structure(again) == structure(module)
    assert module.types.items() <= again.types.items()
    assert print_module(again) == printed
    return module


def test_every_form_prints_back():
    module = assert_round_trip(EVERYTHING)
    used = {inst.op for f in module.functions for block in f.blocks for inst in block.insts}
    irregular = {op for op in TABLE.values() if op.form not in ("regular", "value")}
    assert {op for op in irregular if not op.privileged} <= used


def regular_instance(op):
    """Some types that the row accepts."""
    text = (
        "i32 i64 i1 double float ptr ref<i8> vector<i32 4> hybrid<i8> ufuncptr<() -> ()> () -> ()"
    )
    candidates = Scope(Tokens(f"<{text}>", ""), Module()).angled_types()
    for spelled in product(candidates, repeat=len(op.variables)):
        try:
            return spelled, rules.typing_of(op, spelled)
        except rules.IllTyped:
            continue
    raise AssertionError(f"no instance of {op}")


def test_every_regular_row_prints_back():
    speller, functions = Speller(Module()), []
    rows = [op for op in TABLE.values() if op.form == "regular" and not op.privileged]
    for index, op in enumerate(row for row in rows if row.name != "EXCEPTION"):
        spelled, (operands, _) = regular_instance(op)
        params = " ".join(f"<{speller.type(t)}> %p{n}" for n, t in enumerate(operands))
        args = " ".join(f"%p{n}" for n in range(len(operands)))
        angled = f"<{speller.types(spelled)}>" if spelled else ""
        is_common = op.name.startswith(common.PREFIX)
        inst = f"COMMINST {op} {angled} ({args})" if is_common else f"{op} {angled} {args}"
        heading = f".funcdef @f{index} <({speller.types(operands)}) -> ()>"
        functions.append(
            f"{heading} {{ %b({params}): {inst} {'RET ()' * (not op.effects & ENDS)} }}"
        )
    assert len(assert_round_trip("\n".join(functions)).functions) == len(rows) - 1


@pytest.mark.parametrize("seed", range(15))
def test_generated_programs_print_back(seed):
    assert_round_trip(generate(seed).text)


def test_a_file_as_windows_saves_it():
    saved = "\ufeff" + EVERYTHING.replace("\n", "\r\n")
    assert print_module(parse(saved)) == print_module(parse(EVERYTHING))


def test_damaged_text_gives_an_error_and_no_traceback():
    draw, texts = random.Random(1), [text for text in Tokens(EVERYTHING, "").texts if text]
    refused = 0
    for _ in range(300):
        damaged = list(texts)
        for _ in range(draw.randint(1, 3)):
            at = draw.randrange(len(damaged))
            damaged[at : at + draw.randint(0, 2)] = draw.sample(texts, draw.randint(0, 1))
        try:
            parse(draw.choice(" \n").join(damaged[: draw.choice((None, None, at))]))
        except CompileError as error:
            refused += bool(str(error))
    assert refused > 200


@pytest.mark.parametrize(("type_", "code"), [(FLOAT, "<f"), (DOUBLE, "<d")])
def test_floats_keep_their_bits(type_, code):
    draw, speller = random.Random(2), Speller(Module())
    patterns = [0, 1, 1 << type_.count - 1, *(draw.getrandbits(type_.count) for _ in range(100))]
    text = "".join(
        f".const @c{n} <{type_}> = {speller.literal(const(type_, bits))}\n"
        for n, bits in enumerate(patterns)
    )
    assert [value.aux for value in parse(text).constants.values()] == patterns
    for bits in patterns:
        (number,) = struct.unpack(code, bits.to_bytes(type_.size, "little"))
        assert repr(float(floats.exact_value(type_, bits))) == repr(number)


def test_a_float_literal_is_rounded_once():
    # Just above the midpoint of two floats, by less than a double can tell.
    module = parse(".const @c <float> = 1.00000005960464477539062500000001f")
    assert module.constants["c"].aux == 0x3F800001


def test_types_are_equal_by_structure():
    named = parse("""
        .typedef @A = struct<i64 ref<@A>>
        .typedef @B = struct<int<64> ref<struct<i64 ref<@B>>>>
        .typedef @C = struct<i64 ref<@A>>
        .typedef @D = struct<i64 ref<struct<i8 ref<@D>>>>
        .typedef @Tree = struct<ref<@Tree> ref<@Tree>>
        .typedef @Lopsided = struct<ref<@Lopsided> ref<@Tree>>
    """).types
    assert named["A"] is named["B"] is named["C"] is not named["D"]
    assert named["Tree"] is named["Lopsided"]
    assert types.struct([I64, types.ref(named["A"])]) is named["A"]
    rotated = parse(".typedef @E = struct<i8 ref<struct<i64 ref<@E>>>>").types["E"]
    assert rotated.members == (I8, types.ref(named["D"]))


def test_random_type_graphs_are_equal_exactly_when_their_unfoldings_are():
    draw, size = random.Random(3), 5
    seen = {}
    for _ in range(150):
        graph = [(draw.choice((8, 8, 16)), draw.choices(range(size), k=2)) for _ in range(size)]
        text = "".join(
            f".typedef @t{n} = struct<i{bits} ref<@t{a}> ref<@t{b}>>\n"
            for n, (bits, (a, b)) in enumerate(graph)
        )
        unfolded = [0] * size
        for _ in range(2 * size):  # two graphs that differ do so within this depth
            unfolded = [hash((bits, unfolded[a], unfolded[b])) for bits, (a, b) in graph]
        for type_, tree in zip(parse(text).types.values(), unfolded, strict=True):
            assert seen.setdefault(tree, type_) is type_
    assert len(set(seen.values())) == len(seen) > 100


def test_long_chains_of_types_need_no_recursion():
    ring = "".join(f".typedef @r{n} = struct<ref<@r{(n + 1) % 3000}>>\n" for n in range(1, 3000))
    chain = "".join(f".typedef @c{n} = ref<@c{n + 1}>\n" for n in range(3000))
    module = parse(f"{ring}.typedef @r0 = struct<i8 ref<@r1>>\n{chain}.typedef @c3000 = i8")
    assert len(set(module.types.values())) == 6001
    assert parse(print_module(module)).types == module.types


def returning(number):
    return f".funcdef @f VERSION %v{number} <() -> (i64)> {{ %b(): RET {number} }}"


def test_a_later_bundle_redefines_a_function_for_its_callers():
    caller = ".funcdef @g <() -> (i64)> { %b(): TAILCALL <() -> (i64)> @f () }"
    module = parse(f".funcdecl @f <() -> (i64)>\n{caller}")
    for number in (1, 2):
        assert Machine(parse(returning(number), module=module)).call("g") == [number]
    assert module.symbols["f"].version == "f.v2"


def test_a_refused_bundle_changes_nothing():
    module = parse(returning(1))
    before = print_module(module)
    with pytest.raises(CompileError):
        parse(f".typedef @t = i8\n{returning(2)}\n.const @c <i8> = 999", module=module)
    assert print_module(module) == before


def test_declarations_keep_every_name_and_define_nothing():
    declared = parse(EVERYTHING).declarations()
    assert not any(symbol.is_defined for symbol in declared.symbols.values())
    user = ".funcdef @g <() -> (i64)> { %b(): %t = GETCONST @TABLE RET @LATER }"
    assert [function.name for function in parse(user, module=declared).functions] == ["g"]
