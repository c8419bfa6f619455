"""The linker that executables and in-process code share: objects in, an image out."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Final, NamedTuple

from ferrule import abi
from ferrule.errors import LinkError
from ferrule.link import dwarf, objects, tables
from ferrule.link.binding import Library, Recompile, Runtime, Selection
from ferrule.link.container import encode
from ferrule.link.image import PAGE, SPARE, Image, Segment
from ferrule.link.objects import FUNCTION, UNDEFINED, USES, Entry, Object

# Code reaches its data by signed 32-bit distances.
SIZE_LIMIT: Final = 2**31 - 2**20

_INT32: Final = struct.Struct("<i")
_FUNCTION_HEADER: Final = struct.Struct("<QQ")
_TRAP: Final = b"\xcc"


class Linked(NamedTuple):
    image: Image
    places: dict[Entry, int]  # of every definition in the image, in order
    roots: dict[str, Entry]  # the definition that each means
    borrowed: set[Entry]  # the definitions of earlier images that it uses
    has_constructors: bool


class Linker:
    """Links one image, or several that will live together and so may use the earlier ones."""

    def __init__(
        self, runtime: Runtime = lambda name: None, recompile: Recompile | None = None
    ) -> None:
        self._runtime = runtime
        self._recompile = recompile
        self._exports: dict[str, Entry] = {}
        self._addresses: dict[Entry, int] = {}
        self._shapes: dict[str, int] = {}

    def copy(self) -> Linker:
        """A linker that goes on from here by itself."""
        other = Linker(self._runtime, self._recompile)
        other._exports, other._shapes = self._exports, self._shapes  # never changed in place
        other._addresses = dict(self._addresses)
        return other

    def link(
        self,
        program: Sequence[Object],
        roots: Iterable[str],
        members: Sequence[Object] = (),
        reserve: Callable[[int, int], int] = lambda size, align: 0,
        libraries: Sequence[Library] = (),
        main: str = "main",
        kept: Iterable[Entry] = (),
    ) -> Linked:
        """Link what `roots`, `kept` and constructors reach, from `program` and archives' `members`.

        `reserve` places an image of that size and alignment, from any origin that all the images
        share. After an error the linker is as it was.
        """
        roots = list(roots)
        selection = Selection(self._exports, self._runtime, self._addresses)
        selection.add(program, roots, members, libraries)
        entries = {name: entry for name in roots if (entry := selection.root(name))}
        for entry in kept:
            selection.reach(entry)
        try:
            selection.finish()
        except LinkError:
            misled = selection.misled
            if not (misled and self._recompile and all(owner.source for owner in misled)):
                raise
            # Each loses its source, so none is compiled a third time.
            anew = {
                owner: self._recompile(owner, selection.defined_for(owner)).with_source(b"")
                for owner in misled
            }

            def swap(owners: Sequence[Object]) -> list[Object]:
                return [anew.get(owner, owner) for owner in owners]

            libraries = [each._replace(objects=swap(each.objects)) for each in libraries]
            return self.link(swap(program), roots, swap(members), reserve, libraries, main)
        layout = _Layout(selection, dict(self._shapes))
        base = reserve(layout.size, layout.align)
        own = dict(layout.places)
        used = set(entries.values()).union(*(each.values() for each in selection.targets.values()))
        borrowed = {entry for entry in used if entry in self._addresses}
        layout.places.update((entry, self._addresses[entry] - base) for entry in borrowed)
        image = layout.image(entries, main)
        self._exports, self._shapes = selection.exports, layout.shapes
        self._addresses.update((entry, base + place) for entry, place in own.items())
        return Linked(image, own, entries, borrowed, bool(selection.constructors))

    def lacking(self, owner: Object, roots: Sequence[str]) -> list[Entry]:
        """What a link of `owner` alone would take from other objects."""
        selection = Selection(self._exports, self._runtime, self._addresses)
        selection.add([owner], roots, (), ())
        for name in roots:
            selection.root(name)
        selection.finish()
        stubs = set(selection.stubs.values())
        return [each for each in selection.live if each.owner is not owner and each not in stubs]

    def hide(self, owner: Object, names: Collection[str]) -> None:
        """Offer later images only what is linked of `owner`, and does not stand for `names`."""

        def is_shared(name: str, entry: Entry) -> bool:
            # A cell or a function's record is named "ferrule:<role>:<name>".
            subject = name.split(":", 2)[-1] if name.startswith(abi.RUNTIME_PREFIX) else name
            return entry in self._addresses and subject not in names

        self._exports = {
            name: entry
            for name, entry in self._exports.items()
            if entry.owner is not owner or is_shared(name, entry)
        }

    def forget(self, entries: Collection[Entry]) -> None:
        """These definitions have been freed."""
        self._exports = {name: each for name, each in self._exports.items() if each not in entries}
        for entry in entries:
            del self._addresses[entry]


class _Layout:
    """Gives everything a place, and then writes it there."""

    def __init__(self, selection: Selection, shapes: dict[str, int]) -> None:
        self.selection = selection
        self.shapes = shapes
        self.places: dict[Entry, int] = {}
        self.slots = array("q")
        self.values = array("q")
        self.imports: dict[str, int] = {}
        self.indirect: dict[Entry | None, int] = {}  # symbols that code finds through a word
        self._collect_uses()

        # Source order keeps a file's functions together, whatever order they were reached in.
        files = {owner: rank for rank, owner in enumerate(selection.targets)}
        live = sorted(selection.live, key=lambda entry: (files[entry.owner], entry.index))
        self.functions = [entry for entry in live if entry.kind == FUNCTION]
        self.constants = [entry for entry in live if entry.kind == objects.CONSTANT]
        variables = [entry for entry in live if entry.kind == objects.VARIABLE]
        self.variables = [entry for entry in variables if entry.body.content]
        zeroed = [entry for entry in variables if not entry.body.content]
        self.globals = self.constants + self.variables + zeroed
        for entry in self.functions:
            if entry.shape is not None:
                self._signature(entry.shape)

        self.align = max([PAGE, *(entry.align for entry in self.globals)])
        self.text_start = _round_up(self._tables_size(), PAGE)
        self.constants_start = _round_up(self._place(self.functions, self.text_start), PAGE)
        words = len(self.imports) + len(self.indirect)
        self.constants_end = self._place(self.constants, self.constants_start + 8 * words)
        self.data_start = _round_up(self.constants_end + SPARE, PAGE)
        self.data_end = self._place(self.variables, self.data_start + 8)  # ELF dislikes it empty
        self.state = _round_up(self._place(zeroed, self.data_end) + 1, 64)
        self.size = _round_up(self.state + tables.STATE_SIZE + len(live), PAGE)
        if self.size > SIZE_LIMIT:
            largest = max(live, key=lambda entry: entry.size)
            raise LinkError(
                f"the program's code and globals exceed 2 GiB; '{largest.name}' alone takes "
                f"{largest.size} bytes"
            )

    def _collect_uses(self) -> None:
        for targets in self.selection.targets.values():
            for use, target in targets.items():
                if use % USES == objects.SLOT:
                    self.indirect.setdefault(target, len(self.indirect))
                elif target is None:
                    continue
                elif use % USES == objects.GOT:
                    self.imports.setdefault(target.name, len(self.imports))
                elif use % USES == objects.SIGNATURE:
                    self._signature(target.name)

    def _signature(self, shape: str) -> int:
        number = self.shapes.setdefault(shape, abi.FIRST_SIGNATURE + len(self.shapes))
        if number > abi.LAST_SIGNATURE:
            raise LinkError("the program has too many different signatures")
        return number

    def _tables_size(self) -> int:
        """At least what `_tables` will write."""
        symbols = self.functions + self.globals
        words = (
            len(tables.Header._fields)
            + len(tables.SymbolRow._fields) * len(symbols)
            + len(tables.PointerRow._fields) * sum(len(entry.body.uses) for entry in self.globals)
            + len(self.selection.constructors)
            + len(self.selection.destructors)
        )
        notes = sum(len(entry.body.notes) for entry in symbols)
        return 4 * words + notes + sum(len(shape) + 8 for shape in self.shapes)

    def _place(self, entries: list[Entry], end: int) -> int:
        for entry in entries:
            self.places[entry] = _round_up(end + abi.HEADER_SIZE, max(entry.align, 16))
            end = self.places[entry] + entry.size
        return end

    def image(self, roots: dict[str, Entry], main: str) -> Image:
        for target, index in self.indirect.items():
            if target is not None:
                slot = self.constants_start + 8 * (len(self.imports) + index)
                self._rebase(slot, self.places[target])
        constants = self._contents(self.constants, self.constants_start, self.constants_end)
        data = self._contents(self.variables, self.data_start, self.data_end)
        pointers = self._headers_and_pointers(constants)
        return Image(
            Segment(0, self.text_start, self._tables(pointers, roots.get(main))),
            Segment(self.text_start, self.constants_start, self._text()),
            Segment(self.constants_start, self.data_start, constants),
            Segment(self.data_start, self.size, data),
            self.align,
            self.slots,
            self.values,
            list(self.imports),
            {name: self.places[entry] for name, entry in roots.items()},
            partial(dwarf.describe, {entry: self.places[entry] for entry in self.functions}),
        )

    def _rebase(self, slot: int, value: int) -> None:
        self.slots.append(slot)
        self.values.append((value + 2**63) % 2**64 - 2**63)

    def _contents(self, entries: list[Entry], start: int, end: int) -> bytearray:
        memory = bytearray(end - start)
        for entry in entries:
            content, at = entry.body.content, self.places[entry] - start
            memory[at : at + len(content)] = content
        return memory

    def _headers_and_pointers(self, constants: bytearray) -> list[int]:
        """Relocate every global, and give the fields of the `PointerRow`s."""
        rows: list[int] = []
        for entry in self.globals:
            lower = self.places[entry]
            self._rebase(lower + abi.READ_UPPER, lower + entry.size)
            if entry.kind == objects.CONSTANT:
                at = lower + abi.WRITE_UPPER - self.constants_start
                _INT32.pack_into(constants, at, abi.NO_ACCESS)
            else:
                self._rebase(lower + abi.WRITE_UPPER, lower + entry.size)
            body, targets = entry.body, self.selection.targets[entry.owner]
            for offset, use, addend in zip(body.offsets, body.uses, body.addends, strict=True):
                target = targets[use]
                if target is not None:
                    self._rebase(lower + offset, self._place_of(target) + addend)
                    rows += (lower + offset, self._place_of(target))
        return rows

    def _place_of(self, target: Entry) -> int:
        return 0 if target.kind == UNDEFINED else self.places[target]  # the image's own symbol

    def _use_value(self, use: int, target: Entry | None) -> int:
        if use % USES == objects.SLOT:
            return self.constants_start + 8 * (len(self.imports) + self.indirect[target])
        if target is None:
            return 0  # a stored null pointer, which no code uses
        if use % USES == objects.GOT:
            return self.constants_start + 8 * self.imports[target.name]
        if use % USES == objects.SIGNATURE:
            return self.shapes[target.name]
        return self._place_of(target)

    def _text(self) -> bytearray:
        start = self.text_start
        last = self.functions[-1] if self.functions else None
        text = bytearray(_TRAP * (self.places[last] + last.size - start if last else 0))
        resolved = {
            owner: {use: self._use_value(use, target) for use, target in targets.items()}
            for owner, targets in self.selection.targets.items()
        }
        write = _INT32.pack_into
        for entry in self.functions:
            body, values, place = entry.body, resolved[entry.owner], self.places[entry]
            at = place - start
            number = abi.NO_ACCESS if entry.shape is None else self.shapes[entry.shape]
            _FUNCTION_HEADER.pack_into(text, at - abi.HEADER_SIZE, abi.NO_ACCESS, number)
            text[at : at + entry.size] = body.content
            try:
                for offset, use, addend in zip(body.offsets, body.uses, body.addends, strict=True):
                    if use % USES == objects.SIGNATURE:
                        write(text, at + offset, values[use])
                    else:
                        write(text, at + offset, values[use] + addend - place - offset)
            except struct.error:
                raise LinkError(f"'{entry.name}' names an address too far from its code") from None
        return text

    def _tables(self, pointers: list[int], main: Entry | None) -> bytearray:
        memory = bytearray(4 * len(tables.Header._fields))

        def add(data: bytes | memoryview) -> int:
            memory.extend(data)
            return len(memory) - len(data)

        def add_words(words: Iterable[int]) -> int:
            return add(array("i", words).tobytes())

        rows: list[int] = []
        for entry in self.functions + self.globals:
            rows += (self.places[entry], entry.size, add(entry.body.notes))
        shapes = [add(encode(shape) + bytes(4 - len(shape) % 4)) for shape in self.shapes]
        constructors = sorted(self.selection.constructors, key=lambda call: call[0])
        destructors = sorted(self.selection.destructors, key=lambda call: call[0])[::-1]
        header = tables.Header(
            size=self.size,
            state=self.state,
            symbols=add_words(rows),
            function_count=len(self.functions),
            symbol_count=len(self.functions) + len(self.globals),
            exposed=self.state + tables.STATE_SIZE,
            constants=self.constants_start,
            data=self.data_start,
            pointers=add_words(pointers),
            pointer_count=len(pointers) // len(tables.PointerRow._fields),
            shapes=add_words(shapes),
            shape_count=len(shapes),
            constructors=add_words(self.places[entry] for _, entry in constructors),
            constructor_count=len(constructors),
            destructors=add_words(self.places[entry] for _, entry in destructors),
            destructor_count=len(destructors),
            main=self.places[main] if main else 0,
        )
        memory[: 4 * len(header)] = array("i", header).tobytes()
        return memory


def _round_up(size: int, align: int) -> int:
    return -(-size // align) * align
