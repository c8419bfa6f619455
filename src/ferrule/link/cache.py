"""The disk cache: bytes by key, in the folder that FERRULE_CACHE names.

Entries are native code, so a folder that another user could write to is never used. An entry
appears whole or not at all, and carries a checksum. The cache only ever saves time: whatever goes
wrong with it reads as a miss.
"""

from __future__ import annotations

import fcntl
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import blake2b
from typing import Final

from ferrule.link.files import write_whole

SIZE_LIMIT: Final = 512 << 20
# Each shard keeps to its share of the limit, so that a write looks at few entries.
_SHARDS: Final = 16
_PACKAGE: Final = os.path.dirname(os.path.dirname(__file__))
_COMPILER: Final = (
    *("abi.py", "pipeline.py", "workers.py"),
    *("ir", "opt", "lower", "safety", "x64", "link"),
)


def key(*parts: str | bytes) -> str:
    """A name for whatever this compiler makes of `parts`."""
    digest = blake2b(sources(*_COMPILER), digest_size=20)
    for part in parts:
        data = os.fsencode(part)
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()


@cache
def sources(*parts: str) -> bytes:
    """A digest of Ferrule's own files and folders, such as "frontends/c", for use in a key."""
    digest = blake2b()
    pending = [os.path.join(_PACKAGE, part) for part in parts]
    while pending:
        path = pending.pop()
        if os.path.isdir(path):
            names = sorted(name for name in os.listdir(path) if name != "__pycache__")
            pending += (os.path.join(path, name) for name in names)
        else:
            with open(path, "rb") as file:
                digest.update(file.read())
    return digest.digest()


def get(name: str) -> bytes | None:
    path = _path(name)
    if path is None:
        return None
    try:
        with open(path, "rb") as file:
            checksum, data = file.read(4), file.read()
    except OSError:
        return None
    if checksum != _checksum(name, data):
        return None
    with suppress(OSError):
        os.utime(path)
    return data


def put(name: str, data: bytes) -> None:
    path = _path(name)
    if path is not None:
        with suppress(OSError):
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            _evict(os.path.dirname(path), SIZE_LIMIT // _SHARDS - len(data))
            write_whole(path, _checksum(name, data) + data, 0o600)


def remember(name: str, make: Callable[[], bytes]) -> bytes:
    """The entry, made if need be. Of processes that miss together, one makes it and others wait."""
    data = get(name)
    if data is None:
        with _making(name):
            data = get(name)
            if data is None:
                data = make()
                put(name, data)
    return data


def folder() -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("FERRULE_CACHE") or os.path.join(home, "ferrule")


def _path(name: str) -> str | None:
    """Where an entry belongs, or None if there is no private place for it."""
    # Our own subfolder, so that eviction never meets a user's files, and a shared parent is fine.
    root = os.path.join(folder(), f"user-{os.geteuid()}")
    try:
        with suppress(FileExistsError):
            os.makedirs(root, 0o700)
        status = os.lstat(root)
    except OSError:
        return None
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        return None
    return os.path.join(root, name[0], name)


def _checksum(name: str, data: bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(name.encode())).to_bytes(4, "little")


def _evict(shard: str, room: int) -> None:
    """Remove the entries that were used longest ago, until the rest take at most `room` bytes."""
    entries = []
    for entry in os.scandir(shard):
        with suppress(FileNotFoundError):
            status = entry.stat()
            entries.append((status.st_mtime_ns, max(status.st_size, 4096), entry.path))
    for _, size, path in sorted(entries, reverse=True):
        room -= size
        if room < 0:
            with suppress(FileNotFoundError):
                os.unlink(path)


@contextmanager
def _making(name: str) -> Iterator[None]:
    """Hold an entry's lock, if it can be had. The kernel drops it should this process die."""
    path = _path(name)
    descriptor = None
    if path is not None:
        with suppress(OSError):
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            descriptor = os.open(f"{path}.lock", os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
    try:
        yield
    finally:
        if descriptor is not None:
            with suppress(OSError):
                os.unlink(f"{path}.lock")
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked child may share the descriptor
            os.close(descriptor)
