"""The cheapest way to split a hypergraph in two."""

import math
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterable


def min_cut(
    edges: Iterable[tuple[Collection[Hashable], float]], source: Hashable, sink: Hashable
) -> tuple[float, set[Hashable]]:
    """Each edge is (pins, cost), and is cut when its pins are not all on one side.

    Returns the least total cost, and the smallest source side that achieves it.
    """
    spare: dict[Hashable, dict[Hashable, float]] = defaultdict(lambda: defaultdict(float))
    for number, (pins, cost) in enumerate(edges):
        entry, leave = (number, "in"), (number, "out")
        spare[entry][leave] = cost
        for pin in pins:
            spare[pin][entry] = spare[leave][pin] = math.inf

    total = 0.0
    while True:
        came_from = {source: source}
        frontier = deque([source])
        while frontier and sink not in came_from:
            here = frontier.popleft()
            for there, capacity in spare[here].items():
                if capacity > 0 and there not in came_from:
                    came_from[there] = here
                    frontier.append(there)
        if sink not in came_from:
            return total, set(came_from)
        path, there = [], sink
        while there != source:
            path.append((came_from[there], there))
            there = came_from[there]
        flow = min(spare[here][there] for here, there in path)
        total += flow
        if math.isinf(flow):
            return total, set()
        for here, there in path:
            spare[here][there] -= flow
            spare[there][here] += flow
