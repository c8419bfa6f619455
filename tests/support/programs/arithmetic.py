"""Statements that compute on numbers and aggregates. Each takes the function being written."""

from ferrule.ir import ops, rules, types
from ferrule.ir.types import DOUBLE, FLOAT, I1, I8, I32, I64

from .writer import VECTORS, spell

INT_BINARY = ("ADD", "ADD", "SUB", "MUL", "AND", "OR", "XOR", "SHL", "LSHR", "ASHR", "ROTL")
FLOAT_UNARY = ("FNEG", "FABS", "FSQRT", "FFLOOR", "FCEIL", "FTRUNC", "FRINT")
MATHS = ("FSIN", "FCOS", "FTAN", "FEXP", "FLOG", "FREM", "FPOW", "FATAN2")
DIVISIONS = ("SDIV", "SREM", "UDIV", "UREM")
INT_COMPARISONS = tuple(op.name for op in ops.NEGATED if op.name[0] != "F")
FLOAT_COMPARISONS = tuple(op.name for op in ops.NEGATED if op.name[0] == "F")


def _like(type_, element):
    return types.vector(element, type_.count) if type_.kind == "vector" else element


def _splat(type_, text):
    return "{" + " ".join([text] * type_.count) + "}" if type_.kind == "vector" else text


def compute(f):
    type_ = f.number_type()
    if rules.lane(type_).kind == "int":
        opcode, count = f.random.choice(INT_BINARY), 2
        if f.chance(0.1):
            unary = ("CLZ", "CTZ", "POPCOUNT", *["BSWAP"] * (rules.lane(type_).count % 8 == 0))
            opcode, count = f.random.choice(unary), 1
    elif f.chance(0.25):
        opcode, count = f.random.choice(FLOAT_UNARY), 1
    else:
        opcode, count = f.random.choice(("FADD", "FSUB", "FMUL", "FDIV")), 2
    f.op(opcode, type_, *f.values([type_] * count), gives=type_)


def expression(f):
    """A chain of single-use values, for the folder and for instruction selection."""
    type_ = f.int_type()
    name = f.value(type_)
    for _ in range(f.random.randint(2, 5)):
        if f.chance(0.2):
            other = f.int_type()
            name, type_ = f.resized(name, type_, other, f.random.choice(("ZEXT", "SEXT"))), other
        else:
            operands = [name, f.literal(type_) if f.chance(0.7) else f.value(type_)]
            f.random.shuffle(operands if f.chance(0.3) else [])
            name = f.op(f.random.choice(INT_BINARY), type_, *operands)
    if f.chance(0.3):
        name, type_ = f.op(f.random.choice(INT_COMPARISONS), type_, name, f.literal(type_)), I1
    f.op("XOR", type_, name, 0, gives=type_)


def maths(f):
    type_, opcode = f.float_type(), f.random.choice(MATHS)
    operands = f.values([type_] * len(getattr(ops, opcode).operands))
    f.op(opcode, type_, *(f.without_nan(name, type_) for name in operands), gives=type_)


def divide(f):
    type_ = f.number_type()
    type_ = type_ if rules.lane(type_).kind == "int" else f.int_type()
    divisor = f.value(type_)
    if f.risks("division-by-zero"):
        divisor = f.op("AND", type_, divisor, f.literal(type_))
    elif type_.kind == "int" and f.chance(0.4):
        divisor = int(f.literal(type_)) or 1
    else:
        is_zero = f.op("EQ", type_, divisor, _splat(type_, "0"))
        divisor = f.op("SELECT", (_like(type_, I1), type_), is_zero, _splat(type_, "-1"), divisor)
    f.op(f.random.choice(DIVISIONS), type_, f.value(type_), divisor, gives=type_)


def overflow(f):
    type_ = f.int_type()
    operands = f.values([type_, type_])
    if f.chance(0.25):
        f.op(f.random.choice(("SMULH", "UMULH")), type_, *operands, gives=type_)
    else:
        opcode = f.random.choice("SU") + f.random.choice(("ADDO", "SUBO", "MULO"))
        f.let_many(f"{opcode} <{spell(type_)}> {' '.join(operands)}", (type_, I1))


def compare(f):
    type_ = f.number_type()
    opcodes = INT_COMPARISONS if rules.lane(type_).kind == "int" else FLOAT_COMPARISONS
    flags = _like(type_, I1)
    condition = f.op(f.random.choice(opcodes), type_, *f.values([type_, type_]), gives=flags)
    if f.chance(0.6):
        chosen = f.value_type() if flags is I1 else type_
        f.op("SELECT", (flags, chosen), condition, *f.values([chosen, chosen]), gives=chosen)


def convert(f):
    source = f.number_type()
    before, after = rules.lane(source), rules.lane(f.number_type())
    sign = f.random.choice("SU")
    if (before.kind == "int") != (after.kind == "int"):
        opcode = f"{sign}ITOFP" if before.kind == "int" else f"FPTO{sign}I"
    elif before is after:
        return
    elif before.kind == "int":
        opcode = "TRUNC" if after.count < before.count else f.random.choice(("ZEXT", "SEXT"))
    else:
        opcode = "FPTRUNC" if after.count < before.count else "FPEXT"
    target = _like(source, after)
    f.op(opcode, (source, target), f.value(source), gives=target)


def bitcast(f):
    pairs = [(I32, FLOAT), (I64, DOUBLE)]
    if "vectors" in f.program.features:
        pairs += [VECTORS[:2], VECTORS[1:3], (types.I128, VECTORS[0])]
    source, target = f.random.sample(f.random.choice(pairs), 2)
    f.op("BITCAST", (source, target), f.without_nan(f.value(source), source), gives=target)


def rearrange(f):
    type_ = f.random.choice(VECTORS) if f.chance(0.3) else f.aggregate_type()
    if found := f.existing(lambda candidate: candidate.kind in types.AGGREGATES):
        type_ = found[1] if f.chance(0.7) else type_
    whole, parts = f.value(type_), types.parts(type_)
    if type_.kind == "vector" and f.chance(0.3):
        mask = types.vector(I8, f.random.randint(2, 4))
        lanes = " ".join(str(f.random.randrange(2 * type_.count)) for _ in range(mask.count))
        lanes = f.insert(mask, f"{{{lanes}}}", 0, f.resized(f.below(2 * type_.count), I64, I8))
        shuffled = types.vector(parts[0], mask.count)
        f.op("SHUFFLEVECTOR", (type_, mask), whole, f.value(type_), lanes, gives=shuffled)
        return
    place = index = f.random.randrange(len(parts))
    if type_.kind != "struct":
        index = f.resized(f.below(len(parts) + f.risks("out-of-bounds")), I64, I32)
    if f.chance(0.5):
        f.pool.append((f.extract(type_, whole, index), parts[place]))
    else:
        f.pool.append((f.insert(type_, whole, index, f.value(parts[place])), type_))
