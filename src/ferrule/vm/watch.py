"""Stops long calls, for Ctrl-C and for time limits.

Compiled code runs none of Python's signal handlers, and Ferrule installs none of its own. Instead
one thread looks at the instances in recent use, and has a long call visit Python from its next
safepoint. The thread ends when all are idle, and a call itself reads no clock.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Final

from ferrule.errors import Fault
from ferrule.runtime.host.protocol import (
    ATTENTION,
    CALLS,
    HANDED_OVER,
    OWNER,
    TORN,
    UNWATCHED,
    WAITERS,
)

_PERIOD: Final = 0.02  # seconds
_LOOKS_PER_VISIT: Final = 5  # a visit may wait for the GIL, so they are rarer than looks
_IDLE: Final = 0.5


class Watch:
    """Of one instance, whose shared words are `state`."""

    def __init__(
        self,
        state: memoryview,
        interrupt: Callable[[], object],
        timeout: float | None,
        keep: object,
    ) -> None:
        self._state = state.cast("Q")
        self.attention = state[8 * ATTENTION :]
        self.attention[UNWATCHED] = True
        self._interrupt = interrupt
        self._timeout = timeout
        self._keep = keep  # `state` is mapped while this lives
        self._call, self._since, self._looks = -1, 0.0, 0
        _everyone.add(self)

    @property
    def is_calling(self) -> bool:
        """Whether this thread is within a call."""
        return self._state[OWNER] == threading.get_ident()

    def begin(self) -> None:
        _watcher.add(self)

    def look(self) -> bool:
        """Gives whether it is still worth watching."""
        now, owner = time.monotonic(), self._state[OWNER]
        if self._state[CALLS] != self._call:
            self._call, self._since, self._looks = self._state[CALLS], now, 0
        self._looks += 1
        if owner > HANDED_OVER:
            is_main = owner == threading.main_thread().ident
            if self._is_late() or (is_main and not self._looks % _LOOKS_PER_VISIT):
                self._interrupt()
        elif now - self._since > _IDLE:
            # Marked first: a call that begins meanwhile sees the mark, or is seen here.
            self.attention[UNWATCHED] = True
            return self._state[OWNER] != 0
        return True

    def _is_late(self) -> bool:
        if self._timeout is None or self._state[CALLS] != self._call:
            return False
        return time.monotonic() - self._since >= self._timeout

    def check_time(self) -> None:
        if self._is_late():
            raise Fault("timeout", f"the call took more than {self._timeout} s")

    def after_fork(self) -> None:
        """Only the thread that forked goes on in the child."""
        self.attention[UNWATCHED] = not self.is_calling
        self._state[WAITERS] = 0
        if self.is_calling:
            self.begin()
        else:
            self.attention[TORN] |= self._state[OWNER] > HANDED_OVER
            self._state[OWNER] = 0


class _Watcher:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.RLock()
        self._watched: weakref.WeakSet[Watch] = weakref.WeakSet()
        self._thread: threading.Thread | None = None
        self._pause = threading.Event()

    def add(self, watch: Watch) -> None:
        with self._lock:
            watch.attention[UNWATCHED] = False
            self._watched.add(watch)
            self._start()

    def _start(self) -> None:
        if self._thread is None and self._watched:
            self._thread = threading.Thread(target=self._run, name="ferrule", daemon=True)
            with suppress(RuntimeError):  # Python is shutting down
                self._thread.start()

    def _run(self) -> None:
        while not self._pause.wait(_PERIOD):
            with self._lock:
                self._watched -= {watch for watch in list(self._watched) if not watch.look()}
                if not self._watched:
                    self._thread = None
                    return

    def pause(self) -> None:
        """Python rightly warns of forking with threads, so ours steps aside."""
        thread = self._thread
        self._pause.set()
        if thread is not None and thread.is_alive():
            thread.join()

    def resume(self) -> None:
        with self._lock:
            self._pause.clear()
            self._thread = None
            self._start()


def _in_child() -> None:
    _watcher.forget()
    for watch in list(_everyone):
        watch.after_fork()


_everyone: weakref.WeakSet[Watch] = weakref.WeakSet()
_watcher = _Watcher()
os.register_at_fork(
    before=_watcher.pause, after_in_parent=_watcher.resume, after_in_child=_in_child
)
