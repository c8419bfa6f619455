"""Walks a stack by its return addresses. A frame is known by the *slot* that holds one.

A walk ends at the first return address with no site, which is that of the latest `enter`.
"""

from __future__ import annotations

from ferrule.runtime.images import Notes, SiteRow, symbol_at
from ferrule.runtime.system import inline, native


@native
def site_at(return_address: int) -> tuple[Notes, SiteRow]:
    """The notes of the function that a call returns into, and the call's site; or zeros."""
    start, notes = symbol_at(return_address)
    low, high = 0, notes.site_count if notes else 0
    while low < high:
        middle = (low + high) >> 1
        site = SiteRow(notes + notes.sites + middle * SiteRow.SIZE)
        if start + site.offset == return_address:
            return notes, site
        if start + site.offset < return_address:
            low = middle + 1
        else:
            high = middle
    return Notes(0), SiteRow(0)


@inline
def slot_above(slot: int, site: SiteRow) -> int:
    """The slot of the function that `slot` returns into, at `site`."""
    return slot + 8 + site.depth
