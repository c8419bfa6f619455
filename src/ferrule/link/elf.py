"""The parts of ELF that relocatable files and executables share."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import Final, NamedTuple

from ferrule.link.container import decode, encode

MAGIC: Final = b"\x7fELF"
_IDENTITY: Final = MAGIC + b"\2\1\1"  # 64 bits, little-endian, version 1
_X86_64: Final = 62
ET_REL: Final = 1
ET_DYN: Final = 3

HEADER: Final = struct.Struct("<16sHHIQQQIHHHHHH")
PROGRAM_HEADER: Final = struct.Struct("<IIQQQQQQ")
_SECTION_HEADER: Final = struct.Struct("<IIQQQQIIQQ")
SYMBOL: Final = struct.Struct("<IBBHQQ")
RELA: Final = struct.Struct("<QQq")

SHT_PROGBITS: Final = 1
SHT_SYMTAB: Final = 2
SHT_STRTAB: Final = 3
SHT_RELA: Final = 4
SHT_HASH: Final = 5
SHT_DYNAMIC: Final = 6
SHT_NOTE: Final = 7
SHT_NOBITS: Final = 8
SHT_DYNSYM: Final = 11
SHT_GNU_VERNEED: Final = 0x6FFF_FFFE
SHT_GNU_VERSYM: Final = 0x6FFF_FFFF
_ENTRY_SIZES: Final = {
    SHT_SYMTAB: SYMBOL.size,
    SHT_DYNSYM: SYMBOL.size,
    SHT_RELA: RELA.size,
    SHT_HASH: 4,
    SHT_DYNAMIC: 16,
    SHT_GNU_VERSYM: 2,
}

SHF_WRITE: Final = 1
SHF_ALLOC: Final = 2
SHF_EXECINSTR: Final = 4
SHF_INFO_LINK: Final = 0x40

STB_LOCAL: Final = 0
STB_GLOBAL: Final = 1
STB_WEAK: Final = 2
STT_NOTYPE: Final = 0
STT_OBJECT: Final = 1
STT_FUNC: Final = 2

PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_PHDR = 1, 2, 3, 4, 6
PT_GNU_EH_FRAME, PT_GNU_STACK, PT_GNU_RELRO = 0x6474_E550, 0x6474_E551, 0x6474_E552
PT_GNU_PROPERTY: Final = 0x6474_E553
PF_EXECUTE, PF_WRITE, PF_READ = 1, 2, 4

DT_NEEDED, DT_HASH, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ, DT_RELAENT = 1, 4, 5, 6, 7, 8, 9
DT_STRSZ, DT_SYMENT, DT_DEBUG, DT_RUNPATH, DT_FLAGS = 10, 11, 21, 29, 30
DT_VERSYM, DT_RELACOUNT, DT_FLAGS_1 = 0x6FFF_FFF0, 0x6FFF_FFF9, 0x6FFF_FFFB
DT_VERNEED, DT_VERNEEDNUM = 0x6FFF_FFFE, 0x6FFF_FFFF
DF_BIND_NOW, DF_1_NOW, DF_1_PIE = 8, 1, 1 << 27

R_X86_64_64: Final = 1
R_X86_64_GLOB_DAT: Final = 6
R_X86_64_RELATIVE: Final = 8


class Section(NamedTuple):
    """One with an `address` lies at the matching offset in the file. `link` names another."""

    name: str
    type: int
    content: bytes | bytearray | memoryview
    flags: int = 0
    address: int = 0
    link: str = ""
    info: int = 0
    align: int = 8
    zeros: int = 0  # the size of a NOBITS section


class Symbol(NamedTuple):
    name: str
    binding: int
    type: int
    section: int = 0
    value: int = 0
    size: int = 0


class Strings:
    def __init__(self) -> None:
        self.content = bytearray(1)
        self._offsets = {"": 0}

    def add(self, text: str) -> int:
        if text not in self._offsets:
            self._offsets[text] = len(self.content)
            self.content += encode(text) + b"\0"
        return self._offsets[text]


def pack_symbols(symbols: Iterable[Symbol], strings: Strings) -> bytes:
    return bytes(SYMBOL.size) + b"".join(
        SYMBOL.pack(strings.add(name), binding << 4 | type_, 0, section, value, size)
        for name, binding, type_, section, value, size in symbols
    )


def symbol_table(symbols: list[Symbol]) -> list[Section]:
    """.symtab and .strtab. Local symbols come first, and otherwise the order is kept."""
    strings = Strings()
    table = pack_symbols(sorted(symbols, key=lambda symbol: symbol.binding != STB_LOCAL), strings)
    first_global = 1 + sum(symbol.binding == STB_LOCAL for symbol in symbols)
    return [
        Section(".symtab", SHT_SYMTAB, table, link=".strtab", info=first_global),
        Section(".strtab", SHT_STRTAB, strings.content, align=1),
    ]


def write_file(
    type_: int,
    sections: list[Section],
    entry: int = 0,
    program_headers: bytes = b"",
    origin: int = 0,
) -> bytearray:
    """A file whose section n + 1 is `sections[n]`. Those with addresses come first, in order.

    The file's first byte has the address `origin`.
    """
    names = Strings()
    for name in (*(section.name for section in sections), ".shstrtab"):
        names.add(name)
    sections = [*sections, Section(".shstrtab", SHT_STRTAB, names.content, align=1)]
    indices = {"": 0} | {section.name: index for index, section in enumerate(sections, 1)}
    file = bytearray(HEADER.size) + program_headers
    headers = bytearray(_SECTION_HEADER.size)
    for section in sections:
        file += bytes(section.address - origin - len(file) if section.address else -len(file) % 8)
        headers += _SECTION_HEADER.pack(
            names.add(section.name),
            section.type,
            section.flags,
            section.address,
            len(file),
            len(section.content) + section.zeros,
            indices[section.link],
            section.info,
            section.align,
            _ENTRY_SIZES.get(section.type, 0),
        )
        file += section.content
    file += bytes(-len(file) % 8)
    HEADER.pack_into(
        file,
        0,
        *(_IDENTITY, type_, _X86_64, 1, entry, HEADER.size if program_headers else 0, len(file)),
        *(0, HEADER.size, PROGRAM_HEADER.size if program_headers else 0),
        *(len(program_headers) // PROGRAM_HEADER.size, _SECTION_HEADER.size),
        *(len(sections) + 1, len(sections)),
    )
    return file + headers


def read_sections(file: bytes) -> dict[str, memoryview]:
    """Each section's contents by name; none if this is no ELF file for x86-64."""
    if not file.startswith(_IDENTITY) or len(file) < HEADER.size:
        return {}
    *_, start, _, _, _, _, _, count, names_index = HEADER.unpack_from(file)
    table = file[start : start + count * _SECTION_HEADER.size]
    if len(table) != count * _SECTION_HEADER.size or names_index >= count:
        return {}
    rows = [
        (name, memoryview(file)[offset : offset + size])
        for name, _, _, _, offset, size, *_ in _SECTION_HEADER.iter_unpack(table)
    ]
    names = bytes(rows[names_index][1])
    return {text_at(names, name): content for name, content in rows}


def text_at(strings: bytes, offset: int) -> str:
    return decode(strings[offset : strings.find(b"\0", offset)])
