"""Exact rewrites into layers that DLA has.

A recipe takes a node that DLA refuses. It returns a fix only if DLA will take the new layers, and
otherwise the reason. Sizes that go into a fix are the model's own, never the profile's.
"""

from collections.abc import Callable

from onnxdoc.kit import Fix, Node

from .._dla import Dla
from .._layers import general_refusal
from . import arithmetic, masks, movement, pooling, recurrent, resizing

_RECIPES: dict[str, Callable[[Node, Dla], Fix | str]] = {
    op: recipe
    for ops, recipe in {
        "AveragePool MaxPool": pooling.wide_window,
        "GlobalAveragePool GlobalMaxPool ReduceMax ReduceMean ReduceSum": pooling.reduction,
        "Resize Upsample": resizing.by_scales,
        "ConvTranspose": resizing.unpadded,
        "Neg": arithmetic.negation,
        "Div": arithmetic.division,
        "HardSigmoid HardSwish": arithmetic.hard_activation,
        "Expand": arithmetic.expansion,
        "CumSum": movement.running_sum,
        "Gather": movement.gather,
        "ScatterElements": movement.scatter,
        "DepthToSpace": movement.depth_to_space,
        "SpaceToDepth": movement.space_to_depth,
        "Cast": masks.cast,
        "Where": masks.choice,
        "GRU": recurrent.unrolled,
    }.items()
    for op in ops.split()
}


def recipe_for(node: Node, dla: Dla) -> Fix | str:
    if node.op not in _RECIPES:
        return "no exact rewrite into DLA's layers is known"
    if general := general_refusal(node, dla):
        return general.reason
    if dla.model.opset >= 7:
        return _RECIPES[node.op](node, dla)
    return "the rewrites need opset 7"
