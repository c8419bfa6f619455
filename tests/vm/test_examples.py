"""The examples, on the real libraries, and libraries carried by wheels."""

import os
import random
import runpy
import subprocess
import sys
import tomllib
import venv
import zipfile
import zlib
from pathlib import Path

import pytest

from ferrule.cli.main import main

ROOT = Path(__file__).parents[2]
YARDSTICK = ROOT.parent / "shared" / "yardstick"


def example(name, *arguments, given=b""):
    command = [sys.executable, ROOT / "examples" / "python" / name, *arguments]
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout


def sources(program):
    if not YARDSTICK.exists():
        pytest.skip("the outside programs are not here")
    source = tomllib.loads((YARDSTICK / "programs.toml").read_text())[program]["source"]
    return runpy.run_path(str(YARDSTICK / "yardstick"))["unpacked"](source)


def test_a_fragile_parser_goes_on():
    assert example("fragile_parser.py").decode().splitlines() == [
        "width 80",
        "refused 'much_too_long=1': out-of-bounds",
        "refused 'oops': out-of-bounds",
        "height 24",
    ]


@pytest.mark.shared
def test_zlib_streams():
    data = random.Random(1).randbytes(300_000) + bytes(300_000)
    assert zlib.decompress(example("zlib_stream.py", sources("zlib"), given=data)) == data


@pytest.mark.shared
def test_cjson_takes_numpy():
    printed = example("cjson_numpy.py", sources("cjson"))
    assert printed == b"[0,0.25,0.5,0.75,1]\n2.5\nuse-after-free\n"


@pytest.mark.shared
def test_sqlite_calls_back():
    printed = example("sqlite_callback.py", next(sources("sqlite").rglob("sqlite3.c")))
    assert printed == b"{'word': 'ONE', 'n': '1'}\n{'word': 'TWO', 'n': '2'}\n"


def wheel_with_library(folder, name, source):
    (folder / f"{name}.c").write_text(source)
    assert main(["build", "--library", str(folder / f"{name}.c"), "-o", str(folder / name)]) == 0
    path = folder / f"{name}-1-py3-none-linux_x86_64.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.write(folder / name, f"{name}/code.ferrule")
        loader = "import ferrule\nlib = ferrule.load(__path__[0] + '/code.ferrule')"
        wheel.writestr(f"{name}/__init__.py", loader)
        for file, text in {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\nRequires-Dist: ferrule",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64",
            "RECORD": "",
        }.items():
            wheel.writestr(f"{name}-1.dist-info/{file}", text)
    return path


@pytest.mark.shared
def test_two_wheels_work_together_with_no_clang(tmp_path):
    wheels = [
        wheel_with_library(tmp_path, "doubler", "int n; int f(int x) { n++; return 2 * x; }"),
        wheel_with_library(tmp_path, "applier", "int n; int f(int (*g)(int)) { return g(g(5)); }"),
    ]
    venv.create(tmp_path / "venv", with_pip=True)
    python = tmp_path / "venv" / "bin" / "python"
    clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run([python, "-m", "pip", "install", "-q", ROOT, *wheels], check=True, env=clean)
    script = """if True:
        import importlib.util, applier, doubler
        print(applier.lib.f(doubler.lib.f), doubler.lib.n, applier.lib.n)
        print(importlib.util.find_spec("ziglang"))
    """
    clean["FERRULE_CACHE"] = str(tmp_path / "cache")
    assert subprocess.check_output([python, "-c", script], env=clean) == b"20 2 0\nNone\n"
    assert not (tmp_path / "cache").exists()
