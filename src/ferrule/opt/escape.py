"""Decide which locals can stay on the stack, and summarise each function for its callers.

The *sources* are a function's locals and pointer parameters. A source's capability flows through
PTRADD, WITHADDRESS, SELECT and block parameters, and through a direct call when the callee's
summary says `returned`. It may be used as the location of a LOAD, STORE, MEMCOPY, MEMFILL or atomic
instruction, in a comparison, by ADDRESS, and as an argument that the callee's summary does not
call `captured`. A parameter may also be returned. Every other use is an escape: in particular being
stored anywhere, being cast to an integer, and being passed to an indirect call or a tail call.

So no memory ever holds the capability of a local that does not escape, and no value that outlives
the frame does either. Recursive functions start from "nothing escapes" and grow to a fixed point.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from ferrule.ir import ops, raw
from ferrule.ir.module import Function, Summary
from ferrule.ir.opcode import ENDS, FREES, WRITES
from ferrule.ir.types import is_pointer
from ferrule.ir.values import Access, Value
from ferrule.opt.calls import direct_callee, is_mu
from ferrule.opt.objects import base_and_offset

_DERIVING: Final = frozenset((ops.PTRADD, ops.WITHADDRESS, ops.SELECT))
_INSPECTING: Final = frozenset((ops.LOAD, ops.MEMCOPY, ops.MEMFILL, ops.ADDRESS, *ops.NEGATED))
_UPDATING: Final = frozenset((ops.STORE, ops.CMPXCHG, ops.ATOMICRMW))
_NOTHING: Final = Summary(captured=0, returned=0, frees=False, writes=False, returns=False)


class _Flows:
    """A function's pointer flows and effects, apart from what its callees' summaries add."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.origins: dict[Value, list[Value]] = {}  # where a value's capability can come from
        self.escaping: list[Value] = []
        self.returned: list[Value] = []
        self.calls: list[tuple[Value, Function]] = []
        self.locals: list[Value] = []
        self.effects = 0
        self.returns = False
        for block in function.blocks:
            for inst in block.insts:
                self._note(inst)
            for edge in inst.exits:
                for param, arg in zip(edge.target.params, edge.args, strict=True):
                    self.origins.setdefault(param, []).append(arg)

    def _note(self, inst: Value) -> None:
        op = inst.op
        if op in _DERIVING:
            self.origins[inst] = inst.args[1:] if op is ops.SELECT else inst.args[:1]
            return
        if op.effects:
            self.effects |= _effects(inst)
        if op in _INSPECTING:
            return
        if op is ops.LOCAL:
            self.locals.append(inst)
        elif op in _UPDATING:
            self.escaping += inst.args[1:]
        elif op is ops.RET:
            self.returned += inst.args
            self.returns = True
        elif op.form != "call":
            self.escaping += inst.args
        elif op.effects & ENDS or (callee := direct_callee(inst)) is None:
            self.escaping += inst.args
            self.effects |= op.effects
            self.returns |= bool(op.effects & ENDS)
        else:
            self.calls.append((inst, callee))

    def solve(self) -> tuple[Summary, set[Value]]:
        """The function's summary, and every value whose capability may outlive its frame."""
        escaping = list(self.escaping)
        frees, writes = bool(self.effects & FREES), bool(self.effects & WRITES)
        for call, callee in self.calls:
            summary = callee.summary
            frees |= summary.frees
            writes |= summary.writes
            args = call.args[1:]
            count = callee.signature.count
            escaping += [a for n, a in enumerate(args) if summary.captured >> n & 1 or n >= count]
            for result in call.results:
                if is_pointer(result.type):
                    self.origins[result] = [
                        a for n, a in enumerate(args) if summary.returned >> n & 1
                    ]
        captured, returned = self._behind(escaping), self._behind(self.returned)
        # Unknown code can pop a Mu frame and push one that does return.
        returns = self.returns or (frees and is_mu(self.function))
        summary = Summary(self._mask(captured), self._mask(returned), frees, writes, returns)
        return summary, captured | returned

    def _behind(self, values: list[Value]) -> set[Value]:
        """The pointers among `values`, and every value whose capability can flow into them."""
        pending = [value for value in values if is_pointer(value.type)]
        found = set()
        while pending:
            value = pending.pop()
            if value not in found:
                found.add(value)
                pending += self.origins.get(value, ())
        return found

    def _mask(self, values: set[Value]) -> int:
        params = self.function.blocks[0].params
        return sum(1 << index for index, param in enumerate(params) if param in values)


def _effects(inst: Value) -> int:
    """What a caller can see of `inst`. Calls are accounted for elsewhere."""
    op = inst.op
    if op.form == "call" or op is ops.PTRCAST:
        return 0
    if isinstance(inst.aux, Access) and not inst.aux.is_plain:
        # Another thread's writes and frees may become visible here.
        return op.effects | WRITES | (0 if inst.aux.order == "NOT_ATOMIC" else FREES)
    if op is raw.WRITE or op is ops.THROW:  # unwinding ends the locals of the frames it passes
        return WRITES | FREES
    if op is ops.STORE and base_and_offset(inst.args[0])[0].op is ops.LOCAL:
        return 0
    return op.effects


def analyse_escapes(group: Sequence[Function]) -> None:
    """Analyse functions that call each other, once all else that they call has its summary."""
    flows = {function: _Flows(function) for function in group}
    callers: dict[Function, list[Function]] = {function: [] for function in group}
    for function, flow in flows.items():
        for _, callee in flow.calls:
            if callee in callers:
                callers[callee].append(function)
        if _is_summarised_here(function):
            function.summary = _NOTHING
    outliving: dict[Function, set[Value]] = {}
    pending = dict.fromkeys(reversed(group))
    while pending:
        function, _ = pending.popitem()
        summary, outliving[function] = flows[function].solve()
        if _is_summarised_here(function) and summary != function.summary:
            function.summary = summary
            pending.update(dict.fromkeys(callers[function]))
    for function, flow in flows.items():
        for local in flow.locals:
            # The runtime answers for a local that it has put on the stack itself.
            if local.aux.escapes or not function.system:
                local.aux = local.aux._replace(escapes=local in outliving[function])


def _is_summarised_here(function: Function) -> bool:
    """The runtime declares its own summaries, and a weak definition may be replaced."""
    return function.is_final and not function.system
