"""Merges a block's checks of constant offsets from one pointer into the first of them.

Nothing between them can leave the block, free, or be seen from outside, so if the first access runs
the others are sure to be tried. An object is one range, so the merged check passes exactly when
they all would. A program that is about to fault may so be stopped a few accesses early; the report
still names the access that was wrong.
"""

from __future__ import annotations

from ferrule.ir import raw
from ferrule.ir.checks import Check, Part
from ferrule.ir.module import Function
from ferrule.ir.values import Value
from ferrule.safety.addresses import peel

_ACCESSES = (raw.READ, raw.WRITE, raw.READ_LOWER, raw.WRITE_LOWER)
_SILENT = (raw.COPY_LOWERS, raw.OPEN, raw.FRAME)


def merge_checks(function: Function) -> None:
    for block in function.blocks:
        groups: list[tuple[Value, dict[tuple[int, int, bool], Part]]] = []
        joinable: dict[tuple[Value, Value], tuple[int, dict[tuple[int, int, bool], Part]]] = {}
        kept = []
        for inst in block.insts:
            op = inst.op
            if op is raw.CHECK:
                root, offset = peel(inst.args[1])
                origin, parts = joinable.setdefault((inst.args[0], root), (offset, {}))
                is_first = not parts
                start, end, writes = access = inst.aux.shifted(offset - origin)[:3]
                parts.setdefault(access, Part(start, end, writes, inst.loc))
                if not is_first:
                    continue
                groups.append((inst, parts))
            elif op.effects and op not in _SILENT and not (op in _ACCESSES and inst.aux.is_plain):
                joinable = {}
            kept.append(inst)
        block.insts = kept
        for first, parts in groups:
            if len(parts) > 1:
                starts, ends, kinds = zip(*parts, strict=True)
                first.aux = Check(min(starts), max(ends), any(kinds), parts=tuple(parts.values()))
