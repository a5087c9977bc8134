"""Solves for the numClasses, inputOrder and shareLocation that fit NMS_TRT's inputs."""

from collections.abc import Iterator
from itertools import permutations
from typing import Any, NamedTuple


class _Solution(NamedTuple):
    attributes: dict[str, Any]
    locations: int
    confidences: int
    priors: int


def solutions(shapes: list[tuple[Any, ...]], shares: object) -> Iterator[_Solution]:
    for order in permutations(range(3)):
        locations, confidences, priors = (shapes[position] for position in order)
        count, left_over = divmod(priors[2], 4)
        if priors[1] != 2 or left_over or not count or not confidences[1] or confidences[1] % count:
            continue
        classes = confidences[1] // count
        # With one class, sharing makes no difference.
        for share in (shares,) if classes == 1 else (1, 0):
            if locations[1] == 4 * count * (1 if share else classes):
                attributes = {"numClasses": classes, "inputOrder": [*order], "shareLocation": share}
                yield _Solution(attributes, locations[1], confidences[1], count)
