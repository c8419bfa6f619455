"""Reads one instruction. A regular row of the opcode table needs no code here; a form has a rule.

An instruction is read in two steps, because its destinations may use its results: `operation`
reads up to the last operand, and `clauses` reads the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Final

from ferrule.ir import common, ops, raw, rules, types
from ferrule.ir.builder import Builder
from ferrule.ir.common import Handover
from ferrule.ir.opcode import TABLE, Op
from ferrule.ir.rules import IllTyped, Typing
from ferrule.ir.types import I1, I64, PTR, REF, STACKREF, VOID, Signature, Type
from ferrule.ir.values import Access, Block, Call, Local, Value, const

if TYPE_CHECKING:
    from ferrule.frontends.mu.body import BodyReader

_ORDERS: Final = frozenset(order for orders in rules.ORDERS.values() for order in orders)
_KEEPS_ALIVE: Final = (ops.CALL, ops.CCALL, ops.TRAP, ops.WATCHPOINT, ops.SWAPSTACK)
_DESTINATIONS: Final = {ops.BRANCH: 1, ops.GUARD: 1, ops.BRANCH2: 2, ops.WPBRANCH: 2}
# The privileged rows are known by name, so that using one gets a better error than a typo does.
_PRIVILEGED: Final = frozenset(op.name for op in vars(raw).values() if isinstance(op, Op))


class InstructionReader:
    def __init__(self, body: BodyReader) -> None:
        self.body = body
        self.scope = body.scope
        self.tokens = body.tokens
        self.builder = Builder(body.function, Block())
        self.start = 0  # of the opcode
        self.switched = VOID  # the type that a SWITCH spells
        self.forms: dict[str, Callable[[Op], Value]] = {
            "regular": self.regular,
            **dict.fromkeys(("extractvalue", "insertvalue", *rules.LOCATED), self.located),
            **dict.fromkeys(("branch", "branch2", "guard", "throw"), self.plain),
            **dict.fromkeys(("trap", "watchpoint", "wpbranch"), self.trap),
            **dict.fromkeys(("newthread", "swapstack"), self.binding),
            **dict.fromkeys(("fault", "fence", "memcopy"), self.annotated),
            "alias": self.alias,
            "call": self.call,
            "local": self.local,
            "ret": self.ret,
            "switch": self.switch,
        }

    def operation(self) -> Value:
        tokens = self.tokens
        self.start = tokens.at
        self.builder.loc = tokens.location(tokens.at, self.body.function.name)
        is_common = tokens.accept("COMMINST")
        name = tokens.peek()
        if name in _PRIVILEGED:
            tokens.fail(f"only the runtime may use {name}")
        op = TABLE.get(name)
        if op is None or op.form == "value" or op is ops.LEAVESTACK or is_common != ("@" in name):
            tokens.unexpected("a common instruction" if is_common else "an instruction")
        tokens.take()
        try:
            return self.common(op) if is_common else self.forms[op.form](op)
        except IllTyped as problem:
            tokens.fail(problem, self.start)

    def emit(self, op: Op, args: list[Value], results: Sequence[Type], aux: Any = None) -> Value:
        if rules.lists_results(op, len(results)):
            return self.builder.emit_many(op, results, args, aux)
        return self.builder.emit(op, results[0] if results else VOID, args, aux)

    def operands(self, expected: Sequence[Type]) -> list[Value]:
        return [self.body.operand(type_) for type_ in expected]

    def regular(self, op: Op) -> Value:
        spelled = self.scope.angled_types() if op.variables else ()
        operands, results = rules.typing_of(op, spelled)
        aux = spelled[0] if op in rules.ALLOCATIONS else None
        return self.emit(op, self.operands(operands), results, aux)

    def common(self, op: Op) -> Value:
        tokens = self.tokens
        if tokens.peek() == "[" and tokens.peek(1)[:1] == "#":
            for text in ("[", "#DEFAULT", "]"):
                tokens.expect(text)
        spelled: tuple[Type, ...] = ()
        while tokens.accept("<"):
            closing = "]" if tokens.accept("[") else ">"
            spelled += tuple(self.scope.type() for _ in tokens.until(closing))
            if closing == "]":
                tokens.expect(">")
        if op is common.UNEXPOSE and not spelled:  # Mu spells no type: the verifier checks it
            tokens.expect("(")
            inst = self.emit(op, [self.body.operand(None)], ())
            tokens.expect(")")
            return inst
        operands, results = rules.typing_of(op, spelled)
        is_empty_list = (tokens.peek(), tokens.peek(1)) == ("(", ")") and tokens.peek(2) != "="
        args = self.body.arguments(operands) if operands or is_empty_list else []
        return self.emit(op, args, results)

    def located(self, op: Op) -> Value:
        tokens = self.tokens
        pointer = op.form in rules.LOCATED and tokens.accept("PTR")
        aux: Access | int | None = self.access(op) if op.form in rules.ACCESSING else None
        if op.form in ("extractvalue", "insertvalue", "field"):
            tokens.expect("<")
            spelled: tuple[Type, ...] = (self.scope.type(),)
            aux = tokens.integer("a field's index")
            tokens.expect(">")
        else:
            spelled = self.scope.angled_types()
        (location, *others), results = rules.typing_of(op, spelled, aux, pointer)
        first = self.body.operand(location, PTR if pointer and op.form in rules.ACCESSING else None)
        return self.emit(op, [first, *self.operands(others)], results, aux)

    def access(self, op: Op) -> Access:
        tokens = self.tokens
        volatile = tokens.accept("VOLATILE")
        weak = op is ops.CMPXCHG and tokens.accept("WEAK")
        order = tokens.take() if tokens.peek() in _ORDERS else "NOT_ATOMIC"
        is_second = op in (ops.CMPXCHG, ops.ATOMICRMW) and tokens.peek() != "<"
        second = tokens.take() if is_second else ""
        if op is ops.CMPXCHG:
            return Access(order, volatile, failure_order=second, weak=weak)
        return Access(order, volatile, operation=second)

    def plain(self, op: Op) -> Value:
        args = [] if op is ops.BRANCH else [self.body.operand(None if op is ops.THROW else I1)]
        return self.emit(op, args, ())

    def annotated(self, op: Op) -> Value:
        tokens = self.tokens
        if op is ops.FAULT:
            return self.emit(op, [], (), tokens.text())
        if op is ops.FENCE:
            return self.emit(op, [], (), Access(tokens.take()))
        align = self.measure("ALIGN")
        return self.emit(op, self.operands((PTR, PTR, I64)), (), align)

    def measure(self, word: str) -> int:
        self.tokens.expect(word)
        return self.tokens.integer("a number of bytes")

    def local(self, op: Op) -> Value:
        size = self.measure("SIZE") if op is ops.LOCAL else 0
        align = self.measure("ALIGN")
        name = self.tokens.text() if self.tokens.peek()[:1] == '"' else ""
        args = self.operands(() if op is ops.LOCAL else (I64,))
        return self.emit(op, args, (PTR,), Local(size, align, name))

    def alias(self, op: Op) -> Value:
        constant = self.scope.constant(None)
        return self.emit(op, [constant], (constant.type,))

    def ret(self, op: Op) -> Value:
        results = self.body.function.signature.results
        if self.tokens.peek() == "(":
            return self.emit(op, self.body.arguments(results), ())
        if len(results) != 1:
            self.tokens.unexpected(f"{rules.counted(len(results), 'value')} in parentheses")
        return self.emit(op, self.operands(results), ())

    def call(self, op: Op) -> Value:
        tokens = self.tokens
        callee = VOID
        if (op is not ops.CALL and tokens.accept("#DEFAULT")) or op is ops.CCALL:
            spelled = self.scope.angled_types()
            if len(spelled) != 2:
                raise IllTyped("expected the callee's type and a signature")
            callee, signature = spelled
        else:
            signature = self.scope.angled_type()
        typing: Typing = rules.call_typing(op, callee, signature)
        assert isinstance(signature, Signature)
        args = [self.body.operand(typing.operands[0]), *self.body.arguments(signature.params)]
        no_throw = op is not ops.TAILCALL and tokens.accept("NO_THROW")
        return self.emit(op, args, typing.results, Call(signature, no_throw))

    def switch(self, op: Op) -> Value:
        """Only integers are switched on: a pointer by its address, a reference by being NULL."""
        self.switched = type_ = self.scope.angled_type()
        rules.require(type_, "swappable")
        value = self.body.operand(type_)
        if types.is_pointer(type_):
            value = self.builder.emit(ops.ADDRESS, I64, [value])
        elif type_.kind != "int":
            value = self.builder.emit(ops.NE, I1, [value, const(type_, 0)])
        return self.emit(op, [value], ())

    def trap(self, op: Op) -> Value:
        tokens = self.tokens
        number = None if op is ops.TRAP else tokens.integer("a watchpoint's number")
        if op is ops.WPBRANCH:
            return self.emit(op, [], (), number)
        results = self.scope.angled_types()
        has_destinations = tokens.peek()[:1] in ("%", "@") and tokens.peek(1) == "("
        return self.emit(op if has_destinations else ops.TRAP, [], results, number)

    def binding(self, op: Op) -> Value:
        tokens, body = self.tokens, self.body
        args = [body.operand(STACKREF)]
        results: tuple[Type, ...] = ()
        if op is ops.NEWTHREAD:
            results = (types.THREADREF,)
            args.append(const(REF, 0))
            if tokens.accept("THREADLOCAL"):
                tokens.expect("(")
                args[1] = body.operand(None)
                tokens.expect(")")
        elif tokens.accept("RET_WITH"):
            results = self.scope.angled_types()
        elif tokens.accept("KILL_OLD"):
            op = ops.LEAVESTACK
        else:
            tokens.unexpected("RET_WITH or KILL_OLD")
        if tokens.accept("THROW_EXC"):
            return self.emit(op, [*args, body.operand(None)], results, Handover((), throws=True))
        if not tokens.accept("PASS_VALUES"):
            tokens.unexpected("PASS_VALUES or THROW_EXC")
        passed = self.scope.angled_types()
        return self.emit(op, args + body.arguments(passed), results, Handover(passed))

    def clauses(self, inst: Value) -> None:
        tokens, op, destination = self.tokens, inst.op, self.body.destination
        if op in _DESTINATIONS:
            inst.exits = [destination(inst) for _ in range(_DESTINATIONS[op])]
        elif op is ops.SWITCH:
            self.cases(inst)
        elif op is ops.WATCHPOINT:
            disabled = destination(inst)
            inst.exits = [destination(inst), disabled]
            if tokens.accept("WPEXC"):
                tokens.expect("(")
                inst.exits = [*inst.exits, destination(inst)]
                tokens.expect(")")
        if self.clause("EXC", op.can_exit, op):
            exits = [destination(inst)]
            inst.exits = exits if tokens.peek() == ")" else [*exits, destination(inst)]
            tokens.expect(")")
        if self.clause("KEEPALIVE", op in _KEEPS_ALIVE, op):
            inst.args += [self.body.operand(None) for _ in tokens.until(")")]

    def clause(self, word: str, is_allowed: bool, op: Op) -> bool:
        if self.tokens.peek() != word:
            return False
        if not is_allowed:
            self.tokens.fail(f"{op.name} takes no {word} clause")
        self.tokens.take()
        self.tokens.expect("(")
        return True

    def cases(self, inst: Value) -> None:
        tokens = self.tokens
        default = self.body.destination(inst)
        tokens.expect("{")
        cases = {}
        for _ in tokens.until("}"):
            position, known = tokens.at, len(tokens.problems)
            case = self.scope.constant(self.switched)
            if case.op is not ops.CONST:
                tokens.fail("expected a constant as a case, found a symbol", position)
            if case.aux in cases and len(tokens.problems) == known:
                tokens.report(f"the case {case.aux} appears twice", position)
            cases[case.aux] = self.body.destination(inst)
        inst.aux, inst.exits = tuple(cases), [default, *cases.values()]
