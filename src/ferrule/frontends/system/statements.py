"""Compiles a function's statements, building SSA as it goes.

Control flow is structured, so no general construction is needed: paths carry their variables to a
join, and a loop's header has a parameter for each variable that the loop assigns.
"""

from __future__ import annotations

import ast
import linecache
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Final

from ferrule.errors import CompileError, Diagnostic
from ferrule.frontends.system import operators
from ferrule.frontends.system.emitter import Emitter, Operand, Path, Variables, kind_of
from ferrule.frontends.system.expressions import RESULT, Expressions
from ferrule.frontends.system.symbols import Misuse
from ferrule.ir.values import Location

_DEEPEST_EXPANSION: Final = 40


@cache
def _definitions(file: str) -> dict[int, ast.FunctionDef]:
    """A file's functions, by the line at which CPython says they start."""
    found = {}
    pending: list[ast.AST] = [ast.parse("".join(linecache.getlines(file)), file)]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef):
            found[min([node.lineno, *(part.lineno for part in node.decorator_list)])] = node
        pending += (n for n in ast.iter_child_nodes(node) if not isinstance(n, ast.expr))
    return found


def located(source: Callable[..., Any], line: int, column: int, error: Exception) -> CompileError:
    file = source.__code__.co_filename
    message = str(error) if isinstance(error, Misuse) else f"{type(error).__name__}: {error}"
    return CompileError(
        Diagnostic(file, line, column, message, linecache.getline(file, line).rstrip())
    )


def location(source: Callable[..., Any], line: int, column: int) -> Location:
    """Names the module rather than its file, so that code is the same wherever it is built."""
    return Location(source.__module__.replace(".", "/") + ".py", line, column, source.__name__)


@dataclass
class _Loop:
    breaks: list[Path] = field(default_factory=list)
    continues: list[Path] = field(default_factory=list)


class Body(Expressions):
    def __init__(
        self, emitter: Emitter, source: Callable[..., Any], variables: Variables, depth: int = 0
    ) -> None:
        super().__init__(emitter, source, variables)
        self._depth = depth
        self._loops: list[_Loop] = []
        self._returns: list[Path] = []

    def run(self) -> list[Path]:
        """Compile the body, and give the paths that return, each with its RESULT."""
        code = self.source.__code__
        definition = _definitions(code.co_filename).get(code.co_firstlineno)
        if definition is None:
            raise Misuse(f"{self.source.__name__} must be written with `def`, in a file")
        self._run(definition.body)
        return self._returns + self.emitter.leave({RESULT: None})

    def expand(self, source: Callable[..., Any], variables: Variables) -> Operand:
        if self._depth == _DEEPEST_EXPANSION:
            raise Misuse(f"{source.__name__} is expanded within itself")
        returns = Body(self.emitter, source, variables, self._depth + 1).run()
        result = self.emitter.join(returns)
        if returns and RESULT not in result:
            raise Misuse(f"{source.__name__} returns different kinds of value")
        return result.get(RESULT)

    def _run(self, statements: Sequence[ast.stmt]) -> None:
        for node in statements:
            if not self.emitter.alive:
                return
            line, column = node.lineno, node.col_offset + 1
            # An expansion keeps its caller's place: reports show no lines of the runtime.
            if not self._depth:
                self.emitter.loc = location(self.source, line, column)
            try:
                self._statement(node)
            except CompileError as error:
                if error.diagnostics[-1].file == self.source.__code__.co_filename:
                    raise
                note = located(self.source, line, column, Misuse("expanded from here"))
                raise CompileError(*error.diagnostics, *note.diagnostics) from None
            except (Misuse, ArithmeticError, AttributeError, LookupError, TypeError) as error:
                raise located(self.source, line, column, error) from error

    def _statement(self, node: ast.stmt) -> None:
        emitter = self.emitter
        match node:
            case ast.Expr():
                self.evaluate(node.value)
            case ast.Assign():
                operand = self.evaluate(node.value)
                for target in node.targets:
                    self.assign(target, operand)
            case ast.AnnAssign():
                if node.value:
                    self.assign(node.target, self.evaluate(node.value))
            case ast.AugAssign():
                self._update(node)
            case ast.If():
                ends = []
                for paths, arm in zip(self.split(node.test), (node.body, node.orelse), strict=True):
                    self.resume(paths)
                    self._run(arm)
                    ends += emitter.leave(self.variables)
                self.resume(ends)
            case ast.Return():
                operand = node.value and self.evaluate(node.value)
                self._returns += emitter.leave({RESULT: operand})
            case ast.While():
                self._loop(node, lambda: self.split(node.test))
            case ast.For(iter=ast.Call(func=ast.Name(id="range"), args=bounds)):
                self._count(node, self.spread(bounds))
            case ast.For():
                self._unroll(node)
            case ast.Break():
                self._loops[-1].breaks += emitter.leave(self.variables)
            case ast.Continue():
                self._loops[-1].continues += emitter.leave(self.variables)
            case ast.Pass() | ast.Assert():
                pass
            case _:
                raise Misuse(f"the statement {type(node).__name__} is not supported")

    def _update(self, node: ast.AugAssign) -> None:
        def updated(old: Operand) -> Operand:
            return operators.binary(self.emitter, type(node.op), old, self.evaluate(node.value))

        target = node.target
        if isinstance(target, ast.Name):
            self.assign(target, updated(self.evaluate(target)))
            return
        owner = self.evaluate(target.value)
        if isinstance(target, ast.Attribute):
            self.set_attribute(owner, target.attr, updated(self.attribute(owner, target.attr)))
        else:
            index = self.evaluate(target.slice)
            self.set_item(owner, index, updated(self.item(owner, index)))

    def _iteration(self, node: ast.While | ast.For, loop: _Loop) -> list[Path]:
        """Compile the loop's body, and give the paths to the next iteration."""
        self._loops.append(loop)
        self._run(node.body)
        self._loops.pop()
        paths, loop.continues = loop.continues + self.emitter.leave(self.variables), []
        return paths

    def _finish(self, node: ast.While | ast.For, loop: _Loop) -> None:
        self._run(node.orelse)
        self.resume(self.emitter.leave(self.variables) + loop.breaks)

    def _unroll(self, node: ast.For) -> None:
        loop = _Loop()
        for member in self.members(node.iter):
            if self.emitter.alive:
                self.assign(node.target, member)
                self.resume(self._iteration(node, loop))
        self._finish(node, loop)

    def _count(self, node: ast.For, bounds: tuple[Operand, ...]) -> None:
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        counter = f"<counter {node.lineno}>"
        how = ast.Gt if isinstance(step, int) and step < 0 else ast.Lt

        def test() -> tuple[list[Path], list[Path]]:
            index = self.variables[counter]
            more = operators.binary(self.emitter, how, index, stop)
            inside, outside = self.emitter.fork(more, self.variables)
            self.resume(inside)
            self.assign(node.target, index)
            return self.emitter.leave(self.variables), outside

        def advance() -> None:
            index = self.variables[counter]
            self.variables[counter] = operators.binary(self.emitter, ast.Add, index, step)

        self.variables[counter] = self.emitter.word(start)
        self._loop(node, test, advance, counter)
        self.variables.pop(counter, None)

    def _loop(
        self,
        node: ast.While | ast.For,
        test: Callable[[], tuple[list[Path], list[Path]]],
        advance: Callable[[], None] = lambda: None,
        *counters: str,
    ) -> None:
        emitter = self.emitter
        assigned = set(counters) | {
            name.id
            for name in ast.walk(node)
            if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store)
        }
        before = self.variables
        kinds = {name: kind_of(operand) for name, operand in before.items() if name in assigned}
        kinds = {name: kind for name, kind in kinds.items() if kind is not None}
        header = emitter.function.add_block(emitter.block.cold)
        carried = emitter.meet(emitter.leave(before), header, kinds)
        self.variables = {n: operand for n, operand in before.items() if n not in assigned}
        self.variables |= carried
        inside, outside = test()
        loop = _Loop()
        if self.resume(inside) and self.resume(self._iteration(node, loop)):
            advance()
            emitter.jump(emitter.leave(self.variables), header, kinds)
        self.resume(outside)
        self._finish(node, loop)
