"""From a user's files to modules and objects, the same way for every command and for the API."""

from __future__ import annotations

import os
from collections.abc import Collection, Container, Mapping, Sequence
from typing import TYPE_CHECKING, Final

from ferrule.errors import FerruleError
from ferrule.link.files import read_input
from ferrule.vm.progress import progress
from ferrule.workers import importing

if TYPE_CHECKING:
    from ferrule.ir.module import Module
    from ferrule.link.objects import Object
    from ferrule.pipeline import Options

SHARE_LEVELS: Final = ("none", "block", "null", "upper", "full")
_KINDS: Final = {
    ".c": "c",
    ".i": "c",
    ".h": "header",
    ".uir": "mu",
    ".hail": "hail",
    ".o": "built",
    ".a": "built",
}


def share_level(chosen: str | None = None) -> str:
    level = chosen or os.environ.get("FERRULE_SHARE") or "full"
    if level not in SHARE_LEVELS:
        raise FerruleError(
            f"the level of sharing is one of {', '.join(SHARE_LEVELS)}, not '{level}'"
        )
    return level


class Inputs:
    """Files by kind, `texts` of C by their names, and clang's `flags`.

    With several `jobs` the compiler forks, which only a process with no threads may do.
    """

    def __init__(
        self,
        paths: Sequence[str],
        flags: Sequence[str] = (),
        texts: Mapping[str, str] = {},
        share: str | None = None,
        jobs: int = 1,
    ) -> None:
        self.paths, self.flags, self.texts, self.share, self.jobs = paths, flags, texts, share, jobs
        for path in paths:
            if os.path.splitext(path)[1] not in _KINDS:
                raise FerruleError(f"{path}: Ferrule reads {', '.join(_KINDS)} files")
            if not os.path.exists(path):
                raise FerruleError(f"cannot read {path}: No such file or directory")

    def of_kind(self, kind: str) -> list[str]:
        return [path for path in self.paths if _KINDS[os.path.splitext(path)[1]] == kind]

    def module(self, keep: Container[str] | None = None) -> Module:
        """All the source as one verified module. Of C's names, only `keep` need stay public."""
        from ferrule.ir.module import Module

        module = Module()
        if self.of_kind("c") or self.texts:
            from ferrule.frontends.c import driver

            with importing("ferrule.pipeline"):
                files = driver.parse(self.of_kind("c"), self.flags, self.texts)
            is_alone = not self.of_kind("mu") and not self.of_kind("built")
            module = driver.read(files, keep if is_alone else None)
        for path in self.of_kind("mu"):
            from ferrule.frontends.mu.parser import parse

            parse(read_input(path).decode(errors="replace"), path, module)
        for path in self.of_kind("hail"):
            from ferrule.frontends.mu.hail import parse_hail

            parse_hail(read_input(path).decode(errors="replace"), path, module)
        return module

    def options(self, polls: bool = True) -> Options:
        from ferrule.pipeline import Options

        return Options("-O0" not in self.flags, share_level(self.share), polls, jobs=self.jobs)

    def declare(self, module: Module) -> None:
        """Tell the optimiser what the C library's functions do, unless an object defines them."""
        from ferrule.ir.module import Function, Summary
        from ferrule.runtime.build import declare

        declare(module)
        if self.of_kind("built"):
            objects, members = self.built()
            for name in {name for owner in (*objects, *members) for name in owner.exports}:
                if isinstance(own := module.symbols.get(name), Function) and not own.is_defined:
                    own.summary = Summary()

    def compile(self, module: Module, polls: bool = True) -> Object:
        from ferrule.pipeline import compile_module

        self.declare(module)
        names = [*self.of_kind("c"), *self.of_kind("mu"), *self.texts]
        with progress(f"compiling {len(module.functions)} functions"):
            compiled = compile_module(module, self.options(polls))
        compiled.name = ", ".join(names)
        return compiled

    def recompile(self, owner: Object, own: Collection[str]) -> Object:
        """An object again, now that the program is known to define the names in `own`."""
        from ferrule.pipeline import compile_module
        from ferrule.vm.recipes import Recipe

        module, options = Recipe.of(owner).prepare(own=own)
        compiled = compile_module(module, options._replace(jobs=self.jobs))
        compiled.name = owner.name
        return compiled

    def built(self) -> tuple[list[Object], list[Object]]:
        """The objects among the files, and the members of the archives."""
        from ferrule.link import relocatable

        objects: list[Object] = []
        members: list[Object] = []
        for path in self.of_kind("built"):
            data = read_input(path)
            if relocatable.is_archive(data):
                members += relocatable.archive_members(data, path)
            else:
                objects += relocatable.unwrap(data, path)
        return objects, members
