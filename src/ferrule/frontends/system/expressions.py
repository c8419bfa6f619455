"""Evaluates expressions to operands: Python does what it can now, and the rest becomes IR."""

from __future__ import annotations

import ast
import builtins
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from types import MethodType
from typing import Any, Final, cast

from ferrule.frontends.system import intrinsics, operators
from ferrule.frontends.system.dialect.functions import unlikely
from ferrule.frontends.system.dialect.marks import Callee, marks_of
from ferrule.frontends.system.dialect.memory import Pointer
from ferrule.frontends.system.dialect.views import Field
from ferrule.frontends.system.emitter import (
    Emitter,
    Operand,
    Path,
    Variables,
    Viewed,
    class_of,
    is_constant,
    is_view,
)
from ferrule.frontends.system.symbols import Misuse
from ferrule.ir import ops, raw
from ferrule.ir.values import Value

# These only rearrange what they are given, so Python can apply them to operands.
_STRUCTURAL: Final = (len, tuple, list, zip, enumerate, reversed)
# A variable that carries an expression's value to a join. No source can name it.
RESULT: Final = "<result>"


class Expressions(ABC):
    """One activation of `source`: the whole of an IR function, or one expansion within it."""

    def __init__(self, emitter: Emitter, source: Callable[..., Any], variables: Variables) -> None:
        self.emitter = emitter
        self.source = source
        self.variables = variables

    @abstractmethod
    def expand(self, source: Callable[..., Any], variables: Variables) -> Operand:
        """Compile a call of an `@inline` function."""

    def evaluate(self, node: ast.expr) -> Operand:
        emitter = self.emitter
        match node:
            case ast.Name():
                return self._look_up(node.id)
            case ast.Constant():
                return node.value
            case ast.Attribute():
                return self.attribute(self.evaluate(node.value), node.attr)
            case ast.Call():
                callee = self.evaluate(node.func)
                args = self.spread(node.args)
                keywords = {str(word.arg): self.evaluate(word.value) for word in node.keywords}
                return self.call(callee, args, keywords)
            case ast.BinOp():
                left = self.evaluate(node.left)
                return operators.binary(emitter, type(node.op), left, self.evaluate(node.right))
            case ast.UnaryOp():
                return operators.unary(emitter, type(node.op), self.evaluate(node.operand))
            case ast.Compare():
                return self._compare(node)
            case ast.BoolOp():
                return self._short_circuit(node)
            case ast.IfExp():
                arms = zip(self.split(node.test), (node.body, node.orelse), strict=True)
                return self._merge(
                    [end for paths, arm in arms if self.resume(paths) for end in self._give(arm)]
                )
            case ast.Subscript():
                return self.item(self.evaluate(node.value), self.evaluate(node.slice))
            case ast.Slice():
                parts = node.lower, node.upper, node.step
                return slice(*(part and self.evaluate(part) for part in parts))
            case ast.Tuple() | ast.List():
                return self.spread(node.elts)
            case ast.GeneratorExp() | ast.ListComp():
                return tuple(self._comprehend(node.elt, node.generators))
            case ast.NamedExpr():
                operand = self.evaluate(node.value)
                self.assign(node.target, operand)
                return operand
        return self._evaluate_now(node)

    def _look_up(self, name: str) -> Operand:
        if name in self.variables:
            return self.variables[name]
        code = self.source.__code__
        if name in code.co_freevars:
            cells = self.source.__closure__ or ()
            return cells[code.co_freevars.index(name)].cell_contents
        if name in code.co_varnames or name in code.co_cellvars:
            raise Misuse(f"`{name}` does not have one kind of value on every path to here")
        for scope in self.source.__globals__, vars(builtins):
            if name in scope:
                return scope[name]
        raise Misuse(f"`{name}` is not defined")

    def _evaluate_now(self, node: ast.expr) -> Operand:
        names = {child.id for child in ast.walk(node) if isinstance(child, ast.Name)}
        scope = {name: self._look_up(name) for name in names}
        if not is_constant(tuple(scope.values())):
            raise Misuse(f"{type(node).__name__} is supported only on constants")
        return eval(compile(ast.Expression(node), "<constant>", "eval"), scope)

    def spread(self, nodes: Sequence[ast.expr]) -> tuple[Operand, ...]:
        operands: list[Operand] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                operands += self.members(node.value)
            else:
                operands.append(self.evaluate(node))
        return tuple(operands)

    def members(self, node: ast.expr) -> tuple[Operand, ...]:
        collection = self.evaluate(node)
        if isinstance(collection, Value | Viewed | int):
            raise Misuse("expected a tuple or a constant collection")
        return tuple(collection)

    def _comprehend(self, element: ast.expr, loops: list[ast.comprehension]) -> Iterator[Operand]:
        if not loops:
            yield self.evaluate(element)
            return
        loop = loops[0]
        members = self.members(loop.iter)
        names = [node.id for node in ast.walk(loop.target) if isinstance(node, ast.Name)]
        hidden = {name: self.variables[name] for name in names if name in self.variables}
        for member in members:
            self.assign(loop.target, member)
            if all(self._constant_truth(test) for test in loop.ifs):
                yield from self._comprehend(element, loops[1:])
        for name in names:
            self.variables.pop(name, None)
        self.variables.update(hidden)

    def _constant_truth(self, node: ast.expr) -> bool:
        truth = self.emitter.truth(self.evaluate(node))
        if not isinstance(truth, bool):
            raise Misuse("a comprehension's test must be a constant")
        return truth

    # Control within an expression.

    def resume(self, paths: Sequence[Path]) -> bool:
        """Go on where `paths` meet, if there are any."""
        self.variables = self.emitter.join(paths)
        return bool(paths)

    def split(self, test: ast.expr) -> tuple[list[Path], list[Path]]:
        """Leave by the paths on which `test` is true, and those on which it is false."""
        match test:
            case ast.UnaryOp(op=ast.Not()):
                return self.split(test.operand)[::-1]
            case ast.BoolOp():
                order = 1 if isinstance(test.op, ast.And) else -1
                undecided, decided = self.emitter.leave(self.variables), []
                for part in test.values:
                    if self.resume(undecided):
                        undecided, more = self.split(part)[::order]
                        decided += more
                return (undecided, decided) if order > 0 else (decided, undecided)
            case ast.Call(func=ast.Name(), args=[inner]) if self.evaluate(test.func) is unlikely:
                true, false = self.split(inner)
                for path in true if false else ():
                    path.block.cold = True
                return true, false
        condition = self.emitter.truth(self.evaluate(test))
        return self.emitter.fork(condition, self.variables)

    def _give(self, node: ast.expr) -> list[Path]:
        operand = self.evaluate(node)
        return self.emitter.leave(self.variables | {RESULT: operand})

    def _merge(self, paths: Sequence[Path]) -> Operand:
        if self.resume(paths) and RESULT not in self.variables:
            raise Misuse("the arms of this expression have different kinds of value")
        return self.variables.pop(RESULT, None)

    def _short_circuit(self, node: ast.BoolOp) -> Operand:
        order = 1 if isinstance(node.op, ast.And) else -1
        ends: list[Path] = []
        for part in node.values[:-1]:
            operand = self.evaluate(part)
            condition = self.emitter.truth(operand)
            if class_of(operand) is bool:
                operand = order < 0
            more, done = self.emitter.fork(condition, self.variables | {RESULT: operand})[::order]
            ends += done
            if not self.resume(more):
                return self._merge(ends)
        return self._merge(ends + self._give(node.values[-1]))

    def _compare(self, node: ast.Compare) -> Operand:
        left = self.evaluate(node.left)
        ends: list[Path] = []
        for how, other in zip(node.ops, node.comparators, strict=True):
            right = self.evaluate(other)
            holds = operators.binary(self.emitter, type(how), left, right)
            if len(node.ops) == 1:
                return holds
            more, done = self.emitter.fork(holds, self.variables | {RESULT: False})
            ends += done
            if not self.resume(more):
                break
            left = right
        return self._merge(ends + self.emitter.leave(self.variables | {RESULT: True}))

    # Places.

    def attribute(self, owner: Operand, name: str) -> Operand:
        emitter = self.emitter
        kind = class_of(owner)
        member = inspect.getattr_static(kind, name, None)
        if isinstance(member, Field):
            address = emitter.offset(emitter.word(owner), member.offset)
            if member.is_embedded:
                return Viewed(address, member.kind)
            return emitter.load(member.kind, address)
        if isinstance(member, property) and (marks_of(member.fget) or not is_constant(owner)):
            return self.call(member.fget, (owner,), {})
        if not isinstance(owner, Value | Viewed):
            return getattr(owner, name)
        if kind is Pointer and name == "address":
            return emitter.apply(ops.ADDRESS, emitter.pointer(owner))
        if kind is Pointer and name == "lower":
            return emitter.apply(raw.BASE, emitter.apply(raw.LOWER, emitter.pointer(owner)))
        return MethodType(member, owner) if inspect.isfunction(member) else getattr(kind, name)

    def item(self, owner: Operand, index: Operand) -> Operand:
        if is_view(class_of(owner)):
            return self.call(self.attribute(owner, "__getitem__"), (index,), {})
        if not is_constant(index):
            raise Misuse("only an Array can have an index that is not a constant")
        return owner[index]

    def assign(self, target: ast.expr, operand: Operand) -> None:
        match target:
            case ast.Name():
                self.variables[target.id] = operand
            case ast.Attribute():
                self.set_attribute(self.evaluate(target.value), target.attr, operand)
            case ast.Subscript():
                self.set_item(self.evaluate(target.value), self.evaluate(target.slice), operand)
            case ast.Tuple() | ast.List():
                if not isinstance(operand, tuple | list):
                    raise Misuse("only a tuple can be unpacked")
                members = list(operand)
                for index, part in enumerate(target.elts):
                    if isinstance(part, ast.Starred):
                        rest = slice(index, index + len(members) - len(target.elts) + 1)
                        members[rest] = [tuple(members[rest])]
                if len(members) != len(target.elts):
                    raise Misuse(f"expected a tuple of {len(target.elts)}, not of {len(members)}")
                for part, member in zip(target.elts, members, strict=True):
                    self.assign(part.value if isinstance(part, ast.Starred) else part, member)

    def set_attribute(self, owner: Operand, name: str, operand: Operand) -> None:
        member = inspect.getattr_static(class_of(owner), name, None)
        if isinstance(member, property) and member.fset:
            self.call(member.fset, (owner, operand), {})
        elif isinstance(member, Field) and not member.is_embedded:
            address = self.emitter.offset(self.emitter.word(owner), member.offset)
            self.emitter.store(member.kind, address, operand)
        else:
            raise Misuse(f"`{name}` of {class_of(owner).__name__} cannot be assigned")

    def set_item(self, owner: Operand, index: Operand, operand: Operand) -> None:
        if not is_view(class_of(owner)):
            raise Misuse("only an Array's elements can be assigned")
        self.call(self.attribute(owner, "__setitem__"), (index, operand), {})

    # Calls.

    def call(self, callee: Operand, args: tuple[Operand, ...], keywords: Variables) -> Operand:
        emitter = self.emitter
        if not emitter.alive:
            return None
        if isinstance(callee, MethodType):
            callee, args = callee.__func__, (callee.__self__, *args)
        elif marks_of(inspect.getattr_static(type(callee), "__call__", None)):
            callee, args = type(callee).__call__, (callee, *args)
        if isinstance(callee, Callee):
            return intrinsics.call_callee(emitter, callee, args)
        if marks_of(callee):
            return self._call_marked(callee, args, keywords)
        constant = is_constant((*args, *keywords.values()))
        if constant or callee in _STRUCTURAL:
            result = callee(*args, **keywords)
            return tuple(result) if isinstance(result, list | Iterator) else result
        if callee is Pointer:
            return emitter.make_pointer(*args, **keywords)
        if is_view(callee):
            return Viewed(emitter.word(*args), callee)
        if callee is cast:
            return args[1]
        if isinstance(callee, type) and issubclass(callee, tuple):
            return callee(*args, **keywords)
        if callee in operators.BUILTINS:
            return operators.BUILTINS[callee](emitter, *args)
        name = getattr(callee, "__name__", callee)
        raise Misuse(f"`{name}` has no mark, so its arguments must be constants")

    def _call_marked(
        self, callee: Callable[..., Any], args: tuple[Operand, ...], keywords: Variables
    ) -> Operand:
        how = marks_of(callee)[0]
        variables = bind(callee, args, keywords)
        if how.inline:
            return self.expand(callee, variables)
        if not how.signature:
            args = tuple(variables.values())
        if not how.intrinsic:
            return intrinsics.call_function(self.emitter, callee, how, args)
        is_known = is_constant(args) and not any(map(operators.is_static, args))
        if is_known and how.name in intrinsics.PURE:
            return callee(*args)
        return intrinsics.INTRINSICS[how.name](self.emitter, *args)


def bind(source: Callable[..., Any], args: tuple[Operand, ...], keywords: Variables) -> Variables:
    """Each parameter's operand, in order."""
    code = source.__code__
    is_plain = not (code.co_flags & inspect.CO_VARARGS or code.co_kwonlyargcount or keywords)
    if is_plain and len(args) == code.co_argcount:
        return dict(zip(code.co_varnames, args, strict=False))
    bound = inspect.signature(source).bind(*args, **keywords)
    bound.apply_defaults()
    return dict(bound.arguments)
