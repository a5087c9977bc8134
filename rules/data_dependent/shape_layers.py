"""Sizes that pass through layers which an old builder cannot evaluate when it works out shapes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Node,
    Patch,
    Rule,
    Severity,
    Value,
    Versions,
    evaluate,
    inputs,
    is_float,
    lowering_fix,
    operators,
    rewriting,
)

_UNARY_LAYERS = operators.UNARY - operators.names("Cast Clip Identity Neg")
_HALVED = """halved (float[N,4] x) => (y) <int64[1] first = {0}, float two = {2}> {
    sizes = Shape(x) size = Gather(sizes, first) real = Cast<to=1>(size)
    half = Div(real, two) whole = Ceil(half) end = Cast<to=7>(whole)
    y = Slice(x, first, end, first) }"""


def _size_arithmetic(model: Index) -> Iterator[Node]:
    """The nodes that compute a size from sizes and constants."""
    fixed = inputs.independent_of_data(model)
    sized = (node for node in model.nodes_of(*operators.SHAPE_SLOTS) if node.op != "Loop")
    given = (n.optional_input(slot) for n in sized for slot in operators.SHAPE_SLOTS[n.op])
    pending = [v for v in given if v and v.graph.is_parsed and not is_float(v.dtype)]
    seen: set[Node] = set()
    while pending:
        node = pending.pop().producer
        if node and node in fixed and node not in seen and node.op not in ("Shape", "Size"):
            seen.add(node)
            yield node
            pending += filter(None, node.inputs)


class FloatShapeTensor(Rule):
    """A size is computed in floats, or with Abs or another unary operator.

    Until 8.4 a shape tensor is INT32 or BOOL. The fix folds what is constant, and computes the rest
    as a ratio of integers.
    """

    id = "float-shape-tensor"
    versions = Versions("8.0", before="8.4")
    source = "onnx-tensorrt, supportsShapeTensor; github.com/NVIDIA/TensorRT/issues/1890"

    def check_model(self, model: Index, context: Context) -> Findings:
        for node in _size_arithmetic(model):
            if node.op == "Constant" or is_float(node.output.dtype) or not _is_refused(node):
                continue
            from ._ratios import in_integers

            fix = rewriting("compute the size in integers", in_integers)(node, context.target)
            if node.output.constant is not None:
                fix = Fix.exact("fold it into a constant", partial(_fold, node.output))
            yield self.error(
                node,
                f"{context.target.title} cannot compute a size in floats, or with a unary operator.",
                "Use integer arithmetic for sizes at export, or --static-shapes.",
                fix,
            )

    flagged = (
        Example(_HALVED, "trt-8.0", 13),
        Example(_HALVED.replace("N,4", "5,4"), "trt-8.2", 13),
    )
    near_misses = (Example(_HALVED, "trt-8.4", 13),)


def _is_refused(node: Node) -> bool:
    """For a node whose result is no float. The parser removes casts that have nothing between them."""
    if node.op in _UNARY_LAYERS:
        return True
    floats = (value for value in node.inputs if value and is_float(value.dtype))
    chains = (inputs.upstream(v, lambda each, _: is_float(each.output.dtype)) for v in floats)
    makers = {v.producer.op for chain in chains for v in chain if v.producer and is_float(v.dtype)}
    return bool(makers - operators.MOVEMENT - {"Cast", "Constant"})


def _fold(value: Value, patch: Patch) -> None:
    patch.replace(value, evaluate(value))


class ShapeTensorOperator(Rule):
    """A size is computed with OneHot or CumSum, as PyTorch does for `repeat_interleave`."""

    id = "shape-tensor-operator"
    versions = Versions("8.0", before="11.0", confirmed="8.6")
    source = "onnx-tensorrt, supportsShapeTensor; github.com/mit-han-lab/efficientvit/issues/78"

    def check_model(self, model: Index, context: Context) -> Findings:
        target = context.target
        for node in _size_arithmetic(model) if model.nodes_of("CumSum", "OneHot") else ():
            if node.op in ("CumSum", "OneHot") and node.op in target.operators:
                yield self.finding(
                    Severity.WARNING if self.versions.are_doubtful(target) else Severity.ERROR,
                    node,
                    f"{target.title} cannot use {node.op} to compute a size, that is, a shape tensor.",
                    "Build the sizes with Concat.",
                    (_as_vector if _is_flattened(node) else lowering_fix)(node, target),
                )

    flagged = (
        Example(
            """repeats (float[N,4] x) => (y) <int64[1] one = {1}, int64 depth = {2}, int64[1] flat = {-1}> {
                size = Shape<end=1>(x) values = Concat<axis=0>(one, size)
                hot = OneHot(one, depth, values) counts = Reshape(hot, flat)
                y = Tile(x, counts) }""",
            "trt-8.6",
        ),
    )
    near_misses = (Example(flagged[0].text),)


def _is_flattened(node: Node) -> bool:
    users = node.output.consumers
    is_fixed = node.op == "OneHot" and node.input().is_constant and node.input(1).is_constant
    return (
        is_fixed
        and node.input().size == 1
        and all(user.output.rank == 1 and user.op == "Reshape" for user in users)
    )


def _selected(node: Node, patch: Patch) -> None:
    """A shape tensor should stay a vector, so the Reshape that follows is replaced too."""
    [place], [depth], values = (
        node.param("indices", 0),
        node.param("depth", 1),
        patch.expr(node.input(2)),
    )
    hot = np.arange(int(depth)) == (place + depth if place < 0 else place)
    for user in node.output.consumers:
        patch.inside(user.graph).replace(user.output, values.gather(hot.astype(np.int64)))


_as_vector = rewriting("gather the sizes instead", _selected)
