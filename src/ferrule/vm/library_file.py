"""A compiled library: one image with the runtime that it needs, and the C types of what it exports.

It depends on nothing of the Ferrule that loads it but `runtime.host.protocol`, so a library goes on
working whatever later releases do to the compiler and the runtime. docs/python.md has the format.
"""

from __future__ import annotations

import json
from functools import cached_property
from typing import Any, Final

from ferrule.link import tables
from ferrule.link.container import Format
from ferrule.link.image import Image
from ferrule.vm.c_types import Types

_FORMAT: Final = Format("library", 1)


class LibraryFile:
    def __init__(self, data: bytes, name: str) -> None:
        self.data = data
        self.name = name
        image, interface = _FORMAT.unpack(data, name)
        self.image = Image.from_bytes(image, name)
        self.interface: dict[str, Any] = json.loads(bytes(interface))
        self.types = Types(self.interface["types"], self.interface["type_names"])

    @staticmethod
    def pack(image: Image, interface: dict[str, Any]) -> bytes:
        text = json.dumps(interface, separators=(",", ":"), sort_keys=True)
        return _FORMAT.pack([image.to_bytes(), text.encode()])

    def __reduce__(self) -> tuple[type[LibraryFile], tuple[bytes, str]]:
        return LibraryFile, (self.data, self.name)

    @cached_property
    def shapes(self) -> list[str]:
        """By signature number, less abi.FIRST_SIGNATURE."""
        memory = memoryview(self.image.tables.content)
        words = memory.cast("i")
        header = tables.Header(*words[: len(tables.Header._fields)])
        starts = words[header.shapes // 4 :][: header.shape_count].tolist()
        ends = [*starts[1:], header.symbols]
        return [str(memory[a:b], "ascii").rstrip("\0") for a, b in zip(starts, ends, strict=True)]
