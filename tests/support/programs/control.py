"""Statements that branch, loop, call and throw."""

from ferrule.ir import types
from ferrule.ir.types import I1, I32, I64, PTR, REF

from .arithmetic import DIVISIONS
from .writer import spell, spell_all

BOX = types.ref(I64)  # what is thrown


def _merged_types(f):
    return [f.value_type() for _ in range(f.random.choice((0, 1, 2, 3, 6)))]


def _arm(f, label, after, merged, params=(), suffix=""):
    with f.scope():
        f.begin(label, params, suffix)
        f.nested()
        f.say(f"BRANCH {f.to(after, *f.values(merged))}")


def branch(f):
    merged, (then, otherwise, after) = _merged_types(f), (f.fresh("b") for _ in range(3))
    is_diamond, condition = f.chance(0.6), f.condition()
    other = f.to(otherwise) if is_diamond else f.to(after, *f.values(merged))
    exits = [f.to(then), other] if f.chance(0.9) or is_diamond else None
    if exits is None:  # both edges lead to one block
        exits = [f.to(after, *f.values(merged)), other]
    f.say(f"BRANCH2 {condition} {' '.join(exits)}")
    for label in (then, otherwise):
        if any(exit_.startswith(label + "(") for exit_ in exits):
            _arm(f, label, after, merged, suffix=" COLD" * f.chance(0.15))
    f.begin(after, merged)


def switch(f):
    type_, merged, after = f.int_type(), _merged_types(f), f.fresh("b")
    value, modulus = f.value(type_), 1 << type_.count
    if f.chance(0.6):
        low = int(f.literal(type_))
        value = f.op("ADD", type_, f.resized(f.below(16), I64, type_), low)
        cases = {(low + f.random.randrange(14)) % modulus for _ in range(f.random.randint(1, 16))}
    else:
        cases = {int(f.literal(type_)) for _ in range(f.random.randint(0, 9))}
    labels = [f.fresh("b") for _ in range(f.random.randint(1, 4))]

    def destination():
        if f.chance(0.2):
            return f.to(after, *f.values(merged))
        return f.to(f.random.choice(labels), f.value(I32))

    listed = " ".join(f"{case} {destination()}" for case in sorted(cases))
    f.say(f"SWITCH <{spell(type_)}> {value} {f.to(labels[0], 0)} {{ {listed} }}")
    for label in labels:
        _arm(f, label, after, merged, [I32])
    f.begin(after, merged)


def loop(f):
    """The carried values often trade places, and the loop may have a second way in or out."""
    carried = _merged_types(f)
    carried += carried[:1] * f.random.randint(0, 2)
    trips = f.random.randint(1, 5)
    head, latch, done = (f.fresh("b") for _ in range(3))
    count = f.op("ADD", I64, f.below(trips), 1)
    entry = f.to(head, count, *f.values(carried))
    if f.chance(0.15):
        f.say(f"BRANCH2 {f.condition()} {entry} {f.to(latch, count, *f.values(carried))}")
    else:
        f.say(f"BRANCH {entry}")
    with f.scope(), f.repeating(trips):
        counter, *_ = f.begin(head, [I64, *carried])
        f.nested()
        if f.chance(0.25):
            f.say(f"GUARD {f.condition()} {f.to(done, *f.values(carried))}")
        f.say(f"BRANCH {f.to(latch, counter, *f.values(carried))}")
    with f.scope():
        counter, *values = f.begin(latch, [I64, *carried])
        left = f.op("SUB", I64, counter, 1)
        again, leave = f.to(head, left, *values), f.to(done, *values)
        f.say(f"BRANCH2 {f.op('SGT', I64, left, 0)} {again} {leave}")
    f.begin(done, carried)


def _with_side_exit(f, write, catches=False):
    """`write` takes the exceptional destination, and writes an instruction that may go there."""
    merged, handler, after = _merged_types(f), f.fresh("b"), f.fresh("b")
    with f.scope():
        start = len(f.pool)
        write(f.to(handler))
        f.observe_since(start, 1)
        f.nested()
        f.say(f"BRANCH {f.to(after, *f.values(merged))}")
    with f.scope():
        caught = f.fresh()
        f.begin(handler, suffix=f" [{caught}]" if catches else "")
        if catches and f.may_throw and f.chance(0.2):
            f.say(f"THROW {caught}")
            f.begin(f.fresh("b"))
        elif catches:
            box = f.op("REFCAST", (REF, BOX), caught, gives=BOX)
            f.observe(f.op("LOAD", I64, f.op("GETIREF", I64, box)), I64)
        f.nested()
        f.say(f"BRANCH {f.to(after, *f.values(merged))}")
    f.begin(after, merged)


def side_exit(f):
    type_, features = f.int_type(), f.program.features

    def guard(exit_):
        f.say(f"GUARD {f.condition()} {exit_}")

    def division(exit_):
        divisor = f.op("AND", type_, f.value(type_), 3 % (1 << type_.count))
        opcode = f.random.choice(DIVISIONS)
        f.op(opcode, type_, f.value(type_), divisor, f"EXC({exit_})", gives=type_)

    def load(exit_):
        kind, flag = (types.iref(I32), "") if "objects" in features else (PTR, " PTR")
        location = f.op("SELECT", (I1, kind), f.condition(), "NULL", f.value(kind))
        f.op("LOAD" + flag, I32, location, f"EXC({exit_})", gives=I32)

    choices = [guard, division, *[load] * ("objects" in features or "pointers" in features)]
    _with_side_exit(f, f.random.choice(choices))


def call_text(f, callee, opcode="CALL"):
    """Through a variable at times, so that the callee is not known."""
    signature, target = callee.signature, callee.name
    type_ = PTR if callee.is_native else types.funcref(signature)
    if f.chance(0.25):
        other = target
        if f.risks("null-pointer"):
            other = "NULL"
        elif callee.is_native:
            other = f.program.data(b"") if f.risks("bad-call") else target
        elif f.risks("bad-call"):
            unlike = types.funcref(f.program.stranger().signature)
            other = f.op("REFCAST", (unlike, type_), f.program.stranger().name)
        cell = f.let("LOCAL SIZE 8 ALIGN 8") if callee.is_native else f.op("ALLOCA", type_)
        access = "PTR VOLATILE" if callee.is_native else "VOLATILE"
        chosen = f.op("SELECT", (I1, type_), f.condition(), other, target)
        f.say(f"STORE {access} <{spell(type_)}> {cell} {chosen}")
        target = f.op(f"LOAD {access}", type_, cell)
    heading = f"{opcode} <"
    if callee.is_native:
        heading = f"{'CCALL' if opcode == 'CALL' else opcode} #DEFAULT <ptr "
    f.spend(callee.cost)
    return f"{heading}{spell(signature)}> {target} ({' '.join(f.values(signature.params))})"


def call(f):
    callee = f.choose_callee()
    if not callee:
        return
    results = callee.signature.results
    if callee.may_throw and f.risks("unexpected-throw"):
        f.let_many(f"{call_text(f, callee)} NO_THROW", results)
    elif callee.may_throw and (not f.may_throw or f.chance(0.6)):
        _with_side_exit(
            f, lambda to: f.let_many(f"{call_text(f, callee)} EXC({to})", results), True
        )
    else:
        f.let_many(call_text(f, callee), results)


def leave(f):
    """Return, throw or fault early, now and then."""
    way_out = f.fresh("b")
    after = f.fresh("b")
    unlikely = f.op("AND", I1, f.condition(), f.condition())
    f.say(f"BRANCH2 {unlikely} {f.to(way_out)} {f.to(after)}")
    with f.scope():
        f.begin(way_out)
        if f.risks("unreachable"):
            f.say('FAULT "unreachable"')
        else:
            f.finish()
    f.begin(after)


def throw(f):
    box = f.op("NEW", I64)
    f.say(f"STORE <i64> {f.op('GETIREF', I64, box)} {f.digest}")
    f.say(f"THROW {box}")


def coroutine(f):
    """Send values to another stack, which hands them back in reverse once or twice."""
    passed = [type_ for type_ in _merged_types(f) if type_ is not PTR]
    back, stack = passed[::-1], f.program.name()
    signature = spell(types.signature((types.STACKREF, *passed), ()))
    params = " ".join(f"<{spell(type_)}> %p{index}" for index, type_ in enumerate(passed))
    reply = (
        f"PASS_VALUES <{spell_all(back)}> ({' '.join(f'%p{n}' for n in range(len(back))[::-1])})"
    )
    f.program.definitions.append(
        f".funcdef {stack} <{signature}> {{\n  %entry(<stackref> %home {params}):\n"
        f"    SWAPSTACK %home RET_WITH <> {reply}\n    SWAPSTACK %home KILL_OLD {reply}\n}}"
    )
    stack = f.let(f"COMMINST @uvm.new_stack <[{signature}]> ({stack})")
    values = " ".join((f.let("COMMINST @uvm.current_stack"), *f.values(passed)))
    swap = f"SWAPSTACK {stack} RET_WITH <{spell_all(back)}> PASS_VALUES"
    f.let_many(f"{swap} <stackref {spell_all(passed)}> ({values})", back)
    f.nested()
    f.let_many(f"{swap} <> ()", back)
