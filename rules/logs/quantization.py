import re
from collections.abc import Iterator

from onnxdoc.kit import Log, Reading, Role, Sighting, Signature, count
from onnxdoc.kit.logs import gist, parts_of

_HARMLESS_KINDS = ("[Constant]", "[Shape]")


def _without_scale(seen: Sighting, log: Log) -> Reading:
    constants = sum(any(kind in name for kind in _HARMLESS_KINDS) for name in seen.names)
    total = len(seen.names)
    share = "All are constants" if constants == total else f"{constants} are constants"
    normal = f" {share}, for which that is normal." * bool(constants)
    return Reading(
        f"{count(total, 'tensor')} {'lacks' if total == 1 else 'lack'} an INT8 scale, so the "
        f"layers that use them may fall back to float.{normal}",
        "This does not stop the build. 'onnxdoc check --precision int8 --calibration-cache FILE' "
        "lists the layers.",
        Role.REMARK if constants == total else None,
        values={"tensors": total, "constants": constants},
    )


def _float_bindings(log: Log) -> Iterator[Reading]:
    floats = [given for given in log.facts.inputs.values() if given.dtype == "float32"]
    if floats and log.facts.precision == "int8" and log.passed:
        yield Reading(
            "FP32 bindings on an INT8 engine are normal: it converts them inside.",
            "The precision of the inputs and outputs is set apart from that of the layers.",
            Role.HARMLESS,
            "float-bindings",
            lines=[given.line for given in floats],
        )


def _not_an_activation(seen: Sighting, log: Log) -> Reading:
    """Any layer that takes only floats says this."""
    layer = parts_of(seen.text).layer or seen.text
    if re.search("quant|dq", f"{seen.fields.get('op', '')} {layer}", re.IGNORECASE):
        return Reading(
            "DequantizeLinear is given INT32, as onnxruntime's quantizer does with a bias.",
            "'onnxdoc fix' folds the bias, and INT8 stays.",
        )
    return Reading(
        f"A layer that takes only floats is given integers or BOOL: {gist(seen.text)}.",
        "Cast its operands to float32; 'onnxdoc fix' does where that is exact.",
        id="operand-type",
        rules=("integer-matmul", "integer-activation", "quantized-type"),
    )


LOG_CHECKS = [_float_bindings]
SIGNATURES = [
    Signature(
        "missing-int8-scale",
        (
            "Missing scale and zero-point for tensor <tensor>, expect",
            "Missing scale and zero-point for tensor <tensor...>",
            "Missing dynamic range for tensor <tensor>, expect",
        ),
        role=Role.RISK,
        read=_without_scale,
    ),
    Signature(
        "no-calibrator",
        ("Calibrator is not being used", "Calibrator won't be used in explicit"),
        "No calibrator is in use. That is right for a model with Q/DQ nodes; otherwise the INT8 "
        "scales mean nothing.",
        "Without Q/DQ nodes, supply calibration data or a cache.",
        Role.RISK,
    ),
    Signature(
        "asymmetric-quantization",
        (
            "only supports symmetric quantization",
            "shiftIsAllZeros",
            "Non-zero zero point is not supported",
            "zeroPt must be all zeros",
            "has 'zero_point' which is not an initializer",
        ),
        "A Q/DQ node[[ ({node})]] has a zero point other than 0, and TensorRT quantizes only "
        "symmetrically.",
        "Quantize again with symmetric INT8; 'onnxdoc fix' keeps the results, at the cost of "
        "INT8 speed.",
    ),
    Signature(
        "quantized-type",
        ("input has type Int32 but must have type FP8",),
        "DequantizeLinear[[ ({node})]] is given INT32, as onnxruntime's quantizer does with a "
        "bias.",
        "'onnxdoc fix' folds the bias, and INT8 stays.",
    ),
    Signature(
        "quantized-table",
        (
            "Quantized constant (<tensor>) is only allowed before DQ",
            "<tensor>: Int8 constant is only allowed before DQ",
        ),
        "The INT8 constant {tensor} feeds something other than DequantizeLinear, such as an "
        "Identity on a shared zero point.",
        "'onnxdoc fix' folds the constant, or dequantizes it first.",
        rules=("narrow-integer-arithmetic", "aliased-int8-constant"),
    ),
    Signature(
        "quantized-type",
        ("only activation types allowed as input to this layer",),
        read=_not_an_activation,
    ),
    Signature(
        "quantized-type",
        ("invalid weights type of Int8",),
        "The model has an INT8 constant in a place where this TensorRT takes none.",
        "Most often it is a zero point that is shared through an Identity. Fold the constants, so that "
        "each Q/DQ node reads its own. For a weight or a bias, quantize again and keep those in "
        "float. A later TensorRT takes more.",
    ),
]
