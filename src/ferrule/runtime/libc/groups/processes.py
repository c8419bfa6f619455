"""Starting other programs, waiting for them, and limits."""

from collections.abc import Callable
from typing import Any

from ferrule.runtime import spawning
from ferrule.runtime.gc import malloc
from ferrule.runtime.libc.errors import lend_errno, take_errno
from ferrule.runtime.libc.groups.environment import environ, publish
from ferrule.runtime.libc.memory import new_freeable, new_object
from ferrule.runtime.libc.wrappers import by_hand, checked, shared_state, wrap
from ferrule.runtime.system import Pointer, native
from ferrule.runtime.threads import process

wrap("""
int  getpid() pure
int  getppid() pure
int  gettid() pure
int  getpgrp() pure
int  getpgid(int)
int  getsid(int)
int  setpgid(int, int) processes
int  setpgrp() processes
int  setsid() processes
int  wait(out[int]?) processes
int  waitpid(int, out[int]?, int) processes
int  wait3(out[int]?, int, out[rusage]?) processes
int  wait4(int, out[int]?, int, out[rusage]?) processes
int  waitid(int, uint, out[siginfo_t]?, int) processes
int  execve(str, strs, strs?) processes
int  execvpe(str, strs, strs?) processes
int  fexecve(fd, strs, strs) processes
int  nice(int) processes
int  getpriority(int, uint)
int  setpriority(int, uint, int) processes
int  getrlimit|getrlimit64(int, out[rlimit])
int  setrlimit|setrlimit64(int, in[rlimit]) processes
int  getrusage(int, out[rusage])
int  chroot(str) processes
int  sched_getcpu()
int  sched_getscheduler(int)
int  sched_getparam(int, out[sched_param])
int  sched_setscheduler(int, int, in[sched_param]) processes
int  sched_get_priority_min(int)
int  sched_get_priority_max(int)
int  sched_getaffinity(int, size size, into[size])
int  sched_setaffinity(int, size size, from[size]) processes
int  __sched_cpucount(size size, in[size]) pure
""")

_run_shell = checked("int system(str?) processes")
_open_pipe = checked("FILE popen(str, str) processes")
_execute = checked("int execve(str, strs, strs?) processes")
_search_and_execute = checked("int execvpe(str, strs, strs?) processes")


@by_hand("int fork|vfork() processes")
def fork() -> int:
    shared_state.acquire()
    location = lend_errno()
    child = spawning.fork()
    take_errno(location)
    shared_state.release()
    if child == 0:
        process.is_hosted = False  # it must end, not go back to a copy of the host
    return child


@by_hand("ptr __sched_cpualloc(size)")
def allocate_cpu_set(count: int) -> Pointer:
    return new_freeable((count + 63) // 64 * 8)


@by_hand("void __sched_cpufree(kept ptr) frees")
def free_cpu_set(cpus: Pointer) -> None:
    malloc.free(cpus)


@by_hand("int system(str?) processes")
def system(command: Pointer) -> int:
    publish()
    return int(_run_shell(command))


@by_hand("FILE popen(str, str) processes")
def popen(command: Pointer, mode: Pointer) -> Pointer:
    publish()
    stream: Pointer = _open_pipe(command, mode)
    return stream


@native
def _vector(first: Pointer, extra: Pointer) -> Pointer:
    """The arguments of execl, up to and with their null."""
    size = 0
    if first:
        while extra.load(Pointer, size):
            size += 8
    vector = new_object(size + 16)
    vector.store(Pointer, first)
    (vector + 8).copy_from(extra, size)
    return vector


def _define_executors(suffix: str, execute: Callable[..., Any]) -> None:
    @by_hand(f"int execv{suffix}(str, strs) processes")
    def with_vector(path: Pointer, arguments: Pointer) -> int:
        publish()
        return int(execute(path, arguments, environ.load(Pointer)))

    @by_hand(f"int execl{suffix}(str, kept ptr, ...) processes")
    def with_list(path: Pointer, first: Pointer, extra: Pointer) -> int:
        return with_vector(path, _vector(first, extra))


_define_executors("", _execute)
_define_executors("p", _search_and_execute)


@by_hand("int execle(str, kept ptr, ...) processes")
def execle(path: Pointer, first: Pointer, extra: Pointer) -> int:
    arguments = _vector(first, extra)
    return int(_execute(path, arguments, extra.load(Pointer, arguments.room() - 8 if first else 0)))
