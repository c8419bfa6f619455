import os
import subprocess
import sys

from support.stages import from_c

from ferrule import pipeline

PROGRAM = "".join(
    f"long f{n}(long *p, int n) {{ long s = 0; while (n--) s += p[n] * {n}; other(); return s; }}"
    for n in range(20)
)


def compiled(jobs=1):
    return pipeline.compile_module(from_c(PROGRAM), pipeline.Options(jobs=jobs)).to_bytes()


def test_the_output_is_the_same_on_any_number_of_cores(monkeypatch):
    monkeypatch.setattr(pipeline, "WORTH_FORKING", 0)
    assert compiled(jobs=3) == compiled()


def test_the_output_is_the_same_with_any_hash_seed():
    script = "import sys, test_pipeline; sys.stdout.buffer.write(test_pipeline.compiled())"
    path = os.pathsep.join([os.path.dirname(__file__), *sys.path])
    for seed in ("1", "2"):
        environment = {**os.environ, "PYTHONHASHSEED": seed, "PYTHONPATH": path}
        assert (
            subprocess.check_output([sys.executable, "-c", script], env=environment) == compiled()
        )
