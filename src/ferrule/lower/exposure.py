"""Lets C call Mu: through a function of C's kind that sets the cookie and calls the Mu one.

No exception may pass through C's frames, whose locals and jump buffers it would leave behind.
"""

from __future__ import annotations

from collections.abc import Callable

from ferrule import abi
from ferrule.ir import common, ops, raw, types
from ferrule.ir.builder import Builder
from ferrule.ir.module import Exposed, Function, Module
from ferrule.ir.types import I64, VOID, Signature, Type
from ferrule.ir.values import Call, Value, const
from ferrule.lower import layout, services
from ferrule.lower.calls import checked_code
from ferrule.lower.identity import digest
from ferrule.lower.places import RULES, Managed
from ferrule.lower.references import target_of
from ferrule.lower.sweep import Parts

# Builds the funcref to call, and its cookie.
_Target = Callable[[Builder], tuple[Value, Value]]


def _define(thunk: Function, target: _Target) -> None:
    b, signature = Builder(thunk, thunk.add_block()), thunk.signature
    b.loc = thunk.loc
    args = [b.block.add_param(type_) for type_ in signature.params]
    function, cookie = target(b)
    outer = b.read(I64, b.apply(raw.THREAD), layout.THREAD_COOKIE)
    b.write(b.apply(raw.THREAD), layout.THREAD_COOKIE, cookie)
    how = Call(signature, no_throw=True)
    call = b.emit_many(ops.CALL, signature.results, [function, *args], how)
    b.write(b.apply(raw.THREAD), layout.THREAD_COOKIE, outer)
    b.emit(ops.RET, VOID, list(call.results))


def replace_by_thunk(module: Module, exposed: Exposed) -> None:
    """For `.expose`."""
    function = exposed.function
    thunk = Function(exposed.name, function.signature, exposed.value.type, loc=exposed.loc)
    module.symbols[exposed.name] = thunk
    for view in exposed._views.values():
        view.aux = thunk
    if exposed.is_defined:
        _define(thunk, lambda _: (function.value, const(I64, exposed.cookie)))


def _shared_thunk_name(signature: Type) -> str:
    return f"{abi.RUNTIME_PREFIX}exposed:{digest(signature)}"


def add_shared_thunk(module: Module, inst: Value) -> None:
    """For `@uvm.native.expose`: one thunk serves every function with this signature."""
    signature = target_of(inst)
    assert isinstance(signature, Signature)

    def target(b: Builder) -> tuple[Value, Value]:
        exposed = b.read(I64, b.apply(raw.THREAD), layout.THREAD_EXPOSED)
        record = b.read(I64, exposed, layout.EXPOSED_FUNCTION)
        function = b.emit(raw.FORGE, types.funcref(signature), [record])
        return function, b.read(I64, exposed, layout.EXPOSED_COOKIE)

    name = _shared_thunk_name(signature)
    if name not in module.symbols:
        thunk = Function(name, signature, linkage="weak", loc=inst.loc)
        thunk.checks_stack = False  # a signal's handler must not run before THREAD_EXPOSED is read
        module.symbols[name] = thunk
        _define(thunk, target)


@RULES.of(raw.FORGE)
def _forge(b: Managed, inst: Value) -> Parts:
    return [b.forge(*inst.args)]


@RULES.of(common.EXPOSE)
def _expose(b: Managed, inst: Value) -> Parts:
    function, cookie = inst.args
    checked_code(b, function)
    thunk = b.module.symbols[_shared_thunk_name(target_of(inst))].viewed_as(I64)
    (exposed,) = b.enter(services.EXPOSE, thunk, b.word(function), cookie)
    return [b.emit(raw.POINTER, inst.type, [b.forge(exposed), exposed])]


@RULES.of(common.UNEXPOSE)
def _unexpose(b: Managed, inst: Value) -> None:
    (pointer,) = inst.args
    lower = b.bits(b.apply(raw.LOWER, pointer))
    b.enter(services.UNEXPOSE, lower, b.apply(ops.ADDRESS, pointer))
