"""libgen.h, fnmatch.h and glob.h."""

from typing import Final

from ferrule.runtime.libc.memory import new_object
from ferrule.runtime.libc.text import copy_of_texts, string_length
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import NULL, Int32, Pointer, UInt8, foreign, inline, literal, local

wrap("""
within[path] basename(str path) pure
int          fnmatch(str, str, int)
int          glob_pattern_p(str, int) pure
""")

_SLASH: Final = ord("/")

# glob_t, and the flags that say how to fill it.
_GLOB_SIZE: Final = 72
_COUNT, _PATHS, _RESERVED, _FLAGS = 0, 8, 16, 24
_DOOFFS, _APPEND, _ALTDIRFUNC = 1 << 3, 1 << 5, 1 << 9
_NOSYS: Final = 4

_glob = checked("int glob(str, int, ignored, long) files locked")
_free_matches = foreign("globfree", None, int)


@inline
def _back_over(path: Pointer, end: int, slashes: bool) -> int:
    while end and (path.load(UInt8, end - 1) == _SLASH) == slashes:
        end -= 1
    return end


@inline
def _cut(path: Pointer, length: int) -> None:
    """A path that needs no change may be a literal."""
    if path.load(UInt8, length):
        path.store(UInt8, 0, length)


@by_hand("within[path] __xpg_basename(str? path)")
def posix_basename(path: Pointer) -> Pointer:
    length = string_length(path) if path else 0
    if not length:
        return literal(".")
    end = _back_over(path, length, True)
    if not end:
        return path + (length - 1)
    _cut(path, end)
    return path + _back_over(path, end, False)


@by_hand("within[path] dirname(str? path)")
def dirname(path: Pointer) -> Pointer:
    length = string_length(path) if path else 0
    name = _back_over(path, _back_over(path, length, True), False)
    if not name and not (length and path.load(UInt8) == _SLASH):
        return literal(".")
    # POSIX lets a path that starts with exactly two slashes keep both.
    _cut(path, _back_over(path, name, True) or (2 if (name or length) == 2 else 1))
    return path


@by_hand("int glob|glob64(str, int, ptr, out[72]) files")
def glob(pattern: Pointer, flags: int, on_error: Pointer, matches: Pointer) -> int:
    """A folder that cannot be read is not reported to `on_error`."""
    matches.check(_GLOB_SIZE, True)
    if flags & _ALTDIRFUNC:
        return _NOSYS
    found = local(_GLOB_SIZE)
    status: int = _glob(pattern, flags & ~(_DOOFFS | _APPEND), NULL, found.address)
    count = found.load(int, _COUNT)
    paths = copy_of_texts(found.load(int, _PATHS) if count else 0)
    _free_matches(found.address)

    reserved = matches.load(int, _RESERVED) if flags & _DOOFFS else 0
    earlier = matches.load(int, _COUNT) if flags & _APPEND else 0
    joined = new_object(8 * (reserved + earlier + count + 1))
    if earlier:
        joined.copy_from(matches.load(Pointer, _PATHS), 8 * (reserved + earlier))
    (joined + 8 * (reserved + earlier)).copy_from(paths, 8 * count)
    matches.store(int, earlier + count, _COUNT)
    matches.store(Pointer, joined, _PATHS)
    matches.store(int, reserved, _RESERVED)
    matches.store(Int32, flags | found.load(Int32, _FLAGS), _FLAGS)
    return status


@by_hand("void globfree|globfree64(out[16])")
def globfree(matches: Pointer) -> None:
    matches.store(Pointer, NULL, _PATHS)
