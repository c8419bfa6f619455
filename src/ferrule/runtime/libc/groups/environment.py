"""The environment.

C's `environ` is the truth, and is in the arena like any other array. glibc has a copy, for the
time zone, the locale and child processes, which `publish` brings up to date.
"""

from errno import EINVAL
from typing import Final

from ferrule.runtime.libc import host
from ferrule.runtime.libc.errors import fail
from ferrule.runtime.libc.memory import new_object
from ferrule.runtime.libc.permissions import allowed
from ferrule.runtime.libc.text import NARROW, copy_of_texts, private_strings, string_length
from ferrule.runtime.libc.wrappers import by_hand
from ferrule.runtime.system import (
    NULL,
    Array,
    Pointer,
    UInt8,
    atomic_store,
    constructor,
    foreign,
    foreign_variable,
    inline,
    keep,
    load_word,
    native,
    static,
    static_object,
)
from ferrule.runtime.threads import Lock

_EQUALS: Final = ord("=")

environ = static_object(8, name="environ")
_lock = static(Lock)

_duplicate = foreign("strdup", int, int)
_auxiliary_value = foreign("getauxval", int, int)
_AT_SECURE: Final = 23


@constructor
def _copy_environment() -> None:
    environ.store(Pointer, copy_of_texts(load_word(foreign_variable("environ"))))


@inline
def _count(strings: Array[int]) -> int:
    count = 0
    while strings and strings[count]:
        count += 1
    return count


@native
def publish() -> None:
    """Nothing of glibc's old copy is freed, because another thread may be reading it."""
    if not allowed("processes"):
        return
    ours = environ.load(Pointer)
    wanted = Array[int](private_strings(ours) if ours else 0)
    old = Array[int](load_word(foreign_variable("environ")))
    count, old_count = _count(wanted), _count(old)
    new = Array[int](host.malloc(8 * (count + 1)))
    if not new:
        return
    reused = 0
    for index in range(count):
        # Removing a variable moves those after it down by one.
        new[index] = 0
        for place in range(index, min(index + 2, old_count)):
            if host.strcmp(old[place], wanted[index]) == 0:
                new[index] = old[place]
                reused += int(place == index)
                break
        else:
            new[index] = _duplicate(wanted[index])
    new[count] = 0
    keep(wanted)
    if reused == count == old_count:
        host.free(new)
    else:
        atomic_store(foreign_variable("environ"), new)


@native
def _place_of(strings: Pointer, name: Pointer, length: int) -> Pointer:
    """Where the variable is, or else the null that ends `strings`."""
    while entry := strings.load(Pointer):
        is_prefix = NARROW.compare(entry, name, length, NARROW.order) == 0
        if is_prefix and entry.load(UInt8, length) == _EQUALS:
            break
        strings += 8
    return strings


@inline
def _name_length(name: Pointer) -> int:
    """0 if it is not a valid name."""
    if not name:
        return 0
    length = string_length(name)
    return 0 if NARROW.find_within(name, _EQUALS, length) else length


@native
def _put(entry: Pointer, length: int, replaces: bool) -> int:
    _lock.acquire()
    strings = environ.load(Pointer) or new_object(8)
    place = _place_of(strings, entry, length)
    if not place.load(Pointer):
        size = place.address - strings.address
        longer = new_object(size + 16)
        longer.copy_from(strings, size)
        longer.store(Pointer, entry, size)
        environ.store(Pointer, longer)
    elif replaces:
        place.store(Pointer, entry)
    publish()
    _lock.release()
    return 0


@by_hand("ptr getenv(str) pure")
def getenv(name: Pointer) -> Pointer:
    strings, length = environ.load(Pointer), string_length(name)
    entry = _place_of(strings, name, length).load(Pointer) if strings and length else NULL
    return entry + (length + 1) if entry else NULL


@by_hand("ptr secure_getenv(str) pure")
def secure_getenv(name: Pointer) -> Pointer:
    return NULL if _auxiliary_value(_AT_SECURE) else getenv(name)


@by_hand("int setenv(str?, ptr, int)")
def setenv(name: Pointer, value: Pointer, replaces: int) -> int:
    length = _name_length(name)
    if not length:
        return fail(EINVAL)
    value_length = string_length(value)
    entry = new_object(length + value_length + 2)
    NARROW.place(entry, name.address, length).store(UInt8, _EQUALS)
    NARROW.place(entry + (length + 1), value.address, value_length)
    return _put(entry, length, replaces != 0)


@native
def _remove(name: Pointer) -> int:
    length = _name_length(name)
    if not length:
        return fail(EINVAL)
    _lock.acquire()
    strings = environ.load(Pointer)
    while strings and (place := _place_of(strings, name, length)).load(Pointer):
        while place.load(Pointer):
            place.store(Pointer, place.load(Pointer, 8))
            place += 8
    publish()
    _lock.release()
    return 0


@by_hand("int unsetenv(str?)")
def unsetenv(name: Pointer) -> int:
    return _remove(name)


@by_hand("int putenv(kept str)")
def putenv(entry: Pointer) -> int:
    end = NARROW.find_or_end(entry, _EQUALS)
    return _put(entry, end.address - entry.address, True) if end.load(UInt8) else _remove(entry)


@by_hand("int clearenv()")
def clearenv() -> int:
    environ.store(Pointer, NULL)
    publish()
    return 0
