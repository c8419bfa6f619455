"""Functions that are exposed at run time. Each is an object, so none needs code of its own."""

from __future__ import annotations

from ferrule import abi
from ferrule.lower import layout, services
from ferrule.runtime.faults import stop
from ferrule.runtime.gc import pool
from ferrule.runtime.system import implements, load_word, store_word


@implements(services.EXPOSE)
def expose(thunk: int, function: int, cookie: int) -> int:
    exposed = pool.allocate(layout.EXPOSED_SIZE, 16, 0)
    if not exposed:
        stop("out-of-memory", "there is no room to expose a function")
    store_word(exposed + layout.EXPOSED_THUNK, thunk)
    store_word(exposed + layout.EXPOSED_FUNCTION, function)
    store_word(exposed + layout.EXPOSED_COOKIE, cookie)
    store_word(exposed + abi.READ_UPPER, abi.NO_ACCESS)
    store_word(exposed + abi.WRITE_UPPER, layout.EXPOSED_TAG)
    return exposed


@implements(services.UNEXPOSE)
def unexpose(lower: int, address: int) -> None:
    if not lower or lower != address or load_word(lower + abi.WRITE_UPPER) != layout.EXPOSED_TAG:
        stop("bad-call", "the function was not exposed at run time, or is unexposed already")
    store_word(lower + abi.WRITE_UPPER, abi.NO_ACCESS)
