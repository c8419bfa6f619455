"""Chains of comparisons of one value."""

import random

import pytest
from support.opt import Compared, census, from_c, from_text

from ferrule.formal.interpreter import Machine

CHAINS = {
    "c >= '0' && c <= '9'": 1,
    "c < -5 || c > 5": 1,
    "c == ' ' || c == '\\t' || c == '\\n' || c == '\\r'": 2,
    "(c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'": 2,
    "c == 1 || c == 100 || c == 1000": 3,
}


def test_how_many_branches_are_left():
    functions = (f"int f{n}(int c) {{ if ({t}) g++; return g; }}" for n, t in enumerate(CHAINS))
    both = Compared(from_c, "int g;" + "".join(functions))
    assert [census(both[f"f{n}"])["BRANCH2"] for n in range(len(CHAINS))] == [*CHAINS.values()]


def random_tests(name, rng):
    """Each test of one byte leads to a later test, or to one of two ends."""
    near = rng.choice((0, 10, 120, 128, 250))
    lines = [f".funcdef @{name} <(i8) -> (i8)> {{ %entry(<i8> %c): BRANCH %b0()"]
    for index in range(5):
        op = rng.choice(("EQ", "NE", "EQ", "SLT", "SLE", "SGT", "SGE", "ULT", "ULE", "UGT", "UGE"))
        exits = [index + 1, rng.choice((min(index + 2, 6), 5, 6, 6))]
        rng.shuffle(exits)
        lines.append(f"%b{index}(): %t{index} = {op} <i8> %c {(near + rng.randint(-9, 9)) % 256}")
        lines.append(f"BRANCH2 %t{index} %b{exits[0]}() %b{exits[1]}()")
    return "\n".join([*lines, "%b5(): RET 0", "%b6(): RET 1 }"]), near


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 900), marks=pytest.mark.shared)]
)
def test_random_chains_accept_the_same_values(seeds):
    functions = {seed: random_tests(f"f{seed}", random.Random(seed)) for seed in seeds}
    both = Compared(from_text, "\n".join(text for text, _ in functions.values()))
    before, after = Machine(both.before), Machine(both.after)
    for seed, (text, near) in functions.items():
        for c in (0, 127, 128, 255, *(n % 256 for n in range(near - 11, near + 12))):
            assert after.call(f"f{seed}", c) == before.call(f"f{seed}", c), (text, c)
