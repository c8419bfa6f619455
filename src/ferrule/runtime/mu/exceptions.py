"""THROW: undoes frames, by their tables, up to the first call that has a landing.

Nothing is done before an exception is thrown. Each thread keeps what it has looked up about return
addresses in a small direct-mapped cache, so a throw that recurs searches no table.
"""

from __future__ import annotations

from typing import Final, NoReturn

from ferrule import abi
from ferrule.link.tables import NO_THROW
from ferrule.lower import services
from ferrule.runtime.faults import stop
from ferrule.runtime.frames import site_at
from ferrule.runtime.gc import pool
from ferrule.runtime.gc.pages import memset
from ferrule.runtime.mu.state import MuThread, mu_thread
from ferrule.runtime.system import (
    Array,
    Record,
    cold,
    external,
    implements,
    inline,
    load_word,
    scratch,
    unlikely,
)
from ferrule.runtime.threads import CONTEXT_RSP, CONTEXT_WORDS, MU_AREA, current, save_context

CONTEXT_RIP: Final = CONTEXT_RSP + 1
_CACHED_SITES: Final = 256

resume_context = external(abi.RUNTIME_PREFIX + "resume_context", NoReturn, int, int)


class Site(Record):
    return_address: int
    depth: int
    saved: int  # as in `Notes`
    landing: int  # an address, 0 or NO_THROW


@inline
def leave_frame(context: Array[int], depth: int, saved: int) -> None:
    """Make `context` what it will be once the function that it is in has returned."""
    slot = context[CONTEXT_RSP] + depth
    context[CONTEXT_RIP] = load_word(slot)
    context[CONTEXT_RSP] = slot + 8
    while saved:
        slot -= 8
        context[(saved & 15) - 1] = load_word(slot)
        saved >>= 4


@cold
def _look_up(return_address: int, entry: Site) -> None:
    notes, site = site_at(return_address)
    if not site:
        stop("uncaught-exception", "no frame catches this exception")
    entry.return_address = return_address
    entry.depth = site.depth
    entry.saved = notes.saved
    entry.landing = site.landing + (return_address - site.offset if site.landing > 0 else 0)


@cold
def _new_cache() -> int:
    cache = mu_thread().sites = pool.allocate(_CACHED_SITES * Site.SIZE, 16, 0)
    if not cache:
        stop("out-of-memory", "there is no room to throw an exception")
    return cache


@inline
def forget_sites(owner: int) -> None:
    """Empty a stopped thread's cache, whose addresses other code may come to have."""
    if cache := MuThread(owner + MU_AREA).sites:
        memset(cache, 0, _CACHED_SITES * Site.SIZE)


@implements(services.THROW)
def throw(exception: int) -> NoReturn:
    cache = mu_thread().sites or _new_cache()
    current().exception = exception
    context = Array[int](scratch(8 * CONTEXT_WORDS))
    save_context(context)
    while True:
        return_address = context[CONTEXT_RIP]
        site = Site(cache + (return_address & _CACHED_SITES - 1) * Site.SIZE)
        if unlikely(site.return_address != return_address):
            _look_up(return_address, site)
        if site.landing > 0:
            context[CONTEXT_RIP] = site.landing
            resume_context(context, 0)
        if site.landing == NO_THROW:
            stop("unexpected-throw", "an exception reached a call that may not throw")
        leave_frame(context, site.depth, site.saved)
