"""How a program starts and ends, and how the runtime that it needs is built."""

import os
import resource
import signal
import subprocess
import sys

import pytest
from support.runtime import ferrule_cc, run

from ferrule.ir.module import Function, Module, Summary
from ferrule.ir.types import I64, PTR, signature
from ferrule.runtime import build

SOURCE = r"""#include <stdio.h>
#include <stdlib.h>
static volatile int one = 1;
static long deep(long n) { volatile char pad[1000]; pad[one] = 1; return n ? deep(n - 1) + pad[one] : 0; }
__attribute__((constructor)) static void early(int argc) { printf("%d:", argc); }
int main(int argc, char **argv, char **envp) {
    for (char **word = argv + 1; *word; word++) printf("[%s]", *word);
    for (; *envp; envp++) printf("<%s>", *envp);
    if (argc == 2) deep(atol(argv[1]));
    return argc == 3 ? *argv[argc + 1] : 40 + argc;
}
"""  # noqa: E501


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    source = tmp_path_factory.mktemp("startup") / "program.c"
    source.write_text(SOURCE)
    return ferrule_cc(source.with_suffix(""), source)


def limited(what, size):
    return lambda: resource.setrlimit(what, (size, resource.getrlimit(what)[1]))


def test_main_gets_arguments_and_environment_and_gives_the_status(program):
    result = run(program, "a b", "", "é", env={"NAME": "value"})
    assert (result.returncode, result.stdout) == (44, "4:[a b][][é]<NAME=value>")


def test_arguments_end_at_their_null_pointer(program):
    assert run(program, "a", "b").stderr.startswith("ferrule: out-of-bounds: read of 8 bytes")


@pytest.mark.parametrize(("limit", "status"), [(1 << 20, -signal.SIGABRT), (8 << 20, 42)])
def test_stack_follows_the_limit(program, limit, status):
    result = run(program, "7500", preexec_fn=limited(resource.RLIMIT_STACK, limit))
    assert result.returncode == status
    assert result.stderr.startswith("ferrule: stack-overflow") == (status < 0)


def test_no_address_space_is_reported(program):
    result = run(program, preexec_fn=limited(resource.RLIMIT_AS, 16 << 20))
    assert result.returncode == 127
    assert result.stderr.startswith("ferrule: out-of-memory")


def test_runtime_is_compiled_once_and_then_not_even_imported(tmp_path):
    script = (
        "import sys; from ferrule.runtime import build;"
        "assert 'ferrule:load_pointer' in build.find('ferrule:load_pointer').exports;"
        "assert build.find('no such name') is None;"
        "print(sorted(name for name in sys.modules if 'runtime.' in name or 'frontends' in name))"
    )
    environment = os.environ | {"FERRULE_CACHE": str(tmp_path)}
    cold, warm = (
        subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
        for _ in range(2)
    )
    assert cold.stderr.count(b"compiling") == 1
    assert (warm.stdout, warm.stderr) == (b"['ferrule.runtime.build']\n", b"")
    # The index and the one unit that was asked for. The rest are digests of sources.
    assert sum(path.is_file() and path.stat().st_size > 200 for path in tmp_path.rglob("*")) == 2


def test_declarations_of_libc_get_summaries_only_if_their_parameters_match():
    module = Module()
    for name, params in ("strlen", [PTR]), ("strcmp", [PTR]), ("not_in_libc", [PTR]):
        module.symbols[name] = Function(name, signature(params, [I64]))
    build.declare(module)
    assert module.symbols["strlen"].summary.captured == 0
    assert module.symbols["strcmp"].summary == module.symbols["not_in_libc"].summary == Summary()


@pytest.mark.shared
def test_every_unit_compiles():
    build.build_all()
    assert build.find("ferrule:start")
