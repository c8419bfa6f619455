"""dlfcn.h. Code that Ferrule did not build has no checks, so opening it always fails.

A program whose plug-ins are optional thus builds and runs, as it does when linked statically.
"""

from ferrule.runtime.libc.wrappers import by_hand
from ferrule.runtime.system import NULL, Pointer, literal, static_object

_error = static_object(8)


@by_hand("ptr dlopen(ptr, int)")
def dlopen(path: Pointer, flags: int) -> Pointer:
    _error.store(Pointer, literal("a program built by Ferrule cannot load shared objects"))
    return NULL


@by_hand("ptr dlsym(ptr, ptr)")
def dlsym(library: Pointer, name: Pointer) -> Pointer:
    _error.store(Pointer, literal("a program built by Ferrule has no dynamic symbols"))
    return NULL


@by_hand("int dlclose(ptr)")
def dlclose(library: Pointer) -> int:
    _error.store(Pointer, literal("shared object not open"))
    return -1


@by_hand("ptr dlerror()")
def dlerror() -> Pointer:
    message = _error.load(Pointer)
    _error.store(Pointer, NULL)
    return message
