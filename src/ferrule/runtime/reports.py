"""Writes the text of a fault's report into the thread's buffer. It allocates nothing."""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.runtime.frames import site_at, slot_above
from ferrule.runtime.images import LocationRow, Notes
from ferrule.runtime.system import Int32, foreign, inline, load_word, native, return_slot, text
from ferrule.runtime.threads import REPORT_SIZE, current

_MOST_LINES: Final = 32
_RUNTIME_SOURCES: Final = "ferrule/runtime/"

_snprintf = foreign("snprintf", Int32, int, int, int, ...)
_strncmp = foreign("strncmp", Int32, int, int, int)


@inline
def say(template: str, *args: int) -> None:
    """Add to the report, as printf would with up to four longs or addresses of text."""
    say_formatted(text(template), *(*args, 0, 0, 0, 0)[:4])


@native
def say_formatted(template: int, first: int, second: int, third: int, fourth: int) -> None:
    me = current()
    room = REPORT_SIZE - me.report_length
    length = _snprintf(me.report + me.report_length, room, template, first, second, third, fourth)
    me.report_length += max(0, min(length, room - 1))


@inline
def plural(count: int) -> int:
    return text("") if count == 1 else text("s")


@inline
def _starts_with(string: int, prefix: str) -> bool:
    return _strncmp(string, text(prefix), len(prefix)) == 0


@native
def say_place(notes: Notes, location: int) -> None:
    """The rest of a line, such as "main (demo.c:7:5)"."""
    row = LocationRow(notes + location)
    say("%s (%s:%ld", notes + (row.function or notes.name), notes + row.file, row.line)
    if row.column:
        say(":%ld", row.column)
    say(")\n")


@native
def _is_runtime(notes: Notes) -> bool:
    if _starts_with(notes + notes.name, abi.RUNTIME_PREFIX):
        return True
    row = LocationRow(notes + notes.location)
    return notes.location != 0 and _starts_with(notes + row.file, _RUNTIME_SOURCES)


@native
def _say_call(notes: Notes, location: int) -> int:
    """A line for a call, and one for each function that it was inlined through. Gives how many."""
    name = notes + notes.name
    if _starts_with(name, abi.RUNTIME_PREFIX):
        return 0
    if not location or _is_runtime(notes):
        say("    in %s\n", name)
        return 1
    lines = 0
    while location:
        say("    at ")
        say_place(notes, location)
        location = LocationRow(notes + location).caller
        lines += 1
    return lines


@native
def say_event(what: int, return_address: int) -> None:
    """Where something such as "allocated" happened, if that is known."""
    notes, site = site_at(return_address)
    if site and not _starts_with(notes + notes.name, abi.RUNTIME_PREFIX):
        say("  %s\n", what)
        _say_call(notes, site.location)


@native
def say_backtrace() -> None:
    slot = return_slot()
    lines = omitted = 0
    notes, site = site_at(load_word(slot))
    while site:
        return_address = load_word(slot)
        calls = 0
        while load_word(slot) == return_address:
            slot = slot_above(slot, site)
            calls += 1
        if lines >= _MOST_LINES:
            omitted += 0 if _is_runtime(notes) else calls
        else:
            lines += _say_call(notes, site.location or notes.location)
            if calls > 1:
                say("    (and %ld more time%s)\n", calls - 1, plural(calls - 1))
        notes, site = site_at(load_word(slot))
    if omitted:
        say("    (and %ld more frame%s)\n", omitted, plural(omitted))
