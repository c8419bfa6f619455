"""The structures that cross between C and glibc, and how those that hold pointers are copied."""

from dataclasses import dataclass
from typing import Final

from ferrule.runtime.libc.memory import copy_of
from ferrule.runtime.libc.text import NARROW, copy_of_text, copy_of_texts
from ferrule.runtime.system import Pointer, inline, load_word, scratch, store_word

DIRENT_NAME: Final = 19
DIRENT_SIZE: Final = 280
_NAME_SIZE: Final = 64


@dataclass(frozen=True)
class Layout:
    """`texts` and `lists` are the offsets of its `char *` and its `char **` fields."""

    c_name: str
    size: int
    texts: tuple[int, ...] = ()
    lists: tuple[int, ...] = ()

    @inline
    def copy_out(self, address: int) -> Pointer:
        """glibc's structure and all that it points to, as objects for C."""
        copy = copy_of(address, self.size)
        self.copy_fields_out(copy, address)
        return copy

    @inline
    def copy_fields_out(self, copy: Pointer, address: int) -> None:
        for offset in self.texts:
            copy.store(Pointer, copy_of_text(load_word(address + offset)), offset)
        for offset in self.lists:
            copy.store(Pointer, copy_of_texts(load_word(address + offset)), offset)

    @inline
    def copy_fields_in(self, copy: int, original: Pointer) -> None:
        """Programs leave such fields as tm_zone unset, so a bad one becomes null, not a fault."""
        for offset in self.texts:
            name = original.load(Pointer, offset)
            room = min(name.room(), _NAME_SIZE - 1)
            length = NARROW.measure(name.address, room)
            private = NARROW.write(scratch(_NAME_SIZE), name.address, length)
            store_word(copy + offset, private if room else 0)
        for offset in self.lists:
            store_word(copy + offset, 0)


def _layouts(*layouts: Layout) -> dict[str, Layout]:
    return {layout.c_name.removeprefix("struct ").replace(" ", "_"): layout for layout in layouts}


LAYOUTS: Final = _layouts(
    Layout("int", 4),
    Layout("long", 8),
    Layout("float", 4),
    Layout("double", 8),
    Layout("long double", 16),
    Layout("wchar_t", 4),
    Layout("fexcept_t", 2),
    Layout("fenv_t", 32),
    Layout("fd_set", 128),
    Layout("sigset_t", 128),
    Layout("siginfo_t", 128),
    Layout("struct epoll_event", 12),
    Layout("struct flock", 32),
    Layout("struct itimerspec", 32),
    Layout("struct itimerval", 32),
    Layout("struct pollfd", 8),
    Layout("struct rlimit", 16),
    Layout("struct rusage", 144),
    Layout("struct sched_param", 4),
    Layout("struct stat", 144),
    Layout("struct statfs", 120),
    Layout("struct statvfs", 112),
    Layout("struct statx", 256),
    Layout("struct sysinfo", 112),
    Layout("struct termios", 60),
    Layout("struct timespec", 16),
    Layout("struct timeval", 16),
    Layout("struct timezone", 8),
    Layout("struct tms", 32),
    Layout("struct utimbuf", 16),
    Layout("struct utsname", 390),
    Layout("struct winsize", 8),
    Layout("struct tm", 56, texts=(48,)),
    Layout("struct lconv", 96, texts=tuple(range(0, 80, 8))),
    Layout("struct passwd", 48, texts=(0, 8, 24, 32, 40)),
    Layout("struct group", 32, texts=(0, 8), lists=(24,)),
    Layout("struct servent", 32, texts=(0, 24), lists=(8,)),
    Layout("struct protoent", 24, texts=(0,), lists=(8,)),
)
