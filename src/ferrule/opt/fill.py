"""Fill a long stretch of a Mu array by copying, where a loop would store each element.

A loop that does nothing but `a[i] = v` while `++i < n` gets a faster way in. If it has far to go,
a store and then copies of doubling length fill all but the last element. The loop is entered for
just that one, so whatever follows sees the values it always did. The same elements are written, and
if one is out of bounds a copy faults as its store would have.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import cfg, ops
from ferrule.ir.builder import Builder
from ferrule.ir.types import I64, VOID
from ferrule.ir.values import Block, Edge, Value, const
from ferrule.opt.nests import Nest

SHORTEST: Final = 256  # elements


def fill_by_copying(nest: Nest) -> bool:
    found = [
        (preheader, nest.blocks[loop.header])
        for loop in nest.forest.loops
        if _only_fills(nest.blocks[loop.header]) and (preheader := nest.preheader(loop))
    ]
    for preheader, body in found:
        _add_way_in(Builder(nest.function, preheader), body)
    if found:
        cfg.put_in_order(nest.function)
    return bool(found)


def _only_fills(body: Block) -> bool:
    shape = [ops.SHIFTIREF, ops.STORE, ops.ADD, ops.SLT, ops.BRANCH2]
    if [inst.op for inst in body.insts] != shape or [p.type for p in body.params] != [I64]:
        return False
    (index,), (element, store, step, test, branch) = body.params, body.insts
    fixed = (element.args[0], store.args[1], test.args[1])
    return (
        element.type.kind == "iref"
        and element.args[1] is index
        and store.args[0] is element
        and store.aux.is_plain
        and step.args == [index, const(I64, 1)]
        and test.args[0] is step
        and branch.args[0] is test
        and (branch.exits[0].target, branch.exits[0].args) == (body, [step])
        and not any(value is index or value in body.insts for value in fixed)
    )


def _add_way_in(b: Builder, body: Block) -> None:
    element, store, _, test, _ = body.insts
    (first,), end = b.block.insts.pop().exits[0].args, test.args[1]
    start, copying, entering = (b.function.add_block(body.cold) for _ in range(3))
    filled, resumed = copying.add_param(I64), entering.add_param(I64)
    b.loc = store.loc

    def shifted(location: Value, distance: Value) -> Value:
        return b.emit(ops.SHIFTIREF, element.type, [location, distance])

    last = b.apply(ops.ADD, end, -1)
    count = b.apply(ops.SUB, last, first)
    is_long = b.apply(ops.AND, b.apply(ops.SLT, first, end), b.apply(ops.UGE, count, SHORTEST))
    b.branch2(is_long, Edge(start, []), Edge(entering, [first]))
    b.block = start
    source = shifted(element.args[0], first)
    b.emit(ops.STORE, VOID, [source, store.args[1]], store.aux)
    b.branch(copying, const(I64, 1))
    b.block = copying
    left = b.apply(ops.SUB, count, filled)
    length = b.apply(ops.SELECT, b.apply(ops.ULT, left, filled), left, filled)
    b.emit(ops.COPYELEMS, VOID, [shifted(source, filled), source, length])
    more = b.apply(ops.ADD, filled, length)
    b.branch2(b.apply(ops.ULT, more, count), Edge(copying, [more]), Edge(entering, [last]))
    b.block = entering
    b.branch(body, resumed)
