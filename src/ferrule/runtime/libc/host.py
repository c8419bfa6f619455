"""The parts of glibc that the wrappers are built from. None searches without a limit."""

from ferrule.runtime.system import Int32, foreign

memmove = foreign("memmove", int, int, int, int)
memset = foreign("memset", int, int, Int32, int)
memcmp = foreign("memcmp", Int32, int, int, int)
memchr = foreign("memchr", int, int, Int32, int)
malloc = foreign("malloc", int, int)
free = foreign("free", None, int)
# Only for strings that C cannot reach.
strlen = foreign("strlen", int, int)
strcmp = foreign("strcmp", Int32, int, int)
