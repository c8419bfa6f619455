"""unistd.h, fcntl.h and sys/uio.h: opening, reading, writing and closing descriptors."""

import os
from typing import Final

from ferrule.runtime.libc import permissions
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import Pointer, UInt32, inline

wrap("""
opened_fd creat|creat64(str, uint) files
int   close(spent_fd)
long  read(fd, into[count], size count)
long  write(fd, from[count], size count)
long  pread|pread64(fd, into[count], size count, long)
long  pwrite|pwrite64(fd, from[count], size count, long)
long  readv(fd, into_each[count], int count)
long  writev(fd, from_each[count], int count)
long  preadv|preadv64(fd, into_each[count], int count, long)
long  pwritev|pwritev64(fd, from_each[count], int count, long)
long  lseek|lseek64(fd, long, int)
fd    dup(fd)
int   pipe(fd_pair)
int   pipe2(fd_pair, int)
int   isatty(fd)
int   fsync(fd)
int   fdatasync(fd)
int   ftruncate|ftruncate64(fd, long) files
int   flock(fd, int)
int   lockf|lockf64(fd, int, long)
int   posix_fadvise|posix_fadvise64(fd, long, long, int)
int   posix_fallocate|posix_fallocate64(fd, long, long) files
int   fallocate|fallocate64(fd, int, long, long) files
long  sendfile|sendfile64(fd, fd, out[long]?, size)
long  copy_file_range(fd, out[long]?, fd, out[long]?, size, uint)
long  splice(fd, out[long]?, fd, out[long]?, size, uint)
int   sync_file_range(fd, long, long, uint)
int   close_range(uint, uint, int) files
void  closefrom(int) files
""")

_CREATING: Final = os.O_CREAT | os.O_TMPFILE & ~os.O_DIRECTORY
_AT_FDCWD: Final = -100

_open = checked("opened_fd openat(int, str, int, uint) files")
_duplicate_onto = checked("fd dup2(fd, int)")
_duplicate_with = checked("fd dup3(fd, int, int)")


@by_hand("opened_fd openat|openat64(fd, str, int, ...) files")
def openat(directory: int, path: Pointer, flags: int, extra: Pointer) -> int:
    return int(_open(directory, path, flags, extra.load(UInt32) if flags & _CREATING else 0))


@by_hand("opened_fd open|open64(str, int, ...) files")
def open_(path: Pointer, flags: int, extra: Pointer) -> int:
    return openat(_AT_FDCWD, path, flags, extra)


@inline
def _replaceable(descriptor: int) -> int:
    return descriptor if permissions.may_close(descriptor) else -1


@by_hand("fd dup2(fd, fd)")
def dup2(old: int, new: int) -> int:
    return int(_duplicate_onto(old, _replaceable(new)))


@by_hand("fd dup3(fd, fd, int)")
def dup3(old: int, new: int, flags: int) -> int:
    return int(_duplicate_with(old, _replaceable(new), flags))
