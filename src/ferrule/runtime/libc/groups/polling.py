"""Waiting for descriptors."""

from typing import Final

from ferrule.ir import entries
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import NULL, Capability, Pointer, external

wrap("""
int poll(out[pollfd*count], size count, int) blocks
int ppoll(out[pollfd*count], size count, in[timespec]?, in[sigset_t]?) blocks
fd  eventfd(uint, int)
int eventfd_read(fd, out[long])
int eventfd_write(fd, size)
fd  timerfd_create(int, int)
int timerfd_settime(fd, int, in[itimerspec], out[itimerspec]?)
int timerfd_gettime(fd, out[itimerspec])
fd  inotify_init() files
fd  inotify_init1(int) files
int inotify_add_watch(fd, str, uint) files
int inotify_rm_watch(fd, int)
fd  epoll_create(int)
fd  epoll_create1(int)
""")

_SET_BITS: Final = 1024
_EVENT_SIZE: Final = 12
_EVENT_DATA: Final = 4

_SETS: Final = "int, out[fd_set]?, out[fd_set]?, out[fd_set]?"
_select = checked(f"int select({_SETS}, out[timeval]?) blocks")
_pselect = checked(f"int pselect({_SETS}, in[timespec]?, in[sigset_t]?) blocks")
_control = checked("int epoll_ctl(fd, int, fd, in[epoll_event]?)")
_wait = checked("int epoll_pwait(fd, into[epoll_event*count], int count, int, in[sigset_t]?)")
_expose = external(entries.EXPOSE.name, None, Capability)
_recover = external(entries.RECOVER.name, Capability, int)


@by_hand(f"int select({_SETS}, out[timeval]?) blocks")
def select(count: int, read: Pointer, write: Pointer, other: Pointer, timeout: Pointer) -> int:
    return int(_select(min(count, _SET_BITS), read, write, other, timeout))


@by_hand(f"int pselect({_SETS}, in[timespec]?, in[sigset_t]?) blocks")
def pselect(
    count: int, read: Pointer, write: Pointer, other: Pointer, timeout: Pointer, mask: Pointer
) -> int:
    return int(_pselect(min(count, _SET_BITS), read, write, other, timeout, mask))


# An event's data passes through the kernel as an integer, so it is treated as C treats a cast.
@by_hand("int epoll_ctl(fd, int, fd, in[epoll_event]?)")
def epoll_ctl(poller: int, operation: int, descriptor: int, event: Pointer) -> int:
    if event and event.load(Pointer, _EVENT_DATA).lower:
        _expose(event.load(Pointer, _EVENT_DATA).lower)
    return int(_control(poller, operation, descriptor, event))


@by_hand("int epoll_pwait(fd, into[epoll_event*count], int count, int, in[sigset_t]?)")
def epoll_pwait(poller: int, events: Pointer, count: int, timeout: int, mask: Pointer) -> int:
    ready: int = _wait(poller, events, count, timeout, mask)
    for offset in range(_EVENT_DATA, ready * _EVENT_SIZE, _EVENT_SIZE):
        address = events.load(int, offset)
        events.store(Pointer, Pointer(_recover(address), address), offset)
    return ready


@by_hand("int epoll_wait(fd, into[epoll_event*count], int count, int)")
def epoll_wait(poller: int, events: Pointer, count: int, timeout: int) -> int:
    return epoll_pwait(poller, events, count, timeout, NULL)
