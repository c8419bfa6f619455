"""The privileged rows of the opcode table. Only system Python and the compiler may emit them.

*Machine form*, which the back end takes, is these and the plain rows of `ops`:

- Types: int<1>, int<8>, int<16>, int<32>, int<64>, float, double, CAP, and CHUNK for moves.
- Integer arithmetic, comparison and conversion at each width, but int<1> has only AND, OR, XOR,
  EQ, NE and conversions; overflow flags, CLZ, CTZ and POPCOUNT need 32 or 64 bits, BSWAP 16 or
  more, and SMULH and UMULH 64.
- FADD, FSUB, FMUL, FDIV, FNEG, FABS, FSQRT, the four roundings, every comparison but FFALSE and
  FTRUE, FPTRUNC, FPEXT, BITCAST, and FPTOSI and SITOFP with 32 or 64 bits.
- SELECT, FENCE, BRANCH, BRANCH2, SWITCH, RET and FAULT.

`lower` leaves that plus pointers and their instructions, which `safety` then takes apart.
Addresses are int<64>. A SYMBOL of type int<64> is its address, and of type CAP its capability.
"""

from typing import Final

from ferrule.ir.opcode import ANYTHING, ENDS, FAULTS, FREES, FRESH, READS, WRITES, Op


def _raw(name: str, shape: str, effects: int = 0, can_exit: bool = False) -> Op:
    return Op(name, shape, effects, can_exit=can_exit, privileged=True)


# Taking a pointer apart, and making one.
LOWER: Final = _raw("LOWER", "T:pointer | T -> cap")
POINTER: Final = _raw("POINTER", "cap i64 -> ptr")
BASE: Final = _raw("BASE", "cap -> i64")
FORGE: Final = _raw("FORGE", "i64 -> cap")

# Memory, with no check of its own. `aux` is an Access: unless that is trusted, the validator wants
# a CHECK as evidence. A READ has no FAULTS effect, but must stay below whatever made it valid.
READ: Final = _raw("READ", "T:value | i64 -> T", READS)
WRITE: Final = _raw("WRITE", "T:value | i64 T ->", WRITES)
SWAP_IF: Final = _raw("SWAP_IF", "T:int | i64 T T -> T i1", READS | WRITES | FREES)
UPDATE: Final = _raw("UPDATE", "T:int | i64 T -> T", READS | WRITES | FREES)  # XCHG or ADD only
# The shadow slot of the pointer stored at an address. Shadow never overlaps program data.
READ_LOWER: Final = _raw("READ_LOWER", "i64 -> cap", READS)
WRITE_LOWER: Final = _raw("WRITE_LOWER", "i64 cap ->", WRITES)
# destination, source; a size. Brings along the capabilities of any pointers among those bytes.
COPY_LOWERS: Final = _raw("COPY_LOWERS", "i64 i64 ->", READS | WRITES)

# lower, address; a Check. Faults unless the capability allows the access.
CHECK: Final = _raw("CHECK", "cap i64 ->", FAULTS)
# lower, offset; a Check of lower + offset, where the object's size is known.
CHECK_OFFSET: Final = _raw("CHECK_OFFSET", "cap i64 ->", FAULTS)
# lower, and perhaps a base; a Room, which it fills in.
MEASURE: Final = _raw("MEASURE", "room", FAULTS)
FORGET: Final = _raw("FORGET", "room", FAULTS)  # ; Rooms to empty, as a POLL's are if it stops
# The operands of a MEASURE, then an index; its Room, and the Check of base + (index << shift).
CHECK_INDEX: Final = _raw("CHECK_INDEX", "room", FAULTS)
# lower, address, size; whether it writes. For a size known only at run time; 0 always passes.
CHECK_RANGE: Final = _raw("CHECK_RANGE", "cap i64 i64 ->", FAULTS)
# lower, address; a signature's shape. Gives code that is safe to call with that signature.
CHECK_CALL: Final = _raw("CHECK_CALL", "cap i64 -> i64", FAULTS | FRESH)
FAULT_IF: Final = _raw("FAULT_IF", "i1 ->", FAULTS)  # ; one of abi.FAULT_KINDS

# ; a Local. The capability of that much of the frame, with room for a header, and uninitialised.
FRAME: Final = _raw("FRAME", "-> cap", FRESH)
OPEN: Final = _raw("OPEN", "cap ->", WRITES)  # writes a FRAME's header; zeroes it and its shadow
THREAD: Final = _raw("THREAD", "-> i64")
# Where the running function's return address is stored.
RETURN_SLOT: Final = _raw("RETURN_SLOT", "-> i64", FRESH)
PREFETCH: Final = _raw("PREFETCH", "i64 ->", FAULTS)  # a hint, kept though it cannot fault
POLL: Final = _raw("POLL", "->", FAULTS)  # a safepoint
KEEP: Final = _raw("KEEP", "T:value | T ->", FAULTS)  # holds a value where the collector sees it

# callee's address, arguments, then any keep-alives; a Call, whose convention says how.
ENTER: Final = _raw("ENTER", "call", ANYTHING, can_exit=True)
TAIL_ENTER: Final = _raw("TAIL_ENTER", "call", ANYTHING | ENDS)

# Arithmetic on 128 bits, each as its low and its high half.
_WIDE = "i64 i64 i64 i64 -> i64 i64"
WIDE_ADD: Final = _raw("WIDE_ADD", _WIDE)
WIDE_SUB: Final = _raw("WIDE_SUB", _WIDE)
WIDE_MUL: Final = _raw("WIDE_MUL", "i64 i64 -> i64 i64")  # unsigned

# One x87 operation, named by `aux`, with each long double as its low 64 and its high 16 bits in
# two int<64>. x64/select/x87.py lists them.
X87: Final = _raw("X87", "x87")

# A block parameter once SSA is left. `aux` is the pair's number.
PREPHI: Final = _raw("PREPHI", "T:value | T ->", FAULTS)
PHI: Final = _raw("PHI", "T:value | -> T", FRESH)
