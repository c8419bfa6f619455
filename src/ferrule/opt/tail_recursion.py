"""Turn a function's calls of itself in tail position into a loop.

Where a function recurses twice and combines the results with an associative operation, as walks of
trees do, the last call goes too, and its pending operations gather in an accumulator. A function
with locals is left alone, since each call has its own; so is one with no other way out, which ought
to overflow its stack rather than spin.
"""

from __future__ import annotations

from typing import Final, NamedTuple

from ferrule.ir import ops
from ferrule.ir.cfg import put_in_order
from ferrule.ir.module import Function
from ferrule.ir.values import Block, Edge, Value, const
from ferrule.opt.calls import calls_in, direct_callee
from ferrule.opt.copying import has_keep_alives
from ferrule.opt.exits import jump
from ferrule.opt.frames import needs_its_frame

_IDENTITIES: Final = {ops.ADD: 0, ops.OR: 0, ops.XOR: 0, ops.MUL: 1, ops.AND: -1}


class _Site(NamedTuple):
    block: Block
    call: Value
    pending: list[Value]  # the operations between the call and the return, in order


def loop_tail_recursion(function: Function) -> bool:
    calls = [call for call in calls_in(function) if direct_callee(call) is function]
    if not calls or not function.is_final:
        return False
    if any(needs_its_frame(i) or i.op is ops.LOCAL for b in function.blocks for i in b.insts):
        return False
    sites = [site for block in function.blocks if (site := _tail_site(function, block))]
    combiners = [inst.op for site in sites for inst in site.pending]
    is_uniform = all(op is combiners[0] for op in combiners)
    if len(calls) < 2 or not is_uniform or _has_other_tail_call(function):
        sites = [site for site in sites if not site.pending]
    if not _returns_without(function, {site.block for site in sites}):
        sites = [site for site in sites if site.call.op is ops.TAILCALL]
    if sites:
        _make_loop(function, sites)
    return bool(sites)


def _returns_without(function: Function, avoided: set[Block]) -> bool:
    reached = {function.blocks[0]}
    for block in function.blocks:
        if block in reached and block not in avoided:
            if block.insts[-1].op is ops.RET:
                return True
            reached.update(edge.target for edge in block.insts[-1].exits)
    return False


def _has_other_tail_call(function: Function) -> bool:
    """Its result could not be combined with the accumulator without making it an ordinary call."""
    return any(block.insts[-1].op is ops.TAILCALL for block in function.blocks)


def _returned(block: Block) -> list[Value] | None:
    """What the function returns, if it does so straight after `block`."""
    last = block.insts[-1]
    if last.op is ops.RET:
        return last.args
    if last.op is ops.BRANCH and last.exits[0].target.insts[0].op is ops.RET:
        edge = last.exits[0]
        passed = dict(zip(edge.target.params, edge.args, strict=True))
        return [passed.get(value, value) for value in edge.target.insts[0].args]
    return None


def _tail_site(function: Function, block: Block) -> _Site | None:
    *body, last = block.insts
    if last.op is ops.TAILCALL and direct_callee(last) is function:
        return _Site(block, last, [])
    returned = _returned(block)
    pending: list[Value] = []
    while body and body[-1].op in _IDENTITIES and body[-1].type.kind == "int":
        pending.insert(0, body.pop())
    if returned is None or not body or body[-1].op not in (ops.CALL, ops.CCALL):
        return None
    call = body[-1]
    if direct_callee(call) is not function or has_keep_alives(call):
        return None
    carried = list(call.results)
    chain = set(carried)
    for inst in pending:
        if len(carried) != 1 or [arg for arg in inst.args if arg in chain] != carried:
            return None
        carried = [inst]
        chain.add(inst)
    return _Site(block, call, pending) if carried == returned else None


def _make_loop(function: Function, sites: list[_Site]) -> None:
    header, entry = function.blocks[0], Block()
    args = [entry.add_param(param.type) for param in header.params]
    example = next((inst for site in sites for inst in site.pending), None)
    totals = []
    if example is not None:
        args.append(const(example.type, _IDENTITIES[example.op]))
        totals.append(header.add_param(example.type))
    entry.insts.append(jump(Edge(header, args), header.insts[0]))
    for block, call, pending in sites:
        del block.insts[block.insts.index(call) :]
        if pending:
            pending[0].args[pending[0].args.index(call.results[0])] = totals[0]
        onward = Edge(header, call.args[1:] + (pending[-1:] or totals))
        block.insts += [*pending, jump(onward, call)]
    if example is not None:
        for block in function.blocks:
            last = block.insts[-1]
            if last.op is ops.RET:
                last.args = [Value(example.op, example.type, totals + last.args, None, last.loc)]
                block.insts[-1:-1] = last.args
    function.blocks.insert(0, entry)
    put_in_order(function)
