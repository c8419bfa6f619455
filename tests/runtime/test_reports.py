"""The whole text of reports."""

import re
import textwrap

import pytest
from support.runtime import ferrule_cc, run

SOURCE = r"""#include <stdio.h>
#include <stdlib.h>
#include <string.h>
int table[10];
volatile int one = 1;
void *volatile kept;
static inline void put(int *p, int i) { p[i] = 1; }
static inline void fill(int *p, int n) { put(p, n * one); }
static void keep(void) { long local = 1; kept = &local; }
__attribute__((noinline)) int down(int n) { return n ? down(n - 1) ^ one : *(int *)kept; }
int main(int argc, char **argv) {
    int *heap = malloc(80);
    char name[11];
    printf("before");
    switch (argv[1][0]) {
    case 'h': fill(heap, 20); break;
    case 'g': fill(table, -1); break;
    case 'l': strcpy(name, argv[1]); break;
    case 'f': free(heap);
        return heap[1];
    case 'r': keep();
        return *(long *)kept;
    case 'd': return down(1000 * one);
    }
}
"""

REPORTS = {
    "heap": """\
        ferrule: out-of-bounds: write of 4 bytes at offset 80 of an 80-byte object
            at put (r.c:7)
            at fill (r.c:8)
            at main (r.c:16)
          allocated
            at main (r.c:12)
        """,
    "global": """\
        ferrule: out-of-bounds: write of 4 bytes at offset -4 of the 40-byte global 'table'
            at put (r.c:7)
            at fill (r.c:8)
            at main (r.c:17)
        """,
    "local, overrun": """\
        ferrule: out-of-bounds: write of 15 bytes at offset 0 of the 11-byte local 'name'
            in strcpy
            at main (r.c:18)
          declared in main (r.c:11)
        """,
    "freed": """\
        ferrule: use-after-free: read of 4 bytes at offset 4 of a freed 80-byte object
            at main (r.c:20)
          freed
            at main (r.c:19)
          allocated
            at main (r.c:12)
        """,
    "returned": """\
        ferrule: use-after-return: read of 8 bytes at offset 0 of an 8-byte local whose life has ended
            at main (r.c:22)
          declared in keep (r.c:9)
        """,  # noqa: E501
    "deep": """\
        ferrule: null-pointer: read of 4 bytes through a null pointer
            at down (r.c:10)
            at down (r.c:10)
            (and 999 more times)
            at main (r.c:23)
        """,
}


@pytest.fixture(scope="module", params=["-O0", "-O2"])
def program(request, tmp_path_factory):
    source = tmp_path_factory.mktemp("reports") / "r.c"
    source.write_text(SOURCE)
    return ferrule_cc(source.with_suffix(""), request.param, source)


@pytest.mark.parametrize("case", REPORTS)
def test_report(program, case):
    result = run(program, case)
    without_columns = re.sub(r"[^ (]*r\.c:(\d+)(:\d+)?", r"r.c:\1", result.stderr)
    assert without_columns == textwrap.dedent(REPORTS[case])
    assert result.stdout == "before"
