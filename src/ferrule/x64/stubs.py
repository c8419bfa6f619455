"""The few routines that no IR can express, because they choose their own stack or registers."""

from __future__ import annotations

from ferrule import abi
from ferrule.ir import entries
from ferrule.x64 import checks, stack_stubs
from ferrule.x64.assembler import Assembler, Label
from ferrule.x64.code import MachineCode
from ferrule.x64.emitter import COLD_CALL_THUNK, Emitter
from ferrule.x64.encoding import RIP, Memory
from ferrule.x64.machine import MachineFunction
from ferrule.x64.registers import (
    CALLEE_SAVED,
    CALLER_SAVED,
    FLOATS,
    FOREIGN_ARGUMENTS,
    R8,
    R9,
    RAX,
    RBP,
    RCX,
    RDI,
    RDX,
    RSI,
    RSP,
    THREAD,
)

_HOST_STACK = Memory(THREAD, abi.THREAD_HOST_STACK)
_HOST_SAVED = (*CALLEE_SAVED, THREAD)


def stubs() -> list[MachineCode]:
    made = (_enter, _leave, _save_context, _resume_context, _cold_call, _recheck, _start)
    for_mu = (stack_stubs.swap_stack, stack_stubs.start_frame, stack_stubs.stack_bottom)
    return [assemble().finish() for assemble in (*made, *for_mu)]


def checked_jump(name: str, target: str, shape: str) -> MachineCode:
    """Stands in for `target` where its callers declare it with another shape, or it is missing."""
    e = Emitter(MachineFunction(name, None))

    def signature() -> None:
        e.put("MOV_R32_IMM32", RAX, 0)
        e.relocate_last_word("signature", shape)

    e.put_relative("MOV_R64_RM64", (RAX, Memory(RIP)), ("slot", target), 0)
    e.cold_call(entries.RESOLVE_CALL.name, (RAX, RAX, signature), RAX)
    e.put("JMP_RM64", RAX)
    return e.finish()


def _enter() -> Assembler:
    """enter(thread, stack_top, function, argument): from the host, run function(argument).

    A stack_top of 0 stays on this stack. Its call has no site, so a walk of frames ends here.
    """
    a = Assembler(abi.RUNTIME_PREFIX + "enter")
    for register in _HOST_SAVED:
        a.push(register)
    a.put("MOV_R64_RM64", THREAD, RDI)
    a.put("PUSH_RM64", _HOST_STACK)
    a.put("MOV_RM64_R64", _HOST_STACK, RSP)
    a.put("TEST_RM64_R64", RSI, RSI)
    a.put("CMOVNE_R64_RM64", RSP, RSI)
    a.put("MOV_R64_RM64", RDI, RCX)
    a.put("CALL_RM64", RDX)
    _return_to_host(a)
    return a


def _leave() -> Assembler:
    """leave(result): return from the latest `enter` at once."""
    a = Assembler(abi.RUNTIME_PREFIX + "leave")
    a.put("MOV_R64_RM64", RAX, RDI)
    _return_to_host(a)
    return a


def _return_to_host(a: Assembler) -> None:
    a.put("MOV_R64_RM64", RSP, _HOST_STACK)
    a.put("POP_RM64", _HOST_STACK)
    for register in reversed(_HOST_SAVED):
        a.put("POP_R64", register)
    a.put("RETNQ")


def _save_context() -> Assembler:
    """save_context(buffer): store rbx, rbp, r12, r13, r14, rsp and rip as on return, and give 0."""
    a = Assembler(entries.SAVE_CONTEXT.name)
    a.put("LEA_R64_M", RCX, Memory(RSP, 8))
    a.put("MOV_R64_RM64", RDX, Memory(RSP))
    for index, register in enumerate((*CALLEE_SAVED, RCX, RDX)):
        a.put("MOV_RM64_R64", Memory(RDI, 8 * index), register)
    a.load_immediate(RAX, 0)
    a.put("RETNQ")
    return a


def _resume_context() -> Assembler:
    """resume_context(buffer, value): return from that `save_context` again, with `value`."""
    a = Assembler(abi.RUNTIME_PREFIX + "resume_context")
    for index, register in enumerate((*CALLEE_SAVED, RCX, RDX)):
        a.put("MOV_R64_RM64", register, Memory(RDI, 8 * index))
    a.put("MOV_R64_RM64", RAX, RSI)
    a.put("MOV_R64_RM64", RSP, RCX)
    a.put("JMP_RM64", RDX)
    return a


def _cold_call() -> Assembler:
    """The other half of `Emitter.cold_call`. What it saves is on the stack, and so a root."""
    a = Assembler(COLD_CALL_THUNK)
    integers = [register for register in CALLER_SAVED if register != RAX]
    for register in integers:
        a.push(register)
    size = 16 * len(FLOATS) + 8
    a.grow(size)
    for index, register in enumerate(FLOATS):
        a.put("MOVUPS_XMMM128_XMM", Memory(RSP, 16 * index), register)
    for index, register in enumerate(FOREIGN_ARGUMENTS, 1):
        a.put("MOV_R64_RM64", register, Memory(RSP, a.depth + 8 * index))
    a.put("CALL_RM64", RAX)
    a.site()
    for index, register in enumerate(FLOATS):
        a.put("MOVUPS_XMM_XMMM128", register, Memory(RSP, 16 * index))
    a.grow(-size)
    for register in reversed(integers):
        a.pop(register)
    a.put("RETNQ")
    return a


def _recheck() -> Assembler:
    a, fail = Assembler(checks.RECHECK), Label()
    borrowed = (RDI, RSI, RDX, RCX)  # as `fault_access` wants them
    for register in borrowed:
        a.push(register)
    packed, offset, address, lower = (Memory(RSP, a.depth + 8 * n) for n in range(1, 5))
    a.put("MOV_R64_RM64", RDI, lower)
    a.put("MOV_R64_RM64", RSI, address)
    a.put("ADD_R64_RM64", RSI, offset)
    a.put("MOV_R64_RM64", RCX, packed)
    a.put("MOV_R64_RM64", RDX, RCX)
    a.arithmetic("AND", RCX, 1)
    a.put("SHR_RM64_IMM8", RDX, 1)
    a.put("TEST_RM64_R64", RDI, RDI)
    a.jump("E", fail)
    a.put("CMP_R64_RM64", RSI, RDI)
    a.jump("L", fail)
    a.put("MOV_R64_RM64", RDI, Memory(RDI, abi.READ_UPPER, RCX, abi.WRITE_UPPER - abi.READ_UPPER))
    a.put("SUB_R64_RM64", RDI, RDX)
    a.put("CMP_R64_RM64", RSI, RDI)
    a.jump("G", fail)
    for register in reversed(borrowed):
        a.pop(register)
    a.put("RETNQ_IMM16", 16)
    a.place(fail)
    a.set_depth(8 * len(borrowed))
    a.put("MOV_R64_RM64", RDI, lower)
    a.grow(-a.depth)
    a.transfer("JMP", entries.FAULT_ACCESS.name)
    return a


def _start() -> Assembler:
    """An executable's entry: __libc_start_main(start, argc, argv, 0, 0, rtld_fini, stack_end)."""
    a = Assembler("_start")
    a.load_immediate(RBP, 0)
    a.put("MOV_R64_RM64", R9, RDX)
    a.put("POP_R64", RSI)
    a.put("MOV_R64_RM64", RDX, RSP)
    a.arithmetic("AND", RSP, -16)
    a.put("PUSH_R64", RAX)
    a.put("PUSH_R64", RSP)
    a.load_immediate(R8, 0)
    a.load_immediate(RCX, 0)
    a.put_relative("LEA_R64_M", (RDI, Memory(RIP)), ("call", abi.RUNTIME_PREFIX + "start"), 0)
    a.put_relative("CALL_RM64", (Memory(RIP),), ("got", "__libc_start_main"), 0)
    a.put("HLT")
    return a
