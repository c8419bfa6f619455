"""The opcode table: everything a user's program may contain. docs/ir.md gives the meanings.

Comments give the layout of irregular forms as `args; aux`.
"""

from typing import Final

from ferrule.ir.opcode import ANYTHING, ENDS, FAULTS, FREES, FRESH, READS, WRITES, Op

# Values that are not instructions, and stand in no block.
CONST: Final = Op("CONST", "value")  # ; unsigned bits (0 for NULL), or a tuple of constants
SYMBOL: Final = Op("SYMBOL", "value")  # ; the Symbol whose address or reference this is
PARAM: Final = Op("PARAM", "value")  # one of a block's `params`
RESULT: Final = Op("RESULT", "value")  # one of an instruction's `results`

# Integer arithmetic wraps, shift counts are masked, and MIN / -1 is MIN.
_INT_BINARY = "T:ints | T T -> T"
ADD: Final = Op("ADD", _INT_BINARY, commutes=True)
SUB: Final = Op("SUB", _INT_BINARY)
MUL: Final = Op("MUL", _INT_BINARY, commutes=True)
SDIV: Final = Op("SDIV", _INT_BINARY, FAULTS, can_exit=True)
SREM: Final = Op("SREM", _INT_BINARY, FAULTS, can_exit=True)
UDIV: Final = Op("UDIV", _INT_BINARY, FAULTS, can_exit=True)
UREM: Final = Op("UREM", _INT_BINARY, FAULTS, can_exit=True)
SHL: Final = Op("SHL", _INT_BINARY)
LSHR: Final = Op("LSHR", _INT_BINARY)
ASHR: Final = Op("ASHR", _INT_BINARY)
AND: Final = Op("AND", _INT_BINARY, commutes=True)
OR: Final = Op("OR", _INT_BINARY, commutes=True)
XOR: Final = Op("XOR", _INT_BINARY, commutes=True)
ROTL: Final = Op("ROTL", _INT_BINARY)
SMULH: Final = Op("SMULH", "T:int | T T -> T", commutes=True)  # the product's high half
UMULH: Final = Op("UMULH", "T:int | T T -> T", commutes=True)
CLZ: Final = Op("CLZ", "T:ints | T -> T")  # the width, for 0
CTZ: Final = Op("CTZ", "T:ints | T -> T")
POPCOUNT: Final = Op("POPCOUNT", "T:ints | T -> T")
BSWAP: Final = Op("BSWAP", "T:ints | T -> T")

# The wrapped result, and whether it overflowed.
_OVERFLOWING = "T:int | T T -> T i1"
SADDO: Final = Op("SADDO", _OVERFLOWING, commutes=True)
UADDO: Final = Op("UADDO", _OVERFLOWING, commutes=True)
SSUBO: Final = Op("SSUBO", _OVERFLOWING)
USUBO: Final = Op("USUBO", _OVERFLOWING)
SMULO: Final = Op("SMULO", _OVERFLOWING, commutes=True)
UMULO: Final = Op("UMULO", _OVERFLOWING, commutes=True)

_FLOAT_BINARY = "T:floats | T T -> T"
_FLOAT_UNARY = "T:floats | T -> T"
FADD: Final = Op("FADD", _FLOAT_BINARY, commutes=True)
FSUB: Final = Op("FSUB", _FLOAT_BINARY)
FMUL: Final = Op("FMUL", _FLOAT_BINARY, commutes=True)
FDIV: Final = Op("FDIV", _FLOAT_BINARY)
FREM: Final = Op("FREM", _FLOAT_BINARY)
FNEG: Final = Op("FNEG", _FLOAT_UNARY)
FABS: Final = Op("FABS", _FLOAT_UNARY)
FSQRT: Final = Op("FSQRT", _FLOAT_UNARY)
FFLOOR: Final = Op("FFLOOR", _FLOAT_UNARY)
FCEIL: Final = Op("FCEIL", _FLOAT_UNARY)
FTRUNC: Final = Op("FTRUNC", _FLOAT_UNARY)
FRINT: Final = Op("FRINT", _FLOAT_UNARY)  # to nearest, ties to even
FSIN: Final = Op("FSIN", _FLOAT_UNARY)
FCOS: Final = Op("FCOS", _FLOAT_UNARY)
FTAN: Final = Op("FTAN", _FLOAT_UNARY)
FEXP: Final = Op("FEXP", _FLOAT_UNARY)
FLOG: Final = Op("FLOG", _FLOAT_UNARY)
FPOW: Final = Op("FPOW", _FLOAT_BINARY)
FATAN2: Final = Op("FATAN2", _FLOAT_BINARY)

# Pointers compare by address alone.
EQ: Final = Op("EQ", "T:equatable | T T -> bool(T)", commutes=True)
NE: Final = Op("NE", "T:equatable | T T -> bool(T)", commutes=True)
_SIGNED = "T:ints | T T -> bool(T)"
SGE: Final = Op("SGE", _SIGNED)
SGT: Final = Op("SGT", _SIGNED)
SLE: Final = Op("SLE", _SIGNED)
SLT: Final = Op("SLT", _SIGNED)
_UNSIGNED = "T:ordered | T T -> bool(T)"
UGE: Final = Op("UGE", _UNSIGNED)
UGT: Final = Op("UGT", _UNSIGNED)
ULE: Final = Op("ULE", _UNSIGNED)
ULT: Final = Op("ULT", _UNSIGNED)
_FLOAT_COMPARE = "T:floats | T T -> bool(T)"
FFALSE: Final = Op("FFALSE", _FLOAT_COMPARE)
FTRUE: Final = Op("FTRUE", _FLOAT_COMPARE)
FUNO: Final = Op("FUNO", _FLOAT_COMPARE)
FUEQ: Final = Op("FUEQ", _FLOAT_COMPARE)
FUNE: Final = Op("FUNE", _FLOAT_COMPARE)
FUGT: Final = Op("FUGT", _FLOAT_COMPARE)
FUGE: Final = Op("FUGE", _FLOAT_COMPARE)
FULT: Final = Op("FULT", _FLOAT_COMPARE)
FULE: Final = Op("FULE", _FLOAT_COMPARE)
FORD: Final = Op("FORD", _FLOAT_COMPARE)
FOEQ: Final = Op("FOEQ", _FLOAT_COMPARE)
FONE: Final = Op("FONE", _FLOAT_COMPARE)
FOGT: Final = Op("FOGT", _FLOAT_COMPARE)
FOGE: Final = Op("FOGE", _FLOAT_COMPARE)
FOLT: Final = Op("FOLT", _FLOAT_COMPARE)
FOLE: Final = Op("FOLE", _FLOAT_COMPARE)

# Each comparison with the one that is true exactly when it is false.
NEGATED: Final = {
    one: other
    for pair in (
        *((EQ, NE), (SLT, SGE), (SGT, SLE), (ULT, UGE), (UGT, ULE), (FFALSE, FTRUE), (FORD, FUNO)),
        *((FOEQ, FUNE), (FONE, FUEQ), (FOLT, FUGE), (FOLE, FUGT), (FOGT, FULE), (FOGE, FULT)),
    )
    for one, other in (pair, pair[::-1])
}
# Each comparison with the one that means the same once its operands trade places.
SWAPPED: Final = {op: op for op in NEGATED} | {
    one: other
    for pair in (
        *((SLT, SGT), (SLE, SGE), (ULT, UGT), (ULE, UGE)),
        *((FOLT, FOGT), (FOLE, FOGE), (FULT, FUGT), (FULE, FUGE)),
    )
    for one, other in (pair, pair[::-1])
}

TRUNC: Final = Op("TRUNC", "T:ints U:ints | T -> U")
ZEXT: Final = Op("ZEXT", "T:ints U:ints | T -> U")
SEXT: Final = Op("SEXT", "T:ints U:ints | T -> U")
FPTRUNC: Final = Op("FPTRUNC", "T:floats U:floats | T -> U")
FPEXT: Final = Op("FPEXT", "T:floats U:floats | T -> U")
FPTOUI: Final = Op("FPTOUI", "T:floats U:ints | T -> U")  # saturates; NaN gives 0
FPTOSI: Final = Op("FPTOSI", "T:floats U:ints | T -> U")
UITOFP: Final = Op("UITOFP", "T:ints U:floats | T -> U")
SITOFP: Final = Op("SITOFP", "T:ints U:floats | T -> U")
BITCAST: Final = Op("BITCAST", "T:numbers U:numbers | T -> U")
REFCAST: Final = Op("REFCAST", "T:reference U:reference | T -> U", FAULTS)
# To an integer it exposes the pointer's object; from one, it reaches only an exposed object.
PTRCAST: Final = Op("PTRCAST", "T:castable U:castable | T -> U", READS | WRITES)

SELECT: Final = Op("SELECT", "C:bools T:value | C T T -> T")

# Aggregates as values.
EXTRACTVALUE: Final = Op("EXTRACTVALUE", "extractvalue")  # aggregate; index
INSERTVALUE: Final = Op("INSERTVALUE", "insertvalue")  # aggregate, member; index
EXTRACTELEMENT: Final = Op("EXTRACTELEMENT", "T:sequence I:int | T I -> element(T)", FAULTS)
INSERTELEMENT: Final = Op("INSERTELEMENT", "T:sequence I:int | T I element(T) -> T", FAULTS)
SHUFFLEVECTOR: Final = Op("SHUFFLEVECTOR", "T:vector M:vector | T T M -> shuffled(T,M)", FAULTS)

# Managed allocation. `aux` is the allocated type.
NEW: Final = Op("NEW", "T:fixed | -> ref(T)", FRESH, can_exit=True)
NEWHYBRID: Final = Op("NEWHYBRID", "T:hybrid I:int | I -> ref(T)", FRESH | FAULTS, can_exit=True)
ALLOCA: Final = Op("ALLOCA", "T:fixed | -> iref(T)", FRESH, can_exit=True)
ALLOCAHYBRID: Final = Op(
    "ALLOCAHYBRID", "T:hybrid I:int | I -> iref(T)", FRESH | FAULTS, can_exit=True
)

# Addressing. All but the first take an iref or, with PTR in the text, a uptr.
GETIREF: Final = Op("GETIREF", "T:any | ref(T) -> iref(T)")
GETFIELDIREF: Final = Op("GETFIELDIREF", "field")  # base; index
GETELEMIREF: Final = Op("GETELEMIREF", "element")  # base, index
SHIFTIREF: Final = Op("SHIFTIREF", "shift")  # base, distance
GETVARPARTIREF: Final = Op("GETVARPARTIREF", "varpart")  # base
GETLENGTH: Final = Op("GETLENGTH", "T:hybrid | ref(T) -> i64", FAULTS)

# Access through an iref or a uptr. `aux` is an Access.
LOAD: Final = Op("LOAD", "load", READS | FAULTS, can_exit=True)  # location
STORE: Final = Op("STORE", "store", WRITES | FAULTS, can_exit=True)  # location, value
# location, expected, desired; its `results` are the old value and whether it was replaced
CMPXCHG: Final = Op("CMPXCHG", "cmpxchg", ANYTHING, can_exit=True)
ATOMICRMW: Final = Op("ATOMICRMW", "atomicrmw", ANYTHING, can_exit=True)  # location, operand
FENCE: Final = Op("FENCE", "fence", READS | WRITES | FREES)
# destination, source, count. The ranges may overlap.
COPYELEMS: Final = Op("COPYELEMS", "T:fixed | iref(T) iref(T) i64 ->", READS | WRITES | FAULTS)

# C's memory.
PTRADD: Final = Op("PTRADD", "T:pointer | T i64 -> T")  # in bytes
ADDRESS: Final = Op("ADDRESS", "T:pointer | T -> i64")  # exposes nothing
WITHADDRESS: Final = Op("WITHADDRESS", "T:pointer | T i64 -> T")  # keeps the capability
# destination, source, size; the alignment that stored pointers have within the range, 1 or 8
MEMCOPY: Final = Op("MEMCOPY", "memcopy", READS | WRITES | FAULTS)
MEMFILL: Final = Op("MEMFILL", "ptr i8 i64 ->", WRITES | FAULTS)
# ; a Local. Zeroed, and alive until its function returns. Run again, it may reuse its storage.
LOCAL: Final = Op("LOCAL", "local", FRESH)
# size; a Local whose own size is unused. A new object each time, as alloca() gives.
DYNLOCAL: Final = Op("DYNLOCAL", "local", FRESH | READS | WRITES | FAULTS)
MARKLOCALS: Final = Op("MARKLOCALS", "-> i64", FRESH | READS)
ENDLOCALS: Final = Op("ENDLOCALS", "i64 ->", WRITES | FREES)  # ends the DYNLOCALs since the mark
SETJMP: Final = Op("SETJMP", "ptr i32 -> i32", ANYTHING)  # the buffer; whether to save signals

# Control. The destinations are the instruction's `exits`.
BRANCH: Final = Op("BRANCH", "branch", ENDS)
BRANCH2: Final = Op("BRANCH2", "branch2", ENDS)  # condition. Exits: if true, if false
SWITCH: Final = Op("SWITCH", "switch", ENDS)  # value; unsigned cases. Exits: default, each case
GUARD: Final = Op("GUARD", "guard", FAULTS)  # condition. Takes its side exit when that is false
RET: Final = Op("RET", "ret", ENDS)
THROW: Final = Op("THROW", "throw", ENDS)  # exception
FAULT: Final = Op("FAULT", "fault", ENDS)  # ; one of abi.FAULT_KINDS
# The exception that this frame caught last. A block's exception parameter is this, standing first.
EXCEPTION: Final = Op("EXCEPTION", "-> ref", FRESH | READS)
# callee, arguments, then any keep-alives; a Call. Its values are its `results`.
CALL: Final = Op("CALL", "call", ANYTHING, can_exit=True)  # through a funcref
CCALL: Final = Op("CCALL", "call", ANYTHING, can_exit=True)  # through a pointer
TAILCALL: Final = Op("TAILCALL", "call", ANYTHING | ENDS)  # through either

# The formal form's only way to name a constant or a symbol. Each is its one operand, unchanged.
GETCONST: Final = Op("GETCONST", "alias")
GETGLOBALCELLIREF: Final = Op("GETGLOBALCELLIREF", "alias")
GETFUNCREF: Final = Op("GETFUNCREF", "alias")
GETEXPFUNC: Final = Op("GETEXPFUNC", "alias")

# Leaving for the client. The values that the handler passes back are the `results`.
# keep-alives; None, or a watchpoint's number: it then has no results, and traps only if enabled
TRAP: Final = Op("TRAP", "trap", ANYTHING, can_exit=True)
# keep-alives; its number. Exits: after the trap, if disabled, and perhaps if the handler throws
WATCHPOINT: Final = Op("WATCHPOINT", "watchpoint", ANYTHING | ENDS)
# ; its number. Exits: if disabled, if enabled
WPBRANCH: Final = Op("WPBRANCH", "wpbranch", READS | ENDS)

# Binding a thread to a stack. `aux` is a common.Handover, which describes the `handed` operands.
# stack, thread-local reference, handed. The instruction is the threadref.
NEWTHREAD: Final = Op("NEWTHREAD", "newthread", ANYTHING, can_exit=True)
# stack, handed, keep-alives. The values that resume this stack are the `results`.
SWAPSTACK: Final = Op("SWAPSTACK", "swapstack", ANYTHING, can_exit=True)
LEAVESTACK: Final = Op("LEAVESTACK", "swapstack", ANYTHING | ENDS)  # SWAPSTACK with KILL_OLD
