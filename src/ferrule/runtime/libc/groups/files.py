"""unistd.h, sys/stat.h and their neighbours: files by name."""

from ferrule.runtime.gc import malloc
from ferrule.runtime.libc.text import NARROW, string_length
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import NULL, Pointer

wrap("""
int   stat|stat64(str, out[stat]) files
int   lstat|lstat64(str, out[stat]) files
int   fstat|fstat64(fd, out[stat])
int   fstatat|fstatat64(fd, str, out[stat], int) files
int   statx(fd, str, int, uint, out[statx]) files
int   statfs|statfs64(str, out[statfs]) files
int   fstatfs|fstatfs64(fd, out[statfs])
int   statvfs|statvfs64(str, out[statvfs]) files
int   fstatvfs|fstatvfs64(fd, out[statvfs])
int   access(str, int) files
int   euidaccess|eaccess(str, int) files
int   faccessat(fd, str, int, int) files
int   chmod(str, uint) files
int   lchmod(str, uint) files
int   fchmod(fd, uint) files
int   fchmodat(fd, str, uint, int) files
int   chown(str, uint, uint) files
int   lchown(str, uint, uint) files
int   fchown(fd, uint, uint) files
int   fchownat(fd, str, uint, uint, int) files
uint  umask(uint) files
int   link(str, str) files
int   linkat(fd, str, fd, str, int) files
int   symlink(str, str) files
int   symlinkat(str, fd, str) files
long  readlink(str, into[size], size size) files
long  readlinkat(fd, str, into[size], size size) files
int   unlink(str) files
int   unlinkat(fd, str, int) files
int   truncate|truncate64(str, long) files
int   mkdir(str, uint) files
int   mkdirat(fd, str, uint) files
int   rmdir(str) files
int   mkfifo(str, uint) files
int   mkfifoat(fd, str, uint) files
int   mknod(str, uint, size) files
int   mknodat(fd, str, uint, size) files
int   chdir(str) files
int   fchdir(fd) files
allocated get_current_dir_name() files
allocated canonicalize_file_name(str) files
int   utime(str, in[utimbuf]?) files
int   utimes(str, in[2*timeval]?) files
int   lutimes(str, in[2*timeval]?) files
int   futimes(fd, in[2*timeval]?) files
int   futimens(fd, in[2*timespec]?) files
int   utimensat(fd, str, in[2*timespec]?, int) files
long  pathconf(str, int) files
long  fpathconf(fd, int)
void  sync() files
int   syncfs(fd) files
opened_fd mkstemp|mkstemp64(template) files
opened_fd mkstemps|mkstemps64(template, int) files
opened_fd mkostemp|mkostemp64(template, int) files
within[name] mkdtemp(template name) files
within[name] mktemp(template name) files
uint  gnu_dev_major(size) pure
uint  gnu_dev_minor(size) pure
size  gnu_dev_makedev(uint, uint) pure
""")

_current_directory = checked("within[path] getcwd(out[size] path, size size) files")
_allocated_directory = checked("allocated getcwd_allocating(ignored, size) via=getcwd files")
_resolve = checked("allocated realpath(str, ignored) files")


@by_hand("within[path] getcwd(out[size]? path, size size) files")
def getcwd(path: Pointer, size: int) -> Pointer:
    made: Pointer = _current_directory(path, size) if path else _allocated_directory(NULL, size)
    return malloc.realloc(made, size) if made and size and not path else made


@by_hand("within[resolved] realpath(str, into? resolved) files")
def realpath(path: Pointer, resolved: Pointer) -> Pointer:
    if resolved:
        resolved.check(1, True)
    made: Pointer = _resolve(path, NULL)
    if not made or not resolved:
        return made
    NARROW.place(resolved, made.address, string_length(made))
    malloc.free(made)
    return resolved
