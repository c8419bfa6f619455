"""stdio.h: formatted output."""

from ferrule.runtime.libc import print_formats
from ferrule.runtime.libc.errors import lend_errno, take_errno
from ferrule.runtime.libc.formats import Plan, arguments_of
from ferrule.runtime.libc.memory import SPARE, new_freeable, new_object, smaller
from ferrule.runtime.libc.plain_formats import GIVEN_UP, Bytes, print_plainly
from ferrule.runtime.libc.text import NARROW, overrun
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import Int32, Pointer, below, foreign, inline, keep, native, scratch

wrap("""
int dprintf(fd, printf, ...) via=vdprintf
int vdprintf(fd, printf, va_list)
""")

_print_any = checked("int vfprintf(FILE, printf, ...)")
_write = checked("size write_private(long, size, size, FILE) via=fwrite")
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
def _print_to(stream: Pointer, format_: Pointer, extra: Pointer) -> int:
    made = Bytes(scratch(SPARE))
    length = print_plainly(made, format_, extra)
    if length <= 0:
        return int(_print_any(stream, format_, extra))
    return length if _write(made, 1, length, stream) == length else -1


@native
def _print_within(buffer: Pointer, size: int, format_: Pointer, extra: Pointer) -> int:
    """A `size` that overstates the buffer is a fault only if the text needs it."""
    made = Bytes(scratch(SPARE))
    length = print_plainly(made, format_, extra)
    if length != GIVEN_UP:
        if size:
            NARROW.place(buffer, made, smaller(length, size - 1))
        return length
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
    made = scratch(SPARE)
    length = print_plainly(Bytes(made), format_, extra)
    if length != GIVEN_UP:
        NARROW.place(buffer, made, length)
        return length
    plan = print_formats.rebuild(format_, extra)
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


@by_hand("int fprintf(FILE, printf, ...)")
@by_hand("int printf(stdout, printf, ...)")
def fprintf(stream: Pointer, format_: Pointer, extra: Pointer) -> int:
    return _print_to(stream, format_, extra)


@by_hand("int vfprintf(FILE, printf, va_list)")
@by_hand("int vprintf(stdout, printf, va_list)")
def vfprintf(stream: Pointer, format_: Pointer, va_list: Pointer) -> int:
    return _print_to(stream, format_, arguments_of(va_list))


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
