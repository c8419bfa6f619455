"""Writes a function's text, and knows which values are in reach and how to make more."""

from contextlib import contextmanager

from ferrule.ir import floats, types
from ferrule.ir.types import DOUBLE, FLOAT, I1, I8, I16, I32, I64, I128, LONG_DOUBLE

COMMON_INTS = (I8, I16, I32, I32, I64, I64)
ODD_INTS = (I1, I128, I128, *map(types.integer, (6, 24, 52, 65, 100)))
VECTORS = tuple(
    types.vector(*shape) for shape in ((I32, 4), (FLOAT, 4), (DOUBLE, 2), (I16, 3), (I64, 2))
)
EDGE_FLOATS = (0.0, -0.0, 1.0, -1.0, 0.5, 2.5, -3.5, 1e-40, 2.0**31, 2.0**63, -(2.0**63), 2.0**64)
EDGE_FLOATS += (1e30, 1e300, float("inf"), float("-inf"), float("nan"))


def spell(type_):
    if isinstance(type_, types.Signature):
        return f"({spell_all(type_.params)}) -> ({spell_all(type_.results)})"
    if type_.kind == "int":
        return f"i{type_.count}"
    if not type_.members:
        return type_.kind
    return f"{type_.kind}<{spell_all(type_.members)}{f' {type_.count}' if type_.count else ''}>"


def spell_all(listed):
    return " ".join(map(spell, listed))


class Writer:
    """`pool` lists the values that dominate the cursor; `digest` sums up all that was observed."""

    def __init__(self, program):
        self.program = program
        self.random = program.random
        self.lines = []
        self.pool = []
        self.digest = "0"
        self.count = 0

    def fresh(self, stem="v"):
        self.count += 1
        return f"%{stem}{self.count}"

    def chance(self, probability):
        return self.random.random() < probability

    def say(self, text):
        self.lines.append(f"    {text}")

    def let(self, text, type_=None):
        """With a type, the value joins the pool. Without, it is only a step on the way."""
        name = self.fresh()
        self.say(f"{name} = {text}")
        if type_:
            self.pool.append((name, type_))
        return name

    def op(self, opcode, spelled, *operands, gives=None):
        spelled = spelled if isinstance(spelled, tuple) else (spelled,)
        return self.let(f"{opcode} <{spell_all(spelled)}> {' '.join(map(str, operands))}", gives)

    def let_many(self, text, results):
        names = [self.fresh() for _ in results]
        self.say(f"({' '.join(names)}) = {text}")
        self.pool += zip(names, results, strict=True)
        return names

    def begin(self, label, params=(), suffix=""):
        """Start a block. Its first parameter is the digest."""
        self.digest = self.fresh("d")
        named = [(self.fresh(), type_) for type_ in params]
        heading = " ".join(f"<{spell(type_)}> {name}" for name, type_ in named)
        self.lines.append(f"  {label}(<i64> {self.digest} {heading}){suffix}:")
        self.pool += named
        return [name for name, _ in named]

    def to(self, label, *args):
        return f"{label}({' '.join((self.digest, *map(str, args)))})"

    @contextmanager
    def scope(self):
        """What is defined inside does not dominate what follows."""
        size = len(self.pool)
        yield
        del self.pool[size:]

    # Choosing types.

    def int_type(self):
        is_odd = "odd" in self.program.features and self.chance(0.4)
        return self.random.choice(ODD_INTS if is_odd else COMMON_INTS)

    def float_type(self):
        is_long = "long double" in self.program.features and self.chance(0.3)
        return LONG_DOUBLE if is_long else self.random.choice((FLOAT, DOUBLE))

    def number_type(self):
        features = self.program.features
        if "vectors" in features and self.chance(0.15):
            return self.random.choice(VECTORS)
        return self.float_type() if "floats" in features and self.chance(0.35) else self.int_type()

    def aggregate_type(self, depth=1):
        def member():
            return self.aggregate_type(0) if depth and self.chance(0.3) else self.number_type()

        if self.chance(0.4):
            return types.array(member(), self.random.randint(1, 4))
        return types.struct([member() for _ in range(self.random.randint(1, 4))])

    def value_type(self):
        """Often the type of a value at hand, so that references and pointers travel too."""
        if self.pool and self.chance(0.5):
            return self.random.choice(self.pool)[1]
        if "aggregates" in self.program.features and self.chance(0.2):
            return self.aggregate_type()
        return self.number_type()

    # Choosing values.

    def literal(self, type_):
        random = self.random
        if type_.kind in types.AGGREGATES:
            return "{" + " ".join(map(self.literal, types.parts(type_))) + "}"
        if type_.kind in types.FLOATS:
            number = random.choice(EDGE_FLOATS) if self.chance(0.4) else random.uniform(-99, 99)
            return f"bits{type_.kind[0]}({floats.nearest_bits(type_, number):#x})"
        power = 1 << random.randrange(type_.count)
        edges = (0, 1, -1, power, power - 1, -power, 1 << type_.count - 1, type_.count)
        choices = (random.choice(edges), random.randint(-9, 12), random.getrandbits(type_.count))
        return str(random.choice(choices) % (1 << type_.count))

    def existing(self, test):
        found = [(name, type_) for name, type_ in self.pool if test(type_)]
        return self.random.choice(found[-3:] if self.chance(0.4) else found) if found else None

    def value(self, type_):
        found = self.existing(lambda candidate: candidate is type_)
        if type_.kind in types.INDIRECT:
            return found[0] if found else self.new_location(type_)
        if self.chance(0.2):
            return self.literal(type_)
        return found[0] if found and self.chance(0.9) else self.derived(type_)

    def values(self, listed):
        return [self.value(type_) for type_ in listed]

    def new_location(self, type_):
        raise NotImplementedError

    def resized(self, name, source, target, opcode="ZEXT"):
        if source is target:
            return name
        return self.op("TRUNC" if source.count > target.count else opcode, (source, target), name)

    def derived(self, type_):
        """A value that the optimiser cannot know."""
        if type_.kind in types.AGGREGATES:
            parts = types.parts(type_)
            index = self.random.randrange(len(parts))
            whole = self.insert(type_, self.literal(type_), index, self.value(parts[index]))
        else:
            name, source = self.existing(lambda t: t.kind == "int") or (self.digest, I64)
            if type_.kind == "int":
                whole = self.resized(name, source, type_, self.random.choice(("ZEXT", "SEXT")))
            else:
                whole = self.op("SITOFP", (I16, type_), self.resized(name, source, I16))
        self.pool.append((whole, type_))
        return whole

    def insert(self, type_, whole, index, part):
        if type_.kind == "struct":
            return self.let(f"INSERTVALUE <{spell(type_)} {index}> {whole} {part}")
        return self.op("INSERTELEMENT", (type_, I32), whole, index, part)

    def extract(self, type_, whole, index):
        if type_.kind == "struct":
            return self.let(f"EXTRACTVALUE <{spell(type_)} {index}> {whole}")
        return self.op("EXTRACTELEMENT", (type_, I32), whole, index)

    def below(self, limit):
        """An int<64> from 0 up to `limit`."""
        if self.chance(0.4):
            return str(self.random.randrange(limit))
        if limit & (limit - 1):
            return self.op("UREM", I64, self.value(I64), limit)
        return self.op("AND", I64, self.value(I64), limit - 1)

    def condition(self):
        type_ = self.int_type()
        opcode = self.random.choice(("EQ", "NE", "SLT", "SLE", "SGT", "SGE", "ULT", "UGE", "UGT"))
        if "floats" in self.program.features and self.chance(0.2):
            type_ = self.float_type()
            opcode = "F" + self.random.choice("OU") + self.random.choice(("EQ", "NE", "LT", "GE"))
        elif self.chance(0.2):
            return self.value(I1)
        return self.op(opcode, type_, *self.values([type_, type_]), gives=I1)

    # Observing values.

    def without_nan(self, name, type_):
        """Which NaN an operation gives is not specified, so none may be observed."""
        if type_.kind == "vector" and type_.members[0].kind in types.FLOATS:
            flags = types.vector(I1, type_.count)
        elif type_.kind in types.FLOATS:
            flags = I1
        else:
            return name
        other = "{" + " ".join(["7.0"] * type_.count) + "}" if flags is not I1 else "7.0"
        return self.op("SELECT", (flags, type_), self.op("FUNO", type_, name, name), other, name)

    def observe(self, name, type_):
        if type_.kind in types.AGGREGATES:
            parts = types.parts(type_)
            for index in self.random.sample(range(len(parts)), min(len(parts), 2)):
                self.observe(self.extract(type_, name, index), parts[index])
        elif type_.kind in types.FLOATS:
            bits = types.integer(type_.count)
            self.observe(self.op("BITCAST", (type_, bits), self.without_nan(name, type_)), bits)
        elif type_.kind == "int":
            if type_.count > 64:
                self.observe(self.resized(self.op("LSHR", type_, name, 64), type_, I64), I64)
            mixed = self.op("MUL", I64, self.digest, 0x9E3779B97F4A7C15)
            self.digest = self.op("ADD", I64, mixed, self.resized(name, type_, I64))

    def observe_since(self, start, share=0.7):
        for name, type_ in self.pool[start:]:
            if self.chance(share):
                self.observe(name, type_)
