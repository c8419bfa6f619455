"""The disk cache: bytes by key, in the folder that FERRULE_CACHE names.

Entries are native code, so a folder that another user could write to is never used. An entry
appears whole or not at all, and carries a checksum. The cache only ever saves time: whatever goes
wrong with it reads as a miss.
"""

from __future__ import annotations

import fcntl
import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import blake2b, sha256
from typing import Final

from ferrule.link.files import write_whole

SIZE_LIMIT: Final = 512 << 20
# Each shard keeps to its share of the limit, so that a write looks at few entries.
_SHARDS: Final = 16
_CLOCK_GRAIN: Final = 2 * 10**9  # nanoseconds, on the coarsest file systems
_PACKAGE: Final = os.path.dirname(os.path.dirname(__file__))
_COMPILER: Final = (
    *("abi.py", "pipeline.py", "workers.py"),
    *("ir", "opt", "lower", "safety", "x64", "link"),
)


def key(*parts: str | bytes) -> str:
    """A name for whatever this compiler makes of `parts`."""
    return _name([sources(*_COMPILER), *parts])


def _name(parts: Iterable[str | bytes]) -> str:
    digest = blake2b(digest_size=20)
    for data in map(os.fsencode, parts):
        digest.update(len(data).to_bytes(8, "little"))
        digest.update(data)
    return digest.hexdigest()


@cache
def sources(*parts: str) -> bytes:
    """A digest of Ferrule's own files and folders, such as "frontends/c", for use in a key."""
    paths = []
    pending = [f"{_PACKAGE}/{part}" for part in parts]
    while pending:
        path = pending.pop()
        if "." in os.path.basename(path) or not os.path.isdir(path):
            paths.append(path)
        else:
            pending += (f"{path}/{name}" for name in os.listdir(path) if name != "__pycache__")
    return contents(sorted(paths))


def contents(paths: Sequence[str]) -> bytes:
    """A digest of what these files hold, and of which are missing.

    It is remembered by the files' inodes and times of change, once those are old enough that any
    further change must give a new time.
    """
    stamps, newest = [], 0
    for path in paths:
        try:
            status = os.stat(path)
        except OSError:
            stamps.append(path)
            continue
        newest = max(newest, status.st_ctime_ns)
        stamps.append(
            f"{path} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        )
    is_settled = time.time_ns() - newest > _CLOCK_GRAIN
    name = _name(["\0".join(stamps)])
    digest = get(name)
    if digest is None:
        digest = _name(map(_content, paths)).encode()
        if is_settled:
            put(name, digest)
    return digest


def _content(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return sha256(file.readall()).digest()
    except OSError:
        return b""


def get(name: str) -> bytes | None:
    path = _path(name)
    if path is None:
        return None
    try:
        with open(path, "rb", buffering=0) as file:
            checksum, data = file.read(4), file.readall()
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
