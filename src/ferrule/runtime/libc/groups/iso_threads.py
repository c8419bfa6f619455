"""threads.h, over pthreads. Its types have the same layouts."""

from collections.abc import Callable
from errno import EBUSY, EINTR, ENOMEM, ETIMEDOUT
from typing import Any, Final, NoReturn

from ferrule.runtime.libc.errors import errno
from ferrule.runtime.libc.groups import pthread, pthread_sync
from ferrule.runtime.system import (
    NULL,
    Int32,
    Pointer,
    UInt32,
    export,
    external,
    inline,
    local,
)

_SUCCESS, _BUSY, _ERROR, _NO_MEMORY, _TIMED_OUT = range(5)
_STATUSES: Final = {0: _SUCCESS, EBUSY: _BUSY, ENOMEM: _NO_MEMORY, ETIMEDOUT: _TIMED_OUT}
_RECURSIVE: Final = 1  # in both interfaces

_nanosleep = external("nanosleep", Int32, Pointer, Pointer)


@inline
def _status(error: int) -> int:
    for number, status in _STATUSES.items():
        if error == number:
            return status
    return _ERROR


def _rename(name: str, target: Callable[..., Any], result: Any, *params: Any) -> None:
    """`result` is `_status` where an error number becomes a status."""

    @export(name, signature=(params, Int32 if result is _status else result))
    def renamed(*args: Any) -> Any:
        value = target(*args)
        return _status(value) if result is _status else value


_rename("thrd_current", pthread.pthread_self, int)
_rename("thrd_equal", pthread.pthread_equal, Int32, int, int)
_rename("thrd_detach", pthread.pthread_detach, _status, int)
_rename("thrd_yield", external("sched_yield", Int32), None)
_rename("tss_create", pthread.pthread_key_create, _status, Pointer, Pointer)
_rename("tss_delete", pthread.pthread_key_delete, None, UInt32)
_rename("tss_get", pthread.pthread_getspecific, Pointer, UInt32)
_rename("tss_set", pthread.pthread_setspecific, _status, UInt32, Pointer)
_rename("call_once", pthread_sync.pthread_once, None, Pointer, Pointer)
_rename("mtx_destroy", pthread_sync.pthread_mutex_destroy, None, Pointer)
_rename("mtx_lock", pthread_sync.pthread_mutex_lock, _status, Pointer)
_rename("mtx_trylock", pthread_sync.pthread_mutex_trylock, _status, Pointer)
_rename("mtx_timedlock", pthread_sync.pthread_mutex_timedlock, _status, Pointer, Pointer)
_rename("mtx_unlock", pthread_sync.pthread_mutex_unlock, _status, Pointer)
_rename("cnd_destroy", pthread_sync.destroy_event, None, Pointer)
_rename("cnd_signal", pthread_sync.pthread_cond_signal, _status, Pointer)
_rename("cnd_broadcast", pthread_sync.pthread_cond_broadcast, _status, Pointer)
_rename("cnd_wait", pthread_sync.pthread_cond_wait, _status, Pointer, Pointer)
_rename("cnd_timedwait", pthread_sync.pthread_cond_timedwait, _status, Pointer, Pointer, Pointer)


@export("thrd_create")
def thrd_create(identity: Pointer, routine: Pointer, argument: Pointer) -> Int32:
    """The routine's int becomes a pointer as in any call through another signature."""
    return _status(pthread.pthread_create(identity, NULL, routine, argument))


@export("thrd_exit")
def thrd_exit(result: Int32) -> NoReturn:
    pthread.pthread_exit(Pointer(0, result))


@export("thrd_join")
def thrd_join(serial: int, result: Pointer) -> Int32:
    cell = local(8)
    error = pthread.pthread_join(serial, cell)
    if result and not error:
        result.store(Int32, cell.load(Int32))
    return _status(error)


@export("thrd_sleep")
def thrd_sleep(duration: Pointer, remaining: Pointer) -> Int32:
    if _nanosleep(duration, remaining) == 0:
        return 0
    return -1 if errno() == EINTR else -2


@export("mtx_init")
def mtx_init(mutex: Pointer, kind: Int32) -> Int32:
    attributes = local(4)
    attributes.store(Int32, kind & _RECURSIVE)
    return _status(pthread_sync.pthread_mutex_init(mutex, attributes))


@export("cnd_init")
def cnd_init(condition: Pointer) -> Int32:
    return _status(pthread_sync.pthread_cond_init(condition, NULL))
