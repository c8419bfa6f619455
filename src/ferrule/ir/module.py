"""Functions, globals and the module that holds them."""

from __future__ import annotations

from typing import NamedTuple

from ferrule.ir import ops
from ferrule.ir.types import PTR, Signature, Type, make
from ferrule.ir.values import Block, Location, Value


class Symbol:
    """Something the linker gives an address.

    `linkage` is "public", "private", "weak" or "common". `value` is the symbol as an operand: a
    pointer for C, and a funcref or an iref for Mu. Mu's names are kept without their "@".
    """

    def __init__(self, name: str, type_: Type, linkage: str, loc: Location | None) -> None:
        self.name = name
        self.linkage = linkage
        self.loc = loc
        self.value = Value(ops.SYMBOL, type_, [], self)
        self._views = {type_: self.value}

    def viewed_as(self, type_: Type) -> Value:
        """The symbol as an operand of another type, such as its bare address."""
        if type_ not in self._views:
            self._views[type_] = Value(ops.SYMBOL, type_, [], self)
        return self._views[type_]

    @property
    def is_defined(self) -> bool:
        raise TypeError("only a function or a global has a definition")

    @property
    def is_final(self) -> bool:
        """Whether the definition seen here is the one that will run."""
        return self.is_defined and self.linkage in ("public", "private")

    def __repr__(self) -> str:
        return f"@{self.name}"


class Summary(NamedTuple):
    """What a call can do. Bit n of a mask stands for parameter n; the default assumes the worst."""

    captured: int = -1  # pointers that may be stored, exposed or freed, and so outlive the call
    returned: int = -1  # pointers whose capability may come back as a result
    frees: bool = True
    writes: bool = True
    returns: bool = True


class Function(Symbol):
    """A definition if it has blocks. The first is the entry, and no edge leads to it.

    Between passes `blocks` is in reverse postorder, holds nothing unreachable, and no operand has
    a `forward`.
    """

    def __init__(
        self,
        name: str,
        signature: Signature,
        type_: Type = PTR,
        linkage: str = "public",
        loc: Location | None = None,
    ) -> None:
        super().__init__(name, type_, linkage, loc)
        self.signature = signature
        self.blocks: list[Block] = []
        self.summary = Summary()
        self.inline = "auto"  # or "hint", "always", "never"
        self.system = False  # part of the runtime: may use privileged opcodes, and has no polls
        self.checks_stack = True  # off for code that runs with no thread, or past the limit
        self.foreign = False  # declared only: a function of glibc, reached through the GOT
        self.names: dict[Value | Block, str] = {}  # from the source, for printing
        self.instruction_names: dict[Value, str] = {}  # Mu's `[%name]`, as a global name
        self.version = ""  # Mu's VERSION as a global name, such as "main.v1"

    @property
    def is_defined(self) -> bool:
        return bool(self.blocks)

    def add_block(self, cold: bool = False) -> Block:
        block = Block(cold)
        block.id = len(self.blocks)
        self.blocks.append(block)
        return block


class StoredPointer(NamedTuple):
    """A pointer in a global's initial contents, with the capability of `target`."""

    offset: int
    target: Symbol
    addend: int = 0


class Global(Symbol):
    """A global cell or a C object: `data`, padded with zeros to `size`, and `pointers` over it.

    A global cell's `value` is an iref to its type, and it has no data but zeros.
    """

    def __init__(
        self,
        name: str,
        size: int,
        align: int,
        type_: Type = PTR,
        linkage: str = "public",
        loc: Location | None = None,
    ) -> None:
        super().__init__(name, type_, linkage, loc)
        self.size = size
        self.align = align
        self.data: bytes | None = b""  # None in a declaration, whose size proves nothing
        self.pointers: list[StoredPointer] = []
        self.read_only = False
        self.foreign = False  # declared only: a variable of glibc, reached through the GOT

    @property
    def is_defined(self) -> bool:
        return self.data is not None


class Exposed(Symbol):
    """A Mu function that native code may call: its `value` is a ufuncptr."""

    def __init__(
        self, name: str, function: Function, cookie: int, loc: Location | None = None
    ) -> None:
        super().__init__(name, make("ufuncptr", (function.signature,)), "public", loc)
        self.function = function
        self.cookie = cookie
        self.is_declaration = False  # an earlier bundle defined it

    @property
    def is_defined(self) -> bool:
        return not self.is_declaration


class Module:
    """What is compiled together: a bundle, some C files, or the runtime."""

    def __init__(self) -> None:
        self.symbols: dict[str, Symbol] = {}
        self.aliases: dict[str, tuple[Symbol, str]] = {}  # another name, its target and linkage
        self.constructors: list[tuple[int, Function]] = []  # each with its priority
        self.destructors: list[tuple[int, Function]] = []
        # Named by Mu's text, for later bundles and the API. Operands are the constants themselves.
        self.types: dict[str, Type] = {}
        self.constants: dict[str, Value] = {}

    @property
    def functions(self) -> list[Function]:
        """The functions defined here."""
        return [s for s in self.symbols.values() if isinstance(s, Function) and s.blocks]

    @property
    def globals(self) -> list[Global]:
        """The globals defined here."""
        return [s for s in self.symbols.values() if isinstance(s, Global) and s.is_defined]

    def declarations(self) -> Module:
        """A module that declares everything here and defines no code or data."""
        declared = Module()
        declared.types = dict(self.types)
        symbols = declared.symbols
        for name, symbol in self.symbols.items():
            type_, linkage, loc = symbol.value.type, symbol.linkage, symbol.loc
            if isinstance(symbol, Function):
                symbols[name] = Function(name, symbol.signature, type_, linkage, loc)
            elif isinstance(symbol, Global):
                symbols[name] = cell = Global(name, symbol.size, symbol.align, type_, linkage, loc)
                cell.data, cell.read_only = None, symbol.read_only
        for name, symbol in self.symbols.items():
            if isinstance(symbol, Exposed):
                function = symbols[symbol.function.name]
                assert isinstance(function, Function)
                symbols[name] = exposed = Exposed(name, function, symbol.cookie, symbol.loc)
                exposed.is_declaration = True
        declared.constants = {name: declared.own(value) for name, value in self.constants.items()}
        return declared

    def own(self, constant: Value) -> Value:
        """Another module's constant or symbol, with this module's symbols of the same names."""
        if constant.op is ops.SYMBOL:
            symbol: Symbol = constant.aux
            return self.symbols.get(symbol.name, symbol).viewed_as(constant.type)
        if isinstance(constant.aux, tuple):
            return Value(ops.CONST, constant.type, [], tuple(map(self.own, constant.aux)))
        return constant
