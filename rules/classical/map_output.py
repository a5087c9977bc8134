from functools import partial

import numpy as np

from onnxdoc.kit import Adapter, Context, Example, Findings, Fix, Node, Patch, Rule, Run, Tensors

from ._outputs import outputs_of


class MapOutput(Rule):
    """ZipMap turns the scores into one dictionary for each sample, and an engine returns tensors.

    The fix returns the scores themselves, with one column for each class in ZipMap's order.
    """

    id = "map-output"
    source = "the operator tables of onnx-tensorrt; real TensorRT-RTX builds"
    ops = ("ai.onnx.ml.ZipMap",)

    def check(self, node: Node, context: Context) -> Findings:
        description = "return the scores as a tensor, one column for each class"
        fix = Fix.interface(description, partial(_unzip, node))
        yield self.error(
            node,
            "ZipMap makes a list of dictionaries, and TensorRT has only tensors.",
            "Convert without it: skl2onnx and onnxmltools have the option zipmap=False.",
            fix if outputs_of(node.output) else "its result is used inside the model",
            classes=_labels(node),
        )

    flagged = (
        Example(
            """
            zipped (float[N,3] x) => (y) {
                scores = Softmax(x)
                y = ai.onnx.ml.ZipMap<classlabels_int64s=[7,2,5]>(scores)
            }""",
            options={"allow_interface_change": True},
        ),
    )
    near_misses = (Example("plain (float[N,3] x) => (y) { y = Softmax(x) }"),)


def _labels(node: Node) -> list[object]:
    texts = [each.decode(errors="replace") for each in node.attr("classlabels_strings", [])]
    return list(texts or node.attr("classlabels_int64s", []))


def _unzip(node: Node, patch: Patch) -> None:
    labels, scores = _labels(node), patch.expr(node.input())
    is_table = len(scores.shape or ()) == 2
    table = scores if is_table else scores.reshape(-1, len(labels))
    shape = ((scores.shape or ())[0] if is_table else None, len(labels))
    for output in outputs_of(node.output):
        patch.swap_output(output, table.op("Identity"), np.float32, shape)
        patch.adapt(Adapter(partial(_as_table, output.name, labels)))


def _as_table(name: str, labels: list[object], run_old: Run, feeds: Tensors) -> Tensors:
    results = run_old(feeds)
    if name not in results:
        return results
    rows = []
    for row in (f"{name}[{at}]" for at in range(int(results[name]))):
        scores = dict(zip(results.pop(f"{row}.keys").tolist(), results.pop(row), strict=True))
        rows.append([scores[label] for label in labels])
    return results | {name: np.array(rows, np.float32).reshape(-1, len(labels))}
