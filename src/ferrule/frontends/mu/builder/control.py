"""Control flow: structured, with `with`, or as blocks and branches. Variables carry values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from ferrule import abi
from ferrule.errors import BuildError
from ferrule.frontends.mu.builder.cursor import Operand, Variable, literal, refusing, type_of
from ferrule.frontends.mu.builder.instructions import Instructions
from ferrule.frontends.mu.scope import zero
from ferrule.ir import cfg, common, ops, rules
from ferrule.ir.types import I1, I64, REF, VOID
from ferrule.ir.values import Block, Edge, Value
from ferrule.ir.verifier_body import is_terminator
from ferrule.opt import ssa


class Loop:
    def __init__(self, builder: FunctionBuilder) -> None:
        self._builder = builder
        self.again, self.done = builder.block(), builder.block()

    def break_(self) -> None:
        self._builder.branch(self.done)

    def continue_(self) -> None:
        self._builder.branch(self.again)

    def while_(self, condition: Operand) -> None:
        """Leave the loop here unless `condition` holds."""
        self._builder.guard(condition, self.done)


class FunctionBuilder(Instructions):
    """A value made inside a `with` is out of reach after it."""

    _last_if: tuple[Block, Edge] | None = None  # the block after it, and the edge from its body
    _last_try: tuple[Block, Block] | None = None  # the block after it, and its handler
    _caught: Variable | None = None
    _catchers: tuple[Block, ...] = ()  # the handlers of the `try_`s that are open

    # Blocks and branches.

    def block(self, cold: bool = False) -> Block:
        return self.function.add_block(cold)

    def _edge(self, target: Block) -> Edge:
        blocks = self.function.blocks
        if not isinstance(target, Block) or blocks[target.id : target.id + 1] != [target]:
            raise BuildError(f"expected a block of {self.function}, found {target!r}")
        return Edge(target, [])

    def at(self, block: Block) -> None:
        """Go on building in `block`, which must be empty. The present block falls into it."""
        if self._edge(block).target.insts:
            raise BuildError(f"{block} has been built already")
        self.branch(block)
        self._builder.block = block

    def branch(self, target: Block) -> None:
        self._emit(ops.BRANCH, [], ()).exits = [self._edge(target)]

    def branch2(self, condition: Operand, if_true: Block, if_false: Block) -> None:
        exits = [self._edge(if_true), self._edge(if_false)]
        self._emit(ops.BRANCH2, [self.operand(condition, I1)], ()).exits = exits

    def guard(self, condition: Operand, otherwise: Block) -> None:
        self.branch2(condition, after := self.block(self._builder.block.cold), otherwise)
        self._builder.block = after

    def switch(self, operand: Operand, cases: Mapping[int, Block], default: Block) -> None:
        value = self.operand(operand)
        with refusing(ops.SWITCH):
            rules.require(value.type, "int")
        numbers = tuple(literal(value.type, case).aux for case in cases)
        exits = list(map(self._edge, (default, *cases.values())))
        self._emit(ops.SWITCH, [value], (), numbers).exits = exits

    def wpbranch(self, number: int, if_disabled: Block, if_enabled: Block) -> None:
        exits = [self._edge(if_disabled), self._edge(if_enabled)]
        self._emit(ops.WPBRANCH, [], (), number).exits = exits

    def on_failure(self, target: Block) -> None:
        """Give the division, allocation or access that was just built an exceptional edge."""
        insts = self._builder.block.insts
        if not insts or not insts[-1].op.can_exit or insts[-1].op in common.THROWING:
            raise BuildError("on_failure must follow a division, an allocation or an access")
        self._add_exit(insts[-1], self._edge(target).target)

    def ret(self, *values: Operand) -> None:
        self._emit(ops.RET, self._operands(ops.RET, values, self.function.signature.results), ())

    def tailcall(self, callee: Operand, *args: Operand) -> None:
        if self._handlers:
            raise BuildError("a tail call leaves its frame, so it cannot stand inside try_")
        self._call(ops.TAILCALL, callee, args, (), no_throw=False)

    def throw(self, exception: Operand) -> None:
        value = self._ref(exception)
        if self._catchers and self._caught:
            self._caught.set(self.refcast(value, REF))
            self.branch(self._catchers[-1])
        else:
            self._emit(ops.THROW, [value], ())

    def fault(self, kind: str = "unreachable") -> None:
        with refusing(ops.FAULT):
            rules.require_one_of(kind, abi.FAULT_KINDS)
        self._emit(ops.FAULT, [], (), kind)

    # Structured control flow.

    @contextmanager
    def _region(self, start: Block, then: Block) -> Iterator[Edge]:
        """Build from `start`, and leave by the edge that this gives."""
        in_reach, way_out = len(self._in_reach), Edge(then, [])
        self._builder.block = start
        yield way_out
        self._emit(ops.BRANCH, [], ()).exits = [way_out]
        self._builder.block = then
        while len(self._in_reach) > in_reach:
            self._in_reach.popitem()

    @contextmanager
    def if_(self, condition: Operand, cold: bool = False) -> Iterator[None]:
        is_cold = self._builder.block.cold
        body, after = self.block(cold or is_cold), self.block(is_cold)
        self.branch2(condition, body, after)
        with self._region(body, after) as way_out:
            yield
        self._last_if = after, way_out

    @contextmanager
    def else_(self) -> Iterator[None]:
        here = self._builder.block
        if not self._last_if or self._last_if[0] is not here or here.insts:
            raise BuildError("else_ must come straight after if_")
        self._last_if[1].target = after = self.block(here.cold)
        with self._region(here, after):
            yield

    @contextmanager
    def loop(self) -> Iterator[Loop]:
        """Repeat until the `Loop` is told to break."""
        loop = Loop(self)
        self.branch(loop.again)
        with self._region(loop.again, loop.again):
            yield loop
        self._builder.block = loop.done

    @contextmanager
    def for_(self, start: Operand, stop: Operand) -> Iterator[tuple[Value, Loop]]:
        """Count from `start` up to `stop`, as signed integers."""
        type_ = type_of(start) or type_of(stop) or I64
        upcoming, limit = self.variable(type_, start), self.operand(stop, type_)
        with self.loop() as loop:
            index = upcoming.get()
            loop.while_(self.slt(index, limit))
            upcoming.set(self.add(index, 1))
            yield index, loop

    @contextmanager
    def try_(self) -> Iterator[None]:
        """What is thrown inside, here or by a callee, goes to the `catch` that follows."""
        self._caught = caught = self._caught or self.variable(REF)
        body, after, landing, handler = (self.block(cold) for cold in (False, False, True, True))
        self.branch(body)
        with self._region(landing, handler):
            caught.set(self._emit(ops.EXCEPTION, [], (REF,)))
        self._handlers.append(landing)
        self._catchers += (handler,)
        with self._region(body, after):
            yield
        self._handlers.pop()
        self._catchers = self._catchers[:-1]
        self._last_try = after, handler

    @contextmanager
    def catch(self) -> Iterator[Value]:
        """Gives the exception, a ref<void>."""
        here = self._builder.block
        if not (self._last_try and self._caught) or self._last_try[0] is not here or here.insts:
            raise BuildError("catch must come straight after try_")
        handler, self._last_try = self._last_try[1], None
        with self._region(handler, here):
            yield self._caught.get()

    def finish(self) -> None:
        """Drop what nothing reaches, and turn the variables into block parameters."""
        function = self.function
        if not function.signature.results:
            self.ret()
        unfinished = set()
        for block in function.blocks:
            if not block.insts or not is_terminator(block.insts[-1]):
                unfinished.add(block)
                block.insts.append(Value(ops.FAULT, VOID, [], "unreachable"))
        cfg.put_in_order(function)
        self._is_finished = True
        if not unfinished.isdisjoint(function.blocks):
            raise BuildError(f"some path through {function} does not end in ret, throw or fault")
        function.blocks[0].insts[:0] = [ssa.assign(v.number, zero(v.type)) for v in self._variables]
        ssa.construct(function, [variable.type for variable in self._variables])
