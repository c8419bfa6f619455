"""The simplifier's rules, against the interpreter's own arithmetic."""

import random

import pytest
from support.opt import Compared, census, from_c, from_text, instructions

from ferrule.formal.interpreter import Machine
from ferrule.ir import ops
from ferrule.ir.verifier import verify
from ferrule.opt.exits import split_side_exits
from ferrule.opt.simplify import simplify

WIDTHS = (1, 8, 16, 32, 64, 13, 128)
BINARY = ("ADD", "SUB", "MUL", "AND", "OR", "XOR", "SHL", "LSHR", "ASHR", "ADD", "AND", "OR")
DIVISIONS = ("SDIV", "SREM", "UDIV", "UREM")
COMPARISONS = ("EQ", "NE", "SLT", "SLE", "SGT", "SGE", "ULT", "ULE", "UGT", "UGE")


def edges(width):
    half = 1 << width - 1
    numbers = (0, 1, 2, 3, 4, 8, 10, 24, 255, width - 1, width, half - 1, half, -1, -2, -8, -256)
    return [number % (1 << width) for number in numbers]


def random_function(name, rng, widths):
    """Each instruction mostly builds on the last few, so that rules see their patterns."""
    width = rng.choice([w for w in widths if w > 1])
    values = [("%a", width), ("%b", width)]
    lines = []

    def operand(width, constants=0.5):
        candidates = [value for value, w in values if w == width][-3:]
        use_constant = not candidates or rng.random() < constants
        return rng.choice(edges(width) if use_constant else candidates)

    for index in range(14):
        left, w = rng.choice(values[-2:])
        result, kind = w, rng.random()
        pair = [left, operand(w)][:: rng.choice((1, 1, 1, -1))]
        if kind < 0.05:
            pair = [operand(w, 1), operand(w, 1)]
        if kind < 0.55:
            text = f"{rng.choice(BINARY)} <i{w}> {pair[0]} {pair[1]}"
        elif kind < 0.62 and w > 1:
            text = f"{rng.choice(DIVISIONS)} <i{w}> {left} {operand(w, 1) or 7}"
        elif kind < 0.75:
            text, result = f"{rng.choice(COMPARISONS)} <i{w}> {pair[0]} {pair[1]}", 1
        elif kind < 0.82:
            result = rng.choice((w, width))
            text = f"SELECT <i1 i{result}> {operand(1, 0)} {operand(result)} {operand(result)}"
        else:
            result = rng.choice([other for other in (*widths, width) if other != w])
            op = "TRUNC" if result < w else rng.choice(("ZEXT", "SEXT"))
            text = f"{op} <i{w} i{result}> {left}"
        values.append((f"%v{index}", result))
        lines.append(f"%v{index} = {text}")
    types = " ".join(f"i{w}" for _, w in values)
    header = f".funcdef @{name} <(i{width} i{width}) -> ({types})>"
    entry = f"%entry(<i{width}> %a <i{width}> %b):"
    returned = " ".join(value for value, _ in values)
    return width, "\n".join((header + " {", entry, *lines, f"RET ({returned})", "}"))


def simplified(text, is_machine_form):
    module = from_text(text)
    for function in module.functions:
        split_side_exits(function)
        simplify(function, is_machine_form)
    verify(module)
    return module


def check_random_functions(seeds, is_machine_form):
    widths = WIDTHS[:5] if is_machine_form else WIDTHS
    functions = {s: random_function(f"f{s}", random.Random(s), widths) for s in seeds}
    text = "\n".join(text for _, text in functions.values())
    before, after = Machine(from_text(text)), Machine(simplified(text, is_machine_form))
    for seed, (width, source) in functions.items():
        rng = random.Random(seed)
        for _ in range(6):
            arguments = rng.choices([*edges(width), *(rng.getrandbits(width),) * 9], k=2)
            expected = before.call(f"f{seed}", *arguments)
            assert after.call(f"f{seed}", *arguments) == expected, (source, arguments)


@pytest.mark.parametrize("is_machine_form", [False, True])
def test_random_expressions_keep_their_values(is_machine_form):
    check_random_functions(range(500), is_machine_form)


@pytest.mark.shared
@pytest.mark.parametrize("is_machine_form", [False, True])
def test_many_more_random_expressions(is_machine_form):
    check_random_functions(range(500, 6500), is_machine_form)


@pytest.mark.parametrize("width", [8, 16, 32, 64])
def test_division_by_a_constant_is_exact_and_divides_nothing(width):
    top = 1 << width
    divisors = (2, 3, 5, 6, 7, 10, 16, 19, 100, 127, 641, top // 2 - 1, top // 2, top // 2 + 1)
    divisors = sorted({sign * divisor % top for divisor in divisors for sign in (1, -1)})
    t = f"i{width}"
    text = "".join(
        f".funcdef @by{divisor} <({t}) -> ({t} {t} {t} {t})> {{ %entry(<{t}> %x):\n"
        + "".join(f"%{op} = {op} <{t}> %x {divisor}\n" for op in DIVISIONS)
        + "RET (%SDIV %SREM %UDIV %UREM) }\n"
        for divisor in divisors
    )
    module = simplified(text, is_machine_form=True)
    assert not any(census(function)[op] for function in module.functions for op in DIVISIONS)
    before, after = Machine(from_text(text)), Machine(module)
    for divisor in divisors:
        # A reciprocal that is slightly wrong shows first beside the largest multiples.
        step = min(divisor, top - divisor)
        multiples = [limit // d * d for limit in (top - 1, top // 2) for d in (divisor, step)]
        for near in (0, divisor, top // 2, *multiples, *(-m for m in multiples)):
            for x in ((near - 1) % top, near % top, (near + 1) % top):
                assert after.call(f"by{divisor}", x) == before.call(f"by{divisor}", x), (x, divisor)


FORMS = {
    "constants gather": ("return (x + 3) + (y + 4) - 7;", {"ADD": 1}),
    "a power of two shifts": ("return x * 8;", {"SHL": 1}),
    "an unsigned remainder masks": ("return (unsigned)x % 16;", {"AND": 1}),
    "a rotation": ("return (unsigned)x << 5 | (unsigned)x >> 27;", {"ROTL": 1}),
    "a variable one": ("return (unsigned)x << (y & 31) | (unsigned)x >> (-y & 31);", {"ROTL": 1}),
    "truth is not widened to be tested": ("return !!!(x < y);", {"SGE": 1, "ZEXT": 1}),
    "a byte is never negative": ("return (unsigned char)x < 0;", {}),
    "a repeated sum": ("return (x + y) ^ (y + x);", {}),
    "a constant table": ("static const int t[] = {4, 5, 6}; return t[1] + x - 5;", {}),
    "a division that may fault stays": ("(void)(x / y); return 0;", {"SDIV": 1}),
    "one that cannot goes": ("(void)(x / 7); return 0;", {}),
    "floats fold": ("return (int)(1.5f * 3 + 0.25) + x - 4;", {}),
    "a decided test": ("if (x < y) { if (x >= y) return 1 / (x - x); } return 0;", {}),
}


@pytest.fixture(scope="module")
def forms():
    bodies = (body for body, _ in FORMS.values())
    return Compared(
        from_c, "".join(f"int f{n}(int x, int y) {{ {b} }}" for n, b in enumerate(bodies))
    )


@pytest.mark.parametrize("name", FORMS)
def test_what_is_left(forms, name):
    function = f"f{list(FORMS).index(name)}"
    assert census(forms[function]) == {**FORMS[name][1], "RET": 1}
    for x, y in ((0, 0), (-7, 3), (1 << 30, 33)):
        forms(function, x, y)


def test_the_constant_part_of_an_address_is_outermost():
    both = Compared(
        from_c, "struct s { int a, b[9]; }; int f(struct s *p, long i) { return p[1].b[i + 2]; }"
    )
    (load,) = instructions(both["f"], ops.LOAD)
    assert load.args[0].args[1].aux == 40 + 4 + 8
    assert census(both["f"])["PTRADD"] == 2


def test_a_long_chain_is_not_followed_by_recursion():
    links = "".join(f"x ^= (c + {n} & 255) << 8;" for n in range(1200))
    both = Compared(from_c, f"int f(int x, int c) {{ {links} return x & 255; }}")
    assert both("f", 7, 3) == 7


def test_equal_addresses_keep_their_own_capabilities():
    both = Compared(
        from_c,
        """
        int f(void) {
            char *a = malloc(8), *b = malloc(8), *reached = a + (b - a);
            return reached == b ? *reached : 1;
        }
        """,
    )
    assert both("f") == "out-of-bounds"
