"""The parsers up to TensorRT 7 print a failed condition, and no sentence."""

from onnxdoc.kit import Signature
from onnxdoc.kit.logs import Stage

from ._advice import of_model


def _lacks(what: str, otherwise: str, *conditions: str) -> Signature:
    return of_model(
        "parser-too-old",
        conditions,
        f"This parser, of TensorRT 7 or before, does not take {what}[[ ({{node}})]].",
        f"Use a later TensorRT, or {otherwise}.",
        stage=Stage.PARSE,
    )


SIGNATURES = [
    _lacks(
        "a Transpose of weights with more than two axes",
        "fold the constants, which transposes them beforehand",
        "transposeWeights(weights, perm",
    ),
    _lacks(
        "operands of different ranks",
        "give them one rank",
        "== combined->getDimensions().nbDims",
        "nbDims == tensors_ndim_max",
        "nbDims == ndim_max",
        "cDims.nbDims == xDims.nbDims",
        "cDims.nbDims == yDims.nbDims",
        "get_shape_size(weights.shape) == get_shape_size(dims)",
    ),
    _lacks(
        "a scale or a batch norm on a tensor that has not 4 or 5 axes",
        "give that tensor 4 axes",
        "dims.nbDims == 4 || dims.nbDims == 5",
        "dims.nbDims == expectedNbDims",
    ),
    _lacks(
        "this mode of Upsample or Resize",
        "resize in nearest mode",
        'Assertion failed: mode == "nearest"',
    ),
    _lacks(
        "an Upsample of other axes than the last two, as in NHWC",
        "resize in NCHW",
        "scales_ptr[0] == 1 && scales_ptr[1] == 1",
        "scales[0] == 1 && scales[1] == 1",
    ),
    _lacks(
        "a dilated ConvTranspose",
        "export it with no dilation",
        "dilations.h() == 1 && dilations.w() == 1",
        "does not support dilated deconvolutions",
    ),
    _lacks(
        "a Conv over one or three axes",
        "write it as a 2-D one",
        "kernel_weights.shape.nbDims == 4",
    ),
    _lacks(
        "a Reshape to this rank, or one that is computed or changes the batch",
        "reshape to 2 or 4 constant sizes, with the batch kept",
        "new_shape.nbDims == 3",
        "get_shape_size(new_shape) == get_shape_size",
    ),
    _lacks(
        "a Slice whose axes are computed",
        "fold the constants",
        "axes.valuesKnown()",
        "axes.allValuesKnown()",
    ),
    _lacks("a Dropout from opset 10 on", "export in eval mode", "ctx->getOpsetVersion() < 10"),
    of_model(
        "old-format",
        ('Message type "ditcaffe.<>" has no field named "<name>"',),
        "The prototxt has a field, {name}, that TensorRT's Caffe parser does not know.",
        "Correct it if it is misspelt. Otherwise take that block out and give its layer to a plugin, or "
        "export to ONNX.",
        stage=Stage.PARSE,
    ),
]
