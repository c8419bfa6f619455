"""err.h, error.h and syslog.h."""

from typing import Final, NoReturn

from ferrule.runtime.libc.formats import arguments_of
from ferrule.runtime.libc.groups.exits import exit_
from ferrule.runtime.libc.text import copy_of_text, private_string
from ferrule.runtime.libc.wrappers import by_hand, checked, wrap
from ferrule.runtime.system import (
    NULL,
    Int32,
    Pointer,
    constructor,
    foreign,
    foreign_variable,
    indirect,
    inline,
    keep,
    literal,
    load_word,
    local,
    native,
    static_object,
)

wrap("""
void syslog(int, printf, ...) via=vsyslog files
void vsyslog(int, printf, va_list) files
void closelog() files
int  setlogmask(int) files
""")

# C's name for each, and glibc's.
_NAMES: Final = {
    "program_invocation_name": "program_invocation_name",
    "program_invocation_short_name": "program_invocation_short_name",
    "__progname": "program_invocation_short_name",
}
_name_variables: Final = {name: static_object(8, name=name) for name in _NAMES}
_message_count = static_object(4, name="error_message_count")
_print_name = static_object(8, name="error_print_progname")

_print = checked("int print_error(stderr, printf, ...) via=vfprintf")
_flush = checked("int flush_output(stdout) via=fflush")
_describe = checked("text strerror(int)")
_open_log = checked("void openlog(long, int, int) files")
_duplicate = foreign("strdup", int, int)


@constructor
def _copy_names() -> None:
    for name, variable in _name_variables.items():
        variable.store(Pointer, copy_of_text(load_word(foreign_variable(_NAMES[name]))))


@inline
def complain(format_: str, *strings: Pointer) -> None:
    """Print to stderr. Each conversion takes one word, and a number is a Pointer to no object."""
    extra = local(8 * len(strings) + 8)
    for index, string in enumerate(strings):
        extra.store(Pointer, string, 8 * index)
    _print(literal(format_), extra)


def _define_warning(suffix: str) -> None:
    warn = checked(f"void warn{suffix}(printf?, ...) via=vwarn{suffix} blocks")

    @by_hand(f"void warn{suffix}(printf?, ...) blocks")
    def warn_with(format_: Pointer, extra: Pointer) -> None:
        warn(format_, extra)

    @by_hand(f"void vwarn{suffix}(printf?, va_list) blocks")
    def warn_with_list(format_: Pointer, va_list: Pointer) -> None:
        warn(format_, arguments_of(va_list))

    @by_hand(f"never err{suffix}(int, printf?, ...)")
    def fail_with(status: int, format_: Pointer, extra: Pointer) -> NoReturn:
        warn(format_, extra)
        exit_(status)

    @by_hand(f"never verr{suffix}(int, printf?, va_list)")
    def fail_with_list(status: int, format_: Pointer, va_list: Pointer) -> NoReturn:
        fail_with(status, format_, arguments_of(va_list))


_define_warning("")
_define_warning("x")


@native
def _error(
    status: int, code: int, file: Pointer, line: int, format_: Pointer, extra: Pointer
) -> None:
    _flush()
    if _print_name.load(Pointer):
        indirect(None)(_print_name.load(Pointer))
    else:
        name = _name_variables["program_invocation_name"].load(Pointer)
        complain("%s:%s", name, literal("") if file else literal(" "))
    if file:
        complain("%s:%u: ", file, Pointer(0, line))
    _print(format_, extra)
    if code:
        complain(": %s", _describe(code))
    complain("\n")
    _message_count.store(Int32, _message_count.load(Int32) + 1)
    if status:
        exit_(status)


@by_hand("void error(int, int, printf, ...) blocks")
def error(status: int, code: int, format_: Pointer, extra: Pointer) -> None:
    _error(status, code, NULL, 0, format_, extra)


@by_hand("void error_at_line(int, int, str?, uint, printf, ...) blocks")
def error_at_line(
    status: int, code: int, file: Pointer, line: int, format_: Pointer, extra: Pointer
) -> None:
    _error(status, code, file, line, format_, extra)


@by_hand("void openlog(str?, int, int) files")
def openlog(name: Pointer, options: int, facility: int) -> None:
    copy = private_string(name) if name else 0
    _open_log(_duplicate(copy) if name else 0, options, facility)  # glibc keeps it for good
    keep(copy)
