"""What a library in Python's process may reach."""

import ctypes
import errno
import os

import pytest
from support.libc import PRELUDE

import ferrule

SOURCE = f"""{PRELUDE}
#define TRY(name, params, failed) int try_##name params {{ return (failed) ? errno : 0; }}
TRY(fopen, (const char *path), !fopen(path, "w"))
TRY(stat, (const char *path), stat(path, &(struct stat){{0}}))
TRY(system, (void), system("exit 0"))
TRY(locale, (void), !setlocale(LC_PAPER, setlocale(LC_PAPER, 0)))
TRY(socket, (void), socket(AF_UNIX, SOCK_STREAM, 0) < 0)
TRY(write, (int file), write(file, "x", 1) < 0)
TRY(close, (int file), close(file))
TRY(replace, (int file), dup2(2, file) < 0)
TRY(adopt, (int file), !fdopen(file, "w"))
int own_pipe(void) {{ int ends[2]; pipe(ends); return ends[1]; }}
int open_stream(char *path) {{ FILE *f = fopen(path, "w"); fputs("kept", f); return fileno(f); }}
void change_settings(void (*then)(void)) {{
    fesetround(FE_UPWARD);
    uselocale(newlocale(LC_ALL_MASK, "C", 0));
    then();
}}
int has_changed_settings(void) {{ return fegetround() && uselocale(0) != LC_GLOBAL_LOCALE; }}
int set_variable(void) {{ return setenv("FERRULE_TEST", "7", 1) + atoi(getenv("FERRULE_TEST")); }}
"""


@pytest.fixture(scope="module")
def library():
    return ferrule.load_c(source=SOURCE)


@pytest.mark.parametrize("granted", [None, "files", "processes", "network"])
def test_each_permission_opens_only_its_own_calls(library, granted, tmp_path):
    lib = library.instance(allow=[granted] if granted else [])
    outcomes = {
        "files": {lib.try_fopen(str(tmp_path / "file")), lib.try_stat(str(tmp_path))},
        "processes": {lib.try_system(), lib.try_locale()},
        "network": {lib.try_socket()},
    }
    lib.reset()
    assert outcomes == {name: {0 if name == granted else errno.EPERM} for name in outcomes}
    assert (tmp_path / "file").exists() == (granted == "files")


def test_the_descriptors_of_the_host_are_out_of_reach(library, tmp_path):
    with open(tmp_path / "file", "wb") as file:
        for attempt in library.try_write, library.try_close, library.try_replace, library.try_adopt:
            assert attempt(file.fileno()) == errno.EBADF
        assert library.instance(allow=["files"]).try_write(file.fileno()) == 0
    assert (tmp_path / "file").read_bytes() == b"x"


def test_a_reset_closes_what_the_library_opened(library, tmp_path):
    sealed, trusted = library.instance(), library.instance(allow=["files"])
    descriptors = sealed.own_pipe(), trusted.open_stream(str(tmp_path / "file"))
    assert sealed.try_write(descriptors[0]) == 0
    sealed.reset()
    trusted.reset()
    for descriptor in descriptors:
        with pytest.raises(OSError, match="Bad file descriptor"):
            os.fstat(descriptor)
    assert (tmp_path / "file").read_text() == "kept"


def test_its_environment_is_its_own(library):
    assert library.set_variable() == 7
    assert os.system('test -z "$FERRULE_TEST"') == 0


def test_its_rounding_mode_and_locale_are_its_own(library):
    lib, glibc = library.instance(), ctypes.CDLL(None)
    one, seen = float(len("1")), []

    def observe():
        seen.append((one / 3, glibc.uselocale(None)))

    observe()
    lib.change_settings(observe)
    observe()
    assert lib.has_changed_settings()
    with pytest.raises(ferrule.Fault):
        lib.change_settings(None)
    observe()
    assert seen == [seen[0]] * 4
