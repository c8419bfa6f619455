"""Starting, ending and naming threads, and their specific data.

A pthread_t is a serial number. It is looked up among the live *tasks*, so a stale or made-up one
is ESRCH, never an address.
"""

from collections.abc import Callable
from errno import EAGAIN, EDEADLK, EINVAL, EPERM, ESRCH
from typing import Final, NoReturn

from ferrule.runtime.heap_locals import end_locals
from ferrule.runtime.jumps import longjmp
from ferrule.runtime.libc.groups.pthread_sync import api, define_attribute
from ferrule.runtime.libc.memory import new_object, whole
from ferrule.runtime.libc.permissions import allowed
from ferrule.runtime.libc.wrappers import wrap
from ferrule.runtime.lifecycle import new_thread
from ferrule.runtime.spawning import BEFORE_FORK, end_thread, spawn, wait_for_others
from ferrule.runtime.system import (
    NULL,
    Array,
    Int32,
    Pointer,
    Record,
    UInt32,
    address_of,
    atomic_load,
    atomic_store,
    below,
    embedded,
    export,
    external,
    foreign,
    indirect,
    inline,
    native,
    offset_of,
    poll,
    static,
)
from ferrule.runtime.threads import (
    EVERYONE,
    Lock,
    blocking,
    current,
    futex_wait,
    futex_wake,
    process,
)

wrap("int sched_yield|pthread_yield() blocks")

_KEYS: Final = 1024
_DESTRUCTOR_ROUNDS: Final = 4
_SMALLEST_STACK: Final = 16384
_ATTRIBUTES_SIZE: Final = 56
_ATTRIBUTE_STACK_SIZE: Final = 8
_FORK_HANDLERS_SIZE: Final = 24
_CLEANUP_OUTER: Final = 72  # spare room in glibc's __pthread_unwind_buf_t

_exit: Callable[..., NoReturn] = external("exit", NoReturn, Int32)
_host_self = foreign("pthread_self", int)
_host_kill = foreign("pthread_kill", Int32, int, Int32)


class _Task(Record):
    """A heap object that C has no capability for."""

    has_ended: int
    serial: int
    host: int  # glibc's name for it, until it has ended
    next: Pointer
    routine: Pointer  # null in the first thread
    value: Pointer  # its argument, and then its result
    cleanup: Pointer  # the innermost pthread_cleanup_push
    specifics: Pointer  # a `_Specific` for each key, up to the highest that it has set
    is_claimed: bool  # detached, or being joined
    is_detached: bool
    cancellation: Array[Int32] = embedded(2)  # its state and its type


class _Specific(Record):
    value: Pointer
    generation: int


class _Registry(Record):
    lock: Lock = embedded()
    first: Pointer
    last_serial: int
    fork_handlers: Pointer  # three for each pthread_atfork, in the order of the stages
    # A key's is odd while it is in use, so that a new key does not see a deleted one's values.
    generations: Array[int] = embedded(_KEYS)
    destructors: Array[Pointer] = embedded(_KEYS)


_registry = static(_Registry)


@native
def _new_task() -> _Task:
    task = _Task(new_object(_Task.SIZE).lower)
    _registry.lock.acquire()
    _registry.last_serial += 1
    task.serial, task.next = _registry.last_serial, _registry.first
    _registry.first = whole(task)
    _registry.lock.release()
    return task


@native
def _own_task() -> _Task:
    me = current()
    if not me.task:
        me.task = _new_task()
        _Task(me.task).host = _host_self()
    return _Task(me.task)


@native
def _find(serial: int) -> _Task:
    """With the registry's lock held, as for `_forget`."""
    task = _Task(_registry.first.lower)
    while task and task.serial != serial:
        task = _Task(task.next.lower)
    return task


@native
def _forget(task: _Task) -> None:
    link = Array[Pointer](_registry + offset_of(_Registry, "first"))
    while link[0].lower != task:
        link = Array[Pointer](link[0].lower + offset_of(_Task, "next"))
    link[0] = task.next


@export("pthread_create")
def pthread_create(
    identity: Pointer, attributes: Pointer, routine: Pointer, argument: Pointer
) -> Int32:
    identity.check(8, True)
    size = attributes.load(int, _ATTRIBUTE_STACK_SIZE) if attributes else 0
    is_detached = bool(attributes) and attributes.load(Int32) & 1 != 0
    if not process.may_spawn:
        return EAGAIN
    task = _new_task()
    task.routine, task.value = routine, argument
    task.is_claimed = task.is_detached = is_detached
    identity.store(int, task.serial)
    made = new_thread(size if size >= _SMALLEST_STACK else process.stack_size)
    if made:
        made.task = task
    host = spawn(made, address_of(_run), task) if made else 0
    _registry.lock.acquire()
    task.host = host
    if not host:
        _forget(task)
    _registry.lock.release()
    return 0 if host else EAGAIN


@native
def _run(task: _Task) -> None:
    task.host = _host_self()
    task.value = indirect(Pointer, Pointer)(task.routine, task.value)
    _finish(task)


@native
def _finish(task: _Task) -> None:
    for _ in range(_DESTRUCTOR_ROUNDS):
        key = 0
        while key * _Specific.SIZE < task.specifics.room():
            value, destructor = pthread_getspecific(key), _registry.destructors[key]
            if value and destructor:
                pthread_setspecific(key, NULL)
                indirect(None, Pointer)(destructor, value)
            key += 1
    end_locals(0)  # before anyone can join
    _registry.lock.acquire()
    atomic_store(task, 1)
    if task.is_detached:
        _forget(task)
    _registry.lock.release()
    futex_wake(task, EVERYONE)


@export("pthread_exit")
def pthread_exit(result: Pointer) -> NoReturn:
    _own_task().value = result
    _unwind(NULL)


# pthread_cleanup_push is a setjmp, whose second return runs the routine and then unwinds further.
@export("__pthread_unwind_next")
def _unwind(_: Pointer) -> NoReturn:
    task = _own_task()
    if cleanup := task.cleanup:
        _pop_cleanup(cleanup)
        longjmp(cleanup, 1)
    _finish(task)
    if task.routine:
        end_thread()
    wait_for_others()
    _exit(0)


@export("__pthread_register_cancel")
def _push_cleanup(cleanup: Pointer) -> None:
    task = _own_task()
    cleanup.store(Pointer, task.cleanup, _CLEANUP_OUTER)
    task.cleanup = cleanup


@export("__pthread_unregister_cancel")
def _pop_cleanup(cleanup: Pointer) -> None:
    _own_task().cleanup = cleanup.load(Pointer, _CLEANUP_OUTER)


@native
def _claim(serial: int, detaches: bool) -> tuple[_Task, int]:
    """The task, which only one caller may join or detach, and an error number."""
    _registry.lock.acquire()
    task = _find(serial)
    error = ESRCH if not task else EINVAL if task.is_claimed else 0
    if not error:
        task.is_claimed, task.is_detached = True, detaches
        if detaches and task.has_ended:
            _forget(task)
    _registry.lock.release()
    return task, error


@api()
def pthread_join(serial: int, result: Pointer) -> Int32:
    if serial == pthread_self():
        return EDEADLK
    task, error = _claim(serial, False)
    if error:
        return error
    while not atomic_load(task):
        blocking(futex_wait, task, 0)
    _registry.lock.acquire()
    _forget(task)
    _registry.lock.release()
    if result:
        result.store(Pointer, task.value)
    return 0


@api()
def pthread_detach(serial: int) -> Int32:
    return _claim(serial, True)[1]


@api()
def pthread_self() -> int:
    return _own_task().serial


@api()
def pthread_equal(one: int, other: int) -> Int32:
    return one == other


@api()
def pthread_kill(serial: int, number: Int32) -> Int32:
    if not allowed("signals"):
        return EPERM
    _registry.lock.acquire()
    task = _find(serial)
    error = 0 if task else ESRCH
    if task and task.host and not task.has_ended:
        error = _host_kill(task.host, number)
    _registry.lock.release()
    poll()
    return error


def _define_cancellation_setting(name: str, index: int) -> None:
    """No thread can be cancelled, so these are only remembered."""

    @api(name)
    def setter(value: UInt32, old: Pointer) -> Int32:
        if value > 1:
            return EINVAL
        settings = _own_task().cancellation
        if old:
            old.store(Int32, settings[index])
        settings[index] = value
        return 0


_define_cancellation_setting("pthread_setcancelstate", 0)
_define_cancellation_setting("pthread_setcanceltype", 1)


@export("pthread_atfork")
def pthread_atfork(before: Pointer, in_parent: Pointer, in_child: Pointer) -> Int32:
    _registry.lock.acquire()
    size = _registry.fork_handlers.room()
    handlers = new_object(size + _FORK_HANDLERS_SIZE)
    handlers.copy_from(_registry.fork_handlers, size)
    for stage, handler in enumerate((before, in_parent, in_child)):
        handlers.store(Pointer, handler, size + 8 * stage)
    _registry.fork_handlers = handlers
    _registry.lock.release()
    process.around_fork = address_of(_run_fork_handlers)
    return 0


@native
def _run_fork_handlers(stage: int) -> None:
    handlers = _registry.fork_handlers
    size = handlers.room()
    for step in range(0, size, _FORK_HANDLERS_SIZE):
        offset = size - _FORK_HANDLERS_SIZE - step if stage == BEFORE_FORK else step
        if handler := handlers.load(Pointer, offset + 8 * stage):
            indirect(None)(handler)


@export("pthread_key_create")
def pthread_key_create(key: Pointer, destructor: Pointer) -> Int32:
    key.check(4, True)
    _registry.lock.acquire()
    index = 0
    while index < _KEYS and _is_in_use(index):
        index += 1
    if index < _KEYS:
        _registry.generations[index] += 1
        _registry.destructors[index] = destructor
    _registry.lock.release()
    if index == _KEYS:
        return EAGAIN
    key.store(Int32, index)
    return 0


@inline
def _is_in_use(key: int) -> bool:
    return below(key, _KEYS) and _registry.generations[key] & 1 != 0


@api()
def pthread_key_delete(key: UInt32) -> Int32:
    if not _is_in_use(key):
        return EINVAL
    _registry.generations[key] += 1
    return 0


@api()
def pthread_getspecific(key: UInt32) -> Pointer:
    specifics = _own_task().specifics
    if key * _Specific.SIZE >= specifics.room():
        return NULL
    specific = _Specific(specifics.address + key * _Specific.SIZE)
    is_current = key < _KEYS and specific.generation == _registry.generations[key]
    return specific.value if is_current else NULL


@export("pthread_setspecific")
def pthread_setspecific(key: UInt32, value: Pointer) -> Int32:
    if not _is_in_use(key):
        return EINVAL
    task = _own_task()
    old = task.specifics
    if key * _Specific.SIZE >= old.room():
        task.specifics = new_object(min(2 * key + 8, _KEYS) * _Specific.SIZE)
        task.specifics.copy_from(old, old.room())
    specific = _Specific(task.specifics.address + key * _Specific.SIZE)
    specific.value, specific.generation = value, _registry.generations[key]
    return 0


@api("pthread_attr_init", "pthread_attr_destroy")
def pthread_attr_init(attributes: Pointer) -> Int32:
    attributes.fill(0, _ATTRIBUTES_SIZE)
    return 0


@api()
def pthread_attr_setstacksize(attributes: Pointer, size: int) -> Int32:
    if size < _SMALLEST_STACK:
        return EINVAL
    attributes.store(int, size, _ATTRIBUTE_STACK_SIZE)
    return 0


@api()
def pthread_attr_getstacksize(attributes: Pointer, size: Pointer) -> Int32:
    size.store(int, attributes.load(int, _ATTRIBUTE_STACK_SIZE) or process.stack_size)
    return 0


define_attribute("", "detachstate", 0, 1)
define_attribute("", "scope", 1, 0)
define_attribute("", "inheritsched", 2, 1)
