"""Takes optimised surface IR to machine form, leaving pointers and their instructions to `safety`.

Six passes do this, each in terms of what the later ones remove. One scan of a function says which
it needs, and most C functions need none.

    exceptional   EXC on a division or an access becomes a branch
    by_value      structs go to and from C as it expects them
    aggregates    structs, arrays and vectors become their scalars
    operations    what the machine lacks becomes simpler operations
    places        references become words, with their checks and barriers
    words         odd and wide integers, and long double, become words
"""

from __future__ import annotations

from functools import lru_cache
from typing import Final

from ferrule import abi
from ferrule.ir import common, ops, raw, types
from ferrule.ir.module import Exposed, Function, Global, Module
from ferrule.ir.opcode import Op
from ferrule.ir.types import CHUNK, I1, Signature, Type
from ferrule.lower import (  # noqa: F401 (most are imported for the rules that they register)
    accesses,
    bundle,
    calls,
    control,
    conversions,
    exposure,
    fields,
    long_double,
    operations,
    references,
    tagrefs,
)
from ferrule.lower.aggregates import AGGREGATES, Aggregates
from ferrule.lower.by_value import ByValue, Convention, passes_structs
from ferrule.lower.cleanups import Cleanups
from ferrule.lower.exceptional import TESTED_OPERAND, ExceptionalEdges
from ferrule.lower.narrow import NarrowIntegers
from ferrule.lower.operations import MACHINE_INTS, Operations
from ferrule.lower.places import MU_ONLY, Managed
from ferrule.lower.sweep import refusal
from ferrule.lower.words import Words

_EXCEPTIONAL, _AGGREGATES, _OPERATIONS, _MANAGED, _WORDS, _TOO_LARGE = (1 << n for n in range(6))
_PASSES: Final = (
    (ExceptionalEdges, _EXCEPTIONAL),
    (ByValue, _AGGREGATES),
    (Aggregates, _AGGREGATES),
    (NarrowIntegers, _MANAGED),
    (Operations, _OPERATIONS),
    (Managed, _MANAGED),
    (Cleanups, _MANAGED),
    (Words, _WORDS),
)

MOST_SCALARS: Final = 2048  # in one value
MOST_BITS: Final = 4096  # in one integer


def prepare(module: Module) -> None:
    """Flatten every signature, and add what Mu's globals need. Runs once, before `legalise`."""
    for symbol in list(module.symbols.values()):
        if isinstance(symbol, Exposed):
            exposure.replace_by_thunk(module, symbol)
    for inst in bundle.mu_instructions(module):
        if inst.op is common.EXPOSE:
            exposure.add_shared_thunk(module, inst)
    functions = [symbol for symbol in module.symbols.values() if isinstance(symbol, Function)]
    for function in functions:
        if not function.foreign and any(map(_needs_for_type, function.signature.members)):
            _flatten_signature(function, module)
    bundle.mark_pinnable_allocations(module)
    cells = [
        symbol
        for symbol in module.symbols.values()
        if isinstance(symbol, Global) and symbol.value.type.kind == "iref"
    ]
    if cells:
        bundle.make_cells(module, cells)


def machine_types(type_: Type) -> list[Type]:
    """The scalars in which a value is passed to a function, or returned."""
    return Words.flat_types(Managed.flat_types(Aggregates.flat_types([type_])))


def machine_signature(of: Signature) -> Signature:
    return Words.flat_signature(Managed.flat_signature(Aggregates.flat_signature(of)))


def _flatten_signature(function: Function, module: Module) -> None:
    signature = function.signature
    for type_ in signature.members:
        if _needs_for_type(type_) & _TOO_LARGE:
            raise refusal(function.loc, _too_large(type_))
    if types.is_pointer(function.value.type) and passes_structs(signature):
        convention = Convention(signature)
        widths = [len(pieces) if pieces else 1 for pieces in convention.params]
        _spread_summary(function, widths, first=convention.results.count(None))
        function.signature = convention.signature
        if function.blocks:
            _require_small_values(function)
            ByValue(function, module).adopt(convention)
    _spread_summary(function, [len(machine_types(param)) for param in function.signature.params])
    function.signature = machine_signature(function.signature)
    if len(function.signature.members) > abi.OVERFLOW_WORDS // 2:
        limit = abi.OVERFLOW_WORDS // 2
        raise refusal(function.loc, f"a signature may have {limit} scalars at most")


def _spread_summary(function: Function, widths: list[int], first: int = 0) -> None:
    """Renumber the masks for parameters that become `widths` many each, after `first` new ones."""

    def spread(mask: int) -> int:
        flat = mask >> len(widths)
        for index, width in reversed(list(enumerate(widths))):
            flat = flat << width | ((1 << width) - 1) * (mask >> index & 1)
        return flat << first

    # Only a lone pointer was followed, so the capabilities in any other value count as captured.
    params = enumerate(function.signature.params)
    unknown = sum(1 << n for n, param in params if param.kind in (*AGGREGATES, *types.MANAGED))
    summary = function.summary
    function.summary = summary._replace(
        captured=spread(summary.captured | unknown) | (1 << first) - 1,
        returned=spread(summary.returned),
    )


def legalise(function: Function, module: Module) -> None:
    """Lower one function. Descriptors that it needs are added to `module`."""
    needs = _scan(function)
    for pass_, need in _PASSES:
        if needs & _TOO_LARGE:
            _require_small_values(function)
        if needs & need:
            pass_(function, module).run()
            if pass_ in (Aggregates, Operations):  # these bring in types of their own
                needs = _scan(function)


def _scan(function: Function) -> int:
    """A bit for each pass that has work here."""
    blocks = function.blocks
    insts = [inst for block in blocks for inst in block.insts]
    uses = {(inst.op, arg.type) for inst in insts for arg in inst.args}
    definitions = {(inst.op, inst.type) for inst in insts}
    carried = {value.type for inst in insts for value in inst.results}
    carried.update(param.type for block in blocks for param in block.params)
    last = [block.insts[-1] for block in blocks]
    carried.update(t for end in last if end.op.form == "call" for t in end.aux.signature.results)
    needs = 0
    for use in uses:
        needs |= _needs_for_use(*use)
    for definition in definitions:
        needs |= _needs_for_definition(*definition)
    for type_ in carried:
        needs |= _needs_for_type(type_)
    if any(end.op in TESTED_OPERAND for end in last):
        needs |= _EXCEPTIONAL
    return needs


@lru_cache(maxsize=1 << 12)
def _needs_for_type(type_: Type) -> int:
    if type_.kind in AGGREGATES:
        return _AGGREGATES | _TOO_LARGE * (_scalar_count(type_) > MOST_SCALARS)
    if type_.kind in types.MANAGED:
        return _MANAGED
    if Words.part_types(type_) is None:
        return 0
    return _OPERATIONS | _WORDS | _TOO_LARGE * (type_.count > MOST_BITS)


@lru_cache(maxsize=1 << 12)
def _scalar_count(type_: Type) -> int:
    if type_.kind not in AGGREGATES:
        return 1
    return sum(map(_scalar_count, type_.members)) * (type_.count or 1)


_MOVES: Final = frozenset((ops.LOAD, ops.STORE, raw.READ, raw.WRITE))
_CONVERSIONS: Final = frozenset((ops.FPTOSI, ops.SITOFP, ops.PTRCAST))
_NEEDS_32_BITS: Final = frozenset(
    (ops.CLZ, ops.CTZ, ops.POPCOUNT, ops.FPTOSI, ops.SITOFP, *operations.OVERFLOWING)
)
_NEEDS_64_BITS: Final = frozenset((ops.SMULH, ops.UMULH, ops.PTRCAST))
_ALWAYS_REWRITTEN: Final = frozenset(
    (ops.FPTOUI, ops.UITOFP, ops.FFALSE, ops.FTRUE, ops.ATOMICRMW, *operations.LIBM)
)


@lru_cache(maxsize=1 << 12)
def _needs_for_use(op: Op, type_: Type) -> int:
    if type_ is CHUNK and op in _MOVES:
        return 0
    if op is ops.CCALL and type_.kind == "ufuncptr":  # a call from Mu, which may have keep-alives
        return _MANAGED
    return _needs_for_type(type_) | _OPERATIONS * _is_rewritten(op, type_)


@lru_cache(maxsize=1 << 12)
def _needs_for_definition(op: Op, type_: Type) -> int:
    if op in _CONVERSIONS or op in _MOVES:
        return _needs_for_use(op, type_)
    return _needs_for_type(type_) | _MANAGED * (op in MU_ONLY)


def _is_rewritten(op: Op, type_: Type) -> bool:
    """Whether `operations` may have work where `op` meets a value of this type."""
    if op not in operations.RULES:
        return False
    if op in _ALWAYS_REWRITTEN or type_ is I1:
        return True
    if op in accesses.ADDRESSING:
        return types.is_pointer(type_)
    if type_ not in MACHINE_INTS:
        return op is ops.SWITCH
    least = 64 if op in _NEEDS_64_BITS else 32 if op in _NEEDS_32_BITS else 16 * (op is ops.BSWAP)
    return type_.count < least


def _too_large(type_: Type) -> str:
    limit = f"{MOST_BITS} bits" if type_.kind == "int" else f"{MOST_SCALARS} scalars"
    return f"a value may have {limit} at most, and {type_} has more"


def _require_small_values(function: Function) -> None:
    for block in function.blocks:
        for inst in block.insts:
            for value in (*block.params, *inst.args, inst, *inst.results):
                if _needs_for_type(value.type) & _TOO_LARGE:
                    raise refusal(inst.loc, _too_large(value.type))
