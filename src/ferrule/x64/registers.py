"""Register numbers and the calling conventions."""

from typing import Final

RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15 = range(16)
XMM0: Final = 16
NO_REGISTER: Final = -1
# Numbers from here up are virtual registers before allocation, and spill slots after it.
VIRTUAL: Final = 32

THREAD: Final = R15
SCRATCH: Final = XMM0 + 15  # never allocated: breaks cycles, and moves one slot to another

CALLEE_SAVED: Final = (RBX, RBP, R12, R13, R14)
# In the order the allocator tries them: those least often wanted for an argument come first.
CALLER_SAVED: Final = (RAX, RCX, RDX, R8, R9, R10, R11, RSI, RDI)
FLOATS: Final = tuple(range(XMM0, SCRATCH))

ARGUMENTS: Final = (RDI, RSI, RDX, RCX, R8, R9, R10, R11)
FOREIGN_ARGUMENTS: Final = ARGUMENTS[:6]
RESULTS: Final = (RAX, RDX, RCX, RSI)
FLOAT_ARGUMENTS: Final = FLOATS[:8]

NAMES: Final = (
    *("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi"),
    *(f"r{number}" for number in range(8, 16)),
    *(f"xmm{number}" for number in range(16)),
)
