"""What a library loaded into Python may do. An executable may do everything.

A refused call fails with EPERM, so a library that merely could open a file still loads and runs.
Without `files`, the only descriptors that exist are the standard three and the library's own.
"""

from errno import EACCES
from typing import Final

from ferrule.runtime.libc import host
from ferrule.runtime.libc.errors import fail, set_errno
from ferrule.runtime.system import (
    Array,
    Int32,
    UInt8,
    below,
    foreign,
    inline,
    load_word,
    native,
    scratch,
    static,
    text,
)
from ferrule.runtime.threads import process

# The bits of `process.allowed`, by the names that `load_c` takes.
PERMISSIONS: Final = {"files": 1, "processes": 2, "network": 4, "signals": 8}

STANDARD_DESCRIPTORS: Final = 3
# A descriptor past this works only with `files`, and a reset leaves it open.
_TRACKED: Final = 1 << 16
_PROC_SUPER_MAGIC: Final = 0x9FA0
_STATFS_SIZE: Final = 120
_PATH_MAX: Final = 4096

_owned = static(Array[UInt8], _TRACKED)

_close = foreign("close", Int32, Int32)
_close_stream = foreign("fclose", Int32, int)
_descriptor_of = foreign("fileno", Int32, int)
_fstatfs = foreign("fstatfs", Int32, Int32, int)
_readlink = foreign("readlink", int, int, int, int)
_snprintf = foreign("snprintf", Int32, int, int, int, ...)


@inline
def allowed(permission: str) -> bool:
    return process.allowed & PERMISSIONS[permission] != 0


@inline
def _is_owned(descriptor: int) -> bool:
    return below(descriptor, _TRACKED) and _owned[descriptor] != 0


@native
def usable(descriptor: int) -> int:
    """`descriptor`, or -1 if it is not C's to use, which glibc answers with EBADF."""
    if allowed("files") or descriptor < STANDARD_DESCRIPTORS or _is_owned(descriptor):
        return descriptor
    return -1


@native
def own(descriptor: int) -> int:
    if below(descriptor - STANDARD_DESCRIPTORS, _TRACKED - STANDARD_DESCRIPTORS):
        _owned[descriptor] = 1
    return descriptor


@inline
def may_close(descriptor: int) -> bool:
    return allowed("files") or _is_owned(descriptor)


@native
def disown(descriptor: int) -> int:
    """As `usable`, for a descriptor that is about to be closed or taken over."""
    if _is_owned(descriptor):
        _owned[descriptor] = 0
        return descriptor
    return descriptor if allowed("files") else -1


@native
def close_descriptors() -> None:
    for descriptor in range(_TRACKED):
        if _owned[descriptor]:
            _close(disown(descriptor))


@native
def reaches_memory(descriptor: int) -> bool:
    """Whether this is /proc/PID/mem, by whatever path: a way round every capability."""
    facts = scratch(_STATFS_SIZE)
    if _fstatfs(descriptor, facts) or load_word(facts) != _PROC_SUPER_MAGIC:
        return False
    link, path = scratch(64), scratch(_PATH_MAX)
    _snprintf(link, 64, text("/proc/thread-self/fd/%d"), descriptor)
    length = _readlink(link, path, _PATH_MAX)
    return length < 4 or host.memcmp(path + length - 4, text("/mem"), 4) == 0


@native
def admit(descriptor: int) -> int:
    """`own`, for a descriptor that was opened by name."""
    if descriptor >= 0 and reaches_memory(descriptor):
        _close(descriptor)
        return fail(EACCES)
    return own(descriptor)


@native
def admit_stream(stream: int) -> int:
    """glibc's FILE, or null, unless it must not be used."""
    if stream and reaches_memory(_descriptor_of(stream)):
        _close_stream(stream)
        set_errno(EACCES)
        return 0
    return stream
