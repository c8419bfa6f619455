"""A VM's code: the images that it links, and the freeing of those that nothing reaches.

An image that defines a name lasts as long as its VM. A *nameless* one holds a single bundle: an
evaluation, a new version of some functions, or a HAIL script. Whatever else that needs is linked
first, into an image that lasts. A later image can share a nameless one's type descriptors and
function records, and then needs it. `runtime.mu.unloading` finds every other way to reach one.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Final, NamedTuple

from ferrule import abi
from ferrule.link.linker import Linked, Linker
from ferrule.link.objects import Entry, Object
from ferrule.vm.instance import Instance

_FEWEST_BETWEEN_SEARCHES: Final = 64
# A search reads the whole heap, so a larger heap waits for more images. Each takes four mappings.
_HEAP_FOR_EACH_IMAGE: Final = 1 << 16
_MOST_FOR_THE_HEAP: Final = 2048
_ROW_WORDS: Final = 6  # of a `runtime.mu.unloading.Row`
_IS_REACHED: Final = 4
_SEARCH: Final = "collect_code"


class _Nameless(NamedTuple):
    size: int
    entries: Collection[Entry]
    needs: Collection[int]  # other nameless images
    on_free: Callable[[], None]


@contextmanager
def undone_on_error(on_free: Callable[[], None]) -> Iterator[None]:
    """A bundle that never gets an image is freed at once."""
    try:
        yield
    except BaseException:
        on_free()
        raise


class Code:
    """Its user lets one thread at a time call it."""

    def __init__(self, instance: Instance, linker: Linker) -> None:
        self.unlinked: list[Object] = []
        self._instance = instance
        self._linker = linker
        self._nameless: dict[int, _Nameless] = {}  # by address
        self._homes: dict[Entry, int] = {}  # the address of the nameless image that holds each
        self._search_at = _FEWEST_BETWEEN_SEARCHES

    def link(self, roots: Sequence[str], kept: Iterable[Entry] = ()) -> None:
        """Make a lasting image of what `roots` and `kept` reach, and run its constructors."""
        linked, address = self._load(self.unlinked, roots, kept)
        self.unlinked = []
        self._keep(self._needs(linked))
        self._construct(linked, address)
        self._instance.symbols.update(
            (name, address + place) for name, place in linked.image.symbols.items()
        )

    def link_nameless(
        self,
        owner: Object,
        roots: Sequence[str] = (),
        *,
        own_names: Collection[str] = (),
        lasts: bool = False,
        on_free: Callable[[], None] = lambda: None,
    ) -> tuple[list[int], bytes]:
        """Gives the addresses of `roots`, and a key that keeps the image while it is held."""
        with undone_on_error(on_free):
            if len(self._nameless) >= self._search_at:
                self.collect()
            if self.unlinked:
                self.link([])
            if lacking := self._linker.lacking(owner, roots):
                self.link([], lacking)
            linked, address = self._load([owner], roots)
        self._linker.hide(owner, own_names)
        key = address.to_bytes(8, "little")
        self._instance.roots.hold(address + 1, key)
        needs = self._needs(linked)
        self._nameless[address] = _Nameless(linked.image.size, linked.places, needs, on_free)
        self._homes.update(dict.fromkeys(linked.places, address))
        if lasts:
            self._keep([address])
        self._construct(linked, address)
        return [address + linked.image.symbols[name] for name in roots], key

    def _load(
        self, program: Sequence[Object], roots: Sequence[str], kept: Iterable[Entry] = ()
    ) -> tuple[Linked, int]:
        region, addresses = self._instance.region, []

        def reserve(size: int, align: int) -> int:
            addresses.append(region.reserve(size, align))
            return addresses[0] - region.start

        linker = self._linker.copy()
        linked = linker.link(program, roots, reserve=reserve, kept=kept)
        region.load(linked.image, addresses[0])
        self._linker = linker
        self._instance.ask("add_image", addresses[0])
        return linked, addresses[0]

    def _construct(self, linked: Linked, address: int) -> None:
        if linked.has_constructors:
            self._instance.ask("run_constructors", address)

    def _needs(self, linked: Linked) -> set[int]:
        return {self._homes[entry] for entry in linked.borrowed if entry in self._homes}

    def _keep(self, addresses: Iterable[int]) -> None:
        """These images last from now on, and so do those that they need."""
        pending = list(addresses)
        for address in pending:
            if address in self._nameless:
                pending += self._forget(address).needs

    def _forget(self, address: int) -> _Nameless:
        image = self._nameless.pop(address)
        for entry in image.entries:
            del self._homes[entry]
        return image

    def collect(self) -> None:
        """Free each nameless image that nothing reaches."""
        instance = self._instance
        if self._nameless and abi.RUNTIME_PREFIX + _SEARCH not in instance.symbols:
            self.link([abi.RUNTIME_PREFIX + _SEARCH])
        addresses = sorted(self._nameless)
        if not addresses:
            return
        needs = array("q", [n + 1 for address in addresses for n in self._nameless[address].needs])
        rows, at = array("q"), needs.buffer_info()[0]
        for address in addresses:
            image = self._nameless[address]
            rows.extend((address, address + image.size, at, at := at + 8 * len(image.needs), 0, 0))
        instance.roots.sweep()
        live = instance.ask(_SEARCH, rows.buffer_info()[0], len(addresses))
        reached = zip(addresses, rows[_IS_REACHED::_ROW_WORDS], strict=True)
        dead = {address: self._forget(address) for address, is_alive in reached if not is_alive}
        self._linker.forget({entry for image in dead.values() for entry in image.entries})
        for address, image in dead.items():
            instance.region.release(address, image.size)
        for_the_heap = min(live // _HEAP_FOR_EACH_IMAGE, _MOST_FOR_THE_HEAP)
        survivors = len(self._nameless)
        self._search_at = survivors + min(survivors, _MOST_FOR_THE_HEAP) + for_the_heap
        self._search_at += _FEWEST_BETWEEN_SEARCHES
        for image in dead.values():
            image.on_free()
