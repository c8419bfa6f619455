"""Long double arithmetic. Values live in pairs of integer registers, and visit the x87 stack for
one operation at a time, through the red zone below rsp.

| `aux` | Operands | Results |
|---|---|---|
| add, sub, mul, div | two pairs | a pair |
| sqrt | a pair | a pair |
| compare | two pairs | 0 if equal, 1 if less, 2 if greater, 3 if unordered |
| from_float, from_double, from_int | that; an integer is signed and 64 bits | a pair |
| to_float, to_double, to_int | a pair | that; truncated, for an integer |
"""

from __future__ import annotations

from collections.abc import Sequence

from ferrule.ir import raw
from ferrule.ir.values import Value
from ferrule.x64.machine import Address, real
from ferrule.x64.registers import RSP
from ferrule.x64.select.memory import load, store
from ferrule.x64.select.selector import Place, Rules, Selector

RULES = Rules()

_ARITHMETIC = {"add": "FADDP", "sub": "FSUBP", "mul": "FMULP", "div": "FDIVP"}
_FROM = {"from_float": "FLD_M32FP", "from_double": "FLD_M64FP", "from_int": "FILD_M64INT"}
_TO = {"to_float": "FSTP_M32FP", "to_double": "FSTP_M64FP", "to_int": "FISTTP_M64INT"}


def _scratch(offset: int = 0) -> Place:
    return Address(True, offset - 16), [RSP]


def _on_scratch(s: Selector, name: str) -> None:
    address, uses = _scratch()
    s.emit(real(name, "m"), [], uses, None, address)


def _push(s: Selector, pair: Sequence[Value]) -> None:
    store(s, pair[0], _scratch())
    store(s, pair[1], _scratch(8))
    _on_scratch(s, "FLD_M80FP")


def pop_pair(s: Selector, pair: Sequence[Value]) -> None:
    _on_scratch(s, "FSTP_M80FP")
    load(s, pair[0], s.register(pair[0]), _scratch())
    address, uses = _scratch(8)
    s.emit(real("MOVZX_R32_RM16", "dm"), [s.register(pair[1])], uses, None, address)


@RULES(raw.X87)
def _operate(s: Selector, value: Value, _: int) -> None:
    name, args, results = value.aux, value.args, value.results
    if name in _FROM:
        store(s, args[0], _scratch())
        _on_scratch(s, _FROM[name])
    else:
        for first in range(0, len(args), 2):
            _push(s, args[first : first + 2])
    if name in _TO:
        _on_scratch(s, _TO[name])
        load(s, results[0], s.register(results[0]), _scratch())
    elif name == "compare":
        _compare(s, s.register(results[0]))
    else:
        if name not in _FROM:
            s.emit(real("FSQRT" if name == "sqrt" else f"{_ARITHMETIC[name]}_STI_ST0"), [], [])
        pop_pair(s, results)


def _compare(s: Selector, target: int) -> None:
    """The second operand is on top, so "above" means that the first is less."""
    s.emit(real("FUCOMIP_ST0_STI"), [], [])
    _on_scratch(s, "FSTP_M80FP")
    less, unordered, greater = s.fresh(), s.fresh(), s.fresh()
    for condition, register in (("A", less), ("P", unordered), ("B", greater)):
        s.emit(real(f"SET{condition}_RM8", "d"), [register], [])
    s.emit(real("OR_R8_RM8", "tu"), [less], [less, unordered])
    s.emit(real("LEA_R32_M", "dm"), [target], [less, greater], None, Address(True, 0, 2))
    s.modify("AND_RM32_IMM8", target, 3)
