"""Writes one symbol's notes, in the layout of `tables`."""

from __future__ import annotations

from array import array

from ferrule.ir.values import Location
from ferrule.link import tables
from ferrule.link.container import encode
from ferrule.x64.code import MachineCode


def encode_notes(name: str, loc: Location | None, code: MachineCode | None = None) -> bytes:
    sites, frame_objects, saved = (code.sites, code.objects, code.saved) if code else ([], [], ())
    sites_at = 4 * len(tables.Notes._fields)
    objects_at = sites_at + 4 * len(tables.SiteRow._fields) * len(sites)
    heap = _Heap(objects_at + 4 * len(tables.ObjectRow._fields) * len(frame_objects))
    words = list(
        tables.Notes(
            name=heap.text(name),
            location=heap.location(loc),
            saved=sum(
                tables.SAVED_REGISTERS.index(register) + 1 << 4 * position
                for position, register in enumerate(saved)
            ),
            sites=sites_at,
            site_count=len(sites),
            objects=objects_at,
            object_count=len(frame_objects),
        )
    )
    for offset, depth, site_loc, landing, no_throw in sorted(sites, key=lambda site: site.offset):
        words += (offset, depth, heap.location(site_loc), tables.NO_THROW if no_throw else landing)
    for depth, local_name, local_loc in frame_objects:
        words += (depth, heap.text(local_name), heap.location(local_loc))
    return array("i", words).tobytes() + heap.words.tobytes()


class _Heap:
    """Texts and locations, each stored once, from `start` bytes into the notes."""

    def __init__(self, start: int) -> None:
        self.start = start
        self.words = array("i")
        self.texts: dict[str, int] = {}
        self.locations: dict[Location | None, int] = {None: 0}

    def text(self, text: str) -> int:
        found = self.texts.get(text)
        if found is None:
            found = self.texts[text] = self.start + 4 * len(self.words)
            data = encode(text)
            self.words.frombytes(data + bytes(4 - len(data) % 4))
        return found

    def location(self, loc: Location | None) -> int:
        found = self.locations.get(loc)
        unseen = []
        while found is None:
            assert loc is not None
            unseen.append(loc)
            loc = loc.caller
            found = self.locations.get(loc)
        for loc in reversed(unseen):
            row = (self.text(loc.file), loc.line, loc.column, self.text(loc.function), found)
            found = self.locations[loc] = self.start + 4 * len(self.words)
            self.words.extend(row)
        return found
