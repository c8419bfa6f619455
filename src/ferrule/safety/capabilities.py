"""Gives every pointer its capability, and every access its check.

Assumes the output of `lower`. Each pointer becomes a lower and an address. Arithmetic changes only
the address, so a pointer keeps the capability of the object it was derived from wherever it points.
A lower comes only from a symbol, a local, a shadow slot, a call or the runtime, and never from an
integer. Every access through a pointer is preceded by a full check of its own; later passes weaken
those, and the validator checks what they did.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

from ferrule.ir import cfg, entries, ops, raw, types
from ferrule.ir.builder import Builder
from ferrule.ir.checks import Check
from ferrule.ir.entries import shape_of
from ferrule.ir.module import Function
from ferrule.ir.opcode import Op
from ferrule.ir.types import CAP, I64, VOID, Signature, Type, is_pointer
from ferrule.ir.values import PLAIN, Call, Value, const, redirect
from ferrule.safety import bulk
from ferrule.safety.locals import Locals

Pair = tuple[Value, Value]  # lower, address
_POINTER_KINDS = ("uptr", "ufuncptr")
_THROUGH_POINTERS = {ops.CCALL: raw.ENTER, ops.TAILCALL: raw.TAIL_ENTER}


def insert_checks(function: Function) -> None:
    _Splitter(function).run()


class _Splitter(Builder):
    def __init__(self, function: Function) -> None:
        super().__init__(function, function.blocks[0])
        self.pairs: dict[Value, Pair] = {}
        self.locals = Locals(self)

    def run(self) -> None:
        for block in self.function.blocks:
            block.params = self.split_definitions(block.params)
            for inst in self.restart(block):
                args = inst.args
                for arg in args:
                    if arg.forward is not None:
                        redirect(args)
                        break
                rule = _RULES.get(inst.op)
                if rule is None:
                    block.insts.append(inst)
                else:
                    self.loc = inst.loc
                    rule(self, inst)
                for edge in inst.exits:
                    redirect(edge.args)
                    edge.args = self.split(edge.args)
        self.locals.finish()
        cfg.put_in_order(self.function)

    def pair(self, pointer: Value) -> Pair:
        if pointer.op is ops.CONST:
            return const(CAP, 0), const(I64, pointer.aux)
        if pointer.op is ops.SYMBOL:
            return pointer.aux.viewed_as(CAP), pointer.aux.viewed_as(I64)
        return self.pairs[pointer]

    def split(self, values: Sequence[Value]) -> list[Value]:
        """Each pointer as its address, then its lower."""
        words: list[Value] = []
        for value in values:
            if value.type.kind in _POINTER_KINDS:
                words += self.pair(value)[::-1]
            else:
                words.append(value)
        return words

    def split_definitions(self, values: Sequence[Value]) -> list[Value]:
        for value in values:
            if value.type.kind in _POINTER_KINDS:
                self.pairs[value] = Value(value.op, CAP, []), Value(value.op, I64, [])
        return self.split(values)

    def keep(self, inst: Value, op: Op, args: list[Value]) -> None:
        inst.op, inst.args = op, args
        self.block.insts.append(inst)

    def checked(self, pointer: Value, type_: Type, writes: bool) -> Value:
        """The address of an access, once it has been checked."""
        lower, address = self.pair(pointer)
        self.emit(raw.CHECK, VOID, [lower, address], _check(type_.size, writes))
        return address

    def define(self, inst: Value, words: Sequence[Value]) -> None:
        self.pairs[inst] = words[0], words[1]


@lru_cache(maxsize=64)
def _check(size: int, writes: bool) -> Check:
    return Check(0, size, writes)


@lru_cache(maxsize=1024)
def split_signature(signature: Signature) -> Signature:
    def words(of: Sequence[Type]) -> list[Type]:
        return [word for type_ in of for word in ((I64, CAP) if is_pointer(type_) else (type_,))]

    return types.signature(words(signature.params), words(signature.results))


def _load(s: _Splitter, inst: Value) -> None:
    address = s.checked(inst.args[0], inst.type, writes=False)
    if not is_pointer(inst.type):
        s.keep(inst, raw.READ, [address])
    elif inst.aux.order != PLAIN.order:
        s.define(inst, s.enter(entries.LOAD_POINTER, address))
    else:
        loaded = s.emit(raw.READ, I64, [address], inst.aux)
        s.pairs[inst] = s.emit(raw.READ_LOWER, CAP, [address], inst.aux), loaded


def _store(s: _Splitter, inst: Value) -> None:
    pointer, value = inst.args
    address = s.checked(pointer, value.type, writes=True)
    if not is_pointer(value.type):
        s.keep(inst, raw.WRITE, [address, value])
    elif inst.aux.order != PLAIN.order:
        s.enter(entries.EXCHANGE_POINTER, address, *s.pair(value))
    else:
        lower, stored = s.pair(value)
        s.keep(inst, raw.WRITE, [address, stored])
        s.emit(raw.WRITE_LOWER, VOID, [address, lower], inst.aux)


def _swap_if(s: _Splitter, inst: Value) -> None:
    pointer, expected, desired = inst.args
    address = s.checked(pointer, expected.type, writes=True)
    if not is_pointer(expected.type):
        s.keep(inst, raw.SWAP_IF, [address, expected, desired])
        return
    wanted = s.pair(expected)[1]
    old = s.enter(entries.SWAP_POINTER_IF, address, wanted, *s.pair(desired))
    s.define(inst.results[0], old)
    inst.results[1].forward = s.apply(ops.EQ, old[1], wanted)


def _update(s: _Splitter, inst: Value) -> None:
    pointer, operand = inst.args
    address = s.checked(pointer, operand.type, writes=True)
    if is_pointer(operand.type):
        assert inst.aux.operation == "XCHG"
        s.define(inst, s.enter(entries.EXCHANGE_POINTER, address, *s.pair(operand)))
    else:
        s.keep(inst, raw.UPDATE, [address, operand])


def _add(s: _Splitter, inst: Value) -> None:
    lower, address = s.pair(inst.args[0])
    s.pairs[inst] = lower, s.emit(ops.ADD, I64, [address, inst.args[1]])


def _cast(s: _Splitter, inst: Value) -> None:
    source = inst.args[0]
    if not is_pointer(source.type):
        s.pairs[inst] = s.enter(entries.RECOVER, source)[0], source
    elif is_pointer(inst.type):
        s.pairs[inst] = s.pair(source)
    else:
        lower, inst.forward = s.pair(source)
        s.enter(entries.EXPOSE, lower)


def _project(s: _Splitter, inst: Value) -> None:
    inst.forward = s.pair(inst.args[0])[inst.op is ops.ADDRESS]


def _combine(s: _Splitter, inst: Value) -> None:
    first, address = inst.args
    s.pairs[inst] = first if inst.op is raw.POINTER else s.pair(first)[0], address


def _on_addresses(s: _Splitter, inst: Value) -> None:
    if inst.args[0].type.kind in _POINTER_KINDS:
        inst.args = [s.pair(arg)[1] for arg in inst.args]
    s.block.insts.append(inst)


def _select(s: _Splitter, inst: Value) -> None:
    if not is_pointer(inst.type):
        s.block.insts.append(inst)
        return
    condition, if_true, if_false = inst.args
    choices = zip(s.pair(if_true), s.pair(if_false), strict=True)
    s.define(inst, [a if a is b else s.apply(ops.SELECT, condition, a, b) for a, b in choices])


def _keep_alive(s: _Splitter, inst: Value) -> None:
    s.keep(inst, raw.KEEP, s.split(inst.args)[-1:])


def _call(s: _Splitter, inst: Value) -> None:
    callee, *args = inst.args
    signature = inst.aux.signature
    if inst.op in _THROUGH_POINTERS:
        lower, callee = s.pair(callee)
        known = (
            callee.aux if callee.op is ops.SYMBOL and callee.aux.viewed_as(CAP) is lower else None
        )
        if not (isinstance(known, Function) and _same_shape(known.signature, signature)):
            callee = s.emit(raw.CHECK_CALL, I64, [lower, callee], shape_of(signature))
    # A throw may not pass through C, whose locals and jump buffers would outlive their frames.
    no_throw = inst.aux.no_throw or (inst.op is ops.CCALL and not inst.exits)
    inst.aux = Call(split_signature(signature), no_throw, inst.aux.convention)
    inst.results = s.split_definitions(inst.results)
    s.keep(inst, _THROUGH_POINTERS.get(inst.op, inst.op), [callee, *s.split(args)])


def _same_shape(one: Signature, other: Signature) -> bool:
    return one is other or shape_of(one) == shape_of(other)


def _return(s: _Splitter, inst: Value) -> None:
    s.keep(inst, ops.RET, s.split(inst.args))


def _local(s: _Splitter, inst: Value) -> None:
    lower = s.locals.make(inst.aux, *inst.args)
    s.pairs[inst] = lower, s.apply(raw.BASE, lower)


def _mark_locals(s: _Splitter, inst: Value) -> None:
    inst.forward = s.locals.mark()


def _end_locals(s: _Splitter, inst: Value) -> None:
    s.enter(entries.END_LOCALS, inst.args[0])


def _set_jump(s: _Splitter, inst: Value) -> None:
    buffer, saves_signals = inst.args
    context = s.enter(entries.SET_JUMP, *s.pair(buffer), s.locals.frame_token(), saves_signals)
    inst.forward = s.emit(ops.TRUNC, inst.type, [*s.enter(entries.SAVE_CONTEXT, *context)])


def _copy(s: _Splitter, inst: Value) -> None:
    destination, source, size = inst.args
    bulk.copy(s, s.pair(destination), s.pair(source), size, inst.aux)


def _fill(s: _Splitter, inst: Value) -> None:
    destination, byte, size = inst.args
    bulk.fill(s, s.pair(destination), byte, size)


_RULES: dict[Op, Callable[[_Splitter, Value], None]] = {
    ops.LOAD: _load,
    ops.STORE: _store,
    ops.CMPXCHG: _swap_if,
    ops.ATOMICRMW: _update,
    ops.MEMCOPY: _copy,
    ops.MEMFILL: _fill,
    ops.PTRADD: _add,
    ops.PTRCAST: _cast,
    **dict.fromkeys((ops.ADDRESS, raw.LOWER), _project),
    **dict.fromkeys((ops.WITHADDRESS, raw.POINTER), _combine),
    **dict.fromkeys((ops.EQ, ops.NE, ops.ULT, ops.ULE, ops.UGT, ops.UGE), _on_addresses),
    ops.SELECT: _select,
    raw.KEEP: _keep_alive,
    **dict.fromkeys((*_THROUGH_POINTERS, raw.ENTER, raw.TAIL_ENTER), _call),
    ops.RET: _return,
    **dict.fromkeys((ops.LOCAL, ops.DYNLOCAL), _local),
    ops.MARKLOCALS: _mark_locals,
    ops.ENDLOCALS: _end_locals,
    ops.SETJMP: _set_jump,
}
