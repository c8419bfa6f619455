"""dirent.h."""

from errno import ENOMEM
from typing import Final

from ferrule.runtime.gc import malloc
from ferrule.runtime.libc import handles, permissions
from ferrule.runtime.libc.errors import errno, fail, set_errno
from ferrule.runtime.libc.groups.sorting import sort
from ferrule.runtime.libc.handles import HANDLES
from ferrule.runtime.libc.layouts import DIRENT_NAME
from ferrule.runtime.libc.memory import new_freeable
from ferrule.runtime.libc.text import string_length
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import NULL, Int32, Pointer, indirect

wrap("""
DIR    opendir(str) files
dirent readdir|readdir64(DIR) blocks locked
void   rewinddir(DIR) locked
void   seekdir(DIR, long) locked
long   telldir(DIR)
int    dirfd(DIR)
""")

_DIR: Final = HANDLES["DIR"]

_open = checked("DIR opendir(str) files")
_open_descriptor = checked("DIR fdopendir(fd) files")
_read = checked("dirent readdir(DIR) blocks locked")
_collate = checked("int strcoll(str, str)")
_compare_versions = checked("int strverscmp(str, str)")
_selects = indirect(Int32, Pointer)


@by_hand("DIR fdopendir(fd) files")
def fdopendir(descriptor: int) -> Pointer:
    directory: Pointer = _open_descriptor(descriptor)
    if directory:
        permissions.disown(descriptor)
    return directory


@by_hand("int closedir(DIR) blocks")
def closedir(directory: Pointer) -> int:
    return handles.close(_DIR.find(directory))


@by_hand("int readdir_r|readdir64_r(DIR, kept into, out[8]) blocks")
def readdir_r(directory: Pointer, entry: Pointer, result: Pointer) -> int:
    saved = errno()
    set_errno(0)
    found = _read(directory)
    error = errno()
    set_errno(saved)
    if found:
        entry.copy_from(found, DIRENT_NAME + string_length(found + DIRENT_NAME) + 1)
    result.store(Pointer, entry if found else NULL)
    return error


@by_hand("int scandir|scandir64(str, out[8], callback?, callback?) files")
def scandir(path: Pointer, result: Pointer, select: Pointer, compare: Pointer) -> int:
    result.check(8, True)
    directory = _open(path)
    if not directory:
        return -1
    entries, count = NULL, 0
    while found := _read(directory):
        if select and not _selects(select, found):
            continue
        if not count & count - 1:
            entries = malloc.realloc(entries, 16 * count + 8)
        entry = new_freeable(found.room())
        if not entries or not entry:
            closedir(directory)
            return fail(ENOMEM)
        entry.copy_from(found, found.room())
        entries.store(Pointer, entry, 8 * count)
        count += 1
    closedir(directory)
    if compare:
        sort(entries, count, 8, (compare, False, NULL))
    result.store(Pointer, entries)
    return count


@by_hand("int alphasort|alphasort64(in[8], ptr)")
def alphasort(left: Pointer, right: Pointer) -> int:
    return int(_collate(left.load(Pointer) + DIRENT_NAME, right.load(Pointer) + DIRENT_NAME))


@by_hand("int versionsort|versionsort64(in[8], ptr)")
def versionsort(left: Pointer, right: Pointer) -> int:
    names = (left.load(Pointer) + DIRENT_NAME, right.load(Pointer) + DIRENT_NAME)
    return int(_compare_versions(*names))
