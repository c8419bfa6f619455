"""Dominators, against their definition."""

import random

from ferrule.ir.dominators import immediate_dominators


def reached_without(sources, removed):
    reached = {0} - {removed}
    for _ in sources:
        reached |= {n for n, edges in enumerate(sources) if n != removed and reached & {*edges}}
    return reached


def test_a_dominator_is_a_node_whose_removal_cuts_another_off():
    draw = random.Random(5)
    for _ in range(300):
        nodes = range(draw.randint(1, 12))
        sources = [
            [draw.randrange(n), *draw.choices(nodes, k=draw.randint(0, 2))] if n else []
            for n in nodes
        ]
        cut_off = [set(nodes) - reached_without(sources, node) for node in nodes]
        strict = [[above for above in nodes if n in cut_off[above] - {above}] for n in nodes]
        nearest = [min(above, key=lambda a: len(cut_off[a]), default=0) for above in strict]
        assert immediate_dominators(sources) == nearest
