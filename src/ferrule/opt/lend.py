"""Keep a scalar local in a register although its address is passed to calls.

A callee that neither captures nor returns the pointer can reach the local only while it runs. So a
stand-in holds the value for just that long, and the local itself is promoted. The stand-in is then
needed only on the paths that call, which in `if (!fast) slow(&n)` are the rare ones.
"""

from __future__ import annotations

from ferrule.ir import ops
from ferrule.ir.builder import Builder
from ferrule.ir.module import Function
from ferrule.ir.types import VOID, Type
from ferrule.ir.values import PLAIN, Value
from ferrule.opt.frames import needs_its_frame
from ferrule.opt.locals import Uses, accessed_type, simple_locals
from ferrule.opt.promote import promote_locals


def lend_locals(function: Function) -> bool:
    lent = [uses for uses in simple_locals(function, may_be_lent=True) if _is_lent_scalar(uses)]
    if not lent:
        return False
    stand_ins = {uses.local: Value(ops.LOCAL, uses.local.type, [], uses.local.aux) for uses in lent}
    borrowed: dict[Value, dict[Value, Type]] = {}
    for uses in lent:
        stand_ins[uses.local].loc = uses.local.loc
        for call in uses.borrowers:
            borrowed.setdefault(call, {})[uses.local] = accessed_type(uses.accesses[0][1])
    stores: dict[Value, list[Value]] = {local: [] for local in stand_ins.values()}
    b = Builder(function, function.blocks[0])
    for block in function.blocks:
        for inst in b.restart(block):
            if inst not in borrowed:
                block.insts += (inst, stand_ins[inst]) if inst in stand_ins else (inst,)
                continue
            b.loc = inst.loc
            for local, type_ in borrowed[inst].items():
                stores[stand_ins[local]].append(_move(b, type_, stand_ins[local], local))
            inst.args = [stand_ins.get(arg, arg) for arg in inst.args]
            block.insts.append(inst)
            for local, type_ in borrowed[inst].items():
                _move(b, type_, local, stand_ins[local])
    promote_locals(function)
    _make_at_calls(function, stores)
    return True


def _is_lent_scalar(uses: Uses) -> bool:
    types = {accessed_type(access) for _, access in uses.accesses}
    if not uses.borrowers or len(types) != 1:
        return False
    is_whole = not (uses.pointers or uses.fills or uses.copied_in or uses.copied_out)
    return is_whole and types.pop().size == uses.size <= 8 and not needs_its_frame(uses.local)


def _move(b: Builder, type_: Type, target: Value, source: Value) -> Value:
    return b.emit(ops.STORE, VOID, [target, b.emit(ops.LOAD, type_, [source], PLAIN)], PLAIN)


def _make_at_calls(function: Function, stores: dict[Value, list[Value]]) -> None:
    """A stand-in that one call gets, and gets as zero, can be a new local there, even in a loop."""
    fresh = {
        sites[0]: stand_in
        for stand_in, sites in stores.items()
        if len(sites) == 1 and sites[0].args[1].op is ops.CONST and sites[0].args[1].aux == 0
    }
    moved = set(fresh.values())
    for block in function.blocks if fresh else ():
        block.insts = [fresh.get(inst, inst) for inst in block.insts if inst not in moved]
