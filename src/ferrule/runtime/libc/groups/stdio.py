"""stdio.h: streams. The `_unlocked` names lock all the same, since a race would corrupt glibc."""

from typing import Final

from ferrule.runtime.libc import handles, host
from ferrule.runtime.libc.handles import FILE, Handle
from ferrule.runtime.libc.memory import new_freeable, write_bytes
from ferrule.runtime.libc.text import string_length
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import (
    NULL,
    Pointer,
    Record,
    UInt8,
    cold,
    external,
    foreign_variable,
    inline,
    load,
    local,
    store,
)

wrap("""
opened_FILE  fopen|fopen64(str, str) files
size         fread|fread_unlocked(into[size*count], size size, size count, FILE)
size         fwrite|fwrite_unlocked(from[size*count], size size, size count, FILE)
within[line] fgets|fgets_unlocked(into[size] line, int size, FILE)
int          ungetc(int, FILE)
int          feof|feof_unlocked(FILE)
int          ferror|ferror_unlocked(FILE)
void         clearerr|clearerr_unlocked(FILE)
int          fseek|fseeko|fseeko64(FILE, long, int)
long         ftell|ftello|ftello64(FILE)
void         rewind(FILE)
void         perror(str?) blocks
""")

EOF: Final = -1

_flush = checked("int fflush(FILE?)")
_read_byte = checked("int fgetc(FILE)")
_write_byte = checked("int fputc(int, FILE)")
_write = checked("size fwrite(from[size*count], size size, size count, FILE)")
_read_record = checked("long getdelim(out[8], out[8], int, FILE)")
_lock = checked("void flockfile(FILE)")
_unlock = checked("void funlockfile(FILE)")
_reallocate = external("realloc", Pointer, Pointer, int)


class _Buffers(Record):
    """The start of glibc's FILE, which its own macros have made part of its ABI."""

    flags: int
    read: int
    read_end: int
    read_start: int
    write_start: int
    write: int
    write_end: int


@inline
def _is_all_ours(handle: Handle) -> bool:
    """Whether its buffers can be used with no lock."""
    return load(UInt8, foreign_variable("__libc_single_threaded")) != 0 and not handle.users


@by_hand("int getchar|getchar_unlocked(stdin)")
@by_hand("int fgetc|getc|_IO_getc|fgetc_unlocked|getc_unlocked(FILE)")
def fgetc(stream: Pointer) -> int:
    handle = FILE.find(stream)
    buffers = _Buffers(handle.host)
    if _is_all_ours(handle) and buffers.read < buffers.read_end:
        buffers.read += 1
        return load(UInt8, buffers.read - 1)
    return int(_read_byte(stream))


@by_hand("within[line] gets(into line, stdin)")
def gets(line: Pointer, stream: Pointer) -> Pointer:
    line.check(1, True)
    length = 0
    while (byte := int(_read_byte(stream))) not in (EOF, ord("\n")):
        line.store(UInt8, byte, length)
        length += 1
    if byte == EOF and not length:
        return NULL
    line.store(UInt8, 0, length)
    return line


@by_hand("int putchar|putchar_unlocked(int, stdout)")
@by_hand("int fputc|putc|_IO_putc|fputc_unlocked|putc_unlocked(int, FILE)")
def fputc(byte: int, stream: Pointer) -> int:
    handle = FILE.find(stream)
    buffers = _Buffers(handle.host)
    if _is_all_ours(handle) and buffers.write < buffers.write_end:
        store(UInt8, buffers.write, byte)
        buffers.write += 1
        return byte & 0xFF
    return int(_write_byte(byte, stream))


@by_hand("int fputs|fputs_unlocked(str, FILE)")
def fputs(string: Pointer, stream: Pointer) -> int:
    length = string_length(string)
    return 1 if _write(string, 1, length, stream) == length else EOF


@by_hand("int puts(str, stdout)")
def puts(string: Pointer, stream: Pointer) -> int:
    length = string_length(string)
    _lock(stream)
    is_written = _write(string, 1, length, stream) == length and fputc(ord("\n"), stream) != EOF
    _unlock(stream)
    return min(length + 1, (1 << 31) - 1) if is_written else EOF


@by_hand("long getdelim|__getdelim(out[8], out[8], int, FILE)")
def getdelim(line_cell: Pointer, size_cell: Pointer, last: int, stream: Pointer) -> int:
    line_cell.check(8, True)
    size_cell.check(8, True)
    cells = local(16)
    length: int = _read_record(cells, cells + 8, last, stream)
    line = line_cell.load(Pointer)
    if not line or size_cell.load(int) <= length:
        size = max(cells.load(int, 8), 1)
        line = _reallocate(line, size)
        if line:
            line_cell.store(Pointer, line)
            size_cell.store(int, size)
    if line and length >= 0:
        write_bytes(line, cells.load(int), length + 1)
    host.free(cells.load(int))
    return length if line else -1


@by_hand("long getline(out[8], out[8], FILE)")
def getline(line_cell: Pointer, size_cell: Pointer, stream: Pointer) -> int:
    return getdelim(line_cell, size_cell, ord("\n"), stream)


@cold
def _show_memory_stream(handle: Handle) -> None:
    """Give C a copy of what has been written to a stream from open_memstream."""
    size = handle.buffer.load(int, 8)
    copy = new_freeable(size + 1)
    if copy:
        write_bytes(copy, handle.buffer.load(int), size)
    handle.text_cell.store(Pointer, copy)
    handle.size_cell.store(int, size)


@by_hand("int fflush|fflush_unlocked(FILE?)")
def fflush(stream: Pointer) -> int:
    if stream and FILE.find(stream).text_cell:
        # The lock keeps glibc's buffer in place while it is copied.
        _lock(stream)
        _flush(stream)
        _show_memory_stream(FILE.find(stream))
        _unlock(stream)
    return int(_flush(stream))


@by_hand("int fclose|pclose(FILE)")
def fclose(stream: Pointer) -> int:
    handle = FILE.find(stream)
    result = handles.close(handle)
    if handle.text_cell and not handle.host:
        _show_memory_stream(handle)
        host.free(handle.buffer.load(int))
    return result
