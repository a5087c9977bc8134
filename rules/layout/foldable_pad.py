import operator
from functools import partial
from typing import Any

import numpy as np

from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Node,
    Patch,
    Rule,
    Target,
    Value,
    Versions,
    inputs,
    is_float,
    listing,
    operators,
)

_NEVER_NEGATIVE = operators.names("Abs Exp HardSigmoid Relu Sigmoid Softmax Softplus")
_KEEPS_SIGN = operators.MOVEMENT | operators.names("AveragePool MaxPool")


class FoldablePad(Rule):
    """A Pad that the Conv or pool after it could do by itself.

    A separate Pad copies the tensor. It is folded only where the result is the same: zeros
    before Conv or AveragePool, and before MaxPool either minus infinity, or zeros on an input
    that cannot be negative.
    """

    id = "foldable-pad"
    source = "the ONNX operator specifications"
    ops = ("Pad",)

    def check(self, node: Node, context: Context) -> Findings:
        pads, fill = _spatial_pads(node), node.param("value", 2, [0])
        if not pads or not fill or node.output.is_output or not is_float(node.input().dtype):
            return
        folds = {}
        for user, slot in node.output.uses:
            attributes = _absorbed(user, pads, fill[0], node.input(), context.target)
            if slot or attributes is None:
                return
            folds[user] = attributes
        if folds:
            yield self.warning(
                [node, *folds],
                f"A Pad copies the tensor, though the {listing({n.op: 0 for n in folds})} after it "
                "could pad by itself.",
                "Give the padding to the next node.",
                Fix.exact("fold the Pad into the next node", partial(_fold, node, folds)),
                pads=pads,
            )

    flagged = (
        Example("""
            before_conv (float[N,3,8,6] x) => (float[N,4,4,3] y)
                <int64[8] pads = {0,0,0,0,0,0,1,1}, float[4,3,3,3] w> {
                padded = Pad(x, pads)
                y = Conv<strides=[2,2]>(padded, w)
            }"""),
        Example(
            """
            relu_before_max_pool (float[N,3,8,6] x) => (float[N,3,4,3] y) {
                positive = Relu(x)
                padded = Pad<pads=[0,0,1,1,0,0,1,1]>(positive)
                y = MaxPool<kernel_shape=[3,3], strides=[2,2]>(padded)
            }""",
            opset=9,
        ),
        Example("""
            before_average (float[N,3,8,6] x) => (float[N,3,8,6] y)
                <int64[8] pads = {0,0,1,1,0,0,1,1}> {
                padded = Pad(x, pads)
                y = AveragePool<kernel_shape=[3,3]>(padded)
            }"""),
    )
    near_misses = (
        Example("""
            zeros_may_win (float[N,3,8,6] x) => (float[N,3,8,6] y)
                <int64[8] pads = {0,0,1,1,0,0,1,1}> {
                padded = Pad(x, pads)
                y = MaxPool<kernel_shape=[3,3]>(padded)
            }"""),
        Example("""
            reflected (float[N,3,8,6] x) => (float[N,4,8,6] y)
                <int64[8] pads = {0,0,1,1,0,0,1,1}, float[4,3,3,3] w> {
                padded = Pad<mode="reflect">(x, pads)
                y = Conv(padded, w)
            }"""),
    )


def _spatial_pads(node: Node) -> list[int] | None:
    """The pads in the form that Conv takes, if they add to spatial axes and do nothing else."""
    pads = node.param("pads", 1)
    if not pads or node.attr("mode", "constant") != "constant" or min(pads) < 0:
        return None
    half = len(pads) // 2
    begin, end = pads[:half], pads[half:]
    if node.optional_input(3):
        axes, rank = node.param("axes", 3), node.input().rank
        if not axes or not rank:
            return None
        place = {axis % rank: position for position, axis in enumerate(axes)}
        begin, end = (
            [side[place[a]] if a in place else 0 for a in range(rank)] for side in (begin, end)
        )
    return None if any(begin[:2] + end[:2]) else [*begin[2:], *end[2:]]


def _absorbed(
    user: Node, pads: list[int], fill: float, source: Value, target: Target
) -> dict[str, Any] | None:
    """The attributes with which the node pads by itself, if that gives the same result."""
    if user.attr("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        return None
    own = user.attr("pads", [0] * len(pads))
    total = [one + other for one, other in zip(own, pads, strict=False)]
    attributes = {"pads": total, "auto_pad": None}
    if user.op == "Conv":
        return attributes if fill == 0 else None
    if user.op not in ("MaxPool", "AveragePool") or any(user.outputs[1:]):
        return None
    # Every window must hold a real element, and start where it did before.
    reaches = all(map(operator.lt, total, user.attr("kernel_shape") * 2))
    if not reaches or user.attr("ceil_mode") or max(user.attr("dilations", [1])) > 1:
        return None
    if user.op == "MaxPool":
        return attributes if fill == -np.inf or (fill == 0 and _is_never_negative(source)) else None
    half = len(total) // 2
    if target in Versions(before="8.5") and total[:half] != total[half:]:
        return None
    counts_own_pads = user.attr("count_include_pad") or not any(own)
    exact = fill == 0 and counts_own_pads and user.graph.index.opset >= 7
    return attributes | {"count_include_pad": 1} if exact else None


def _is_never_negative(value: Value) -> bool:
    def keeps_sign(node: Node, slot: int) -> bool:
        return node.op in _KEEPS_SIGN and (slot == 0 or node.op == "Concat")

    def is_safe(node: Node | None) -> bool:
        if node and node.op == "Clip":
            return bool(
                min((node.param("min", 1) or [-1]) + (node.param("max", 2, [0]) or [-1])) >= 0
            )
        return node is not None and (node.op in _KEEPS_SIGN or node.op in _NEVER_NEGATIVE)

    return all(is_safe(each.producer) for each in inputs.upstream(value, keeps_sign))


def _fold(pad: Node, folds: dict[Node, dict[str, Any]], patch: Patch) -> None:
    for user, attributes in folds.items():
        patch.inside(user.graph).update(user, {0: pad.input()}, **attributes)
