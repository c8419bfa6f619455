"""The envelope of every stored format: a signature, a version, a checksum and some sections."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Sequence
from typing import Final, NamedTuple

from ferrule.errors import LinkError

# signature, version, size of the rest, its CRC-32
_HEAD: Final = struct.Struct("<16sIQI")


class Format(NamedTuple):
    noun: str
    version: int

    @property
    def signature(self) -> bytes:
        return f"FERRULE {self.noun}".encode().ljust(16, b"\0")

    def pack(self, sections: Sequence[bytes | bytearray | memoryview]) -> bytes:
        rest = b"".join(
            part for section in sections for part in (len(section).to_bytes(8, "little"), section)
        )
        return _HEAD.pack(self.signature, self.version, len(rest), zlib.crc32(rest)) + rest

    def unpack(self, data: bytes | memoryview, name: str) -> list[memoryview]:
        """The sections of `data`, which errors call `name`.

        A view is a section of another envelope, whose checksum has covered it.
        """
        if len(data) < _HEAD.size or data[:16] != self.signature:
            raise LinkError(f"{name}: not a Ferrule {self.noun}")
        _, version, size, checksum = _HEAD.unpack_from(data)
        if version != self.version:
            raise LinkError(f"{name}: built by an incompatible version of Ferrule; rebuild it")
        rest = memoryview(data)[_HEAD.size :]
        if len(rest) != size or (isinstance(data, bytes) and zlib.crc32(rest) != checksum):
            raise LinkError(f"{name}: the {self.noun} is damaged; rebuild it")
        sections = []
        while rest:
            end = 8 + int.from_bytes(rest[:8], "little")
            sections.append(rest[8:end])
            rest = rest[end:]
        return sections


def split(data: bytes) -> list[bytes]:
    """Envelopes that were written one after another."""
    found = []
    start = 0
    while len(data) - start >= _HEAD.size:
        end = start + _HEAD.size + _HEAD.unpack_from(data, start)[2]
        found.append(data[start:end])
        start = end
    return [*found, data[start:]] if start < len(data) else found


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def decode(data: bytes | memoryview) -> str:
    return str(data, errors="surrogateescape")


def pack_texts(texts: Sequence[str]) -> bytes:
    return encode("\0".join([*texts, ""]))


def unpack_texts(data: bytes | memoryview) -> list[str]:
    return decode(data).split("\0")[:-1]
