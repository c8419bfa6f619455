"""Every operation at awkward widths, and long double, against the interpreter."""

import math
import random
import re

import pytest
from support import lower
from support.lower import function

from ferrule.ir import rules

WIDTHS = [1, 3, 8, 16, 24, 32, 52, 64, 65, 128, 136, 192]
BINARY = "ADD SUB MUL AND OR XOR SHL LSHR ASHR ROTL SMULH UMULH"
COMPARISONS = "EQ NE SLT SLE SGT SGE ULT ULE UGT UGE"


@pytest.fixture(autouse=True)
def widths_that_only_c_has(monkeypatch):
    monkeypatch.setattr(rules, "MAX_INT_BITS", 256)


def Both(text):
    return lower.Both(re.sub(r"\bi(\d{3})\b", r"int<\1>", text))


def limbs(width):
    return range(-(-width // 64))


def signed(word):
    return (word + 2**63) % 2**64 - 2**63


def resize(name, value, source, target):
    op = "TRUNC" if target < source else "ZEXT" if target > source else "BITCAST"
    return f"{name} = {op} <i{source} i{target}> {value}\n"


def assembled(name, width):
    """Text that makes `name` of the parameters `name`0, `name`1 and so on."""
    wide, text, last = 64 * len(limbs(width)), "", "0"
    for n in limbs(width):
        text += resize(f"{name}w{n}", f"{name}{n}", 64, wide)
        text += f"{name}s{n} = SHL <i{wide}> {name}w{n} {64 * n}\n"
        text += f"{name}o{n} = OR <i{wide}> {name}s{n} {last}\n"
        last = f"{name}o{n}"
    return text + resize(name, last, wide, width)


def returning(name, params, body, values):
    """A function that returns each (value, width) in words."""
    words = []
    for value, width in values:
        for n in limbs(width):
            body += f"{value}.s{n} = LSHR <i{width}> {value} {64 * n}\n"
            body += resize(f"{value}.w{n}", f"{value}.s{n}", width, 64)
            words.append(f"{value}.w{n}")
    return function(name, params, "i64 " * len(words), f"{body}RET ({' '.join(words)})")


def params_of(width, *names):
    return ", ".join(f"i64 %{name}{n}" for name in names for n in limbs(width))


def split(number, width):
    return [signed(number >> 64 * n) for n in limbs(width)]


def interesting(rng, width):
    bit = 1 << rng.randrange(width)
    edges = [0, 1, -1, 1 << width - 1, (1 << width - 1) - 1, bit, bit - 1, -bit, width, 64]
    return rng.choice([*edges, *(rng.getrandbits(rng.randint(1, width)) for _ in range(8))])


@pytest.mark.parametrize("width", WIDTHS)
def test_integer_operations(width):
    t = f"i{width}"
    body, values = assembled("%a", width) + assembled("%b", width), []
    for op in BINARY.split():
        body += f"%{op} = {op} <{t}> %a %b\n"
        values.append((f"%{op}", width))
    for op in ["CLZ", "CTZ", "POPCOUNT"] + ["BSWAP"] * (width % 8 == 0):
        body += f"%{op} = {op} <{t}> %a\n"
        values.append((f"%{op}", width))
    for op in COMPARISONS.split():
        body += f"%{op} = {op} <{t}> %a %b\n"
        values.append((f"%{op}", 1))
    for op in ["SADDO", "UADDO", "SSUBO", "USUBO", "SMULO", "UMULO"]:
        body += f"(%{op} %{op}.flag) = {op} <{t}> %a %b\n"
        values += [(f"%{op}", width), (f"%{op}.flag", 1)]
    for op, count in ("SHL", 5), ("LSHR", 64), ("ASHR", 77):
        body += f"%{op}.by = {op} <{t}> %a {count % (1 << width)}\n"
        values.append((f"%{op}.by", width))
    body += f"%wider = SEXT <{t} i{width + 7}> %a\n"
    text = returning("all", params_of(width, "a", "b"), body, [*values, ("%wider", width + 7)])
    divisions = ["SDIV", "SREM", "UDIV", "UREM"]
    body = assembled("%a", width) + assembled("%b", width)
    body += "".join(f"%{op} = {op} <{t}> %a %b\n" for op in divisions)
    values = [(f"%{op}", width) for op in divisions]
    both = Both(text + returning("divide", params_of(width, "a", "b"), body, values))
    rng = random.Random(width)
    for _ in range(25):
        args = [word for _ in "ab" for word in split(interesting(rng, width), width)]
        both("all", *args)
        both("divide", *args)
    assert both("divide", *split(-1, width), *split(0, width)) == "division-by-zero"


FLOATS = [0.0, -0.0, 0.75, -1.5, 255.5, -128.9, 2.0**31, 2.0**63, -(2.0**63), 1.5 * 2.0**63]
FLOATS += [2.0**64, 1e25, -1e25, 2.0**127, -(2.0**127), 2.0**128, 1e45, 1e300]
FLOATS += [math.inf, -math.inf, math.nan]
FLOAT_WIDTHS = {"float": 32, "double": 64, "longdouble": 80}


def from_double(name, value, type_):
    op = {"float": "FPTRUNC", "double": "BITCAST", "longdouble": "FPEXT"}[type_]
    return f"{name} = {op} <double {type_}> {value}\n"


@pytest.mark.parametrize("width", [1, 8, 24, 32, 64, 100, 128, 192])
def test_conversions_round_once_and_saturate(width):
    to_float, floats, to_integer, integers = assembled("%a", width), [], "", []
    for type_, bits in FLOAT_WIDTHS.items():
        to_integer += from_double(f"%{type_}", "%x", type_)
        for sign in "SU":
            name = f"%{sign}{type_}"
            to_float += f"{name} = {sign}ITOFP <i{width} {type_}> %a\n"
            to_float += f"{name}.bits = BITCAST <{type_} i{bits}> {name}\n"
            floats.append((f"{name}.bits", bits))
            to_integer += f"{name} = FPTO{sign}I <{type_} i{width}> %{type_}\n"
            integers.append((name, width))
    both = Both(
        returning("to_float", params_of(width, "a"), to_float, floats)
        + returning("to_integer", "double %x", to_integer, integers)
    )
    for number in FLOATS:
        both("to_integer", number)
    rng = random.Random(width)
    # Just above a tie, by a bit that rounding twice would lose.
    ties = [(1 << width - 1) + (1 << width - 1 >> digits) + 1 for digits in (24, 53, 64)]
    for number in [*ties, *(interesting(rng, width) for _ in range(20))]:
        both("to_float", *split(number, width))


@pytest.mark.parametrize("type_", FLOAT_WIDTHS)
def test_floating_operations(type_):
    body, values = from_double("%a", "%x", type_) + from_double("%b", "%y", type_), []
    relations = [f"F{kind}{op}" for kind in "OU" for op in ("EQ", "NE", "LT", "LE", "GT", "GE")]
    for op in [*relations, "FORD", "FUNO", "FTRUE", "FFALSE"]:
        body += f"%{op} = {op} <{type_}> %a %b\n"
        values.append((f"%{op}", 1))
    binary = ["FADD", "FSUB", "FMUL", "FDIV", "FREM", "FPOW", "FATAN2"]
    unary = "FNEG FABS FSQRT FFLOOR FCEIL FTRUNC FRINT FSIN FCOS FTAN FEXP FLOG"
    bits = FLOAT_WIDTHS[type_]
    for op in [*binary, *unary.split()]:
        body += f"""%{op} = {op} <{type_}> %a {"%b" * (op in binary)}
            %{op}.nan = FUNO <{type_}> %{op} %{op}
            %{op}.raw = BITCAST <{type_} i{bits}> %{op}
            %{op}.bits = SELECT <i1 i{bits}> %{op}.nan -1 %{op}.raw\n"""
        values.append((f"%{op}.bits", bits))
    both = Both(returning("all", "double %x, double %y", body, values))
    rng = random.Random(bits)
    for number in FLOATS:
        both("all", number, rng.choice([number, *FLOATS]))


def test_switch_and_division_with_an_exit():
    text = ""
    for width in 1, 24, 128:
        body = f"""{assembled("%a", width)}
            SWITCH <i{width}> %a %other() {{ -1 %ones() }}
          %ones(): RET -1
          %other():
            %q = UDIV <i{width}> 1 %a EXC(%fine(%q) %zero())
          %fine(<i{width}> %r): {resize("%word", "%r", width, 64)} RET %word
          %zero(): RET -2"""
        text += function(f"f{width}", params_of(width, "a"), "i64", body)
    both = Both(text)
    assert [both("f1", n) for n in (0, 1)] == [[-2], [-1]]
    assert [both("f24", n) for n in (0, 1, 2**24 - 1)] == [[-2], [1], [-1]]
    assert [both("f128", *n) for n in ((0, 0), (-1, 0), (-1, -1))] == [[-2], [0], [-1]]


VECTORS = """
.typedef @v = vector<i32 4>
.typedef @pair = struct<i8 array<struct<i128 double> 2> @v>
.global @cell <@pair>
"""
VECTORS += function(
    "lanes",
    "i32 %x, i64 %i",
    "i32 i64 i32",
    """%a = INSERTELEMENT <@v i64> {1 2 3 4} %i %x
    %same = COMMINST @uvm.kill_dependency <@v> (%a)
    %b = MUL <@v> %same {10 20 30 40}
    %less = SLT <@v> %b {15 15 100 100}
    %c = SELECT <vector<i1 4> @v> %less %a %b
    %d = SHUFFLEVECTOR <@v vector<i8 2>> %c %b {7 1}
    %bits = BITCAST <vector<i32 2> i64> %d
    %q = SDIV <@v> %b %a EXC(%fine() %zero())
  %fine():
    %e = EXTRACTELEMENT <@v i64> %c %i
    %f = EXTRACTELEMENT <@v i8> %q 3
    RET (%e %bits %f)
  %zero(): RET (0 0 0)""",
)
VECTORS += function(
    "stash", "@pair %p", "@pair", "%old = LOAD <@pair> @cell\nSTORE <@pair> @cell %p\nRET %old"
)
VECTORS += function(
    "records",
    "i8 %x",
    "i8 double i32",
    """%p = INSERTVALUE <@pair 0> {0 {{-1 0.5d} {7 2.5d}} {1 2 3 4}} %x
    %old = CALL <(@pair) -> (@pair)> @stash (%p)
    %tag = EXTRACTVALUE <@pair 0> %old
    %items = EXTRACTVALUE <@pair 1> %old
    %item = EXTRACTELEMENT <array<struct<i128 double> 2> i8> %items %x
    %number = EXTRACTVALUE <struct<i128 double> 1> %item
    %lanes = EXTRACTVALUE <@pair 2> %old
    %lane = EXTRACTELEMENT <@v i8> %lanes 2
    RET (%tag %number %lane)""",
)


def test_vectors_and_aggregates():
    both = Both(VECTORS)
    assert both("lanes", 9, 1) == [180, 180 << 32 | 160, 40]
    assert both("lanes", 0, 2) == [0, 0, 0]
    assert both("lanes", 1, 4) == both("lanes", 1, -1) == "out-of-bounds"
    assert both("records", 1) == [0, "0.0", 0]
    assert both("records", 0) == [1, "0.5", 3]
    assert both("records", 2) == "out-of-bounds"


@pytest.mark.parametrize("width", [1, 8, 24, 64, 128])
def test_atomic_updates(width):
    t, body, values = f"i{width}", assembled("%a", width) + assembled("%b", width), []
    for op in ["XCHG", "ADD", "SUB", "AND", "NAND", "OR", "XOR", "MAX", "MIN", "UMAX", "UMIN"]:
        body += f"""STORE SEQ_CST <{t}> @cell %a
            %{op} = ATOMICRMW SEQ_CST {op} <{t}> @cell %b
            %{op}.new = LOAD ACQUIRE <{t}> @cell\n"""
        values += [(f"%{op}", width), (f"%{op}.new", width)]
    body += f"(%old %done) = CMPXCHG SEQ_CST RELAXED <{t}> @cell %a %b\n%last = LOAD <{t}> @cell\n"
    values += [("%old", width), ("%done", 1), ("%last", width)]
    both = Both(f".global @cell <{t}>\n" + returning("f", params_of(width, "a", "b"), body, values))
    rng = random.Random(width)
    for _ in range(10):
        both("f", *(word for _ in "ab" for word in split(interesting(rng, width), width)))
