"""iconv.h and libintl.h."""

from errno import EINVAL
from typing import Final

from ferrule.runtime.libc import handles
from ferrule.runtime.libc.errors import errno
from ferrule.runtime.libc.handles import HANDLES
from ferrule.runtime.libc.memory import new_object, read_bytes, smaller
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import NULL, Pointer, keep, local

wrap("""
iconv_t iconv_open(str, str) blocks
text    gettext(str) blocks
text    dgettext(str?, str) blocks
text    dcgettext(str?, str, int) blocks
text    ngettext(str, str, size) blocks
text    dngettext(str?, str, str, size) blocks
text    dcngettext(str?, str, str, size, int) blocks
text    textdomain(str?) files locked
text    bindtextdomain(str, str?) files locked
text    bind_textdomain_codeset(str, str?) files locked
""")

_ICONV: Final = HANDLES["iconv_t"]
# glibc's four cursors.
_SOURCE, _SOURCE_LEFT, _TARGET, _TARGET_LEFT = 0, 8, 16, 24
_LONGEST_CHARACTER: Final = 16

_convert = checked("long iconv(iconv_t, long, long, long, long) locked")


@by_hand("size iconv(iconv_t, cursor?, ptr, cursor?, ptr) locked")
def iconv(
    converter: Pointer, source: Pointer, source_left: Pointer, target: Pointer, target_left: Pointer
) -> int:
    """glibc reads a private copy of the input, of no more than could fit in the output."""
    for cursor in (source, target):
        if cursor:
            cursor.check(8, True)
    cursors = local(32)
    input_ = source.load(Pointer) if source else NULL
    output = target.load(Pointer) if target else NULL
    size = source_left.load(int) if input_ else 0
    room = target_left.load(int) if output or input_ else 0
    input_.check(size)
    cursors.store(int, output.check(room, True) or cursors.address, _TARGET)
    cursors.store(int, room, _TARGET_LEFT)
    places = tuple(
        cursors.address + offset for offset in (_SOURCE, _SOURCE_LEFT, _TARGET, _TARGET_LEFT)
    )

    done, window = 0, _LONGEST_CHARACTER * (room + 4)
    while True:
        piece = smaller(size - done, window)
        copy = new_object(piece)
        read_bytes(copy.address, input_ + done, piece)
        cursors.store(int, copy.address if input_ else 0, _SOURCE)
        cursors.store(int, piece, _SOURCE_LEFT)
        result: int = _convert(
            converter, *places[:2], places[2] if output or input_ else 0, places[3]
        )
        keep(copy)
        is_last = piece == size - done
        done += piece - cursors.load(int, _SOURCE_LEFT)
        if is_last or (result == -1 and errno() != EINVAL):
            break
    if input_:
        source.store(Pointer, input_ + done)
        source_left.store(int, size - done)
    if output:
        target.store(Pointer, output + (room - cursors.load(int, _TARGET_LEFT)))
        target_left.store(int, cursors.load(int, _TARGET_LEFT))
    return result


@by_hand("int iconv_close(iconv_t) frees")
def iconv_close(converter: Pointer) -> int:
    return handles.close(_ICONV.find(converter))
