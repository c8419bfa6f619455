"""stdio.h and stdio_ext.h: the less common ways to open, buffer, lock and position streams."""

from errno import EACCES
from typing import Final

from ferrule.runtime.faults import stop
from ferrule.runtime.libc import handles, permissions
from ferrule.runtime.libc.errors import set_errno
from ferrule.runtime.libc.handles import FILE, Handle
from ferrule.runtime.libc.memory import new_object
from ferrule.runtime.libc.text import NARROW, string_length
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import NULL, Pointer, UInt8, inline, static_object, text, thread

wrap("""
FILE  tmpfile|tmpfile64() files
allocated tempnam(str?, str?) files
int   remove(str) files
int   rename(str, str) files
int   renameat(fd, str, fd, str) files
int   fileno|fileno_unlocked(FILE)
int   renameat2(fd, str, fd, str, uint) files
int   setvbuf(FILE, ignored, int, size)  # glibc keeps a buffer of its own
void  setlinebuf(FILE)
int   getw(FILE)
int   putw(int, FILE)
size  __fbufsize(FILE)
size  __fpending(FILE)
int   __freading(FILE)
int   __fwriting(FILE)
int   __freadable(FILE)
int   __fwritable(FILE)
int   __flbf(FILE)
void  __fpurge(FILE)
""")

_FULLY_BUFFERED, _UNBUFFERED = 0, 2
_SEEK_SET: Final = 0
_L_TMPNAM: Final = 20

_descriptor_of = checked("int fileno(FILE)")
_open_descriptor = checked("FILE fdopen(fd, str)")
_reopen = checked("long freopen(str?, str, real_FILE) files")
_open_memory = checked("FILE fmemopen(long, size, str)")
_open_growing = checked("FILE open_memstream(long, long)")
_set_buffering = checked("int setvbuf(FILE, ignored, int, size)")
_lock = checked("void lock_stream(FILE) via=flockfile")
_try_lock = checked("int ftrylockfile(FILE)")
_unlock = checked("void unlock_stream(FILE) via=funlockfile")
_tell = checked("long ftello(FILE)")
_seek = checked("int fseeko(FILE, long, int)")
_temporary_name = checked("text tmpnam(ignored) files locked")

_last_name = static_object(_L_TMPNAM)


@by_hand("FILE fdopen(fd, str)")
def fdopen(descriptor: int, mode: Pointer) -> Pointer:
    stream: Pointer = _open_descriptor(
        descriptor if permissions.may_close(descriptor) else -1, mode
    )
    if stream:
        permissions.disown(descriptor)
    return stream


@by_hand("within[stream] freopen|freopen64(str?, str, real_FILE stream) files")
def freopen(path: Pointer, mode: Pointer, stream: Pointer) -> Pointer:
    if not _reopen(path, mode, stream):
        return NULL
    if permissions.reaches_memory(_descriptor_of(stream)):
        handles.close(FILE.find(stream))
        set_errno(EACCES)
        return NULL
    return stream


@by_hand("FILE fmemopen(kept from[size]?, size size, str)")
def fmemopen(buffer: Pointer, size: int, mode: Pointer) -> Pointer:
    length = string_length(mode)
    own_mode = new_object(length + 1)
    NARROW.write(own_mode.address, mode.address, length)
    if buffer:
        buffer.check(size)
        if own_mode.load(UInt8) != ord("r") or NARROW.scan(own_mode.address, ord("+"), length):
            buffer.check(size, True)
    # Given no room, glibc still writes a terminator.
    stream: Pointer = _open_memory(buffer.address if size else 0, size, own_mode)
    if stream:
        Handle(stream.lower).buffer = buffer
    return stream


@by_hand("FILE open_memstream(kept out[8], kept out[8])")
def open_memstream(text_cell: Pointer, size_cell: Pointer) -> Pointer:
    text_cell.check(8, True)
    size_cell.check(8, True)
    cells = new_object(16)
    stream: Pointer = _open_growing(cells.address, cells.address + 8)
    if stream:
        handle = Handle(stream.lower)
        handle.buffer, handle.text_cell, handle.size_cell = cells, text_cell, size_cell
    return stream


@by_hand("void setbuffer(FILE, ignored, size)")
def setbuffer(stream: Pointer, buffer: Pointer, size: int) -> None:
    _set_buffering(stream, NULL, _FULLY_BUFFERED if buffer else _UNBUFFERED, size)


@by_hand("void setbuf(FILE, ignored)")
def setbuf(stream: Pointer, buffer: Pointer) -> None:
    setbuffer(stream, buffer, 0)


@inline
def _note_locked(stream: Pointer) -> None:
    handle = FILE.find(stream)
    handle.locker = thread()
    handle.lock_depth += 1


@by_hand("void flockfile(FILE)")
def flockfile(stream: Pointer) -> None:
    _lock(stream)
    _note_locked(stream)


@by_hand("int ftrylockfile(FILE)")
def ftrylockfile(stream: Pointer) -> int:
    error: int = _try_lock(stream)
    if not error:
        _note_locked(stream)
    return error


@by_hand("void funlockfile(FILE)")
def funlockfile(stream: Pointer) -> None:
    """glibc would unlock it under another thread's feet."""
    handle = FILE.find(stream)
    handles.require_open(handle)
    if handle.locker != thread():
        stop("bad-argument", "this thread has not locked the stream")
    handle.lock_depth -= 1
    if not handle.lock_depth:
        handle.locker = 0
    _unlock(stream)


@by_hand("int __fsetlocking(FILE, int)")
def set_locking(stream: Pointer, how: int) -> int:
    """Streams always lock, so the answer is always FSETLOCKING_INTERNAL."""
    handles.require_open(FILE.find(stream))
    return 1


@by_hand("within[name] ctermid(into? name)")
def ctermid(name: Pointer) -> Pointer:
    name = name or _last_name
    NARROW.place(name, text("/dev/tty"), len("/dev/tty"))
    return name


# The rest of an fpos_t is a conversion state, which glibc must not be given.
@by_hand("int fgetpos|fgetpos64(FILE, out[16])")
def fgetpos(stream: Pointer, position: Pointer) -> int:
    position.fill(0, 16)
    offset = _tell(stream)
    position.store(int, offset)
    return -1 if offset < 0 else 0


@by_hand("int fsetpos|fsetpos64(FILE, in[8])")
def fsetpos(stream: Pointer, position: Pointer) -> int:
    return int(_seek(stream, position.load(int), _SEEK_SET))


@by_hand("within[name] tmpnam(into? name) files")
def tmpnam(name: Pointer) -> Pointer:
    made = _temporary_name(NULL)
    if not made:
        return NULL
    name = name or _last_name
    NARROW.place(name, made.address, string_length(made))
    return name
