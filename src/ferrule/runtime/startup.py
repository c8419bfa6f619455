"""Starts and ends a copy of the runtime: as an executable, or within a host such as Python.

`start`, `boot` and `shutdown` are called by System V's convention, with no thread. Each borrows a
static record to have one, so that the rest of the runtime can always assume it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final, NoReturn

from ferrule import abi
from ferrule.link.tables import IMAGE_SYMBOL
from ferrule.runtime import images
from ferrule.runtime.faults import stop
from ferrule.runtime.gc import heap, pool
from ferrule.runtime.images import Image
from ferrule.runtime.lifecycle import LARGEST_STACK, PAGE, free_tables, new_thread
from ferrule.runtime.system import (
    NULL,
    Array,
    Int32,
    Pointer,
    address_of,
    below,
    export,
    external,
    foreign,
    foreign_variable,
    indirect,
    load_word,
    native,
    scratch,
    static,
    symbol,
    text,
)
from ferrule.runtime.threads import RECORD_SIZE, Thread, end_blocking, enter, process

_SYS_ARCH_PRCTL: Final = 158
_ARCH_SET_GS: Final = 0x1001
_RLIMIT_STACK: Final = 3
_READ_WRITE: Final = 3
_NEW_FIXED_MAPPING: Final = 0x2 | 0x20 | 0x4000 | 0x100000  # private, anonymous, lazy, no replace
_EVERYTHING: Final = -1

_exit: Callable[..., NoReturn] = external("exit", NoReturn, Int32)
_syscall = foreign("syscall", int, int, ...)
_getrlimit = foreign("getrlimit", Int32, Int32, int)
_mmap = foreign("mmap", int, int, int, Int32, Int32, Int32, int)
_strlen = foreign("strlen", int, int)
_memcpy = foreign("memcpy", int, int, int, int)
_dprintf = foreign("dprintf", Int32, Int32, int, ...)

_borrowed = static(Array[int], RECORD_SIZE // 8)


@export(abi.RUNTIME_PREFIX + "start")
def start(count: Int32, arguments: int) -> Int32:
    image = Image(symbol(IMAGE_SYMBOL))
    first = image + image.constants + abi.SHADOW_OFFSET & -PAGE
    size = image + image.size + abi.SHADOW_OFFSET - first
    has_shadow = _mmap(first, size, _READ_WRITE, _NEW_FIXED_MAPPING, -1, 0) == first
    main = boot(image) if has_shadow else Thread(0)
    if not main:
        _dprintf(2, text("ferrule: out-of-memory: there is no address space for the heap\n"))
        return 127
    process.is_hosted = False
    process.is_undisturbed = True
    process.allowed = _EVERYTHING
    return enter(main, main.stack_top, address_of(run_main), arguments)


@export(abi.RUNTIME_PREFIX + "boot")
def boot(image: Image) -> Thread:
    """The first thread, blocked, or 0. The shadow of the image's globals must be mapped."""
    use_shadow()
    return Thread(enter(_borrowed, 0, address_of(_boot), image))


@export(abi.RUNTIME_PREFIX + "use_shadow")
def use_shadow() -> None:
    """Ready this thread of the system, and those it starts, for compiled code."""
    _syscall(_SYS_ARCH_PRCTL, _ARCH_SET_GS, abi.SHADOW_OFFSET)


@native
def _boot(image: Image) -> Thread:
    process.is_hosted = True
    if not heap.start():
        return Thread(0)
    add_image(image)
    limits = scratch(16)
    _getrlimit(_RLIMIT_STACK, limits)
    limit = load_word(limits)
    process.stack_size = limit if below(limit, LARGEST_STACK) else LARGEST_STACK
    return new_thread(process.stack_size)


@export(abi.RUNTIME_PREFIX + "shutdown")
def shutdown() -> None:
    """Give back all memory. No thread may be running."""
    enter(_borrowed, 0, address_of(_shut_down), 0)


@native
def _shut_down() -> None:
    if process.on_shutdown:
        indirect(None)(process.on_shutdown)
    ended = process.threads
    while ended:
        free_tables(ended)
        ended = ended.next
    if process.on_unload:
        indirect(None)(process.on_unload)
    heap.shutdown()


@export(abi.RUNTIME_PREFIX + "add_image")
def add_image(image: Image) -> None:
    images.register(image)


@export(abi.RUNTIME_PREFIX + "run_constructors")
def run_constructors(image: Image) -> None:
    _construct(image, 0, NULL, NULL)


@native
def _construct(image: Image, count: int, arguments: Pointer, environment: Pointer) -> None:
    """As in glibc, a constructor may take what `main` takes."""
    for index in range(image.constructor_count):
        _call_as_main(image.place(image.constructors, index), count, arguments, environment)


@native
def _call_as_main(function: int, count: int, arguments: Pointer, environment: Pointer) -> int:
    call = indirect(Int32, Int32, Pointer, Pointer)
    return call(Pointer(function, function), count, arguments, environment)


@export(abi.RUNTIME_PREFIX + "run_main")
def run_main(host_arguments: int) -> NoReturn:
    """For `enter`: run the latest image as a program, given a vector of strings that ends in 0."""
    end_blocking()
    process.may_spawn = True
    image = images.latest_image()
    arguments = copy_strings(host_arguments)
    count = (arguments.room() >> 3) - 1
    environment = copy_strings(load_word(foreign_variable("environ")))
    _construct(image, count, arguments, environment)
    _exit(_call_as_main(image + image.main, count, arguments, environment))


@native
def copy_strings(vector: int) -> Pointer:
    """A copy in the arena of one of the host's vectors of strings."""
    strings = Array[int](vector)
    count = 0
    while strings and strings[count]:
        count += 1
    copy = _allocate(8 * count + 8)
    for index in range(count):
        size = _strlen(strings[index]) + 1
        string = _allocate(size)
        _memcpy(string.address, strings[index], size)
        copy.store(Pointer, string, 8 * index)
    return copy


@native
def _allocate(size: int) -> Pointer:
    lower = pool.allocate(size, 16, 0)
    if not lower:
        stop("out-of-memory", "there is no room for the program's arguments")
    return Pointer(lower, lower)
