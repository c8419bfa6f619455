"""Small C programs across every kind of object and access. cases/cases.h gives the notation."""

import os
import re
import shutil
import signal
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
from support.runtime import ferrule_cc, gcc, run

FILES = sorted((Path(__file__).parent / "cases").glob("*.c"))
BUILDS = [
    *("-O0", "--share=none", "--share=upper", "--share=full"),
    *(pytest.param(f"--share={level}", marks=pytest.mark.shared) for level in ("block", "null")),
]


class Case(NamedTuple):
    name: str
    file: str
    fault: str | None
    line: int


def read_cases(path):
    text = path.read_text()
    for case in re.finditer(r"(?ms).*?^CASE\((\w+)\) \{(?: [^\n]*\}$|\n.*?^\}$)", text):
        marks = list(re.finditer(r"(?m) // ([a-z-]+)$", case[0]))
        assert len(marks) <= 1, case[1]
        line = text.count("\n", 0, case.start() + marks[0].start()) + 1 if marks else 0
        yield Case(case[1], path.name, marks[0][1] if marks else None, line)


CASES = [case for path in FILES for case in read_cases(path)]


@pytest.fixture(scope="module")
def main(tmp_path_factory):
    """The source of a program that runs the case named by its argument."""
    main = tmp_path_factory.mktemp("cases") / "main.c"
    main.write_text(
        "#include <string.h>\n"
        + "".join(f"void case_{case.name}(void);\n" for case in CASES)
        + "int main(int count, char **words) {\n"
        + "".join(f'if (!strcmp(words[1], "{c.name}")) case_{c.name}(); else\n' for c in CASES)
        + "return 2; }\n"
    )
    return main


@pytest.fixture(scope="module", params=BUILDS)
def program(request, main):
    return ferrule_cc(main.with_name(request.param.strip("-")), request.param, main, *FILES)


@pytest.fixture(scope="module")
def expected_output(main):
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    oracle = gcc(main.with_name("gcc"), main, *FILES)
    return cache(lambda name: run(oracle, name, check=True).stdout)


def test_every_case_is_found():
    assert len(CASES) == sum(path.read_text().count("\nCASE(") for path in FILES) >= 200


@pytest.mark.parametrize("case", [c for c in CASES if c.fault], ids=lambda case: case.name)
def test_stops_at_its_line(program, case):
    result = run(program, case.name)
    assert result.returncode == -signal.SIGABRT, result.stderr
    assert result.stderr.startswith(f"ferrule: {case.fault}: "), result.stderr
    file, line = re.search(r"    at \w+ \((.*?):(\d+)", result.stderr).groups()
    assert (Path(file).name, int(line)) == (case.file, case.line), result.stderr


@pytest.mark.parametrize("case", [c for c in CASES if not c.fault], ids=lambda case: case.name)
def test_prints_what_gcc_prints(program, expected_output, case):
    result = run(program, case.name)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout == expected_output(case.name) != ""


@pytest.mark.shared
@pytest.mark.parametrize("program", ["--share=full"], indirect=True)
@pytest.mark.parametrize("case", [c for c in CASES if not c.fault], ids=lambda case: case.name)
def test_survives_frequent_verified_collections(program, expected_output, case):
    stress = {"FERRULE_GC_STRESS": "500", "FERRULE_GC_VERIFY": "1"}
    result = run(program, case.name, env=os.environ | stress)
    assert (result.returncode, result.stderr, result.stdout) == (0, "", expected_output(case.name))
