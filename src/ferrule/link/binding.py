"""Decides which definition each name means, and which definitions a program can reach.

A program's names look in the program first and then in the runtime. The runtime's own names look
the other way round, because it trusts its callees: a program that defines `strlen` changes only
its own calls. A shared library's names look in that library first, as with `-Bsymbolic`.
A shape cannot tell one type of reference from another, so Mu's functions and native ones never
bind to each other's names.

The compiler took each declaration at its word, so this is where the word is checked. A direct call
whose shape is not the definition's goes through a stub that checks it as an indirect call is
checked, and a definition that may do more than its callers' summary allows has them compiled
again without it, or else is refused.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Final, NamedTuple

from ferrule import abi
from ferrule.errors import InternalError, LinkError
from ferrule.link import objects, tables
from ferrule.link.container import decode
from ferrule.link.objects import ALIAS, FUNCTION, UNDEFINED, USES, Entry, Object

# Gives the object of the runtime that exports a name, if any does.
Runtime = Callable[[str], Object | None]
# Gives an object that was compiled from its `source` with no summaries for these names.
Recompile = Callable[[Object, Collection[str]], Object]

ENTRY: Final = "_start"  # of an executable: always the runtime's
_MOST_PROBLEMS: Final = 20


class Library(NamedTuple):
    """A shared library. It is linked statically, but others see only its `exports`."""

    name: str
    objects: Sequence[Object]
    exports: Collection[str]


class Selection:
    """What one image will hold, given the `resident` definitions that earlier images hold."""

    def __init__(
        self, exports: dict[str, Entry], runtime: Runtime, resident: Collection[Entry] = ()
    ) -> None:
        self.exports = dict(exports)
        self.live: list[Entry] = []
        # What each use of each object means. Undefined weak symbols give None.
        self.targets: dict[Object, dict[int, Entry | None]] = {}
        # Each with its rank. The runtime starts first and stops last, and libraries come next.
        self.constructors: list[tuple[tuple[int, int], Entry]] = []
        self.destructors: list[tuple[tuple[int, int], Entry]] = []
        self.misled: set[Object] = set()  # those that trust a summary which is false
        self._runtime = runtime
        self._resident = resident
        self._reached: set[Entry] = set()
        self._started = {entry.owner for entry in self._resident}
        # Each object that is not the runtime's, with the names that it looks at first.
        self._scopes = {entry.owner: self.exports for entry in exports.values()}
        self._shared: dict[str, Entry] = {}
        self._ranks: dict[Object, int] = {}
        self.stubs: dict[tuple[Entry | None, str], Entry] = {}
        self._problems: dict[str, str] = {}
        self._scanned = 0

    def add(
        self,
        program: Sequence[Object],
        roots: Iterable[str],
        members: Sequence[Object],
        libraries: Sequence[Library],
    ) -> None:
        """Take `program`, `libraries`, and each archive member that defines a name they lack."""
        taken = list(program)
        for owner in program:
            self._define(owner, self.exports)
        for position, library in enumerate(libraries, 1):
            scope: dict[str, Entry] = {}
            for owner in library.objects:
                self._define(owner, scope)
                self._ranks[owner] = -position
            self._shared = {n: scope[n] for n in library.exports if n in scope} | self._shared
            taken += library.objects
        offers = {name: member for member in reversed(members) for name in member.exports}
        wanted = list(roots)
        scanned = 0
        while offers and (wanted or scanned < len(taken)):
            if not wanted:
                scope = self._scopes[taken[scanned]]
                wanted = [
                    entry.name
                    for entry in reversed(taken[scanned].references)
                    if entry.linkage != "weak" and entry.name not in scope
                ]
                scanned += 1
            elif (name := wanted.pop()) in offers and self._in_program(name) is None:
                taken.append(offers[name])
                self._define(offers[name], self.exports)
        for owner in taken:
            self._start(owner)

    def root(self, name: str) -> Entry | None:
        """Keep what `name` means to the program."""
        own = None if name == ENTRY else self._in_program(name)
        found = own or self._in_runtime(name)
        if found is None:
            self._problems.setdefault(name, f"undefined symbol '{name}'")
            return None
        self.reach(found.definition)
        return found.definition

    def finish(self) -> None:
        """Keep all that the roots reach, or raise with every problem found."""
        while self._scanned < len(self.live):
            user = self.live[self._scanned]
            self._scanned += 1
            targets = self.targets[user.owner]
            for use in dict.fromkeys(user.body.uses):
                if use not in targets:
                    targets[use] = self._target(user, use)
        if self._problems:
            problems = list(self._problems.values())
            if len(problems) > _MOST_PROBLEMS:
                problems[_MOST_PROBLEMS:] = [f"and {len(problems) - _MOST_PROBLEMS} more"]
            raise LinkError("\n".join(problems))

    def defined_for(self, owner: Object) -> set[str]:
        """The names that `owner` refers to and that mean something of the program's."""
        scope = self._scopes[owner]
        return {e.name for e in owner.references if e.name in scope or self._in_program(e.name)}

    def _define(self, owner: Object, scope: dict[str, Entry]) -> None:
        self._scopes[owner] = scope
        for name, index in owner.exports.items():
            new, old = owner.entry(index), scope.get(name)
            if old is None:
                scope[name] = new
            elif old.linkage == new.linkage == "public" or (
                new.linkage == "public" and old.definition in self._resident
            ):
                self._problems[name] = (
                    f"{_where(new.definition)}: '{name}' is already defined at "
                    f"{_where(old.definition)}"
                )
            elif old.definition not in self._resident and _strength(new) > _strength(old):
                scope[name] = new

    def _start(self, owner: Object) -> None:
        self.targets.setdefault(owner, {})
        if owner in self._started:
            return
        self._started.add(owner)
        rank = self._ranks.get(owner, 0) if owner in self._scopes else -(2**31)
        for calls, kept in (
            (owner.constructors, self.constructors),
            (owner.destructors, self.destructors),
        ):
            for priority, index in calls:
                function = owner.entry(index).definition
                if function.kind != FUNCTION:
                    raise LinkError(
                        f"{owner.name}: '{function.name}' is not defined beside its use"
                    )
                kept.append(((rank, priority), function))
                self.reach(function)

    def reach(self, definition: Entry) -> None:
        if definition not in self._reached and definition not in self._resident:
            self._reached.add(definition)
            self.live.append(definition)
            self._start(definition.owner)

    def _in_program(self, name: str) -> Entry | None:
        return self.exports.get(name) or self._shared.get(name)

    def _in_runtime(self, name: str) -> Entry | None:
        owner = self._runtime(name)
        return owner.entry(owner.exports[name]) if owner else None

    def _target(self, user: Entry, use: int) -> Entry | None:
        reference, kind = user.owner.entry(use // USES), use % USES
        if kind in (objects.GOT, objects.SIGNATURE) or reference.name == tables.IMAGE_SYMBOL:
            return reference
        found = self._lookup(reference)
        if found is None and (reference.linkage != "weak" or kind == objects.ADDRESS):
            self._problems.setdefault(
                reference.name, f"{_where(user, use)}: undefined symbol '{reference.name}'"
            )
            return None
        if found is not None:
            self.reach(found)
        if kind != objects.CALL or reference.name.startswith(abi.RUNTIME_PREFIX):
            return found
        if user.owner not in self._scopes and found and found.owner not in self._scopes:
            return found
        if reference.kind == UNDEFINED and found and not _keeps_promise(found, reference):
            self.misled.add(user.owner)
            self._problems[reference.name] = (
                f"{_where(user, use)}: '{reference.name}' was compiled as the C library's, but "
                f"{_where(found)} defines one that may do more; "
                f"compile with -fno-builtin-{reference.name}"
            )
        if found and found.kind == FUNCTION and found.shape == reference.shape:
            return found
        if reference.shape is None:
            raise InternalError(f"{user.name} calls {reference.name} with no declaration")
        return self._checking_stub(found, reference.name, reference.shape)

    def _lookup(self, reference: Entry) -> Entry | None:
        name = reference.name
        if reference.kind != UNDEFINED and reference.linkage in ("public", "private"):
            places: tuple[Callable[[str], Entry | None], ...] = (lambda _: reference,)
        elif reference.owner in self._scopes:
            if reference.kind != UNDEFINED:  # the definition that won may have been freed since
                self._scopes[reference.owner].setdefault(name, reference)
            places = self._scopes[reference.owner].get, self._in_program, self._in_runtime
        elif reference.kind != UNDEFINED:
            places = (lambda _: reference,)
        else:
            places = self._in_runtime, self._in_program
        for place in places:
            found = place(name)
            found = found and found.definition
            if found and (
                found.is_managed == reference.is_managed or name.startswith(abi.RUNTIME_PREFIX)
            ):
                return found if found.kind < ALIAS else None
        return None

    def _checking_stub(self, callee: Entry | None, name: str, shape: str) -> Entry:
        stub = self.stubs.get((callee, shape))
        if stub is None:
            from ferrule.ir.module import Module
            from ferrule.x64.stubs import checked_jump

            code = checked_jump(f"{abi.RUNTIME_PREFIX}call {name}", name, shape)
            owner = objects.make_object(Module(), [code])
            stub = self.stubs[callee, shape] = owner.entry(0)
            self.reach(stub)
            for use in stub.body.uses:
                if use % USES == objects.SLOT:
                    self.targets[owner][use] = callee
        return stub


def _strength(entry: Entry) -> tuple[int, int, int]:
    """Of common symbols, the largest wins; of weak ones, the first."""
    size, align = (entry.size, entry.align) if entry.linkage == "common" else (0, 0)
    return -objects.LINKAGES.index(entry.linkage), size, align


def _keeps_promise(definition: Entry, declaration: Entry) -> bool:
    """Whether a function does no more than the summary that its callers were compiled with."""
    parameters = (declaration.shape or "").partition(":")[0]
    pointers = sum(1 << index for index, letter in enumerate(parameters) if letter in "pv")
    return not (
        definition.effects & ~declaration.effects
        or definition.captured & pointers & ~declaration.captured
        or definition.returned & pointers & ~(declaration.returned | declaration.captured)
    )


def _where(entry: Entry, use: int | None = None) -> str:
    """The source line of a definition, or of its first `use`."""
    if entry.kind >= ALIAS:
        return entry.owner.name
    body = entry.body
    if use is not None and body.lines:
        offset = body.offsets[body.uses.tolist().index(use)]
        row = max(bisect_right(body.lines[::3], offset) - 1, 0)
        return f"{entry.owner.names[body.lines[3 * row + 1]]}:{body.lines[3 * row + 2]}"
    words = body.notes.cast("i")
    notes = tables.Notes(*words[: len(tables.Notes._fields)])
    if not notes.location:
        return f"{entry.owner.name or entry.name}"
    location = tables.LocationRow(*words[notes.location // 4 :][: len(tables.LocationRow._fields)])
    file = bytes(body.notes[location.file :]).partition(b"\0")[0]
    return f"{decode(file)}:{location.line}"
