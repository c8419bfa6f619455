"""Another thread changes an argument while a call is using it."""

import re

import pytest
from support.libc import PRELUDE
from support.runtime import ferrule_cc, run

SOURCE = r"""
static int ends[2];
static FILE *stream;
static char line[8];

static void *read_line(void *unused) { return fgets(line, sizeof line, stream); }

static int close_while_reading(void) {
    pthread_t reader;
    void *result;
    pipe(ends);
    stream = fdopen(ends[0], "r");
    pthread_create(&reader, 0, read_line, 0);
    while (!ftrylockfile(stream)) funlockfile(stream), sched_yield();
    fclose(stream);
    int is_open_meanwhile = fcntl(ends[0], F_GETFD) >= 0;
    write(ends[1], "late\n", 5);
    pthread_join(reader, &result);
    return !is_open_meanwhile || strcmp(result, "late\n") || fcntl(ends[0], F_GETFD) >= 0;
}

static volatile char format[] = "%+d";
static volatile int is_done;

static void *flip_format(void *unused) {
    while (!is_done) format[2] = 's', format[2] = 'd';
    return 0;
}

/* As "%+s", this must be a fault of Ferrule's, and never glibc reading address 5. */
static int change_the_format(void) {
    pthread_t flipper;
    pthread_create(&flipper, 0, flip_format, 0);
    for (;;) snprintf(line, sizeof line, (char *)format, 5);
}

int main(int count) { return count > 1 ? change_the_format() : close_while_reading(); }
"""


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    source = tmp_path_factory.mktemp("races") / "races.c"
    source.write_text(PRELUDE + SOURCE)
    return ferrule_cc(source.with_suffix(""), source)


def test_a_stream_outlives_the_calls_in_progress(program):
    done = run(program)
    assert (done.returncode, done.stderr) == (0, "")


def test_glibc_sees_the_format_that_was_checked(program):
    for _ in range(5):
        assert re.match("ferrule: null-pointer", run(program, "format").stderr)
