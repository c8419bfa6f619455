"""What a wrapper does with each kind of result."""

from dataclasses import dataclass, field
from typing import Any

from ferrule.runtime.libc import host, permissions
from ferrule.runtime.libc.handles import HandleKind
from ferrule.runtime.libc.layouts import DIRENT_NAME, DIRENT_SIZE, Layout
from ferrule.runtime.libc.memory import new_object, write_bytes
from ferrule.runtime.libc.rules import Values
from ferrule.runtime.libc.text import adopt_text, copy_of_text
from ferrule.runtime.system import NULL, Pointer, inline


@dataclass(frozen=True)
class Result:
    """A pointer that only hand-written code makes, and the base of the other results."""

    c_type: Any = field(default=Pointer, kw_only=True)
    host_type: Any = field(default=int, kw_only=True)

    @property
    def passes_on(self) -> int | None:
        """The position of a parameter whose capability the result may have."""
        return None

    @inline
    def convert(self, value: Any, arguments: Values, lent: Values) -> Any:
        return NULL

    @inline
    def refusal(self) -> Any:
        """What a call gives when it is not allowed."""
        return NULL


class Plain(Result):
    @inline
    def convert(self, value: Any, arguments: Values, lent: Values) -> Any:
        return value

    @inline
    def refusal(self) -> Any:
        return -1


class Never(Plain):
    """The function does not return."""


class NewDescriptor(Plain):
    @inline
    def convert(self, value: int, arguments: Values, lent: Values) -> int:
        return permissions.own(value)


class OpenedDescriptor(Plain):
    """One opened by a name that C chose."""

    @inline
    def convert(self, value: int, arguments: Values, lent: Values) -> int:
        return permissions.admit(value)


class Text(Result):
    """A string that glibc keeps. C gets a copy."""

    @inline
    def convert(self, value: int, arguments: Values, lent: Values) -> Pointer:
        return copy_of_text(value)


class AllocatedText(Result):
    """A string from malloc."""

    @inline
    def convert(self, value: int, arguments: Values, lent: Values) -> Pointer:
        return adopt_text(value)


@dataclass(frozen=True)
class Within(Result):
    """Null, or a pointer into an argument."""

    position: int

    @property
    def passes_on(self) -> int:
        return self.position

    @inline
    def convert(self, value: int, arguments: Values, lent: Values) -> Pointer:
        original: Pointer = arguments[self.position]
        distance: int = value - lent[self.position]
        return original + distance if value else NULL


@dataclass(frozen=True)
class Structure(Result):
    """Null, or a structure that glibc keeps. C gets a deep copy."""

    layout: Layout

    @inline
    def convert(self, value: int, arguments: Values, lent: Values) -> Pointer:
        return self.layout.copy_out(value) if value else NULL


class DirectoryEntry(Result):
    """glibc's ends with its name, but C may copy a whole struct dirent."""

    @inline
    def convert(self, value: int, arguments: Values, lent: Values) -> Pointer:
        if not value:
            return NULL
        size = DIRENT_NAME + host.strlen(value + DIRENT_NAME) + 1
        entry = new_object(max(size, DIRENT_SIZE))
        write_bytes(entry, value, size)
        return entry


@dataclass(frozen=True)
class NewHandle(Result):
    kind: HandleKind

    @inline
    def convert(self, value: int, arguments: Values, lent: Values) -> Pointer:
        return self.kind.new(value)


class OpenedStream(NewHandle):
    """One opened by a name that C chose."""

    @inline
    def convert(self, value: int, arguments: Values, lent: Values) -> Pointer:
        return self.kind.new(permissions.admit_stream(value))
