"""The encoders of `ai.onnx.ml`, for keys that are numbers."""

import numpy as np

from onnxdoc.kit import (
    Array,
    CannotFixError,
    Expr,
    Fact,
    Node,
    Operands,
    Patch,
    infers,
    ints,
    lowers,
)

from ..operands import operands
from .scores import as_rows

_NO_TEXT = "TensorRT has no text; encode it outside the engine"


@lowers("ai.onnx.ml.OneHotEncoder")
def one_hot_encoder(node: Node, patch: Patch) -> Expr:
    """An unknown category gives zeros, as an engine cannot raise an error."""
    x = patch.expr(node.input())
    if node.attr("cats_strings") or x.dtype.kind == "O":
        raise CannotFixError(_NO_TEXT)
    return (
        x.cast(np.int64).unsqueeze(x.rank).equals(ints(node.attr("cats_int64s"))).cast(np.float32)
    )


def _listed(node: Node, stem: str) -> Array:
    if (tensor := node.attr(f"{stem}_tensor")) is not None:
        found = node.graph.index.model.weights.array(tensor)
    elif node.attr(f"{stem}_int64s"):
        found = ints(node.attr(f"{stem}_int64s"))
    else:
        found = np.array(
            node.attr(f"{stem}_floats", [None]),
            np.float32 if node.attr(f"{stem}_floats") else object,
        )
    if found.dtype.kind in "OSU":
        raise CannotFixError(_NO_TEXT)
    return found.reshape(-1)


@lowers("ai.onnx.ml.LabelEncoder")
def label_encoder(node: Node, patch: Patch) -> Expr:
    """By binary search, so that the work hardly grows with the number of keys."""
    x, keys, values = patch.expr(node.input()), _listed(node, "keys"), _listed(node, "values")
    plain = (
        node.attr("default_float", -0.0)
        if values.dtype.kind == "f"
        else node.attr("default_int64", -1)
    )
    default = _listed(node, "default")[0] if node.attr("default_tensor") is not None else plain
    is_nan = keys != keys
    ordered, firsts = np.unique(keys[~is_nan], return_index=True)
    result = x.like(default, values.dtype).op("Expand", patch.shape_of(x))
    if len(ordered):
        table, at = patch.constant(ordered.astype(x.dtype)), patch.expr(np.array(0, np.int64))
        for bit in reversed(range(max((len(ordered) - 1).bit_length(), 1))):
            further = (at + 2**bit).at_most(len(ordered) - 1)
            at = (table.gather(further) > x).where(at, further)
        result = (
            table.gather(at)
            .equals(x)
            .where(patch.expr(values[~is_nan][firsts]).gather(at), default)
        )
    return x.equals(x).where(result, values[is_nan][0].item()) if is_nan.any() else result


@lowers("ai.onnx.ml.FeatureVectorizer")
def feature_vectorizer(node: Node, patch: Patch) -> Expr:
    """Each input is cut, or filled up with zeros, to its stated width."""
    parts = []
    for x, width in zip(operands(node, patch), node.attr("inputdimensions"), strict=True):
        rows = as_rows(x.cast(np.float32))
        rows = rows if rows.rank == 2 else rows.op("Flatten", axis=1)
        fits = rows.size(1).is_all(width)
        parts.append(rows if fits else rows.pad([0, 0, 0, width]).slice(1, 0, width))
    return parts[0].concat(parts[1:], 1)


@infers("ai.onnx.ml.FeatureVectorizer")
def _vector_shape(x: Operands) -> Fact:
    samples = x.shape()[0] if len(x.shape()) > 1 else 1
    return Fact(np.dtype(np.float32), (samples, sum(x.node.attr("inputdimensions"))))
