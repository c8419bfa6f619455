"""Which library of the host's glibc has each symbol, and in which default version.

A reference with no version binds to a symbol's oldest one, which for `realpath` or
`pthread_cond_wait` behaves differently.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable
from functools import cache
from typing import Final, NamedTuple

from ferrule.errors import LinkError
from ferrule.link import elf
from ferrule.link.files import read_input

INTERPRETER: Final = "/lib64/ld-linux-x86-64.so.2"
# Before glibc 2.34, the last three held symbols of their own.
_LIBRARIES: Final = ("libc.so.6", "libm.so.6", "libpthread.so.0", "librt.so.1", "libdl.so.2")
_HIDDEN: Final = 0x8000
_VERSION_DEFINITION: Final = struct.Struct("<HHHHIII")


class Version(NamedTuple):
    library: str
    name: str
    hash: int


def versions(names: Iterable[str]) -> list[Version]:
    return [_version(name) for name in names]


def _version(name: str) -> Version:
    for library in _LIBRARIES:
        found = _defaults(library).get(name.encode())
        if found:
            return found
    raise LinkError(f"this system's C library has no '{name}'")


@cache
def _folder() -> str:
    for mapping in read_input("/proc/self/maps").splitlines():
        path = os.fsdecode(mapping.split(maxsplit=5)[-1])
        if os.path.basename(path).startswith(("libc.so.6", "libc-2.")):
            return os.path.dirname(path)
    raise LinkError("Ferrule needs x86-64 Linux with glibc")


@cache
def _defaults(library: str) -> dict[bytes, Version]:
    sections = elf.read_sections(read_input(os.path.join(_folder(), library)))
    strings, definitions = bytes(sections[".dynstr"]), sections[".gnu.version_d"]
    numbered = {}
    at, step = 0, -1
    while step:
        _, _, number, _, hash_, names, step = _VERSION_DEFINITION.unpack_from(definitions, at)
        (name,) = struct.unpack_from("<I", definitions, at + names)
        numbered[number] = Version(library, elf.text_at(strings, name), hash_)
        at += step
    rows = zip(
        elf.SYMBOL.iter_unpack(sections[".dynsym"]), sections[".gnu.version"].cast("H"), strict=True
    )
    return {
        strings[row[0] : strings.index(0, row[0])]: numbered[number]
        for row, number in rows
        if row[3] and not number & _HIDDEN and number in numbered
    }
