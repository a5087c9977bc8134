"""The types and shapes of the stock plugins' results, so that checking goes on after them."""

from collections.abc import Sequence

import numpy as np

from onnxdoc.kit import Fact, Operands, infers, symbols

from ._forms import FORMS, Sizes, bind, result, size_of
from ._settings import Settings
from ._stock import is_stock

_Shape = Sequence[symbols.Size]


def prior_ratios(settings: Settings) -> list[float]:
    ratios = [1.0]
    for ratio in settings.each("aspectRatios"):
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if settings["flip"] else [ratio]
    return ratios


def anchor_grids(settings: Settings, is_rectangular: bool) -> list[tuple[int, int]]:
    sizes = settings.each("featureMapShapes")
    pairs = (sizes[::2], sizes[1::2]) if is_rectangular else (sizes, sizes)
    return list(zip(*pairs, strict=False))


def _computed_shapes(x: Operands, settings: Settings) -> list[_Shape] | None:
    """Those that the table of forms cannot express."""
    name, (batch, *rest) = x.node.proto.op_type, x.shape()
    if name == "PriorBox_TRT":
        count = len(prior_ratios(settings)) * len(settings.each("minSize")) + len(
            settings.each("maxSize")
        )
        return [(batch, 2, rest[1] * rest[2] * count * 4, 1)]
    if settings.family == "GridAnchor_TRT":
        later = len(settings.each("aspectRatios")) + 1
        grids = enumerate(anchor_grids(settings, "Rect" in name))
        return [(batch, 2, h * w * (later if layer else 3) * 4, 1) for layer, (h, w) in grids]
    if name == "FlattenConcat_TRT":
        total = sum(symbols.product(x.shape(slot)[1:]) for slot in range(len(x.facts)))
        return [(batch, *(total if axis == settings["axis"] else 1 for axis in (1, 2, 3)))]
    if name == "Reorg_TRT":
        step = settings["stride"]
        return [(batch, rest[0] * step * step, *(x.symbols.quotient(n, step) for n in rest[1:]))]
    if name == "ResizeNearest_TRT":
        scale = np.float32(settings["scale"])
        scaled = (
            int(np.float32(n) * scale) if isinstance(n, int) else x.symbols.of(x.node, n)
            for n in rest[1:]
        )
        return [(batch, rest[0], *scaled)]
    if name == "CoordConvAC":
        return [(batch, rest[0] + 2, *rest[1:])]
    return None


@infers(" ".join(f"*.{name}" for name in FORMS))
def _results(x: Operands) -> list[Fact]:
    node = x.node
    if not is_stock(node):
        raise LookupError
    form, settings = FORMS[node.proto.op_type], Settings(node)
    bound: Sizes = {}
    if settings.family == "NMS_TRT":
        # The priors may be those of one image.
        batches = [x.shape(slot)[0] for slot in range(3)]
        bound["N"] = next((each for each in batches if each != 1), 1)
    for position, fact in enumerate(x.facts):
        if fact and fact.shape is not None:
            bind(form.slot(position), fact.shape, bound, settings)
    try:
        computed = _computed_shapes(x, settings)
    except (LookupError, TypeError, ValueError, ArithmeticError):
        computed = None
    facts = []
    for position, value in enumerate(node.outputs):
        slot = form.returned[min(position, len(form.returned) - 1)]
        terms = enumerate(slot.shapes[0] if slot.shapes else ())
        found = [(axis, size_of(term, bound, settings)) for axis, term in terms]
        sizes = [x.symbols.of((node, position, at)) if n is None else n for at, n in found]
        is_computed = computed and position < len(computed)
        fact = result(slot, x[0], computed[position] if computed and is_computed else sizes or None)
        if settings.family in ("GridAnchor_TRT", "PriorBox_TRT") or (
            settings.family == "NMS_TRT" and position
        ):
            fact = fact._replace(dtype=np.dtype(np.float32))
        # The parser gives an output of the model the type that the file declares.
        is_returned = value and value.is_output and not value.graph.owner
        declared = value.declared_dtype if value and is_returned else None
        facts.append(fact if declared is None else fact._replace(dtype=declared))
    return facts
