"""Views of the tables that `link.tables` lays out, and the list of loaded images."""

from __future__ import annotations

from ferrule import abi
from ferrule.runtime.system import (
    Array,
    Int32,
    Pointer,
    Record,
    atomic_store,
    indirect,
    inline,
    load,
    native,
    static,
    store,
    store_shadow,
)


class Image(Record):
    size: Int32
    state: Int32
    symbols: Int32
    function_count: Int32
    symbol_count: Int32
    exposed: Int32
    constants: Int32
    data: Int32
    pointers: Int32
    pointer_count: Int32
    shapes: Int32
    shape_count: Int32
    constructors: Int32
    constructor_count: Int32
    destructors: Int32
    destructor_count: Int32
    main: Int32

    @property
    @inline
    def earlier(self) -> Image:
        return load(Image, self + self.state)

    @property
    @inline
    def is_doubted(self) -> int:
        """Whether a collection has yet to find that anything reaches it."""
        return load(int, self + self.state + 8)

    @inline
    def set_doubted(self, is_doubted: int) -> None:
        store(int, self + self.state + 8, is_doubted)

    @inline
    def symbol(self, index: int) -> SymbolRow:
        return SymbolRow(self + self.symbols + index * SymbolRow.SIZE)

    @inline
    def place(self, table: int, index: int) -> int:
        """The address that one entry of a table of places stands for."""
        return self + Array[Int32](self + table)[index]


class SymbolRow(Record):
    start: Int32
    size: Int32
    notes: Int32


class PointerRow(Record):
    slot: Int32
    lower: Int32


class Notes(Record):
    name: Int32
    location: Int32
    saved: Int32
    sites: Int32
    site_count: Int32
    objects: Int32
    object_count: Int32


class SiteRow(Record):
    offset: Int32
    depth: Int32
    location: Int32
    landing: Int32


class ObjectRow(Record):
    depth: Int32
    name: Int32
    location: Int32


class LocationRow(Record):
    file: Int32
    line: Int32
    column: Int32
    function: Int32
    caller: Int32


class _Loaded(Record):
    latest: Image
    destructors_run: int


_loaded = static(_Loaded)


@inline
def latest_image() -> Image:
    return _loaded.latest


@native
def register(image: Image) -> None:
    """Make `image` known, and give the pointers in its globals their capabilities."""
    for index in range(image.pointer_count):
        row = PointerRow(image + image.pointers + index * PointerRow.SIZE)
        store_shadow(image + row.slot, image + row.lower)
    store(Image, image + image.state, _loaded.latest)
    atomic_store(_loaded, image)


@native
def forget_doubted() -> None:
    """With the world stopped. The rest stay in order, so the latest lists every shape in use."""
    link: int = _loaded
    while image := load(Image, link):
        if image.is_doubted:
            store(Image, link, image.earlier)
        else:
            link = image + image.state


@native
def run_destructors() -> None:
    """Run the first image's, each at most once even if one of them exits."""
    image = _loaded.latest
    while image.earlier:
        image = image.earlier
    while _loaded.destructors_run < image.destructor_count:
        function = image.place(image.destructors, _loaded.destructors_run)
        _loaded.destructors_run += 1
        indirect(None)(Pointer(function, function))


@native
def image_at(address: int) -> Image:
    image = _loaded.latest
    while image and not image <= address < image + image.size:
        image = image.earlier
    return image


@native
def find_symbol(address: int) -> tuple[Image, int]:
    """The image and the index of the function or global that holds or ends at `address`, or 0."""
    image = image_at(address)
    if not image:
        return image, 0
    place = address - image
    low, high = 0, image.symbol_count
    while high - low > 1:
        middle = (low + high) >> 1
        if image.symbol(middle).start <= place:
            low = middle
        else:
            high = middle
    row = image.symbol(low)
    return (image, low) if high and row.start <= place <= row.start + row.size else (Image(0), 0)


@native
def symbol_at(address: int) -> tuple[int, Notes]:
    """The start and the notes of what `find_symbol` finds, or zeros."""
    image, index = find_symbol(address)
    if not image:
        return 0, Notes(0)
    return image + image.symbol(index).start, Notes(image + image.symbol(index).notes)


@inline
def is_signature(write_upper: int) -> bool:
    return abi.FIRST_SIGNATURE <= write_upper <= abi.LAST_SIGNATURE


@inline
def shape_text(signature: int) -> int:
    """What `ir.entries.shape_of` gave for the signature with this number."""
    image = _loaded.latest
    return image.place(image.shapes, signature - abi.FIRST_SIGNATURE)
