"""Shrinks a program for as long as it still shows a disagreement.

Each edit keeps the program well typed, and is tried on ever smaller runs of instructions.
"""

from collections import defaultdict
from contextlib import suppress
from itertools import compress

from ferrule.errors import FerruleError
from ferrule.frontends.mu.parser import parse
from ferrule.frontends.mu.scope import zero
from ferrule.ir import cfg, ops, rules
from ferrule.ir.printer import print_module
from ferrule.ir.verifier_body import is_terminator


def _delete(block, inst, choice):
    """Replace an instruction by an operand of its type, or else by zero."""
    if is_terminator(inst):
        if inst.op in (ops.BRANCH2, ops.SWITCH):
            inst.op, inst.args, inst.aux, inst.exits = ops.BRANCH, [], None, [inst.exits[-choice]]
        return
    for value in rules.values_of(inst):
        alike = [arg for arg in inst.args if arg.type is value.type]
        value.forward = alike[-choice] if alike else zero(value.type)
    block.insts.remove(inst)


def _places(module):
    blocks = [block for function in module.functions for block in function.blocks]
    return [(block, inst) for block in blocks for inst in block.insts]


def _drop_unused(function):
    """Remove the pure instructions and the parameters that nothing needs."""
    cfg.redirect_operands(function)
    cfg.put_in_order(function, side_exits=True)
    insts = [inst for block in function.blocks for inst in block.insts]
    edges = [edge for inst in insts for edge in inst.exits]
    needs = defaultdict(list)
    for inst in insts:
        needs.update({result: [inst] for result in inst.results})
    for edge in edges:
        for param, arg in zip(edge.target.params, edge.args, strict=True):
            needs[param].append(arg)
    pending = [*function.blocks[0].params, *(i for i in insts if i.op.effects or i.exits)]
    needed = set()
    while pending:
        if (value := pending.pop()) not in needed:
            needed.add(value)
            pending += [*value.args, *needs[value]]
    for edge in edges:
        edge.args = list(compress(edge.args, map(needed.__contains__, edge.target.params)))
    for block in function.blocks:
        block.params = [param for param in block.params if param in needed]
        block.insts = [inst for inst in block.insts if inst in needed]


def _edited(program, start, stop, choice):
    module = parse(program.text)
    for block, inst in _places(module)[start:stop]:
        _delete(block, inst, choice)
    for function in module.functions:
        _drop_unused(function)
    module.types = {}
    return program._replace(text=print_module(module))


def _without(program, name):
    module = parse(program.text)
    del module.symbols[name]
    return program._replace(text=print_module(module))


def reduce(program, is_interesting):
    def attempt(candidate):
        nonlocal program
        with suppress(FerruleError):  # it loops for ever, or misses a symbol
            if (
                candidate.text != program.text
                and parse(candidate.text)
                and is_interesting(candidate)
            ):
                program = candidate

    def size():
        return len(_places(parse(program.text)))

    length = size()
    while length:
        length = min(length, size()) // 2
        for choice in (0, 1):
            start = size()
            while start > 0:
                start = min(start, size()) - (length or 1)
                attempt(_edited(program, max(start, 0), start + (length or 1), choice))
        for name in reversed(parse(program.text).symbols):
            if name != program.entry[1:]:
                attempt(_without(program, name))
    return program
