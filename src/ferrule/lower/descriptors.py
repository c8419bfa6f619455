"""The data that managed code needs: type descriptors, function records and global cells.

Each is a Global, added to the module when first asked for. Descriptors and records are weak and
named by what they describe, so the linker keeps one of each and they can be compared by address.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Final, NamedTuple

from ferrule import abi
from ferrule.errors import FerruleError
from ferrule.ir import types
from ferrule.ir.module import Function, Global, Module, StoredPointer, Symbol
from ferrule.ir.types import VOID, Type, round_up
from ferrule.lower import layout
from ferrule.lower.identity import digest

MOST_RUNS: Final = 1 << 16
_SLOT_KINDS: Final = {
    **dict.fromkeys(("ref", "iref", *types.OPAQUE), layout.STRONG),
    "weakref": layout.WEAK,
    "tagref64": layout.TAGGED,
    "uptr": layout.POINTER,
    "ufuncptr": layout.POINTER,
}
_Word = int | tuple[Symbol, int]  # a number, or an address as a symbol and an addend


class TooIntricate(FerruleError):
    """A type's references are too scattered to be described."""

    def __str__(self) -> str:
        return f"the references within one type may form {MOST_RUNS} evenly spaced runs at most"


class Run(NamedTuple):
    """Evenly spaced slots of one kind."""

    kind: int
    offset: int
    length: int
    stride: int


@lru_cache(maxsize=1 << 12)
def runs_of(type_: Type) -> tuple[Run, ...]:
    """The slots that the collector must know of. Of a hybrid, those of the fixed part."""
    if type_.kind in _SLOT_KINDS:
        return (Run(_SLOT_KINDS[type_.kind], 0, 1, 8),)
    runs: list[Run] = []
    if type_.kind in ("struct", "hybrid"):
        for offset, field in zip(type_.offsets, fixed_fields(type_), strict=False):
            for run in runs_of(field):
                _extend(runs, run._replace(offset=offset + run.offset))
    elif type_.kind in ("array", "vector"):
        (element,) = type_.members
        for run in runs_of(element):
            runs += _repeated(run, type_.count, element.size, MOST_RUNS - len(runs))
    if len(runs) > MOST_RUNS:
        raise TooIntricate
    return tuple(runs)


def _extend(runs: list[Run], run: Run) -> None:
    if runs and runs[-1].stride == run.stride == 8:
        kind, offset, length, _ = runs[-1]
        if (kind, offset + 8 * length) == (run.kind, run.offset):
            run = runs.pop()._replace(length=length + run.length)
    runs.append(run)


def _repeated(run: Run, times: int, period: int, most: int) -> list[Run]:
    if run.length * run.stride == period:
        return [run._replace(length=run.length * times)]
    if min(run.length, times) > most:
        raise TooIntricate
    if run.length > times:
        return [run._replace(offset=run.offset + n * period) for n in range(times)]
    return [Run(run.kind, run.offset + n * run.stride, times, period) for n in range(run.length)]


def fixed_fields(type_: Type) -> Sequence[Type]:
    return type_.members[:-1] if type_.kind == "hybrid" else type_.members


def prefixes(type_: Type) -> list[Type]:
    """The types that a location of `type_` counts as, from its first scalar out to itself.

    A hybrid never counts as an element of its variable part, since it may have none.
    """
    chain = [type_]
    while chain[-1].kind in types.AGGREGATES and (fields := fixed_fields(chain[-1])):
        chain.append(fields[0])
    return chain[::-1]


def payload_size(type_: Type) -> int:
    return type_.size if type_.kind == "hybrid" else max(8, round_up(type_.size, 8))


def flags_of(type_: Type) -> int:
    runs = runs_of(type_) + (runs_of(type_.members[-1]) if type_.kind == "hybrid" else ())
    kinds = {run.kind for run in runs}
    is_simple = type_.kind != "hybrid" and type_.size < 8 * 64 and kinds <= {layout.STRONG}
    return (
        layout.LEAF * (not kinds)
        | layout.SIMPLE * is_simple
        | layout.HAS_POINTERS * (layout.POINTER in kinds)
        | layout.HAS_WEAK * (layout.WEAK in kinds)
    )


def _add_table(module: Module, name: str, linkage: str = "weak") -> Global:
    table = module.symbols[name] = Global(name, 0, 16, linkage=linkage)
    table.read_only = True
    return table


def _fill(table: Global, words: Sequence[_Word]) -> None:
    table.size = 8 * len(words)
    numbers = (word if isinstance(word, int) else 0 for word in words)
    table.data = b"".join(number.to_bytes(8, "little") for number in numbers)
    table.pointers = [
        StoredPointer(8 * index, *word)
        for index, word in enumerate(words)
        if isinstance(word, tuple)
    ]


def descriptor(module: Module, type_: Type) -> Symbol:
    """The descriptor of a type or a signature, along with those of the types that it contains."""
    unfilled: list[tuple[Type, Global]] = []

    def symbol_of(described: Type) -> Symbol:
        name = f"{abi.RUNTIME_PREFIX}type:{digest(described)}"
        if name not in module.symbols:
            unfilled.append((described, _add_table(module, name)))
        return module.symbols[name]

    wanted = symbol_of(type_)
    for described, table in unfilled:
        members = described.members if described.kind in types.AGGREGATES else ()
        symbols = {member: symbol_of(member) for member in (*members, *prefixes(described))}
        _fill(table, _descriptor_words(described, members, symbols))
    return wanted


def _descriptor_words(
    type_: Type, members: Sequence[Type], symbols: dict[Type, Symbol]
) -> list[_Word]:
    itself, flags, fixed = symbols[type_], flags_of(type_), runs_of(type_)
    element = members[-1] if type_.kind == "hybrid" else VOID
    display: list[_Word] = [(symbols[prefix], 0) for prefix in prefixes(type_)]
    tail = display + [0] * (layout.SHORT_DISPLAY - len(display))
    runs_at = layout.DISPLAY + 8 * len(tail)
    tail += [_capped(word) for run in (*fixed, *runs_of(element)) for word in run]
    members_at = layout.DISPLAY + 8 * len(tail)
    for offset, member in zip(type_.offsets or (0,), members, strict=False):
        tail += [_capped(offset), (symbols[member], 0)]
    simple = fixed if flags & layout.SIMPLE else ()
    head: dict[int, _Word] = {
        layout.SIZE: _capped(payload_size(type_)),
        layout.ELEMENT_SIZE: _capped(element.size),
        layout.SELF: (itself, 0),
        layout.FLAGS: flags,
        layout.BITMAP: sum(
            1 << (run.offset + n * run.stride) // 8 for run in simple for n in range(run.length)
        ),
        layout.FIXED_RUNS: len(fixed),
        layout.ELEMENT_RUNS: len(runs_of(element)),
        layout.RUNS: (itself, runs_at),
        layout.STRIDE: _capped(type_.size),
        layout.COUNT: _capped(type_.count) if type_.kind in ("array", "vector") else 0,
        layout.MEMBER_COUNT: len(members),
        layout.MEMBERS: (itself, members_at),
        layout.DISPLAY_LENGTH: len(display),
    }
    return [head[offset] for offset in range(0, layout.DISPLAY, 8)] + tail


def _capped(number: int) -> int:
    return min(number, layout.TOO_LARGE)


def function_record(module: Module, function: Function) -> Symbol:
    """What a funcref points to: the function's code, and the descriptor of its signature."""
    name = f"{abi.RUNTIME_PREFIX}function:{function.name}"
    if name not in module.symbols:
        record = _add_table(module, name, "private" if function.linkage == "private" else "weak")
        _fill(record, [(function, 0), (descriptor(module, function.value.type.members[0]), 0)])
    return module.symbols[name]


def cell_name(name: str) -> str:
    """The symbol of a Mu global. C cannot name it, and so cannot write over its references."""
    return f"{abi.RUNTIME_PREFIX}cell:{name}"


def trailer_offset(size: int) -> int:
    return (size | 15) + 1


def cell(module: Module, of: Symbol) -> Symbol:
    """The storage of a Mu global: an object that never moves, pinnable if its type allows."""
    name = cell_name(of.name)
    if name not in module.symbols:
        (type_,) = of.value.type.members
        size = trailer_offset(type_.size) + layout.TRAILER_SIZE
        made = Global(name, layout.CELL_PAYLOAD + size, 16, linkage=of.linkage, loc=of.loc)
        made.data = b"" if of.is_defined else None
        module.symbols[name] = made
    return module.symbols[name]
