"""Keeps Python's cycle collector out of the compiler's way.

The compiler's garbage is mostly freed by counting, and tracing its IR would cost a third more time.
"""

from __future__ import annotations

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

_SELDOM: Final = (1_000_000, 50, 100)


def collect_seldom_from_now_on() -> None:
    """For a command, whose process is its own."""
    gc.set_threshold(*_SELDOM)
    atexit.register(gc.freeze)  # or Python would trace it all as it exits


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """For a guest. Of threads that overlap here, the first puts the host's setting back."""
    usual = gc.get_threshold()
    if usual == _SELDOM:
        yield
        return
    gc.set_threshold(*_SELDOM)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
