"""The parser's other refusals, each with the rules that see it in a model."""

import re

from onnxdoc.kit import Log, Reading, Sighting, Signature
from onnxdoc.kit.logs import Clue, Fault, gist

from ._advice import LOADS_WTS, nearby

_FIX = "'onnxdoc fix' rewrites it where that can be done; a later TensorRT may also take it."
_ON_INTEGERS = {
    "integer-matmul": "MatMul Gemm",
    "integer-norm": "ReduceL2 ReduceLogSum ReduceLogSumExp",
    "integer-einsum": "Einsum",
    "integer-clip": "Clip",
    "integer-sign": "Sign",
    "integer-resize": "Resize",
    "integer-prelu": "PRelu",
    "integer-topk": "TopK",
    "integer-base": "Pow",
    "integer-activation": "Relu",
    "integer-arg-extreme": "ArgMax ArgMin",
}
_TYPES = ("narrow-integer-arithmetic", "bfloat16-operand", "unsupported-type", "uint8-before-cast")


def _limit(rules: str, what: str, *phrases: str, help: str = _FIX) -> Signature:
    name, *others = rules.split()
    return Signature(name, phrases, f"The [[{{op}} ]]node[[ {{node}}]] {what}.", help, rules=others)


def _operand_type(seen: Sighting, log: Log) -> Reading:
    op = seen.fields.get("op", "")
    own = [
        rule
        for rule, ops in _ON_INTEGERS.items()
        if op in ops.split() and "INT" in seen.text.upper()
    ]
    node = " ".join(filter(None, (op, "node", seen.fields.get("node"))))
    return Reading(
        f"The {node} is given a type that TensorRT does not take there: {gist(seen.text)}.",
        "Cast its operands to float32 or INT32; 'onnxdoc fix' does where that is exact.",
        rules=[*own, *_TYPES],
    )


def _sized_by(seen: Sighting, log: Log) -> Reading:
    named = re.search(r"([^\s(]{1,300}): (?:an )?I\w{1,40} cannot be used", seen.text)
    layer = f" ({named[1]})" if named else ""
    origin = " A OneHot there comes from PyTorch's repeat_interleave." * ("OneHot" in seen.text)
    return Reading(
        f"A size is computed by a node{layer} that TensorRT cannot use for sizes.{origin}",
        "'onnxdoc fix' folds or rewrites it, with --static-shapes if it follows an input's size. "
        "In the source, use tile or expand, and integer arithmetic.",
        values={"layer": named[1]} if named else {},
    )


_OF_MALFORMED_NODES = ("opset-too-new", "axes-as-input", "plugin-attribute")

SIGNATURES = [
    _limit(
        "slice-without-axes",
        "omits its axes, and has starts for only some",
        "misaligns with the shape of input axes",
    ),
    _limit(
        "affine-activation", "has an activation that the parser lacks", "Unknown activation type"
    ),
    _limit(
        "one-hot-depth dynamic-hardmax",
        "needs a depth that is not known when the engine is built",
        "IOneHotLayer must be a build time constant",
    ),
    _limit(
        "pool-rank lp-pool-rank",
        "pools over a number of axes that TensorRT lacks",
        "(windowSize).nbDims ==",
    ),
    _limit(
        "attention-features",
        "has a cache or a further output",
        "only supports Attention nodes with one output",
        help=f"Export it with one output, and keep the cache outside that node. {_FIX}",
    ),
    Signature(
        "norm-of-constant",
        ("inputs.at(<>).is_tensor()", "The input tensor cannot be an initializer"),
        "The [[{op} ]]node[[ {node}]] reads a constant where the parser wants a computed tensor.",
        "Fold the constants, as 'onnxdoc fix' does.",
        rules=("random-like-constant",),
        when=lambda line: "!(" not in line and "||" not in line,
    ),
    _limit("dilated-pool", "pools with a dilation", "does not support dilations other than 1"),
    _limit(
        "lopsided-average-pool",
        "has uneven pads",
        "does not support the form of the attribute pads",
    ),
    _limit(
        "training-batch-norm",
        "was exported in training mode",
        "does not support training_mode",
        help="Call model.eval() before the export.",
    ),
    _limit(
        "training-dropout",
        "was exported in training mode",
        "operator in training mode",
        "operator with training mode",
        help="Call model.eval() before the export.",
    ),
    _limit(
        "layer-norm-statistics unused-extra-output",
        "has optional outputs that TensorRT does not make",
        "outputs for LayerNormalization",
        "outputs for BatchNormalization",
        "more output tensors than TRT expected",
    ),
    _limit(
        "lp-pool-order lp-pool-rank",
        "has a p other than 1 or 2",
        "Only L1 and L2 normalization are supported",
    ),
    _limit(
        "mod-type", "takes floats or narrow integers with fmod=0", "The fmod attribute is set to 0"
    ),
    _limit(
        "resize-aspect-policy",
        "keeps the aspect ratio",
        "is supported currently as 'keep_aspect_ratio_policy",
    ),
    _limit("resize-cubic", "is cubic", "does not support cubic interpolation"),
    _limit(
        "resize-on-7 resize-transform",
        "has a rounding or a coordinate transform that this version lacks",
        "only supports floor nearest_mode",
        "only supports asymmetric",
        "only supports half pixel",
        "Unsupported coordinate transformation mode",
    ),
    _limit(
        "resize-outer-axes",
        "interpolates along the batch or the channels, as when the tensor is NHWC",
        "resizing on the outermost",
    ),
    _limit(
        "resize-computed-partial-scales",
        "has computed scales for some axes",
        "attribute is supported with 'scales' tensor only",
    ),
    _limit(
        "integer-resize bool-image",
        "takes integers or BOOL",
        "does not support INT32 or BOOL input for the",
    ),
    _limit("integer-activation", "takes integers or BOOL", "does not support activations on"),
    _limit("integer-arg-extreme", "takes integers", "does not support INT32 ArgMin/ArgMax"),
    _limit("integer-matmul", "multiplies integers", "doesn't support INT32 inputs for"),
    _limit("integer-topk", "sorts integers", "does not support INT32 input for the TopK"),
    _limit("integer-prelu", "takes integers", "tensor for the PRelu operator"),
    _limit(
        "computed-float-range range-type",
        "has a type that this version lacks for a range",
        "For range operator with dynamic inputs",
        "input types for Range",
    ),
    _limit("dynamic-eye", "has a dynamic shape", "Eyelike does not work for dynamically shaped"),
    _limit(
        "dynamic-gather-elements",
        "has dynamic shapes",
        "does not support GatherElements on dynamic shapes",
    ),
    _limit(
        "dynamic-reverse-sequence",
        "has dynamic lengths",
        "does not support dynamic ReverseSequence",
    ),
    _limit(
        "computed-condition",
        "has a condition that is no constant, which takes 8.2",
        "If condition must be a initializer",
    ),
    _limit(
        "branch-output-names",
        "has branches that return the same name",
        "subgraphs to have different output tensor names",
    ),
    _limit(
        "constant-shorthand sparse-constant",
        "holds its value in a form that the parser lacks",
        "does not support the sparse_value",
    ),
    _limit(
        "einsum-form einsum-labels einsum-diagonal",
        "has an equation that TensorRT lacks",
        "in Einsum equation",
        "IEinsumLayer",
        "addEinsum",
    ),
    _limit(
        "instance-norm-form channel-norm-rank",
        "has a rank that TensorRT lacks",
        "only supports InstanceNormalization on",
        "Input to normalization should be at least 3D",
    ),
    _limit("lstm-input-forget", "couples its input and forget gates", "Coupled input/forget"),
    _limit(
        "recurrent-directions", "has other activations in reverse", "for the reverse pass of the"
    ),
    _limit(
        "convolution-rank",
        "works over more than three axes",
        "only supports 1D, 2D or 3D",
        "must be at least 3D and at most 5D",
    ),
    _limit(
        "kernel-shape-mismatch conv-no-kernel-shape deconv-no-kernel-shape",
        "has a kernel_shape that is missing, or is not that of its weights",
        "attribute kernel_shape misaligns",
        "attribute kernel_shape misalgins",
        "and the kernel shape doesn't match up",
    ),
    _limit(
        "deform-conv-form",
        "has uneven pads, or more than two axes",
        "pads attribute of the DeformConv",
        "only supports DeformConv on",
    ),
    _limit("pad-wrap", "has a mode that this version lacks", "Unsupported pad mode"),
    _limit(
        "non-positive-scale",
        "has a scale that is not positive, as a dead channel gives",
        "Scale coefficients must all be positive",
    ),
    _limit("missing-zero-point", "has no zero point", "requires 3 inputs for the"),
    _limit(
        "partial-block odd-int4",
        "has blocks that do not divide its tensor",
        "Inferred block size is not an integer",
        "with an odd last dimension",
    ),
    _limit(
        "per-tensor-axis quantization-axis-default",
        "has scales that do not fit its axis",
        "number of scales is not equal to the number of output channels",
    ),
    _limit(
        "nesting-limit",
        "lies in subgraphs that nest too deeply",
        "nested structures that exceed the maximum",
    ),
    _limit(
        "rank-limit",
        "has a tensor of more than 8 axes",
        "rank of the input tensor exceeds the maximum",
        "Failed to convert ONNX dimensions to TensorRT",
        "nbDims <= Dims::MAX_DIMS",
    ),
    _limit("tensor-scatter-form", "is not in linear mode", "Only linear mode is supported"),
    _limit(
        "attention-features",
        "has a key and a value of different sizes",
        "Key and Value must have the same shape",
    ),
    _limit(
        "scalar-reduction",
        "is applied to a scalar, which has no axes",
        "at least 1 dimensions are required for input",
        help=(
            "A reduction of a scalar changes nothing, so drop it, or add an axis first; "
            "'onnxdoc fix' does."
        ),
    ),
    _limit(
        "vector-softmax vector-arg-extreme misdeclared-rank",
        "gets a tensor of too few axes for its kernel or its axis",
        "at least <> dimensions are required for input",
        help="Check the rank that the input declares, and whether a batch axis is missing or "
        "was squeezed away; an earlier layer that failed, or an implicit batch, does this too. "
        "'onnxdoc fix' adds an axis where that is exact. The parser of TensorRT 6 drops the batch axis "
        "itself: use 7 or later.",
    ),
    Signature(
        "shape-tensor-operator",
        (
            "cannot be used to compute a shape tensor",
            "can not be used as shape tensor",
            "Cannot perform gather on a shape tensor",
            "Found unsupported shape tensor producing layer",
        ),
        read=_sized_by,
        rules=("float-shape-tensor", "computed-size", "input-sets-shape"),
    ),
    Signature(
        "operand-type",
        (
            "does not support the given operator",
            "inputs for Clip",
            "Only float inputs/outputs supported",
            "input is supported for the <> operator",
            "does not support the given inputs and operator",
            "Unsupported data type for the Cast",
            "Invalid input type for",
            "Found unsupported input type of <type>",
            "requires inputs with type",
            "inputs must not be Int32",
        ),
        follows=("unsupported-type", "uint8-interface"),
        read=_operand_type,
    ),
    Signature(
        "malformed-node",
        (
            "Attribute not found: <name>",
            "Attribute <name> is missing",
        ),
        "The [[{op} ]]node[[ {node}]] lacks an attribute that this parser expects: {gist}.",
        "Most often the opset is too new for this parser, and gives that value as an input: export "
        "at a lower opset, or use a later TensorRT, and see which one is loaded. 'onnxdoc check' "
        "names the node.",
        rules=_OF_MALFORMED_NODES,
    ),
    Signature(
        "constant-output",
        ("at(output.name()).is_tensor()",),
        "An output of the graph is a constant, which this parser cannot return. Tracing does this "
        "when the result passes through NumPy or a Python number.",
        "Export so that each output is computed from the inputs, or drop that output; a later "
        "TensorRT takes it.",
        fault=Fault.MODEL,
    ),
    Signature(
        "pool-window",
        ("allDimsGtEq(windowSize, 1)", "volume(windowSize) < MAX_KERNEL_DIMS_PRODUCT"),
        "A pooling window is dynamic or too large, as when a global or adaptive pool covers a "
        "dynamic or a very large image.",
        "Fix the height and the width, or write the pool as a mean over those axes; a later "
        "TensorRT may take it.",
        fault=Fault.MODEL,
    ),
    Signature(
        "malformed-node",
        ("Axis must be in the range",),
        "The [[{op} ]]node[[ {node}]] names an axis that its input lacks. An earlier node failed or "
        "gives the wrong rank.",
        "Fold the constants with static shapes, or use a later TensorRT. 'onnxdoc check' names the node.",
        rules=_OF_MALFORMED_NODES,
    ),
    Signature(
        "malformed-node",
        ("axis >= 0 && axis < nbDims",),
        "The [[{op} ]]node[[ {node}]] names the batch axis, which this old parser hides, or an axis "
        "that its input lacks.",
        "Most often it is a Gather on a shape, from x.view(x.size(0), -1) or an upsample: use flatten "
        "or a fixed size. Fold the constants with static shapes, or use a later TensorRT. 'onnxdoc "
        "check' names the node.",
        rules=_OF_MALFORMED_NODES,
    ),
    Signature(
        "axes-as-input",
        ("Attribute not found: axes",),
        "A node[[ ({op})]] has its axes as an input, as from opset 13 on, and this parser wants an attribute.",
        "Export at opset 11, or use TensorRT 8 or later; 'onnxdoc fix' for this version converts it.",
    ),
    Signature(
        "output-type",
        ("For INT32 tensors, the output type must also be INT32",),
        "An output is INT32 in the network, and the model declares another type for it.",
        "Declare that output as INT32, or put a Cast before it.",
        fault=Fault.MODEL,
    ),
]

LOG_CLUES = [
    nearby(
        "norm-of-constant",
        r"RandomNormalLike|RandomUniformLike",
        "Use RandomNormal or RandomUniform with that shape, or make the noise an input.",
    ),
    Clue(
        "branch-ranks",
        r"Shapes are \[\d\] and \[\d\]",
        "With shapes so short, the If chooses a list of sizes, as for a tile whose repeats are "
        "fewer than its axes: give all of them, or fold the constants.",
    ),
    nearby(
        "vector-softmax",
        LOADS_WTS,
        "The program writes the network with no batch axis, which TensorRT 10 needs: use its "
        "branch for 10.",
    ),
]
