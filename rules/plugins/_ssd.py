"""Solves for the numClasses, inputOrder and shareLocation that fit NMS_TRT's inputs."""

from collections.abc import Iterator
from itertools import permutations
from typing import Any, NamedTuple

from onnxdoc.kit import Node, Propagation, dims_text, listing

from ._settings import Settings
from ._stock import Fault, setting

_Shape = tuple[Any, ...]


class _Solution(NamedTuple):
    attributes: dict[str, Any]
    locations: int
    confidences: int
    priors: int


def ssd_faults(node: Node, known: Propagation) -> Iterator[Fault]:
    settings, name = Settings(node), node.proto.op_type
    shapes = [known[value].shape or () for value in node.inputs if value]
    if settings.family != "NMS_TRT" or [len(each) for each in shapes] != [4] * 3:
        return
    classes, order = node.attr("numClasses"), settings.each("inputOrder")
    if not all(isinstance(size, int) for each in shapes for size in each[1:]) or not isinstance(
        classes, int
    ):
        return
    is_shared = int(bool(settings["shareLocation"]))
    given = {"numClasses": classes, "inputOrder": order, "shareLocation": is_shared}
    fitting = list(solutions(shapes, given["shareLocation"]))
    changes = [{k: v for k, v in each.attributes.items() if v != given[k]} for each in fitting]
    if {} in changes:
        return
    if not fitting:
        yield Fault(
            f"No numClasses, inputOrder and shareLocation fit the inputs of {name} "
            f"({listing(map(dims_text, shapes))}).",
            "It wants locations [N, 4P, 1, 1], confidences [N, P x classes, 1, 1] and priors [N, 2, 4P, 1].",
            "the inputs themselves are wrong",
        )
        return
    fewest = min(map(len, changes))
    best = [pair for pair in zip(fitting, changes, strict=True) if len(pair[1]) == fewest]
    solution, change = best[0]
    repairs = [listing(f"{key} to {value}" for key, value in each.items()) for _, each in best]
    yield Fault(
        f"With {solution.locations:,} location values and {solution.confidences:,} confidence values, "
        f"{name} has {solution.priors:,} priors and {solution.attributes['numClasses']} classes, "
        f"but {listing(f'{key} is {given[key]}' for key in change)}.",
        f"Set {', or '.join(repairs)}.",
        setting(node, f"set {repairs[0]}", **change)
        if len(best) == 1
        else "more than one repair fits",
        values={
            "priors": solution.priors,
            "classes": solution.attributes["numClasses"],
            "repair": change,
        },
    )


def solutions(shapes: list[_Shape], shares: object) -> Iterator[_Solution]:
    for order in permutations(range(3)):
        locations, confidences, priors = (shapes[position] for position in order)
        count, left_over = divmod(priors[2], 4)
        if priors[1] != 2 or left_over or not count or not confidences[1] or confidences[1] % count:
            continue
        classes = confidences[1] // count
        # With one class, sharing makes no difference.
        for share in (shares,) if classes == 1 else (1, 0):
            if locations[1] == 4 * count * (1 if share else classes):
                attributes = {
                    "numClasses": classes,
                    "inputOrder": list(order),
                    "shareLocation": share,
                }
                yield _Solution(attributes, locations[1], confidences[1], count)
