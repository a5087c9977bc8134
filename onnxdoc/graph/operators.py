"""Facts about ONNX's operators."""

from collections.abc import Sequence
from functools import cache

import onnx
from onnx import NodeProto

from onnxdoc.protos import DEFAULT_DOMAINS, attribute_of


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Each output element depends on the same element of the first input alone.
UNARY = names("""
    Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Clip Cos Cosh Elu Erf Exp Floor
    Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu
    Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu
""")
BROADCASTING = names("""
    Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less
    LessOrEqual Max Mean Min Mod Mul Or Pow PRelu Sub Sum Where Xor
""")
CASTS = names("Cast CastLike")
COMPARISONS = names("Equal Greater GreaterOrEqual Less LessOrEqual")
REDUCTIONS = names("""
    ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum ReduceSumSquare
""")
# These rearrange or select the elements of their first input (Concat: of all its inputs).
MOVEMENT = names("""
    Concat DepthToSpace Expand Flatten Gather GatherElements GatherND Identity Reshape Slice
    SpaceToDepth Split Squeeze Tile Transpose Unsqueeze
""")
CHANNELS_FIRST = names("""
    AveragePool BatchNormalization Conv ConvTranspose DepthToSpace GlobalAveragePool GlobalLpPool
    GlobalMaxPool GroupNormalization InstanceNormalization LRN LpPool MaxPool SpaceToDepth
""")
# Their cost is in multiplying by a weight or a matrix.
WEIGHTED = names("Attention Conv ConvTranspose Einsum Gemm GRU LSTM MatMul RNN")
# To these, a huge operand is only a bound.
BOUNDING = COMPARISONS | names("Clip Max Min")
RANDOM = names("""
    Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike
""")
# The size of the result follows the contents of the operands.
DATA_DEPENDENT = names("Compress NonMaxSuppression NonZero Unique")
# onnxruntime defines these in ONNX's own domain.
_ONNXRUNTIME_OWN = names("SimplifiedLayerNormalization")
# The input slots whose values set the shape of the output.
SHAPE_SLOTS = {
    "BlackmanWindow": (0,),
    "ConstantOfShape": (0,),
    "Expand": (1,),
    "HammingWindow": (0,),
    "HannWindow": (0,),
    "Loop": (0,),
    "OneHot": (1,),
    "Pad": (1,),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (2, 3),
    "Slice": (1, 2, 4),
    "Split": (1,),
    "Tile": (1,),
    "TopK": (1,),
    "Upsample": (1,),
}
_ACTIVATIONS = """Relu Tanh Sigmoid Affine LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid Elu
    Softsign Softplus"""
_AUTO_PADDED = "AveragePool Conv ConvInteger ConvTranspose LpPool MaxPool QLinearConv"
# The values of string attributes, which the schemas give only in prose. Those of every opset are
# allowed in all, since parsers do not tell them apart.
_CHOICES = {
    op: choices
    for ops, choices in {
        _AUTO_PADDED: {"auto_pad": "NOTSET SAME_UPPER SAME_LOWER VALID"},
        "BitShift": {"direction": "LEFT RIGHT"},
        "Cast CastLike": {"round_mode": "up down nearest"},
        "CausalConvWithState": {"activation": "none silu swish"},
        "DepthToSpace SpaceToDepth": {"mode": "DCR CRD"},
        "GeGLU Gelu": {"approximate": "none tanh"},
        "GRU LSTM RNN": {"direction": "forward reverse bidirectional", "activations": _ACTIVATIONS},
        "GridSample": {
            "mode": "linear nearest cubic bilinear bicubic",
            "padding_mode": "zeros border reflection",
        },
        "ImageDecoder": {"pixel_format": "RGB BGR Grayscale"},
        "LinearAttention": {"update_rule": "linear gated delta gated_delta"},
        "NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss": {"reduction": "none sum mean"},
        "Pad": {"mode": "constant reflect edge wrap"},
        "Resize": {
            "coordinate_transformation_mode": """half_pixel half_pixel_symmetric pytorch_half_pixel
                align_corners asymmetric tf_crop_and_resize tf_half_pixel_for_nn""",
            "keep_aspect_ratio_policy": "stretch not_larger not_smaller",
            "mode": "nearest linear cubic",
            "nearest_mode": "round_prefer_floor round_prefer_ceil floor ceil",
        },
        "RoiAlign": {
            "coordinate_transformation_mode": "half_pixel output_half_pixel",
            "mode": "avg max",
        },
        "ScatterElements ScatterND": {"reduction": "none add mul max min"},
        "StringNormalizer": {"case_change_action": "LOWER UPPER NONE"},
        "TensorScatter": {"mode": "linear circular"},
        "TfIdfVectorizer": {"mode": "TF IDF TFIDF"},
        "Upsample": {"mode": "nearest linear bilinear"},
    }.items()
    for op in ops.split()
}
WITH_CHOICES = frozenset(_CHOICES)


def undefined_choices(node: NodeProto) -> dict[str, list[str]]:
    """The attributes whose value is outside the operator's enumeration, with its values."""
    found = {}
    for name, text in _CHOICES.get(node.op_type, {}).items():
        allowed, value = text.split(), attribute_of(node, name)
        if name == "activations" and isinstance(value, list):  # runtimes ignore their case
            known = text.lower().encode().split()
            is_defined = all(isinstance(each, bytes) and each.lower() in known for each in value)
        else:  # runtimes read an empty auto_pad as NOTSET
            is_defined = value is None or value in allowed or (name, value) == ("auto_pad", "")
        if not is_defined and node.domain in DEFAULT_DOMAINS:
            found[name] = allowed
    return found


def is_data_slot(op: str, slot: int) -> bool:
    """Whether a movement operator's input in this slot is moved, as opposed to steering."""
    return op in MOVEMENT and (slot == 0 or op == "Concat")


@cache
def schema_of(op: str, opset: int, domain: str = "") -> onnx.defs.OpSchema | None:
    try:
        return onnx.defs.get_schema(op, opset, "" if domain in DEFAULT_DOMAINS else domain)
    except (onnx.defs.SchemaError, TypeError):
        return None


def is_inferred_by_onnx(op: str, opset: int) -> bool:
    """onnx 1.23, the last for Python 3.10, cannot infer GroupNormalization."""
    schema = schema_of(op, opset)
    is_normalization = op == "GroupNormalization"
    return bool(schema and (not is_normalization or schema.has_type_and_shape_inference_function))


@cache
def required_inputs(op: str, opset: int) -> dict[int, str]:
    """The names, by slot, of the inputs that may not be omitted."""
    schema, single = schema_of(op, opset), onnx.defs.OpSchema.FormalParameterOption.Single
    formals = enumerate(schema.inputs if schema else ())
    return {slot: formal.name for slot, formal in formals if formal.option == single}


@cache
def is_defined_by_onnx(op: str, domain: str) -> bool:
    return bool(onnx.defs.has(op, "" if domain in DEFAULT_DOMAINS else domain))


def is_foreign(node: NodeProto) -> bool:
    """Whether neither ONNX nor onnxruntime defines the operator, as with a plugin."""
    return not is_onnxruntime_own(node) and not is_defined_by_onnx(node.op_type, node.domain)


def is_onnxruntime_own(node: NodeProto) -> bool:
    return node.domain.startswith("com.microsoft") or node.op_type in _ONNXRUNTIME_OWN


def type_variable(formals: Sequence[onnx.defs.OpSchema.FormalParameter], slot: int) -> str | None:
    """What binds the type of an input or output slot: a variable such as 'T', or a fixed type."""
    if not formals:
        return None
    formal = formals[min(slot, len(formals) - 1)]
    variadic = formal.option == onnx.defs.OpSchema.FormalParameterOption.Variadic
    if (variadic and not formal.is_homogeneous) or (slot >= len(formals) and not variadic):
        return None
    return str(formal.type_str)
