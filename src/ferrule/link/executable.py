"""Writes an image as a position-independent ELF executable that needs only glibc.

The file is what the dynamic loader reads, then the image, each byte at its own address. Every
symbol is bound at start-up, after which the constants become read-only (RELRO).
"""

from __future__ import annotations

import os
import struct
from collections.abc import Sequence
from hashlib import blake2b
from typing import Final

from ferrule.link import dwarf, elf, glibc, objects
from ferrule.link.binding import ENTRY, Library, Recompile, Runtime
from ferrule.link.elf import SHF_ALLOC, SHF_EXECINSTR, SHF_WRITE, SHT_PROGBITS, Section
from ferrule.link.image import PAGE, SPARE, Image
from ferrule.link.linker import Linked, Linker
from ferrule.link.objects import Object

_PROGRAM_HEADERS: Final = 12


def link_executable(
    program: Sequence[Object],
    runtime: Runtime,
    members: Sequence[Object] = (),
    debug: bool = False,
    libraries: Sequence[Library] = (),
    run_path: str = "",
    main: str = "main",
    recompile: Recompile | None = None,
) -> bytes:
    """The executable that runs `main`. Archives' `members` are taken as they are needed.

    Nothing is found through `run_path`; it is there for installers that expect to rewrite it.
    """
    linked = Linker(runtime, recompile).link(
        program, [ENTRY, main], members, libraries=libraries, main=main
    )
    return _write(linked, debug, run_path)


def _write(linked: Linked, debug: bool, run_path: str) -> bytes:
    image = linked.image
    functions = image.functions()
    linkage, build_id = _Linkage(image, run_path), _build_id(image)

    # The loader's sections depend on the image's address only in content, not in size.
    programs = list(map(dwarf.frame_program, functions))

    def loader_sections(base: int) -> list[Section]:
        sections = _place([_interpreter(), _processor_level(), build_id, *linkage.sections(base)])
        return sections + dwarf.frame_sections(functions, programs, base, _end(sections[-1]))

    base = _end(loader_sections(0)[-1], image.align)
    sections = loader_sections(base)
    tables, text, constants, data = (base + segment.start for segment in image.segments)
    writable = SHF_ALLOC | SHF_WRITE
    dynamic = linkage.dynamic({section.name: section for section in sections})
    sections += [
        Section(
            ".rodata", SHT_PROGBITS, image.tables.content, SHF_ALLOC, tables, align=image.align
        ),
        Section(
            ".text", SHT_PROGBITS, image.text.content, SHF_ALLOC | SHF_EXECINSTR, text, align=32
        ),
        Section(".data.rel.ro", SHT_PROGBITS, image.constants.content, writable, constants),
        Section(".dynamic", elf.SHT_DYNAMIC, dynamic, writable, data - SPARE, ".dynstr"),
        Section(".data", SHT_PROGBITS, image.data.content, writable, data),
    ]
    filled = data + len(image.data.content)
    zeros = base + image.size - filled
    sections.append(Section(".bss", elf.SHT_NOBITS, b"", writable, filled, align=1, zeros=zeros))
    named = {section.name: section for section in sections}

    def segment(type_: int, flags: int, start: int, end: int, align: int, zeros: int = 0) -> bytes:
        size = end - start
        return elf.PROGRAM_HEADER.pack(type_, flags, start, start, start, size, size + zeros, align)

    def covering(type_: int, name: str, flags: int = elf.PF_READ) -> bytes:
        section = named[name]
        return segment(type_, flags, section.address, _end(section, 1), min(section.align, 8))

    headers_end = elf.HEADER.size + _PROGRAM_HEADERS * elf.PROGRAM_HEADER.size
    headers = [
        segment(elf.PT_PHDR, elf.PF_READ, elf.HEADER.size, headers_end, 8),
        covering(elf.PT_INTERP, ".interp"),
        segment(elf.PT_LOAD, elf.PF_READ, 0, _end(named[".rodata"], 1), image.align),
        segment(elf.PT_LOAD, elf.PF_READ | elf.PF_EXECUTE, text, _end(named[".text"], 1), PAGE),
        segment(elf.PT_LOAD, elf.PF_READ | elf.PF_WRITE, constants, filled, PAGE, zeros),
        covering(elf.PT_DYNAMIC, ".dynamic", elf.PF_READ | elf.PF_WRITE),
        covering(elf.PT_NOTE, ".note.gnu.build-id"),
        covering(elf.PT_NOTE, ".note.gnu.property"),
        covering(elf.PT_GNU_PROPERTY, ".note.gnu.property"),
        covering(elf.PT_GNU_EH_FRAME, ".eh_frame_hdr"),
        segment(elf.PT_GNU_STACK, elf.PF_READ | elf.PF_WRITE, 0, 0, 16),
        segment(elf.PT_GNU_RELRO, elf.PF_READ, constants, data, 1),
    ]
    sections += elf.symbol_table(_symbols(linked, base, list(named)))
    if debug:
        sections += dwarf.line_sections(functions, base, os.getcwd())
    entry = base + image.symbols[ENTRY]
    return bytes(elf.write_file(elf.ET_DYN, sections, entry, b"".join(headers)))


class _Linkage:
    """What the dynamic loader needs in order to relocate an image and bind its imports."""

    def __init__(self, image: Image, run_path: str) -> None:
        self.image = image
        self.strings = elf.Strings()
        self.run_path = [(elf.DT_RUNPATH, self.strings.add(run_path))] if run_path else []
        symbols = [elf.Symbol(name, elf.STB_GLOBAL, elf.STT_NOTYPE) for name in image.imports]
        self.symbols = elf.pack_symbols(symbols, self.strings)
        versions = glibc.versions(image.imports)
        numbers = {version: number for number, version in enumerate(dict.fromkeys(versions), 2)}
        self.numbers = struct.pack(f"<{len(versions) + 1}H", 0, *map(numbers.get, versions))
        self.libraries = list(dict.fromkeys(version.library for version in versions))
        self.needs = b""
        for library in self.libraries:
            needed = [version for version in numbers if version.library == library]
            step = 0 if library == self.libraries[-1] else 16 * (1 + len(needed))
            self.needs += struct.pack("<HHIII", 1, len(needed), self.strings.add(library), 16, step)
            for version in needed:
                name, step = self.strings.add(version.name), 0 if version == needed[-1] else 16
                self.needs += struct.pack("<IHHII", version.hash, 0, numbers[version], name, step)

    def sections(self, base: int) -> list[Section]:
        image, pack = self.image, elf.RELA.pack
        relocations = [
            pack(base + slot, elf.R_X86_64_RELATIVE, (base + value + 2**63) % 2**64 - 2**63)
            for slot, value in zip(image.slots, image.values, strict=True)
        ]
        relocations += [
            pack(
                base + image.constants.start + 8 * index, index + 1 << 32 | elf.R_X86_64_GLOB_DAT, 0
            )
            for index in range(len(image.imports))
        ]
        # Nothing is exported, so the one bucket is empty.
        count = len(image.imports) + 1
        hashes = struct.pack("<II", 1, count) + bytes(4 + 4 * count)
        return [
            Section(".hash", elf.SHT_HASH, hashes, link=".dynsym"),
            Section(".dynsym", elf.SHT_DYNSYM, self.symbols, link=".dynstr", info=1),
            Section(".dynstr", elf.SHT_STRTAB, self.strings.content, align=1),
            Section(".gnu.version", elf.SHT_GNU_VERSYM, self.numbers, link=".dynsym", align=2),
            Section(
                ".gnu.version_r",
                elf.SHT_GNU_VERNEED,
                self.needs,
                link=".dynstr",
                info=len(self.libraries),
            ),
            Section(".rela.dyn", elf.SHT_RELA, b"".join(relocations), link=".dynsym"),
        ]

    def dynamic(self, sections: dict[str, Section]) -> bytes:
        entries = [
            *((elf.DT_NEEDED, self.strings.add(library)) for library in self.libraries),
            *self.run_path,
            (elf.DT_HASH, sections[".hash"].address),
            (elf.DT_STRTAB, sections[".dynstr"].address),
            (elf.DT_STRSZ, len(self.strings.content)),
            (elf.DT_SYMTAB, sections[".dynsym"].address),
            (elf.DT_SYMENT, elf.SYMBOL.size),
            (elf.DT_RELA, sections[".rela.dyn"].address),
            (elf.DT_RELASZ, len(sections[".rela.dyn"].content)),
            (elf.DT_RELAENT, elf.RELA.size),
            (elf.DT_RELACOUNT, len(self.image.slots)),
            (elf.DT_VERSYM, sections[".gnu.version"].address),
            (elf.DT_VERNEED, sections[".gnu.version_r"].address),
            (elf.DT_VERNEEDNUM, len(self.libraries)),
            (elf.DT_FLAGS, elf.DF_BIND_NOW),
            (elf.DT_FLAGS_1, elf.DF_1_NOW | elf.DF_1_PIE),
            (elf.DT_DEBUG, 0),
        ]
        return b"".join(struct.pack("<QQ", *entry) for entry in entries).ljust(SPARE, b"\0")


def _interpreter() -> Section:
    return Section(".interp", SHT_PROGBITS, glibc.INTERPRETER.encode() + b"\0", align=1)


def _processor_level() -> Section:
    """Has the dynamic loader refuse a processor below x86-64-v2."""
    property_note, level_needed, up_to_v2 = 5, 0xC0008002, 0b11
    note = struct.pack("<III4sIIQ", 4, 16, property_note, b"GNU", level_needed, 4, up_to_v2)
    return Section(".note.gnu.property", elf.SHT_NOTE, note, SHF_ALLOC, align=8)


def _build_id(image: Image) -> Section:
    """Profilers tell one build from another by this."""
    digest = blake2b(digest_size=20)
    for segment in image.segments:
        digest.update(segment.content)
    note = struct.pack("<III4s", 4, 20, 3, b"GNU") + digest.digest()
    return Section(".note.gnu.build-id", elf.SHT_NOTE, note, align=4)


def _place(sections: list[Section]) -> list[Section]:
    """Give addresses to read-only sections, straight after the program headers."""
    placed = []
    at = elf.HEADER.size + _PROGRAM_HEADERS * elf.PROGRAM_HEADER.size
    for section in sections:
        placed.append(section._replace(flags=SHF_ALLOC, address=at))
        at = _end(placed[-1])
    return placed


def _end(section: Section, align: int = 8) -> int:
    return -(-(section.address + len(section.content)) // align) * align


def _symbols(linked: Linked, base: int, sections: list[str]) -> list[elf.Symbol]:
    symbols = []
    for entry, place in linked.places.items():
        if entry.kind == objects.VARIABLE:
            home = ".data" if entry.body.content else ".bss"
        else:
            home = ".text" if entry.kind == objects.FUNCTION else ".data.rel.ro"
        binding = elf.STB_LOCAL if entry.linkage == "private" else elf.STB_GLOBAL
        type_ = elf.STT_FUNC if entry.kind == objects.FUNCTION else elf.STT_OBJECT
        section = sections.index(home) + 1
        symbols.append(elf.Symbol(entry.name, binding, type_, section, base + place, entry.size))
    return symbols
