"""Objects on disk: inside a relocatable ELF file whose symbols `nm`, `ar` and libtool can read."""

from __future__ import annotations

import os
from collections.abc import Container, Mapping, Sequence
from typing import Final

from ferrule.errors import LinkError
from ferrule.link import container, elf, objects
from ferrule.link.files import read_input
from ferrule.link.objects import Object

_SECTION: Final = ".ferrule"
# The sections that `nm` sees are empty, so another linker must fail, and this says why.
_GUARD: Final = "this_object_must_be_linked_by_ferrule_cc"
_HOMES: Final = {objects.FUNCTION: 1, objects.CONSTANT: 2, objects.VARIABLE: 3}
_BINDINGS: Final = {"private": elf.STB_LOCAL, "weak": elf.STB_WEAK}

_ARCHIVE: Final = b"!<arch>\n"
_THIN_ARCHIVE: Final = b"!<thin>\n"
_MEMBER_HEADER_SIZE: Final = 60


def wrap(
    contents: Sequence[Object],
    extra: Mapping[str, bytes] | None = None,
    exported: Container[str] = (),
) -> bytes:
    """A relocatable file that holds these objects, and `extra` sections by their names.

    The `exported` definitions are also dynamic symbols, which is where `nm -D` looks.
    """
    symbols = []
    for owner in contents:
        for entry in owner.definitions:
            target = entry.definition
            binding = _BINDINGS.get(entry.linkage, elf.STB_GLOBAL)
            type_ = elf.STT_FUNC if target.kind == objects.FUNCTION else elf.STT_OBJECT
            symbols.append(elf.Symbol(entry.name, binding, type_, _HOMES.get(target.kind, 0)))
    defined = {name for owner in contents for name in owner.exports}
    needed = {entry.name: entry for owner in contents for entry in owner.references}
    symbols += [
        elf.Symbol(name, elf.STB_WEAK if entry.linkage == "weak" else elf.STB_GLOBAL, 0)
        for name, entry in needed.items()
        if name not in defined and ":" not in name
    ]
    symbols.append(elf.Symbol(_GUARD, elf.STB_GLOBAL, elf.STT_NOTYPE))
    guard = elf.RELA.pack(0, len(symbols) << 32 | elf.R_X86_64_64, 0)
    sections = [
        elf.Section(".text", elf.SHT_PROGBITS, b"\xcc", elf.SHF_ALLOC | elf.SHF_EXECINSTR),
        elf.Section(".rodata", elf.SHT_PROGBITS, b"\0", elf.SHF_ALLOC),
        elf.Section(".data", elf.SHT_PROGBITS, bytes(8), elf.SHF_ALLOC | elf.SHF_WRITE),
        elf.Section(".rela.data", elf.SHT_RELA, guard, elf.SHF_INFO_LINK, link=".symtab", info=3),
        elf.Section(".note.GNU-stack", elf.SHT_PROGBITS, b"", align=1),
        elf.Section(_SECTION, elf.SHT_PROGBITS, b"".join(map(Object.to_bytes, contents)), align=1),
        *(elf.Section(name, elf.SHT_PROGBITS, data) for name, data in (extra or {}).items()),
        *elf.symbol_table(symbols),
    ]
    shown = [s for s in symbols if s.section and s.binding != elf.STB_LOCAL and s.name in exported]
    if shown:
        strings = elf.Strings()
        table = elf.pack_symbols(shown, strings)
        sections += [
            elf.Section(".dynsym", elf.SHT_DYNSYM, table, link=".dynstr", info=1),
            elf.Section(".dynstr", elf.SHT_STRTAB, strings.content, align=1),
        ]
    return bytes(elf.write_file(elf.ET_REL, sections))


def is_wrapped(data: bytes) -> bool:
    return _SECTION in elf.read_sections(data)


def unwrap(data: bytes, name: str) -> list[Object]:
    """The objects in a file that `wrap` made, or that `ld -r` made of several."""
    section = elf.read_sections(data).get(_SECTION)
    if section is None:
        raise LinkError(
            f"{name}: not built by Ferrule, so its code is unchecked; compile it with ferrule-cc"
        )
    return [Object(part, name) for part in container.split(bytes(section))]


def is_archive(data: bytes) -> bool:
    return data.startswith((_ARCHIVE, _THIN_ARCHIVE))


def archive_members(data: bytes, path: str) -> list[Object]:
    """The objects in an archive that `ar` made, each named as `path(member)`."""
    members = []
    long_names = b""
    at = len(_ARCHIVE)
    while at < len(data):
        header = data[at : at + _MEMBER_HEADER_SIZE]
        name, size = header[:16].rstrip(), header[48:58].strip()
        if header[58:] != b"`\n" or not size.isdigit():
            raise LinkError(f"{path}: the archive is damaged")
        at += _MEMBER_HEADER_SIZE
        is_index = name in (b"/", b"//", b"/SYM64/")
        is_inline = is_index or data.startswith(_ARCHIVE)
        content = data[at : at + int(size)] if is_inline else b""
        at += len(content) + len(content) % 2
        if name == b"//":
            long_names = content
        elif not is_index:
            if name.startswith(b"/") and name[1:].isdigit():
                name = long_names[int(name[1:]) : long_names.find(b"\n", int(name[1:]))]
            member = os.fsdecode(name.removesuffix(b"/"))
            if not is_inline:
                content = read_input(os.path.join(os.path.dirname(path), member))
            members += unwrap(content, f"{path}({member})")
    return members
