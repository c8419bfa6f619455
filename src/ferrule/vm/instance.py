"""One running copy of the runtime, with its own code, globals and heap."""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections.abc import Callable, Collection
from functools import cache
from typing import TYPE_CHECKING, Any, Final, NamedTuple

from ferrule import abi
from ferrule.errors import Fault, FerruleError
from ferrule.link.image import Image
from ferrule.link.loader import Region, view
from ferrule.runtime.host import protocol
from ferrule.vm.entries import WORD, Entry, Function
from ferrule.vm.roots import Roots
from ferrule.vm.watch import Watch

if TYPE_CHECKING:
    from ferrule.vm.sharing import Loan

# What an instance's first image must export.
RUNTIME_ROOTS: Final = tuple(
    abi.RUNTIME_PREFIX + name
    for name in (
        *("host_open", "host_close", "host_call", "host_interrupt", "libc_release"),
        *("add_image", "run_constructors", "set_host_roots", "set_heap_limit", "collect"),
    )
)

_Open = ctypes.PYFUNCTYPE(*[ctypes.c_size_t] * 4)
_Action = ctypes.PYFUNCTYPE(ctypes.c_size_t)


class Limits(NamedTuple):
    allow: tuple[str, ...] = ()
    heap_limit: int | None = None
    timeout: float | None = None

    @staticmethod
    def checked(allow: Collection[str], heap_limit: int | None, timeout: float | None) -> Limits:
        names = (allow,) if isinstance(allow, str) else tuple(allow)
        for name in names:
            if name not in protocol.PERMISSIONS:
                raise ValueError(f"allow takes {', '.join(protocol.PERMISSIONS)}; not {name!r}")
        for name, limit in ("heap_limit", heap_limit), ("timeout", timeout):
            if limit is not None and not limit > 0:
                raise ValueError(f"{name} must be more than 0, or None")
        return Limits(names, None if heap_limit is None else int(heap_limit), timeout)


class Instance:
    """`room` is for later images. All is freed when the last handle or function is dropped."""

    def __init__(self, image: Image, limits: Limits, room: int = 0) -> None:
        if not getattr(sys, "_is_gil_enabled", lambda: True)():
            raise FerruleError("Ferrule needs Python's GIL; run with PYTHON_GIL=1")
        self.limits = limits
        self.region = Region(image.size + room)
        self.region.load(image, self.region.reserve(image.size, image.align))
        self.base = self.region.start
        self.symbols = {name: self.base + place for name, place in image.symbols.items()}
        self.roots = Roots()
        self.loans: dict[int, Loan] = {}
        self.recipe: tuple[Any, ...] | None = None  # how to pickle the library that this runs
        self.on_poll: Callable[[], None] | None = None  # when a long call visits Python
        self.successor: Callable[[Entry], Function] | None = None  # after a reset

        allowed = sum(protocol.PERMISSIONS[name] for name in set(limits.allow))
        open_ = _Open(self.symbols["ferrule:host_open"])
        self.state: int = open_(self.base, _shadow_key(), allowed)
        if not self.state:
            raise Fault("out-of-memory", "there is no address space for a heap")
        state = view(self.state, 8 * protocol.STATE_WORDS)

        # The cycle collector runs users' finalisers after it clears weak references, and they may
        # still call us. It does not track code objects, so one of those dies only after all that.
        life = _close.__code__.replace()
        close = _Action(self.symbols["ferrule:host_close"])
        weakref.finalize(life, _close, close, state, self.region, self.roots).atexit = False
        interrupt = _Action(self.symbols["ferrule:host_interrupt"])
        self.watch = Watch(state, interrupt, limits.timeout, life)

        self.ask("set_host_roots", self.roots.address)
        if limits.heap_limit:
            self.ask("set_heap_limit", limits.heap_limit)

    def ask(self, name: str, *words: int) -> int:
        """Call a function of the runtime. Gives its result, which means nothing if it has none."""
        code = self.symbols[abi.RUNTIME_PREFIX + name]
        is_service = name != "run_constructors"
        entry = Entry.make(self, name, code, [WORD] * len(words), [WORD], is_service=is_service)
        return int(entry.function()(*words))

    def collect(self) -> None:
        self.roots.sweep()
        self.ask("collect")

    def before(self, entry: Entry) -> Function | None:
        """Attend to what the gateway has noticed. Gives a function to call instead, or None."""
        attention = self.watch.attention
        if self.successor and not entry.header.keeps_gil:
            return self.successor(entry)
        if attention[protocol.TORN]:
            raise FerruleError(
                "another thread was in a call when this process forked; reset() starts afresh"
            )
        if attention[protocol.UNWATCHED]:
            self.watch.begin()
        entry.resume()
        return None


def _close(close: Callable[[], int], state: memoryview, region: Region, roots: Roots) -> None:
    # A torn instance may hold its locks for ever, and one with threads is still in use.
    if not state[8 * protocol.ATTENTION + protocol.TORN] and close():
        region.close()
    else:
        for kept in region, roots:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))


@cache
def _shadow_key() -> int:
    key = ctypes.c_uint()
    if ctypes.CDLL(None).pthread_key_create(ctypes.byref(key), None):
        raise FerruleError("this process has no thread-specific keys left")
    return key.value
