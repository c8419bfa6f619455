"""The three kinds of object that fill a segment from end to end: Client, Fwd and Pad.

`lower.layout` defines a Client. When one is copied its header becomes a Fwd, which names the copy.
A Pad fills space that holds nothing, and starts with its own size. The low two bits of an object's
first word tell them apart, and tell a header from a hybrid's length.
"""

from __future__ import annotations

from typing import Final

from ferrule.lower import layout
from ferrule.lower.layout import HEADER, LENGTH, LENGTH_SHIFT, LENGTH_TAG
from ferrule.runtime.system import (
    Record,
    inline,
    load_word,
    native,
    offset_of,
    shift_right,
    store_word,
)

TAG: Final = 3
FWD: Final = 2
PAD: Final = 3
# In a Client's header.
HASHED: Final = 4  # its identity hash has been asked for, and comes from its address
HASH_STORED: Final = 8  # it has moved since, so the hash is in one more word at its end
STATE: Final = 15
# In a Fwd.
GREW: Final = 4  # the copy has that word, and the original did not


class Descriptor(Record):
    size: int
    element_size: int
    itself: int
    flags: int
    bitmap: int
    fixed_runs: int
    element_runs: int
    runs: int


class Run(Record):
    """Slots of one kind, evenly spaced."""

    kind: int
    offset: int
    count: int
    stride: int


assert (offset_of(Descriptor, "runs"), Run.SIZE) == (layout.RUNS, layout.RUN_SIZE)


@inline
def descriptor_of(ref: int) -> Descriptor:
    return Descriptor(load_word(ref + HEADER) & layout.DESCRIPTOR_MASK)


@inline
def length_of(hybrid: int) -> int:
    return load_word(hybrid + LENGTH) >> LENGTH_SHIFT


@inline
def prefix_size(descriptor: Descriptor) -> int:
    return -LENGTH if descriptor.element_size else -HEADER


@inline
def payload_size(descriptor: Descriptor, length: int) -> int:
    return max(8, (descriptor.size + length * descriptor.element_size + 7) & -8)


@inline
def extent(ref: int) -> tuple[int, int]:
    """Where a Client starts and ends."""
    descriptor = descriptor_of(ref)
    end = ref + (load_word(ref + HEADER) & HASH_STORED)
    if descriptor.element_size:
        return ref + LENGTH, end + payload_size(descriptor, length_of(ref))
    return ref + HEADER, end + descriptor.size


@inline
def step(at: int) -> tuple[int, int]:
    """For the object that starts at `at`: its ref, or 0 unless it is a Client, and its end."""
    word = load_word(at)
    if word & TAG == PAD:
        return 0, at + word - PAD
    ref = at - (LENGTH if word & TAG == LENGTH_TAG else HEADER)
    if load_word(ref + HEADER) & TAG == FWD:
        return 0, _end_of_fwd(ref)
    return ref, extent(ref)[1]


@native
def _end_of_fwd(ref: int) -> int:
    header = load_word(ref + HEADER)
    copy = header & -8
    return ref + extent(copy)[1] - copy - (8 if header & GREW else 0)


@inline
def pad(start: int, end: int) -> None:
    store_word(start, end - start + PAD)


@inline
def untagged(word: int) -> int:
    """The ref that a tagref64 holds, or 0."""
    kind = shift_right(word, layout.TAGREF_KIND_SHIFT)
    is_ref = kind == layout.TAGREF_REF >> layout.TAGREF_KIND_SHIFT
    return word & layout.TAGREF_ADDRESS if is_ref else 0
