"""When it matters that a call has a frame of its own."""

from __future__ import annotations

from typing import Final

from ferrule.ir import common, ops, raw
from ferrule.ir.module import Module
from ferrule.ir.values import Value
from ferrule.opt.calls import is_mu
from ferrule.opt.copying import has_keep_alives

_INTROSPECTING: Final = frozenset((ops.TRAP, ops.WATCHPOINT, common.NEW_CURSOR))
_TIED_TO_FRAME: Final = _INTROSPECTING | {
    *(ops.DYNLOCAL, ops.MARKLOCALS, ops.ENDLOCALS, ops.SETJMP, ops.SWAPSTACK, ops.LEAVESTACK),
    *(common.GET_COOKIE, raw.RETURN_SLOT, raw.FRAME),
}


def needs_its_frame(inst: Value) -> bool:
    """Whether `inst` makes something that must end with its function, or lets that be inspected."""
    if inst.op is ops.LOCAL:
        return bool(inst.aux.escapes or not inst.aux.fits_frame)
    return has_keep_alives(inst) if inst.op.form == "call" else inst.op in _TIED_TO_FRAME


def frames_are_seen(module: Module) -> bool:
    """Whether a client may walk the stack, and expect a frame for each running Mu function."""
    return any(
        inst.op in _INTROSPECTING
        for function in module.functions
        if is_mu(function)
        for block in function.blocks
        for inst in block.insts
    )
