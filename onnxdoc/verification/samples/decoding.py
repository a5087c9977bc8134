"""The inputs of a decoder that must fit its cache: the mask, the positions and the switch."""

from collections.abc import Mapping, Sequence

import numpy as np

from onnxdoc.analysis.inputs import is_position
from onnxdoc.analysis.relations import Relations, is_mask
from onnxdoc.graph.index import Value
from onnxdoc.graph.profile import Sizes
from onnxdoc.protos import is_float
from onnxdoc.verification.runtime.adapter import Tensors


def step_values(
    inputs: Sequence[Value],
    relations: Relations,
    plan: Mapping[str, Sizes],
    past: int,
    new: int,
    is_padded: bool,
) -> Tensors:
    """With `is_padded`, the last sequence of the batch is one token shorter."""
    totals, values = {each.axis for each in relations.sums}, {}
    for value in (each for each in inputs if not is_float(each.dtype)):
        sizes = plan[value.name]
        slots = {slot for node, slot in value.uses if node.op.endswith("GroupQueryAttention")}
        if slots & {5, 6}:  # the last position of each sequence, and the whole length
            values[value.name] = np.full(sizes, past + new - (5 in slots))
        elif is_position(value) and sizes:
            values[value.name] = np.broadcast_to(past + np.arange(sizes[-1]), sizes)
        elif is_mask(value) and len(sizes) == 2 and (value.shape or ())[-1] in totals:
            mask = values[value.name] = np.ones(sizes, np.int64)
            if is_padded and sizes[1] > 2 and past != 1 and not _has_window_under(value, sizes[1]):
                mask[-1:, -1] = 0
        elif value.size == 1 and any(user.op == "If" for user in value.consumers):
            values[value.name] = np.full(sizes, past > 0)
    types = {value.name: value.dtype for value in inputs}
    return {name: array.astype(types[name]) for name, array in values.items()}


def _has_window_under(mask: Value, length: int) -> bool:
    """onnxruntime's kernels disagree on where the window of a padded position lies."""
    nodes = mask.graph.index.nodes_of("com.microsoft.GroupQueryAttention")
    return any(0 < node.attr("local_window_size", -1) < length for node in nodes)
