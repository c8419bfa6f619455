"""An in-process image's text as a shared object, so that gdb and perf treat it like any other.

It exports nothing and needs no relocation. Its addresses are the image's own, which the dynamic
loader takes as a request, and its tables lie just past the image.
"""

from __future__ import annotations

import os
import struct

from ferrule.link import dwarf, elf
from ferrule.link.elf import PF_EXECUTE, PF_READ, PF_WRITE, SHF_ALLOC, Section
from ferrule.link.image import PAGE, Image


def symbol_file(image: Image, base: int) -> bytes:
    functions = image.functions()
    flags = SHF_ALLOC | elf.SHF_EXECINSTR
    text = Section(".text", elf.SHT_PROGBITS, image.text.content, flags, base + image.text.start)
    programs = map(dwarf.frame_program, functions)
    index, frames = dwarf.frame_sections(functions, programs, base, base + image.size)
    # One run of zeros serves as an empty table of symbols and of strings.
    zeros = -(-(frames.address + len(frames.content)) // PAGE) * PAGE
    entries = (elf.DT_SYMTAB, zeros, elf.DT_STRTAB, zeros, elf.DT_STRSZ, 1, 0, 0)
    strings = Section(".dynstr", elf.SHT_STRTAB, bytes(32), SHF_ALLOC, zeros)
    content, flags = struct.pack("<8Q", *entries), SHF_ALLOC | elf.SHF_WRITE
    dynamic = Section(".dynamic", elf.SHT_DYNAMIC, content, flags, zeros + 32, ".dynstr")

    def segment(type_: int, access: int, start: int, last: Section, align: int = PAGE) -> bytes:
        size = last.address + len(last.content) - start
        return elf.PROGRAM_HEADER.pack(type_, access, start - base, start, start, size, size, align)

    headers = [
        elf.PROGRAM_HEADER.pack(elf.PT_LOAD, PF_READ, 0, base, base, PAGE, PAGE, PAGE),
        segment(elf.PT_LOAD, PF_READ | PF_EXECUTE, text.address, text),
        segment(elf.PT_LOAD, PF_READ, index.address, frames),
        segment(elf.PT_LOAD, PF_READ | PF_WRITE, zeros, dynamic),
        segment(elf.PT_DYNAMIC, PF_READ | PF_WRITE, dynamic.address, dynamic, 8),
        segment(elf.PT_GNU_EH_FRAME, PF_READ, index.address, index, 4),
        elf.PROGRAM_HEADER.pack(elf.PT_GNU_STACK, PF_READ | PF_WRITE, 0, 0, 0, 0, 0, 16),
    ]
    symbols = [
        elf.Symbol(
            function.name, elf.STB_LOCAL, elf.STT_FUNC, 1, base + function.place, function.size
        )
        for function in functions
    ]
    sections = [text, index, frames, strings, dynamic, *elf.symbol_table(symbols)]
    sections += dwarf.line_sections(functions, base, os.getcwd())
    return bytes(elf.write_file(elf.ET_DYN, sections, 0, b"".join(headers), origin=base))
