"""Shapes through sequences. A sequence's fact holds the shape that all of its elements have."""

from collections.abc import Sequence

import numpy as np

from onnxdoc.analysis.facts import Fact
from onnxdoc.analysis.shape_functions import Operands, UnknownError, infers
from onnxdoc.protos import DType


def is_sequence(dtype: DType | None) -> bool:
    return dtype is not None and dtype.names is not None


def _holding(elements: Sequence[Fact]) -> Fact:
    dtype, shape, _ = elements[0]
    if dtype is None:
        raise UnknownError
    alike = all(each.shape == shape for each in elements)
    return Fact(np.dtype([("element", dtype)]), shape if alike else None)


def _element(x: Operands) -> Fact:
    dtype = x[0].dtype
    if dtype is None or not is_sequence(dtype):
        raise UnknownError
    return Fact(dtype["element"], x[0].shape)


infers("SequenceAt")(_element)


@infers("SequenceConstruct")
def _constructed(x: Operands) -> Fact:
    return _holding([x[slot] for slot in range(len(x.facts))])


@infers("SequenceInsert")
def _inserted(x: Operands) -> Fact:
    source = x.node.input().producer
    return _holding([x[1]] if source and source.op == "SequenceEmpty" else [x[1], _element(x)])


@infers("SplitToSequence")
def _split(x: Operands) -> Fact:
    shape = list(x.shape())
    if x.node.optional_input(1) and (x.shape(1) or x.param("split", 1) != [1]):
        return _holding([x.like(None)])
    axis = x.node.attr("axis", 0) % len(shape)
    # onnxruntime heeds `keepdims` for a split of 1 too, and PyTorch's `unbind` counts on that.
    shape[axis : axis + 1] = [1] * x.node.attr("keepdims", 1)
    return _holding([x.like(shape)])


@infers("SequenceLength")
def _length(x: Operands) -> Fact:
    return Fact(np.dtype(np.int64), ())
