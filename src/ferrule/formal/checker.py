"""Says whether a verified module is in the formal form. It shares no code with desugaring."""

from __future__ import annotations

from collections.abc import Iterator

from ferrule.errors import Diagnostic
from ferrule.ir import common, ops, rules
from ferrule.ir.module import Module
from ferrule.ir.values import Value


def find_sugar(module: Module) -> list[Diagnostic]:
    """Each use of something that the formal form lacks. A formal module has none."""
    found = []
    for function in module.functions:
        for block in function.blocks:
            own = set(block.params)
            for inst in block.insts:
                own.update(rules.values_of(inst))
                file, line, column = (inst.loc or function.loc or ("<module>", 0, 0))[:3]
                found += [Diagnostic(file, line, column, sugar) for sugar in _sugar_in(inst, own)]
    return found


def is_formal(module: Module) -> bool:
    return not find_sugar(module)


def _sugar_in(inst: Value, own: set[Value]) -> Iterator[str]:
    op = inst.op
    if op is ops.GUARD or (op.can_exit and len(inst.exits) == 1):
        yield f"{op} has a side exit"
    elif op in common.THROWING and len(inst.exits) != (3 if op is ops.WATCHPOINT else 2):
        yield f"{op} does not say where an exception goes"
    if op is ops.TRAP and inst.aux is not None:
        yield "WATCHPOINT does not say where to go when it is disabled"
    if op.form == "call" and inst.aux.no_throw:
        yield f"{op} is marked NO_THROW"
    if op.form != "alias":
        for value in (*inst.args, *(arg for edge in inst.exits for arg in edge.args)):
            if value.op in (ops.CONST, ops.SYMBOL):
                yield f"{op} uses a constant or a symbol directly"
            elif value not in own:
                yield f"{op} uses a value of another block"
