"""stdio.h: formatted output."""

from ferrule.runtime.libc import print_formats
from ferrule.runtime.libc.errors import lend_errno, take_errno
from ferrule.runtime.libc.formats import Plan, arguments_of
from ferrule.runtime.libc.memory import SPARE, new_freeable, new_object, smaller
from ferrule.runtime.libc.text import NARROW, overrun
from ferrule.runtime.libc.wrappers import by_hand, wrap
from ferrule.runtime.system import Int32, Pointer, below, foreign, inline, keep, native, scratch

wrap("""
int printf(stdout, printf, ...) via=vfprintf
int fprintf(FILE, printf, ...) via=vfprintf
int dprintf(fd, printf, ...) via=vdprintf
int vprintf(stdout, printf, va_list) via=vfprintf
int vfprintf(FILE, printf, va_list)
int vdprintf(fd, printf, va_list)
""")

_vsnprintf = foreign("vsnprintf", Int32, int, int, int, int)


@inline
def _run(plan: Plan, buffer: int, size: int) -> int:
    """Leaves the plan fit to run again."""
    arguments = plan.arguments
    location = lend_errno()
    length = _vsnprintf(buffer, size, plan.format, plan)
    take_errno(location)
    plan.arguments = arguments
    return length


@native
def _print_within(buffer: Pointer, size: int, format_: Pointer, extra: Pointer) -> int:
    """A `size` that overstates the buffer is a fault only if the text needs it."""
    room = buffer.room(True)
    length = _run(print_formats.rebuild(format_, extra), buffer.address, smaller(size, room))
    if length >= room and below(room, size):
        buffer.check(smaller(size, length + 1), True)
        overrun(buffer, length + 1)
    keep(buffer)
    return length


@native
def _print_all(buffer: Pointer, format_: Pointer, extra: Pointer) -> int:
    """By way of a private buffer, since programs do append with sprintf(s, "%s...", s)."""
    plan = print_formats.rebuild(format_, extra)
    made = scratch(SPARE)
    length = _run(plan, made, SPARE)
    if length >= SPARE:
        buffer.check(length + 1, True)
        made = new_object(length + 1).address
        length = min(length, _run(plan, made, length + 1))
    if length >= 0:
        NARROW.place(buffer, made, length)
    return length


@native
def _print_allocated(cell: Pointer, format_: Pointer, extra: Pointer) -> int:
    plan = print_formats.rebuild(format_, extra)
    length = _run(plan, 0, 0)
    made = new_freeable(max(length, 0) + 1)
    if length < 0 or not made:
        return -1
    cell.store(Pointer, made)
    return min(length, _run(plan, made.address, length + 1))


@by_hand("int snprintf(into, size, printf, ...)")
def snprintf(buffer: Pointer, size: int, format_: Pointer, extra: Pointer) -> int:
    return _print_within(buffer, size, format_, extra)


@by_hand("int vsnprintf(into, size, printf, va_list)")
def vsnprintf(buffer: Pointer, size: int, format_: Pointer, va_list: Pointer) -> int:
    return _print_within(buffer, size, format_, arguments_of(va_list))


@by_hand("int sprintf(into, printf, ...)")
def sprintf(buffer: Pointer, format_: Pointer, extra: Pointer) -> int:
    return _print_all(buffer, format_, extra)


@by_hand("int vsprintf(into, printf, va_list)")
def vsprintf(buffer: Pointer, format_: Pointer, va_list: Pointer) -> int:
    return _print_all(buffer, format_, arguments_of(va_list))


@by_hand("int asprintf|__asprintf(out[8], printf, ...)")
def asprintf(cell: Pointer, format_: Pointer, extra: Pointer) -> int:
    return _print_allocated(cell, format_, extra)


@by_hand("int vasprintf(out[8], printf, va_list)")
def vasprintf(cell: Pointer, format_: Pointer, va_list: Pointer) -> int:
    return _print_allocated(cell, format_, arguments_of(va_list))
