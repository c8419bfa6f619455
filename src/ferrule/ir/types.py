"""Mu's types. Equal types are the same object, so they are compared with `is`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final
from weakref import WeakValueDictionary

# Kinds, by family.
AGGREGATES: Final = frozenset(("struct", "hybrid", "array", "vector"))
SIGNATURES: Final = frozenset(("signature", "variadic"))
FLOATS: Final = frozenset(("float", "double", "longdouble"))
OPAQUE: Final = frozenset(("threadref", "stackref", "framecursorref", "irnoderef"))
MANAGED: Final = OPAQUE | {"ref", "iref", "weakref", "funcref", "tagref64"}
# These refer to their member, where the others contain theirs.
INDIRECT: Final = frozenset(("ref", "iref", "weakref", "funcref", "uptr", "ufuncptr"))


class Type:
    """Made only by the functions below.

    `kind` is the constructor's name in Mu's text. `members` holds the fields, the element, or
    what a reference points to; a hybrid's variable part comes last. `count` is a number's width in
    bits, or an array's or vector's length. The layout is C's; a hybrid's size is its fixed part's.
    A type that leads back to itself is made by `recursive`, and `cycle` lists the types on the way.
    """

    __slots__ = (
        "__weakref__",
        "align",
        "count",
        "cycle",
        "depth",
        "is_native",
        "kind",
        "members",
        "offsets",
        "scalars",
        "size",
    )

    def __init__(self, kind: str, members: tuple[Type, ...] = (), count: int = 0) -> None:
        self.kind = kind
        self.members = members
        self.count = count
        self.offsets: tuple[int, ...] = ()
        self.cycle: tuple[Type, ...] = ()
        inside = () if kind in INDIRECT else members
        self.depth: int = max((member.depth + 1 for member in inside), default=0)  # of nesting
        repeats = count if kind in ("array", "vector") else 1
        self.scalars: int = repeats * sum(member.scalars for member in inside) if inside else 1
        # Whether it holds no managed reference, so that a pointer may reach its bytes.
        self.is_native: bool = kind not in MANAGED and all(member.is_native for member in inside)
        self.size = self.align = 8
        if kind == "int" or kind in FLOATS:
            self.size = self.align = 1 << ((count - 1) // 8).bit_length()
        elif kind == "void":
            self.size, self.align = 0, 1
        elif kind == "array":
            self.size, self.align = members[0].size * count, members[0].align
        elif kind == "vector":
            self.size = 1 << (members[0].size * count - 1).bit_length()
            self.align = min(self.size, 16)
        elif kind in ("struct", "hybrid"):
            self._place_fields()

    def _place_fields(self) -> None:
        offsets = []
        end = 0
        for field in self.members:
            offsets.append(round_up(end, field.align))
            end = offsets[-1] + field.size
        self.offsets = tuple(offsets)
        self.align = max((field.align for field in self.members), default=1)
        self.size = offsets[-1] if self.kind == "hybrid" else round_up(end, self.align)

    def __repr__(self) -> str:
        return self.spelled(depth=4)

    def spelled(self, depth: int) -> str:
        """The type as inline text, cut off at `depth` because it may contain itself."""
        if self.kind == "int":
            return f"int<{self.count}>"
        if not self.members:
            return self.kind
        length = f" {self.count}" if self.count else ""
        return f"{self.kind}<{_abridged(self.members, depth)}{length}>"


class Signature(Type):
    """A function's type: `members` holds its `count` parameters, then its results.

    A variadic C function has kind "variadic". Its last parameter points to the extra arguments,
    laid out as the System V ABI lays out arguments in memory.
    """

    __slots__ = ()

    @property
    def params(self) -> tuple[Type, ...]:
        return self.members[: self.count]

    @property
    def results(self) -> tuple[Type, ...]:
        return self.members[self.count :]

    def spelled(self, depth: int) -> str:
        return f"({_abridged(self.params, depth)}) -> ({_abridged(self.results, depth)})"


def _abridged(members: tuple[Type, ...], depth: int) -> str:
    shown = [member.spelled(depth - 1) for member in members[: 2 * depth]]
    return " ".join(shown if len(shown) == len(members) else [*shown, "..."])


def round_up(size: int, align: int) -> int:
    return -(-size // align) * align


_interned: WeakValueDictionary[tuple[str, tuple[Type, ...], int], Type] = WeakValueDictionary()


def make(kind: str, members: Iterable[Type] = (), count: int = 0) -> Type:
    key = (kind, tuple(members), count)
    found = _interned.get(key)
    if found is None:
        found = _interned[key] = (Signature if kind in SIGNATURES else Type)(*key)
    return found


def adopt(type_: Type) -> None:
    """Make `type_` what `make` gives for its parts."""
    _interned[type_.kind, type_.members, type_.count] = type_


def signature(params: Iterable[Type], results: Iterable[Type], variadic: bool = False) -> Signature:
    params = tuple(params)
    made = make("variadic" if variadic else "signature", (*params, *results), len(params))
    assert isinstance(made, Signature)
    return made


def integer(bits: int) -> Type:
    return make("int", (), bits)


def struct(fields: Iterable[Type]) -> Type:
    return make("struct", fields)


def array(element: Type, length: int) -> Type:
    return make("array", (element,), length)


def vector(element: Type, length: int) -> Type:
    return make("vector", (element,), length)


def uptr(target: Type) -> Type:
    return make("uptr", (target,))


def ref(target: Type) -> Type:
    return make("ref", (target,))


def iref(target: Type) -> Type:
    return make("iref", (target,))


def funcref(of: Signature) -> Type:
    return make("funcref", (of,))


def parts(type_: Type) -> list[Type]:
    """The type of each field of a struct, or of each element of an array or a vector."""
    return list(type_.members) * (type_.count or 1)


def is_pointer(type_: Type) -> bool:
    """Whether values of this type carry a capability."""
    return type_.kind in ("uptr", "ufuncptr")


VOID: Final = make("void")
I1: Final = integer(1)
I8: Final = integer(8)
I16: Final = integer(16)
I32: Final = integer(32)
I64: Final = integer(64)
I128: Final = integer(128)
FLOAT: Final = make("float", (), 32)
DOUBLE: Final = make("double", (), 64)
LONG_DOUBLE: Final = make("longdouble", (), 80)
TAGREF64: Final = make("tagref64")
THREADREF: Final = make("threadref")
STACKREF: Final = make("stackref")
FRAMECURSORREF: Final = make("framecursorref")
REF: Final = ref(VOID)
# Every C pointer. Unlike other pointer types it may be accessed, or called, as anything.
PTR: Final = uptr(VOID)
# A pointer's `lower` on its own. No arithmetic yields one, so typing shows that none is forged.
CAP: Final = make("capability")
# Sixteen bytes in one register: the only vector that the back end knows, and only to move it.
CHUNK: Final = vector(I64, 2)
