"""The table of libc, as tests see it."""

import pkgutil
from functools import cache
from importlib import import_module

from ferrule.runtime.libc import groups
from ferrule.runtime.libc.wrappers import ROWS

HEADERS = """
arpa/inet assert complex ctype dirent dlfcn err errno error fcntl fenv fnmatch ftw getopt glob
gnu/libc-version grp iconv inttypes langinfo libintl locale math net/if netdb poll pthread pwd regex
sched search semaphore signal spawn stdio stdio_ext stdlib string strings sys/epoll sys/eventfd
sys/file sys/inotify sys/ioctl sys/mman sys/random sys/resource sys/select sys/sendfile sys/socket
sys/stat sys/statfs sys/statvfs sys/sysinfo sys/sysmacros sys/time sys/timerfd sys/times sys/uio
sys/utsname sys/wait sys/xattr sys/auxv syslog termios threads time uchar unistd utime wchar wctype
"""
PRELUDE = "#define _GNU_SOURCE\n" + "".join(f"#include <{name}.h>\n" for name in HEADERS.split())


@cache
def rows():
    for group in pkgutil.iter_modules(groups.__path__):
        import_module(f"{groups.__name__}.{group.name}")
    return sorted(ROWS, key=lambda row: row.names)


def passed(row):
    """The rules of the arguments that C passes."""
    return [rule for rule in row.params if rule.implied is None]
