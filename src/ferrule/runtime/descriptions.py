"""Tells a report what the object behind a capability is, and where it came from."""

from __future__ import annotations

from ferrule import abi
from ferrule.runtime.frames import site_at, slot_above
from ferrule.runtime.gc.spans import (
    ENDED_LOCAL,
    allocated_at,
    freed_at,
    is_dead,
    is_heap,
    size_before_free,
)
from ferrule.runtime.images import Notes, ObjectRow, is_signature, symbol_at
from ferrule.runtime.reports import say, say_event, say_place
from ferrule.runtime.system import UInt8, inline, load, load_word, native, return_slot, text
from ferrule.runtime.threads import current
from ferrule.runtime.world import LOCALS_COUNT


@inline
def is_ended(lower: int) -> bool:
    return load_word(lower + abi.WRITE_UPPER) == ENDED_LOCAL


@inline
def is_freed(lower: int) -> bool:
    return is_dead(lower) and not is_ended(lower)


@native
def say_object(lower: int) -> None:
    read_upper = load_word(lower + abi.READ_UPPER)
    write_upper = load_word(lower + abi.WRITE_UPPER)
    size = read_upper - lower
    start, symbol = symbol_at(lower)
    if start == lower and is_signature(write_upper):
        say("the function '%s'", symbol + symbol.name)
    elif start == lower:
        noun = text("global") if write_upper == read_upper else text("constant")
        _say_sized(size, noun, symbol + symbol.name)
    elif not is_heap(lower):
        notes, local = _frame_object(lower)
        _say_sized(size, text("local"), notes + local.name if local and local.name else 0)
    elif is_ended(lower):
        _say_sized(size_before_free(lower), text("local whose life has ended"), 0)
    elif is_freed(lower):
        say("a freed %ld-byte object", size_before_free(lower))
    elif size < 0:
        say("an opaque object")
    else:
        _say_sized(size, text("local") if _is_heap_local(lower) else text("object"), 0)


@native
def say_history(lower: int) -> None:
    if not is_heap(lower):
        notes, local = _frame_object(lower)
        _say_declaration(notes, local.location if local else 0)
    elif is_ended(lower) or _is_heap_local(lower):
        notes, site = site_at(allocated_at(lower))
        _say_declaration(notes, site.location if site else 0)
    else:
        say_event(text("freed"), freed_at(lower))
        say_event(text("allocated"), allocated_at(lower))


@native
def _say_declaration(notes: Notes, location: int) -> None:
    if location:
        say("  declared in ")
        say_place(notes, location)


@native
def _say_sized(size: int, noun: int, name: int) -> None:
    # The compiler's own names, for literals and their like, start with a dot.
    if name and load(UInt8, name) not in b"\0.":
        say("the %ld-byte %s '%s'", size, noun, name)
        return
    spoken_first = size
    while spoken_first >= 1000:
        spoken_first //= 1000
    has_vowel = spoken_first in (8, 11, 18) or spoken_first // 10 == 8 or spoken_first // 100 == 8
    say("%s %ld-byte %s", text("an") if has_vowel else text("a"), size, noun)


@native
def _is_heap_local(lower: int) -> bool:
    me = current()
    index = me.locals_mark & LOCALS_COUNT
    while index and me.locals.words[index - 1] != lower:
        index -= 1
    return index != 0


@native
def _frame_object(lower: int) -> tuple[Notes, ObjectRow]:
    """The local on this thread's stack that starts at `lower`, or zeros."""
    slot = return_slot()
    notes, site = site_at(load_word(slot))
    while site and slot < lower:
        slot = slot_above(slot, site)
        for index in range(notes.object_count):
            row = ObjectRow(notes + notes.objects + index * ObjectRow.SIZE)
            if slot - row.depth == lower:
                return notes, row
        notes, site = site_at(load_word(slot))
    return Notes(0), ObjectRow(0)
