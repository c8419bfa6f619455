"""Ordinary-looking programs that lean on an assumption of the compiler or the runtime."""

import signal

import pytest
from support.lower import Both, Native, function
from support.runtime import ferrule_cc, run

SOURCE = r"""
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#define NOINLINE static __attribute__((noinline))
void *volatile kept;
volatile int one = 1;

/* The call is adapted, so the buffer is not the parameter that gcvt's summary says it is. */
char *misdeclared(int, char *, double) __asm__("gcvt");
NOINLINE void leak(void) { char text[64]; kept = misdeclared(3, text, 1.5); }
static void misdeclared_parameters(void) { leak(); putchar(*(char *)kept); }

static void library_function_as_handler(void) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = (void *)raise, .sa_flags = SA_NODEFER}, 0);
    raise(SIGUSR1);
}

static int ends[2];
static void read_too(int number) { write(ends[1], "ab", 2); fgetc(kept); write(ends[1], "c", 1); }
static void handler_reenters_a_waiting_stream(void) {
    pipe(ends);
    kept = fdopen(ends[0], "r");
    signal(SIGALRM, read_too);
    ualarm(50000, 50000);
    for (;;) fgetc(kept);
}

int main(int count, char **words) {
#define TRY(name) if (!strcmp(words[1], #name)) name();
    CASES
}
"""

FAULTS = {
    "misdeclared_parameters": "use-after-return",
    "library_function_as_handler": "stack-overflow",
    "handler_reenters_a_waiting_stream": "bad-argument",
}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    source = tmp_path_factory.mktemp("holes") / "holes.c"
    source.write_text(SOURCE.replace("CASES", " ".join(f"TRY({name})" for name in FAULTS)))
    return ferrule_cc(source.with_suffix(""), source)


@pytest.mark.parametrize("name", FAULTS)
def test_is_stopped(program, name):
    result = run(program, name)
    assert result.returncode == -signal.SIGABRT
    assert result.stderr.startswith(f"ferrule: {FAULTS[name]}: ")


@pytest.mark.parametrize("width", [1, 3, 9, 65])
def test_spare_bits_from_native_code_cannot_index_an_array(width):
    narrow, whole = f"i{width}", {9: "i16", 65: "i128"}.get(width, "i8")
    shift, count = (64, 2) if width > 64 else (0, 1 << width)
    array = f"array<i64 {count}>"
    index = f"""%wide = ZEXT <{narrow} i128> %n  %high = LSHR <i128> %wide {shift}
        %i = TRUNC <i128 i64> %high  %at = GETELEMIREF <{array} i64> @array %i
        STORE <i64> %at 1  RET %i"""
    ones = f"CCALL #DEFAULT <ptr () -> ({narrow})> @ones ()"
    call = Native(
        f".global @array <{array}>  .expose @exposed = @use #DEFAULT 0\n"
        f".funcdef @ones NATIVE NEVER_INLINE <() -> ({whole})> {{ %entry(): RET -1 }}\n"
        + function("use", f"{narrow} %n", "i64", index)
        + function("result", "", "i64", f"%n = {ones} {index}")
        + function("caught", "", "i64", f"%n = {ones} EXC(%a() %b()) %b(): RET -1 %a(): {index}")
        + function(
            *("argument", "", "i64"),
            f"""%p = PTRCAST <ufuncptr<({narrow}) -> (i64)> ptr> @exposed
            %i = CCALL #DEFAULT <ptr ({whole}) -> (i64)> %p (-1) RET %i""",
        )
    )
    assert [call(name) for name in ("result", "caught", "argument")] == [[count - 1]] * 3


@pytest.mark.parametrize("local", ["LOCAL SIZE 8 ALIGN 8", "DYNLOCAL ALIGN 8 8"])
@pytest.mark.parametrize(
    "leave", ["%x = NEW <i64> THROW %x", "%n = CALL <() -> (i64)> @throw () RET %n"]
)
def test_an_exception_ends_the_locals_that_it_passes(local, leave):
    call = Both(
        '.data @cell SIZE 8 ALIGN 8 = ""\n'
        + function("throw", "", "i64", "%x = NEW <i64> THROW %x")
        + function("leak", "", "i64", f"%l = {local} STORE PTR <ptr> @cell %l {leave}")
        + function(
            *("main", "", "i64"),
            """%n = CALL <() -> (i64)> @leak () EXC(%returned() %caught())
            %returned(): RET %n
            %caught(): %p = LOAD PTR <ptr> @cell  %v = LOAD PTR <i64> %p  RET %v""",
        )
    )
    assert call("main") == "use-after-return"
