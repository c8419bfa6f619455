"""The test bundles of Mu's reference implementation."""

from pathlib import Path

import pytest

from ferrule.errors import CompileError
from ferrule.formal.checker import is_formal
from ferrule.formal.desugar import desugar
from ferrule.formal.interpreter import Machine
from ferrule.frontends.mu.hail import parse_hail
from ferrule.frontends.mu.parser import parse
from ferrule.ir.printer import print_module

pytestmark = pytest.mark.shared

SUITE = Path(__file__).parents[3] / "shared" / "mu-tests"
# What must be loaded first. Any other file that lacks @i64 needs primitives.uir.
NEEDS = {
    "osr-tests-part2.uir": ["primitives.uir", "osr-tests.uir"],
    "redef-file2.uir": ["primitives.uir", "redef-file1.uir"],
    "redef-file3.uir": ["primitives.uir", "redef-file1.uir"],
    "redef-overlay.uir": ["redef-base.uir"],
    "helloworld.uir": ["prelude.uir"],
}
WELL_TYPED = """basic-hail-test extra-big-func int128-test meta-tests native-client-test osr-tests
    osr-tests-part2 prelude primitives redef-base redef-file1 redef-file2 redef-file3 redef-overlay
    simple-sum simple-tests uvm-mem-test-bundle"""
REFUSED_AT = {
    "basic-tests": {149, 150, 151, 152, 315, 319, 320, 324, 325, 494, 543, 642, 643, 995},
    "constants": {71, 72, 76},
    "factorial": {32},
    "functions": {37},  # exposes a function that takes an iref, which would let C forge one
    "futex-tests": {106, 109, 121},
    "gc-tests": {80, 94, 137, 150, 270, 283},
    "hello-world-test": {32},
    "helloworld": {46, 47},
    "instructions": {49, 55, 230, 231, 232, 235, 252, 266, 288, 291, 293, 295, 297, 308, 315, 317}
    | {318, 320, 322, 324, 326, 328, 360, 361, 362, 375, 376, 402, 403, 404, 444, 450, 462, 466}
    | {478, 495},
    "native-callback-tests": {211},
    "native-tests": {90, 154, 155, 156},
    "types": {54},
}


def text_of(name):
    (path,) = SUITE.rglob(name)
    return path.read_text()


def load(name):
    name += ".uir"
    is_whole = ".typedef @i64" in text_of(name)
    module = None
    for file in (*NEEDS.get(name, [] if is_whole else ["primitives.uir"]), name):
        module = parse(text_of(file), file, module)
    return module


def test_every_bundle_is_classified():
    assert {path.stem for path in SUITE.rglob("*.uir")} == {*WELL_TYPED.split(), *REFUSED_AT}


@pytest.mark.parametrize("name", WELL_TYPED.split())
def test_a_well_typed_bundle_loads_prints_back_and_desugars(name):
    printed = print_module(load(name))
    assert print_module(parse(printed)) == printed
    assert is_formal(parse(print_module(desugar(parse(printed)))))


@pytest.mark.parametrize("name", REFUSED_AT)
def test_an_ill_typed_bundle_is_refused(name):
    with pytest.raises(CompileError) as caught:
        load(name)
    assert {(e.file, e.line) for e in caught.value.diagnostics} == {
        (f"{name}.uir", line) for line in REFUSED_AT[name]
    }


@pytest.mark.parametrize(
    ("function", "kept"),
    [("test_fac", [3628800] * 3), ("test_fib", [55, 55]), ("test_multithreading", [4950])],
)
def test_the_simple_programs_give_their_answers(function, kept):
    traps = []
    Machine(load("simple-tests"), on_trap=lambda _, values: traps.append(values) or []).call(
        function
    )
    assert traps[-1] == kept


@pytest.mark.parametrize("suffix", ["", "-2", "-3", "-4", "-5", "-6"])
def test_a_hail_script_runs_and_fills_cells(suffix):
    module = load("basic-hail-test")
    script = parse_hail(text_of(f"basic-hail-test{suffix}.hail"), "script.hail", module)
    machine = Machine(module)
    machine.run(script, [])
    assert any(any(cell.data) or any(cell.held.values()) for cell in machine.cells)
