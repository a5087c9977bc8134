from functools import partial

from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Node,
    Rule,
    dims_text,
    inputs,
    symbols,
)

from ._batch import free_batch

_FLATTEN = """
    classifier (float[N,3,H,W] x) => (float[?,5] y) <int64[2] flat = {%s}, float[48,5] w> {
        features = Reshape(x, flat)
        y = MatMul(features, w)
    }"""


class FrozenSize(Rule):
    """An input is dynamic, but a node inside works only at some sizes.

    Tracing turns a Python integer into a constant, so the size at export stays in a Reshape or
    in a table that is added. Shapes are propagated at the profile's optimum, minimum and maximum.
    TensorRT-RTX tests only the optimum, and so builds an engine that cannot take the other sizes.
    With no profile, a Reshape that is wholly constant is a warning.
    """

    id = "frozen-size"
    source = "github.com/NVIDIA/TensorRT/issues/3405; real TensorRT-RTX builds"

    def check_model(self, model: Index, context: Context) -> Findings:
        if "dynamic_batch" in context.requests or not inputs.dynamic_inputs(model):
            return
        tries = inputs.sizes_to_try(model, context.profile)
        for corner, sizes in tries[1:]:
            propagation = model.propagated(sizes)
            node = _first_failure(model, sizes)
            # A node that fails at every size is another rule's.
            if node and node not in model.propagated().conflicts:
                yield self.error(
                    node,
                    f"{corner[0].upper()}{corner[1:]}{node.op} fails: {propagation.conflicts[node]}.",
                    "Keep the profile to sizes that the model can take, or export again with "
                    "that size taken from the tensor's shape.",
                    _freeing_batch(model, node),
                    shapes=sizes,
                )
                return
        if len(tries) == 1 and (node := _constant_reshape(model)):
            yield self.warning(
                node,
                f"A Reshape to {dims_text(node.param('shape', 1))} ties the dynamic inputs to one size.",
                "Give the profile with --min-shapes and --max-shapes, to see which sizes break.",
                _freeing_batch(model, node),
            )

    flagged = (
        Example(_FLATTEN % "-1,48", options={"min_shapes": "x:1x3x4x4", "max_shapes": "x:1x3x5x5"}),
        Example(
            _FLATTEN.replace("H,W", "4,4") % "1,48",
            options={
                "min_shapes": "x:1x3x4x4",
                "max_shapes": "x:8x3x4x4",
                "allow_interface_change": True,
            },
        ),
        Example(
            "positions (float[1,T,4] x) => (y) <float[1,16,4] table> { y = Add(x, table) }",
            options={"min_shapes": "x:1x8x4", "max_shapes": "x:1x16x4"},
            misread=True,
        ),
    )
    near_misses = (
        Example(_FLATTEN % "-1,48", options={"min_shapes": "x:1x3x4x4", "max_shapes": "x:8x3x4x4"}),
    )


def _first_failure(model: Index, sizes: dict[str, tuple[int, ...]]) -> Node | None:
    """In the main graph, a loop's body or a branch that is taken."""
    propagation = model.propagated(sizes)
    for node in propagation.conflicts:
        scopes = [graph for graph in node.graph.lineage() if graph.owner and graph.owner.op == "If"]
        if all(graph.owner and propagation.taken(graph.owner) is graph for graph in scopes):
            return node
    return None


def _constant_reshape(model: Index) -> Node | None:
    for node in model.nodes_of("Reshape"):
        if node.graph.owner or not node.optional_input(1) or node.input().size is not None:
            continue
        if min(node.param("shape", 1) or [0]) > 0 and _followed_axes(model, node):
            return node
    return None


def _followed_axes(model: Index, node: Node) -> set[object]:
    """The input dimensions that the shapes of the node's operands follow."""
    known = model.propagated()
    sizes = [size for value in node.inputs if value for size in known[value].shape or ()]
    return {origin for origin in symbols.origins(sizes) if isinstance(origin, str)}


def _freeing_batch(model: Index, node: Node) -> Fix | str:
    axes = [(v, *each) for v in inputs.dynamic_inputs(model) for each in enumerate(v.shape or ())]
    batches = {
        dim for v, axis, dim in axes if isinstance(dim, str) and inputs.is_batch_axis(v, axis)
    }
    followed = _followed_axes(model, node)
    if followed and followed <= batches:
        return Fix.interface(
            "free the batch size", partial(free_batch, model), flag="--dynamic-batch"
        )
    return "only the model's author knows how that size follows from the input"
