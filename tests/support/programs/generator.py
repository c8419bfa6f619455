"""Makes a well-typed program from a seed.

Each program draws its own set of features, since a few used heavily find more than all used
thinly. It ends, and its result is specified: it observes no address and no NaN's bits. Some
programs have a *hazard*, the one kind of fault that they may commit. With only one kind, it does
not matter which of two faulting instructions the compiled code reaches first.
"""

import random
from contextlib import contextmanager
from typing import NamedTuple

from ferrule.ir import types
from ferrule.ir.spelling import quoted
from ferrule.ir.types import DOUBLE, I32, I64, PTR

from . import arithmetic, control, objects, pointers
from .writer import Writer, spell

# The statements that each feature adds; None stands for every program.
STATEMENTS = {
    None: (
        *[arithmetic.compute, arithmetic.expression, arithmetic.compare] * 2,
        *(arithmetic.convert, arithmetic.divide, arithmetic.overflow),
    ),
    "odd": (),
    "floats": (arithmetic.compute, arithmetic.convert, arithmetic.bitcast),
    "long double": (),
    "maths": (arithmetic.maths,),
    "vectors": (arithmetic.rearrange,),
    "aggregates": (arithmetic.rearrange, arithmetic.rearrange),
    "calls": (control.call,) * 3,
    "exceptions": (control.call,),
    "pressure": (),
    "pointers": (
        *[pointers.load, pointers.store] * 2,
        *(pointers.modify, pointers.neighbours, pointers.atomic, pointers.bulk),
        *(pointers.indirection, pointers.new_buffer, pointers.walk),
    ),
    "objects": (*[objects.access] * 5, objects.allocate, objects.link, objects.cast),
    "tagref64": (objects.tag,),
    "heap": (pointers.heap,),
    "collections": (objects.collect,),
    "stacks": (control.coroutine,),
}
NESTING = (*[control.branch, control.loop] * 2, control.switch, control.side_exit, control.leave)
_ACCESSES = (pointers.load, pointers.store, pointers.bulk, pointers.atomic)
# A fault, the feature that it needs, and the statements that may commit it.
HAZARDS = (
    ("division-by-zero", None, (arithmetic.divide,)),
    ("unreachable", None, (control.leave,)),
    ("out-of-bounds", "pointers", _ACCESSES),
    ("out-of-bounds", "pointers", (pointers.neighbours,)),
    ("out-of-bounds", "pointers", (pointers.walk,)),
    ("out-of-bounds", "objects", (objects.access,)),
    ("out-of-bounds", "aggregates", (arithmetic.rearrange,)),
    ("null-pointer", "objects", (objects.access,)),
    ("null-pointer", "pointers", _ACCESSES),
    ("null-pointer", "calls", (control.call,)),
    ("no-capability", "pointers", _ACCESSES),
    ("read-only", "pointers", _ACCESSES),
    ("use-after-return", "pointers", _ACCESSES),
    ("use-after-free", "heap", (pointers.heap,)),
    ("invalid-free", "heap", (pointers.heap,)),
    ("bad-cast", "objects", (objects.cast, objects.tag)),
    ("bad-call", "calls", (control.call,)),
    ("uncaught-exception", "exceptions", ()),
    ("unexpected-throw", "exceptions", (control.call,)),
)
FEATURES = tuple(feature for feature in STATEMENTS if feature)
ENTRY_SIGNATURE = types.signature((I64, I64, I32, DOUBLE), (I64,))
BUDGET = 400  # statements run by one call of a function, roughly


LIBRARY = ".funcdecl @malloc NATIVE <(i64) -> (ptr)>\n.funcdecl @free NATIVE <(ptr) -> ()>\n"


class Program(NamedTuple):
    """Call `entry` with each of `inputs` in turn, until one faults."""

    seed: int
    text: str
    entry: str
    inputs: list


class Callee(NamedTuple):
    name: str
    signature: types.Signature
    is_native: bool = False
    may_throw: bool = False
    cost: int = 1


def generate(seed):
    """Names start with the seed, so that many programs can share a bundle."""
    maker = _ProgramMaker(seed)
    for _ in range(
        maker.random.randint(1, maker.size + 1) if {"calls", "exceptions"} & maker.features else 0
    ):
        maker.callees.append(_FunctionWriter(maker).helper())
    entry = Callee(f"@p{seed}", ENTRY_SIGNATURE, may_throw=maker.hazard == "uncaught-exception")
    _FunctionWriter(maker).write(entry)
    draw = maker.random
    inputs = [
        (draw.randint(-5, 9), draw.getrandbits(bits) - (1 << bits - 1), draw.randint(-99, 99), real)
        for bits, real in ((64, draw.uniform(-9, 9)), (12, draw.uniform(-1e12, 1e12)), (33, 1.0))
    ]
    return Program(seed, LIBRARY + "\n".join(maker.definitions) + "\n", entry.name, inputs)


class _ProgramMaker:
    def __init__(self, seed):
        self.seed = seed
        self.random = draw = random.Random(seed)
        self.features = {feature for feature in FEATURES if draw.random() < 0.3}
        self.hazard, needed, risky = (
            draw.choice(HAZARDS) if draw.random() < 0.4 else (None, None, ())
        )
        self.features.add(needed)
        self.size = draw.choice((1, 1, 1, 2, 2, 3))  # small ones are cheap, and fail legibly
        self.statements = [
            statement
            for feature, statements in STATEMENTS.items()
            if feature is None or feature in self.features
            for statement in statements
        ]
        self.statements += risky * (len(self.statements) // (3 * len(risky) or 1))
        self.definitions = []
        self.callees = []
        self.count = 0
        self._stranger = None

    def name(self):
        self.count += 1
        return f"@p{self.seed}.{self.count}"

    def data(self, contents, flag=""):
        name = self.name()
        extent = f"SIZE {pointers.BUFFER} ALIGN 16"
        self.definitions.append(f".data {name} PRIVATE {flag} {extent} = {quoted(contents)}")
        return name

    def cell(self, type_):
        name = self.name()
        self.definitions.append(f".global {name} <{spell(type_)}>")
        return name

    def releaser(self):
        name, call = self.name(), "CCALL #DEFAULT <ptr (ptr) -> ()> @free (%p)"
        heading = f".funcdef {name} NATIVE {self.random.choice(('', 'NEVER_INLINE'))} <(ptr) -> ()>"
        self.definitions.append(f"{heading} {{\n  %entry(<ptr> %p):\n    {call}\n    RET ()\n}}")
        return self.random.choice((name, "@free"))

    def stranger(self):
        """A function whose signature no other has."""
        if not self._stranger:
            self._stranger = Callee(self.name(), types.signature((), ()))
            heading = f".funcdef {self._stranger.name} <() -> ()>"
            self.definitions.append(f"{heading} {{\n  %entry():\n    RET ()\n}}")
        return self._stranger


class _FunctionWriter(Writer):
    def __init__(self, program):
        super().__init__(program)
        self.own = None
        self.may_throw = False
        self.depth = 0
        self.repeats = 1  # how often the cursor may be reached in one call
        self.cost = 0

    def helper(self):
        features, draw = self.program.features, self.random
        is_native = "pointers" in features and self.chance(0.5)
        kinds = [PTR] * ("pointers" in features)
        if "objects" in features and not is_native:
            kinds += [types.ref(self.aggregate_type()), types.iref(self.number_type())]
        params = [
            draw.choice(kinds) if kinds and self.chance(0.3) else self.value_type()
            for _ in range(draw.choice((0, 1, 2, 3, 5, 9, 20)))
        ]
        results = [self.value_type() for _ in range(draw.choice((0, 0, 1, 2, 10)))]
        results += [kind for kind in kinds if kind is not PTR and self.chance(0.3)]
        peers = [c for c in self.program.callees if c.signature.is_native or not is_native]
        if peers and self.chance(0.5):
            results = draw.choice(peers).signature.results[1:]  # so that it can be tail-called
        signature = types.signature((I64, *params), (I64, *results))
        may_throw = "exceptions" in features and not is_native
        return self.write(Callee(self.program.name(), signature, is_native, may_throw))

    def write(self, own):
        self.own, self.may_throw = own, own.may_throw
        self.begin("%entry", own.signature.params[1:])
        self.pool.append((self.digest, I64))
        if "pointers" in self.program.features:
            pointers.new_buffer(self)
        crowded = "pressure" in self.program.features
        for _ in range(self.random.randint(12, 24) * crowded):
            arithmetic.compute(self)
        self.statements(self.random.randint(2, 3 + 2 * self.program.size))
        self.observe_since(0, 0.9 if crowded else 0.6)
        self.finish()
        is_entry = own.signature is ENTRY_SIGNATURE
        flags = ["NATIVE"] * own.is_native + ["PRIVATE"] * (not is_entry and self.chance(0.5))
        flags += ["NEVER_INLINE"] * self.chance(0.5)
        heading = f".funcdef {own.name} {' '.join(flags)} <{spell(own.signature)}> {{"
        self.program.definitions.append("\n".join((heading, *self.lines, "}")))
        return own._replace(cost=self.cost)

    def statements(self, count):
        for _ in range(count):
            self.spend(1)
            may_nest = self.depth < 2 and self.cost < BUDGET and self.chance(0.25)
            self.random.choice(NESTING if may_nest else self.program.statements)(self)

    def nested(self):
        start = len(self.pool)
        self.depth += 1
        self.statements(self.random.randint(0, self.program.size if self.depth < 3 else 0))
        self.depth -= 1
        self.observe_since(start)

    def finish(self):
        results = self.own.signature.results
        callee = self.choose_callee(
            lambda other: (
                other.signature.results == results
                and PTR not in other.signature.params  # it might point to a local
                and other.may_throw <= self.may_throw
            )
        )
        if self.may_throw and self.chance(0.35):
            control.throw(self)
        elif callee and self.chance(0.6):
            self.say(control.call_text(self, callee, "TAILCALL"))
        else:
            self.say(f"RET ({' '.join((self.digest, *self.values(results[1:])))})")

    def choose_callee(self, test=lambda callee: True):
        room = (BUDGET - self.cost) // self.repeats
        fitting = [one for one in self.program.callees if one.cost <= room and test(one)]
        return self.random.choice(fitting) if fitting else None

    def spend(self, cost):
        self.cost += cost * self.repeats

    @contextmanager
    def repeating(self, times):
        self.repeats *= times + 1
        yield
        self.repeats //= times + 1

    def risks(self, kind):
        return self.program.hazard == kind and self.chance(0.6)

    def new_location(self, type_):
        return pointers.new_buffer(self) if type_ is PTR else objects.new_object(self, type_)

    def dead_local(self):
        name = self.program.name()
        body = f"  %entry():\n    %local = LOCAL SIZE {pointers.BUFFER} ALIGN 16\n    RET %local"
        heading = f".funcdef {name} NATIVE NEVER_INLINE <() -> (ptr)>"
        self.program.definitions.append(f"{heading} {{\n{body}\n}}")
        return self.let(f"CCALL #DEFAULT <ptr () -> (ptr)> {name} ()")
