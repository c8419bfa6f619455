"""Reads a function's blocks, and resolves the names of their labels and variables.

Block headings are read first, so that a destination's parameters give types to its arguments. A
variable from another block stands as a placeholder until the whole function has been read.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ferrule.frontends.mu.instructions import InstructionReader
from ferrule.frontends.mu.scope import Scope, zero
from ferrule.frontends.mu.tokens import Abandoned
from ferrule.ir import cfg, ops, rules
from ferrule.ir.module import Function
from ferrule.ir.opcode import TABLE
from ferrule.ir.types import REF, VOID, Type
from ferrule.ir.values import Block, Edge, Value

_SPOILED = Value(ops.PARAM, VOID, [])  # a variable whose definition was refused


class _Heading(NamedTuple):
    block: Block
    variables: dict[str, Value]
    start: int
    colon: int


class _DistantUse(NamedTuple):
    name: str
    placeholder: Value
    accepted: tuple[Type | None, Type | None]
    position: int
    neighbours: dict[str, Value]  # the variables of the user's block


class BodyReader:
    """`is_whole` stays true unless something was skipped, which would mislead the verifier."""

    def __init__(self, scope: Scope, function: Function) -> None:
        self.scope = scope
        self.tokens = scope.tokens
        self.function = function
        self.prefix = function.version or function.name
        self.is_whole = True
        self.labels: dict[str, Block | None] = {}
        self.label = ""
        self.variables: dict[str, Value] = {}
        self.definitions: defaultdict[str, list[Value]] = defaultdict(list)
        self.distant_uses: list[_DistantUse] = []
        self.instruction_names: set[str] = set()
        self.assigned: list[tuple[str, int]] = []  # by the statement being read, with positions
        self.instructions = InstructionReader(self)

    def read(self, end: int) -> None:
        """Read from the opening brace to the closing one, which is just before `end`."""
        tokens = self.tokens
        tokens.expect("{")
        first, end = tokens.at, end - 1
        if tokens.texts[end] != "}":
            tokens.fail("expected '}' at the end of the function", end + 1)
        colons = [position for position in range(first, end) if tokens.texts[position] == ":"]
        starts = [self.heading_start(first, colon) for colon in colons]
        if starts[:1] != [first]:
            tokens.unexpected("a block's heading, such as %entry():")
        headings = [self.heading(*bounds) for bounds in zip(starts, colons, strict=True)]
        for heading, stop in zip(headings, [*starts[1:], end], strict=True):
            if heading:
                self.statements(heading, stop)
        for use in self.distant_uses:
            use.placeholder.forward = self.resolve(use)
        if self.distant_uses:
            cfg.redirect_operands(self.function)

    def heading_start(self, first: int, colon: int) -> int:
        """The position of the label that `colon` belongs to."""
        texts = self.tokens.texts
        position = colon - 1 - (texts[colon - 1] == "COLD")
        position -= 3 * (texts[position] == "]")
        depth = 0
        while position > first and texts[position] != ":":
            depth += (texts[position] == ")") - (texts[position] == "(")
            if depth <= 0:
                return position - (texts[position] == "(")
            position -= 1
        return position + (texts[position] == ":")

    def local_name(self, what: str, scope: str) -> str:
        """A name as its function knows it. Mu also lets it be written in full, after an `@`."""
        if self.tokens.peek()[:1] != "@":
            return self.tokens.name("%", what)
        name = self.tokens.name("@", what)
        return name[len(scope) + 1 :] if name.startswith(scope + ".") else "@" + name

    def variable_name(self, what: str = "a variable") -> str:
        return self.local_name(what, f"{self.prefix}.{self.label}")

    def heading(self, start: int, colon: int) -> _Heading | None:
        tokens, function = self.tokens, self.function
        tokens.at, self.variables = start, {}
        try:
            self.label = self.local_name("a label", self.prefix)
            if self.label in self.labels:
                tokens.fail(f"%{self.label} is already a label", start)
            self.labels[self.label] = None
            block = Block()
            tokens.expect("(")
            for _ in tokens.until(")"):
                param = block.add_param(self.scope.angled_type())
                param.loc = tokens.location(tokens.at, function.name)
                self.define(self.variable_name(), param, tokens.at - 1)
            if tokens.accept("["):
                caught = Value(ops.EXCEPTION, REF, [], None, tokens.location(start, function.name))
                block.insts.append(caught)
                self.define(self.variable_name(), caught, tokens.at - 1)
                tokens.expect("]")
            block.cold = tokens.accept("COLD")
            tokens.expect(":")
        except Abandoned:
            self.is_whole = False
            return None
        self.labels[self.label] = block
        function.blocks.append(block)
        function.names[block] = self.label.removeprefix("@")
        return _Heading(block, self.variables, start, colon)

    def define(self, name: str, value: Value, position: int) -> None:
        if name in self.variables:
            self.tokens.report(f"%{name} is already defined in this block", position)
        self.variables[name] = value
        self.definitions[name].append(value)
        self.function.names[value] = name.removeprefix("@")

    def statements(self, heading: _Heading, stop: int) -> None:
        tokens = self.tokens
        self.instructions.builder.block, self.variables = heading.block, heading.variables
        self.label = self.function.names[heading.block]
        tokens.at = heading.colon + 1
        if tokens.at == stop:
            tokens.report(f"expected a terminator in %{self.label}", heading.start)
            self.is_whole = False
        while tokens.at < stop:
            start = tokens.at
            try:
                self.statement()
                if tokens.at > stop:
                    tokens.fail(
                        "expected the rest of this instruction before the next block", start
                    )
            except Abandoned:
                self.is_whole = False
                for name, position in self.assigned:
                    self.define(name, _SPOILED, position)
                tokens.at = next((p for p in range(start + 1, stop) if self.starts(p)), stop)

    def starts(self, position: int) -> bool:
        """Whether a statement seems to start here, so that reading can go on after an error."""
        if not self.tokens.starts_line(position):
            return False
        first, second, third = (*self.tokens.texts[position : position + 3], "")[:3]
        is_assignment = second == "=" or (first == "(" and second[:1] == "%")
        is_named = first == "[" and third == "]" and second[:1] != "#"
        return is_assignment or is_named or first in TABLE or first == "COMMINST"

    def statement(self) -> None:
        tokens = self.tokens
        self.assigned = []
        start = tokens.at
        is_list = tokens.accept("(")
        if is_list or tokens.peek()[:1] in ("%", "@"):
            for _ in tokens.until(")") if is_list else (None,):
                self.assigned.append((self.variable_name(), tokens.at - 1))
            tokens.expect("=")
        is_assignment, full_name = tokens.at > start, ""
        if tokens.accept("["):
            name = self.variable_name("an instruction's name")
            full_name = name[1:] if name[:1] == "@" else f"{self.prefix}.{self.label}.{name}"
            if full_name in self.instruction_names:
                tokens.report(f"@{full_name} already names an instruction", tokens.at - 1)
            self.instruction_names.add(full_name)
            tokens.expect("]")
        inst = self.instructions.operation()
        values = rules.values_of(inst)
        if is_assignment and len(values) != len(self.assigned):
            expected = rules.counted(len(values), "result")
            tokens.report(f"expected {expected} of {inst.op}, found {len(self.assigned)}", start)
        for index, (name, position) in enumerate(self.assigned):
            self.define(name, values[index] if index < len(values) else _SPOILED, position)
        self.assigned = []
        self.instructions.clauses(inst)
        if full_name:
            self.function.instruction_names[inst] = full_name

    # Operands.

    def operand(self, expected: Type | None, or_else: Type | None = None) -> Value:
        """With no `expected` type, any will do."""
        tokens, position = self.tokens, self.tokens.at
        text = tokens.peek()
        if text[:1] != "%" and not (text[:1] == "@" and self.is_variable(text)):
            return self.scope.constant(expected, or_else)
        name = self.variable_name()
        value = self.variables.get(name)
        if value is None:
            value = Value(ops.PARAM, expected or VOID, [])
            use = _DistantUse(name, value, (expected, or_else), position, self.variables)
            self.distant_uses.append(use)
        elif value.type is not expected:
            value = self.accepted(value, (expected, or_else), position)
        return value

    def is_variable(self, text: str) -> bool:
        is_global = text[1:] in self.scope.constants or text[1:] in self.scope.symbols
        in_block = text.startswith(f"@{self.prefix}.{self.label}.")
        return not is_global and (in_block or text in self.definitions)

    def accepted(
        self, value: Value, types: tuple[Type | None, Type | None], position: int
    ) -> Value:
        if value is _SPOILED:
            return zero(types[0] or REF)
        return value if value.type is types[1] else self.scope.typed(value, types[0], position)

    def resolve(self, use: _DistantUse) -> Value:
        candidates = self.definitions[use.name]
        if use.name in use.neighbours:
            problem = "is used before its definition"
        elif len(candidates) > 1:
            problem = "is defined in several other blocks: pass it as a parameter"
        elif candidates:
            return self.accepted(candidates[0], use.accepted, use.position)
        else:
            problem = "is not defined"
        self.tokens.report(f"%{use.name} {problem}", use.position)
        return zero(use.accepted[0] or REF)

    def arguments(self, expected: Sequence[Type], own: Sequence[Value] = ()) -> list[Value]:
        """A list in parentheses. `$0` and so on name the `own` values of the instruction."""
        tokens = self.tokens
        tokens.expect("(")
        values = [self.argument(type_, own) for type_ in expected if tokens.peek() != ")"]
        if len(values) < len(expected) or not tokens.accept(")"):
            found = len(values) if len(values) < len(expected) else "more"
            tokens.fail(f"expected {rules.counted(len(expected), 'argument')}, found {found}")
        return values

    def argument(self, expected: Type, own: Sequence[Value]) -> Value:
        tokens, position = self.tokens, self.tokens.at
        if tokens.peek()[:1] != "$":
            return self.operand(expected)
        digits = tokens.take()[1:]
        if not digits.isdigit() or len(digits) > 4 or int(digits) >= len(own):
            results = rules.counted(len(own), "result")
            tokens.fail(f"expected the position of one of {results}, found ${digits}", position)
        return self.scope.typed(own[int(digits)], expected, position)

    def destination(self, inst: Value) -> Edge:
        tokens, position = self.tokens, self.tokens.at
        label = self.local_name("a destination", self.prefix)
        if label not in self.labels:
            tokens.fail(f"%{label} is not a label in this function", position)
        target = self.labels[label]
        if target is None:
            raise Abandoned
        expected = [param.type for param in target.params]
        return Edge(target, self.arguments(expected, rules.values_of(inst)))
