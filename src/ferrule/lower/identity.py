"""Names a type by its structure, so that separately compiled code agrees on which types are equal.

Equal types are one object, so a group of types that refer to one another is already minimal.
Listing it breadth first, from a start that depends only on its structure, gives a canonical text.
"""

from __future__ import annotations

from collections import Counter
from hashlib import sha256
from weakref import WeakKeyDictionary

from ferrule.ir.types import Type

_digests: WeakKeyDictionary[Type, str] = WeakKeyDictionary()


def digest(type_: Type) -> str:
    pending = [type_]
    while type_ not in _digests:
        top = pending.pop()
        if top in _digests:
            continue
        group = set(top.cycle or (top,))
        missing = {m for t in group for m in t.members if m not in group and m not in _digests}
        if missing:
            pending += [top, *missing]
        else:
            _name_group(group)
    return _digests[type_]


def _name_group(group: set[Type]) -> None:
    outlines = {t: _line(t, dict.fromkeys(group.intersection(t.members), 0)) for t in group}
    counts = Counter(outlines.values())
    rarest = min(counts, key=lambda outline: (counts[outline], outline))
    listings = (_listing(start, group) for start in group if outlines[start] == rarest)
    text, places = min(listings, key=lambda listing: listing[0])
    whole = _hash(text)
    for type_, place in places.items():
        _digests[type_] = _hash(f"{whole} {place}")


def _listing(start: Type, group: set[Type]) -> tuple[str, dict[Type, int]]:
    order, places = [start], {start: 0}
    for type_ in order:
        for member in type_.members:
            if member in group and member not in places:
                places[member] = len(order)
                order.append(member)
    return "\n".join(_line(type_, places) for type_ in order), places


def _line(type_: Type, places: dict[Type, int]) -> str:
    members = (f"#{places[m]}" if m in places else _digests[m] for m in type_.members)
    return f"{type_.kind} {type_.count} {' '.join(members)}"


def _hash(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:40]
