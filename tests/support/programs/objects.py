"""Statements that use managed memory. Every reference in the pool is valid and not NULL."""

from ferrule.ir import types
from ferrule.ir.types import DOUBLE, I1, I8, I16, I32, I64, REF, VOID

from .pointers import atomic_at
from .writer import spell

SHORTEST_HYBRID = 3


def _object_type(f):
    if f.chance(0.25):
        fixed = [f.number_type() for _ in range(f.random.randint(0, 2))]
        return types.make("hybrid", (*fixed, f.aggregate_type(0) if f.chance(0.3) else I32))
    if f.chance(0.2):
        return types.array(types.array(f.number_type(), 3), 2)
    return f.aggregate_type() if f.chance(0.8) else f.number_type()


def new_object(f, type_):
    """`type_` is a ref or an iref."""
    (target,) = type_.members
    opcode = "NEW" if type_.kind == "ref" else "ALLOCA"
    if target.kind == "hybrid":
        length = f.op("ADD", I64, f.below(4), SHORTEST_HYBRID)
        return f.op(opcode + "HYBRID", (target, I64), length, gives=type_)
    if type_.kind == "iref" and f.chance(0.5):
        return f.op("SHIFTIREF", (target, I64), f.program.cell(target), 0, gives=type_)
    return f.op(opcode, target, gives=type_)


def allocate(f):
    new_object(f, types.make(f.random.choice(("ref", "iref")), (_object_type(f),)))


def _location(f):
    """An iref to some part of some object, and the type there."""
    if not f.existing(lambda type_: type_.kind in ("ref", "iref")):
        allocate(f)
    name, type_ = f.existing(lambda type_: type_.kind in ("ref", "iref"))
    if f.risks("null-pointer"):
        name = f.op("SELECT", (I1, type_), f.condition(), "NULL", name)
    (target,) = type_.members
    if type_.kind == "ref":
        name = f.op("GETIREF", target, name)
    while target.kind == "hybrid" or (target.kind in ("struct", "array") and f.chance(0.85)):
        index = f.random.randrange(len(target.members))
        member, beyond = target.members[index], 2 * f.risks("out-of-bounds")
        if target.kind == "array":
            name = f.op("GETELEMIREF", (target, I64), name, f.below(target.count + beyond))
        elif target.kind == "hybrid" and index == len(target.members) - 1:
            name = f.op("GETVARPARTIREF", target, name)
            there = f.resized(f.op("ADD", I64, f.below(SHORTEST_HYBRID + 2 * beyond), 9), I64, I8)
            name = f.op("SHIFTIREF", (member, I8), name, there)
            name = f.op("SHIFTIREF", (member, I16), name, -9)
        else:
            name = f.let(f"GETFIELDIREF <{spell(target)} {index}> {name}")
        target = member
    return name, target


def access(f):
    at, type_ = _location(f)
    if type_ in (I8, I16, I32, I64) and f.chance(0.15):
        atomic_at(f, type_, at)
    elif f.chance(0.55):
        f.say(f"STORE <{spell(type_)}> {at} {f.value(type_)}")
    if f.chance(0.6):
        f.op("LOAD", type_, at, gives=type_)
    if f.program.hazard not in ("null-pointer", "out-of-bounds") and f.chance(0.3):
        f.pool.append((at, types.iref(type_)))


def link(f):
    """Send a reference through another object, and go on using it."""
    found = f.existing(lambda type_: type_.kind in ("ref", "iref"))
    if not found:
        return allocate(f)
    name, type_ = found
    is_weak = type_.kind == "ref" and f.chance(0.2)
    slot = types.make("weakref", type_.members) if is_weak else type_
    holder = types.array(slot, 4)
    table = f.op("GETIREF", holder, f.op("NEW", holder))
    places = [f.op("GETELEMIREF", (holder, I32), table, index) for index in range(3)]
    f.say(f"STORE <{spell(slot)}> {places[0]} {name}")
    f.say(f"STORE <{spell(slot)}> {places[1]} {f.value(type_)}")
    f.say(f"COPYELEMS <{spell(slot)}> {places[1]} {places[0]} 2")
    if f.chance(0.3):
        f.op("ATOMICRMW SEQ_CST XCHG", slot, places[2], name, gives=type_)
    loaded = f.op("LOAD", slot, f.op("GETELEMIREF", (holder, I64), table, f.below(3)), gives=type_)
    f.op(f.random.choice(("EQ", "NE")), type_, loaded, name, gives=I1)
    if type_.kind == "ref" and type_.members[0].kind == "hybrid":
        f.op("GETLENGTH", type_.members[0], loaded, gives=I64)


def cast(f):
    """Up to a prefix or to void, and down again."""
    at, target = _location(f)
    type_ = types.iref(target)
    if f.program.hazard in ("null-pointer", "out-of-bounds") or f.chance(0.5):
        at, type_ = f.existing(lambda type_: type_.kind in ("ref", "iref"))
    prefixes = [VOID, type_.members[0]]
    while prefixes[-1].kind in ("struct", "array", "hybrid"):
        prefixes.append(prefixes[-1].members[0])
    middle, end = f.random.choice(prefixes), f.random.choice(prefixes[1:])
    if f.risks("bad-cast"):
        end = f.number_type()
    middle, end = (types.make(type_.kind, (target,)) for target in (middle, end))
    f.op("REFCAST", (middle, end), f.op("REFCAST", (type_, middle), at), gives=end)


def tag(f):
    """Box one of the three kinds, and unbox whichever it turns out to be."""
    i52, i6 = types.integer(52), types.integer(6)
    boxed = f.op("REFCAST", (types.ref(I64), REF), f.value(types.ref(I64)))
    payloads = {"fp": f.value(DOUBLE), "int": f.value(i52), "ref": f"{boxed} {f.value(i6)}"}
    made = {kind: f.let(f"COMMINST @uvm.tr64.from_{kind} ({it})") for kind, it in payloads.items()}
    kind = f.random.choice(list(made))
    other = f.random.choice(list(made.values()))
    tagged = f.op("SELECT", (I1, types.TAGREF64), f.condition(), made[kind], other)
    if f.chance(0.5):
        cell = f.op("ALLOCA", types.TAGREF64)
        f.say(f"STORE <tagref64> {cell} {tagged}")
        tagged = f.op("LOAD", types.TAGREF64, cell)
    holds = f.let(f"COMMINST @uvm.tr64.is_{kind} ({tagged})", I1)
    if not f.risks("bad-cast"):
        tagged = f.op("SELECT", (I1, types.TAGREF64), holds, tagged, made[kind])
    if kind == "ref":
        f.let(f"COMMINST @uvm.tr64.to_tag ({tagged})", i6)
        back = f.let(f"COMMINST @uvm.tr64.to_ref ({tagged})")
        f.op("REFCAST", (REF, types.ref(I64)), back, gives=types.ref(I64))
    else:
        f.let(f"COMMINST @uvm.tr64.to_{kind} ({tagged})", DOUBLE if kind == "fp" else i52)


def collect(f):
    """Objects may move, and whatever the pool refers to must survive."""
    if f.repeats == 1 and f.chance(0.5):
        f.say("COMMINST @uvm.gc.collect")
