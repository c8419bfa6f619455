"""What a wrapper does with each kind of argument.

A call goes through five steps, each over all its arguments. `prepare` reads what other rules depend
on, `lend` checks and gives what glibc gets, `hold` and `release` bracket the call, and `settle`
copies results back. Only `hold` and `release` change anything shared, and no check lies between
them, so a fault leaves nothing held. For a null `optional` argument every step is skipped.
"""

from dataclasses import dataclass, field
from typing import Any, Final

from ferrule.runtime.faults import stop
from ferrule.runtime.libc import (
    formats,
    handles,
    host,
    numbers,
    permissions,
    print_formats,
    scan_formats,
    states,
)
from ferrule.runtime.libc.handles import Handle, HandleKind
from ferrule.runtime.libc.layouts import Layout
from ferrule.runtime.libc.memory import private, private_vectors, product, write_bytes
from ferrule.runtime.libc.text import (
    NARROW,
    UNLIMITED,
    Alphabet,
    private_string,
    private_strings,
    string_length,
)
from ferrule.runtime.system import (
    Int32,
    Pointer,
    UInt8,
    UInt32,
    inline,
    keep,
    load,
    load_word,
    scratch,
    store,
    store_word,
)

Values = tuple[Any, ...]

_WIDE_DATA: Final = 160  # in glibc's FILE


@dataclass(frozen=True)
class Size:
    """A constant, times some parameters, which are given by their positions."""

    constant: int = 1
    factors: tuple[int, ...] = ()
    layout: Layout | None = None

    @inline
    def of(self, prepared: Values) -> int:
        size = self.constant
        for position in self.factors:
            size = product(size, prepared[position])
        return size


@dataclass(frozen=True)
class Rule:
    """A pointer that only hand-written code looks at, and the base of the other rules."""

    c_type: Any = field(default=Pointer, kw_only=True)
    host_type: Any = field(default=int, kw_only=True)
    optional: bool = field(default=False, kw_only=True)
    kept: bool = field(default=False, kw_only=True)
    # C passes no such argument: it is the value of this variable, as stdout is for printf.
    implied: Pointer | None = field(default=None, kw_only=True)

    @property
    def captures(self) -> int | None:
        """The position of another parameter whose pointer this one stores."""
        return None

    @inline
    def prepare(self, value: Any, arguments: Values) -> Any:
        return 0

    @inline
    def lend(self, value: Any, own: Any, prepared: Values) -> Any:
        """`own` is what this rule prepared, and `prepared` what all of them did."""
        return 0

    @inline
    def hold(self, own: Any) -> None:
        pass

    @inline
    def release(self, value: Any, own: Any, lent: Any) -> None:
        keep(lent)

    @inline
    def settle(self, value: Any, lent: Any, call: Values) -> None:
        """`call` holds every argument, every prepared value and every lent one."""


class Callback(Rule):
    """A C function, which may do anything."""


class Cursor(Rule):
    """A pointer to a string's pointer, which the function moves on."""


class Ignored(Rule):
    """glibc gets null, whatever C passed."""


class Number(Rule):
    @inline
    def prepare(self, value: Any, arguments: Values) -> Any:
        # As a size, a negative int is an error that glibc reports without touching the buffer.
        return max(value, 0) if self.c_type is Int32 else value

    @inline
    def lend(self, value: Any, own: Any, prepared: Values) -> Any:
        return value

    @inline
    def release(self, value: Any, own: Any, lent: Any) -> None:
        pass


class Byte(Number):
    """A char or EOF, which glibc uses as an index. Any other number counts as EOF."""

    @inline
    def lend(self, value: int, own: int, prepared: Values) -> int:
        return value if -128 <= value < 256 else -1


class Descriptor(Number):
    @inline
    def lend(self, value: int, own: int, prepared: Values) -> int:
        return permissions.usable(value)


class SpentDescriptor(Descriptor):
    """One that the call closes or takes over."""

    @inline
    def lend(self, value: int, own: int, prepared: Values) -> int:
        return permissions.disown(value)


class DescriptorPair(Rule):
    """Where pipe and socketpair put theirs."""

    @inline
    def lend(self, value: Pointer, own: int, prepared: Values) -> int:
        value.check(8, True)
        pair = scratch(8)
        store_word(pair, -1)
        return pair

    @inline
    def settle(self, value: Pointer, lent: int, call: Values) -> None:
        if load_word(lent) != -1:
            for offset in (0, 4):
                value.store(Int32, permissions.own(load(Int32, lent + offset)), offset)


@dataclass(frozen=True)
class String(Rule):
    """glibc gets a private copy. With a `limit`, an array that long needs no terminator."""

    alphabet: Alphabet
    limit: Size | None = None

    @inline
    def lend(self, value: Pointer, own: int, prepared: Values) -> int:
        limit = UNLIMITED if self.limit is None else self.limit.of(prepared)
        return private_string(value, self.alphabet, limit)


class Template(Rule):
    """A string that glibc rewrites without making it longer, as mkstemp does."""

    @inline
    def prepare(self, value: Pointer, arguments: Values) -> int:
        return string_length(value)

    @inline
    def lend(self, value: Pointer, own: int, prepared: Values) -> int:
        value.check(own + 1, True)
        return private_string(value, NARROW, own)

    @inline
    def settle(self, value: Pointer, lent: int, call: Values) -> None:
        NARROW.place(value, lent, host.strlen(lent))


class Strings(Rule):
    @inline
    def lend(self, value: Pointer, own: int, prepared: Values) -> int:
        return private_strings(value)


@dataclass(frozen=True)
class Numeral(Rule):
    """A string that starts with a number. Only as much is copied as could belong to that."""

    alphabet: Alphabet
    base: Size | None = None

    @inline
    def lend(self, value: Pointer, own: int, prepared: Values) -> int:
        base = numbers.FLOATING if self.base is None else self.base.of(prepared)
        return numbers.private_numeral(value, self.alphabet, base)


@dataclass(frozen=True)
class End(Rule):
    """Where glibc stores a pointer into its copy of another argument, as strtol does."""

    position: int

    @property
    def captures(self) -> int:
        return self.position

    @inline
    def lend(self, value: Pointer, own: int, prepared: Values) -> int:
        cell = scratch(8)
        store_word(cell, 0)
        return cell

    @inline
    def settle(self, value: Pointer, lent: int, call: Values) -> None:
        original, _, copy = (values[self.position] for values in call)
        if load_word(lent):
            value.store(Pointer, original + (load_word(lent) - copy))


@dataclass(frozen=True)
class Bytes(Rule):
    """C's own memory, for a function that moves bytes and decides nothing by them."""

    size: Size | None
    writes: bool

    @inline
    def lend(self, value: Pointer, own: int, prepared: Values) -> int:
        assert self.size is not None
        return value.check(self.size.of(prepared), self.writes)

    @inline
    def release(self, value: Pointer, own: int, lent: int) -> None:
        keep(value)


@dataclass(frozen=True)
class Vectors(Rule):
    """An array of struct iovec."""

    count: Size
    writes: bool

    @inline
    def lend(self, value: Pointer, own: int, prepared: Values) -> int:
        return private_vectors(value, self.count.of(prepared), self.writes)


@dataclass(frozen=True)
class Copied(Rule):
    """glibc gets a private copy, and if it `writes` that is copied back."""

    size: Size
    writes: bool

    @inline
    def lend(self, value: Pointer, own: int, prepared: Values) -> int:
        size = self.size.of(prepared)
        value.check(size, self.writes)
        if self.size.factors:
            copy = private(size + 1)
            store(UInt8, copy + size, 0)  # some of these end with a path
        else:
            copy = scratch(self.size.constant)
        host.memmove(copy, value.address, size)
        if self.size.layout is not None:
            self.size.layout.copy_fields_in(copy, value)
        return copy

    @inline
    def settle(self, value: Pointer, lent: int, call: Values) -> None:
        if self.writes:
            write_bytes(value, lent, self.size.of(call[1]))
            if self.size.layout is not None:
                self.size.layout.copy_fields_out(value, lent)


class Length(Rule):
    """A socklen_t that gives a buffer's size and takes back the size needed. It is read once."""

    @inline
    def prepare(self, value: Pointer, arguments: Values) -> int:
        return load(UInt32, value.check(4, True))

    @inline
    def lend(self, value: Pointer, own: int, prepared: Values) -> int:
        cell = scratch(4)
        store(UInt32, cell, own)
        return cell

    @inline
    def settle(self, value: Pointer, lent: int, call: Values) -> None:
        value.store(UInt32, load(UInt32, lent))


class ShiftState(Rule):
    """An mbstate_t."""

    @inline
    def lend(self, value: Pointer, own: int, prepared: Values) -> int:
        return states.copy_in(value, scratch(8))

    @inline
    def settle(self, value: Pointer, lent: int, call: Values) -> None:
        states.copy_out(value, lent)


@dataclass(frozen=True)
class Opaque(Rule):
    kind: HandleKind

    @inline
    def prepare(self, value: Pointer, arguments: Values) -> int:
        return self.kind.find(value)

    @inline
    def lend(self, value: Pointer, own: int, prepared: Values) -> int:
        return Handle(own).host

    @inline
    def hold(self, own: int) -> None:
        handles.begin_call(Handle(own))

    @inline
    def release(self, value: Pointer, own: int, lent: int) -> None:
        handles.end_call(Handle(own))


class RealStream(Opaque):
    """A FILE that is neither in memory nor from popen. On those, some of glibc crashes."""

    @inline
    def hold(self, own: int) -> None:
        handles.begin_call(Handle(own))
        if load_word(Handle(own).host + _WIDE_DATA) == -1:
            handles.end_call(Handle(own))
            stop("bad-argument", "this stream can only be read and written as bytes")


@dataclass(frozen=True)
class Format(Rule):
    """glibc gets a format and a va_list that are both rebuilt from C's, the next argument."""

    alphabet: Alphabet = NARROW
    scans: bool = False
    position: int = 0
    is_variadic: bool = False

    @inline
    def prepare(self, value: Pointer, arguments: Values) -> int:
        extra = arguments[self.position + 1]
        if not self.is_variadic:
            extra = formats.arguments_of(extra)
        rebuild = scan_formats.rebuild if self.scans else print_formats.rebuild
        return rebuild(value, extra, self.alphabet)

    @inline
    def lend(self, value: Pointer, own: int, prepared: Values) -> int:
        return formats.Plan(own).format

    @inline
    def settle(self, value: Pointer, lent: int, call: Values) -> None:
        if self.scans:
            scan_formats.deliver(formats.Plan(call[1][self.position]))


@dataclass(frozen=True)
class FormatArguments(Rule):
    """A va_list, or the extra arguments themselves."""

    position: int

    @inline
    def lend(self, value: Pointer, own: int, prepared: Values) -> int:
        plan: int = prepared[self.position - 1]
        return plan
