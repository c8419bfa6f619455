"""An image: a linked program, ready to be mapped at any suitably aligned address.

From its first byte it holds four runs of pages: tables, text, constants and data. Constants begin
with the words through which code reaches foreign and weak symbols, and become read-only once
relocated.
"""

from __future__ import annotations

import zlib
from array import array
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Final, NamedTuple

from ferrule.link.container import Format, pack_texts, unpack_texts

if TYPE_CHECKING:
    from ferrule.link.dwarf import Function

PAGE: Final = 4096
SPARE: Final = 512  # unused bytes at the end of the constants, where an executable has .dynamic
_FORMAT: Final = Format("image", 1)


class Segment(NamedTuple):
    """`content` at `start`, then zeros up to the page boundary `end`."""

    start: int
    end: int
    content: bytes | bytearray | memoryview


class Image(NamedTuple):
    tables: Segment
    text: Segment
    constants: Segment
    data: Segment
    align: int
    # The word at each of `slots` takes the image's address plus the matching one of `values`.
    slots: array[int]
    values: array[int]
    imports: list[str]  # the foreign symbols whose addresses are the first words of `constants`
    symbols: dict[str, int]  # the place of each root
    functions: Callable[[], list[Function]]  # for debuggers, and so seldom asked for

    @property
    def segments(self) -> tuple[Segment, ...]:
        return self.tables, self.text, self.constants, self.data

    @property
    def size(self) -> int:
        return self.data.end

    def to_bytes(self) -> bytes:
        import json

        return _FORMAT.pack(
            [
                array("q", [self.align, *(segment.end for segment in self.segments)]).tobytes(),
                *(bytes(segment.content) for segment in self.segments),
                self.slots.tobytes(),
                self.values.tobytes(),
                pack_texts(self.imports),
                pack_texts(list(self.symbols)),
                array("q", self.symbols.values()).tobytes(),
                zlib.compress(json.dumps(self.functions()).encode(), 1),
            ]
        )

    @staticmethod
    def from_bytes(data: bytes | memoryview, name: str = "") -> Image:
        numbers, *contents, slots, values, imports, names, places, functions = _FORMAT.unpack(
            data, name
        )
        align, *ends = numbers.cast("q")
        tables, text, constants, variables = map(Segment, [0, *ends], ends, contents)
        return Image(
            tables,
            text,
            constants,
            variables,
            align,
            array("q", bytes(slots)),
            array("q", bytes(values)),
            unpack_texts(imports),
            dict(zip(unpack_texts(names), places.cast("q"), strict=True)),
            partial(_stored_functions, functions),
        )


def _stored_functions(data: memoryview) -> list[Function]:
    import json

    from ferrule.link.dwarf import Function

    return [Function(*fields) for fields in json.loads(zlib.decompress(data))]
