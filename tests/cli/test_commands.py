import contextlib
import os
import pty
import random
import re
import signal
import struct
import subprocess
import sys

import pytest

from ferrule.cli.main import main
from ferrule.frontends.mu.parser import parse

PROGRAM = """
.funcsig @unary = (i64) -> (i64)
.global @calls <i64>
.funcdef @main <@unary> {
  %entry(<i64> %n):
    %small = SLT <i64> %n 2
    BRANCH2 %small %base() %deeper()
  %base():
    RET %n
  %deeper():
    %a = SUB <i64> %n 1
    %b = SUB <i64> %n 2
    %x = CALL <@unary> @main (%a)
    %y = CALL <@unary> @main (%b)
    %r = ADD <i64> %x %y
    RET %r
}
.funcsig @all = (i1 i8 int<33> i64 i128 float double) -> (i1 i8 int<33> i64 i128 float double)
.funcdef @echo <@all> {
  %entry(<i1> %a <i8> %b <int<33>> %c <i64> %d <i128> %e <float> %f <double> %g):
    RET (%a %b %c %d %e %f %g)
}
.funcdef @divide <(i32 i32) -> (i32)> {
  %entry(<i32> %a <i32> %b):
    %q = SDIV <i32> %a %b
    RET %q
}
"""


def ferrule(*words, **options):
    command = [sys.executable, "-m", "ferrule", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("mu") / "a bundle é.uir"
    path.write_bytes(b"\xef\xbb\xbf" + PROGRAM.replace("\n", "\r\n").encode())
    return path


@pytest.fixture(scope="module")
def echo(bundle):
    assert main(["build", str(bundle), "--entry", "@echo", "-o", str(bundle.parent / "echo")]) == 0
    return lambda *words: subprocess.run(
        [bundle.parent / "echo", *map(str, words)], capture_output=True, text=True
    )


@pytest.mark.parametrize("how", [[], ["--interpret"]])
def test_run_prints_results_and_stops_at_faults(bundle, how):
    assert ferrule("run", bundle, *how, "--", 15).stdout == "610\n"
    stopped = ferrule("run", bundle, "--entry", "@divide", *how, "--", 1, 0)
    assert (stopped.returncode, stopped.stdout) == (-signal.SIGABRT, "")
    assert "ferrule: division-by-zero: " in stopped.stderr and "é.uir:25" in stopped.stderr


def test_numbers_read_and_print_as_python_has_them(echo, bundle, capsys):
    chance = random.Random(1)
    floats = [0.0, -0.0, 1e16, 1e15, 1e-4, 1e-5, 0.1, 5e-324, 123.0, float("inf"), float("nan")]
    floats += [struct.unpack("d", chance.randbytes(8))[0] for _ in range(30)]
    for number in floats:
        words, expected = [], []
        for bits in 1, 8, 33, 64, 128:
            low, high = -(2 ** (bits - 1)), 2**bits - 1
            given = chance.choice([low, high, 0, chance.randint(low, high)])
            words.append(chance.choice([str, hex])(given))
            expected.append((given - low) % 2**bits + low if bits > 1 else given & 1)
        words += ["0.1", repr(number)]
        printed = "".join(f"{each}\n" for each in (*expected, 0.10000000149011612, number))
        assert echo(*words).stdout == printed
        assert main(["run", str(bundle), "--entry=@echo", "--interpret", "--", *words]) == 0
        assert capsys.readouterr().out == printed


@pytest.mark.parametrize(
    "words",
    [[], *(["0", bad, *"00000"] for bad in ("256", "-129", "", "-", "0x", "1a", "1.0", "0x@"))],
)
def test_bad_arguments_are_refused_alike(echo, bundle, words, capsys):
    native = echo(*words)
    status = main(["run", str(bundle), "--entry=@echo", "--interpret", "--", *words])
    assert (native.returncode, native.stderr) == (status, capsys.readouterr().err)
    assert status == 2


def test_c_runs_with_its_arguments_input_and_status(tmp_path):
    (tmp_path / "a.c").write_text(
        "#include <stdio.h>\nint b(void); int main(int n, char **v) "
        '{ printf("%s %c", v[n - 1], getchar()); return b(); }'
    )
    (tmp_path / "b.c").write_text("int b(void) { return STATUS; }")
    done = ferrule("run", "a.c", "-DSTATUS=7", "b.c", "--", "--", "-x", cwd=tmp_path, input="!")
    assert (done.returncode, done.stdout) == (7, "-x !")


@pytest.mark.parametrize("stage", ["surface", "formal", "optimised", "prephi", "trees", "asm"])
def test_show(bundle, stage, capsys):
    assert main(["show", "--stage", stage, str(bundle)]) == 0
    text = capsys.readouterr().out
    if stage in ("surface", "formal", "optimised"):
        assert {"main", "echo", "divide"} <= parse(text).symbols.keys()
    else:
        assert ("idiv" if stage == "asm" else "SDIV") in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("check bad.uir", "bad.uir:2:"),
        ("check bad.c", "bad.c:1:"),
        ("check absent.c", "cannot read absent.c"),
        ("check notes.txt", "notes.txt: Ferrule reads .c"),
        ("build good.c -o good.c", "would be overwritten"),
        ("build good.c -o out", "good.c:2: undefined symbol 'missing'"),
        ("build good.c --entry @absent -o out", "no function is defined as @absent"),
        ("show good.c -- 1", "only 'run' takes arguments"),
    ],
)
def test_errors_are_brief_and_leave_nothing(tmp_path, words, message, capsys):
    (tmp_path / "bad.uir").write_text("\n.global @g <@absent>")
    (tmp_path / "bad.c").write_text("int x = ;")
    (tmp_path / "good.c").write_text("int missing(void);\nint main(void) { return missing(); }")
    with contextlib.chdir(tmp_path):
        assert main(words.split()) == 1
    assert message in capsys.readouterr().err
    assert sorted(os.listdir(tmp_path)) == ["bad.c", "bad.uir", "good.c"]


def test_an_unknown_level_of_sharing_is_refused(bundle, monkeypatch, capsys):
    monkeypatch.setenv("FERRULE_SHARE", "most")
    assert main(["show", str(bundle)]) == 1
    assert "one of none, block, null, upper, full, not 'most'" in capsys.readouterr().err


def test_progress_shows_only_on_a_terminal_and_is_erased():
    script = (
        "import time, ferrule.vm.progress as p; p._PERIOD = 0.01\n"
        "with p.progress('compiling'): time.sleep(0.2)"
    )
    command, environment = [sys.executable, "-c", script], {**os.environ, "TERM": "xterm"}
    assert subprocess.run(command, capture_output=True, env=environment).stderr == b""
    reader, terminal = pty.openpty()
    subprocess.run(command, stderr=terminal, env=environment)
    shown = os.read(reader, 4096)
    os.close(reader), os.close(terminal)
    assert b"ferrule: compiling, 0 s" in shown and shown.endswith(b"\r\x1b[K")


def test_calls_between_objects_are_adapted_or_stopped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.c").write_text(
        "int half(int), data(void), absent(void) __attribute__((weak)), peek(long);\n"
        "int main(int n, char **v) { switch (*v[1]) {\n"
        "case 'h': return half(14) + !!absent; case 'a': return absent();\n"
        "case 'd': return data(); default: return peek((long)1 << 40); } }"
    )
    (tmp_path / "b.c").write_text(
        "long half(long n) { return n / 2; } int data = 1; int peek(int *p) { return *p; }"
    )
    assert main(["cc", "-c", "a.c"]) == main(["cc", "-c", "b.c"]) == 0
    assert main(["build", "a.o", "b.o", "-o", "out"]) == 0
    assert subprocess.run(["./out", "h"]).returncode == 7
    for case, kind in ("a", "null-pointer"), ("d", "bad-call"), ("p", "no-capability"):
        done = subprocess.run(["./out", case], capture_output=True, text=True)
        assert done.stderr.startswith(f"ferrule: {kind}: "), done.stderr


PEEK = "%e(<ref<i64>> %r): %i = GETIREF <i64> %r  %v = LOAD <i64> %i  RET %v"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            ".funcdecl @labs <(i64) -> (i64)> .funcdef @main <() -> (i64)> "
            "{ %e(): %r = CALL <(i64) -> (i64)> @labs (1) RET %r }",
            "undefined symbol 'labs'",
        ),
        (
            f".funcdef @peek <(ref<i64>) -> (i64)> {{ {PEEK} }} .funcdecl @c NATIVE <() -> (i64)> "
            ".funcdef @main <() -> (i64)> "
            "{ %e(): %r = CCALL #DEFAULT <ptr () -> (i64)> @c () RET %r }",
            "undefined symbol 'peek'",
        ),
        (
            f".funcdef @main <(ref<i64> ptr) -> (i64)> {{ {PEEK.replace('%r)', '%r <ptr> %p)')} }}",
            "takes and returns only numbers",
        ),
        (
            f".funcdef @peek <(ref<i64>) -> (i64)> {{ {PEEK} }} .constructor 1 @peek "
            ".funcdef @main <() -> ()> { %e(): RET () }",
            "constructor|bad-call",
        ),
    ],
)
def test_no_name_turns_a_number_into_a_reference(tmp_path, text, message):
    (tmp_path / "a.uir").write_text(text)
    (tmp_path / "c.c").write_text("long peek(long); long c(void) { return peek(1); }")
    assert main(["cc", "-c", str(tmp_path / "c.c"), "-o", str(tmp_path / "c.o")]) == 0
    assert re.search(message, ferrule("run", "a.uir", "c.o", cwd=tmp_path).stderr)


def test_another_platform_is_named(bundle, monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert main(["check", str(bundle)]) == 1
    assert "x86-64 Linux with glibc, not x86_64 darwin" in capsys.readouterr().err


def test_output_does_not_depend_on_the_hash_seed(tmp_path):
    source = os.path.join(os.path.dirname(__file__), "../../examples/primes.c")
    for kind in [], ["--library"]:
        for seed in "12":
            environment = {**os.environ, "PYTHONHASHSEED": seed}
            ferrule("build", *kind, source, "-g", "-o", tmp_path / seed, env=environment)
        assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()
