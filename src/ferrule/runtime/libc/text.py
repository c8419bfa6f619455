"""C's strings, narrow and wide.

A string is never trusted to end: each search stops at the end of its object, and faults if it had
to go on. Nor is it trusted to stay as it was measured, so a copy gets a terminator of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from errno import ENOMEM
from typing import Any, Final, NoReturn

from ferrule.runtime.faults import stop
from ferrule.runtime.libc import host
from ferrule.runtime.libc.errors import set_errno
from ferrule.runtime.libc.memory import (
    SPARE,
    copy_of,
    new_freeable,
    new_object,
    product,
    smaller,
)
from ferrule.runtime.system import (
    NULL,
    Int32,
    Pointer,
    UInt8,
    below,
    cold,
    foreign,
    inline,
    keep,
    load,
    native,
    scratch,
    store,
    unlikely,
)

UNLIMITED: Final = -1
# A search looks for the terminator this far ahead at first, and twice as far each time after.
# Measuring the whole string first would make a loop of searches quadratic.
FIRST_WINDOW: Final = 256


@cold
def overrun(string: Pointer, size: int) -> NoReturn:
    """Report that `size` bytes were needed, which is more than there are."""
    string.check(size)
    stop("out-of-bounds")


@dataclass(frozen=True)
class Alphabet:
    """The strings of one kind of character. Lengths and limits count characters."""

    character: Any
    unit: int
    measure: Callable[..., int]  # strnlen
    order: Callable[..., int]  # strncmp
    order_ignoring_case: Callable[..., int]
    scan: Callable[..., int]  # memchr

    @inline
    def at(self, address: int, index: int) -> int:
        """Unchecked."""
        character: int = load(self.character, address + index * self.unit)
        return character

    @inline
    def put(self, address: int, index: int, character: int) -> None:
        store(self.character, address + index * self.unit, character)

    @inline
    def room(self, string: Pointer) -> int:
        # glibc's vector loops count on the alignment to stay within a page.
        if self.unit > 1 and unlikely(string.address % self.unit != 0):
            stop("misaligned", "a wide string")
        return string.room() // self.unit

    @inline
    def overrun(self, string: Pointer, room: int) -> NoReturn:
        overrun(string, (room + 1) * self.unit)

    @inline
    def length(self, string: Pointer) -> int:
        room = self.room(string)
        length = self.measure(string.address, room)
        if length >= room:
            self.overrun(string, room)
        return length

    @inline
    def length_within(self, string: Pointer, limit: int) -> int:
        """strnlen: an array of `limit` characters needs no terminator."""
        room = self.room(string)
        length = self.measure(string.address, smaller(room, limit))
        if length >= room and below(room, limit):
            self.overrun(string, room)
        return length

    @inline
    def write(self, destination: int, source: int, length: int) -> int:
        """Copy and terminate, unchecked."""
        host.memmove(destination, source, length * self.unit)
        self.put(destination, length, 0)
        return destination

    @inline
    def place(self, destination: Pointer, source: int, length: int) -> Pointer:
        """Copy and terminate. Gives where the terminator is."""
        self.write(destination.check((length + 1) * self.unit, True), source, length)
        return destination + length * self.unit

    @inline
    def stash(self, string: Pointer, length: int, spare: int) -> int:
        """A private copy of `length` checked characters, in SPARE bytes at `spare` if it fits."""
        size = (length + 1) * self.unit
        copy = new_object(size).address if size > SPARE else spare
        self.write(copy, string.address, length)
        keep(string)
        return copy

    @inline
    def duplicate(self, source: int, length: int) -> Pointer:
        """A copy that C must free."""
        copy = new_freeable((length + 1) * self.unit)
        if copy:
            self.write(copy.address, source, length)
        else:
            set_errno(ENOMEM)
        return copy

    @inline
    def compare(self, left: Pointer, right: Pointer, limit: int, order: Callable[..., int]) -> int:
        left_room, right_room = self.room(left), self.room(right)
        room = min(left_room, right_room)
        difference = order(left.address, right.address, smaller(room, limit))
        # They may be equal only for lack of room, unless a terminator came first.
        if difference == 0 and below(room, limit):  # noqa: SIM102
            if not room or (self.at(left.address, room - 1) and self._fills(left, room)):
                self.overrun(left if left_room == room else right, room)
        return difference

    @inline
    def _fills(self, string: Pointer, room: int) -> bool:
        return self.measure(string.address, room) >= room

    @inline
    def pad(self, destination: Pointer, source: Pointer, count: int) -> Pointer:
        """stpncpy."""
        length = self.length_within(source, count)
        address = destination.check(product(count, self.unit), True)
        host.memmove(address, source.address, length * self.unit)
        host.memset(address + length * self.unit, 0, (count - length) * self.unit)
        return destination + length * self.unit

    @inline
    def append(self, destination: Pointer, source: Pointer, limit: int) -> Pointer:
        end = destination + self.length(destination) * self.unit
        self.place(end, source.address, self.length_within(source, limit))
        return destination

    @inline
    def find_within(self, array: Pointer, wanted: int, count: int) -> Pointer:
        """memchr, whose `count` may be too large if the character comes soon enough."""
        room = self.room(array)
        found = self.scan(array.address, wanted, smaller(room, count))
        if found:
            return array.at(found)
        if below(room, count):
            self.overrun(array, room)
        return NULL

    @inline
    def find_or_end(self, string: Pointer, wanted: int) -> Pointer:
        """strchrnul."""
        address, room, window = string.address, self.room(string), FIRST_WINDOW
        while room:
            window = min(window, room)
            length = self.measure(address, window)
            found = self.scan(address, wanted, length)
            if found:
                return string.at(found)
            address += length * self.unit
            if length < window:
                return string.at(address)
            room -= window
            window *= 2
        self.overrun(string, self.room(string))

    @inline
    def find_by_comparing(
        self, string: Pointer, wanted: Pointer, order: Callable[..., int]
    ) -> Pointer:
        """strstr, by trying each place in turn."""
        length = self.length(wanted)
        while self.compare(string, wanted, length, order):
            if not string.load(self.character):
                return NULL
            string += self.unit
        return string

    @inline
    def split(
        self, string: Pointer, rest: Pointer, span: Callable[..., int], set_: Pointer
    ) -> Pointer:
        """strtok_r, given a function that measures runs of characters in or not in a set."""
        if not string:
            string = rest.load(Pointer)
            if not string:
                return NULL
        string += span(string, set_, True) * self.unit
        end = string + span(string, set_, False) * self.unit
        is_empty = end == string
        if end.load(self.character):
            end.store(self.character, 0)
            end += self.unit
        rest.store(Pointer, end)
        return NULL if is_empty else string


def _alphabet(character: Any, unit: int, string: str, array: str) -> Alphabet:
    return Alphabet(
        character,
        unit,
        foreign(f"{string}nlen", int, int, int),
        foreign(f"{string}ncmp", Int32, int, int, int),
        foreign(f"{string}ncasecmp", Int32, int, int, int),
        foreign(f"{array}chr", int, int, Int32, int),
    )


NARROW: Final = _alphabet(UInt8, 1, "str", "mem")
WIDE: Final = _alphabet(Int32, 4, "wcs", "wmem")


@native
def string_length(string: Pointer) -> int:
    return NARROW.length(string)


@native
def _stash_narrow(string: Pointer, limit: int, spare: int) -> int:
    return NARROW.stash(string, NARROW.length_within(string, limit), spare)


@native
def _stash_wide(string: Pointer, limit: int, spare: int) -> int:
    return WIDE.stash(string, WIDE.length_within(string, limit), spare)


@inline
def private_string(string: Pointer, alphabet: Alphabet = NARROW, limit: int = UNLIMITED) -> int:
    """A copy that glibc can trust. `keep` it for as long as it is in use."""
    if alphabet is NARROW:
        return _stash_narrow(string, limit, scratch(SPARE))
    return _stash_wide(string, limit, scratch(SPARE))


@native
def private_strings(strings: Pointer) -> int:
    """A private copy of an array such as argv, with all that it points to."""
    count = 0
    while strings.load(Pointer, 8 * count):
        count += 1
    copies = new_object(8 * (count + 1))
    for index in range(count):
        string = strings.load(Pointer, 8 * index)
        length = string_length(string)
        copy = new_object(length + 1)
        NARROW.write(copy.address, string.address, length)
        copies.store(Pointer, copy, 8 * index)
    return copies.address


@native
def copy_of_text(address: int) -> Pointer:
    """A string of glibc's, or null, as an object for C."""
    return copy_of(address, host.strlen(address) + 1) if address else NULL


@native
def copy_of_texts(address: int) -> Pointer:
    """The same for an array of strings that ends with null."""
    if not address:
        return NULL
    count = 0
    while load(int, address + 8 * count):
        count += 1
    copies = new_object(8 * (count + 1))
    for index in range(count):
        copies.store(Pointer, copy_of_text(load(int, address + 8 * index)), 8 * index)
    return copies


@native
def adopt_text(address: int) -> Pointer:
    """Move a string, or null, from glibc's malloc to C's."""
    if not address:
        return NULL
    copy = NARROW.duplicate(address, host.strlen(address))
    host.free(address)
    return copy
