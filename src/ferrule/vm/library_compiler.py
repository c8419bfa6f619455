"""Compiles C files, objects and archives into a library."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Final

from ferrule import abi
from ferrule.errors import FerruleError
from ferrule.frontends.c import interface
from ferrule.link import objects
from ferrule.link.linker import Linker
from ferrule.runtime import build
from ferrule.vm.compiling import Inputs
from ferrule.vm.instance import RUNTIME_ROOTS
from ferrule.vm.library_file import LibraryFile
from ferrule.vm.memory import SERVICES

if TYPE_CHECKING:
    from ferrule.frontends.c.interface import Survey

# So that Python can hand over memory for C to free, and free what C hands over.
_ALLOCATOR: Final = {"malloc": "l:p", "free": "p:"}


def survey(inputs: Inputs) -> list[Survey]:
    sources = [interface.Source(path) for path in (*inputs.of_kind("c"), *inputs.of_kind("header"))]
    sources += [interface.Source(*named) for named in inputs.texts.items()]
    with _pool() as pool:
        return list(pool.map(lambda source: interface.survey(source, inputs.flags), sources))


def compile_library(inputs: Inputs, surveys: Sequence[Survey] | None = None) -> LibraryFile:
    for path in (*inputs.of_kind("mu"), *inputs.of_kind("hail")):
        raise FerruleError(f"{path}: a library is made of C; a VM loads Mu")
    program, members = inputs.built()
    program.insert(0, inputs.compile(inputs.module()))
    exports = {
        name: owner.entry(index)
        for owner in (*reversed(members), *program)
        for name, index in owner.exports.items()
        if not name.startswith(abi.RUNTIME_PREFIX)
    }
    services = (abi.RUNTIME_PREFIX + name for name in SERVICES)
    roots = [*exports, *_ALLOCATOR, *RUNTIME_ROOTS, *services]
    linked = Linker(build.find, inputs.recompile).link(program, roots, members)

    found = interface.Interface()
    surveys = survey(inputs) if surveys is None else surveys
    with _pool() as pool:
        answers = pool.map(lambda each: interface.probe(each, inputs.flags, exports), surveys)
        for surveyed, llvm in zip(surveys, answers, strict=True):
            found.add(surveyed.source, llvm)
    shapes = {
        name: entry.shape
        for name, entry in exports.items()
        if entry.definition.kind == objects.FUNCTION and entry.shape
    }
    for name, shape in (_ALLOCATOR | shapes).items():
        if name not in found.functions:
            found.add_untyped(name, shape)
    for name, row in found.functions.items():
        if function := linked.roots.get(name):
            row["keeps"] = function.captured | function.returned
    name = os.path.basename(next(iter([*inputs.paths, *inputs.texts])))
    return LibraryFile(LibraryFile.pack(linked.image, found.finish()), name)


def _pool() -> ThreadPoolExecutor:
    """For running clang."""
    return ThreadPoolExecutor(len(os.sched_getaffinity(0)))
