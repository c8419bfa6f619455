"""Reading inputs and writing outputs, with errors that a user can act on."""

from __future__ import annotations

import os
from contextlib import suppress

from ferrule.errors import FerruleError

Path = str | os.PathLike[str]


def write_whole(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Replace the file in one step, so that no reader and no failure sees part of it."""
    if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/null
        with open(path, "wb") as device:
            device.write(data)
        return
    draft = os.path.join(os.path.dirname(path), f".ferrule-{os.urandom(6).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def write_output(path: Path, data: bytes, executable: bool = False) -> None:
    try:
        write_whole(path, data, 0o777 if executable else 0o666)
    except OSError as error:
        raise FerruleError(f"cannot write {os.fspath(path)}: {error.strerror}") from None


def read_input(path: Path) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise FerruleError(f"cannot read {os.fspath(path)}: {error.strerror}") from None
