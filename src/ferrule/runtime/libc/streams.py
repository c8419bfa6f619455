"""stdin, stdout and stderr: ordinary variables of C's, which start as handles to glibc's."""

from typing import Final

from ferrule.runtime.libc.handles import FILE, seal
from ferrule.runtime.system import (
    Int32,
    Pointer,
    address_of,
    constructor,
    foreign,
    foreign_variable,
    load_word,
    static_object,
)
from ferrule.runtime.threads import process

STREAMS: Final = {name: static_object(8, name=name) for name in ("stdin", "stdout", "stderr")}

_flush = foreign("fflush", Int32, int)


@constructor
def _open_streams() -> None:
    # A library may not close its host's.
    closer = address_of(_flush) if process.is_hosted else address_of(FILE.closer)
    for name, variable in STREAMS.items():
        variable.store(Pointer, seal(FILE.tag, load_word(foreign_variable(name)), closer))
