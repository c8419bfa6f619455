"""In a hard environment Ferrule works, or says why not and leaves nothing behind."""

import os
import resource
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.runtime import run

import ferrule
from ferrule.cli.main import main

BUNDLE = """
.funcdef @main <() -> (i64)> { %entry(): %o = NEWHYBRID <hybrid<i64> i64> 1000 RET 42 }
.funcdef @bad <(i64) -> (i64)> { %entry(<i64> %i):
  %local = DYNLOCAL ALIGN 8 64
  %at = PTRADD <ptr> %local %i
  %value = LOAD PTR <i64> %at
  RET %value }
"""


@pytest.fixture
def bundle(tmp_path):
    path = tmp_path / "café au lait.uir"
    path.write_text("\ufeff" + BUNDLE, newline="\r\n")
    return path


def command(*words, **options):
    words = [sys.executable, "-m", "ferrule", *words]
    return subprocess.run(words, stderr=subprocess.PIPE, text=True, **options)


def footprint():
    """Resident bytes, mappings and descriptors."""
    own = Path("/proc/self")
    pages = int((own / "statm").read_text().split()[1])
    return 4096 * pages, (own / "maps").read_text().count("\n"), len(os.listdir(own / "fd"))


def assert_flat(work, times):
    for _ in range(times // 10):
        work()
    before = footprint()
    for _ in range(times):
        work()
    resident, mappings, descriptors = (b - a for a, b in zip(before, footprint(), strict=True))
    assert (resident < 16 << 20, mappings < 30, descriptors) == (True, True, 0), (
        resident,
        mappings,
    )


def test_a_full_disk(bundle):
    with open("/dev/full", "w") as full:
        result = command("show", bundle, stdout=full)
    assert result.returncode == 1
    assert result.stderr.endswith("ferrule: [Errno 28] No space left on device\n")


def test_an_output_that_does_not_fit_leaves_the_old_one(bundle):
    output = bundle.with_name("program")
    assert main(["build", str(bundle), "-o", str(output)]) == 0
    result = command(
        *("build", bundle, "-o", output),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert result.returncode == 1 and "File too large" in result.stderr
    assert set(bundle.parent.iterdir()) == {bundle, output} and run(output).stdout == "42\n"


def test_no_memory_for_the_compiler(bundle, monkeypatch, capsys):
    monkeypatch.setattr("ferrule.frontends.mu.parser.parse", lambda *_: bytes(1 << 60))
    assert main(["check", str(bundle)]) == 1
    assert "not enough memory" in capsys.readouterr().err


def test_an_old_processor_is_named(monkeypatch):
    monkeypatch.setattr("ferrule.link.host._processor_features", lambda: 1 << 9)
    with pytest.raises(ferrule.FerruleError, match="x86-64-v2"):
        ferrule.VM()


def test_the_dynamic_loader_checks_an_executables_level(bundle):
    output = bundle.with_name("program")
    assert main(["build", str(bundle), "-o", str(output)]) == 0
    needed, unheard_of = (struct.pack("<IIQ", 0xC0008002, 4, levels) for levels in (3, 1 << 20))
    output.write_bytes(output.read_bytes().replace(needed, unheard_of))
    assert "ISA level is lower than required" in run(output).stderr


@pytest.mark.shared
def test_a_compile_that_is_killed_spoils_nothing(bundle):
    environment = os.environ | {"FERRULE_CACHE": str(bundle.with_name("cache"))}
    words = [sys.executable, "-m", "ferrule", "run", bundle]
    with subprocess.Popen(words, env=environment, stderr=subprocess.DEVNULL) as first:
        while first.poll() is None and len(list(bundle.parent.glob("cache/*/*/*"))) < 4:
            time.sleep(0.02)
        first.kill()
    assert first.returncode == -signal.SIGKILL
    assert run(*words, env=environment).stdout == "42\n"


@pytest.mark.parametrize("times", [3000, pytest.param(100_000, marks=pytest.mark.shared)])
def test_faults_leave_nothing_behind(times):
    machine = ferrule.VM()
    machine.load(BUNDLE)
    bad = machine.function("@bad")

    def work():
        with pytest.raises(ferrule.Fault):
            bad(64)

    assert_flat(work, times)
    assert bad(56) == 0


@pytest.mark.parametrize("times", [20, pytest.param(1000, marks=pytest.mark.shared)])
def test_machines_leave_nothing_behind(times):
    def work():
        machine = ferrule.VM()
        machine.load(BUNDLE)
        assert machine.function("@main")() == 42

    assert_flat(work, times)
