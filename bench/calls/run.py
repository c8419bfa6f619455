"""The cost of a call from Python, beside ctypes and cffi: python bench/calls/run.py

The peers call the same C, built by gcc -O2. cffi is measured both ways: opening the shared
library, and as a compiled extension. Each figure is the best of interleaved rounds.
"""

import ctypes
import importlib
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import cffi

import ferrule

SOURCE = Path(__file__).with_name("callee.c")
DECLARATIONS = """
    int add(int, int);
    double scale(double, double);
    int ends(const unsigned char *, long);
    void mark(unsigned char *, long);
    int repeat(int (*)(int), int);
"""
ROUNDS = 25
# The statement, how many times a round runs it, and how many calls that makes each time.
CASES = {
    "two ints": ("add(1, 2)", 2000, 1),
    "two doubles": ("scale(1.5, 2.0)", 2000, 1),
    "1 KB of bytes": ("ends(small, 1000)", 2000, 1),
    "1 KB bytearray, written": ("mark(writable, 1000)", 2000, 1),
    "100 MB of bytes": ("ends(large, 100_000_000)", 1, 1),
    "100 MB that C allocated": ("ends(shared, 100_000_000)", 2000, 1),
    "callback": ("repeat(step, 1000)", 2, 1000),
}


def step(number):
    return 1


def names(library, **own):
    functions = {
        name: getattr(library, name) for name in ("add", "scale", "ends", "mark", "repeat")
    }
    return functions | own


def with_ferrule():
    lib = ferrule.load_c(SOURCE)
    shared = lib.new("unsigned char[100000000]")
    return names(lib, writable=bytearray(1000), shared=shared, step=lib.callback("int(int)", step))


def with_ctypes(path):
    lib, callback = ctypes.CDLL(path), ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)
    lib.add.argtypes = ctypes.c_int, ctypes.c_int
    lib.scale.argtypes, lib.scale.restype = (ctypes.c_double,) * 2, ctypes.c_double
    lib.ends.argtypes = lib.mark.argtypes = ctypes.c_char_p, ctypes.c_long
    lib.mark.restype = None
    lib.repeat.argtypes = callback, ctypes.c_int
    writable = (ctypes.c_char * 1000).from_buffer(bytearray(1000))
    shared = ctypes.create_string_buffer(100_000_000)
    return names(lib, writable=writable, shared=shared, step=callback(step))


def with_cffi(ffi, lib):
    writable, shared = ffi.from_buffer(bytearray(1000)), ffi.new("unsigned char[100000000]")
    return names(lib, writable=writable, shared=shared, step=ffi.callback("int(int)", step))


def contenders(folder):
    path = f"{folder}/callee.so"
    subprocess.run(["gcc", "-O2", "-shared", "-fPIC", SOURCE, "-o", path], check=True)
    ffi = cffi.FFI()
    ffi.cdef(DECLARATIONS)
    opened = with_cffi(ffi, ffi.dlopen(path))
    ffi.set_source("callee_extension", SOURCE.read_text())
    ffi.compile(folder)
    sys.path.insert(0, folder)
    extension = importlib.import_module("callee_extension")
    return {
        "ferrule": with_ferrule(),
        "ctypes": with_ctypes(path),
        "cffi": opened,
        "cffi compiled": with_cffi(extension.ffi, extension.lib),
    }


def main():
    data = {"small": b"\1" * 1000, "large": b"\1" * 100_000_000}
    with tempfile.TemporaryDirectory() as folder:
        scopes = {name: scope | data for name, scope in contenders(folder).items()}
    print(f"{'ns for each call':26}{''.join(f'{name:>15}' for name in scopes)}{'÷ ctypes':>12}")
    for title, (statement, times, calls) in CASES.items():
        assert len({eval(statement, scope) for scope in scopes.values()}) == 1
        best = dict.fromkeys(scopes, float("inf"))
        for _ in range(ROUNDS):
            for name, scope in scopes.items():
                seconds = timeit.timeit(statement, globals=scope, number=times)
                best[name] = min(best[name], 1e9 * seconds / times / calls)
        figures = "".join(f"{figure:15,.0f}" for figure in best.values())
        print(f"{title:26}{figures}{best['ferrule'] / best['ctypes']:12,.2f}")


if __name__ == "__main__":
    main()
