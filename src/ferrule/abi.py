"""The numbers and names that generated code, the linker and the runtime agree on.

docs/architecture.md gives the reasons.
"""

from typing import Final

# A capability is the address of its object's first byte, `lower`: 16-aligned, below 2**47, or 0
# for none. Two header words precede it. An access to [p, p + size) is allowed when
# lower <= p and p + size <= upper. A header word that allows nothing may hold any value from
# HEADER_SIZE to `lower`, and the write upper either equals the read upper or allows nothing.
HEADER_SIZE: Final = 16
READ_UPPER: Final = -16
WRITE_UPPER: Final = -8

# A function's entry is its own `lower`. Its read upper is NO_ACCESS, and in place of a write
# upper it has its signature's number, which the linker gives out from FIRST_SIGNATURE to
# LAST_SIGNATURE. No other header may hold a number in that range there.
NO_ACCESS: Final = 16
FIRST_SIGNATURE: Final = 1 << 12
LAST_SIGNATURE: Final = (1 << 20) - 1

# The capability of a pointer stored at `p` is the word at (p & ~7) + SHADOW_OFFSET. The GS base
# holds the offset, so a shadow access costs no register. Its low bits keep an object and its
# shadow out of the same L1 sets.
SHADOW_OFFSET: Final = 0x1000_005A_3840

# An access with no capability below this address is reported as a null pointer.
NULL_LIMIT: Final = 1 << 32

# Offsets from the thread register, r15. The runtime owns the words from THREAD_PRIVATE up.
THREAD_STACK_LIMIT: Final = 0  # prologues and polls call `safepoint` when rsp is below it
THREAD_HOST_STACK: Final = 8  # the host's rsp at the latest `enter`
THREAD_EXCEPTION: Final = 16  # what the latest caught THROW threw
THREAD_LOCALS: Final = 24  # the mark that `end_locals` takes: it grows with each `new_local`
THREAD_PRIVATE: Final = 32
# Arguments and results that do not fit in registers pass through this area rather than the
# stack, so frames have one size and any call can be a tail call.
THREAD_OVERFLOW: Final = 1024
OVERFLOW_WORDS: Final = 4096
THREAD_SIZE: Final = THREAD_OVERFLOW + 8 * OVERFLOW_WORDS

# Generated code may use this much stack below the limit without looking; what the runtime and
# glibc need comes on top.
STACK_SLACK: Final = 4096

# A fault's number is its index here.
FAULT_KINDS: Final = (
    "out-of-bounds",
    "use-after-free",
    "use-after-return",
    "invalid-free",
    "read-only",
    "null-pointer",
    "no-capability",
    "bad-call",
    "bad-cast",
    "stack-overflow",
    "division-by-zero",
    "out-of-memory",
    "unreachable",
    "uncaught-exception",
    "unexpected-throw",
    "misaligned",
    "bad-argument",
)

# Symbols of the runtime start with this, and no front end lets a user's name do so.
RUNTIME_PREFIX: Final = "ferrule:"
