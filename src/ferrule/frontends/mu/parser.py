"""Reads a bundle in Mu's text form. docs/ir.md describes the language.

Definitions may come in any order, so they are found first and then read kind by kind: types, the
headings of everything else, constants, and last whatever refers to symbols.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import Final, NamedTuple

from ferrule.frontends.mu.body import BodyReader
from ferrule.frontends.mu.scope import Scope
from ferrule.frontends.mu.tokens import Abandoned, Tokens
from ferrule.ir import cfg, rules, types
from ferrule.ir.module import Exposed, Function, Global, Module, StoredPointer, Symbol
from ferrule.ir.printer import INLINE_WORDS
from ferrule.ir.types import I64, PTR, Signature
from ferrule.ir.values import Location

_NAMING: Final = (
    *(".typedef", ".funcsig", ".const", ".global", ".funcdecl", ".funcdef", ".expose"),
    *(".data", ".alias"),
)
_DIRECTIVES: Final = (*_NAMING, ".constructor", ".destructor")
_LINKAGES: Final = ("PRIVATE", "WEAK", "COMMON")
_INLINING: Final = {word: hint for hint, word in INLINE_WORDS.items()}


def parse(text: str, file: str = "<text>", module: Module | None = None) -> Module:
    """Verify the bundle, and add it to `module` or to a new one.

    A CompileError lists everything wrong with it, and then `module` is unchanged.
    """
    module = module or Module()
    reader = _BundleReader(Tokens(text, file), module)
    reader.read()
    reader.tokens.raise_problems()
    reader.commit()
    return module


class _Definition(NamedTuple):
    name: str
    start: int  # the position of its directive
    rest: int  # of what follows its name
    end: int


class _BundleReader:
    def __init__(self, tokens: Tokens, module: Module) -> None:
        self.tokens = tokens
        self.module = module
        self.scope = Scope(tokens, module)
        self.added = Module()  # a function here may be a new version of one in `module`
        self.definitions: defaultdict[str, list[_Definition]] = defaultdict(list)
        self.order: dict[str, int] = {}
        self.resume: dict[str, int] = {}  # where each symbol's heading ended
        self.incomplete: set[Symbol] = set()

    def read(self) -> None:
        scope = self.scope
        self.find_definitions()
        self.read_types()
        self.each((".const",), self.constant_heading)
        self.each((".global",), self.cell)
        self.each((".data",), self.data_heading)
        self.each((".funcdecl", ".funcdef"), self.function_heading)
        self.each((".expose",), self.exposed)
        for name in list(scope.unread_constants):
            if name in scope.unread_constants:
                scope.read_constant(name)
        self.each((".const",), self.constant)
        self.each((".expose",), self.cookie)
        self.each((".data",), self.stored_pointers)
        self.each((".alias",), self.alias)
        self.each((".constructor", ".destructor"), self.constructor)
        self.each((".funcdef",), self.body)
        for symbol in self.added.symbols.values():
            scope.verifier.check_symbol(symbol, body=symbol not in self.incomplete)

    def commit(self) -> None:
        module, added = self.module, self.added
        for name in sorted(added.symbols, key=self.order.__getitem__):
            symbol = added.symbols[name]
            known = module.symbols.setdefault(name, symbol)
            if isinstance(symbol, Function) and isinstance(known, Function) and symbol.blocks:
                cfg.put_in_order(symbol, side_exits=True)
                known.blocks, known.version, known.loc = symbol.blocks, symbol.version, symbol.loc
                known.names, known.instruction_names = symbol.names, symbol.instruction_names
                known.inline = symbol.inline
        module.types |= added.types
        module.constants |= added.constants
        module.aliases |= added.aliases
        module.constructors += added.constructors
        module.destructors += added.destructors

    def find_definitions(self) -> None:
        tokens = self.tokens
        starts = [at for at, text in enumerate(tokens.texts) if text[:1] == "." and text != "..."]
        if starts[:1] != [0] and tokens.peek():
            starts.insert(0, 0)
        for start, end in pairwise([*starts, tokens.texts.index("")]):
            tokens.at = start
            with suppress(Abandoned):
                if tokens.peek() not in _DIRECTIVES:
                    tokens.unexpected("a definition, such as .typedef or .funcdef")
                directive, name = tokens.take(), ""
                if directive in _NAMING:
                    name = tokens.name("@", "a global name")
                    if self.order.setdefault(name, start) != start:
                        line = tokens.location(self.order[name]).line
                        tokens.fail(f"@{name} is already defined, on line {line}", start + 1)
                self.definitions[directive].append(_Definition(name, start, tokens.at, end))

    def each(self, directives: tuple[str, ...], read: Callable[[_Definition], None]) -> None:
        for directive in directives:
            for definition in self.definitions[directive]:
                if definition.name not in self.scope.broken:
                    self.tokens.at = self.resume.get(definition.name, definition.rest)
                    try:
                        read(definition)
                    except Abandoned:
                        self.scope.broken.update(filter(None, [definition.name]))

    def location(self, definition: _Definition) -> Location:
        return self.tokens.location(definition.start + 1, definition.name)

    def claim(self, definition: _Definition, shared_with: object = None) -> None:
        """Refuse a name that an earlier bundle took, unless that was in `shared_with`."""
        module = self.module
        for names in (self.scope.types, module.constants, module.symbols, module.aliases):
            if definition.name in names and names is not shared_with:
                self.clash(definition)

    def clash(self, definition: _Definition) -> None:
        message = f"@{definition.name} is already defined, differently, by an earlier bundle"
        self.tokens.fail(message, definition.start + 1)

    def read_types(self) -> None:
        scope, tokens = self.scope, self.tokens
        positions: dict[str, int] = {}

        def find(definition: _Definition) -> None:
            self.claim(definition, scope.types)
            tokens.expect("=")
            positions[definition.name] = tokens.at

        def adopt(definition: _Definition) -> None:
            type_ = defined[definition.name]
            is_signature = tokens.texts[definition.start] == ".funcsig"
            if isinstance(type_, Signature) != is_signature:
                expected = "a signature" if is_signature else "a type, not a signature"
                tokens.report(f"expected {expected}", positions[definition.name])
            if scope.types.setdefault(definition.name, type_) is not type_:
                self.clash(definition)

        self.each((".typedef", ".funcsig"), find)
        defined = scope.define_types(positions)
        self.each((".typedef", ".funcsig"), adopt)
        self.added.types = {name: defined[name] for name in self.order if name in defined}

    def constant_heading(self, definition: _Definition) -> None:
        self.claim(definition, self.module.constants)
        type_ = self.scope.angled_type()
        try:
            rules.require(type_, "value")
        except rules.IllTyped as problem:
            self.tokens.fail(problem, definition.rest + 1)
        self.tokens.expect("=")
        self.scope.unread_constants[definition.name] = type_, self.tokens.at

    def constant(self, definition: _Definition) -> None:
        value = self.added.constants[definition.name] = self.scope.constants[definition.name]
        self.scope.verifier.check_constant(value, self.location(definition))
        earlier = self.module.constants.get(definition.name, value)
        if (earlier.type, earlier.aux) != (value.type, value.aux):
            self.clash(definition)

    def add(self, symbol: Symbol) -> None:
        self.added.symbols[symbol.name] = symbol
        self.scope.symbols.setdefault(symbol.name, symbol)
        self.resume[symbol.name] = self.tokens.at

    def linkage(self) -> str:
        return self.tokens.take().lower() if self.tokens.peek() in _LINKAGES else "public"

    def cell(self, definition: _Definition) -> None:
        self.claim(definition)
        held = self.scope.angled_type()
        self.scope.end_definition()
        loc = self.location(definition)
        self.add(Global(definition.name, held.size, held.align, types.iref(held), loc=loc))

    def data_heading(self, definition: _Definition) -> None:
        tokens = self.tokens
        self.claim(definition)
        linkage, read_only = self.linkage(), tokens.accept("READ_ONLY")
        tokens.expect("SIZE")
        size = tokens.integer("a number of bytes")
        tokens.expect("ALIGN")
        align = tokens.integer("a number of bytes")
        data = Global(definition.name, size, align, PTR, linkage, self.location(definition))
        data.read_only = read_only
        data.data = tokens.string() if tokens.accept("=") else None
        self.add(data)

    def stored_pointers(self, definition: _Definition) -> None:
        tokens, scope = self.tokens, self.scope
        data = self.added.symbols[definition.name]
        assert isinstance(data, Global)
        if tokens.accept("POINTERS"):
            tokens.expect("(")
            data.pointers = [
                StoredPointer(
                    tokens.integer("an offset"), scope.symbol(), scope.integer(64, "an addend")
                )
                for _ in tokens.until(")")
            ]
        scope.end_definition()

    def function_heading(self, definition: _Definition) -> None:
        tokens, name = self.tokens, definition.name
        self.claim(definition, self.module.symbols)
        version = ""
        if tokens.accept("VERSION"):
            is_global = tokens.peek()[:1] == "@"
            version = tokens.name("@" if is_global else "%", "a version's name")
            version = version if is_global else f"{name}.{version}"
        is_native, linkage = tokens.accept("NATIVE"), self.linkage()
        inline = _INLINING[tokens.take()] if tokens.peek() in _INLINING else "auto"
        signature = self.scope.angled_signature()
        type_ = PTR if is_native else types.funcref(signature)
        function = Function(name, signature, type_, linkage, self.location(definition))
        function.version, function.inline = version, inline
        is_declaration = tokens.texts[definition.start] == ".funcdecl"
        if is_declaration:
            self.scope.end_definition()
        known = self.module.symbols.get(name, function)
        if not isinstance(known, Function) or types.is_pointer(known.value.type) != is_native:
            self.clash(definition)
        elif known.signature is not signature and not (is_native and is_declaration):
            message = f"expected {known.signature}, as @{name} had before, found {signature}"
            tokens.fail(message, definition.start + 1)
        self.add(function)

    def body(self, definition: _Definition) -> None:
        function = self.added.symbols[definition.name]
        assert isinstance(function, Function)
        self.incomplete.add(function)
        reader = BodyReader(self.scope, function)
        reader.read(definition.end)
        if reader.is_whole:
            self.incomplete.remove(function)

    def function(self) -> Function:
        function = self.scope.symbol("a function")
        if not isinstance(function, Function):
            self.tokens.fail(f"expected a function, found {function}", self.tokens.at - 1)
        return function

    def exposed(self, definition: _Definition) -> None:
        self.claim(definition)
        self.tokens.expect("=")
        function = self.function()
        self.tokens.expect("#DEFAULT")
        self.add(Exposed(definition.name, function, 0, self.location(definition)))

    def cookie(self, definition: _Definition) -> None:
        exposed = self.added.symbols[definition.name]
        assert isinstance(exposed, Exposed)
        exposed.cookie = self.scope.constant(I64).aux
        self.scope.end_definition()

    def alias(self, definition: _Definition) -> None:
        self.claim(definition)
        linkage = self.linkage()
        self.tokens.expect("=")
        target = self.scope.symbol()
        self.scope.end_definition()
        self.scope.verifier.check_alias(definition.name, target, self.location(definition))
        self.added.aliases[definition.name] = target, linkage

    def constructor(self, definition: _Definition) -> None:
        priority = self.tokens.integer("a priority", 0, 65535)
        function = self.function()
        self.scope.end_definition()
        self.scope.verifier.check_constructor(function, self.location(definition))
        is_first = self.tokens.texts[definition.start] == ".constructor"
        listed = self.added.constructors if is_first else self.added.destructors
        listed.append((priority, function))
