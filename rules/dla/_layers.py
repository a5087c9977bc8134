"""Whether DLA takes a node, and if not, why."""

import math
from collections.abc import Callable
from typing import NamedTuple

from onnxdoc.kit import Node, Value, dims_text, fp16, operators

from .._shared.quantization.nodes import is_dequantizer, is_quantizer
from .._shared.resize import resize_parameter
from ._dla import Dla, Sizes, batch_of, size_refusal
from ._windows import Window, conv_refusal, deconv_refusal, pool_refusal

DENSE = ("Gemm", "MatMul")
SHUFFLES = operators.names("Flatten Reshape Squeeze Transpose Unsqueeze")
_COMPARISONS = ("Equal", "Greater", "Less")
# NVIDIA lists these from 8.6.12, a DRIVE release. The next JetPack has TensorRT 10.
_AFTER_8_6_12 = "10.0"


class Refusal(NamedTuple):
    reason: str
    remedy: str | None = None
    """Given if the cause lies with the whole model, and not with the node."""


_DYNAMIC = Refusal(
    "DLA needs static shapes",
    "Give each input one size with --shapes. A size that depends on data stays on the GPU.",
)
_FP32 = Refusal("it is in FP32, which DLA lacks", "Convert the graph with --precision fp16.")
_EXPLICIT = Refusal(
    "DLA does not read Q/DQ nodes before TensorRT 11.4",
    "Start from the float model, and give --precision int8 --calibration-cache.",
)

_Check = Callable[[Node, Dla], str | None]
_CHECKS: dict[str, _Check] = {}


def _checks(ops: str) -> Callable[[_Check], _Check]:
    def register(check: _Check) -> _Check:
        _CHECKS.update(dict.fromkeys(ops.split(), check))
        return check

    return register


def is_transparent(node: Node, dla: Dla) -> bool:
    """Whether it leaves no layer in the engine."""
    if is_quantizer(node) or is_dequantizer(node):
        return dla.context.target.strongly_typed
    if node.op in operators.CASTS:
        return node.input().dtype == node.output.dtype
    return node.op in ("Identity", "Dropout") or (node.op == "Sum" and len(node.inputs) == 1)


def refusal(node: Node, dla: Dla) -> Refusal | None:
    if is_quantizer(node) or is_dequantizer(node):
        return _EXPLICIT
    if node.op not in _CHECKS:
        return Refusal(f"DLA has no {node.op} layer")
    if general := general_refusal(node, dla):
        return general
    reason = _CHECKS[node.op](node, dla)
    if reason is None and node.op not in DENSE:
        tensors = (*dla.activations(node), *node.results)
        reason = next(filter(None, (size_refusal(dla.sizes(each)) for each in tensors)), None)
    return Refusal(reason) if reason else None


def general_refusal(node: Node, dla: Dla) -> Refusal | None:
    """What no rewrite of the node can mend."""
    if not all(map(node.optional_input, operators.required_inputs(node.op, dla.model.opset))):
        return Refusal("it lacks an input")
    operands = list(filter(None, node.inputs))
    is_quantized = any(each.producer and is_dequantizer(each.producer) for each in operands)
    if is_quantized and not dla.context.target.strongly_typed:
        return _EXPLICIT
    tensors = [*dla.activations(node), *node.results]
    types = {each.dtype for each in tensors if not _is_mask(each, node)}
    if others := sorted(map(str, types - {fp16.HALF, fp16.SINGLE})):
        kind = others[0].replace("None", "an unknown type")
        return Refusal(f"it works on {kind}, and DLA only on FP16 and INT8")
    if any(dla.shape(each) is None for each in (*operands, *node.results)):
        return _DYNAMIC
    if fp16.SINGLE in types and not (dla.takes_fp32 or is_quantized or node.op == "Cast"):
        return Refusal("it is kept in FP32") if dla.context.precision == "fp16" else _FP32
    return None


def _is_mask(value: Value, node: Node) -> bool:
    """A comparison's result, or what a Cast or a Where reads first."""
    if value.dtype != bool:
        return False
    if node.op in _COMPARISONS:
        return value is node.output
    return node.op in ("Cast", "Where") and value is node.input()


def layer_shape(node: Node, dla: Dla) -> Sizes:
    """The result as DLA computes it. A matrix product is a 1x1 Conv, with a row for each batch."""
    sizes = dla.sizes(node.output)
    return (math.prod(sizes[:-1]), *sizes[-1:], 1, 1) if node.op in DENSE else sizes


def _needs(dla: Dla, version: str, orin_only: bool = False) -> str | None:
    if orin_only and not dla.is_orin:
        return "only Orin's DLA has this layer"
    release = "JetPack 6.1" if version == _AFTER_8_6_12 else f"TensorRT {version}"
    return None if dla.since(version) else f"DLA has it only from {release}"


def _needs_maps(node: Node, dla: Dla) -> str | None:
    rank = len(dla.sizes(node.input()))
    return None if rank == 4 else f"DLA takes it only at rank 4, not {rank}"


def _needs_constants(node: Node, dla: Dla, what: str) -> str | None:
    return None if all(map(dla.is_constant, node.inputs[1:])) else f"DLA needs {what} constant"


@_checks("Conv ConvTranspose")
def _convolution(node: Node, dla: Dla) -> str | None:
    if reason := _needs_maps(node, dla) or _needs_constants(node, dla, "its weights"):
        return reason
    window = Window.of(node, dla)
    if node.op == "ConvTranspose":
        return deconv_refusal(window, node.attr("group", 1))
    return conv_refusal(dla, dla.sizes(node.input()), dla.sizes(node.output)[1], window)


@_checks("Gemm MatMul")
def _dense(node: Node, dla: Dla) -> str | None:
    weights = dla.sizes(node.input(1))
    if not dla.is_constant(node.input(1)) or len(weights) < 2 or math.prod(weights[:-2]) > 1:
        return "DLA multiplies only by a constant matrix"
    rows, filters, *_ = layer_shape(node, dla)
    source = rows, weights[-1 if node.attr("transB") else -2], 1, 1
    return conv_refusal(dla, source, filters, Window((1, 1)))


@_checks("AveragePool MaxPool")
def _pool(node: Node, dla: Dla) -> str | None:
    if reason := _needs_maps(node, dla):
        return reason
    window = Window.of(node, dla)
    leaves_out_pads = node.op == "AveragePool" and not node.attr("count_include_pad")
    if leaves_out_pads and any(window.pads) and not dla.is_orin:
        return "Xavier's DLA averages only with the padding counted in"
    return pool_refusal(window)


@_checks("GlobalAveragePool ReduceMean")
def _mean(node: Node, dla: Dla) -> str | None:
    return "DLA has no averaging reduction"


@_checks("GlobalMaxPool ReduceMax")
def _maximum(node: Node, dla: Dla) -> str | None:
    if reason := _needs(dla, _AFTER_8_6_12, orin_only=True) or _needs_maps(node, dla):
        return reason
    source, result = dla.sizes(node.input()), dla.sizes(node.output)
    is_kept = len(result) == 4 and result[0] == source[0]
    return None if is_kept else "DLA keeps the reduced axes, and does not reduce the batch"


@_checks("Relu Sigmoid Tanh")
def _activation(node: Node, dla: Dla) -> str | None:
    return None


@_checks("LeakyRelu")
def _leaky_relu(node: Node, dla: Dla) -> str | None:
    return _needs(dla, "8.0")


@_checks("Clip")
def _clip(node: Node, dla: Dla) -> str | None:
    low, high = node.param("min", 1), node.param("max", 2)
    fits = low == [0] and high and 1 <= high[0] <= 127
    return None if fits else "DLA clips only from 0 to a constant of 1 to 127"


@_checks("PRelu")
def _prelu(node: Node, dla: Dla) -> str | None:
    return _needs(dla, "8.4") or _needs_constants(node, dla, "its slope")


@_checks("BatchNormalization")
def _scale(node: Node, dla: Dla) -> str | None:
    return _needs_constants(node, dla, "its statistics")


@_checks("Abs")
def _absolute(node: Node, dla: Dla) -> str | None:
    return _needs(dla, "8.4")


@_checks("Atanh Cos Sin")
def _unary(node: Node, dla: Dla) -> str | None:
    return _needs(dla, _AFTER_8_6_12, orin_only=True)


@_checks("Add Max Min Mul Sub Sum")
def _elementwise(node: Node, dla: Dla) -> str | None:
    operands = [dla.sizes(value) for value in node.inputs if value]
    return broadcast_refusal(operands, dla.sizes(node.output))


@_checks("Div Pow")
def _division(node: Node, dla: Dla) -> str | None:
    return _needs(dla, _AFTER_8_6_12, orin_only=True) or _elementwise(node, dla)


def broadcast_refusal(operands: list[Sizes], result: Sizes) -> str | None:
    """An operand holds one number, one for each channel, or one for each element."""
    channel = 1 if len(result) == 2 else max(len(result) - 3, 0)
    for sizes in operands:
        own = ((1,) * (len(result) - len(sizes)) + sizes)[channel:]
        if own != result[channel:] and math.prod(own[1:]) > 1:
            return f"DLA is not known to broadcast {dims_text(sizes)} to {dims_text(result)}"
    return None


def comparison_refusal(node: Node, dla: Dla) -> str | None:
    """Apart from what reads the result."""
    version = "8.5" if node.op == "Equal" else _AFTER_8_6_12
    reason = _needs(dla, version, orin_only=True) or _elementwise(node, dla)
    return reason or (None if dla.is_int8 else "DLA compares only in INT8")


@_checks("Equal Greater Less")
def _comparison(node: Node, dla: Dla) -> str | None:
    is_cast = not node.output.is_output and all(
        user.op == "Cast" and user.output.dtype in (fp16.HALF, fp16.SINGLE)
        for user in node.output.consumers
    )
    return comparison_refusal(node, dla) or (None if is_cast else "DLA needs a Cast right after it")


@_checks("Cast")
def _cast(node: Node, dla: Dla) -> str | None:
    source = node.input().producer
    is_fused = source and source.op in _COMPARISONS and not refusal(source, dla)
    return None if is_fused else "DLA casts only the result of its own comparison"


@_checks("Concat")
def _concat(node: Node, dla: Dla) -> str | None:
    if len(node.inputs) < 2:
        return "DLA needs two or more inputs"
    is_on_channels = len(dla.sizes(node.output)) == 4 and node.attr("axis", 1) % 4 == 1
    return None if is_on_channels else "DLA joins only the channels of tensors of rank 4"


@_checks("Slice Split")
def _slice(node: Node, dla: Dla) -> str | None:
    reason = _needs(dla, "8.4") or _needs_maps(node, dla)
    if reason := reason or _needs_constants(node, dla, "its bounds"):
        return reason
    if any(dla.sizes(each)[0] != dla.sizes(node.input())[0] for each in node.results):
        return "DLA does not slice the batch"
    return None if set(node.param("steps", 4) or [1]) == {1} else "DLA slices only with a step of 1"


def softmax_axis(node: Node, dla: Dla) -> int:
    return int(node.attr("axis", 1 if dla.model.opset < 13 else -1)) % len(dla.sizes(node.input()))


def is_approximate(sizes: Sizes, axis: int) -> bool:
    """For a Softmax: whether another axis than its own and the batch is longer than 1."""
    return math.prod(sizes[-3:]) > sizes[axis]


@_checks("Softmax")
def _softmax(node: Node, dla: Dla) -> str | None:
    sizes, axis = dla.sizes(node.input()), softmax_axis(node, dla)
    if dla.model.opset < 13 and math.prod(sizes[axis + 1 :]) > 1:
        return "before opset 13 it spans several axes, and DLA takes one"
    return softmax_refusal(dla, sizes, axis)


def softmax_refusal(dla: Dla, sizes: Sizes, axis: int) -> str | None:
    if reason := _needs(dla, "8.4", orin_only=True):
        return reason
    if axis < len(sizes) - 3:
        return "DLA does not take it along the batch"
    if not dla.since("8.5") and (is_approximate(sizes, axis) or batch_of(sizes) > 1):
        return "before TensorRT 8.5, DLA takes it only on a single vector"
    if is_approximate(sizes, axis) and sizes[axis] > 1024:
        return f"its axis is {sizes[axis]} long, and DLA's limit is 1024"
    return None


@_checks("LRN")
def _lrn(node: Node, dla: Dla) -> str | None:
    fits = node.attr("size") in (3, 5, 7, 9)
    return _needs_maps(node, dla) or (None if fits else "DLA takes a window of 3, 5, 7 or 9")


@_checks("Flatten Squeeze Unsqueeze")
def _change_of_rank(node: Node, dla: Dla) -> str | None:
    return "DLA rearranges only from rank 4 to rank 4"


@_checks("Reshape Transpose")
def _shuffle(node: Node, dla: Dla) -> str | None:
    if reason := _needs(dla, "8.5", orin_only=True):
        return reason
    source, result = dla.sizes(node.input()), dla.sizes(node.output)
    if len(source) != 4 or len(result) != 4:
        return _change_of_rank(node, dla)
    if node.op == "Transpose":
        return "DLA does not move the batch" if node.attr("perm", [3])[0] else None
    neighbours = (node.input().producer, *node.output.consumers)
    if any(each and each.op in ("Concat", "Slice", "Split") for each in neighbours):
        return "DLA does not reshape next to a Slice, Split or Concat"
    return None if source[0] == result[0] else "DLA does not reshape the batch"


def resize_modes(node: Node, dla: Dla) -> tuple[str, str, str]:
    """The interpolation, the coordinate transformation and the rounding."""
    mode = node.attr("mode", "nearest")
    if node.op == "Upsample" or dla.model.opset < 11:
        return mode, "asymmetric", "floor"
    transformation = node.attr("coordinate_transformation_mode", "half_pixel")
    return mode, transformation, node.attr("nearest_mode", "round_prefer_floor")


def scales_refusal(dla: Dla, mode: str, scales: list[float]) -> str | None:
    limit = {"nearest": 32, "linear": 4}.get(mode)
    if limit is None:
        return f"DLA has no {mode} interpolation"
    if scales[:2] != [1, 1] or any(each % 1 or not 1 <= each <= limit for each in scales):
        return f"DLA enlarges only height and width, by whole numbers up to {limit}"
    return _needs(dla, "8.2" if mode == "nearest" else "8.4")


@_checks("Resize Upsample")
def _resize(node: Node, dla: Dla) -> str | None:
    if reason := _needs_maps(node, dla):
        return reason
    name, slot = resize_parameter(node)
    given = node.param(name, slot)
    if name == "sizes" or given is None:
        return "DLA takes constant scales, not sizes"
    by_axis = dict(zip((axis % 4 for axis in node.attr("axes", range(4))), given, strict=False))
    mode, transformation, rounding = resize_modes(node, dla)
    if reason := scales_refusal(dla, mode, [by_axis.get(axis, 1) for axis in range(4)]):
        return reason
    if mode == "linear":
        return None if transformation == "half_pixel" else "DLA interpolates only by half_pixel"
    if transformation == "half_pixel" and rounding.startswith("round_prefer"):
        return _needs(dla, "8.4")
    is_plain = (transformation, rounding) == ("asymmetric", "floor")
    return None if is_plain else f"DLA does not take {transformation} with {rounding}"
