"""Compiles the runtime as programs come to need it, and caches it.

Each module of system Python is one unit, and becomes one object. An index says which unit defines
each name. With both in the cache, no source of the runtime is imported or parsed.
"""

from __future__ import annotations

import marshal
import os
import sys
from collections.abc import Callable
from functools import cache as once
from importlib import import_module
from typing import TYPE_CHECKING, Final, NamedTuple

from ferrule import abi
from ferrule.link import cache
from ferrule.link.objects import Object, make_object

if TYPE_CHECKING:
    from ferrule.ir.module import Module
    from ferrule.ir.types import Signature

_PACKAGE: Final = "ferrule.runtime"
_STUBS: Final = "stubs"
_MARSHAL_VERSION: Final = 4  # every supported Python reads it, so they can share a cache
# `from ferrule.runtime.gc import heap, pool` names modules on both sides of its `import`.
_IMPORT: Final = r"(?m)^ *from (ferrule\.runtime[\w.]*) import (\([^)]*\)|.*)"


class _Index(NamedTuple):
    units: dict[str, str]  # for each symbol
    keys: dict[str, str]  # for each unit
    functions: dict[str, list[object]]  # for each of C's: its `_layout`, then its summary


def find(name: str) -> Object | None:
    """The object of the runtime that exports `name`, if any does. This is what a Linker asks."""
    unit = _index().units.get(name)
    return None if unit is None else _object(unit)


def declare(module: Module) -> None:
    """Give the functions of the C library that `module` declares their summaries."""
    from ferrule.ir.module import Function, Summary

    known = _index().functions
    for name, symbol in module.symbols.items():
        if isinstance(symbol, Function) and not symbol.is_defined and name in known:
            layout, *summary = known[name]
            # A summary numbers the parameters, so it says nothing of a call with other ones.
            if _layout(symbol.signature) == layout:
                symbol.summary = Summary._make(summary)


def _layout(signature: Signature) -> str:
    """What decides which argument each parameter gets when a call is adapted."""
    words = ("8" if p.kind in ("int", "uptr") and p.size <= 8 else str(p) for p in signature.params)
    return " ".join((signature.kind, *words))


def build_all() -> None:
    for unit in _index().keys:
        _object(unit)


@once
def _index() -> _Index:
    key = cache.key(cache.sources("runtime", "frontends/system"), "index")
    data = _remember(key, lambda: marshal.dumps(tuple(_make_index()), _MARSHAL_VERSION), True)
    return _Index(*marshal.loads(data))


@once
def _object(unit: str) -> Object:
    # After the first run only a person is told: configure scripts read any output as a warning.
    data = _remember(_index().keys[unit], lambda: _compile(unit), os.isatty(2))
    return Object(data, "the runtime")


def _remember(key: str, make: Callable[[], bytes], announces: bool) -> bytes:
    data = cache.get(key)
    if data is None and announces:
        _announce()
    return cache.remember(key, make) if data is None else data


@once
def _announce() -> None:
    print("ferrule: compiling its runtime, which is then cached", file=sys.stderr)


def _compile(unit: str) -> bytes:
    from ferrule.frontends.system.driver import translate
    from ferrule.ir.module import Module
    from ferrule.pipeline import Options, compile_module
    from ferrule.x64.stubs import stubs

    if unit == _STUBS:
        return make_object(Module(), stubs()).to_bytes()
    import_module(unit)
    return compile_module(translate(unit), Options()).to_bytes()


def _make_index() -> _Index:
    from ferrule.frontends.system.dialect.marks import UNITS, marks_of
    from ferrule.frontends.system.symbols import prototype_of
    from ferrule.x64.stubs import stubs

    sources = _sources()
    for unit in sources:
        import_module(unit)
    index = _Index({code.name: _STUBS for code in stubs()}, {_STUBS: cache.key(_STUBS)}, {})
    for unit in sources.keys() & UNITS.keys():
        texts = (sources[name] for name in sorted(_closure(unit, sources)))
        index.keys[unit] = cache.key(cache.sources("frontends/system"), unit, *texts)
        for name in [*UNITS[unit].functions, *(static.name for static in UNITS[unit].statics)]:
            if index.units.setdefault(name, unit) != unit:
                raise ValueError(f"{unit} and {index.units[name]} both define {name}")
        for name, function in UNITS[unit].functions.items():
            if not name.startswith(abi.RUNTIME_PREFIX):
                how = next(how for how in marks_of(function) if how.name == name)
                signature = prototype_of(function, how).signature(how.variadic)
                index.functions[name] = [_layout(signature), *how.summary]
    return index


def _sources() -> dict[str, str]:
    """The text of each module of the runtime."""
    root = os.path.dirname(__file__)
    found = {}
    for folder, _, files in sorted(os.walk(root)):
        package = _PACKAGE + folder.removeprefix(root).replace(os.sep, ".")
        for file in sorted(files):
            if file.endswith(".py"):
                name = f"{package}.{file.removesuffix('.py')}".removesuffix(".__init__")
                with open(os.path.join(folder, file), encoding="utf-8") as source:
                    found[name] = source.read()
    return found


def _closure(unit: str, sources: dict[str, str]) -> set[str]:
    """The modules whose constants and inline functions can end up in `unit`."""
    import re

    reached, pending = set(), [unit]
    while pending:
        name = pending.pop()
        if name in sources and name not in reached:
            reached.add(name)
            for module, members in re.findall(_IMPORT, sources[name]):
                pending += [module, *(f"{module}.{word}" for word in re.findall(r"\w+", members))]
    return reached
