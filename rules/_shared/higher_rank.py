"""Runs a node with a further axis of size 1, for ranks that TensorRT refuses."""

from onnxdoc.kit import CannotFixError, Expr, Node, Operand, Patch, operators, rewriting

_WINDOWED = operators.names("AveragePool Conv ConvTranspose LpPool MaxPool")
_PER_CHANNEL = operators.names("BatchNormalization GroupNormalization InstanceNormalization LRN")
_PER_CHANNEL |= operators.names("GlobalAveragePool GlobalLpPool GlobalMaxPool")
# The default of `axis`.
_ALONG_AXIS = {
    "ArgMax": 0,
    "ArgMin": 0,
    "LayerNormalization": -1,
    "LpNormalization": -1,
    "TopK": -1,
}
_ALONG_AXIS |= dict.fromkeys(["Hardmax", "LogSoftmax", "Softmax"], -1)


def _lifted(node: Node, patch: Patch) -> list[Expr]:
    x = patch.expr(node.input())
    if node.op in _WINDOWED and x.rank == 3 and not any(node.outputs[1:]):
        return [_in_two_dimensions(node, patch, x)]
    if node.op in _PER_CHANNEL and x.rank < 4 and len(node.outputs) == 1:
        added = range(x.rank, 4)
        return [patch.copy(node, {0: x.unsqueeze(*added)})[0].squeeze(*added)]
    if node.op in _ALONG_AXIS and x.rank == 1:
        return [each.squeeze(0) for each in patch.copy(node, {0: x.unsqueeze(0)}, axis=1)]
    if node.op in operators.REDUCTIONS and x.rank == 0:
        inputs = {0: x.unsqueeze(0), 1: None}
        return patch.copy(node, inputs, axes=None, keepdims=0, noop_with_empty_axes=None)
    if node.op == "MatMul" and 1 in (x.rank, (other := patch.expr(node.input(1))).rank):
        product = (x.unsqueeze(0) if x.rank == 1 else x) @ (
            other.unsqueeze(1) if other.rank == 1 else other
        )
        return [product.squeeze(*[-2] * (x.rank == 1), *[-1] * (other.rank == 1))]
    if node.op in operators.UNARY | operators.BROADCASTING and node.output.rank == 0:
        return [patch.copy(node, {0: x.unsqueeze(0)})[0].squeeze(0)]
    raise CannotFixError("a higher rank makes no difference to it")


def _in_two_dimensions(node: Node, patch: Patch, x: Expr) -> Expr:
    fills = {
        "dilations": 1,
        "kernel_shape": 1,
        "strides": 1,
        "output_shape": 1,
        "output_padding": 0,
    }
    lifted = {name: [fill, node.attr(name)[-1]] for name, fill in fills.items() if node.attr(name)}
    if pads := node.attr("pads"):
        lifted["pads"] = [0, pads[0], 0, pads[1]]
    inputs: dict[int, Operand] = {0: x.unsqueeze(2)}
    if "Conv" in node.op:
        stored = None if patch.is_rehearsal else node.input(1).constant
        inputs[1] = patch.expr(node.input(1)).unsqueeze(2) if stored is None else stored[:, :, None]
    return patch.copy(node, inputs, None, **lifted)[0].squeeze(2)


at_higher_rank = rewriting("give it a further axis of size 1", _lifted)
