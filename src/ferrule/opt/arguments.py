"""Trim the parameters of private C functions whose every call is in sight.

A parameter goes if it is unused, or if every call passes the same constant or symbol. A pointer
that is only ever compared is passed as its bare address, which frees its capability's register.
"""

from __future__ import annotations

from collections import Counter
from typing import Final

from ferrule.ir import ops, types
from ferrule.ir.cfg import redirect_operands
from ferrule.ir.module import Function, Module, Symbol
from ferrule.ir.types import I64, PTR
from ferrule.ir.values import Value, const
from ferrule.opt.calls import calls_in, direct_callee
from ferrule.opt.constants import same

_NEEDS_NO_CAPABILITY: Final = frozenset((ops.ADDRESS, ops.PTRADD, *ops.NEGATED))


def trim_arguments(module: Module, mention_counts: Counter[Symbol]) -> bool:
    """`mention_counts` includes a mention for each way in from outside the module."""
    sites: dict[Function, list[Value]] = {}
    for function in module.functions:
        for call in calls_in(function):
            if call.op is ops.CCALL and (callee := direct_callee(call)) and callee.blocks:
                sites.setdefault(callee, []).append(call)
    # Found before anything changes, while every use is still an instruction in a block.
    demands = {
        callee: _demands(callee)
        for callee, calls in sites.items()
        if len(calls) == mention_counts[callee]
        and callee.signature.kind != "variadic"
        and not callee.system
    }
    taken: dict[Value, list[Value]] = {}  # the addresses that each call now needs
    trimmed = [
        callee for callee in demands if _trim(callee, sites[callee], *demands[callee], taken)
    ]
    for function in module.functions if taken else ():
        for block in function.blocks:
            if not taken.keys().isdisjoint(block.insts):
                block.insts = [new for inst in block.insts for new in (*taken.get(inst, ()), inst)]
    for callee in trimmed:
        redirect_operands(callee)
    return bool(trimmed)


def _trim(
    function: Function,
    calls: list[Value],
    used: set[Value],
    dereferenced: set[Value],
    taken: dict[Value, list[Value]],
) -> bool:
    entry = function.blocks[0]
    params: list[Value] = []
    kept: list[int] = []  # positions among a call's operands
    for position, param in enumerate(entry.params, start=1):
        first = calls[0].args[position]
        is_fixed = first.op is ops.CONST or first.op is ops.SYMBOL
        if is_fixed and all(same(call.args[position], first) for call in calls):
            param.forward = first
        elif param.type is PTR and param in used and param not in dereferenced:
            params.append(Value(ops.PARAM, I64, []))
            kept.append(position)
            param.forward = Value(ops.WITHADDRESS, PTR, [const(PTR, 0), params[-1]])
            entry.insts.insert(0, param.forward)
            for call in calls:
                call.args[position] = Value(ops.ADDRESS, I64, [call.args[position]], None, call.loc)
                taken.setdefault(call, []).append(call.args[position])
        elif param in used:
            params.append(param)
            kept.append(position)
    if params == entry.params:
        return False
    entry.params = params
    function.signature = types.signature([p.type for p in params], function.signature.results)
    for call in calls:
        call.args = [call.args[0], *(call.args[position] for position in kept)]
        call.aux = call.aux._replace(signature=function.signature)
    return True


def _demands(function: Function) -> tuple[set[Value], set[Value]]:
    """The values that are used at all, and the pointers whose capability may be."""
    used: set[Value] = set()
    dereferenced: set[Value] = set()
    for block in reversed(function.blocks):
        for edge in block.insts[-1].exits:
            dereferenced.update(edge.args)
        for inst in reversed(block.insts):
            is_passed_on = inst.op is ops.PTRADD and inst in dereferenced
            is_needed = is_passed_on or inst.op not in _NEEDS_NO_CAPABILITY
            (dereferenced if is_needed else used).update(inst.args)
    return used | dereferenced, dereferenced
