"""How a C object is made. It is stored in the object, so that the linker can make it again.

That is needed when a program turns out to define a function whose callers were compiled against
libc's summary of it, and wanted when the link is to optimise across objects.
"""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ferrule.ir.module import Module
    from ferrule.link.objects import Object
    from ferrule.pipeline import Options


class Recipe(NamedTuple):
    files: Sequence[tuple[str, str]]  # each path, with its LLVM IR
    flags: Sequence[str]  # clang's -fno-builtin and its like
    optimise: bool
    share: str

    @staticmethod
    def of(owner: Object) -> Recipe:
        return Recipe(*json.loads(zlib.decompress(owner.source)))

    def prepare(self, whole: bool = False, own: Collection[str] = ()) -> tuple[Module, Options]:
        """With `whole` the files are all of a program. Other objects define the names in `own`."""
        from ferrule.frontends.c import driver
        from ferrule.pipeline import Options
        from ferrule.runtime import build

        module = driver.read(self.files, {"main"} if whole else None)
        build.declare(module)
        if not whole:
            flags = [*self.flags, *(f"-fno-builtin-{name}" for name in own)]
            driver.distrust_own_declarations(module, flags)
        polls = not whole or driver.can_be_interrupted(module)
        return module, Options(self.optimise, self.share, polls, len(os.sched_getaffinity(0)))

    def compile(self, whole: bool = False, own: Collection[str] = ()) -> Object:
        """It may fork, so this is for commands and not for a process with threads."""
        from ferrule.pipeline import compile_module

        compiled = compile_module(*self.prepare(whole, own))
        compiled.name = ", ".join(path for path, _ in self.files)
        return (
            compiled if whole else compiled.with_source(zlib.compress(json.dumps(self).encode(), 1))
        )


def recompile(owner: Object, own: Collection[str]) -> Object:
    return Recipe.of(owner).compile(own=own)
