"""Where Ferrule's code can run."""

from __future__ import annotations

import os
import sys

from ferrule.errors import FerruleError


def require_host() -> None:
    machine = os.uname().machine
    has_glibc = "CS_GNU_LIBC_VERSION" in os.confstr_names
    if (sys.platform, machine, has_glibc) != ("linux", "x86_64", True) or sys.maxsize < 2**32:
        found = f"{machine} {sys.platform}{'' if has_glibc else ' without glibc'}"
        raise FerruleError(f"Ferrule needs 64-bit Python on x86-64 Linux with glibc, not {found}")
