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
    Value,
    dims_text,
    fits,
)

from ._contract import SOURCE, at_any_sizes, reported
from ._examples import BATCHED, EFFICIENT
from ._forms import FORMS
from ._stock import runs_plugin, stock_nodes
from ._tensors import tensor_faults


class PluginTensors(Rule):
    """A stock plugin's inputs or outputs are wrong in number, type, rank or size.

    Shapes are given as in the ONNX graph. Older plugins do not see the batch axis, so the axis in
    their assertions is one lower. It is a warning where only the plugin's README gives the contract.
    """

    id = "plugin-tensors"
    source = SOURCE

    def check_model(self, model: Index, context: Context) -> Findings:
        for node in stock_nodes(model, context.target, *FORMS):
            target = context.target if runs_plugin(node, context.target) else None
            faults = at_any_sizes(model, context, partial(tensor_faults, node, target=target))
            yield from reported(self, node, faults)
            if not faults and FORMS[node.proto.op_type].is_from_source:
                yield from self._misdeclared(node)

    def _misdeclared(self, node: Node) -> Findings:
        for value in node.results:
            recorded, actual = value.declared_shape, value.shape
            if recorded and actual and len(recorded) == len(actual) and not fits(recorded, actual):
                yield self.warning(
                    value,
                    f"{node.proto.op_type} makes '{value.name}' {dims_text(actual)}, "
                    f"and the file records {dims_text(recorded)}.",
                    "Size your buffers by the plugin's attributes.",
                    Fix.exact("correct the recorded shape", partial(_correct, value)),
                )

    flagged = (
        Example(BATCHED.replace("[1,20,1,4] boxes", "[1,20,4] boxes"), "trt-8.6"),
        Example(BATCHED.replace("numClasses=3", "numClasses=80"), "trt-10.3"),
        Example(EFFICIENT.replace("[1,20,3] scores", "[1,3,20] scores"), "trt-8.6"),
        Example(EFFICIENT.replace("(boxes, scores)", "(boxes)"), "trt-8.6"),
    )
    near_misses = (Example(BATCHED, "trt-8.6"), Example(EFFICIENT, "trt-11"))


def _correct(value: Value, patch: Patch) -> None:
    pairs = zip(value.shape or (), value.declared_shape or (), strict=True)
    patch.redeclare(value, shape=[size if isinstance(size, int) else old for size, old in pairs])
