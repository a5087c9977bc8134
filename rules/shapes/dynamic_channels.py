from collections import defaultdict
from functools import partial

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
    inputs,
    listing,
)


class DynamicChannels(Rule):
    """An input's channel axis is dynamic, though the weights allow only one size.

    Every version refuses that before a ConvTranspose, and 7 and 8 before a Conv too. Later it is a
    warning there, and on TensorRT-RTX a note. The fix declares the only size that ever worked.
    """

    id = "dynamic-channels"
    source = "github.com/onnx/onnx-tensorrt/issues/495; real builds with TensorRT-RTX 1.7"

    def check_model(self, model: Index, context: Context) -> Findings:
        target = context.target
        symbols = {
            dim for value in model.inputs for dim in value.shape or () if isinstance(dim, str)
        }
        users = defaultdict(list)
        for node in model.nodes_of("Conv", "ConvTranspose"):
            if inputs.expected_channels(node) and len(shape := node.input().shape or ()) > 1:
                users[shape[1]].append(node)
        for symbol in sorted(symbols & users.keys()):
            nodes = users[symbol]
            carriers = [value for value in model.inputs if symbol in (value.shape or ())]
            size = inputs.expected_channels(nodes[0])
            assert size
            if target in Versions(before="9.0") or any(
                node.op == "ConvTranspose" for node in nodes
            ):
                severity = Severity.ERROR
            else:
                severity = Severity.NOTE if target.is_rtx else Severity.WARNING
            yield self.finding(
                severity,
                [*carriers, *nodes],
                f"The channel axis of {listing(repr(value.name) for value in carriers)} is "
                f"dynamic, but {nodes[0].op} needs it to be {size} when the engine is built.",
                "Export with only the batch and the image size dynamic.",
                _fix(model, symbol, size, nodes),
                expected=size,
            )

    flagged = (
        Example("""
            all_dynamic (float[N,C,H,W] x) => (float[N,2,?,?] y) <float[4,2,3,3] w> {
                active = Relu(x)
                y = ConvTranspose(active, w)
            }"""),
        Example(
            """
            channels_last (float[?,?,?,?] x) => (float[?,4,?,?] y) <float[4,3,3,3] w> {
                nchw = Transpose<perm=[0,3,1,2]>(x)
                y = Conv(nchw, w)
            }""",
            target="trt-8.6",
        ),
    )
    near_misses = (
        Example(
            "fixed (float[N,3,H,W] x) => (float[N,4,?,?] y) <float[4,3,3,3] w> { y = Conv(x, w) }",
            target="trt-8.6",
        ),
    )


def _fix(model: Index, symbol: str, size: int, nodes: list[Node]) -> Fix | str:
    if any(inputs.expected_channels(node) != size for node in nodes):
        return "its users expect different sizes"
    if all(node.graph.owner for node in nodes):
        return "other sizes may be valid while the subgraph does not run"
    return Fix.exact(f"declare the axis as {size}", partial(_declare, model.inputs, symbol, size))


def _declare(values: list[Value], symbol: str, size: int, patch: Patch) -> None:
    for value in values:
        if symbol in (value.shape or ()):
            dims = zip(value.shape or (), value.declared_shape or (), strict=True)
            patch.redeclare(value, shape=[size if dim == symbol else old for dim, old in dims])
