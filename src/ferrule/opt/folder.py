"""Emit instructions, folding each as it comes and reusing an equal one that dominates it.

Blocks are entered in dominator-tree preorder, so an entry of either table is valid exactly while
its block is on the path from the entry, and nothing ever has to be removed.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ferrule.ir import ops
from ferrule.ir.opcode import FAULTS, Op
from ferrule.ir.types import I1, I64, VOID, Type
from ferrule.ir.values import Block, Location, Value, const
from ferrule.opt.constants import evaluate, identity

# Gives what replaces an instruction, or None. Its operands are folded already, and the rule may
# build on them with `Folder.make`. An instruction without a value is dropped by giving any value.
Rule = Callable[["Folder", Value], Value | None]


class Folder:
    __slots__ = (
        "_block",
        "_facts",
        "_is_on_path",
        "_loc",
        "_numbered",
        "_path",
        "_rules",
        "is_machine_form",
        "output",
    )

    def __init__(self, rules: Mapping[Op, Rule], block_count: int, is_machine_form: bool) -> None:
        self._rules = rules
        self.is_machine_form = is_machine_form
        self._numbered: dict[object, Value] = {}
        self._facts: dict[object, tuple[bool, int]] = {}
        self._is_on_path = [False] * block_count
        self._path: list[int] = []
        self._block = 0
        self._loc: Location | None = None
        self.output: list[Value] = []

    def enter(self, block: Block, dominator: int) -> list[Value]:
        """Empty `block` so that it can be emitted anew, and return what it held."""
        while self._path and self._path[-1] != dominator:
            self._is_on_path[self._path.pop()] = False
        self._block = block.id
        self._path.append(block.id)
        self._is_on_path[block.id] = True
        insts = block.insts
        self.output = block.insts = []
        return insts

    def place(self, inst: Value) -> Value:
        """Emit `inst` unless something simpler will do, and return what stands for it."""
        op = inst.op
        args = inst.args
        effects = op.effects
        is_function_of_args = not effects or (effects == FAULTS and inst.type is not VOID)
        if is_function_of_args and args and args[0].op is ops.CONST:
            simpler = self._with_constant_first(inst)
            if simpler is not None:
                return simpler
            op = inst.op
        rule = self._rules.get(op)
        if rule is not None:
            self._loc = inst.loc
            simpler = rule(self, inst)
            if simpler is not None:
                return simpler
        if is_function_of_args and inst.type is not VOID:
            key = _key(op, inst)
            found = self._numbered.get(key)
            if found is None and op.commutes:
                found = self._numbered.get((op, inst.type, args[1], args[0]))
            if found is not None and (
                found.id == self._block or (self._is_on_path[found.id] and _is_worth_keeping(inst))
            ):
                return found
            self._numbered[key] = inst
            inst.id = self._block
        self.output.append(inst)
        return inst

    @staticmethod
    def _with_constant_first(inst: Value) -> Value | None:
        args = inst.args
        if len(args) > 2 or inst.type is VOID:
            return None
        if args[-1].op is ops.CONST:
            return evaluate(inst.op, inst.type, args)
        if inst.op in ops.SWAPPED or inst.op.commutes:
            inst.op = ops.SWAPPED.get(inst.op, inst.op)
            args.reverse()
        return None

    def make(self, op: Op, type_: Type, *args: Value) -> Value:
        return self.place(Value(op, type_, list(args), None, self._loc))

    def binary(self, op: Op, left: Value, right: Value | int) -> Value:
        """An operation or comparison of two scalars of one type."""
        if isinstance(right, int):
            right = const(left.type, right)
        return self.make(op, I1 if op in ops.NEGATED else left.type, left, right)

    def resize(self, value: Value, type_: Type, extend: Op = ops.ZEXT) -> Value:
        if value.type is type_:
            return value
        return self.make(extend if value.type.count < type_.count else ops.TRUNC, type_, value)

    def assume(self, condition: Value, holds: bool) -> None:
        """Record what `condition` is from here on, in all that this block dominates."""
        if self.outcome(condition) is not None:
            return
        if condition.op in ops.NEGATED:
            self._facts[_key(condition.op, condition)] = (holds, self._block)
            self._facts[_key(ops.NEGATED[condition.op], condition)] = (not holds, self._block)
        else:
            self._facts[condition] = (holds, self._block)

    def outcome(self, condition: Value) -> bool | None:
        """What `condition` is known to be here."""
        op = condition.op
        if op is ops.CONST:
            return bool(condition.aux)
        fact = self._facts.get(_key(op, condition) if op in ops.NEGATED else condition)
        return fact[0] if fact is not None and self._is_on_path[fact[1]] else None


def _is_worth_keeping(inst: Value) -> bool:
    """A condition or a displacement costs nothing as part of its user, unlike a register."""
    if inst.op is ops.PTRADD or (inst.op is ops.ADD and inst.type is I64):
        return inst.args[1].op is not ops.CONST
    return inst.type is not I1


def _key(op: Op, inst: Value) -> object:
    args = inst.args
    if len(args) == 2 and inst.aux is None and args[0].op is not ops.CONST:
        right = args[1]
        if right.op is not ops.CONST:
            return (op, inst.type, args[0], right)
        return (op, inst.type, args[0], right.aux, right.type)
    if len(args) == 1 and args[0].op is not ops.CONST:
        return (op, inst.type, inst.aux, args[0], None, None)
    return (op, inst.type, inst.aux, tuple([(arg.type, identity(arg)) for arg in args]))
