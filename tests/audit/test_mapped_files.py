"""Pages that only the kernel can refuse give faults, and other signals still reach their owner."""

import signal
import sys

import pytest
from support.runtime import run

import ferrule

SOURCE = r"""
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
int beyond(const char *path, int copies) {
    static char copy[5000];
    char *p = mmap(0, 1 << 20, PROT_READ, MAP_PRIVATE, open(path, O_RDONLY), 0);
    return copies ? *(char *)memcpy(copy, p, sizeof copy * copies) : p[8192];
}
void overlaid(const char *path) {
    char *p = mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mmap(p, 4096, PROT_READ, MAP_SHARED | MAP_FIXED, open(path, O_RDONLY), 0);
    p[4096] = 1;
    p[7] = 1;
}
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "short").write_text("short")
    return str(tmp_path / "short")


def load():
    return ferrule.load_c(source=SOURCE, allow=["files"])


def test_each_is_a_fault(path):
    library = load()
    for _ in range(2):
        with pytest.raises(ferrule.Fault, match="offset 8192 of a mapping is past the end"):
            library.beyond(path, 0)
        with pytest.raises(ferrule.Fault, match="past the end"):
            library.beyond(path, 1)
        with pytest.raises(ferrule.Fault, match="offset 7 of a mapping, to a read-only page"):
            library.overlaid(path)


def test_libraries_may_be_dropped_in_any_order_and_leave_the_hosts_handler(path):
    script = f"""
import faulthandler, ferrule, itertools, signal
faulthandler.enable()
first = ferrule.load_c(source={SOURCE!r}, allow=["files"])
def attempt(library):
    try:
        library.beyond({path!r}, 0)
    except ferrule.Fault as fault:
        print(fault.kind, flush=True)
for order in itertools.permutations(range(3)):
    libraries = {{n: first.instance(allow=["files"]) for n in range(3)}}
    for n in order:
        list(map(attempt, libraries.values()))
        del libraries[n]
attempt(first)
signal.raise_signal(signal.SIGBUS)
"""
    result = run(sys.executable, "-c", script)
    assert result.stdout == "out-of-bounds\n" * 37
    assert result.returncode == -signal.SIGBUS and "Fatal Python error: Bus error" in result.stderr
