"""What debuggers and profilers read: how to walk each frame, and the line of each address."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Final, NamedTuple

from ferrule.link import elf, tables
from ferrule.link.container import encode
from ferrule.link.objects import FUNCTION, Entry, Object

_REGISTERS: Final = {"rbx": 3, "rbp": 6, "r12": 12, "r13": 13, "r14": 14, "r15": 15}
_RSP: Final = 7
_RETURN_ADDRESS: Final = 16
# A walk ends at these: one has no caller, and the other's may be on another stack.
_OUTERMOST: Final = ("_start", "ferrule:enter")

_ADVANCE, _OFFSET, _RESTORE = 0x40, 0x80, 0xC0
_ADVANCE_4, _UNDEFINED, _DEFINE_CFA, _CFA_OFFSET = 0x04, 0x07, 0x0C, 0x0E
_RELATIVE_INT32: Final = 0x1B
_COMMON_ENTRY: Final = (
    b"\0\0\0\0\1zR\0\1\x78"  # code is measured in bytes, and the stack in words downwards
    + bytes([_RETURN_ADDRESS, 1, _RELATIVE_INT32])
    + bytes([_DEFINE_CFA, _RSP, 8, _OFFSET | _RETURN_ADDRESS, 1])
)


class Function(NamedTuple):
    """All that is known of one, in a form that can be stored as JSON."""

    name: str
    place: int
    size: int
    unit: int  # the same for the functions of one object
    saved: list[int]  # DWARF's numbers for the registers that it pushes
    depths: list[int]  # pairs of offset and depth
    lines: list[int]  # triples of offset, index in `files` and line
    files: list[str]


def describe(places: dict[Entry, int]) -> list[Function]:
    units: dict[Object, int] = {}
    described = []
    for entry, place in places.items():
        if entry.kind != FUNCTION:
            continue
        body, saved = entry.body, []
        packed = tables.Notes(*body.notes.cast("i")[: len(tables.Notes._fields)]).saved
        while packed:
            saved.append(_REGISTERS[tables.SAVED_REGISTERS[packed % 16 - 1]])
            packed //= 16
        lines = body.lines.tolist()
        files = {file: index for index, file in enumerate(dict.fromkeys(lines[1::3]))}
        lines[1::3] = map(files.__getitem__, lines[1::3])
        names = [entry.owner.names[file] for file in files]
        unit = units.setdefault(entry.owner, len(units))
        details = saved, body.depths.tolist(), lines, names
        described.append(Function(entry.name, place, entry.size, unit, *details))
    return described


def frame_sections(
    functions: Sequence[Function], programs: Iterable[bytes], base: int, address: int
) -> list[elf.Section]:
    """.eh_frame_hdr at `address`, then .eh_frame. Their sizes do not depend on the addresses."""
    index_size = 16 + 8 * len(functions)
    index = bytearray(
        struct.pack("<4BiI", 1, _RELATIVE_INT32, 3, 0x3B, index_size - 4, len(functions))
    )
    frames = bytearray(_record(_COMMON_ENTRY))
    for function, program in zip(functions, programs, strict=True):
        here, start = index_size + len(frames), base + function.place - address
        index += struct.pack("<ii", start, here)
        head = struct.pack("<IiIB", len(frames) + 4, start - here - 8, function.size, 0)
        frames += _record(head + program)
    index, frames = index.ljust(index_size, b"\0"), frames + bytes(8)
    return [
        elf.Section(".eh_frame_hdr", elf.SHT_PROGBITS, index, elf.SHF_ALLOC, address),
        elf.Section(".eh_frame", elf.SHT_PROGBITS, frames, elf.SHF_ALLOC, address + index_size),
    ]


def _record(content: bytes) -> bytes:
    content += bytes(-(len(content) + 4) % 8)
    return struct.pack("<I", len(content)) + content


def frame_program(function: Function) -> bytes:
    if function.name in _OUTERMOST:
        return bytes([_UNDEFINED, _RETURN_ADDRESS])
    saved, program = function.saved, bytearray()
    at = pushed = 0
    for offset, depth in zip(function.depths[::2], function.depths[1::2], strict=True):
        step, at = offset - at, offset
        program += bytes([_ADVANCE | step]) if step < 64 else struct.pack("<BI", _ADVANCE_4, step)
        program += bytes([_CFA_OFFSET]) + _unsigned(depth + 8)
        now_pushed = min(depth // 8, len(saved))
        for position in range(pushed, now_pushed):
            program += bytes([_OFFSET | saved[position], position + 2])
        program += bytes(_RESTORE | register for register in saved[now_pushed:pushed])
        pushed = now_pushed
    return bytes(program)


# Abbreviation 1 is a unit: language, name, folder, line table, first address and size.
# Abbreviation 2 is a function in it: name, first address and size.
_ABBREVIATIONS: Final = bytes.fromhex(
    "01 11 01 130b 0308 1b08 1017 1101 1206 0000  02 2e 00 0308 1101 1206 0000  00"
)
_C99: Final = 0x0C
_LINE_BASE, _LINE_RANGE, _FIRST_SPECIAL = -5, 14, 13
_LINE_PARAMETERS: Final = struct.pack(
    "<BBBbBB12B",
    1,
    1,
    1,
    _LINE_BASE,
    _LINE_RANGE,
    _FIRST_SPECIAL,
    0,
    1,
    1,
    1,
    1,
    0,
    0,
    0,
    1,
    0,
    0,
    1,
)
_ADD_ROW, _ADVANCE_ADDRESS, _ADVANCE_LINE, _SET_FILE = b"\1", b"\2", b"\3", b"\4"
_SET_ADDRESS, _END_SEQUENCE = b"\0\x09\2", b"\0\1\1"


def line_sections(functions: Sequence[Function], base: int, folder: str) -> list[elf.Section]:
    """DWARF 4, with a unit for each object. Relative file names start from `folder`."""
    units: dict[int, list[Function]] = {}
    for function in functions:
        if function.lines:
            units.setdefault(function.unit, []).append(function)
    info, lines = bytearray(), bytearray()
    for members in units.values():
        first, last = members[0], members[-1]
        size = last.place + last.size - first.place
        unit = struct.pack("<HIBBB", 4, 0, 8, 1, _C99) + _text(first.files[0]) + _text(folder)
        unit += struct.pack("<IQI", len(lines), base + first.place, size)
        unit += b"".join(
            b"\2" + _text(function.name) + struct.pack("<QI", base + function.place, function.size)
            for function in members
        )
        info += _sized(unit + b"\0")
        lines += _line_table(members, base)
    return [
        elf.Section(name, elf.SHT_PROGBITS, content, align=1)
        for name, content in (
            (".debug_info", info),
            (".debug_abbrev", _ABBREVIATIONS),
            (".debug_line", lines),
        )
    ]


def _line_table(functions: Sequence[Function], base: int) -> bytes:
    files: dict[str, int] = {}
    program = bytearray()
    for function in functions:
        program += _SET_ADDRESS + struct.pack("<Q", base + function.place)
        rows = function.lines
        at, file, line = 0, -1, 1
        # The prologue belongs to the first line.
        for offset, new_file, new_line in zip(
            [0, *rows[3::3]], rows[1::3], rows[2::3], strict=True
        ):
            if new_file != file:
                program += _SET_FILE + _unsigned(
                    files.setdefault(function.files[new_file], len(files) + 1)
                )
            special = _FIRST_SPECIAL + new_line - line - _LINE_BASE + _LINE_RANGE * (offset - at)
            if 0 <= new_line - line - _LINE_BASE < _LINE_RANGE and special < 256:
                program.append(special)
            else:
                program += _ADVANCE_ADDRESS + _unsigned(offset - at)
                program += _ADVANCE_LINE + _signed(new_line - line) + _ADD_ROW
            at, file, line = offset, new_file, new_line
        program += _ADVANCE_ADDRESS + _unsigned(function.size - at) + _END_SEQUENCE
    names = b"".join(_text(file) + bytes(3) for file in files)
    return _sized(b"\4\0" + _sized(_LINE_PARAMETERS + b"\0" + names + b"\0") + program)


def _sized(content: bytes) -> bytes:
    return struct.pack("<I", len(content)) + content


def _text(text: str) -> bytes:
    return encode(text) + b"\0"


@lru_cache(maxsize=1024)
def _unsigned(number: int) -> bytes:
    return _leb128(number, number.bit_length())


def _signed(number: int) -> bytes:
    return _leb128(number, number.bit_length() + 1)


def _leb128(number: int, bits: int) -> bytes:
    last = max(bits - 1, 0) // 7
    return bytes(number >> 7 * at & 0x7F | (0x80 if at < last else 0) for at in range(last + 1))
