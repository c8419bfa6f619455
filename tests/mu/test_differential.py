"""Generated programs give the same results and faults in the interpreter and as native code."""

import pytest
from support.programs import compare
from support.programs.generator import HAZARDS, generate
from support.programs.reduce import reduce

BATCH = 20


def assert_agree(way, first):
    wrong = compare.disagreements(way, [generate(seed) for seed in range(first, first + BATCH)])
    assert not [(program.seed, right, found) for program, right, found in wrong]


@pytest.mark.parametrize("first", range(0, 200, BATCH))
def test_native_code(first):
    assert_agree(compare.native, first)


def test_unoptimised_native_code():
    assert_agree(compare.unoptimised, 200)


@pytest.mark.shared
@pytest.mark.parametrize("first", range(1000, 1800, BATCH))
def test_many_more(first):
    assert_agree(compare.unoptimised if first % 100 == 0 else compare.native, first)


@pytest.mark.shared
def test_the_programs_commit_every_kind_of_fault():
    outcomes = compare.interpreted([generate(seed) for seed in range(600)])
    kinds = {outcome[-1] for outcome in outcomes if isinstance(outcome[-1], str)}
    assert kinds == {kind for kind, _, _ in HAZARDS}


def adds_when_it_should_subtract(programs):
    return compare.interpreted(
        [p._replace(text=p.text.replace(" SUB <", " ADD <")) for p in programs]
    )


def culprits():
    programs = [generate(seed) for seed in range(BATCH)]
    return [wrong[0] for wrong in compare.disagreements(adds_when_it_should_subtract, programs)]


def test_a_wrong_compiler_is_caught():
    assert 0 < len(culprits()) < BATCH


@pytest.mark.shared
def test_a_program_that_disagrees_is_reduced():
    def is_interesting(program):
        return adds_when_it_should_subtract([program]) != compare.interpreted([program])

    smallest = min(culprits(), key=lambda program: len(program.text))
    reduced = reduce(smallest, is_interesting).text
    assert " SUB <" in reduced and reduced.count("\n") < min(25, smallest.text.count("\n") // 2)
