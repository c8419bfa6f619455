"""Rewrites the surface form into the formal form. docs/ir.md gives one rule per piece of sugar.

It assumes a verified module, which it leaves alone. A function is first cut into blocks that only
their last instruction can leave. Each block then gains a parameter for every outside value that is
live in it, found by walking back from the uses, so the work is proportional to the output.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import cache

from ferrule.ir import cfg, common, ops, rules
from ferrule.ir.builder import Builder
from ferrule.ir.module import Exposed, Function, Global, Module
from ferrule.ir.types import REF, VOID
from ferrule.ir.values import Block, Edge, Value, current
from ferrule.ir.verifier_body import alias_for


def desugar(module: Module) -> Module:
    """A copy of `module` in the formal form."""
    formal = module.declarations()
    formal.symbols = symbols = {name: formal.symbols[name] for name in module.symbols}
    own = cache(formal.own)
    for name, symbol in module.symbols.items():
        copy = symbols[name]
        if isinstance(symbol, Function) and isinstance(copy, Function):
            copy.inline = symbol.inline
            desugar_function(symbol, copy, own)
        elif isinstance(symbol, Global) and isinstance(copy, Global):
            copy.data = symbol.data
            copy.pointers = [p._replace(target=own(p.target.value).aux) for p in symbol.pointers]
        elif isinstance(symbol, Exposed) and isinstance(copy, Exposed):
            copy.is_declaration = symbol.is_declaration
    formal.aliases = {
        name: (own(target.value).aux, linkage) for name, (target, linkage) in module.aliases.items()
    }
    formal.constructors = [(priority, own(f.value).aux) for priority, f in module.constructors]
    formal.destructors = [(priority, own(f.value).aux) for priority, f in module.destructors]
    return formal


def desugar_function(source: Function, formal: Function, own: Callable[[Value], Value]) -> None:
    """Give `formal` the body of `source`. `own` maps each constant and symbol to its copy."""
    formal.version = source.version
    if source.blocks:
        _Cutter(source, formal).run()
        cfg.put_in_order(formal)
        live = _live_values(formal)
        for block in formal.blocks:
            _close(formal, block, live, own)


class _Cutter:
    """Copies the instructions into single-exit blocks, with every way out made explicit."""

    def __init__(self, source: Function, formal: Function) -> None:
        self.source = source
        self.formal = formal
        self.blocks = {block: formal.add_block(block.cold) for block in source.blocks}
        self.copies: dict[Value, Value] = {}
        self.builder = Builder(formal, formal.blocks[0])
        self.rethrow: Block | None = None

    def run(self) -> None:
        formal, copies = self.formal, self.copies
        for block, copy in self.blocks.items():
            self.builder.block = copy
            copies.update((param, copy.add_param(param.type)) for param in block.params)
            for inst in block.insts:
                self.copy(inst)
        for block in formal.blocks:
            for inst in block.insts:
                for values in (inst.args, *(edge.args for edge in inst.exits)):
                    values[:] = [copies.get(value, value) for value in map(current, values)]
        for thing, name in self.source.names.items():
            found = self.blocks.get(thing) if isinstance(thing, Block) else copies.get(thing)
            if found:
                formal.names[found] = name

    def copy(self, inst: Value) -> None:
        builder = self.builder
        builder.loc = inst.loc
        copy = self.copies[inst] = builder.emit(inst.op, inst.type, list(inst.args), inst.aux)
        copy.results = [Value(ops.RESULT, result.type, []) for result in inst.results]
        self.copies.update(zip(inst.results, copy.results, strict=True))
        if inst in self.source.instruction_names:
            self.formal.instruction_names[copy] = self.source.instruction_names[inst]
        exits = [Edge(self.blocks[edge.target], list(edge.args)) for edge in inst.exits]
        op = inst.op
        if op in common.THROWING and len(exits) == (2 if op is ops.WATCHPOINT else 0):
            exits.append(Edge(self.default_handler(copy), []))
        if op is ops.GUARD or (op.can_exit and len(exits) == 1):
            builder.block = self.formal.add_block(builder.block.cold)
            exits.insert(0, Edge(builder.block, []))
        if op is ops.GUARD:
            copy.op = ops.BRANCH2
        elif op is ops.TRAP and inst.aux is not None:
            copy.op = ops.WATCHPOINT
            exits.insert(1, Edge(exits[0].target, list(exits[0].args)))
        copy.exits = exits

    def default_handler(self, inst: Value) -> Block:
        """Where an exception goes when the source does not say."""
        no_throw = inst.op.form == "call" and inst.aux.no_throw
        if self.rethrow and not no_throw:
            return self.rethrow
        handler = Builder(self.formal, self.formal.add_block(cold=True))
        handler.loc = inst.loc
        if no_throw:
            inst.aux = inst.aux._replace(no_throw=False)
            handler.emit(ops.FAULT, VOID, [], "unexpected-throw")
        else:
            handler.emit(ops.THROW, VOID, [handler.emit(ops.EXCEPTION, REF, [])])
            self.rethrow = handler.block
            self.formal.names[handler.block] = "rethrow"
        return handler.block


def _is_global(value: Value) -> bool:
    return value.op is ops.CONST or value.op is ops.SYMBOL


def _live_values(function: Function) -> dict[Block, dict[Value, Value]]:
    """For each block, the outside values that are live in it, each with its new parameter."""
    homes: dict[Value, int] = {}
    users: defaultdict[Value, list[int]] = defaultdict(list)
    for block in function.blocks:
        homes.update(dict.fromkeys(block.params, block.id))
        for inst in block.insts:
            homes.update(dict.fromkeys(rules.values_of(inst), block.id))
            for values in (inst.args, *(edge.args for edge in inst.exits)):
                for value in values:
                    users[value].append(block.id)
    sources = cfg.predecessors(function)
    live: list[dict[Value, Value]] = [{} for _ in function.blocks]
    for value, home in homes.items():
        pending = users[value]
        while pending:
            index = pending.pop()
            if index != home and value not in live[index]:
                live[index][value] = Value(ops.PARAM, value.type, [])
                pending += sources[index]
    return dict(zip(function.blocks, live, strict=True))


def _close(
    function: Function,
    block: Block,
    live: dict[Block, dict[Value, Value]],
    own: Callable[[Value], Value],
) -> None:
    """Make the block use only its own values, and pass on those that its successors need."""
    builder = Builder(function, block)
    inherited = live[block]
    local = dict(inherited)

    def localised(value: Value) -> Value:
        if _is_global(value) and value not in local:
            local[value] = builder.emit(alias_for(value), value.type, [own(value)])
        return local.get(value, value)

    for inst in builder.restart(block):
        builder.loc = inst.loc
        inst.args = list(map(own if inst.op.form == "alias" else localised, inst.args))
        for edge in inst.exits:
            edge.args = list(map(localised, (*edge.args, *live[edge.target])))
        block.insts.append(inst)
    block.params += inherited.values()
    names = function.names
    names.update((param, names[value]) for value, param in inherited.items() if value in names)
