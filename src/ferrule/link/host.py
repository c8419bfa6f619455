"""Where Ferrule's code can run."""

from __future__ import annotations

import os
import sys
from typing import Final

from ferrule.errors import FerruleError

_V2_FEATURES: Final = 1 << 19 | 1 << 20 | 1 << 23  # SSE4.1, SSE4.2 and POPCNT


def require_host() -> None:
    machine = os.uname().machine
    has_glibc = "CS_GNU_LIBC_VERSION" in os.confstr_names
    if (sys.platform, machine, has_glibc) != ("linux", "x86_64", True) or sys.maxsize < 2**32:
        found = f"{machine} {sys.platform}{'' if has_glibc else ' without glibc'}"
        raise FerruleError(f"Ferrule needs 64-bit Python on x86-64 Linux with glibc, not {found}")


def require_processor() -> None:
    """For code that runs in this process. An executable leaves this to the dynamic loader."""
    features = _processor_features()
    if features is not None and features & _V2_FEATURES != _V2_FEATURES:
        raise FerruleError("Ferrule needs a processor with x86-64-v2: SSE4.2 and POPCNT")


def _processor_features() -> int | None:
    """What CPUID's first leaf leaves in ecx, which glibc tells from version 2.33."""
    import ctypes

    ask = getattr(ctypes.CDLL(None), "__x86_get_cpu_feature_leaf", None)
    if ask is None:
        return None
    ask.restype = ctypes.POINTER(ctypes.c_uint)
    return int(ask(0)[2])
