from functools import partial
from typing import Any

import numpy as np

from onnxdoc.kit import Adapter, Array, Context, Example, Findings, Fix, Node, Patch, Rule

from ._outputs import outputs_of

_CLASSIFIER = """
    classifier (float[N,2] x) => (label, scores) {
        label, scores = ai.onnx.ml.LinearClassifier<
            %s, coefficients=[1.0,-2.0,0.5,1.0], intercepts=[0.1,0.2]>(x)
    }"""


class TextLabels(Rule):
    """A classifier returns its label as text, which TensorRT does not have.

    The fix returns the label's position in the list of classes, which the finding gives.
    """

    id = "text-labels"
    source = "the type mappings of onnx-tensorrt; real TensorRT-RTX builds"
    ops = tuple(f"ai.onnx.ml.{kind}Classifier" for kind in ("Linear", "SVM", "TreeEnsemble"))

    def check(self, node: Node, context: Context) -> Findings:
        if labels := [
            each.decode(errors="replace") for each in node.attr("classlabels_strings", [])
        ]:
            yield self.error(
                node,
                f"{node.proto.op_type} returns text, and TensorRT has no such type.",
                "Train with numbered classes, and look their names up outside the engine.",
                Fix.interface("return the number of the class", partial(_number, node, labels))
                if outputs_of(node.output)
                else "the text is used inside the model",
                classes=labels,
            )

    flagged = (
        Example(
            _CLASSIFIER % 'classlabels_strings=["cat","dog"]',
            options={"allow_interface_change": True},
        ),
    )
    near_misses = (Example("plain (float[N,3] x) => (y) { y = ArgMax<axis=1>(x) }"),)


def _number(node: Node, labels: list[str], patch: Patch) -> None:
    def numbered(texts: Array) -> Array:
        return np.array([labels.index(text) for text in texts.flat], np.int64).reshape(texts.shape)

    key = "classlabels_int64s" if "Tree" in node.op else "classlabels_ints"
    changes: dict[str, Any] = {"classlabels_strings": None, key: list(range(len(labels)))}
    number, scores = patch.copy(node, **changes)
    for value in filter(None, node.outputs[1:]):
        patch.replace(value, scores)
    for output in outputs_of(node.output):
        patch.swap_output(output, number.op("Identity"), np.int64)
        patch.adapt(Adapter.for_output(output.name, numbered))
