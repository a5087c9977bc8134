import re

from onnxdoc.kit import Log, Reading, Sighting, Signature

_BY_DATA = (
    "'onnxdoc fix' rewrites masks, and with --allow-interface-change pads an NMS. Otherwise do that "
    "step outside the engine."
)


def _no_runner(seen: Sighting, log: Log) -> Reading:
    node = seen.fields.get("node", "")
    if log.target.is_rtx or re.search(r"(?i)non_?zero|non_?max|nms", node):
        return Reading(
            f"TensorRT has no kernel for {node}, as for an operator whose size depends on data.",
            _BY_DATA,
        )
    return Reading(
        f"This TensorRT has no kernel for {node} with these types and shapes.",
        f"Use a later TensorRT, or replace that node. If its size depends on data: {_BY_DATA}",
        id="no-implementation",
    )


SIGNATURES = [
    Signature(
        "data-dependent-shape",
        (
            "incompatible with data-dependent shapes",
            "does not support data-dependent shape",
        ),
        "An operator[[ ({node})]] whose size depends on data, such as NonZero or "
        "NonMaxSuppression, cannot be built here.",
        _BY_DATA,
        rules=("unpadded-nms", "computed-size"),
    ),
    Signature(
        "input-sets-shape",
        (
            "network input that is shape tensor must have type Int32",
            "Network input <tensor> is a shape tensor and must have type",
        ),
        "An input[[ ({tensor})]] that is not an integer sets a size.",
        "Make it a constant with 'onnxdoc fix --pin NAME=VALUE'.",
        rules=("computed-size",),
    ),
    Signature(
        "data-dependent-shape",
        ("<node> has no runners that implement it",),
        read=_no_runner,
        rules=("unpadded-nms", "computed-size"),
    ),
]
