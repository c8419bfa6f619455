"""Find the block parameters that always hold one value, or the same value as a sibling.

The search is optimistic, so it sees through any nest of loops: a parameter is taken to be the first
value that reaches it, until a different one does. It only sets `forward`; the sweep that follows
redirects the uses, and dead-code removal drops the parameters.
"""

from __future__ import annotations

from heapq import heappop, heappush

from ferrule.ir.module import Function
from ferrule.ir.values import Value
from ferrule.opt.constants import identity, same


def forward_trivial_parameters(function: Function) -> None:
    incoming: dict[int, list[list[Value]]] = {}
    for block in function.blocks:
        for edge in block.insts[-1].exits:
            if edge.args:
                incoming.setdefault(edge.target.id, []).append(edge.args)
    inputs: dict[Value, tuple[Value, ...]] = {}
    for index in sorted(incoming):
        params = function.blocks[index].params
        inputs.update(zip(params, zip(*incoming[index], strict=True), strict=True))
    guesses = _solve(inputs)
    for index in incoming:
        siblings: dict[object, Value] = {}
        params = function.blocks[index].params
        for param in params:
            if guesses[param] is not param:
                param.forward = guesses[param]
            elif len(params) > 1:
                values = [guesses.get(value, value) for value in inputs[param]]
                key = (param.type, *[None if v is param else identity(v) for v in values])
                twin = siblings.setdefault(key, param)
                if twin is not param:
                    param.forward = twin


def _solve(inputs: dict[Value, tuple[Value, ...]]) -> dict[Value, Value]:
    """The one value that each parameter holds, which is itself if there are several."""
    guesses: dict[Value, Value] = {}
    params = list(inputs)
    users: dict[Value, list[int]] = {}
    for number, values in enumerate(inputs.values()):
        for value in values:
            if value in inputs:
                users.setdefault(value, []).append(number)
    stale = set(range(len(params)))
    while stale:
        # Each round goes in block order, so that a guess is never older than its inputs' guesses.
        this_round, waiting, stale = sorted(stale), stale, set()
        while this_round:
            number = heappop(this_round)
            param = params[number]
            guess = _agreed(param, inputs[param], guesses, inputs)
            if guesses.get(param) is guess:
                continue
            guesses[param] = guess
            for user in users.get(param, ()):
                if guesses.get(params[user]) is params[user]:
                    continue  # two values meet there, whatever they are
                if user <= number:
                    stale.add(user)
                elif user not in waiting:
                    waiting.add(user)
                    heappush(this_round, user)
    return guesses


def _agreed(
    param: Value,
    values: tuple[Value, ...],
    guesses: dict[Value, Value],
    inputs: dict[Value, tuple[Value, ...]],
) -> Value:
    agreed = None
    for value in values:
        if value in inputs:
            if value is param or value not in guesses:
                continue
            value = guesses[value]
        if agreed is None:
            agreed = value
        elif not same(agreed, value):
            return param
    return agreed or param
