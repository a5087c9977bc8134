"""Whether a model can be run within a fair amount of memory, judged before anything is allocated."""

import math
from collections.abc import Mapping
from functools import cache

from onnxdoc import limits, protos
from onnxdoc.analysis.index import Index
from onnxdoc.graph.profile import Sizes
from onnxdoc.text import dims_text


def too_large(index: Index, sizes: Mapping[str, Sizes] = {}) -> str | None:
    """Why it cannot, with its inputs at these sizes."""
    allowance = index.model.weights.allowance
    inner, outer = allowance(limits.TENSOR_BYTES), allowance(limits.BOUNDARY_BYTES)
    boundary = {*index.inputs, *index.outputs}
    elements = cache(lambda shape: math.prod(protos.static(shape) or ()))
    for value in (each for each in index.values() if not each.is_literal):
        shape = value.shape_at(sizes) if sizes else value.shape
        size = elements(shape) * (4 if value.dtype is None else value.dtype.itemsize)
        if size > (limit := outer if value in boundary else inner):
            return (
                f"'{value.name}' ({dims_text(shape)}) would be too large, at {size >> 20:,} MiB "
                f"against a limit of {limit >> 20:,}"
            )
    return None
