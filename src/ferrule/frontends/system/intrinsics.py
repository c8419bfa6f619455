"""The IR for each `@intrinsic` of the dialect, and for calls that are not expanded."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Final, NoReturn

from ferrule.frontends.system.dialect.marks import Callee, Mark, marks_of, scalar_of
from ferrule.frontends.system.dialect.memory import Pointer
from ferrule.frontends.system.emitter import Emitter, Operand, class_of
from ferrule.frontends.system.symbols import Misuse, Prototype, prototype
from ferrule.ir import ops, raw
from ferrule.ir.opcode import Op
from ferrule.ir.types import CAP, CHUNK, DOUBLE, I1, I8, I64, PTR, VOID, Signature
from ferrule.ir.values import PLAIN, TRUSTED, Access, Call, Local, Value, const

_ATOMIC: Final = Access("SEQ_CST", trusted=True)
_RELEASE: Final = Access("RELEASE", trusted=True)


def call_function(
    emitter: Emitter, source: Callable[..., Any], how: Mark, args: Sequence[Operand]
) -> Operand:
    function, declared = emitter.symbols.function(source, how)
    if how.cold:
        emitter.seldom()
    return _call(emitter, ops.CCALL, function.value, Call(function.signature), declared, args)


def call_callee(emitter: Emitter, callee: Callee, args: Sequence[Operand]) -> Operand:
    params = callee.params
    if params and params[-1] is ...:
        extra = args[len(params) - 1 :]
        params = (*params[:-1], *(float if class_of(arg) is float else int for arg in extra))
    declared = prototype(params, callee.result)
    call = Call(declared.signature())
    if callee.kind == "indirect":
        target, *args = args
        if class_of(target) is Pointer:
            return _call(emitter, ops.CCALL, emitter.pointer(target), call, declared, args)
        return _call(emitter, raw.ENTER, emitter.word(target), call, declared, args)
    function = emitter.symbols.callee(callee)
    if function.foreign:
        call = call._replace(convention="foreign")
    elif PTR in call.signature.members:
        return _call(emitter, ops.CCALL, function.value, call, declared, args)
    return _call(emitter, raw.ENTER, function.viewed_as(I64), call, declared, args)


def _call(
    emitter: Emitter,
    op: Op,
    target: Value,
    call: Call,
    declared: Prototype,
    args: Sequence[Operand],
) -> Operand:
    signature: Signature = call.signature
    if len(args) != len(signature.params):
        raise Misuse(f"expected {len(signature.params)} arguments, not {len(args)}")
    values = [emitter.to_type(*pair) for pair in zip(args, signature.params, strict=True)]
    inst = emitter.emit_many(op, signature.results, [target, *values], call)
    if declared.result is NoReturn:
        _unreachable(emitter)
    results = tuple(map(emitter.to_operand, inst.results, declared.results))
    return results if isinstance(declared.result, tuple) else next(iter(results), None)


def _constant(operand: Operand, kind: Any, what: str) -> Any:
    if not isinstance(operand, kind):
        raise Misuse(f"{what} must be a constant")
    return operand


def _unreachable(emitter: Emitter) -> None:
    emitter.seldom()
    emitter.emit(ops.FAULT, VOID, [], "unreachable")
    emitter.leave({})


def _address_of(emitter: Emitter, target: Operand) -> Value:
    if isinstance(target, Callee):
        return emitter.symbols.callee(target).viewed_as(I64)
    marks = marks_of(target)
    if not marks or not marks[0].unit:
        raise Misuse("only a compiled, external or foreign function has an address")
    return emitter.symbols.function(target, marks[0])[0].viewed_as(I64)


def _store_shadow(emitter: Emitter, address: Operand, lower: Operand) -> None:
    args = [emitter.word(address), emitter.to_type(lower, CAP)]
    emitter.emit(raw.WRITE_LOWER, VOID, args, TRUSTED)


def _move_chunks(emitter: Emitter, destination: Operand, source: Operand, count: Operand) -> None:
    offsets = range(0, 16 * _constant(count, int, "the count"), 16)
    chunks = [emitter.read(CHUNK, emitter.word(source), offset) for offset in offsets]
    for offset, chunk in zip(offsets, chunks, strict=True):
        emitter.write(emitter.word(destination), offset, chunk)


def _update(operation: str) -> Callable[..., Operand]:
    def update(emitter: Emitter, address: Operand, operand: Operand, kind: Any) -> Operand:
        value = emitter.to_type(operand, scalar_of(kind).type)
        access = _ATOMIC._replace(operation=operation)
        old = emitter.emit(raw.UPDATE, value.type, [emitter.word(address), value], access)
        return emitter.to_operand(old, kind)

    return update


def _compare_and_swap(
    emitter: Emitter, address: Operand, expected: Operand, desired: Operand, kind: Any
) -> Operand:
    type_ = scalar_of(kind).type
    args = [emitter.word(address), *(emitter.to_type(v, type_) for v in (expected, desired))]
    swap = emitter.emit_many(raw.SWAP_IF, (type_, I1), args, _ATOMIC)
    return emitter.to_operand(swap.results[0], kind)


def _text(emitter: Emitter, constant: Operand) -> Value:
    data = constant.encode() if isinstance(constant, str) else _constant(constant, bytes, "text")
    return emitter.symbols.text(data).viewed_as(I64)


def _scratch(emitter: Emitter, size: Operand) -> Value:
    local = Local(_constant(size, int, "the size"), 16, escapes=False)
    return emitter.apply(raw.BASE, emitter.emit(raw.FRAME, CAP, [], local))


def _moved(emitter: Emitter, pointer: Operand, distance: Operand) -> Value:
    value = emitter.pointer(pointer)
    return value if distance == 0 else emitter.apply(ops.PTRADD, value, emitter.word(distance))


def _check(emitter: Emitter, pointer: Operand, size: Operand, write: Operand) -> Value:
    value = emitter.pointer(pointer)
    address = emitter.apply(ops.ADDRESS, value)
    args = [emitter.apply(raw.LOWER, value), address, emitter.word(size)]
    emitter.emit(raw.CHECK_RANGE, VOID, args, _constant(write, bool, "`write`"))
    return address


def _checked_load(emitter: Emitter, pointer: Operand, kind: Any, offset: Operand) -> Operand:
    location = _moved(emitter, pointer, offset)
    loaded = emitter.emit(ops.LOAD, emitter.stored_type(kind), [location], PLAIN)
    return emitter.to_operand(loaded, kind)


def _checked_store(
    emitter: Emitter, pointer: Operand, kind: Any, operand: Operand, offset: Operand
) -> None:
    value = emitter.to_type(operand, emitter.stored_type(kind))
    emitter.emit(ops.STORE, VOID, [_moved(emitter, pointer, offset), value], PLAIN)


def _return_slot(emitter: Emitter) -> Value:
    emitter.function.inline = "never"
    return emitter.apply(raw.RETURN_SLOT)


def _on_words(op: Op) -> Callable[..., Value]:
    return lambda emitter, *args: emitter.apply(op, *map(emitter.word, args))


# These are functions of their arguments alone, so Python may evaluate them on constants.
PURE: Final[dict[str, Callable[..., Operand]]] = {
    "unlikely": Emitter.truth,
    "wrap": Emitter.word,
    "narrow": lambda e, kind, value: e.to_operand(e.to_type(value, scalar_of(kind).type), kind),
    "below": _on_words(ops.ULT),
    "shift_right": _on_words(ops.LSHR),
    "unsigned_divide": _on_words(ops.UDIV),
    "unsigned_remainder": _on_words(ops.UREM),
    "multiply_high": _on_words(ops.UMULH),
    "leading_zeros": _on_words(ops.CLZ),
    "trailing_zeros": _on_words(ops.CTZ),
    "count_ones": _on_words(ops.POPCOUNT),
    "swap_bytes": _on_words(ops.BSWAP),
    "float_bits": lambda e, value: e.emit(ops.BITCAST, I64, [e.number(value)]),
    "float_from_bits": lambda e, bits: e.emit(ops.BITCAST, DOUBLE, [e.word(bits)]),
}

# The value of one whose Python twin gives None is never used.
INTRINSICS: Final[dict[str, Callable[..., Operand]]] = PURE | {
    "address_of": _address_of,
    "foreign_variable": lambda e, name: e.symbols.declared(name, foreign=True).viewed_as(I64),
    "symbol": lambda e, name: e.symbols.declared(name).viewed_as(I64),
    "load": lambda e, kind, address: e.load(kind, e.word(address)),
    "store": lambda e, kind, address, value: e.store(kind, e.word(address), value),
    "load_word": lambda e, address: e.load(int, e.word(address)),
    "store_word": lambda e, address, value: e.store(int, e.word(address), value),
    "load_shadow": lambda e, address: e.apply(
        raw.BASE, e.emit(raw.READ_LOWER, CAP, [e.word(address)], TRUSTED)
    ),
    "store_shadow": _store_shadow,
    "move_chunks": _move_chunks,
    "zero_chunk": lambda e, address: e.write(
        e.word(address), 0, Value(ops.CONST, CHUNK, [], (const(I64, 0),) * 2)
    ),
    "atomic_load": lambda e, address, kind: e.load(kind, e.word(address), _ATOMIC),
    "atomic_store": lambda e, address, value, kind: e.store(kind, e.word(address), value, _ATOMIC),
    "store_release": lambda e, address, value, kind: e.store(
        kind, e.word(address), value, _RELEASE
    ),
    "atomic_exchange": _update("XCHG"),
    "atomic_add": _update("ADD"),
    "compare_and_swap": _compare_and_swap,
    "fence": lambda e: e.emit(ops.FENCE, VOID, [], Access("SEQ_CST")),
    "text": _text,
    "scratch": _scratch,
    "local": lambda e, size: e.emit(
        ops.LOCAL, PTR, [], Local(_constant(size, int, "the size"), 16)
    ),
    "Pointer.at": lambda e, pointer, address: e.apply(
        ops.WITHADDRESS, e.pointer(pointer), e.word(address)
    ),
    "Pointer.check": _check,
    "Pointer.load": _checked_load,
    "Pointer.store": _checked_store,
    "Pointer.copy_from": lambda e, destination, source, size: e.emit(
        ops.MEMCOPY, VOID, [e.pointer(destination), e.pointer(source), e.word(size)], 1
    ),
    "Pointer.fill": lambda e, destination, byte, size: e.apply(
        ops.MEMFILL, e.pointer(destination), e.to_type(byte, I8), e.word(size)
    ),
    "thread": lambda e: e.apply(raw.THREAD),
    "return_slot": _return_slot,
    "poll": lambda e: e.apply(raw.POLL),
    "prefetch": lambda e, address: e.apply(raw.PREFETCH, e.word(address)),
    "keep": lambda e, value: e.apply(
        raw.KEEP,
        e.apply(raw.LOWER, e.pointer(value)) if class_of(value) is Pointer else e.word(value),
    ),
    "unreachable": _unreachable,
}
