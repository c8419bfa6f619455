"""Lengauer and Tarjan's dominator algorithm, which takes m log n time on any graph.

Iterating to a fixed point is quadratic on deeply nested loops and on long chains of side entries.
"""

from __future__ import annotations

from collections.abc import Sequence


def immediate_dominators(sources: Sequence[Sequence[int]]) -> list[int]:
    """Each node's immediate dominator. Node 0 reaches all the others, and dominates itself."""
    order, number, parent = _depth_first(sources)
    # From here on a node is its number in that search.
    count = len(order)
    semi = list(range(count))
    ancestor = parent[:]  # of a node that has been processed, with paths compressed
    least = list(range(count))  # the node of least `semi` on the path up to `ancestor`
    waiting: list[list[int]] = [[] for _ in order]  # the nodes that it semidominates
    dominator = [0] * count

    def least_above(node: int, processed: int) -> int:
        path = []
        while ancestor[node] >= processed:
            path.append(node)
            node = ancestor[node]
        for below in reversed(path):
            if semi[least[node]] < semi[least[below]]:
                least[below] = least[node]
            ancestor[below] = ancestor[node]
            node = below
        return least[node]

    for node in range(count - 1, -1, -1):
        for other in waiting[node]:
            found = least[other] if ancestor[other] <= node else least_above(other, node + 1)
            dominator[other] = found if semi[found] < node else node
        if node:
            for source in sources[order[node]]:
                candidate = number[source]
                if candidate > node:
                    candidate = semi[least_above(candidate, node + 1)]
                if candidate < semi[node]:
                    semi[node] = candidate
            waiting[semi[node]].append(node)
    for node in range(1, count):
        if dominator[node] != semi[node]:
            dominator[node] = dominator[dominator[node]]
    return [order[dominator[node]] for node in number]


def _depth_first(sources: Sequence[Sequence[int]]) -> tuple[list[int], list[int], list[int]]:
    """The nodes in preorder, each node's place in it, and for each place its parent's."""
    targets: list[list[int]] = [[] for _ in sources]
    for node, edges in enumerate(sources):
        for source in edges:
            targets[source].append(node)
    order: list[int] = []
    number = [-1] * len(sources)
    parent = []
    pending = [(0, 0)]
    while pending:
        node, above = pending.pop()
        if number[node] < 0:
            number[node] = place = len(order)
            order.append(node)
            parent.append(above)
            for target in targets[node]:
                pending.append((target, place))
    return order, number, parent
