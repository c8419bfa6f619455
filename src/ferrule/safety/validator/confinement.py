"""No capability outlives what its summary or its frame allows.

A FRAME's capability must die with the frame, so it may be checked against, and passed to functions
that promise not to keep it, but never stored or returned. A function's own summary is such a
promise, and is held against its code here.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ferrule.errors import InternalError
from ferrule.ir import entries, ops, raw
from ferrule.ir.module import Function
from ferrule.ir.opcode import FREES
from ferrule.ir.types import CAP, Type, is_pointer
from ferrule.ir.values import Value

_HARMLESS = frozenset(
    (raw.CHECK, raw.CHECK_OFFSET, raw.CHECK_RANGE, raw.CHECK_INDEX, raw.CHECK_CALL, raw.MEASURE)
) | {raw.BASE, raw.OPEN, raw.KEEP}


def validate_confinement(function: Function) -> None:
    if function.system:  # the runtime answers for itself
        return
    sources: dict[Value, list[Value]] = {}
    kept: list[Value] = []
    returned: list[Value] = []
    frees = False
    for block in function.blocks:
        for inst in block.insts:
            op = inst.op
            if op is raw.ENTER and inst.args[0].op is ops.SYMBOL:
                callee = inst.args[0].aux
                frees |= callee.summary.frees and callee is not entries.END_LOCALS
                _through_call(inst, callee, sources, kept)
            elif op is ops.SELECT:
                sources[inst] = inst.args[1:]
            elif op.effects and op not in _HARMLESS:
                frees |= op.effects & FREES != 0
                (returned if op is ops.RET else kept).extend(inst.args)
        for edge in inst.exits:
            for param, arg in zip(edge.target.params, edge.args, strict=True):
                if param.type is CAP:
                    sources.setdefault(param, []).append(arg)
    outliving, coming_back = _origins(kept, sources), _origins(returned, sources)
    summary = function.summary
    broken = frees and not summary.frees
    for number, lower in _lowers(function.signature.params, function.blocks[0].params):
        broken |= lower in outliving and not summary.captured >> number & 1
        broken |= lower in coming_back and not (summary.captured | summary.returned) >> number & 1
    if broken:
        raise InternalError(f"{function.name} does more than its summary says")
    for lower in (*outliving, *coming_back):
        if lower.op is raw.FRAME:
            raise InternalError(
                f"in {function.name}, the local {lower.aux.name} may outlive its frame"
            )


def _through_call(
    call: Value, callee: Function, sources: dict[Value, list[Value]], kept: list[Value]
) -> None:
    passed = list(_lowers(callee.signature.params, call.args[1:]))
    summary = callee.summary
    kept += [lower for number, lower in passed if summary.captured >> number & 1]
    for result in call.results:
        sources[result] = [lower for number, lower in passed if summary.returned >> number & 1]


def _lowers(params: Sequence[Type], words: Sequence[Value]) -> Iterator[tuple[int, Value]]:
    """Each capability among `words`, with the number of the parameter that it is part of."""
    numbers = [n for n, type_ in enumerate(params) if type_ is CAP or is_pointer(type_)]
    return zip(numbers, (word for word in words if word.type is CAP), strict=False)


def _origins(values: list[Value], sources: dict[Value, list[Value]]) -> dict[Value, None]:
    pending = [value for value in values if value.type is CAP]
    found: dict[Value, None] = {}
    while pending:
        value = pending.pop()
        if value not in found:
            found[value] = None
            pending += sources.get(value, ())
    return found
