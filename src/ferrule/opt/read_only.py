"""Make read-only each private global that is only ever loaded from, so that its loads can fold."""

from __future__ import annotations

from ferrule.ir import ops
from ferrule.ir.module import Global, Module, Symbol
from ferrule.ir.types import PTR
from ferrule.ir.values import Value
from ferrule.opt.symbols import named_from_outside


def find_constant_globals(module: Module, mentions: dict[Symbol, list[Symbol]]) -> None:
    candidates = {g for g in module.globals if not g.read_only and g.value.type is PTR}
    candidates.difference_update(named_from_outside(module))
    for holder in module.globals:
        candidates.difference_update(mentions[holder])
    for function in module.functions:
        if candidates.isdisjoint(mentions[function]):
            continue
        if function.system or function.value.type is not PTR:
            candidates.difference_update(mentions[function])  # it has other ways to name them
            continue
        pointers = {s.value: s for s in mentions[function] if isinstance(s, Global)}
        for block in function.blocks:
            for inst in block.insts:
                if not pointers.keys().isdisjoint(inst.args):
                    _follow(inst, pointers, candidates)
            for edge in inst.exits:
                candidates.difference_update(pointers[a] for a in edge.args if a in pointers)
    for constant in candidates:
        constant.read_only = True


def _follow(inst: Value, pointers: dict[Value, Global], candidates: set[Global]) -> None:
    if inst.op is ops.PTRADD:
        pointers[inst] = pointers[inst.args[0]]
    elif inst.op is not ops.LOAD or not inst.aux.is_plain:
        changed = inst.args[:1] if inst.op is ops.MEMCOPY else inst.args
        candidates.difference_update(pointers[arg] for arg in changed if arg in pointers)
