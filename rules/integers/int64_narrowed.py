from typing import Any

import numpy as np

from onnxdoc.kit import Context, Example, Findings, Index, Rule, Versions, listing


class Int64Narrowed(Rule):
    """INT64 is narrowed to INT32, which is harmless while the values fit.

    This is the log's "Your ONNX model has been generated with INT64 weights". It matters only
    for inputs and outputs, whose buffers hold 4-byte integers. Do not convert the model by hand:
    ONNX requires INT64 in many places, and TensorRT 10 refuses mixed types.
    """

    id = "int64-narrowed"
    versions = Versions(before="9.0")
    source = "onnx-tensorrt, onnx2trt_utils.cpp (convertINT64), 7.2 to 8.6"

    def check_model(self, model: Index, context: Context) -> Findings:
        bindings = [
            v for v in dict.fromkeys([*model.inputs, *model.outputs]) if v.dtype == np.int64
        ]
        constants = sum(value.is_literal and value.dtype == np.int64 for value in model.values())
        if not bindings and not constants:
            return
        message = f"{context.target.title} narrows INT64 to INT32, which is harmless in range"
        advice = "Ignore the parser's warning about INT64 weights."
        if bindings:
            names = listing((f"'{value.name}'" for value in bindings), limit=12)
            message += f"; the engine binds {names} as INT32"
            advice = "Give those inputs and outputs buffers of 4-byte integers."
        values: dict[str, Any] = {"constants": constants, "bindings": [v.name for v in bindings]}
        yield self.note(bindings, f"{message}.", advice, "nothing is wrong", **values)

    flagged = (
        Example(
            """
            tokens (int64[1,8] ids) => (float[1,8,4] y) <float[10,4] table> {
                y = Gather(table, ids)
            }""",
            target="trt-8.6",
        ),
    )
    near_misses = (
        Example(flagged[0].text, target="trt-10.0"),
        Example("floats (float[2] x) => (float[2] y) { y = Relu(x) }", target="trt-8.6"),
    )
