"""Runs a batch of planted errors at every level, and lists what did not go as it should."""

import re
import signal

from support.lower import outcome
from support.planted import c, mu
from support.runtime import ferrule_cc, gcc, run

import ferrule
from ferrule.pipeline import Options

LEVELS = ("-O0", "none", "block", "null", "upper", "full")


def _outcomes(program, bad):
    parts = re.split(r"== (-?\d+)\n", run(program, str(bad), errors="replace").stdout)
    return list(zip(map(int, parts[1::2]), parts[::2], strict=False))


def try_c(seeds, folder, levels=LEVELS):
    cases = [c.generate(seed) for seed in seeds]
    source = folder / "planted.c"
    source.write_text(c.program(cases))
    expected = _outcomes(gcc(folder / "oracle", source), 0)
    assert [status for status, _ in expected] == [0] * len(cases)
    problems = []
    for level in levels:
        flag = level if level == "-O0" else f"--share={level}"
        program = ferrule_cc(folder / "planted", flag, source)
        runs = zip(
            seeds, cases, expected, _outcomes(program, 0), _outcomes(program, 1), strict=True
        )
        for seed, case, wanted, twin, (status, report) in runs:
            if twin != wanted:
                problems.append(f"C {seed} at {level}: its twin gave {twin}, not {wanted}")
            if status != -signal.SIGABRT or not report.startswith(f"ferrule: {case.kind}: "):
                problems.append(f"C {seed} at {level}: {status} {report!r} for {case.kind}")
    return problems


def try_mu(seeds, levels=LEVELS):
    cases = [mu.generate(seed) for seed in seeds]
    problems = []
    for level in levels:
        options = Options(optimise=False) if level == "-O0" else Options(share=level)
        machine = ferrule.VM(options=options)
        machine.load(mu.bundle(cases))
        for seed, case in zip(seeds, cases, strict=True):
            found = [outcome(machine.function(name), bad) for bad, name in enumerate(case.entries)]
            if found != [[case.result], case.kind]:
                problems.append(f"Mu {seed} at {level}: {found} for {case.result} and {case.kind}")
    return problems
