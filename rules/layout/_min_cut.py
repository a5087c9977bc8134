"""The cheapest way to split a hypergraph in two, by Dinic's algorithm."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from itertools import pairwise

_Network = dict[Hashable, dict[Hashable, float]]


def min_cut(
    edges: Iterable[tuple[Collection[Hashable], float]], source: Hashable, sink: Hashable
) -> tuple[float, set[Hashable]]:
    """Each edge is (pins, cost), and is cut when its pins are not all on one side.

    Returns the least total cost, and the smallest source side that achieves it.
    """
    spare: _Network = defaultdict(lambda: defaultdict(float))
    total = 0.0
    for number, (pins, cost) in enumerate(edges):
        if source in pins and sink in pins:
            total += cost
        elif len(pins) == 2:
            one, other = pins
            spare[one][other] += cost
            spare[other][one] += cost
        else:
            entry, leave = (number, "in"), (number, "out")
            spare[entry][leave] = cost
            for pin in pins:
                spare[pin][entry] = spare[leave][pin] = math.inf
    while total < math.inf:
        levels = _levels(spare, source)
        if sink not in levels:
            return total, set(levels)
        total += _blocking_flow(spare, levels, source, sink)
    return total, set()


def _levels(spare: _Network, source: Hashable) -> dict[Hashable, int]:
    levels, reached = {source: 0}, [source]
    for here in reached:
        for there, capacity in spare[here].items():
            if capacity > 0 and there not in levels:
                levels[there] = levels[here] + 1
                reached.append(there)
    return levels


def _blocking_flow(
    spare: _Network, levels: dict[Hashable, int], source: Hashable, sink: Hashable
) -> float:
    """Fill every shortest path, trying each arc once."""
    ahead = {
        here: [there for there in spare[here] if levels.get(there) == level + 1]
        for here, level in levels.items()
    }
    total, path = 0.0, [source]
    while path:
        here = path[-1]
        if here == sink:
            arcs = list(pairwise(path))
            flow = min(spare[start][end] for start, end in arcs)
            if math.isinf(flow):
                return flow
            for start, end in arcs:
                spare[start][end] -= flow
                spare[end][start] += flow
            total, path = total + flow, [source]
        elif not ahead[here]:
            path.pop()
            if path:
                ahead[path[-1]].pop()
        elif spare[here][ahead[here][-1]] > 0:
            path.append(ahead[here][-1])
        else:
            ahead[here].pop()
    return total
