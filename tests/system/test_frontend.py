"""Compiled system Python computes what CPython computes from the same source."""

import ctypes
import importlib.util
import itertools
import random
import sys
import textwrap

import pytest
from support import system_samples
from support.link import Loaded

from ferrule.errors import CompileError
from ferrule.frontends.system.driver import translate
from ferrule.ir.module import Module
from ferrule.ir.verifier import verify
from ferrule.link import tables
from ferrule.link.objects import make_object
from ferrule.pipeline import Options, compile_module
from ferrule.runtime import images, system
from ferrule.x64.stubs import stubs

EDGES = (0, 1, -1, 2, 7, -8, 255, 2**31, -(2**31), 2**63 - 1, -(2**63) + 1)


class Glibc:
    def call(self, name, *args):
        return {"labs": abs}[name](*args)


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "optimised"])
def compiled(request):
    module = translate(system_samples.__name__)
    verify(module, privileged=True)
    code = compile_module(module, Options(optimise=request.param, check_allocation=True))
    return Loaded(make_object(Module(), stubs())).add([code], system_samples.SAMPLES)


@pytest.mark.parametrize("name", system_samples.SAMPLES)
def test_agrees_with_cpython(compiled, name):
    system.simulate(Glibc())
    native = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(compiled.addresses[name])
    rng = random.Random(name)
    widths = [rng.randrange(1, 64) for _ in range(200)]
    numbers = [rng.randrange(-(2**width), 2**width) for width in widths]
    for a, b in [*itertools.product(EDGES, EDGES), *itertools.pairwise(numbers)]:
        assert native(a, b) == system_samples.SAMPLES[name](a, b), (a, b)


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ("return missing", 1, "`missing` is not defined"),
        ("if n:\n    x = 1\nreturn x", 3, "`x` does not have one kind of value"),
        ("x = 1\nif n:\n    x = NULL\nreturn x", 4, "`x` does not have one kind of value"),
        ("x = False\nwhile n:\n    x = n\nreturn x", 2, "expected a bool, not int"),
        ("return (1, 2)[n]", 1, "only an Array can have an index"),
        ("return hex(n)", 1, "`hex` has no mark"),
        ("try:\n    pass\nfinally:\n    pass", 1, "the statement Try is not supported"),
        ("return {n: 1}", 1, "Dict is supported only on constants"),
        ("return scratch(n)", 1, "the size must be a constant"),
        ("return NULL.load(int) + NULL", 1, "expected a Pointer, not int"),
        ("for x in n:\n    pass", 1, "expected a tuple or a constant collection"),
        ("return f(n, n)", 1, "too many positional arguments"),
        ("return 1 // 0", 1, "ZeroDivisionError"),
        ("return again(n)", -3, "again is expanded within itself"),
        ("n += 1", -1, "expected an int, not NoneType"),
    ],
)
def test_misuse_is_located(tmp_path, monkeypatch, body, line, message):
    prelude = """\
        from ferrule.runtime.system import *
        @inline
        def again(n):
            return again(n)

        @native
        def f(n: int) -> int:
    """
    path = tmp_path / f"{tmp_path.name}.py"
    path.write_text(textwrap.dedent(prelude) + textwrap.indent(body, "    "))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    monkeypatch.setitem(sys.modules, path.stem, importlib.util.module_from_spec(spec))
    spec.loader.exec_module(sys.modules[path.stem])
    with pytest.raises(CompileError) as caught:
        translate(path.stem)
    first = caught.value.diagnostics[0]
    assert (first.file, first.line) == (str(path), 7 + line)
    assert message in first.message


def test_simulation_refuses_a_stray_access_to_a_static():
    system.simulate(Glibc())
    with pytest.raises(IndexError):
        system_samples._squares[16]


@pytest.mark.parametrize(
    "name", ["Header", "SymbolRow", "PointerRow", "Notes", "SiteRow", "ObjectRow", "LocationRow"]
)
def test_runtime_reads_tables_as_the_linker_writes_them(name):
    fields = getattr(tables, name)._fields
    view = images.Image if name == "Header" else getattr(images, name)
    assert [system.offset_of(view, field) for field in fields] == list(range(0, view.SIZE, 4))
