"""Reads types and constants, and knows what each global name stands for."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from typing import Final, NoReturn

from ferrule.frontends.mu.tokens import Abandoned, Tokens
from ferrule.ir import common, floats, ops, recursive, rules, types
from ferrule.ir.module import Module, Symbol
from ferrule.ir.recursive import Draft
from ferrule.ir.types import PTR, Signature, Type, is_pointer
from ferrule.ir.values import Value, const
from ferrule.ir.verifier import Verifier

SIMPLE_TYPES: Final = {
    **{f"i{bits}": types.integer(bits) for bits in range(1, rules.MAX_INT_BITS + 1)},
    **{kind: types.make(kind) for kind in (*types.OPAQUE, "void", "tagref64")},
    **{type_.kind: type_ for type_ in (types.FLOAT, types.DOUBLE, types.LONG_DOUBLE)},
    "ptr": PTR,
}
_FLOAT: Final = re.compile(r"([+-]?(?:\d{1,2000}\.\d{1,2000}(?:e[+-]?\d{1,4})?|inf)|nan)([fdl]?)")


def zero(type_: Type) -> Value:
    """The constant that NULL stands for."""
    if type_.kind in types.AGGREGATES and rules.is_value(type_):
        return Value(ops.CONST, type_, [], tuple(map(zero, types.parts(type_))))
    return const(type_, 0)


class Scope:
    """The names of a bundle, over those of the module that it will be added to."""

    def __init__(self, tokens: Tokens, earlier: Module) -> None:
        self.tokens = tokens
        self.types = {**common.PREDEFINED, **earlier.types}
        self.constants = dict(earlier.constants)
        self.symbols = dict(earlier.symbols)
        self.broken: set[str] = set()  # names whose definitions were refused
        self.unread_constants: dict[str, tuple[Type, int]] = {}  # each with its value's position
        self.verifier = Verifier(self.symbols)
        self.verifier.problems = tokens.problems
        self._angled: dict[tuple[str, ...], tuple[Type, ...]] = {}
        self._drafts: list[Draft] = []
        self._draft_positions: list[int] = []
        self._draft_names: dict[str, int] = {}

    def undefined(self, name: str, what: str, position: int) -> NoReturn:
        if name in self.broken:
            raise Abandoned
        is_other = name in self.types or name in self.constants or name in self.symbols
        problem = f"expected {what}, found @{name}" if is_other else f"@{name} is not defined"
        self.tokens.fail(problem, position)

    # Types.

    def define_types(self, definitions: dict[str, int]) -> dict[str, Type]:
        """Read the types at the given positions, which may name one another in any order."""
        self._draft_names = {name: index for index, name in enumerate(definitions)}
        # Until it is read, a definition contains itself: that spoils its users too if it is bad.
        self._drafts = [Draft("struct", (index,)) for index in range(len(definitions))]
        self._draft_positions = list(definitions.values())
        unread = set()
        for index, position in enumerate(definitions.values()):
            self.tokens.at = position
            try:
                self._drafts[index] = self._draft(0)
                self.end_definition()
            except Abandoned:
                unread.add(index)
        self._draft_names = {}
        resolved = self._resolve(unread)
        defined = {name: type_ for name, type_ in zip(definitions, resolved, strict=False) if type_}
        self.broken.update(definitions.keys() - defined.keys())
        return defined

    def end_definition(self) -> None:
        if self.tokens.peek()[:1] not in (".", ""):
            self.tokens.unexpected("the next definition")

    def type(self) -> Type:
        tokens = self.tokens
        text = tokens.peek()
        found = self.types.get(text[1:]) if text[:1] == "@" else SIMPLE_TYPES.get(text)
        if found:
            tokens.at += 1
            return found
        self._drafts, self._draft_positions = [], []
        member = self._member(0)
        found = self._resolve(set())[member] if isinstance(member, int) else member
        if not found:
            raise Abandoned
        return found

    def angled_types(self) -> tuple[Type, ...]:
        """The same few lists recur throughout a bundle, so each is read once."""
        tokens = self.tokens
        key = tokens.bracketed("<", ">")
        if key in self._angled:
            tokens.at += len(key)
            return self._angled[key]
        known = len(tokens.problems)
        tokens.expect("<")
        listed = tuple(self.type() for _ in tokens.until(">"))
        if key and len(tokens.problems) == known:
            self._angled[key] = listed
        return listed

    def angled_type(self) -> Type:
        position, listed = self.tokens.at, self.angled_types()
        if len(listed) != 1:
            self.tokens.fail(f"expected 1 type, found {len(listed)}", position)
        return listed[0]

    def angled_signature(self) -> Signature:
        position = self.tokens.at + 1
        signature = self.angled_type()
        if not isinstance(signature, Signature):
            self.tokens.fail(f"expected a signature, found {signature}", position)
        return signature

    def _member(self, depth: int) -> Type | int:
        tokens, position = self.tokens, self.tokens.at
        if tokens.peek()[:1] == "@":
            name = tokens.name("@", "a type")
            found = self._draft_names.get(name, self.types.get(name))
            return self.undefined(name, "a type", position) if found is None else found
        self._drafts.append(self._draft(depth + 1))
        self._draft_positions.append(position)
        return len(self._drafts) - 1

    def _draft(self, depth: int) -> Draft:
        tokens = self.tokens
        if depth > rules.MAX_NESTING:
            tokens.fail(f"expected a type nested at most {rules.MAX_NESTING} deep")
        kind = tokens.peek()
        if simple := SIMPLE_TYPES.get(kind):
            tokens.take()
            return Draft(simple.kind, simple.members, simple.count)
        if kind == "(":
            return self._signature_draft(depth)
        if kind != "int" and kind not in types.AGGREGATES and kind not in types.INDIRECT:
            tokens.unexpected("a type")
        tokens.take()
        tokens.expect("<")
        if kind in ("struct", "hybrid"):
            members = (self._member(depth), *(self._member(depth) for _ in tokens.until(">")))
            return Draft(kind, members)
        if kind == "int":
            draft = Draft(kind, (), tokens.integer("a width", 1, rules.MAX_INT_BITS))
        elif kind in types.INDIRECT:
            draft = Draft(kind, (self._member(depth),))
        else:
            draft = Draft(kind, (self._member(depth),), tokens.integer("a length", 1))
        tokens.expect(">")
        return draft

    def _signature_draft(self, depth: int) -> Draft:
        tokens = self.tokens
        tokens.expect("(")
        kind = "signature"
        params: list[Type | int] = []
        for _ in tokens.until(")"):
            if tokens.peek(1) == ")" and tokens.accept("..."):
                kind = "variadic"
            params.append(PTR if kind == "variadic" else self._member(depth))
        tokens.expect("->")
        tokens.expect("(")
        results = [self._member(depth) for _ in tokens.until(")")]
        return Draft(kind, (*params, *results), len(params))

    def _resolve(self, unread: set[int]) -> list[Type | None]:
        resolved, endless = recursive.resolve(self._drafts, rules.MAX_NESTING)
        for index in set(endless) - unread:
            if self._drafts[index].kind not in types.INDIRECT:
                message = f"this type contains itself, or nests over {rules.MAX_NESTING} deep"
                self.tokens.report(message, self._draft_positions[index])
        for type_, position in zip(resolved, self._draft_positions, strict=True):
            if type_:
                self.verifier.check_constructor_of(type_, self.tokens.location(position))
        return resolved

    # Constants.

    def symbol(self, what: str = "a function or a global") -> Symbol:
        position = self.tokens.at
        name = self.tokens.name("@", what)
        return self.symbols.get(name) or self.undefined(name, what, position)

    def constant(self, expected: Type | None, or_else: Type | None = None) -> Value:
        """A literal or a global name. One of another type is reported, and replaced by zero."""
        tokens, position = self.tokens, self.tokens.at
        if tokens.peek() == "<":
            type_ = self.angled_type()
            if tokens.peek()[:1] == "@" and is_pointer(type_):
                value = self.symbol().viewed_as(type_)
            else:
                value = self._untyped_constant(type_)
                value = self.typed(value, type_, position)
        else:
            value = self._untyped_constant(expected)
        return value if value.type is or_else else self.typed(value, expected, position)

    def typed(self, value: Value, expected: Type | None, position: int) -> Value:
        if expected is None or value.type is expected:
            return value
        self.tokens.report(f"expected {expected}, found {value.type}", position)
        return zero(expected)

    def _untyped_constant(self, expected: Type | None) -> Value:
        tokens, position = self.tokens, self.tokens.at
        if tokens.peek()[:1] != "@":
            if expected is None and tokens.peek() != "NULL":
                tokens.unexpected("a name, or a literal after its type such as <i64> 1")
            return self.literal(expected or types.REF)
        name = tokens.name("@", "a constant")
        if name in self.unread_constants:
            type_ = self.unread_constants[name][0]
            if type_ is not expected:
                return zero(type_)  # Only a smaller type is read first, so no cycle is followed.
            self.read_constant(name)
        if name in self.constants:
            return self.constants[name]
        return (self.symbols.get(name) or self.undefined(name, "a value", position)).value

    def read_constant(self, name: str) -> None:
        type_, position = self.unread_constants[name]
        with self.tokens.visiting(position):
            try:
                value = self.literal(type_)
                self.end_definition()
            except Abandoned:
                value = zero(type_)
        self.constants[name] = value
        del self.unread_constants[name]

    def literal(self, type_: Type) -> Value:
        tokens, kind = self.tokens, type_.kind
        if kind == "int":
            return const(type_, self.integer(type_.count, f"an integer for {type_}"))
        if kind in types.FLOATS:
            return const(type_, self._float_bits(type_))
        if tokens.accept("NULL"):
            return zero(type_)
        if is_pointer(type_):
            return const(type_, self.integer(64, f"an address or NULL for {type_}"))
        if kind not in types.AGGREGATES or not rules.is_value(type_):
            tokens.unexpected(f"NULL for {type_}")
        parts = types.parts(type_)
        tokens.expect("{")
        members = tuple(self.constant(part) for part in parts if tokens.peek() != "}")
        if len(members) < len(parts) or not tokens.accept("}"):
            tokens.fail(f"expected {rules.counted(len(parts), 'member')} for {type_}")
        return Value(ops.CONST, type_, [], members)

    def integer(self, bits: int, what: str) -> int:
        """An integer that fits in `bits`, read as signed or as unsigned."""
        return self.tokens.integer(what, -(1 << bits - 1), (1 << bits) - 1)

    def _float_bits(self, type_: Type) -> int:
        tokens, suffix = self.tokens, type_.kind[0]
        if tokens.accept(f"bits{suffix}"):
            tokens.expect("(")
            bits = self.integer(type_.count, "bits")
            tokens.expect(")")
            return bits
        found = _FLOAT.fullmatch(tokens.peek())
        if not found or found[2] not in ("", suffix):
            tokens.unexpected(f"a {type_} literal such as 1.0{suffix}")
        is_finite = found[1][-1].isdigit()
        number = (is_finite and Fraction(found[1])) or float(found[1])  # a float has -0.0
        bits = floats.nearest_bits(type_, number)
        if is_finite and floats.exact_value(type_, bits) in (math.inf, -math.inf):
            tokens.unexpected(f"a number within the range of {type_}")
        tokens.take()
        return bits
