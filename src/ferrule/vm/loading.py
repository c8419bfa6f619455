"""`load` and `load_c`, and the cache that makes a second `load_c` quick."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Final

from ferrule.link import cache
from ferrule.link.files import Path, read_input
from ferrule.vm.compiling import Inputs, share_level
from ferrule.vm.instance import Limits
from ferrule.vm.library import Library, start
from ferrule.vm.library_file import LibraryFile

_SOURCE_NAME: Final = "<source>"
_SEARCH_VARIABLES: Final = ("CPATH", "C_INCLUDE_PATH")
_SEARCH_FLAGS: Final = ("-I", "-iquote", "-isystem", "-idirafter")


def load(
    path: Path,
    *,
    allow: Collection[str] = (),
    heap_limit: int | None = None,
    timeout: float | None = None,
) -> Library:
    """Load what `ferrule build --library` wrote. It is native code: load only files you trust."""
    limits = Limits.checked(allow, heap_limit, timeout)
    return start(LibraryFile(read_input(path), os.fspath(path)), limits)


def load_c(
    *paths: Path,
    source: str | None = None,
    include: Iterable[Path] | Path = (),
    define: Mapping[str, object] = {},
    flags: Sequence[str] = (),
    allow: Collection[str] = (),
    heap_limit: int | None = None,
    timeout: float | None = None,
) -> Library:
    """Compile C files and `source`, with every access checked, and load them.

    `paths` may also name objects and archives that `ferrule-cc` built, and headers to take their
    types from. The library may use "files", "processes", "network" and "signals" only if `allow`
    lists them. `heap_limit` is in bytes, and `timeout` in seconds for each call.
    """
    limits = Limits.checked(allow, heap_limit, timeout)
    if not paths and source is None:
        raise TypeError("load_c() needs paths or source=")
    if isinstance(flags, str):
        raise TypeError("flags is a list of words, not one string")
    folders = [include] if isinstance(include, str | os.PathLike) else include
    words = [f"-I{os.fspath(folder)}" for folder in folders]
    for name, value in define.items():
        text = int(value) if isinstance(value, bool) else value
        words.append(f"-D{name}" if value is None else f"-D{name}={text}")
    if not any(flag.startswith("-W") for flag in flags):
        words.append("-w")  # whoever loads a library is seldom its author
    texts = {} if source is None else {_SOURCE_NAME: source}
    return start(
        _compiled(Inputs([os.fspath(path) for path in paths], [*words, *flags], texts)), limits
    )


def _compiled(inputs: Inputs) -> LibraryFile:
    """From the cache, if each file that the compiler read, or looked for in vain, is as it was."""
    name = os.path.basename([*inputs.paths, *inputs.texts][0])
    search = [os.environ.get(variable, "") for variable in _SEARCH_VARIABLES]
    request = [os.getcwd(), inputs.paths, inputs.flags, inputs.texts, share_level(), search]
    key = cache.key(cache.sources("frontends", "runtime", "vm"), json.dumps(request))

    def stored(paths: list[str]) -> str:
        return cache.key(key, "\0".join(paths), cache.contents(paths))

    listed = cache.get(key)
    data = cache.get(stored(json.loads(listed))) if listed else None
    if data:
        return LibraryFile(data, name)

    from ferrule.vm import library_compiler

    surveys = library_compiler.survey(inputs)
    read = {*inputs.paths, *(file for each in surveys for file in each.files)}
    folders = {*map(os.path.dirname, read), *_search_folders(inputs.flags, search), ""}
    includes = {spelled for each in surveys for spelled in each.includes}
    watched = sorted(read.union(os.path.join(a, b) for a in folders for b in includes))
    before = stored(watched)
    compiled = library_compiler.compile_library(inputs, surveys)
    if stored(watched) == before and not any(map(_is_thin, inputs.of_kind("built"))):
        cache.put(before, compiled.data)
        cache.put(key, json.dumps(watched).encode())
    return compiled


def _search_folders(flags: Sequence[str], variables: list[str]) -> list[str]:
    folders = [folder for variable in variables for folder in variable.split(":")]
    for flag, following in zip(flags, [*flags[1:], ""], strict=False):
        folders += [flag.removeprefix(f) or following for f in _SEARCH_FLAGS if flag.startswith(f)]
    return folders


def _is_thin(path: str) -> bool:
    """Whether an archive only names its members, which may change without it."""
    return read_input(path).startswith(b"!<thin>")
