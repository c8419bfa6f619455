"""The notation of the table, which docs/libc.md explains. A row reads like a C prototype:

    long read|__read(fd, into[count], size count) blocks

It gives the result, the names, a rule for each parameter, and flags. All else follows from these:
the wrapper, its Summary, its permission, and the tests that hand it bad pointers.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Final

from ferrule.ir.module import Summary
from ferrule.runtime.libc import results, rules
from ferrule.runtime.libc.handles import FILE, HANDLES
from ferrule.runtime.libc.layouts import LAYOUTS
from ferrule.runtime.libc.permissions import PERMISSIONS
from ferrule.runtime.libc.results import Result
from ferrule.runtime.libc.rules import Rule, Size
from ferrule.runtime.libc.streams import STREAMS
from ferrule.runtime.libc.text import NARROW, WIDE
from ferrule.runtime.system import Float32, Int32, LongDouble, Pointer, UInt16, UInt32

_ROW: Final = re.compile(r"(\S+)\s+([\w|]+)\((.*)\)((?:\s+[\w=]+)*)")
_TERM: Final = re.compile(r"(kept )?([\w.]+)(?:\[(.+)\])?(\?)?(?: (\w+))?")
_FLAGS: Final = {"blocks", "frees", "locked", "pure", *PERMISSIONS}

_NUMBERS: Final[dict[str, Any]] = {
    "ushort": UInt16,
    "int": Int32,
    "uint": UInt32,
    "long": int,
    "size": int,
    "float": Float32,
    "double": float,
    "ldouble": LongDouble,
}
_SIMPLE_RULES: Final[dict[str, Rule]] = {
    **{name: rules.Number(c_type=kind, host_type=kind) for name, kind in _NUMBERS.items()},
    "byte": rules.Byte(c_type=Int32, host_type=Int32),
    "fd": rules.Descriptor(c_type=Int32, host_type=Int32),
    "spent_fd": rules.SpentDescriptor(c_type=Int32, host_type=Int32),
    "fd_pair": rules.DescriptorPair(),
    "template": rules.Template(),
    "strs": rules.Strings(),
    "length": rules.Length(),
    "mbstate_t": rules.ShiftState(),
    "ignored": rules.Ignored(),
    "ptr": Rule(),
    "cursor": rules.Cursor(),
    "callback": rules.Callback(),
    **{name: rules.Opaque(kind) for name, kind in HANDLES.items()},
    **{name: rules.Opaque(FILE, implied=variable) for name, variable in STREAMS.items()},
    "real_FILE": rules.RealStream(FILE),
    **{f"real_{name}": rules.RealStream(FILE, implied=cell) for name, cell in STREAMS.items()},
}
_SIMPLE_RESULTS: Final[dict[str, Result]] = {
    **{name: results.Plain(c_type=kind, host_type=kind) for name, kind in _NUMBERS.items()},
    **{
        f"complex_{name}": results.Plain(c_type=pair, host_type=pair)
        for name, pair in (
            ("float", tuple[Float32, Float32]),
            ("double", tuple[float, float]),
            ("ldouble", tuple[LongDouble, LongDouble]),
        )
    },
    "bool": results.Plain(c_type=bool, host_type=bool),
    "pair": Result(c_type=tuple[Pointer, Pointer]),  # a structure of two longs
    "void": results.Plain(c_type=None),
    "never": results.Never(c_type=None),
    "fd": results.NewDescriptor(c_type=Int32, host_type=Int32),
    "opened_fd": results.OpenedDescriptor(c_type=Int32, host_type=Int32),
    "opened_FILE": results.OpenedStream(FILE),
    "text": results.Text(),
    "dirent": results.DirectoryEntry(),
    "allocated": results.AllocatedText(),
    "ptr": Result(),
    **{name: results.NewHandle(kind) for name, kind in HANDLES.items()},
}


# These neither allocate nor keep state in glibc, so a signal's handler may cut in anywhere. They
# are the ones that raise signals, or that programs wait in.
_SYSTEM_CALLS: Final = frozenset(
    """
    read readv pread preadv write writev pwrite pwritev splice sendfile open openat close fcntl
    flock ioctl accept accept4 connect recv recvfrom recvmsg send sendto sendmsg poll ppoll select
    pselect epoll_wait epoll_pwait pause sleep usleep nanosleep clock_nanosleep sched_yield
    sigpending wait wait3 wait4 waitid waitpid
    """.split()  # noqa: SIM905
)


@dataclass(frozen=True)
class Row:
    line: str
    names: tuple[str, ...]
    target: str  # the function of glibc that does the work
    result: Result
    params: tuple[Rule, ...]
    is_variadic: bool
    flags: frozenset[str]
    is_generated: bool = True

    @property
    def permission(self) -> str | None:
        return next((flag for flag in self.flags if flag in PERMISSIONS), None)

    @property
    def blocks(self) -> bool:
        """Whether the call may wait, so that the collector must be able to go ahead without it."""
        return (
            self.permission is not None
            or "blocks" in self.flags
            or any(isinstance(rule, rules.Descriptor) for rule in self.params)
            or any(isinstance(rule, rules.Opaque) and rule.kind is FILE for rule in self.params)
        )

    @property
    def is_signal_safe(self) -> bool:
        return self.permission == "signals" or self.target in _SYSTEM_CALLS

    @property
    def is_locked(self) -> bool:
        return "locked" in self.flags

    @property
    def uses_errno(self) -> bool:
        return "pure" not in self.flags

    @property
    def signature(self) -> tuple[list[Any], Any]:
        return [rule.c_type for rule in self.params if rule.implied is None], self.result.c_type

    def place_of(self, position: int) -> int:
        """Which of C's arguments a parameter is."""
        return sum(rule.implied is None for rule in self.params[:position])

    def _mask(self, positions: Iterable[int | None]) -> int:
        return sum({1 << self.place_of(position) for position in positions if position is not None})

    @property
    def summary(self) -> Summary:
        captured = self._mask(
            position if rule.kept else rule.captures for position, rule in enumerate(self.params)
        )
        # The last call to leave a handle may have to close it, and handlers run during that.
        runs_c = any(isinstance(rule, rules.Callback | rules.Opaque) for rule in self.params)
        returns = not isinstance(self.result, results.Never)
        return Summary(
            captured=captured,
            returned=self._mask([self.result.passes_on]) | captured,
            frees=runs_c or self.blocks or not returns or bool(self.flags & {"frees", "locked"}),
            writes=self.uses_errno or any(getattr(rule, "writes", False) for rule in self.params),
            returns=returns,
        )


def parse_rows(text: str) -> list[Row]:
    """Each line is a row, a comment, or blank."""
    lines = (line.partition("#")[0].strip() for line in text.splitlines())
    return [parse_row(line) for line in lines if line]


def parse_row(line: str) -> Row:
    try:
        return _parse_row(line)
    except (KeyError, ValueError) as error:
        raise ValueError(f"cannot read {error} in the row {line!r}") from None


def _match(pattern: re.Pattern[str], text: str) -> tuple[Any, ...]:
    found = pattern.fullmatch(text)
    if not found:
        raise ValueError(repr(text))
    return found.groups()


def _parse_row(line: str) -> Row:
    result, spelled_names, spelled_params, spelled_flags = _match(_ROW, line)
    names = tuple(spelled_names.split("|"))
    target, flags = names[0], set()
    for flag in spelled_flags.split():
        if flag.startswith("via="):
            target = flag.removeprefix("via=")
        elif flag in _FLAGS:
            flags.add(flag)
        else:
            raise KeyError(flag)

    terms = [_match(_TERM, term.strip()) for term in spelled_params.split(",") if term]
    positions = {term[-1]: position for position, term in enumerate(terms) if term[-1]}
    is_variadic = bool(terms) and terms[-1][1] == "..."
    params = []
    for position, (kept, word, detail, optional, _) in enumerate(terms):
        rule = _rule(word, detail, position, positions, is_variadic)
        params.append(replace(rule, kept=bool(kept), optional=bool(optional)))
    _, word, detail, _, _ = _match(_TERM, result)
    made = _result(word, detail, positions)
    return Row(line, names, target, made, tuple(params), is_variadic, frozenset(flags))


def _size(spelled: str, positions: dict[str, int]) -> Size:
    """A product of numbers, types and parameters."""
    terms = spelled.split("*")
    factors = tuple(positions[term] for term in terms if term in positions)
    fixed = [term for term in terms if term not in positions]
    constant = prod(int(term) if term.isdigit() else LAYOUTS[term].size for term in fixed)
    return Size(constant, factors, LAYOUTS.get(spelled) if not factors else None)


def _rule(
    word: str, detail: str | None, position: int, positions: dict[str, int], is_variadic: bool
) -> Rule:
    if word == "end":
        return rules.End(positions[str(detail)])
    size = _size(detail, positions) if detail else None
    alphabet = WIDE if word.startswith("w") else NARROW
    match word.removeprefix("w"):
        case "str":
            return rules.String(alphabet, size)
        case "numeral":
            return rules.Numeral(alphabet, size)
        case "from" | "into":
            return rules.Bytes(size, writes=word == "into")
        case "from_each" | "into_each" if size:
            return rules.Vectors(size, writes=word == "into_each")
        case "in" | "out" if size:
            return rules.Copied(size, writes=word == "out")
        case "printf" | "scanf":
            return rules.Format(alphabet, word.endswith("scanf"), position, is_variadic)
        case "..." | "va_list":
            return rules.FormatArguments(position)
    return _SIMPLE_RULES[word]


def _result(word: str, detail: str | None, positions: dict[str, int]) -> Result:
    if word == "within":
        return results.Within(positions[str(detail)])
    if word == "copy":
        return results.Structure(LAYOUTS[str(detail)])
    return _SIMPLE_RESULTS[word]
