"""`ferrule cc` as build systems drive it."""

import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from support.c import build, output_of, run

from ferrule.cli import cc
from ferrule.cli.cc_arguments import parse

needs_binutils = pytest.mark.skipif(not shutil.which("ar"), reason="needs ar and nm")

MAIN = '#include <stdio.h>\nint answer(void); int main(void) { printf("%d\\n", answer()); }\n'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(main=MAIN, answer="int answer(void) { return 42; }")


def write(**sources):
    for name, text in sources.items():
        Path(f"{name}.c").write_text(text)


def refusal(capfd, *arguments):
    assert cc.main(arguments) == 1
    return capfd.readouterr().err


def test_flags_that_only_tune_gcc_are_accepted():
    flags = "-g3 -O3 -pipe -fPIC -march=native -fstack-protector-strong -fno-tree-vectorize -flto"
    flags += " -Wall -Wlogical-op -D_FORTIFY_SOURCE=2 -Wl,-z,relro,--as-needed,-O1 -pthread -lm"
    build(*flags.split(), "main.c", "answer.c")
    assert output_of("a.out") == "42\n"


@pytest.mark.parametrize(
    "flag",
    ["-m32", "-mavx2", "-fopenmp", "-static", "--coverage", "-fbogus", "-bogus", "-Wl,--wrap=f"],
)
def test_a_flag_that_cannot_be_honoured_is_named(flag, capfd):
    assert flag.removeprefix("-Wl,").partition("=")[0] in refusal(capfd, flag, "-c", "answer.c")
    assert not Path("answer.o").exists()


def test_response_files_nest_and_quote():
    Path("outer").write_bytes(b"\xef\xbb\xbf-c @inner\r\n-o 'a b.o'\r\n")
    Path("inner").write_text('"-DTEXT=x y" answer.c')
    invocation = parse(["@outer"])
    assert (invocation.output, invocation.clang) == ("a b.o", ["-DTEXT=x y"])


def test_mistakes_lose_nothing(capfd):
    Path("loop").write_text("@loop")
    Path("x.cpp").write_text("")
    assert "without end" in refusal(capfd, "@loop")
    assert "overwritten" in refusal(capfd, "main.c", "answer.c", "-o", "main.c")
    assert "missing.c: No such file" in refusal(capfd, "missing.c")
    assert "this is c++" in refusal(capfd, "-c", "x.cpp")
    assert "cannot find -lnowhere" in refusal(capfd, "main.c", "-lnowhere")
    assert "main.c:2: undefined symbol 'answer'" in refusal(capfd, "main.c")
    assert "'-o' needs a value" in refusal(capfd, "main.c", "-o")
    assert Path("main.c").read_text() == MAIN


def test_a_file_as_people_save_it():
    Path("é b.c").write_bytes(b"\xef\xbb\xbfint main(int n, char **v) {\r\n return v[9] != 0;\r\n}")
    build("é b.c")
    done = run("a.out")
    assert done.returncode == -signal.SIGABRT
    assert "out-of-bounds" in done.stderr
    assert "é b.c:2" in done.stderr


def test_preprocessing_and_dependencies(capfd):
    Path("value.h").write_text("#define VALUE 7\n")
    write(uses='#include "value.h"\nint x = VALUE + MORE;')
    build("-E", "-P", "-D", "MORE=1", "uses.c")
    assert capfd.readouterr().out.strip() == "int x = 7 + 1;"
    build("-c", "-MMD", "-DMORE=1", "uses.c", "-o", "other.o")
    assert Path("other.d").read_text() == "other.o: uses.c value.h\n"


def test_queries(capfd):
    build("-dumpmachine", "-print-prog-name=ld")
    assert capfd.readouterr().out == "x86_64-linux-gnu\nld\n"


def test_assembly_files_must_hold_no_code(capfd):
    note = '/* a\nb */\n.section .note.GNU-stack,"",@progbits\n'
    Path("fast.S").write_text(f"{note}#ifdef FAST\n  ret\n#endif\n")
    build("-c", "fast.S")
    build("main.c", "answer.c", "fast.o")
    assert "fast.S:5:1: assembly cannot be checked" in refusal(capfd, "-c", "-DFAST", "fast.S")


@needs_binutils
def test_objects_and_archives(capfd):
    write(unused="int missing(void); int unused(void) { return missing(); }")
    build("-c", "main.c", "answer.c", "unused.c")
    listed = subprocess.run(["nm", "main.o"], capture_output=True, text=True).stdout
    assert "T main" in listed and "U answer" in listed
    subprocess.run(["ar", "rcs", "libanswer.a", "answer.o", "unused.o"], check=True)
    build("main.o", "-L.", "-lanswer")
    assert output_of("a.out") == "42\n"
    assert "a.out: not built by Ferrule" in refusal(capfd, "main.o", "a.out", "-o", "b.out")


def test_shared_libraries_keep_their_own_names(capfd):
    write(
        base="static int n; __attribute__((constructor)) static void start(void) { n = 40; }"
        "int helper(void) { return n; } int base_value(void) { return helper(); }",
        upper="int base_value(void);"
        '__attribute__((visibility("hidden"))) int helper(void) { return 2; }'
        "int answer(void) { return base_value() + helper(); }",
        nosy="int helper(void); int main(void) { return helper(); }",
    )
    Path("base.map").write_text("V1 { /* the interface */ global: base_*; local: *; };")
    build("-shared", "base.c", "-Wl,-soname,libbase.so.1,--version-script=base.map", "-olibbase.so")
    assert "'base_value'" in refusal(capfd, "-shared", "upper.c", "-Wl,--no-undefined")
    build("-shared", "upper.c", "-L.", "-lbase", "-Wl,-z,defs", "-o", "libupper.so")
    build("main.c", "-L.", "-lupper", "-lbase")
    assert output_of("a.out") == "42\n"
    assert "undefined symbol 'helper'" in refusal(capfd, "nosy.c", "libupper.so")


def test_a_program_may_define_a_name_that_glibc_has():
    write(
        keeper="static const char *kept; void warn(const char *text, ...) { kept = text; }"
        "int last(void) { return kept[1]; }",
        answer="void warn(const char *, ...); int last(void);"
        "int answer(void) { char text[] = {1, 42}; warn(text); return last(); }",
    )
    build("-c", "keeper.c", "answer.c")
    build("main.c", "keeper.o", "answer.o")
    assert output_of("a.out") == "42\n"


@needs_binutils
@pytest.mark.parametrize("flag", ["-fno-lto", "-flto"])
def test_a_program_may_replace_a_function_that_libc_declares(flag):
    write(
        keeper="static const char *kept; int puts(const char *text) { kept = text; return 0; }"
        "int last(void) { return kept[1]; }",
        answer="#include <stdio.h>\nint last(void);"
        "int answer(void) { char text[] = {1, 42}; puts(text); return last(); }",
    )
    build("-c", "main.c", "keeper.c", "answer.c")
    build(flag, "main.o", "keeper.o", "answer.o")
    assert output_of("a.out") == "42\n"
    listed = subprocess.run(["nm", "a.out"], capture_output=True, text=True).stdout.split()
    assert ("last" in listed) == (flag == "-fno-lto")  # otherwise it is inlined
