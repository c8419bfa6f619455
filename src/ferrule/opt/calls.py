"""The call graph, and what a module's code refers to."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ferrule.ir import entries, ops
from ferrule.ir.module import Function, Symbol
from ferrule.ir.recursive import strongly_connected
from ferrule.ir.values import Value


def direct_callee(call: Value) -> Function | None:
    """The function that a call names, provided that they agree on its signature."""
    callee = call.args[0].aux
    if call.args[0].op is not ops.SYMBOL or not isinstance(callee, Function):
        return None
    return callee if callee.signature is call.aux.signature else None


def is_mu(function: Function) -> bool:
    return function.value.type.kind == "funcref"


def calls_in(function: Function) -> Iterator[Value]:
    return (inst for block in function.blocks for inst in block.insts if inst.op.form == "call")


def resumes(function: Function) -> bool:
    """Whether control can come back to a point that it has passed, unseen by the flow graph."""
    for block in function.blocks:
        for inst in block.insts:
            if inst.op.form == "call":
                callee = inst.args[0]
                if callee.op is ops.SYMBOL and callee.aux.name == entries.SAVE_CONTEXT.name:
                    return True
            elif inst.op is ops.SETJMP:
                return True
    return False


def symbols_in(function: Function) -> list[Symbol]:
    """The symbol of each operand that is one, repeats included."""
    operands: list[Value] = []
    for block in function.blocks:
        for inst in block.insts:
            operands += inst.args
        for edge in inst.exits:
            operands += edge.args
    found = []
    aggregates: set[Value] = set()
    for operand in operands:
        if operand.op is ops.SYMBOL:
            found.append(operand.aux)
        elif operand.op is ops.CONST and type(operand.aux) is tuple and operand not in aggregates:
            aggregates.add(operand)
            operands += operand.aux
    return found


def callees_first(
    functions: Sequence[Function], mentions: Mapping[Symbol, Sequence[Symbol]]
) -> list[list[Function]]:
    """Groups of functions that may call each other, each after those that it calls."""
    numbers: dict[Symbol, int] = {function: index for index, function in enumerate(functions)}
    callees = [[numbers[s] for s in mentions[function] if s in numbers] for function in functions]
    return [[functions[index] for index in group] for group in strongly_connected(callees)]
