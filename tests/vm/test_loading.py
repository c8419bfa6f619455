"""Where libraries come from: source, the cache, archives and stored files."""

import os
import re
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

import ferrule
from ferrule import abi
from ferrule.cli.main import main
from ferrule.link import tables
from ferrule.runtime.host import protocol
from ferrule.vm import library_compiler
from ferrule.vm.instance import RUNTIME_ROOTS
from ferrule.vm.memory import SERVICES

ROOT = Path(__file__).parents[2]


def test_the_cache_notices_each_change_and_no_more(tmp_path, monkeypatch):
    compiles, real = [], library_compiler.compile_library
    monkeypatch.setattr(
        library_compiler, "compile_library", lambda *a: compiles.append(a) or real(*a)
    )
    first, second = tmp_path / "first é", tmp_path / "second"
    first.mkdir(), second.mkdir()
    (source := tmp_path / "a.c").write_text('#include "n.h"\nint f(void) { return N + M; }')

    def value(m=10):
        return ferrule.load_c(source, include=[first, second], define={"M": m}).f(), len(compiles)

    (second / "n.h").write_text("#define N 1")
    assert [value(), value()] == [(11, 1), (11, 1)]
    (second / "n.h").write_text("#define N 2")
    assert value() == (12, 2)
    (first / "n.h").write_text("#define N 3")
    assert value() == (13, 3)
    (first / "n.h").write_text("#define N 4")
    assert [value(), value(20), value()] == [(14, 4), (24, 5), (14, 5)]


def test_an_archive_takes_its_types_from_a_header_or_else_from_its_shapes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.h").write_text("typedef struct { int n; } box; box wrap(unsigned n); int absent(void);")
    Path("a.c").write_text('#include "a.h"\nbox wrap(unsigned n) { return (box){n >> 1}; }')
    Path("b.c").write_text("double mix(char *s, int i, float f) { return s[i] + f; }")
    assert main(["cc", "-c", "a.c"]) == main(["cc", "-c", "b.c"]) == 0
    subprocess.run(["ar", "rcs", "lib.a", "a.o", "b.o"], check=True)
    lib = ferrule.load_c("lib.a", "a.h")
    assert (lib.wrap(2**32 - 2).n, lib.mix(b"\1\2", 1, 0.5)) == (2**31 - 1, 2.5)
    assert not hasattr(lib, "absent")


def test_files_agree_on_types_and_cs_names_win(tmp_path):
    (tmp_path / "a.c").write_text(
        "struct hidden; static double reset(double x) { return x; } int get(struct hidden *);"
        "int twice(struct hidden *h) { return reset(2) * get(h); }"
    )
    lib = ferrule.load_c(
        tmp_path / "a.c",
        source="struct hidden { int n; }; int new = 4; int reset(void) { return ++new; }"
        "int get(struct hidden *h) { return h->n; }",
    )
    lib.new = 5
    assert (lib.twice(lib.hidden(n=3)), lib.reset(), lib.new) == (6, 6, 6)
    ferrule.Library.reset(lib)
    assert lib.new == 4


def test_bad_input_is_located():
    with pytest.raises(ferrule.CompileError, match=r"<source>:2:9: error"):
        ferrule.load_c(source="\nint x = ;")
    with pytest.raises(ferrule.LinkError, match=r"<source>:1: undefined symbol 'g'"):
        ferrule.load_c(source="int g(void); int f(void) { return g(); }")
    with pytest.raises(ferrule.LinkError, match="not a Ferrule library"):
        ferrule.load(__file__)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    (folder / "a.c").write_text(
        "int count;\n__attribute__((noinline)) int inner(int *p) { return *p + ++count; }\n"
        "int outer(int n) { return inner(&n) + 1; }"
    )
    assert main(["build", "--library", str(folder / "a.c"), "-o", str(folder / "a.ferrule")]) == 0
    return folder / "a.ferrule"


def test_a_stored_library_needs_no_compiler_and_suits_faulthandler(stored):
    script = f"""if True:
        import sys, ferrule
        a, b = ferrule.load({str(stored)!r}), ferrule.load({str(stored)!r})
        try: a.inner(None)
        except ferrule.Fault as fault: print(fault.kind, a.outer(1), a.outer(1), b.outer(1))
        print([m for m in sys.modules if m.startswith(("ferrule.ir", "ferrule.front", "iced"))])
    """
    done = subprocess.run([sys.executable, "-Xfaulthandler", "-c", script], capture_output=True)
    assert (done.stdout, done.stderr) == (b"null-pointer 3 4 3\n[]\n", b"")


def test_a_damaged_or_newer_library_is_refused(stored, tmp_path):
    data = stored.read_bytes()
    for changed, message in (data[:-1], "damaged"), (data[:16] + b"\2" + data[17:], "incompatible"):
        (tmp_path / "b").write_bytes(changed)
        with pytest.raises(ferrule.LinkError, match=message):
            ferrule.load(tmp_path / "b")


@pytest.mark.skipif(not shutil.which("gdb"), reason="gdb is not installed")
def test_gdb_walks_code_within_python(stored, tmp_path):
    script = f"import ferrule; ferrule.load({str(stored)!r}).outer(1)"
    commands = ["-ex", "set breakpoint pending on", "-ex", "break a.c:2", "-ex", "run", "-ex", "bt"]
    shown = subprocess.run(
        ["gdb", "-nx", "-batch", *commands, "--args", sys.executable, "-c", script],
        env={**os.environ, "FERRULE_SYMBOLS": str(tmp_path)},
        capture_output=True,
        text=True,
        timeout=120,
    ).stdout
    assert re.search(r"#0 .*inner \(\) at .*a\.c:2\n#1 .*outer \(\) at .*a\.c:3", shown), shown


def test_an_object_may_replace_a_function_of_libc(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    caller = '#include <string.h>\nint NAME(void) { char text[4] = "ab"; return strlen(text); }'
    Path("a.c").write_text(caller.replace("NAME", "built"))
    Path("b.c").write_text("const char *seen; long strlen(const char *s) { seen = s; return 9; }")
    assert main(["cc", "-c", "-fno-builtin", "b.c"]) == main(["cc", "-c", "a.c"]) == 0
    lib = ferrule.load_c(
        "a.o", "b.o", source=caller.replace("NAME", "given") + "extern char *seen;"
    )
    for function in lib.built, lib.given:
        assert function() == 9
        with pytest.raises(ferrule.Fault, match="use-after-return"):
            lib.seen[0]


def test_what_stored_libraries_rely_on_is_unchanged():
    """If this must change, raise the format's version and go on loading version 1."""
    numbers = sorted((name, value) for name, value in vars(protocol).items() if name.isupper())
    layouts = [record._fields for record in (protocol.Header, protocol.Value, protocol.Key)]
    shared = abi.SHADOW_OFFSET, abi.FIRST_SIGNATURE, abi.FAULT_KINDS[:17], tables.Header._fields
    relied_on = repr((numbers, layouts, shared, RUNTIME_ROOTS, SERVICES))
    assert zlib.crc32(relied_on.encode()) == 0x613698DE
