from functools import partial

import numpy as np

from onnxdoc.kit import Context, Example, Findings, Fix, Node, Patch, Rule, Value, int8, operators

_PROBABILITIES = ("HardSigmoid", "Sigmoid", "Softmax", "Tanh")
_LEAST_LEVELS = 8
_HEAD = """
    head (float[1,4,8] boxes, float[1,2,8] logits) => (y) <float step = {5}, int8 zero = {0}> {
        scores = Sigmoid(logits)
        table = Concat<axis=1>(boxes, scores)
        levels = QuantizeLinear(table, step, zero)
        y = DequantizeLinear(levels, step, zero)
    }"""


class Int8MixedRanges(Rule):
    """One INT8 scale serves values of very different sizes, such as boxes in pixels and their scores.

    The step is that of the large values, so the small ones round to a few levels or to zero. The
    model builds, and a detector then finds nothing. Quantizers do this when they are told to
    quantize every operator's output.
    """

    id = "int8-mixed-ranges"
    source = "YOLO heads from onnxruntime's quantizer, compared with their float models"
    ops = ("QuantizeLinear",)

    def check(self, node: Node, context: Context) -> Findings:
        step = _step(node)
        parts = int8.parts_of(node.input()) if step else []
        sizes = {part: size for part in parts if (size := _range(part))}
        small = min(sizes, key=sizes.__getitem__, default=None)
        if step and small and len(parts) > 1 and sizes[small] < _LEAST_LEVELS * step:
            levels = round(sizes[small] / step)
            fate = f"keeps only {levels + 1} levels" if levels else "rounds to 0"
            readers = node.output.consumers
            is_pair = not node.output.is_output and all(n.op == "DequantizeLinear" for n in readers)
            yield self.warning(
                [node, small],
                f"'{small.name}' stays within {sizes[small]:.2g}, but shares an INT8 step of "
                f"{step:.2g} with larger values, so it {fate}.",
                "Leave this Concat and what follows it in float, as 'onnxdoc fix --calibrate' does.",
                Fix.lossy("remove this Q/DQ pair", partial(_remove, node))
                if is_pair
                else "its levels are read as integers",
                step=step,
                range=sizes[small],
            )

    flagged = (Example(_HEAD),)
    near_misses = (Example(_HEAD.replace("{5}", "{0.03}")),)


def _step(node: Node) -> float | None:
    scale = node.input(1).constant if node.input(1).size == 1 else None
    return None if scale is None else float(scale.item())


def _range(value: Value) -> float | None:
    """The largest magnitude that the graph itself allows."""
    node = value.producer
    while node and node.op in operators.MOVEMENT - {"Concat"}:
        node = node.input().producer
    if node and node.op == "DequantizeLinear" and (step := _step(node)):
        kind, zero = node.input().dtype, node.optional_input(2)
        if kind is not None and kind.kind in "iu" and not node.input().is_literal:
            ends, shift = np.iinfo(kind.name), zero.constant if zero else np.array(0)
            return (
                None
                if shift is None
                else step * max(ends.max - shift.item(), shift.item() - ends.min)
            )
    return 1 if node and node.op in _PROBABILITIES else None


def _remove(node: Node, patch: Patch) -> None:
    for reader in node.output.consumers:
        patch.inside(reader.graph).replace(reader.output, node.input())
