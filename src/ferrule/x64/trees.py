"""The tree mover: a value used once, in its own block, moves to its use.

What is left in each block are the roots of expression trees, which selection tiles. Operands never
change in SSA, so only memory can spoil a move: a tree that reads it stays above the next write,
call or safepoint. Two hazards make that a property of whole trees. A sum that has swallowed a load
reads memory although its opcode does not (indirect use), so a tree takes over the oldest read of
its operands. And a copy that is forwarded hands its uses to its source (tree forwarding), so uses
are counted over the whole function, after forwarding.

A read may move down past a check: if that faults, nothing observes the read.

Afterwards a value's `id` is MOVED, DISPLACEMENT, or 0 for a root.
"""

from __future__ import annotations

from typing import Final

from ferrule.ir import ops, raw
from ferrule.ir.module import Function
from ferrule.ir.opcode import FAULTS, READS, Op
from ferrule.ir.types import I64
from ferrule.ir.values import Block, Value, signed

MOVED: Final = -1
# An address plus a small constant, used only to reach memory: each user takes it as its own.
DISPLACEMENT: Final = -2

DEEPEST: Final = 24  # selection recurses over trees
LARGEST_DISPLACEMENT: Final = 1 << 28

_COPIES = (raw.BASE, raw.FORGE)
_ADDRESS_OPERANDS: dict[Op, tuple[int, ...]] = {
    **dict.fromkeys((raw.READ, raw.WRITE, raw.READ_LOWER, raw.WRITE_LOWER), (0,)),
    raw.CHECK: (1,),
    raw.COPY_LOWERS: (0, 1),
}
# These have no place: they are made again wherever they are wanted.
_FLOATING = frozenset((ops.CONST, ops.SYMBOL, raw.FRAME, raw.THREAD))


def move_trees(function: Function, enabled: bool = True) -> None:
    as_address = _count_uses(function)
    for block in function.blocks:
        _move_within(block, as_address, DEEPEST if enabled else 0)
    for param in function.blocks[0].params:
        param.id = 0


def _count_uses(function: Function) -> dict[Value, int]:
    """Leave each value's number of uses in its `id`, and return those that were as an address."""
    as_address: dict[Value, int] = {}
    for block in function.blocks:
        kept = []
        for inst in block.insts:
            op, args = inst.op, inst.args
            inst.id = 0
            for index, arg in enumerate(args):
                if arg.forward is not None:
                    arg = args[index] = arg.forward
                if op not in _COPIES and arg.op not in _FLOATING:
                    arg.id += 1
            if op in _COPIES:
                inst.forward = args[0]
            elif op not in _FLOATING:
                kept.append(inst)
                for index in _ADDRESS_OPERANDS.get(op, ()):
                    as_address[args[index]] = as_address.get(args[index], 0) + 1
        block.insts = kept
    return as_address


def _move_within(block: Block, as_address: dict[Value, int], deepest: int) -> None:
    # Each tree that may still move: its depth, and how many writes preceded its oldest read.
    movable: dict[Value, tuple[int, int | None]] = {}
    writes = 0
    for inst in block.insts:
        uses, inst.id = inst.id, 0
        for result in inst.results:
            result.id = 0
        if inst.op is ops.ADD and is_displaced(inst):
            is_fixed = inst.args[0].op in _FLOATING
            if is_fixed or (uses > 1 and as_address.get(inst) == uses):
                inst.id = DISPLACEMENT
                continue
        depth, oldest_read = 0, None
        for arg in inst.args:
            if arg in movable:
                arg_depth, read = movable.pop(arg)
                if arg_depth < deepest and read in (None, writes):
                    arg.id = MOVED
                    depth = max(depth, arg_depth + 1)
                    if read is not None:
                        oldest_read = read
        effects = inst.op.effects
        if not effects:
            if uses == 1 and not inst.results and inst.op is not raw.X87:
                movable[inst] = depth, oldest_read
        elif effects == READS and inst.aux.is_plain:
            if uses == 1:
                movable[inst] = depth, writes
        elif effects != FAULTS or inst.op is raw.POLL:
            writes += 1
    block.insts = _with_steps_last([inst for inst in block.insts if inst.id == 0])


def is_displaced(add: Value) -> bool:
    constant = add.args[1]
    return (
        constant.op is ops.CONST
        and add.type is I64
        and abs(signed(constant)) < LARGEST_DISPLACEMENT
    )


def _with_steps_last(roots: list[Value]) -> list[Value]:
    """Delay each `p + 1` until its first use, so that after `*p++` one register can hold both."""
    ordered = []
    delayed: dict[Value, None] = {}
    for root in roots:
        if delayed:
            pending = list(root.args)
            for arg in pending:
                if arg.id < 0:
                    pending += arg.args
                elif arg in delayed:
                    del delayed[arg]
                    ordered.append(arg)
        if root.op is ops.ADD and root.args[1].op is ops.CONST and root.args[0].id == 0:
            delayed[root] = None
        else:
            ordered.append(root)
    ordered[-1:-1] = delayed
    return ordered
