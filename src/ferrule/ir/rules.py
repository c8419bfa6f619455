"""The typing rules: from the types that an instruction spells to those of its operands and results.

The parser reads the spelled types from the text. The printer and the verifier recover them from an
instruction with `spelled_types`, so all three agree on one rule for each row of the opcode table.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, Final, NamedTuple

from ferrule.ir import common, ops, types
from ferrule.ir.opcode import Op
from ferrule.ir.types import I1, PTR, REF, VOID, Signature, Type, is_pointer
from ferrule.ir.values import Value


class IllTyped(Exception):
    """The message says what was expected."""


class Typing(NamedTuple):
    operands: tuple[Type, ...]
    results: tuple[Type, ...]


MAX_INT_BITS: Final = 128
MAX_NESTING: Final = 64  # of aggregates within aggregates
MAX_SCALARS: Final = 1024  # in one value, and in a signature's parameters or results

# Forms whose first operand is a location: an iref or, with PTR in the text, a pointer.
ADDRESSING: Final = frozenset(("field", "element", "shift", "varpart"))
ACCESSING: Final = frozenset(("load", "store", "cmpxchg", "atomicrmw"))
LOCATED: Final = ADDRESSING | ACCESSING
ALLOCATIONS: Final = (ops.NEW, ops.NEWHYBRID, ops.ALLOCA, ops.ALLOCAHYBRID)

_FIXED_TERMS: Final = {
    **{f"i{bits}": types.integer(bits) for bits in (1, 6, 8, 32, 52, 64)},
    "double": types.DOUBLE,
    "ptr": PTR,
    "cap": types.CAP,
    "ref": REF,
    "tagref64": types.TAGREF64,
    "stackref": types.STACKREF,
    "cursor": types.FRAMECURSORREF,
    "bytes": common.PREDEFINED["uvm.meta.bytes.r"],
    "refs": common.PREDEFINED["uvm.meta.refs.r"],
    "handler": types.make("funcref", (common.PREDEFINED["uvm.meta.trap_handler.sig"],)),
}


def lane(type_: Type) -> Type:
    """A vector's element, or a scalar itself."""
    return type_.members[0] if type_.kind == "vector" else type_


def is_sized(type_: Type) -> bool:
    return type_.kind not in ("void", "hybrid") and not isinstance(type_, Signature)


@lru_cache(maxsize=1 << 12)
def strong(type_: Type) -> Type:
    """The type of the value that a location of this type holds: a weakref gives a ref."""
    if type_.kind == "weakref":
        return types.ref(type_.members[0])
    if type_.is_native or type_.kind not in types.AGGREGATES:
        return type_
    return types.make(type_.kind, map(strong, type_.members), type_.count)


def is_value(type_: Type) -> bool:
    return is_sized(type_) and type_.scalars <= MAX_SCALARS and strong(type_) is type_


def _kinds(*kinds: str) -> Callable[[Type], bool]:
    return lambda type_: type_.kind in kinds


def _lanes(*kinds: str) -> Callable[[Type], bool]:
    return lambda type_: lane(type_).kind in kinds


_EQUATABLE = ("int", "uptr", "ufuncptr", "ref", "iref", "funcref", "capability", *types.OPAQUE)
# Each class of types: how an error describes it, and its test.
_CLASSES: Final[dict[str, tuple[str, Callable[[Type], bool]]]] = {
    "int": ("an integer type", _kinds("int")),
    "word": ("an integer type of at most 64 bits", lambda t: t.kind == "int" and t.count <= 64),
    "ints": ("an integer type, or a vector of one", _lanes("int")),
    "floats": ("a floating-point type, or a vector of one", _lanes(*types.FLOATS)),
    "numbers": ("a number type, or a vector of one", _lanes("int", *types.FLOATS)),
    "bools": ("int<1>, or a vector of it", lambda type_: lane(type_) is I1),
    "equatable": ("an integer, pointer or reference type", _lanes(*_EQUATABLE)),
    "swappable": ("an integer, pointer or reference type", _kinds(*_EQUATABLE, "weakref")),
    "scalar": ("a scalar type", lambda t: is_sized(t) and t.kind not in types.AGGREGATES),
    "ordered": ("an integer, pointer or iref type", _lanes("int", "uptr", "ufuncptr", "iref")),
    "reference": ("a ref, iref or funcref type", _kinds("ref", "iref", "funcref")),
    "castable": ("an integer or pointer type", _kinds("int", "uptr", "ufuncptr")),
    "pointer": ("a pointer type", is_pointer),
    "ufuncptr": ("a ufuncptr type", _kinds("ufuncptr")),
    "pinnable": (
        "a ref or iref to a type that holds no reference",
        lambda type_: type_.kind in ("ref", "iref") and type_.members[0].is_native,
    ),
    "value": (
        f"a type for a variable (sized, no weakref, {MAX_SCALARS} scalars at most)",
        is_value,
    ),
    "sized": ("a type with a size", is_sized),
    "fixed": ("a type of fixed size", lambda type_: is_sized(type_) or type_ is VOID),
    "any": ("a type, not a signature", lambda type_: not isinstance(type_, Signature)),
    "native": (
        "a type that holds no reference",
        lambda type_: type_.is_native and not isinstance(type_, Signature),
    ),
    "struct": ("a struct type", _kinds("struct")),
    "record": ("a struct or hybrid type", _kinds("struct", "hybrid")),
    "hybrid": ("a hybrid type", _kinds("hybrid")),
    "sequence": ("an array or vector type", _kinds("array", "vector")),
    "vector": ("a vector type", _kinds("vector")),
    "signature": ("a signature", _kinds("signature")),
    "native_signature": (
        "a signature that holds no reference",
        lambda type_: isinstance(type_, Signature) and type_.is_native,
    ),
}


def require(type_: Type, class_: str) -> None:
    description, test = _CLASSES[class_]
    if not test(type_):
        raise IllTyped(f"expected {description}, found {type_}")


def require_well_formed(type_: Type) -> None:
    """Check a type's own constructor. Its members are checked on their own."""
    kind, members = type_.kind, type_.members
    if type_.depth > MAX_NESTING:
        raise IllTyped(f"expected a type nested at most {MAX_NESTING} deep")
    if kind == "int" and not 1 <= type_.count <= MAX_INT_BITS:
        raise IllTyped(f"expected a width from 1 to {MAX_INT_BITS}, found {type_.count}")
    if kind in types.AGGREGATES:
        if not members or (kind in ("array", "vector") and not type_.count):
            raise IllTyped(f"expected at least one member in a {kind}")
        for member in members:
            require(member, "scalar" if kind == "vector" else "sized")
    elif isinstance(type_, Signature):
        for member in members:
            require(member, "value")
        for side in (type_.params, type_.results):
            if sum(member.scalars for member in side) > MAX_SCALARS:
                raise IllTyped(f"expected at most {MAX_SCALARS} scalars each way in a signature")
        if kind == "variadic" and type_.params[-1:] != (PTR,):
            raise IllTyped("expected a pointer as a variadic signature's last parameter")
    elif members:
        require(members[0], _TARGETS.get(kind, "any"))


_TARGETS: Final = {"funcref": "signature", "ufuncptr": "native_signature", "uptr": "native"}


def lists_results(op: Op, count: int) -> bool:
    """Whether an instruction with `count` values has them as its `results`, or is its value."""
    return count > 1 or op.form in ("call", "trap", "watchpoint", "swapstack", "x87")


def values_of(inst: Value) -> Sequence[Value]:
    """The values that an instruction defines."""
    return inst.results if inst.type is VOID else (inst,)


def operand_count(inst: Value) -> int:
    """How many of an instruction's `args` come before its keep-alives."""
    form = inst.op.form
    if form == "call":
        return 1 + int(inst.aux.signature.count)
    if form == "swapstack":
        return 2 if inst.aux.throws else 1 + len(inst.aux.passed)
    return 0 if form in ("trap", "watchpoint") else len(inst.args)


def through_pointer(inst: Value) -> bool:
    return inst.op.form in LOCATED and is_pointer(inst.args[0].type)


def spelled_types(inst: Value) -> tuple[Type, ...]:
    """What the text of a regular, aggregate or located instruction has in angle brackets."""
    op, args = inst.op, inst.args
    if op.form == "regular":
        return tuple(
            _target(found) if is_wrapped else found
            for is_result, index, is_wrapped in _binders(op)
            for found in [(values_of(inst) if is_result else args)[index].type]
        )
    first = args[0].type
    if op.form in ("element", "shift"):
        return (_target(first), args[1].type)
    if op.form in ACCESSING and first is PTR:
        return (inst.type if op is ops.LOAD else args[1].type,)
    return (_target(first) if op.form in LOCATED else first,)


def _target(type_: Type) -> Type:
    return type_.members[0] if type_.kind in types.INDIRECT else type_


@cache
def _binders(op: Op) -> list[tuple[bool, int, bool]]:
    """Where each type variable first shows: in a result?, at which index, behind a reference?"""
    terms = [(False, *place) for place in enumerate(op.operands)]
    terms += [(True, *place) for place in enumerate(op.results)]
    return [
        next(
            (is_result, index, term != name)
            for is_result, index, term in terms
            if term in (name, f"ref({name})", f"iref({name})", f"funcref({name})")
        )
        for name in op.variables
    ]


@lru_cache(maxsize=1 << 14)
def typing_of(op: Op, spelled: tuple[Type, ...], aux: Any = None, pointer: bool = False) -> Typing:
    """The rule of a regular, aggregate or located instruction. `aux` is an index or an Access."""
    if op.form == "regular":
        return _regular(op, spelled)
    if op.form in ("extractvalue", "insertvalue"):
        (record,) = _spelled(spelled, "struct")
        require(record, "value")
        member = _field(record, aux)
        if op is ops.EXTRACTVALUE:
            return Typing((record,), (member,))
        return Typing((record, member), (record,))
    if pointer and spelled:
        require(spelled[0], "native")
    at = types.uptr if pointer else types.iref
    return (_addressing if op.form in ADDRESSING else _accessing)(op, spelled, aux, at)


def _spelled(spelled: tuple[Type, ...], *classes: str) -> tuple[Type, ...]:
    if len(spelled) != len(classes):
        raise IllTyped(f"expected {counted(len(classes), 'type')}, found {len(spelled)}")
    for type_, class_ in zip(spelled, classes, strict=True):
        require(type_, class_)
    return spelled


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _field(record: Type, index: int) -> Type:
    fields = len(record.members) - (record.kind == "hybrid")
    if not 0 <= index < fields:
        raise IllTyped(f"expected a field index below {fields} for {record}, found {index}")
    return record.members[index]


def _regular(op: Op, spelled: tuple[Type, ...]) -> Typing:
    bound = dict(zip(op.variables, _spelled(spelled, *op.variables.values()), strict=True))
    if op in _RELATIONS:
        expectation, holds = _RELATIONS[op]
        if not holds(*spelled):
            raise IllTyped(f"expected {expectation}, found {' and '.join(map(str, spelled))}")
    operands = tuple(_evaluate(term, bound) for term in op.operands)
    results = tuple(_evaluate(term, bound) for term in op.results)
    for type_ in (*operands, *results):
        require(type_, "value")
    return Typing(operands, results)


def _evaluate(term: str, bound: dict[str, Type]) -> Type:
    constructor, _, inner = term.partition("(")
    if not inner:
        return bound.get(term) or _FIXED_TERMS[term]
    first = bound[inner[0]]
    if constructor == "bool":
        return types.vector(I1, first.count) if first.kind == "vector" else I1
    if constructor == "element":
        return first.members[0]
    if constructor == "shuffled":
        return types.vector(first.members[0], bound["M"].count)
    if constructor == "pinned":
        return types.uptr(first.members[0])
    return types.make(constructor, (first,))


def _lane_count(type_: Type) -> int:
    return type_.count if type_.kind == "vector" else 0


def _same_lanes(one: Type, other: Type) -> bool:
    return _lane_count(one) == _lane_count(other)


def _widens(source: Type, target: Type) -> bool:
    return _same_lanes(source, target) and lane(source).count < lane(target).count


def _bits(type_: Type) -> int:
    return lane(type_).count * (_lane_count(type_) or 1)


_WIDER = ("a wider second type, with as many elements", _widens)
_NARROWER = ("a narrower second type, with as many elements", lambda a, b: _widens(b, a))
_AS_MANY = ("two scalars, or two vectors of one length", _same_lanes)
# What a row's shape cannot say: how its types must relate.
_RELATIONS: Final[dict[Op, tuple[str, Callable[..., bool]]]] = {
    **dict.fromkeys((ops.ZEXT, ops.SEXT, ops.FPEXT), _WIDER),
    **dict.fromkeys((ops.TRUNC, ops.FPTRUNC), _NARROWER),
    **dict.fromkeys((ops.FPTOUI, ops.FPTOSI, ops.UITOFP, ops.SITOFP), _AS_MANY),
    ops.BITCAST: ("two types with as many bits", lambda a, b: _bits(a) == _bits(b)),
    ops.REFCAST: ("two refs, two irefs or two funcrefs", lambda a, b: a.kind == b.kind),
    ops.PTRCAST: ("at least one pointer type", lambda a, b: is_pointer(a) or is_pointer(b)),
    ops.SELECT: (
        "int<1>, or a vector as long as the operands",
        lambda condition, chosen: condition is I1 or _same_lanes(condition, chosen),
    ),
    ops.SHUFFLEVECTOR: ("a mask of integers", lambda _, mask: lane(mask).kind == "int"),
    ops.BSWAP: ("a whole number of bytes", lambda type_: lane(type_).count % 8 == 0),
    ops.COPYELEMS: ("a type with a size", is_sized),
}


def _addressing(op: Op, spelled: tuple[Type, ...], aux: Any, at: Callable[[Type], Type]) -> Typing:
    if op is ops.GETFIELDIREF:
        (record,) = _spelled(spelled, "record")
        return Typing((at(record),), (at(_field(record, aux)),))
    if op is ops.GETVARPARTIREF:
        (hybrid,) = _spelled(spelled, "hybrid")
        return Typing((at(hybrid),), (at(hybrid.members[-1]),))
    whole, index = _spelled(spelled, "sized" if op is ops.SHIFTIREF else "sequence", "int")
    return Typing((at(whole), index), (at(whole if op is ops.SHIFTIREF else whole.members[0]),))


_UPDATE_ORDERS = ("RELAXED", "ACQUIRE", "RELEASE", "ACQ_REL", "SEQ_CST")
ORDERS: Final = {
    ops.LOAD: ("NOT_ATOMIC", "RELAXED", "CONSUME", "ACQUIRE", "SEQ_CST"),
    ops.STORE: ("NOT_ATOMIC", "RELAXED", "RELEASE", "SEQ_CST"),
    ops.CMPXCHG: _UPDATE_ORDERS,
    ops.ATOMICRMW: _UPDATE_ORDERS,
    ops.FENCE: ("ACQUIRE", "RELEASE", "ACQ_REL", "SEQ_CST"),
}
UPDATES: Final = ("XCHG", "ADD", "SUB", "AND", "NAND", "OR", "XOR", "MAX", "MIN", "UMAX", "UMIN")


def require_one_of(word: str, allowed: Sequence[str]) -> None:
    if word not in allowed:
        raise IllTyped(f"expected one of {', '.join(allowed)}; found {word or 'none'}")


def _accessing(op: Op, spelled: tuple[Type, ...], aux: Any, at: Callable[[Type], Type]) -> Typing:
    require_one_of(aux.order, ORDERS[op])
    class_ = "sized" if aux.order == "NOT_ATOMIC" else "scalar"
    if op is ops.CMPXCHG:
        require_one_of(aux.failure_order, ("RELAXED", "ACQUIRE", "SEQ_CST"))
        class_ = "swappable"
    elif op is ops.ATOMICRMW:
        require_one_of(aux.operation, UPDATES)
        class_ = "scalar" if aux.operation == "XCHG" else "int"
    (stored,) = _spelled(spelled, class_)
    location, value = at(stored), strong(stored)
    require(value, "value")
    if op is ops.LOAD:
        return Typing((location,), (value,))
    if op is ops.CMPXCHG:
        return Typing((location, value, value), (value, I1))
    return Typing((location, value), () if op is ops.STORE else (value,))


def call_typing(op: Op, callee: Type, of: Type) -> Typing:
    """A CCALL goes through a pointer, a CALL through a funcref, and a TAILCALL through either."""
    is_native = op is ops.CCALL or (op is ops.TAILCALL and is_pointer(callee))
    require(of, "native_signature" if is_native else "signature")
    assert isinstance(of, Signature)
    if not is_native:
        callee = types.funcref(of)
    elif callee is not PTR and callee is not (exact := types.make("ufuncptr", (of,))):
        raise IllTyped(f"expected {exact} or {PTR} as the callee's type, found {callee}")
    return Typing((callee, *of.params), () if op is ops.TAILCALL else of.results)
