"""Tells someone at a terminal that a long compile is still going."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

_STDERR: Final = 2
_PERIOD: Final = 1.0  # seconds; anything quicker says nothing
_ERASE_LINE: Final = "\r\x1b[K"


@contextmanager
def progress(activity: str) -> Iterator[None]:
    if not os.isatty(_STDERR) or os.environ.get("TERM") == "dumb":
        yield
        return
    began, done = time.monotonic(), threading.Event()

    # It writes past `sys.stderr`, whose lock a forked worker could otherwise inherit held.
    def report() -> None:
        erase = ""
        while not done.wait(_PERIOD):
            erase = _ERASE_LINE
            os.write(
                _STDERR, f"{erase}ferrule: {activity}, {time.monotonic() - began:.0f} s".encode()
            )
        os.write(_STDERR, erase.encode())

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        done.set()
        reporter.join()
