"""A safepoint is only where the passes believe that one can be, even if a frame is made late."""

from support.runtime import run

from ferrule.cli.main import main

BUNDLE = """
.global @latest <ref<i64>>
.funcdef @read NEVER_INLINE <(ref<i64>) -> (i64)> { %entry(<ref<i64>> %box):
  %at = GETIREF <i64> %box  %value = LOAD <i64> %at  RET %value }
.funcdef @make NEVER_INLINE <(i64) -> (i64)> { %entry(<i64> %value):
  %box = NEW <i64>  %at = GETIREF <i64> %box  %old = LOAD VOLATILE <i64> %at
  STORE <i64> %at %value
  %new = CALL <(ref<i64>) -> (i64)> @read (%box)
  STORE <ref<i64>> @latest %box
  RET %old }
.expose @exposed = @make #DEFAULT 0
.funcdecl @try NATIVE <(ufuncptr<(i64) -> (i64)>) -> (i64)>
.funcdef @start <() -> (i64)> { %entry():
  %wrong = CCALL #DEFAULT <ptr (ufuncptr<(i64) -> (i64)>) -> (i64)> @try (@exposed)
  RET %wrong }
"""
SOURCE = r"""
#include <signal.h>
#include <unistd.h>
static long (*allocate)(long);
static volatile long handled;
static void handle(int number) { allocate(1), handled++; }

long try(long (*make)(long)) {
    long wrong = 0;
    allocate = make;
    signal(SIGALRM, handle);
    ualarm(100, 100);
    while (handled < 1000)
        wrong += make(1); /* not 0 if the handler was given the same object */
    return wrong;
}
"""


def test_no_handler_runs_in_the_middle_of_an_allocation(tmp_path):
    (tmp_path / "a.uir").write_text(BUNDLE)
    (tmp_path / "a.c").write_text(SOURCE)
    files = [str(tmp_path / name) for name in ("a.uir", "a.c")]
    assert main(["build", *files, "--entry", "@start", "-o", str(tmp_path / "a")]) == 0
    assert run(tmp_path / "a").stdout == "0\n"
