"""Interns types that refer to one another, so that structural equality is still `is`.

Two types are equal when unfolding them forever gives the same tree. Each strongly connected group
of definitions is merged with the known groups that it could equal, by refining a partition until
it is stable. A group equals a known one only if it uses the same constructors or refers into it,
so no other is looked at.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from ferrule.ir import types
from ferrule.ir.types import Signature, Type


class Draft(NamedTuple):
    """A type whose members may be other drafts, given by their index."""

    kind: str
    members: tuple[Type | int, ...] = ()
    length: int = 0


_known_groups: defaultdict[frozenset[Draft], list[tuple[Type, ...]]] = defaultdict(list)


def resolve(drafts: Sequence[Draft], max_depth: int) -> tuple[list[Type | None], list[int]]:
    """Each draft's type, and a list of those that contain themselves or nest past `max_depth`.

    Those, and their users, get None.
    """
    resolved: list[Type | None] = [None] * len(drafts)
    endless: list[int] = []
    for group in strongly_connected([_drafts_in(draft) for draft in drafts]):
        places = {index: place for place, index in enumerate(group)}
        local = []
        for kind, members, length in (drafts[index] for index in group):
            found = [places.get(m, resolved[m]) if isinstance(m, int) else m for m in members]
            if None in found:
                break
            local.append(Draft(kind, tuple(m for m in found if m is not None), length))
        else:
            try:
                made = _intern_group(local)
            except CycleError:
                made = []
            if not made or max(type_.depth for type_ in made) > max_depth:
                endless += group
                continue
            for index, type_ in zip(group, made, strict=True):
                resolved[index] = type_
    return resolved, endless


def _drafts_in(draft: Draft) -> list[int]:
    return [member for member in draft.members if isinstance(member, int)]


def strongly_connected(successors: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """The components of a graph, each after those that it leads to and in postorder itself.

    This is Gabow's path-based search.
    """
    place: list[int | None] = [None] * len(successors)  # on `unfinished`, or -1 once it is done
    unfinished: list[int] = []
    boundaries: list[int] = []
    postorder: list[int] = []  # of the nodes on `unfinished` that the search has left
    path: list[tuple[int, Iterator[int]]] = [(-1, iter(range(len(successors))))]
    while path:
        start, pending = path[-1]
        for node in pending:
            seen_at = place[node]
            if seen_at is None:
                place[node] = len(unfinished)
                boundaries.append(len(unfinished))
                path.append((len(unfinished), iter(successors[node])))
                unfinished.append(node)
                break
            while seen_at >= 0 and boundaries[-1] > seen_at:
                boundaries.pop()
        else:
            path.pop()
            postorder += unfinished[start : start + 1]
            if boundaries and boundaries[-1] == start:
                size = len(unfinished) - boundaries.pop()
                component = postorder[-size:]
                del unfinished[start:], postorder[-size:]
                for node in component:
                    place[node] = -1
                yield component


def _intern_group(group: list[Draft]) -> list[Type]:
    made = [member for draft in group for member in draft.members if isinstance(member, Type)]
    if not _drafts_in(group[0]):
        return [types.make(group[0].kind, made, group[0].length)]
    similar = _known_groups[frozenset(map(_outline, group))]
    rivals = {cycle[0]: cycle for cycle in (*similar, *(type_.cycle for type_ in made)) if cycle}
    known = [type_ for cycle in rivals.values() for type_ in cycle]
    places: dict[Type | int, int] = {type_: len(group) + at for at, type_ in enumerate(known)}
    graph = [
        Draft(kind, tuple(places.get(member, member) for member in members), length)
        for kind, members, length in (*group, *((t.kind, t.members, t.count) for t in known))
    ]
    classes = _equivalence_classes(graph)
    by_class = dict(zip(classes[len(group) :], known, strict=True))
    del classes[len(group) :]
    if classes[0] not in by_class:
        by_class = _make_cycle(dict(zip(classes, group, strict=True)), classes)
        similar.append(tuple(by_class.values()))
    return [by_class[class_] for class_ in classes]


def _outline(draft: Draft) -> Draft:
    return draft._replace(members=tuple(m if isinstance(m, Type) else 0 for m in draft.members))


def _equivalence_classes(graph: list[Draft]) -> list[int]:
    """A split leaves the largest part its number, so a node is renumbered log n times at most."""
    users: list[list[int]] = [[] for _ in graph]
    for node, draft in enumerate(graph):
        for member in _drafts_in(draft):
            users[member].append(node)
    class_of = [0] * len(graph)
    classes = [set(range(len(graph)))]
    unsettled = set(classes[0])
    while unsettled:
        splits: defaultdict[int, defaultdict[Hashable, set[int]]]
        splits = defaultdict(lambda: defaultdict(set))
        for node in unsettled:
            kind, members, length = graph[node]
            seen = tuple(class_of[m] if isinstance(m, int) else m for m in members)
            splits[class_of[node]][kind, seen, length].add(node)
        unsettled = set()
        for class_, split in splits.items():
            rest = classes[class_]
            rest.difference_update(*split.values())
            *smaller, classes[class_] = sorted((rest, *split.values()), key=len)
            for part in filter(None, smaller):
                for node in part:
                    class_of[node] = len(classes)
                    unsettled.update(users[node])
                classes.append(part)
    return class_of


def _make_cycle(drafts: dict[int, Draft], classes: list[int]) -> dict[int, Type]:
    """A new type for each class. References come first: their layout needs no member."""

    def members_of(draft: Draft) -> tuple[Type, ...]:
        return tuple(made[classes[m]] if isinstance(m, int) else m for m in draft.members)

    contents: dict[int, Iterable[int]] = {
        class_: () if draft.kind in types.INDIRECT else [classes[m] for m in _drafts_in(draft)]
        for class_, draft in drafts.items()
    }
    made: dict[int, Type] = {}
    for class_ in TopologicalSorter(contents).static_order():
        kind, _, length = draft = drafts[class_]
        members = () if kind in types.INDIRECT else members_of(draft)
        made[class_] = (Signature if kind in types.SIGNATURES else Type)(kind, members, length)
    cycle = tuple(made.values())
    for class_, type_ in made.items():
        type_.members, type_.cycle = members_of(drafts[class_]), cycle
        types.adopt(type_)
    return made
