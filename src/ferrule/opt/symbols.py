"""Drop the private functions and globals that nothing else in the module leads to."""

from __future__ import annotations

from collections import Counter

from ferrule.ir.module import Exposed, Function, Global, Module, Symbol
from ferrule.opt.calls import symbols_in


def named_from_outside(module: Module) -> list[Symbol]:
    """The symbols that can be reached without going through the module's code or data."""
    roots = [symbol for symbol in module.symbols.values() if symbol.linkage != "private"]
    roots += [target for target, _ in module.aliases.values()]
    roots += [function for _, function in module.constructors + module.destructors]
    return roots


def drop_unreachable_symbols(module: Module) -> dict[Symbol, list[Symbol]]:
    """Returns each symbol that stays, with the symbols that it mentions."""
    mentions: dict[Symbol, list[Symbol]] = {}
    pending = named_from_outside(module)
    while pending:
        symbol = pending.pop()
        if symbol not in mentions:
            mentions[symbol] = _mentioned_by(symbol)
            pending += mentions[symbol]
    module.symbols = {name: symbol for name, symbol in module.symbols.items() if symbol in mentions}
    return mentions


def count_mentions(module: Module, mentions: dict[Symbol, list[Symbol]]) -> Counter[Symbol]:
    """Being reachable from outside counts as a mention too."""
    counts = Counter(named_from_outside(module))
    for mentioned in mentions.values():
        counts.update(mentioned)
    return counts


def _mentioned_by(symbol: Symbol) -> list[Symbol]:
    if isinstance(symbol, Global):
        return [stored.target for stored in symbol.pointers]
    if isinstance(symbol, Exposed):
        return [symbol.function]
    return symbols_in(symbol) if isinstance(symbol, Function) else []
