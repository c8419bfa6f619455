"""FILE, DIR and their like: objects that C can point to but not read, which stand for glibc's.

A handle's header allows no access, and has its kind in place of a write upper. Only the runtime
writes headers, so no other object passes for one. Each call holds the handle while glibc works.
Closing forbids new calls at once, and glibc's object goes when the last one leaves.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, NoReturn

from ferrule import abi
from ferrule.runtime.faults import stop
from ferrule.runtime.libc.errors import lend_errno, take_errno, thread_state
from ferrule.runtime.libc.memory import new_object, whole
from ferrule.runtime.libc.permissions import close_descriptors
from ferrule.runtime.system import (
    NULL,
    Int32,
    Pointer,
    Record,
    address_of,
    atomic_add,
    cold,
    compare_and_swap,
    export,
    foreign,
    indirect,
    inline,
    load_word,
    native,
    offset_of,
    static,
    store_word,
    thread,
)
from ferrule.runtime.threads import Lock, begin_blocking, end_blocking

_CLOSED: Final = 1 << 62

_call_closer = indirect(Int32, int)


class Handle(Record):
    host: int  # 0 once it is gone
    users: int  # the calls in progress, plus _CLOSED
    last_user: int  # the thread that last finished one
    closer: int  # the address of what frees `host`
    previous: Pointer
    next: Pointer
    buffer: Pointer  # what glibc keeps a pointer to
    locker: int  # the thread that has called flockfile
    lock_depth: int
    # For open_memstream: where C wants to be told of the text.
    text_cell: Pointer
    size_cell: Pointer


_USERS: Final = offset_of(Handle, "users")


class _OpenHandles(Record):
    first: Pointer


_open = static(_OpenHandles)
_open_lock = static(Lock)


@dataclass(frozen=True)
class HandleKind:
    name: str
    tag: int
    closer: Callable[..., int]
    failure: int = 0  # what glibc's constructors give in place of one
    # If C's headers reach into the structure: its size. Its first word then holds the handle.
    size: int = 0

    @inline
    def find(self, pointer: Pointer) -> Handle:
        if self.size:
            pointer = pointer.load(Pointer)
        lower = pointer.lower
        if not lower or pointer.address != lower or load_word(lower + abi.WRITE_UPPER) != self.tag:
            if not lower:
                _stop_without_capability(pointer)
            stop("bad-argument", f"not a {self.name}")
        return Handle(lower)

    @inline
    def new(self, host: int) -> Pointer:
        if host == self.failure:
            return Pointer(0, self.failure)
        return _register(seal(self.tag, host, address_of(self.closer)))

    @inline
    def embed(self, structure: Pointer, state: Pointer) -> None:
        """Make C's `structure` stand for glibc's, which is in the private object `state`."""
        structure.check(self.size, True)
        handle = self.new(state.address)
        Handle(handle.lower).buffer = state
        structure.store(Pointer, handle)


def _kinds(*rows: tuple[str, str, int, int]) -> dict[str, HandleKind]:
    # The tags from 32 to 127 are for these.
    return {
        name: HandleKind(name, tag, foreign(closer, Int32, int), failure, size)
        for tag, (name, closer, failure, size) in enumerate(rows, 32)
    }


HANDLES: Final = _kinds(
    ("FILE", "fclose", 0, 0),
    ("DIR", "closedir", 0, 0),
    ("locale_t", "freelocale", 0, 232),
    ("iconv_t", "iconv_close", -1, 0),
    ("regex_t", "regfree", 0, 64),
    ("posix_spawnattr_t", "posix_spawnattr_destroy", 0, 336),
    ("posix_spawn_file_actions_t", "posix_spawn_file_actions_destroy", 0, 80),
)
FILE: Final = HANDLES["FILE"]


@cold
def _stop_without_capability(pointer: Pointer) -> NoReturn:
    pointer.check(1)
    stop("no-capability")


@cold
def _stop_closed() -> NoReturn:
    stop("use-after-free", "a handle of the C library was used after it was closed")


@inline
def require_open(handle: Handle) -> None:
    if handle.users >= _CLOSED:
        _stop_closed()


@native
def seal(tag: int, host: int, closer: int) -> Pointer:
    """A handle that a reset leaves alone."""
    handle = Handle(new_object(Handle.SIZE).lower)
    handle.host = host
    handle.closer = closer
    store_word(handle + abi.READ_UPPER, abi.NO_ACCESS)
    store_word(handle + abi.WRITE_UPPER, tag)
    return whole(handle)


@native
def _register(pointer: Pointer) -> Pointer:
    _open_lock.acquire()
    Handle(pointer.lower).next = _open.first
    if _open.first:
        Handle(_open.first.lower).previous = pointer
    _open.first = pointer
    _open_lock.release()
    return pointer


@inline
def _unregister(handle: Handle) -> None:
    _open_lock.acquire()
    if handle.next:
        Handle(handle.next.lower).previous = handle.previous
    if handle.previous:
        Handle(handle.previous.lower).next = handle.next
    elif _open.first.lower == handle:
        _open.first = handle.next
    handle.next = NULL
    handle.previous = NULL
    _open_lock.release()


@inline
def _add_while_open(handle: Handle, amount: int) -> int:
    while True:
        users = handle.users
        if users >= _CLOSED:
            _stop_closed()
        if compare_and_swap(handle + _USERS, users, users + amount) == users:
            return users


@native
def hold(handle: Handle) -> None:
    _add_while_open(handle, 1)


@native
def release(handle: Handle) -> None:
    if atomic_add(handle + _USERS, -1) == _CLOSED + 1:
        _destroy(handle)


@native
def begin_call(handle: Handle) -> None:
    _add_while_open(handle, 1)
    thread_state().handle_in_use = handle


@inline
def end_call(handle: Handle) -> None:
    thread_state().handle_in_use = 0
    handle.last_user = thread()
    release(handle)


@native
def close(handle: Handle) -> int:
    """Gives what glibc's function gave, or 0 if another thread will be the one to call it."""
    return 0 if _add_while_open(handle, _CLOSED) else _destroy(handle)


@cold
def _destroy(handle: Handle) -> int:
    begin_blocking(True, False)
    location = lend_errno()
    result = _call_closer(handle.closer, handle.host)
    take_errno(location)
    end_blocking()
    handle.host = 0
    _unregister(handle)
    return result


@export(abi.RUNTIME_PREFIX + "libc_release")
def release_everything() -> None:
    """Close all that C left open. No C code may be running."""
    while _open.first:
        handle = Handle(_open.first.lower)
        handle.users = _CLOSED
        _destroy(handle)
    close_descriptors()
