"""Converts a model to an older opset, node by node, so that nothing else about it changes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from onnxdoc.kit import CannotFixError, Fix, Node, Patch, Target, lower, operators, protos

from .conditions import has_type
from .lowerings.indexing import split_sizes
from .operands import required

# Attributes whose every value means the same to the older operator, for the types that it has.
_IRRELEVANT = operators.names("saturate round_mode seed stash_type")


def conversion(target: Target) -> Fix:
    opset = target.max_opset
    whole = Fix.exact(f"convert the model to opset {opset}", partial(_convert, opset))
    return Fix.exact(whole.description, partial(Patch.alone, fix=whole))


def _convert(opset: int, root: Patch) -> None:
    model = root.graph.index
    nodes = [node for node in model.nodes if operators.schema_of(node.op, model.opset)]
    if lacking := [node for node in nodes if not _has_older_form(node, opset)]:
        # These go first, in the present opset; the finding then comes up again.
        for node in lacking:
            try:
                (_quantize_in_float32 if _has_half_scale(node) else lower)(node, root)
            except CannotFixError as error:
                raise CannotFixError(f"'{node.label}' has no form in opset {opset}") from error
        return
    root.set_opset(opset)
    for node in nodes:
        if _schema(node, opset).since_version != _schema(node, model.opset).since_version:
            _downgrade(node, root.inside(node.graph))


def _schema(node: Node, opset: int) -> Any:
    return operators.schema_of(node.op, opset)


def _new_attributes(node: Node, opset: int) -> list[str]:
    older = _schema(node, opset).attributes
    return [each.name for each in node.proto.attribute if each.name not in older]


def _has_older_form(node: Node, opset: int) -> bool:
    older, current = _schema(node, opset), _schema(node, node.graph.index.opset)
    if older is None or older.deprecated:
        return False
    if older.since_version == current.since_version or node.op == "Constant":
        return True
    allowed = {each.type_param_str: each.allowed_type_strs for each in older.type_constraints}
    for slot, value in enumerate(node.inputs):
        choices = allowed.get(operators.type_variable(list(older.inputs), slot))
        if value and value.dtype is not None and choices and _type_text(value.dtype) not in choices:
            return False
    if node.op == "Dropout" and opset < 12:
        return not any(node.outputs[1:])  # runtimes fill the older mask differently
    if node.op in _DOWNGRADES:
        return node.op != "Resize" or not _is_newer_resize(node)
    if _has_half_scale(node):
        return opset >= 19
    too_many = any(node.inputs[len(older.inputs) :]) and older.max_input == len(older.inputs)
    return not too_many and all(
        name in _IRRELEVANT or _is_default(node, name) for name in _new_attributes(node, opset)
    )


def _has_half_scale(node: Node) -> bool:
    is_quantization = node.op in ("DequantizeLinear", "QuantizeLinear")
    return is_quantization and has_type(node.input(1), "float16", "bfloat16")


def _quantize_in_float32(node: Node, root: Patch) -> None:
    patch, slots = root.inside(node.graph), (0, 1) if node.op == "QuantizeLinear" else (1,)
    [result] = patch.copy(node, {at: patch.expr(node.input(at)).cast(np.float32) for at in slots})
    is_real = node.op == "DequantizeLinear"
    patch.replace(
        node.output,
        patch.expr(result, np.float32).cast(patch.expr(node.input(1)).dtype) if is_real else result,
    )


def _type_text(dtype: Any) -> str:
    return f"tensor({TensorProto.DataType.Name(protos.onnx_type(dtype)).lower()})"


def _is_default(node: Node, name: str) -> bool:
    formal = _schema(node, node.graph.index.opset).attributes.get(name)
    if name == "dilations":
        return set(node.attr(name)) == {1}
    has_default = formal is not None and bool(formal.default_value.name)
    return has_default and protos.attribute_value(formal.default_value) == node.attr(name)


def _is_newer_resize(node: Node) -> bool:
    keeps_ratio = node.attr("keep_aspect_ratio_policy", "stretch") != "stretch"
    is_symmetric = node.attr("coordinate_transformation_mode") == "half_pixel_symmetric"
    return bool(node.attr("antialias") or node.attr("axes") or keeps_ratio or is_symmetric)


def _downgrade(node: Node, patch: Patch) -> None:
    dropped: dict[str, Any] = dict.fromkeys(_new_attributes(node, patch.opset))
    if node.op in _DOWNGRADES:
        _DOWNGRADES[node.op](node, patch, dropped)
    elif dropped:
        patch.update(node, **dropped)


def _axes_to_attribute(node: Node, patch: Patch, dropped: dict[str, Any]) -> None:
    if "axes" not in _schema(node, patch.opset).attributes:
        return
    axes = required(node, "axes", 1, [])
    if not axes and node.attr("noop_with_empty_axes"):
        raise CannotFixError(f"'{node.label}' has no form in opset {patch.opset}")
    patch.update(node, {1: None}, **dropped, axes=axes or None)


def _split(node: Node, patch: Patch, dropped: dict[str, Any]) -> None:
    sizes = split_sizes(node, patch) if node.attr("num_outputs") else None
    if patch.opset >= 13:
        patch.update(node, {} if sizes is None else {1: sizes}, **dropped)
        return
    known = required(node, "split", 1, []) if sizes is None else sizes.constant
    if known is None:
        raise CannotFixError(f"'{node.label}' needs a fixed size in opset {patch.opset}")
    patch.update(node, {1: None}, **dropped, split=list(known) or None)


def _softmax(node: Node, patch: Patch, dropped: dict[str, Any]) -> None:
    """Before opset 13 it works on everything from `axis` on, so that must be the last."""
    x, axis = patch.expr(node.input()), node.attr("axis", -1)
    if axis == -1 or axis == x.rank - 1:
        patch.update(node, axis=axis if x.shape is None else x.rank - 1)
        return
    [result] = patch.copy(node, {0: x.swap_axes(axis, -1)}, axis=x.rank - 1)
    patch.replace(node.output, result.swap_axes(axis, -1))


def _resize(node: Node, patch: Patch, dropped: dict[str, Any]) -> None:
    # Opset 11 wants roi and scales, even when they are empty.
    missing = [slot for slot in (1, 2) if patch.opset < 13 and not node.optional_input(slot)]
    if missing or dropped:
        patch.update(node, {slot: np.zeros(0, np.float32) for slot in missing}, **dropped)


def _reshape(node: Node, patch: Patch, dropped: dict[str, Any]) -> None:
    if dropped:
        # A computed shape holds a zero only for an empty tensor, which these versions hardly run.
        if node.attr("allowzero") and 0 in (node.param("shape", 1) or ()):
            raise CannotFixError(f"'{node.label}' has no form in opset {patch.opset}")
        patch.update(node, **dropped)


def _constant(node: Node, patch: Patch, dropped: dict[str, Any]) -> None:
    if dropped:
        patch.replace(node.output, node.output.constant)


def _dropout(node: Node, patch: Patch, dropped: dict[str, Any]) -> None:
    if patch.opset < 12:
        patch.update(node, {1: None, 2: None}, **dropped)


def _grid_sample(node: Node, patch: Patch, dropped: dict[str, Any]) -> None:
    if older_name := {"linear": "bilinear", "cubic": "bicubic"}.get(node.attr("mode")):
        patch.update(node, mode=older_name)


_DOWNGRADES: dict[str, Callable[[Node, Patch, dict[str, Any]], None]] = {
    **dict.fromkeys([*operators.REDUCTIONS, "Squeeze", "Unsqueeze"], _axes_to_attribute),
    **dict.fromkeys(["Softmax", "LogSoftmax", "Hardmax"], _softmax),
    "Constant": _constant,
    "Dropout": _dropout,
    "GridSample": _grid_sample,
    "Reshape": _reshape,
    "Resize": _resize,
    "Split": _split,
}
