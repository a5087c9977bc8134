from collections.abc import Iterator

import numpy as np

from onnxdoc.kit import (
    Context,
    Example,
    Finding,
    Findings,
    Fix,
    Index,
    Node,
    Rule,
    Value,
    Versions,
    inputs,
    is_float,
    operators,
)

from ._int32 import oversized

# Uses in which the largest INT32 does as well as anything larger.
_SATURATING = {
    "Clip": (1, 2),
    "Loop": (0,),
    "NonMaxSuppression": (2,),
    "Shape": (0,),
    "Size": (0,),
    "Slice": (1, 2, 4),
    **dict.fromkeys(operators.COMPARISONS - {"Equal"}, (0, 1)),
}


class Int64Overflow(Rule):
    """A value beyond INT32 enters arithmetic, on a version that has no INT64.

    The parser clamps constants to INT32, and the engine computes in INT32, so the results are
    wrong and nothing fails. Bounds of Slice, Clip, Min and Max are unaffected.
    """

    id = "int64-overflow"
    versions = Versions(before="9.0")
    source = "onnx-tensorrt, onnx2trt_utils.cpp (convertINT64), 7.2 to 8.6"

    def check_model(self, model: Index, context: Context) -> Findings:
        for value in model.values():
            number, node = oversized(value), value.producer
            if number is None or (node and any(oversized(v) for v in node.inputs if v)):
                continue
            if node and node.op in ("Add", "Sub", "Mul", "ReduceProd"):
                yield self._overflow([node], number, f"is the result of a {node.op}", context)
            elif value.is_output and value.graph.owner is None:
                yield self._overflow([value], number, "is an output", context)
            else:
                for user in dict.fromkeys(_harmed(value, number)):
                    yield self._overflow([user, value], number, f"enters {user.op}", context)

    def _overflow(self, at: list[Node | Value], number: int, how: str, context: Context) -> Finding:
        fix: Fix | str = "the arithmetic needs more than 32 bits"
        node = at[0]
        if isinstance(node, Node) and node.op == "Cast" and is_float(node.output.dtype):
            source = node.input().constant
            if source is not None:
                fix = Fix.exact(
                    "store the constant as a float",
                    lambda patch: patch.replace(node.output, source.astype(node.output.dtype)),
                )
        message = f"The INT64 value {number} {how}, but {context.target.title} computes in INT32."
        advice = "Keep the arithmetic within INT32, move it out of the model, or use TensorRT 10."
        return self.error(at, message, advice, fix, value=number)

    flagged = (
        Example(
            """
            hashing (int64[4] x) => (int64[4] y) <int64 prime = {6364136223846793005}> {
                y = Mul(x, prime)
            }""",
            target="trt-8.6",
        ),
        Example(
            """
            to_float (float[4] x) => (float[4] y) <int64 scale = {10000000000}> {
                factor = Cast<to=1>(scale)
                y = Mul(x, factor)
            }""",
            target="trt-8.6",
        ),
    )
    near_misses = (
        Example(
            """
            bound (float[N,6] x) => (float[N,5] y)
                <int64[1] one = {1}, int64 huge = {9223372036854775807}, int64[1] zero = {0}> {
                end = Unsqueeze(huge, zero)
                y = Slice(x, one, end, one)
            }""",
            target="trt-8.6",
        ),
        Example(flagged[0].text, target="trt-10.0"),
    )


def _harmed(value: Value, number: int) -> Iterator[Node]:
    """The nodes whose results change when the value is clamped."""

    def carries(node: Node, slot: int) -> bool:
        if node.output.is_constant and not oversized(node.output):
            return False  # it picked out other elements, or it is a Cast to another type
        selects = node.op == ("Max" if number > 0 else "Min") or node.op == "Where"
        same_type = node.op == "Cast" and node.output.dtype == np.int64
        return operators.is_data_slot(node.op, slot) or selects or same_type

    for node, slot in inputs.downstream(value, carries):
        if carries(node, slot):
            if node.output.is_output and node.graph.owner is None:
                yield node
        elif not (
            slot in _SATURATING.get(node.op, ())
            or node.op in ("Min", "Max")
            or operators.is_data_slot(node.op, slot)
        ):
            yield node
