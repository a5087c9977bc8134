"""What FP16 can hold, and which nodes can compute in it or in BF16."""

from functools import cache

import ml_dtypes
import numpy as np

from onnxdoc.graph.index import GraphIndex, Node, Value
from onnxdoc.graph.operators import MOVEMENT, RANDOM, WEIGHTED, schema_of, type_variable
from onnxdoc.protos import Array, DType

HALF, SINGLE = np.dtype(np.float16), np.dtype(np.float32)
BFLOAT = np.dtype(ml_dtypes.bfloat16)
TYPES = {"fp16": HALF, "bf16": BFLOAT}
LARGEST = 65504.0
SMALLEST_NORMAL = 2.0**-14
# An attribute, not an operand, sets the type of their result.
TYPED_BY_ATTRIBUTE = frozenset({"Cast", "Constant", "ConstantOfShape"})


def is_retypable(value: Value | None) -> bool:
    return value is not None and value.dtype is not None and value.dtype in (HALF, SINGLE)


def peak(array: Array) -> float:
    """The largest finite magnitude. FP16 has infinities of its own."""
    found = max(float(array.max(initial=0)), -float(array.min(initial=0)))
    return found if np.isfinite(found) else peak(array[np.isfinite(array)])


@cache
def _binding(op: str, opset: int, slot: int, is_output: bool, narrow: DType) -> str | None:
    """The slot's type variable, if that may be the narrow type as well as FP32."""
    schema = schema_of(op, opset)
    if schema is None:
        return None
    variable = type_variable(schema.outputs if is_output else schema.inputs, slot)
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    both = {f"tensor({narrow.name})", "tensor(float)"} <= set(allowed.get(variable or "", ()))
    return variable if both else None


def float_slots(node: Node, narrow: DType = HALF) -> dict[int, str]:
    """The input slots that follow the node's precision, each with its type variable."""
    opset = node.graph.index.opset
    return {
        slot: variable
        for slot, value in enumerate(node.inputs)
        if is_retypable(value)
        and (variable := _binding(node.op, opset, slot, False, narrow))
        and (node.op, slot) != ("Resize", 1)  # its roi holds coordinates
    }


def result_variables(node: Node, narrow: DType = HALF) -> dict[Value, str | None]:
    """The float results, each with its type variable unless its type is fixed."""
    opset = node.graph.index.opset
    retypable = ((slot, v) for slot, v in enumerate(node.outputs) if v and is_retypable(v))
    return {value: _binding(node.op, opset, slot, True, narrow) for slot, value in retypable}


def has_both_forms(node: Node, narrow: DType = HALF) -> bool:
    """Whether ONNX defines the node in the narrow type and in FP32."""
    is_typed = all(value.dtype is not None for value in (*node.inputs, *node.outputs) if value)
    if node.subgraphs or node.op in RANDOM or "QuantizeLinear" in node.op or not is_typed:
        return False
    results = set(result_variables(node, narrow).values())
    operands = set(float_slots(node, narrow).values())
    if node.op in TYPED_BY_ATTRIBUTE:
        return bool(results) and None not in results and node.op != "Constant"
    return bool(operands) and results <= operands and node.op not in ("Shape", "Size")


def is_half(node: Node) -> bool:
    """Whether the node computes in FP16 as it stands."""
    values = [*result_variables(node)] or [node.input(slot) for slot in float_slots(node)]
    return bool(values) and values[0].dtype == HALF


def is_converted(index: GraphIndex, precision: str) -> bool:
    """For 'fp16' or 'bf16'."""
    if precision == "fp16":
        return is_half_model(index)
    return any(v.dtype == BFLOAT for n in index.nodes if n.op != "Constant" for v in n.results)


def is_half_model(index: GraphIndex) -> bool:
    """Whether the graph has been converted already, so that what is in FP32 is so on purpose."""
    computing = [node for node in index.nodes if node.op not in MOVEMENT | TYPED_BY_ATTRIBUTE]
    halved = [node for node in computing if is_half(node)]
    if not halved or any(node.op in WEIGHTED for node in halved):
        return bool(halved)
    return 2 * len(halved) >= sum(map(has_both_forms, computing))
