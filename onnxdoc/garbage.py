"""How often Python's collector runs. The command sets that; the API leaves it to its caller."""

import gc

# A graph is millions of small objects that live to the end, so collecting often is waste.
_LEAST_OBJECTS, _OBJECTS_PER_NODE, _OBJECTS_BETWEEN_OLDER = 400_000, 64, 20_000_000
_is_ours = False


def collect_rarely() -> None:
    global _is_ours
    _is_ours = True
    allow_for(0)


def allow_for(nodes: int) -> None:
    """Garbage may pile up in proportion to the graph."""
    if _is_ours:
        objects = max(_LEAST_OBJECTS, _OBJECTS_PER_NODE * nodes)
        gc.set_threshold(objects, max(_OBJECTS_BETWEEN_OLDER // objects, 1))
