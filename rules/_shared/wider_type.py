"""Runs a node in a wider type that holds each of its values exactly."""

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Node, Patch, operators, rewriting

from .operands import cast_value

# Their results are among their inputs' values, or are indices and truths, so nothing can overflow.
_SELECTING = (
    operators.MOVEMENT
    | operators.COMPARISONS
    | operators.names("""
    ArgMax ArgMin Clip Max MaxPool Min OneHot Pad ReduceMax ReduceMin Relu ReverseSequence
    ScatterElements ScatterND Sign TopK Trilu Where
""")
)
_WIDER = dict.fromkeys(["bool", "int8", "uint8", "int16", "uint16"], np.float32)


def _widened(node: Node, patch: Patch) -> list[Expr]:
    slot = int(node.op == "Where") + 2 * (node.op == "OneHot")
    narrow, schema = patch.expr(node.input(slot)).dtype, operators.schema_of(node.op, patch.opset)
    selects = node.op in _SELECTING and node.attr("reduction", "none") not in ("add", "mul")
    if schema is None or node.subgraphs or node.op in ("Cast", "CastLike"):
        raise CannotFixError("its types cannot be changed")
    if narrow.name in ("float16", "bfloat16") or (selects and narrow.name in _WIDER):
        wide: type = np.float32
    elif narrow == np.int32:
        wide = np.int64
    else:
        raise CannotFixError("no wider type holds its values")
    variable = operators.type_variable(schema.inputs, slot)
    bound = (
        at
        for at, v in enumerate(node.inputs)
        if v and operators.type_variable(schema.inputs, at) == variable
    )
    results = patch.copy(node, {at: cast_value(node.input(at), wide, patch) for at in bound})
    for at, value in enumerate(node.outputs):
        if value and operators.type_variable(schema.outputs, at) == variable:
            results[at] = results[at] > 0 if narrow.kind == "b" else results[at].cast(narrow)
    return results


in_wider_type = rewriting("compute in a wider type", _widened)
