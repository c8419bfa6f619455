"""Carry a loop's variable at the width that its uses extend it to.

The parameter becomes the extended value, and its narrow uses take the low part, which is free. That
pays when extending each new value is free too: a constant, a load, or a counter's step. A step can
be taken at the greater width only if it cannot wrap, which a comparison on each way in shows.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops
from ferrule.ir.cfg import redirect_operands
from ferrule.ir.module import Function
from ferrule.ir.opcode import Op
from ferrule.ir.types import I1, I32, Type
from ferrule.ir.values import Block, Edge, Value, const, signed
from ferrule.opt.constants import has_constant
from ferrule.opt.flow import Arrival, arrivals_of

_JUMPS: Final = (ops.BRANCH, ops.BRANCH2, ops.SWITCH)
_LARGEST_WEB: Final = 8
_TESTS_RECALLED: Final = 3


def widen_variables(function: Function) -> bool:
    widener = _Widener(function)
    for block in function.blocks:
        for inst in block.insts if not block.cold else ():
            if (inst.op is ops.SEXT or inst.op is ops.ZEXT) and inst.type.kind == "int":
                widener.consider(inst)
    return widener.apply()


class _Widener:
    def __init__(self, function: Function) -> None:
        self.function = function
        self.arrivals = arrivals_of(function)
        self.homes: dict[Value, tuple[Block, int]] = {}
        for block in function.blocks[1:]:
            self.homes.update((param, (block, n)) for n, param in enumerate(block.params))
        self.considered: set[Value] = set()
        self.chosen: dict[Value, tuple[Op, Type]] = {}  # parameters, and their steps

    def consider(self, extension: Value) -> None:
        param = extension.args[0]
        if param not in self.homes or param in self.considered or param.type is I1:
            return
        self.considered.add(param)
        header = self.homes[param][0]
        if self.arrivals[header.id][-1][0].id >= header.id and extension.type.count <= 64:
            web = self._web(param, extension.op)
            if self.chosen.keys().isdisjoint(web):
                self.chosen.update(dict.fromkeys(web, (extension.op, extension.type)))

    def _web(self, first: Value, op: Op) -> list[Value]:
        """What must widen along with `first`, itself included; or nothing, if that costs."""
        header = self.homes[first][0]
        web = [first]
        for param in (value for value in web if value in self.homes):
            block, position = self.homes[param]
            for source, edge in self.arrivals[block.id]:
                arg = edge.args[position]
                if source.insts[-1].op not in _JUMPS or len(web) > _LARGEST_WEB:
                    return []
                if arg in web or (block is header and source.id < header.id):
                    continue
                if arg in self.homes or (op is ops.SEXT and self._is_safe_step(arg, first)):
                    web.append(arg)
                elif not _extends_freely(arg, op):
                    return []
        return web

    def _is_safe_step(self, step: Value, param: Value) -> bool:
        if not has_constant(step, ops.ADD) or step.args[0] is not param:
            return False
        direction = signed(step.args[1])
        header, position = self.homes[param]
        return abs(direction) == 1 and all(
            self._has_room(arrival[1].args[position], direction, arrival)
            for arrival in self.arrivals[header.id]
        )

    def _has_room(self, value: Value, direction: int, arrival: Arrival) -> bool:
        """Whether `value` is known, on that edge, not to be the last number in `direction`."""
        strict, loose = (ops.SLT, ops.SLE) if direction > 0 else (ops.SGT, ops.SGE)
        for _ in range(_TESTS_RECALLED):
            if value.op is ops.CONST:
                return signed(const(value.type, value.aux + direction)) == signed(value) + direction
            source, edge = arrival
            branch = source.insts[-1]
            if branch.op is ops.BRANCH2 and branch.args[0].op in ops.NEGATED:
                test = branch.args[0]
                relation = test.op if edge is branch.exits[0] else ops.NEGATED[test.op]
                left, right = test.args
                if right is value:
                    left, right, relation = right, left, ops.SWAPPED[relation]
                if left is value and relation is strict:
                    return True
                if left is value and relation is loose:
                    value = right
            if len(self.arrivals[source.id]) == 1:
                arrival = self.arrivals[source.id][0]
        return False

    def apply(self) -> bool:
        wide = {
            value: Value(value.op, type_, [], None, value.loc)
            for value, (_, type_) in self.chosen.items()
        }
        if not wide:
            return False
        for block in self.function.blocks:
            *body, last = block.insts
            block.insts = [_low_part(p, wide[p]) for p in block.params if p in wide]
            for inst in body:
                if inst in wide:
                    param, distance = inst.args
                    wide[inst].args = [wide[param], const(wide[inst].type, signed(distance))]
                    block.insts += (wide[inst], _low_part(inst, wide[inst]))
                elif inst.args and self.chosen.get(inst.args[0]) == (inst.op, inst.type):
                    inst.forward = wide[inst.args[0]]
                else:
                    block.insts.append(inst)
            for edge in last.exits:
                self._extend_arguments(block, edge, wide)
            block.insts.append(last)
        for block in self.function.blocks:
            block.params = [wide.get(param, param) for param in block.params]
        redirect_operands(self.function)
        return True

    def _extend_arguments(self, block: Block, edge: Edge, wide: dict[Value, Value]) -> None:
        for position, (param, arg) in enumerate(zip(edge.target.params, edge.args, strict=True)):
            if param in wide:
                op, type_ = self.chosen[param]
                if self.chosen.get(arg) == (op, type_):
                    edge.args[position] = wide[arg]
                else:
                    edge.args[position] = Value(op, type_, [arg], None, arg.loc)
                    block.insts.append(edge.args[position])


def _extends_freely(value: Value, op: Op) -> bool:
    """Writing 32 bits of a register clears the rest."""
    if value.op is ops.CONST or value.op is ops.LOAD or value.op is ops.ZEXT:
        return True
    return op is ops.ZEXT and value.type is I32 and bool(value.args) and value.op is not ops.TRUNC


def _low_part(narrow: Value, wide: Value) -> Value:
    narrow.forward = Value(ops.TRUNC, narrow.type, [wide], None, narrow.loc)
    return narrow.forward
