"""The tables through which the runtime knows an image: its code, its data and their sources.

The symbol `ferrule:image` is an image's first byte, where a `Header` stands. Every field below is
a little-endian int32, so nothing here needs relocating. A *place* is a distance from the image's
first byte, and 0 means none. Text is UTF-8 and ends with a zero byte.

Each function and global has *notes* that begin with a `Notes` record. Distances within notes are
from that record, so the linker copies them whole. Again 0 means none.
"""

from __future__ import annotations

from typing import Final, NamedTuple

IMAGE_SYMBOL: Final = "ferrule:image"
STATE_SIZE: Final = 64

# Callee-saved registers as `Notes.saved` numbers them, from 1.
SAVED_REGISTERS: Final = ("rbx", "rbp", "r12", "r13", "r14", "r15")


class Header(NamedTuple):
    size: int  # of the whole image
    state: int  # STATE_SIZE writable zero bytes, for the runtime's own use
    symbols: int  # a `SymbolRow` for each function and then each global, all in address order
    function_count: int
    symbol_count: int
    exposed: int  # a writable zero byte for each symbol
    # Globals need shadow memory. The read-only ones start at `constants` and point only into
    # images; the writable ones run from `data` to `size`, and are roots.
    constants: int
    data: int
    pointers: int  # `PointerRow`s, whose shadow is to be written before any code runs
    pointer_count: int
    shapes: int  # the place of each shape's text, by its number less abi.FIRST_SIGNATURE
    shape_count: int  # a later image in the same VM repeats and extends this list
    constructors: int  # places of functions, in the order to call them
    constructor_count: int
    destructors: int  # likewise
    destructor_count: int
    main: int  # the place of `main`; its header has its signature's number


class SymbolRow(NamedTuple):
    start: int  # a place: the symbol's `lower`
    size: int
    notes: int  # a place


class PointerRow(NamedTuple):
    """A pointer in a global's initial contents. Its address is in place already."""

    slot: int  # a place, perhaps unaligned
    lower: int  # a place, which is negative or past `size` if the target is in another image


class Notes(NamedTuple):
    name: int
    location: int  # of the definition
    saved: int  # four bits for each register pushed, the first lowest; 0 ends the list
    sites: int  # `SiteRow`s in order of offset
    site_count: int
    objects: int  # `ObjectRow`s
    object_count: int


class SiteRow(NamedTuple):
    """An `x64.code.Site`."""

    offset: int  # of the return address, from the function's entry
    depth: int
    location: int
    landing: int  # from the function's entry; 0 lets a throw pass, and NO_THROW makes it a fault


NO_THROW: Final = -1


class ObjectRow(NamedTuple):
    """An `x64.code.FrameObject`."""

    depth: int
    name: int
    location: int


class LocationRow(NamedTuple):
    file: int
    line: int
    column: int
    function: int
    caller: int  # the location into which `function` was inlined
