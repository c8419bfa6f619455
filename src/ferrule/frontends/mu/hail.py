"""Compiles a HAIL script, which allocates and initialises heap objects, to a Mu function.

The function becomes a constructor of its module, so a script needs no run-time support of its own
and is verified like any other code. Each `.init` reads its whole right side before it writes.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import count
from typing import Final, NamedTuple

from ferrule.frontends.mu.scope import Scope
from ferrule.frontends.mu.tokens import Abandoned, Tokens
from ferrule.ir import common, ops, rules, types
from ferrule.ir.builder import Builder
from ferrule.ir.module import Function, Module
from ferrule.ir.opcode import Op
from ferrule.ir.types import DOUBLE, I64, REF, TAGREF64, VOID, Type
from ferrule.ir.values import PLAIN, Value, const

_PRIORITY: Final = 100  # after the runtime has registered the bundle, before any C constructor
_NO_SIGNATURE: Final = types.signature((), ())
_I52: Final = types.integer(52)
_I6: Final = types.integer(6)


def parse_hail(text: str, file: str, module: Module) -> Function:
    """Add the script to `module`, whose names it uses. On a CompileError, nothing is added."""
    digest = sha256(text.encode(errors="replace")).hexdigest()[:16]
    name = next(name for n in count() if (name := f"hail.{digest}.{n}") not in module.symbols)
    tokens = Tokens(text, file)
    function = Function(name, _NO_SIGNATURE, types.funcref(_NO_SIGNATURE), "private")
    function.loc = tokens.location(0, name)
    _ScriptReader(Scope(tokens, module), function).read()
    tokens.raise_problems()
    module.symbols[name] = function
    module.constructors.append((_PRIORITY, function))
    return function


class _Place(NamedTuple):
    """A location. For a hybrid, and for its variable part, `length` counts the elements."""

    iref: Value
    length: int = 0
    is_variable_part: bool = False

    @property
    def type(self) -> Type:
        return self.iref.type.members[0]

    @property
    def member_count(self) -> int:
        if self.is_variable_part:
            return self.length
        return (self.type.count or len(self.type.members)) if self.is_aggregate else 0

    @property
    def is_aggregate(self) -> bool:
        return self.is_variable_part or self.type.kind in types.AGGREGATES


class _ScriptReader:
    def __init__(self, scope: Scope, function: Function) -> None:
        self.scope = scope
        self.tokens = scope.tokens
        self.builder = Builder(function, function.add_block())
        self.objects: dict[str, tuple[Value, int] | None] = {}  # each with its hybrid's length

    def read(self) -> None:
        tokens = self.tokens
        starts = [
            at for at, text in enumerate(tokens.texts) if text[:1] == "." or (text and not at)
        ]
        for start in sorted(starts, key=lambda start: tokens.texts[start] == ".init"):
            tokens.at = start
            self.builder.loc = tokens.location(start, "HAIL")
            with suppress(Abandoned):
                if tokens.accept(".init"):
                    self.initialise()
                elif tokens.peek() in (".new", ".newhybrid"):
                    self.allocate(is_hybrid=tokens.take() == ".newhybrid")
                else:
                    tokens.unexpected(".new, .newhybrid or .init")
                self.scope.end_definition()
        self.builder.emit(ops.RET, VOID, [])
        if not tokens.problems:
            self.scope.verifier.check_symbol(self.builder.function)

    def allocate(self, is_hybrid: bool) -> None:
        tokens = self.tokens
        name = tokens.name("$", "an object's name")
        if name in self.objects:
            tokens.fail(f"${name} is already defined", tokens.at - 1)
        self.objects[name] = None
        position = tokens.at + 1
        type_ = self.scope.angled_type()
        try:
            rules.require(type_, "hybrid" if is_hybrid else "fixed")
        except rules.IllTyped as problem:
            tokens.fail(problem, position)
        length = self.number("a length") if is_hybrid else 0
        op, args = (ops.NEWHYBRID, [const(I64, length)]) if is_hybrid else (ops.NEW, [])
        self.objects[name] = self.builder.emit(op, types.ref(type_), args, type_), length

    def number(self, what: str) -> int:
        if self.tokens.peek()[:1] != "@":
            return self.tokens.integer(what)
        value = self.scope.constant(None)
        if value.type.kind != "int" or value.aux >> 64:
            self.tokens.fail(f"expected {what}, found {value.type}", self.tokens.at - 1)
        return int(value.aux)

    def object(self) -> tuple[Value, int]:
        name = self.tokens.name("$", "an object's name")
        if name not in self.objects:
            self.tokens.fail(f"${name} is not defined", self.tokens.at - 1)
        found = self.objects[name]
        if found is None:
            raise Abandoned
        return found

    # Locations.

    def place(self) -> _Place:
        tokens = self.tokens
        if tokens.peek()[:1] == "$":
            reference, length = self.object()
            iref = types.iref(reference.type.members[0])
            place = _Place(self.builder.emit(ops.GETIREF, iref, [reference]), length)
        else:
            cell = self.scope.symbol("a global cell or an object")
            if cell.value.type.kind != "iref":
                tokens.fail(f"expected a global cell, found {cell}", tokens.at - 1)
            place = _Place(cell.value)
        while tokens.accept("["):
            index = self.number("an index")
            place = self.member(place, index, tokens.at - 1)
            tokens.expect("]")
        return place

    def member(self, place: _Place, index: int, position: int) -> _Place:
        if index >= place.member_count:
            members = rules.counted(place.member_count, "member")
            self.tokens.fail(f"expected no index past the {members} here, found {index}", position)
        emit, base, type_ = self.builder.emit, place.iref, place.type
        if place.is_variable_part:
            return _Place(emit(ops.SHIFTIREF, base.type, [base, const(I64, index)]))
        if type_.count:
            iref = types.iref(type_.members[0])
            return _Place(emit(ops.GETELEMIREF, iref, [base, const(I64, index)]))
        iref = types.iref(type_.members[index])
        if type_.kind == "hybrid" and index == len(type_.members) - 1:
            return _Place(emit(ops.GETVARPARTIREF, iref, [base]), place.length, True)
        return _Place(emit(ops.GETFIELDIREF, iref, [base], index))

    # Values.

    def initialise(self) -> None:
        place = self.place()
        self.tokens.expect("=")
        for op, args in list(self.writes(place)):
            self.builder.emit(op, VOID, args, PLAIN if op is ops.STORE else None)

    def writes(self, place: _Place) -> Iterator[tuple[Op, list[Value]]]:
        """Read a right side, and give the instructions that put it in `place`."""
        tokens, position = self.tokens, self.tokens.at
        if place.is_aggregate and tokens.accept("{"):
            for index, _ in enumerate(tokens.until("}")):
                yield from self.writes(self.member(place, index, tokens.at))
            return
        if place.type is VOID:
            tokens.fail("a location of void holds no value")
        if place.is_variable_part or place.type.kind == "hybrid":
            tokens.unexpected("a list")
        if place.is_aggregate and tokens.accept("*"):
            source = self.scope.typed(self.place().iref, place.iref.type, position)
            spare = self.builder.emit(ops.ALLOCA, source.type, [], place.type)
            self.builder.emit(ops.COPYELEMS, VOID, [spare, source, const(I64, 1)])
            yield ops.COPYELEMS, [place.iref, spare, const(I64, 1)]
        else:
            yield ops.STORE, [place.iref, self.value(rules.strong(place.type))]

    def value(self, expected: Type) -> Value:
        tokens, position = self.tokens, self.tokens.at
        if tokens.accept("&"):
            value = self.place().iref
        elif tokens.accept("*"):
            place = self.place()
            if place.is_aggregate or place.type is VOID:
                tokens.fail(f"expected a location of {expected}", position)
            value = self.builder.emit(ops.LOAD, rules.strong(place.type), [place.iref], PLAIN)
        elif tokens.peek()[:1] == "$":
            value = self.object()[0]
        elif tokens.peek()[:1] == "@":
            value = self.scope.constant(None)
        elif expected is not TAGREF64:
            value = self.scope.literal(expected)
        elif tokens.accept("{"):
            parts = [self.value(REF), self.value(_I6)]
            value = self.builder.emit(common.TR64_FROM_REF, TAGREF64, parts)
            tokens.expect("}")
        else:
            value = self.scope.literal(_I52 if tokens.is_integer() else DOUBLE)
        return self.converted(value, expected, position)

    def converted(self, value: Value, expected: Type, position: int) -> Value:
        """The casts that HAIL leaves implicit."""
        source, emit = value.type, self.builder.emit
        if source is not expected and source.kind == expected.kind in types.INDIRECT:
            return emit(ops.PTRCAST if types.is_pointer(source) else ops.REFCAST, expected, [value])
        if expected is TAGREF64 and source in (DOUBLE, _I52):
            op = common.TR64_FROM_FP if source is DOUBLE else common.TR64_FROM_INT
            return emit(op, TAGREF64, [value])
        return self.scope.typed(value, expected, position)
