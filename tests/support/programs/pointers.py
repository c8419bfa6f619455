"""Statements that use C's memory. Every pointer in the pool has BUFFER bytes ahead of it."""

from ferrule.formal.memory import extent
from ferrule.ir import rules, types
from ferrule.ir.types import DOUBLE, FLOAT, I1, I8, I16, I32, I64, I128, PTR

from .writer import VECTORS, spell

BUFFER = 64
WHOLE_BYTES = (I128, types.integer(24), types.integer(72))
ORDERS = ("RELAXED", "ACQUIRE", "RELEASE", "ACQ_REL", "SEQ_CST")


def new_buffer(f):
    """A local must not outlive its frame, so no generated function returns a pointer."""
    choice = f.random.random()
    if choice < 0.3:
        name = f.op("PTRADD", PTR, f.program.data(f.random.randbytes(BUFFER)), 0)
    elif choice < 0.9 or f.repeats > 1:
        name = f.let(f"LOCAL SIZE {BUFFER} ALIGN 16")
        if f.repeats > 1:  # whether a LOCAL that runs again is a new object is not specified
            name = f.op("PTRADD", PTR, f.program.data(b""), 0)
    else:
        name = f.let(f"DYNLOCAL ALIGN 16 {f.op('ADD', I64, f.below(16), BUFFER)}")
    f.pool.append((name, PTR))
    return name


def _stored_type(f):
    """One whose bytes are all specified, up to its extent."""
    features = f.program.features
    choices = [I8, I16, I32, I32, I64, I64, *WHOLE_BYTES * ("odd" in features)]
    choices += [types.struct([I32, I8]), types.array(I16, 3)] * ("aggregates" in features)
    choices += [FLOAT, DOUBLE] * ("floats" in features) + [*VECTORS[:3]] * ("vectors" in features)
    return f.random.choice(choices)


def address(f, size, writes, aligned=False):
    base = f.value(PTR)
    if aligned or f.chance(0.6):
        offset = f.op("MUL", I64, f.below(BUFFER // size), size)
    else:
        offset = f.below(BUFFER - size + 1)
    if f.risks("out-of-bounds") and not aligned:
        offset = f.op("ADD", I64, offset, f.random.choice((-BUFFER // 2, -1, 1, size, BUFFER)))
    hazards = {
        "null-pointer": lambda: "NULL",
        "no-capability": lambda: hex(1 << 40),
        "use-after-return": f.dead_local,
        **({"read-only": lambda: f.program.data(b"", "READ_ONLY")} if writes else {}),
    }
    if f.program.hazard in hazards and f.risks(f.program.hazard):
        base = f.op("SELECT", (I1, PTR), f.condition(), hazards[f.program.hazard](), base)
    return f.op("PTRADD", PTR, base, offset)


def load(f):
    type_ = _stored_type(f)
    volatile = " VOLATILE" * f.chance(0.1)
    f.op(f"LOAD PTR{volatile}", type_, address(f, extent(type_), False), gives=type_)


def store(f):
    type_ = _stored_type(f)
    value = f.without_nan(f.value(type_), type_)
    f.say(f"STORE PTR <{spell(type_)}> {address(f, extent(type_), True)} {value}")


def modify(f):
    type_ = f.random.choice((I8, I16, I32, I64))
    at, opcode = address(f, type_.size, True), f.random.choice(("ADD", "SUB", "AND", "OR", "XOR"))
    changed = f.op(opcode, type_, f.op("LOAD PTR", type_, at), f.value(type_))
    f.say(f"STORE PTR <{spell(type_)}> {at} {changed}")


def neighbours(f):
    """Accesses at fixed offsets from one pointer, whose checks the compiler may share."""
    base = f.value(PTR)
    for _ in range(f.random.randint(2, 5)):
        type_ = f.random.choice((I8, I32, I64))
        limit = BUFFER - type_.size + 8 * f.risks("out-of-bounds")
        at = f.op("PTRADD", PTR, base, f.random.choice((f.random.randint(0, limit), limit)))
        if f.chance(0.5):
            f.op("LOAD PTR", type_, at, gives=type_)
        else:
            f.say(f"STORE PTR <{spell(type_)}> {at} {f.value(type_)}")


def atomic_at(f, type_, at, flag=""):
    order, operand = f.random.choice(ORDERS), f.value(type_)
    if f.chance(0.4):
        expected = f.op(f"LOAD {flag} ACQUIRE", type_, at) if f.chance(0.5) else f.value(type_)
        text = f"CMPXCHG {flag} {order} RELAXED <{spell(type_)}> {at} {expected} {operand}"
        f.let_many(text, (type_, I1))
    elif f.chance(0.2):
        f.say(f"STORE {flag} SEQ_CST <{spell(type_)}> {at} {operand}")
        f.say("FENCE SEQ_CST")
    else:
        operation = f.random.choice(rules.UPDATES)
        f.op(f"ATOMICRMW {flag} {order} {operation}", type_, at, operand, gives=type_)


def atomic(f):
    type_ = f.random.choice((I8, I16, I32, I64))
    atomic_at(f, type_, address(f, type_.size, True, aligned=True), "PTR")


def bulk(f):
    most = f.random.choice((1, 2, 3, 7, 8, 12, 16, 24, 33, 64))
    size = most if f.chance(0.6) else f.below(most + 1)
    if f.chance(0.4):
        f.say(f"MEMFILL {address(f, most, True)} {f.value(I8)} {size}")
    else:
        f.say(f"MEMCOPY ALIGN 1 {address(f, most, True)} {address(f, most, False)} {size}")


def indirection(f):
    """Send a pointer through memory or through an integer, and go on using it."""
    pointer = f.value(PTR)
    if f.chance(0.25):
        f.op("PTRCAST", (I64, PTR), f.op("PTRCAST", (PTR, I64), pointer), gives=PTR)
        return
    align = f.random.choice((8, 8, 1))
    first, second = (f.let("LOCAL SIZE 40 ALIGN 8") for _ in range(2))
    first, second = (
        f.op("PTRADD", PTR, table, f.random.randrange(0, 16, align)) for table in (first, second)
    )
    f.say(f"STORE PTR <ptr> {first} {pointer}")
    f.say(f"STORE PTR <ptr> {f.op('PTRADD', PTR, first, 8)} {f.value(PTR)}")
    if f.chance(0.6):
        size = 16 if f.chance(0.5) else f.op("ADD", I64, f.below(8), 16)
        f.say(f"MEMCOPY ALIGN {align} {second} {first} {size}")
        first = second
    at = f.op("PTRADD", PTR, first, f.op("SHL", I64, f.below(2), 3))
    f.op("LOAD PTR", PTR, at, gives=PTR)


def walk(f):
    """A counted loop over a buffer, whose checks the compiler may hoist or drop."""
    type_ = f.random.choice((I8, I32, I64))
    length, base = BUFFER // type_.size, f.value(PTR)
    count = f.random.randint(1, 8)
    first = f.random.choice((0, length - count)) + f.risks("out-of-bounds")
    index_type = f.random.choice((I32, I64))
    end = f.resized(f.op("ADD", I64, f.below(2), first + count - 1), I64, index_type)
    head, body, done = (f.fresh("b") for _ in range(3))
    f.say(f"BRANCH {f.to(head, first)}")
    with f.scope():
        (index,) = f.begin(head, [index_type])
        more = f.op(f.random.choice(("SLT", "ULT", "NE")), index_type, index, end)
        f.say(f"BRANCH2 {more} {f.to(body)} {f.to(done)}")
        f.begin(body)
        wide = f.resized(index, index_type, I64, f.random.choice(("ZEXT", "SEXT")))
        typed = f.op("PTRCAST", (PTR, types.uptr(type_)), base)
        at = f.op("SHIFTIREF PTR", (type_, I64), typed, wide)
        if f.chance(0.5):
            f.say(f"STORE PTR <{spell(type_)}> {at} {f.value(type_)}")
        else:
            f.observe(f.op("LOAD PTR", type_, at), type_)
        f.say(f"BRANCH {f.to(head, f.op('ADD', index_type, index, 1))}")
    f.begin(done)


def heap(f):
    """Use an allocation, free it directly or through a function, and at times use it again."""
    buffer = f.let(f"CCALL #DEFAULT <ptr (i64) -> (ptr)> @malloc ({BUFFER})")

    def touch():
        at = f.op("PTRADD", PTR, buffer, f.random.choice((0, 8, BUFFER - 8)))
        if f.chance(0.5):
            f.say(f"STORE PTR <i64> {at} {f.value(I64)}")
        else:
            f.op("LOAD PTR", I64, at, gives=I64)

    for _ in range(f.random.randint(1, 3)):
        touch()
    is_early = f.risks("use-after-free")
    freed = f.op("SELECT", (I1, PTR), f.condition(), buffer, "NULL") if is_early else "NULL"
    f.say(f"CCALL #DEFAULT <ptr (ptr) -> ()> {f.program.releaser()} ({freed})")
    touch()
    if not is_early:
        offset = f.below(2) if f.risks("invalid-free") else 0
        f.say(f"CCALL #DEFAULT <ptr (ptr) -> ()> @free ({f.op('PTRADD', PTR, buffer, offset)})")
