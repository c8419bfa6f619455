"""Merges the files of a program into one module, reading only what its roots reach."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Container, Sequence
from typing import Final

from ferrule.errors import LinkError
from ferrule.frontends.c.function import read_function
from ferrule.frontends.c.initialisers import initialise, split_definition
from ferrule.frontends.c.signatures import signature_of
from ferrule.frontends.c.syntax import Unsupported, split_type
from ferrule.frontends.c.unit import Entity, Unit
from ferrule.ir import ops
from ferrule.ir.builder import Builder
from ferrule.ir.module import Function, Global, Module, Symbol
from ferrule.ir.types import I64, PTR, VOID, Signature, signature
from ferrule.ir.values import Access, Local, Location

_STRENGTH: Final = {"weak": 0, "common": 1, "public": 2}
_INLINING: Final = {" alwaysinline ": "always", " noinline ": "never", " inlinehint ": "hint"}
_LISTED_FUNCTION = re.compile(r"\{ i32 (\d+), ptr (@[^,]+),")
_RUN_SECTION = re.compile(
    r'section "\.(preinit_array|init_array|ctors|fini_array|dtors)(?:\.(\d+))?"'
)
_SYMBOL_VERSION = re.compile(r"\s*\.symver\s+([\w.$]+)\s*,\s*([\w.$]+)(@+)[\w.]*\s*;?\s*")
_DEFAULT_PRIORITY: Final = 65535
# What __builtin_cpu_supports reads. All zeros, they report no features, as `cpuid` does.
_PROCESSOR_TABLES: Final = ("__cpu_model", "__cpu_features2")


def merge(units: Sequence[Unit], keep: Container[str] | None = None) -> Module:
    """If `keep` is given, nothing outside the module may use any other of its names."""
    return _Program(units, keep).read()


class _Program:
    def __init__(self, units: Sequence[Unit], keep: Container[str] | None) -> None:
        self.units = units
        self.keep = keep
        self.module = Module()
        self.public: dict[str, Entity] = {}  # the definition that wins, or else a declaration
        self.made: dict[tuple[Unit, str], Symbol] = {}
        self.pending: deque[tuple[Symbol, Entity]] = deque()
        self.uncalled: set[Symbol] = set()  # declarations whose signature no call has shown yet
        self.exposed: dict[Symbol, None] = {}
        self.suffixes: dict[str, int] = {}
        self.empty: Symbol | None = None
        for unit in units:
            with unit.reading():
                self._read_assembly(unit)
                for entity in unit.entities.values():
                    if entity.linkage != "private" and not entity.name.startswith("llvm."):
                        self._offer(entity)

    def _read_assembly(self, unit: Unit) -> None:
        """Of a symbol's versions only the default can be linked to, so that one is an alias."""
        for line in filter(str.strip, unit.assembly):
            version = _SYMBOL_VERSION.fullmatch(line)
            if not version:
                raise unit.error(f"Ferrule cannot compile assembly outside a function: {line}")
            target, name, marks = version.groups()
            defined = unit.entities.get(f"@{target}")
            taken = unit.entities.get(f"@{name}")
            if marks != "@" and defined and defined.is_defined and not (taken and taken.is_defined):
                alias = Entity(unit, f"@{name}", name, "alias", "public", True, "", f"@{target}")
                unit.entities[alias.spelling] = alias

    def _offer(self, entity: Entity) -> None:
        if entity.linkage == "inline":
            entity = entity._replace(linkage="public", is_defined=False, body="")
        rival = self.public.setdefault(entity.name, entity)
        if rival is entity:
            return
        if _rank(entity) > _rank(rival):
            self.public[entity.name] = entity
        elif entity.is_defined and entity.linkage == "public":
            files = f"{rival.unit.path} and {entity.unit.path}"
            raise LinkError(f"multiple definition of '{entity.name}', in {files}")

    def read(self) -> Module:
        for name, entity in self.public.items():
            if entity.is_defined and self._is_kept(name):
                with entity.unit.reading():
                    self._symbol(entity)
        for unit in self.units:
            with unit.reading():
                self._find_constructors(unit)
        while self.pending:
            symbol, entity = self.pending.popleft()
            with entity.unit.reading():
                if isinstance(symbol, Function):
                    read_function(symbol, entity, self)
                else:
                    assert isinstance(symbol, Global)
                    self._initialise(symbol, entity)
        if self.exposed:
            self._expose_at_start()
        return self.module

    def _is_kept(self, name: str) -> bool:
        return self.keep is None or name in self.keep

    def _find_constructors(self, unit: Unit) -> None:
        module = self.module
        for entity in list(unit.entities.values()):
            if entity.kind == "function":
                continue
            if entity.name in ("llvm.global_ctors", "llvm.global_dtors"):
                at_exit = entity.name.endswith("dtors")
                listed = _LISTED_FUNCTION.findall(entity.text)
            elif section := _RUN_SECTION.search(entity.text):
                at_exit = section[1] in ("fini_array", "dtors")
                priority = 0 if section[1] == "preinit_array" else section[2] or _DEFAULT_PRIORITY
                listed = [(priority, name) for name in re.findall(r"ptr (@[^,\]]+)", entity.text)]
            else:
                continue
            for priority, spelling in listed:
                function = self.resolve(unit, spelling)
                if not isinstance(function, Function):
                    raise unit.error(f"'{function.name}' cannot be a constructor or a destructor")
                chosen = module.destructors if at_exit else module.constructors
                chosen.append((int(priority), function))

    def resolve(self, unit: Unit, spelling: str) -> Symbol:
        """The symbol that a name means in one file."""
        symbol = unit.symbols.get(spelling)
        if symbol is None:
            entity = unit.entities[spelling]
            if entity.linkage != "private":
                entity = self.public[entity.name]
            symbol = unit.symbols[spelling] = self._symbol(entity)
        return symbol

    def callee(self, unit: Unit, spelling: str, called_as: Signature) -> Symbol:
        entity = unit.entities[spelling]
        if entity.linkage == "inline" and entity.kind == "function":
            return self._symbol(entity)
        return self._called(self.resolve(unit, spelling), called_as)

    def external(self, name: str, called_as: Signature) -> Symbol:
        if name in self.public:
            return self._called(self._symbol(self.public[name]), called_as)
        if name in self.module.symbols and self.module.symbols[name].linkage == "private":
            displaced = self.module.symbols.pop(name)
            self.module.symbols[name] = Function(name, called_as)
            displaced.name = self._unique(name)
            self.module.symbols[displaced.name] = displaced
        return self.module.symbols.setdefault(name, Function(name, called_as))

    def _called(self, symbol: Symbol, called_as: Signature) -> Symbol:
        if symbol in self.uncalled:
            assert isinstance(symbol, Function)
            self.uncalled.remove(symbol)
            symbol.signature = called_as
        return symbol

    def defines(self, name: str) -> bool:
        return name in self.public and self.public[name].is_defined

    def no_arguments(self) -> Symbol:
        """An object of no size, for a variadic call with no extra arguments."""
        if self.empty is None:
            empty = self.empty = Global(self._unique("no.arguments"), 0, 16, linkage="private")
            empty.read_only = True
            self.module.symbols[empty.name] = empty
        return self.empty

    def _unique(self, name: str) -> str:
        unique = name
        while unique in self.public or unique in self.module.symbols:
            self.suffixes[name] = self.suffixes.get(name, 1) + 1
            unique = f"{name}.{self.suffixes[name]}"
        return unique

    def _symbol(self, entity: Entity) -> Symbol:
        key = (entity.unit, entity.spelling + " inline" * (entity.linkage == "inline"))
        if key not in self.made:
            try:
                self.made[key] = (
                    self._alias(entity) if entity.kind == "alias" else self._make(entity)
                )
            except Unsupported as unsupported:
                message = f"Ferrule cannot compile {unsupported}, in '{entity.name}'"
                raise entity.unit.error(message, _start_of(entity)) from None
        return self.made[key]

    def _alias(self, alias: Entity) -> Symbol:
        entity = alias
        while entity.kind == "alias":
            entity = entity.unit.entities[entity.text.rpartition(" ")[2]]
        if entity.linkage != "private" and self.public[entity.name] is not entity:
            entity = entity._replace(linkage="inline")  # its own name lost to another definition
        target = self._symbol(entity)
        if alias.linkage == "private" or not self._is_kept(alias.name):
            return target
        self.module.aliases[alias.name] = (target, alias.linkage)
        if alias.linkage == "public":
            return target
        # Another object may replace a weak alias, so its users must go through the linker.
        declared = entity._replace(name=alias.name, linkage="public", is_defined=False, body="")
        return self._make(declared)

    def _make(self, entity: Entity) -> Symbol:
        if entity.name in _PROCESSOR_TABLES and not entity.is_defined:
            zeros = f"{split_type(entity.text)[0]} zeroinitializer"
            entity = entity._replace(linkage="inline", is_defined=True, text=zeros)
        name, linkage = entity.name, entity.linkage
        if linkage in ("private", "inline"):
            name, linkage = self._unique(name), "private"
        elif entity.is_defined and not self._is_kept(name):
            linkage = "private"
        if entity.kind == "ifunc":
            raise Unsupported("an ifunc")
        make = self._function if entity.kind == "function" else self._variable
        symbol = self.module.symbols[name] = make(entity, name, linkage)
        if entity.is_defined:
            self.pending.append((symbol, entity))
        return symbol

    def _function(self, entity: Entity, name: str, linkage: str) -> Symbol:
        function = Function(name, signature_of(entity), PTR, linkage, _start_of(entity))
        attributes = entity.unit.attributes[entity.attributes]
        function.inline = next(
            (how for word, how in _INLINING.items() if word in attributes), "auto"
        )
        if not entity.is_defined:
            self.uncalled.add(function)
        return function

    def _variable(self, entity: Entity, name: str, linkage: str) -> Symbol:
        layout = entity.unit.layouts[split_type(entity.text)[0]]
        align = re.search(r", align (\d+)(?: #\d+)?$", entity.text[-40:])
        variable = Global(name, layout.size, int(align[1]) if align else layout.align, PTR, linkage)
        # A thread-local's symbol is only the image from which each thread's copy is made.
        variable.read_only = entity.kind == "constant" or "thread_local" in entity.prefix
        if not entity.is_defined:
            variable.data = None
        return variable

    def _initialise(self, variable: Global, entity: Entity) -> None:
        unit = entity.unit
        definition = split_definition(entity.text)[0]
        try:
            exposed = initialise(variable, definition, unit, lambda name: self.resolve(unit, name))
        except Unsupported as unsupported:
            raise unit.error(f"Ferrule cannot compile {unsupported}, in '{entity.name}'") from None
        self.exposed.update(dict.fromkeys(exposed))

    def _expose_at_start(self) -> None:
        """A cast in an initialiser exposes its object like any other, before the program runs."""
        name = self._unique("expose.initialisers")
        loc = Location(self.units[0].path, 1, 1, name)
        function = self.module.symbols[name] = Function(
            name, signature([], []), PTR, "private", loc
        )
        builder = Builder(function, function.add_block())
        builder.loc = loc
        sink = builder.emit(ops.LOCAL, PTR, [], Local(8, 8))  # an unused cast would be dropped
        for symbol in self.exposed:
            address = builder.emit(ops.PTRCAST, I64, [symbol.value])
            builder.emit(ops.STORE, VOID, [sink, address], Access(volatile=True))
        builder.emit(ops.RET, VOID, [])
        self.module.constructors.insert(0, (0, function))


def _rank(entity: Entity) -> tuple[bool, int, int]:
    """A definition beats a declaration, strong beats weak, and the largest common wins."""
    is_common = entity.linkage == "common"
    size = entity.unit.layouts[split_type(entity.text)[0]].size if is_common else 0
    return entity.is_defined, _STRENGTH[entity.linkage], size


def _start_of(entity: Entity) -> Location | None:
    if entity.scope >= 0:
        return entity.unit.scope(entity.scope)
    return Location(entity.unit.path, 1, 1, entity.name) if entity.body else None
