"""The linker's half of `ferrule cc`: finding libraries, and making what -shared and -r ask for.

A shared library is a file of objects, with its name and the symbols it exports. It is linked into
each executable that uses it, and so carries copies of the shared libraries that it uses itself.
"""

from __future__ import annotations

import json
import os
import re
from fnmatch import fnmatchcase
from itertools import islice
from typing import Final

from ferrule.cli.cc_arguments import Input, Invocation
from ferrule.errors import LinkError
from ferrule.link import elf, relocatable
from ferrule.link.binding import Library, Runtime
from ferrule.link.files import read_input
from ferrule.link.objects import Object
from ferrule.vm.recipes import Recipe

# Parts of glibc and of gcc's support library, which the runtime stands in for.
_BUILT_IN: Final = frozenset(
    ("c", "m", "pthread", "rt", "dl", "util", "resolv", "anl", "gcc", "gcc_s", "atomic", "ssp")
)
LIBRARY_FOLDERS: Final = ("/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib")
_CONTENTS: Final = ".ferrule.libraries"


class LinkInputs:
    def __init__(self, *objects: Object) -> None:
        self.objects = list(objects)
        self.members: list[Object] = []  # of archives: taken only if needed
        self.libraries: dict[str, Library] = {}

    def __bool__(self) -> bool:
        return bool(self.objects or self.members or self.libraries)


def gather(invocation: Invocation) -> LinkInputs:
    """Read every input that is not source."""
    found = LinkInputs()
    archives = set()
    for given in invocation.inputs:
        if given.language == "library" and given.path not in _BUILT_IN:
            path = _find_library(given, invocation.folders)
        elif not given.language:
            path = given.path
        else:
            continue
        data = read_input(path)
        if relocatable.is_archive(data):
            if os.path.realpath(path) not in archives:
                archives.add(os.path.realpath(path))
                chosen = found.objects if given.whole else found.members
                chosen += relocatable.archive_members(data, path)
            continue
        objects = relocatable.unwrap(data, path)
        contents = elf.read_sections(data).get(_CONTENTS)
        if contents is None:
            found.objects += objects
            continue
        remaining = iter(objects)
        try:
            for name, count, exports in json.loads(bytes(contents)):
                library = Library(name, list(islice(remaining, count)), set(exports))
                found.libraries.setdefault(name, library)
        except (ValueError, TypeError):
            raise LinkError(f"{path}: the library is damaged; rebuild it") from None
    return found


def _find_library(given: Input, folders: list[str]) -> str:
    names = [f"lib{given.path}.so", f"lib{given.path}.a"][given.static :]
    if given.path.startswith(":"):
        names = [given.path[1:]]
    from_environment = filter(None, os.environ.get("LIBRARY_PATH", "").split(":"))
    for folder in (*folders, *from_environment, *LIBRARY_FOLDERS):
        for name in names:
            if os.path.isfile(path := os.path.join(folder, name)):
                return path
    raise LinkError(f"cannot find -l{given.path}")


def combine(inputs: LinkInputs) -> list[Object]:
    """The objects, and the members of archives that they need."""
    offers = {name: member for member in reversed(inputs.members) for name in member.exports}
    taken: list[Object] = []
    definers: dict[str, Object] = {}
    strong: dict[str, Object] = {}

    def take(owner: Object) -> None:
        taken.append(owner)
        for name, index in owner.exports.items():
            definers.setdefault(name, owner)
            if (
                owner.entry(index).linkage == "public"
                and strong.setdefault(name, owner) is not owner
            ):
                files = f"{strong[name].name} and {owner.name}"
                raise LinkError(f"multiple definition of '{name}', in {files}")

    for owner in inputs.objects:
        take(owner)
    for owner in taken:  # grows as it goes
        for needed in owner.references:
            if needed.linkage != "weak" and needed.name in offers and needed.name not in definers:
                take(offers[needed.name])
    return taken


def shared_library(invocation: Invocation, inputs: LinkInputs, runtime: Runtime) -> bytes:
    from ferrule.frontends.c.driver import hidden_names

    objects = combine(inputs)
    defined = {name for owner in objects for name in owner.exports}
    if invocation.no_undefined:
        known = defined.union(*(library.exports for library in inputs.libraries.values()))
        missing = {
            needed.name: f"{owner.name}: undefined symbol '{needed.name}'"
            for owner in objects
            for needed in owner.references
            if needed.linkage != "weak" and needed.name not in known and not runtime(needed.name)
        }
        if missing:
            raise LinkError("\n".join(missing.values()))
    defined -= hidden_names(
        [f for owner in objects if owner.source for f in Recipe.of(owner).files]
    )
    if invocation.version_script:
        defined = _exported(defined, invocation.version_script)
    name = invocation.soname or os.path.basename(invocation.output or "a.out")
    libraries = [Library(name, objects, defined), *inputs.libraries.values()]
    contents = [[each.name, len(each.objects), sorted(each.exports)] for each in libraries]
    everything = [owner for library in libraries for owner in library.objects]
    return relocatable.wrap(everything, {_CONTENTS: json.dumps(contents).encode()}, defined)


def _exported(names: set[str], path: str) -> set[str]:
    """The names that a version script leaves global. As in ld, an exact name beats a pattern."""
    script = read_input(path).decode("utf-8-sig", "surrogateescape")
    script = re.sub(r'/\*.*?\*/|#[^\n]*|extern\s*"C\+\+"\s*\{[^}]*\}', "", script, flags=re.DOTALL)
    script = re.sub(r'extern\s*"C"\s*\{([^}]*)\}', r"\1;", script)
    nodes = re.findall(r"\{([^{}]*)\}", script)
    if not nodes or script.count("{") != script.count("}"):
        raise LinkError(f"{path}: not a version script")
    exact: dict[str, bool] = {}
    patterns: list[tuple[str, bool]] = []
    for node in nodes:
        is_global = True
        for scope, word in re.findall(r'\b(global|local)\s*:|([^\s;"]+)', node):
            if scope:
                is_global = scope == "global"
            elif re.search(r"[*?[]", word):
                patterns.append((word, is_global))
            else:
                exact.setdefault(word, is_global)
    patterns.sort(key=lambda rule: (rule[0] == "*", not rule[1]))

    def is_exported(name: str) -> bool:
        matches = (verdict for pattern, verdict in patterns if fnmatchcase(name, pattern))
        return exact[name] if name in exact else next(matches, True)

    return set(filter(is_exported, names))
