"""ONNX's own checker, run without the weights."""

import onnx

from onnxdoc import protos
from onnxdoc.analysis.inference import infer_shapes, needs_parts
from onnxdoc.files.model import Model
from onnxdoc.files.weights import is_external
from onnxdoc.text import first_line

_FAULTS = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    ValueError,
    RuntimeError,
)


def checker_complaint(model: Model) -> str | None:
    proto = protos.copy_of(model.stored_form())
    model.weights.load_small(proto)
    for tensor in filter(is_external, protos.all_tensors(proto)):
        # The checker looks for no file when a location starts with '#'.
        del tensor.external_data[:]
        tensor.external_data.add(key="location", value="#weights")
    try:
        # A full check has ONNX's inference within it, which costs less than one that returns a model.
        onnx.checker.check_model(proto, full_check=(is_whole := not needs_parts(proto.graph)))
        if not is_whole:
            infer_shapes(proto, check_type=True, strict_mode=True)
    except _FAULTS as error:
        return first_line(error)
    return None
