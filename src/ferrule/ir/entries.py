"""The functions of the runtime that compiled code calls by name, and the shape of a signature."""

from __future__ import annotations

from typing import Final

from ferrule import abi
from ferrule.ir.module import Function, Summary
from ferrule.ir.types import CAP, I32, I64, Signature, Type, is_pointer, signature

_HARMLESS = Summary(captured=0, returned=0, frees=False)
_STOPS = Summary(captured=0, returned=0, frees=False, writes=False, returns=False)


def entry(
    name: str, params: list[Type], results: list[Type], summary: Summary = _HARMLESS
) -> Function:
    """A declaration of the runtime's function `name`."""
    function = Function(abi.RUNTIME_PREFIX + name, signature(params, results))
    function.summary = summary
    return function


# The back end calls these with the "cold" convention.
FAULT: Final = entry("fault", [I64], [], _STOPS)  # an index into abi.FAULT_KINDS
# lower, address, size, whether it writes
FAULT_ACCESS: Final = entry("fault_access", [CAP, I64, I64, I64], [], _STOPS)
# The caller's rsp is below the thread's limit: it has overflowed, or is asked to stop.
SAFEPOINT: Final = entry("safepoint", [I64], [])
# lower, address, the caller's signature number. Faults, or gives code that adapts the call.
RESOLVE_CALL: Final = entry("resolve_call", [CAP, I64, I64], [I64])

# destination, source, size, all checked already. They keep shadow memory in step.
COPY: Final = entry("copy", [I64, I64, I64], [])
FILL: Final = entry("fill", [I64, I64, I64], [])  # destination, byte, size
# The shadow's half of `copy`, called before the bytes themselves move.
COPY_SHADOW: Final = entry("copy_shadow", [I64, I64, I64], [])
# A checked address's word and its shadow, changed as one: address, then lower and address of each
# operand. The results are the old lower and address.
EXCHANGE_POINTER: Final = entry("exchange_pointer", [I64, CAP, I64], [CAP, I64], Summary())
SWAP_POINTER_IF: Final = entry("swap_pointer_if", [I64, I64, CAP, I64], [CAP, I64], Summary())
LOAD_POINTER: Final = entry("load_pointer", [I64], [CAP, I64], Summary())

EXPOSE: Final = entry("expose", [CAP], [], Summary(frees=False))
RECOVER: Final = entry("recover", [I64], [CAP])  # the exposed object at an address, or none

NEW_LOCAL: Final = entry("new_local", [I64, I64], [CAP])  # size, alignment
END_LOCALS: Final = entry("end_locals", [I64], [], Summary())  # back to a value of THREAD_LOCALS
# The buffer's lower and address, a local that lives as long as the frame, and whether to save the
# signal mask. Gives the memory for `save_context` to fill.
SET_JUMP: Final = entry("set_jump", [CAP, I64, CAP, I32], [I64], Summary())
SAVE_CONTEXT: Final = entry("save_context", [I64], [I64], Summary())


def shape_of(of: Signature) -> str:
    """All that a caller and a callee must agree on once `lower` has run, such as "pi:i".

    The letters are `p` for a pointer, `l`, `i`, `s` and `b` for integers of 64, 32, 16 and at most
    8 bits, and `f` and `d`. A variadic function's last parameter is `v`.
    """
    params = "".join(map(_letter, of.params))
    if of.kind == "variadic":
        params = params[:-1] + "v"
    return f"{params}:{''.join(map(_letter, of.results))}"


def _letter(type_: Type) -> str:
    if is_pointer(type_):
        return "p"
    if type_.kind == "int":
        return {8: "l", 4: "i", 2: "s", 1: "b"}[type_.size]
    return {"float": "f", "double": "d", "capability": "c"}[type_.kind]
