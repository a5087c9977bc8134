"""Finds the few nodes whose rounding spoils the results."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

MAX_TRIALS, MIN_TRIALS = 96, 12
# Each trial runs the whole model, so a larger one gets fewer.
_NODE_RUNS = 100_000
_T = TypeVar("_T")


def culprits(suspects: Sequence[_T], passes: Callable[[set[_T]], bool]) -> tuple[set[_T], bool]:
    """The suspects to keep, and whether the search ran to its end.

    Keeping all of them must pass, and keeping none must not. Runs of suspects are released from
    the longest down, so the answer passes however early the search stops.
    """
    kept = set(suspects)
    runs = deque(_bisected(suspects))
    for _ in range(min(MAX_TRIALS, max(MIN_TRIALS, _NODE_RUNS // len(suspects)))):
        if not runs:
            break
        run = runs.popleft()
        if passes(kept.difference(run)):
            kept.difference_update(run)
        else:
            runs += _bisected(run)
    return kept, not runs


def _bisected(run: Sequence[_T]) -> list[Sequence[_T]]:
    middle = len(run) // 2
    return [run[:middle], run[middle:]] if middle else []
