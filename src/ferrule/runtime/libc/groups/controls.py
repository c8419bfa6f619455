"""fcntl, ioctl, syscall and the terminal. A request that is not listed here is refused."""

import fcntl
import termios
from collections.abc import Callable
from errno import EINVAL, ENOSYS, ENOTTY
from typing import Any, Final

from ferrule.runtime.libc.errors import fail
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import Int32, Pointer, UInt32, inline, narrow

wrap("""
int   tcgetattr(fd, out[termios])
int   tcsetattr(fd, int, in[termios]) files
int   tcdrain(fd)
int   tcflush(fd, int) files
int   tcflow(fd, int) files
int   tcsendbreak(fd, int) files
int   tcgetsid(fd)
int   tcgetpgrp(fd)
int   tcsetpgrp(fd, int) processes
uint  cfgetispeed(in[termios]) pure
uint  cfgetospeed(in[termios]) pure
int   cfsetispeed(out[termios], uint)
int   cfsetospeed(out[termios], uint)
int   cfsetspeed(out[termios], uint)
void  cfmakeraw(out[termios])
text  ttyname(fd) locked
int   ttyname_r(fd, out[size], size size)
fd    posix_openpt(int) files
int   grantpt(fd)
int   unlockpt(fd)
text  ptsname(fd) locked
int   ptsname_r(fd, out[size], size size)
text  getpass(str) files locked
""")

_F_ADD_SEALS, _F_GET_SEALS = 1033, 1034
_SYS_GETPID, _SYS_GETTID, _SYS_GETRANDOM = 39, 186, 318

Requests = dict[tuple[int, ...], tuple[Callable[..., Any], Any]]


def _requests(target: str, rows: dict[str, tuple[int, ...]]) -> Requests:
    """Each row ends a prototype, and says what the request's argument is."""
    requests: Requests = {}
    for index, (row, numbers) in enumerate(rows.items()):
        result, argument, *flags = row.split()
        line = f"{result} {target}_{index}(fd, long, {argument}) via={target} {' '.join(flags)}"
        kind = {"ignored": None, "int": Int32}.get(argument, Pointer)
        requests[numbers] = checked(line.strip()), kind
    return requests


_FILE_CONTROLS: Final = _requests(
    "fcntl",
    {
        "fd int": (fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC),
        "int ignored": (
            fcntl.F_GETFD,
            fcntl.F_GETFL,
            fcntl.F_GETOWN,
            fcntl.F_GETPIPE_SZ,
            _F_GET_SEALS,
        ),
        "int int": (fcntl.F_SETFD, fcntl.F_SETFL, fcntl.F_SETPIPE_SZ, _F_ADD_SEALS),
        "int int signals": (fcntl.F_SETOWN,),
        "int out[flock]": (fcntl.F_GETLK, fcntl.F_OFD_GETLK),
        "int in[flock]": (fcntl.F_SETLK, fcntl.F_SETLKW, fcntl.F_OFD_SETLK, fcntl.F_OFD_SETLKW),
    },
)
_DEVICE_CONTROLS: Final = _requests(
    "ioctl",
    {
        "int ignored": (termios.FIOCLEX, termios.FIONCLEX),
        "int in[int]": (termios.FIONBIO,),
        "int out[int]": (termios.FIONREAD, termios.TIOCOUTQ, termios.TIOCGPGRP, termios.TIOCMGET),
        "int out[winsize]": (termios.TIOCGWINSZ,),
        "int in[winsize] files": (termios.TIOCSWINSZ,),
        "int int processes": (termios.TIOCSCTTY,),
        "int ignored processes": (termios.TIOCNOTTY,),
    },
)

_identify = checked("long syscall_for_id(long) via=syscall")
_randomise = checked("long getrandom(into[size], size size, uint) blocks")


@inline
def _control(requests: Requests, descriptor: int, request: int, extra: Pointer, error: int) -> int:
    for numbers, (call, kind) in requests.items():
        if request in numbers:
            return int(call(descriptor, request, extra if kind is None else extra.load(kind)))
    return fail(error)


@by_hand("int fcntl|fcntl64(fd, int, ...)")
def fcntl_(descriptor: int, request: int, extra: Pointer) -> int:
    return _control(_FILE_CONTROLS, descriptor, request, extra, EINVAL)


@by_hand("int ioctl(fd, size, ...)")
def ioctl(descriptor: int, request: int, extra: Pointer) -> int:
    return _control(_DEVICE_CONTROLS, descriptor, narrow(UInt32, request), extra, ENOTTY)


@by_hand("long syscall(long, ...) blocks")
def syscall(number: int, extra: Pointer) -> int:
    if number in (_SYS_GETPID, _SYS_GETTID):
        return int(_identify(number))
    if number == _SYS_GETRANDOM:
        return int(_randomise(extra.load(Pointer), extra.load(int, 8), extra.load(UInt32, 16)))
    return fail(ENOSYS)
