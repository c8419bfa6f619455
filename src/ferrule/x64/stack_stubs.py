"""The routines that move a thread between Mu's stacks. runtime/mu/stacks.py has the rest.

A parked stack holds, from its saved rsp up, the callee-saved registers as `swap_stack` pushed them
and then a return address.
"""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.lower import layout, services
from ferrule.x64.assembler import Assembler, Label
from ferrule.x64.encoding import Memory
from ferrule.x64.registers import (
    ARGUMENTS,
    CALLEE_SAVED,
    FLOAT_ARGUMENTS,
    R8,
    R9,
    R10,
    R11,
    RAX,
    RCX,
    RDI,
    RDX,
    RESULTS,
    RSI,
    RSP,
    THREAD,
)

REBIND: Final = abi.RUNTIME_PREFIX + "rebind"
START_FRAME: Final = abi.RUNTIME_PREFIX + "start_frame"
STACK_BOTTOM: Final = abi.RUNTIME_PREFIX + "stack_bottom"
START_FRAME_ENTRY: Final = 1
START_FRAME_WORDS: Final = 3


def swap_stack() -> Assembler:
    """swap_stack(stack, passed, expects): park here, and return on the other stack.

    `rebind` takes those and rsp. It gives the new rsp, a word to clear once the old stack is no
    longer in use, and `passed` again.
    """
    a, throws = Assembler(services.SWAP_STACK.name), Label()
    a.saved = CALLEE_SAVED
    for register in CALLEE_SAVED:
        a.push(register)
    a.put("MOV_R64_RM64", RCX, RSP)
    a.transfer("CALL", REBIND)
    a.site()
    a.put("MOV_R64_RM64", RSP, RAX)
    a.put("MOV_RM64_IMM32", Memory(RDX), 0)
    for register in reversed(CALLEE_SAVED):
        a.pop(register)
    a.arithmetic("CMP", RCX, services.THROWS)
    a.jump("E", throws)
    for index, register in enumerate((*RESULTS, *FLOAT_ARGUMENTS)):
        load = "MOV_R64_RM64" if register in RESULTS else "MOVSD_XMM_XMMM64"
        a.put(load, register, Memory(THREAD, layout.MAILBOX + 8 * index))
    # The processor predicts that a RET goes back to this call's own caller, and it never does.
    a.put("POP_R64", R11)
    a.put("JMP_RM64", R11)
    a.place(throws)
    a.put("MOV_R64_RM64", RDI, Memory(THREAD, abi.THREAD_EXCEPTION))
    a.transfer("JMP", services.THROW.name)
    return a


def start_frame() -> Assembler:
    """A frame that has not started. What is returned to its ENTRY becomes a function's arguments.

    Its words are the function and a `layout.Shuffle`: arguments have more registers than results,
    so some words leave the overflow area, by way of the mailbox, and the rest close up.
    """
    a, each, stays, test = Assembler(START_FRAME), Label(), Label(), Label()
    a.set_depth(8 * START_FRAME_WORDS)
    a.put("NOPD")
    a.site()
    a.put("MOV_R64_RM64", RDI, RAX)
    a.put("XCHG_RM64_R64", RSI, RDX)
    a.put("XCHG_RM64_R64", RDX, RCX)
    index, positions, kept, taken, word = RAX, R8, R9, R10, R11
    a.put("MOV_R64_RM64", positions, Memory(RSP, 16))
    for register in index, kept, taken:
        a.load_immediate(register, 0)
    a.jump("MP", test)
    a.place(each)
    a.put("MOV_R64_RM64", word, Memory(THREAD, abi.THREAD_OVERFLOW, index))
    a.arithmetic("ADD", index, 8)
    a.put("CMP_R16_RM16", index, positions)
    a.jump("NE", stays)
    a.put("SHR_RM64_IMM8", positions, 16)
    a.put("MOV_RM64_R64", Memory(THREAD, layout.MAILBOX, taken), word)
    a.arithmetic("ADD", taken, 8)
    a.jump("MP", test)
    a.place(stays)
    a.put("MOV_RM64_R64", Memory(THREAD, abi.THREAD_OVERFLOW, kept), word)
    a.arithmetic("ADD", kept, 8)
    a.place(test)
    a.put("CMP_R64_RM64", index, Memory(RSP, 8))
    a.jump("B", each)
    for number, register in enumerate(ARGUMENTS[len(RESULTS) :]):
        a.put("MOV_R64_RM64", register, Memory(THREAD, layout.MAILBOX + 8 * number))
    a.put("MOV_R64_RM64", RAX, Memory(RSP))
    a.grow(-8 * START_FRAME_WORDS)
    a.put("JMP_RM64", RAX)
    return a


def stack_bottom() -> Assembler:
    """Where a stack's first frame returns, which ends the thread. A walk of frames ends here."""
    a = Assembler(STACK_BOTTOM)
    a.transfer("CALL", services.THREAD_EXIT.name)
    return a
