"""Makes a heap local on first use, if all its uses are inside a loop that may never reach them.

An interpreter's main function has dozens of those, and is entered often. Functions with setjmp or
with scoped arrays are left alone, since their locals end in the order they were made.
"""

from __future__ import annotations

from functools import reduce
from itertools import accumulate

from ferrule.ir import cfg, ops, raw
from ferrule.ir.builder import Builder
from ferrule.ir.module import Function
from ferrule.ir.types import CAP, I64, PTR
from ferrule.ir.values import Block, Local, Value, const


def place_locals(function: Function) -> None:
    made_in: dict[Value, Block] = {}
    for block in function.blocks:
        for inst in block.insts:
            if inst.op is ops.LOCAL and inst.aux.escapes:
                made_in[inst] = block
            elif inst.op is ops.SETJMP or inst.op is ops.MARKLOCALS:
                return
    if not made_in or len(function.blocks) == 1:
        return
    blocks, on_cycle = function.blocks, _on_cycles(function)
    parent = cfg.DominatorTree(cfg.predecessors(function)).parent

    def meet(one: int, other: int) -> int:
        while one != other:
            one, other = min(one, other), parent[max(one, other)]
        return one

    on_demand: dict[int, list[Value]] = {}
    for local, users in _users(function, made_in).items():
        home, wanted = made_in[local], reduce(meet, users)
        if on_cycle[wanted] and not on_cycle[home.id]:
            home.insts.remove(local)
            on_demand.setdefault(wanted, []).append(local)
    for index, locals_ in on_demand.items():
        _make_on_demand(function, blocks[index], locals_)
    if on_demand:
        cfg.put_in_order(function)


def _on_cycles(function: Function) -> list[int]:
    """Nonzero for each block that may be on a cycle: some edge leads backwards over it."""
    changes = [0] * (len(function.blocks) + 1)
    for block in function.blocks:
        for edge in block.insts[-1].exits:
            if edge.target.id <= block.id:
                changes[edge.target.id] += 1
                changes[block.id + 1] -= 1
    return list(accumulate(changes))


def _users(function: Function, locals_: dict[Value, Block]) -> dict[Value, list[int]]:
    users: dict[Value, list[int]] = {}
    for block in function.blocks:
        operands = [arg for inst in block.insts for arg in inst.args]
        for edge in block.insts[-1].exits:
            operands += edge.args
        for local in [arg for arg in operands if arg in locals_]:
            users.setdefault(local, []).append(block.id)
    return users


def _make_on_demand(function: Function, block: Block, locals_: list[Value]) -> None:
    """A word of the frame holds each one's lower, or 0 until there is one."""
    b = Builder(function, block)
    body = b.restart(function.blocks[0])
    words = b.apply(raw.BASE, b.emit(raw.FRAME, CAP, [], Local(8 * len(locals_), 8, escapes=False)))
    for number in range(len(locals_)):
        b.write(words, 8 * number, const(I64, 0))
    b.block.insts += body
    body = b.restart(block)
    for number, local in enumerate(locals_):
        b.loc = local.loc
        with b.when(b.apply(ops.EQ, b.read(I64, words, 8 * number), 0)):
            made = b.emit(ops.LOCAL, PTR, [], local.aux)
            b.write(words, 8 * number, b.apply(ops.ADDRESS, made))
        lower = b.read(I64, words, 8 * number)
        local.forward = b.apply(raw.POINTER, b.apply(raw.FORGE, lower), lower)
    b.block.insts += body
