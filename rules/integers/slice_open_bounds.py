from functools import partial

import numpy as np

from onnxdoc.kit import Context, Example, Findings, Fix, Node, Patch, Rule, Versions, ints

from ._int32 import INT32_MAX, INT32_MIN, beyond_int32

_BOUNDS = {"starts": 1, "ends": 2}


class SliceOpenBounds(Rule):
    """An open-ended Slice bound is beyond INT32, which is harmless.

    Exporters write `x[1:]` with the largest INT64. The parser clamps it, and warns that "one or
    more weights outside the range of INT32 was clamped". Clamping it in the model silences that.
    """

    id = "slice-open-bounds"
    versions = Versions(before="9.0")
    source = "onnx-tensorrt, onnx2trt_utils.cpp (convertINT64), 7.2 to 8.6"
    ops = ("Slice",)

    def check(self, node: Node, context: Context) -> Findings:
        bounds = {name: node.param(name, slot) or [] for name, slot in _BOUNDS.items()}
        bounds = {name: found for name, found in bounds.items() if beyond_int32(ints(found))}
        if bounds:
            yield self.note(
                node,
                "An open-ended Slice bound is beyond INT32; the parser clamps it, harmlessly.",
                "Ignore the parser's warning about clamped weights.",
                Fix.exact("clamp the bound to INT32", partial(_clamp, node, bounds)),
                **bounds,
            )

    flagged = (
        Example(
            """
            tail (float[N,6] x) => (float[N,5] y)
                <int64[1] one = {1}, int64[1] end = {9223372036854775807}> {
                y = Slice(x, one, end, one)
            }""",
            target="trt-8.2",
            opset=13,
            options={"select": "all,slice-open-bounds"},
        ),
    )
    near_misses = (Example(flagged[0].text, target="trt-10.3"),)


def _clamp(node: Node, bounds: dict[str, list[int]], patch: Patch) -> None:
    clamped = {name: np.clip(ints(found), INT32_MIN, INT32_MAX) for name, found in bounds.items()}
    if patch.opset < 10:
        patch.update(node, **{name: found.tolist() for name, found in clamped.items()})
    else:
        patch.update(node, {_BOUNDS[name]: found for name, found in clamped.items()})
