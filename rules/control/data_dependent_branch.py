from onnxdoc.kit import (
    Context,
    Example,
    Findings,
    Index,
    Node,
    Rule,
    Value,
    Versions,
    operators,
    symbols,
)

from .._shared.bounded import bounded
from .._shared.cutting import cut_advice


class DataDependentBranch(Rule):
    """The branches of an If return different numbers of rows, and one number depends on data.

    torchvision's detectors skip their NMS this way when there are no boxes. Before 9.0 the results
    of both branches must have the same shape. The fix [bounds the sizes](detectors.md#bounded-shapes).
    """

    id = "data-dependent-branch"
    versions = Versions("8.5", before="9.0")
    source = "the operator tables of onnx-tensorrt; github.com/NVIDIA/TensorRT/issues/2846"

    def check_model(self, model: Index, context: Context) -> Findings:
        candidates = model.nodes_of("If") if model.nodes_of(*operators.DATA_DEPENDENT) else []
        for group, fix in bounded(filter(_rows_differ, candidates), context):
            yield self.error(
                group,
                f"{context.target.title} refuses an If whose branches differ in a size that "
                "depends on data.",
                cut_advice(
                    model, [*group, *model.nodes_of(*operators.DATA_DEPENDENT)], context.target
                )[0],
                fix,
            )

    flagged = (
        Example(
            """
            skipped (float[6] x) => (int64[1,?] y) <float zero = {0}> {
                mask = Greater(x, zero)
                largest = ReduceMax<keepdims=0>(x)
                is_empty = Less(largest, zero)
                y = If(is_empty) <
                    then_branch = a () => (none) { none = Constant<value = int64[1,0] {}>() },
                    else_branch = b () => (some) { some = NonZero(mask) }>
            }""",
            "jetpack-5",
            options={"allow_interface_change": True},
        ),
    )
    near_misses = (Example(flagged[0].text, "jetpack-6"),)


def _rows_differ(node: Node) -> bool:
    known = Index.of(node).propagated()
    pairs = zip(*(graph.outputs for graph in node.subgraphs.values()), strict=False)
    differing = [
        size
        for one, other in pairs
        for sizes in zip(known[one].shape or (), known[other].shape or (), strict=False)
        for size in sizes
        if sizes[0] != sizes[1]
    ]
    makers = (each.producer for each in symbols.origins(differing) if isinstance(each, Value))
    is_open = node.graph.is_parsed and not node.input().is_literal
    return is_open and any(each and each.op in operators.DATA_DEPENDENT for each in makers)
