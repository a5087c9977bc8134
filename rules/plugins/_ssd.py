"""The faults in NMS_TRT's numClasses, inputOrder and shareLocation."""

from collections.abc import Iterator

from onnxdoc.kit import Node, Propagation, dims_text, listing

from .._shared.ssd import solutions
from ._settings import Settings
from ._stock import Fault, setting


def ssd_faults(node: Node, known: Propagation) -> Iterator[Fault]:
    settings, name = Settings(node), node.proto.op_type
    shapes = [known[value].shape or () for value in node.inputs if value]
    if settings.family != "NMS_TRT" or [len(each) for each in shapes] != [4] * 3:
        return
    classes, order = node.attr("numClasses"), settings.each("inputOrder")
    if not all(isinstance(n, int) for each in shapes for n in (classes, *each[1:])):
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
    fitted = solution.attributes["numClasses"]
    repairs = [listing(f"{key} to {value}" for key, value in each.items()) for _, each in best]
    yield Fault(
        f"With {solution.locations:,} location values and {solution.confidences:,} confidence values, "
        f"{name} has {solution.priors:,} priors and {fitted} classes, "
        f"but {listing(f'{key} is {given[key]}' for key in change)}.",
        f"Set {', or '.join(repairs)}.",
        setting(node, f"set {repairs[0]}", **change)
        if len(best) == 1
        else "more than one repair fits",
        values={"priors": solution.priors, "classes": fitted, "repair": change},
    )
