"""Made-up values for an input, suited to what the graph does with it."""

import re
from dataclasses import dataclass
from itertools import starmap

import numpy as np

from onnxdoc.analysis.inputs import downstream, is_shape_input, keeps_values, reads_by_step
from onnxdoc.graph.index import Node, Value
from onnxdoc.graph.profile import Sizes
from onnxdoc.protos import Array, is_float

# Integers as varied as the model might allow, then ever safer ones.
INTEGER_STYLES = ("varied", "binary", "ones", "zeros")

_POSITIVE_SLOTS = {"Div": 1, "Mod": 1, "Log": 0, "Sqrt": 0, "Reciprocal": 0, "Pow": 0}
_INDEX_SLOTS = dict.fromkeys(
    ("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"), 1
)
_VARIED_LIMIT = 100


@dataclass(frozen=True)
class Use:
    """What the graph, or the input's name, says about an input's values."""

    limit: int | None = None
    positive: bool = False
    mask: bool = False
    length: bool = False
    sets_shape: bool = False
    expected: Array | None = None
    """A constant that a single value is tested against, as a sample rate is."""
    offsets: bool = False
    """They say where each bag starts in another input."""


def use_of(value: Value) -> Use:
    limits, positive, expected = [], False, None
    length = bool(re.search(r"(^|_)len(gth)?s?$", value.name.lower()))
    for node, slot in downstream(value, keeps_values):
        positive |= _POSITIVE_SLOTS.get(node.op) == slot
        length |= node.op in ("LSTM", "GRU", "RNN") and slot == 4
        if _INDEX_SLOTS.get(node.op) == slot:
            limits.append(_table_size(node))
        if node.op == "Equal" and value.size == 1 and node.input(1 - slot).size == 1:
            expected = node.input(1 - slot).constant if expected is None else expected
    mask = "mask" in value.name.lower()
    offsets = (
        value.rank == 1
        and not limits
        and any(starmap(reads_by_step, downstream(value, keeps_values)))
    )
    return Use(
        min(limits, default=None), positive, mask, length, is_shape_input(value), expected, offsets
    )


def _table_size(node: Node) -> int:
    shape = node.input().shape or ()
    if node.op.endswith("ND"):
        depth = (node.input(1).shape or (None,))[-1]
        start = node.attr("batch_dims", 0)
        sizes = shape[start : start + depth] if isinstance(depth, int) else shape
    else:
        sizes = shape[node.attr("axis", 0) :][:1]
    # A dynamic axis is at least this long in nearly every sample.
    return min((size if isinstance(size, int) else 2 for size in sizes), default=2)


def draw(
    value: Value,
    use: Use,
    sizes: Sizes,
    random: np.random.Generator,
    *,
    style: str,
    signed: bool,
    sequence_length: int,
) -> Array:
    dtype = value.dtype
    assert dtype is not None
    contents: Array
    if dtype.kind == "O":
        return np.asarray(random.choice(["a", "b", "c"], sizes), object)
    if (use.mask or dtype.kind == "b") and style not in ("ones", "zeros"):
        contents = np.asarray(random.random(sizes) < 0.7)
        if contents.ndim > 1 and use.mask:
            contents[..., :1] = True  # a row that is masked entirely gives NaN
    elif is_float(dtype) and use.limit is None:
        if use.positive:
            contents = random.uniform(0.5, 2, sizes)
        else:
            contents = random.standard_normal(sizes) if signed else random.random(sizes)
    elif style in ("ones", "zeros"):
        contents = np.full(sizes, style == "ones")
    elif use.expected is not None and style == "varied" and signed:
        contents = use.expected.reshape(sizes)
    elif use.offsets and style == "varied":
        contents = np.sort(random.integers(0, sequence_length + 1, sizes)) * (
            np.arange(sizes[0]) > 0
        )
    elif use.length and style == "varied":
        contents = np.full(sizes, sequence_length)
    else:
        contents = random.integers(*_integer_range(dtype, use, style, signed), sizes)
    return np.asarray(contents).astype(dtype)


def _integer_range(
    dtype: np.dtype[np.generic], use: Use, style: str, signed: bool
) -> tuple[int, int]:
    low = int(use.positive or use.sets_shape)
    if style == "binary":
        return low, low + 2
    if use.limit is not None:
        return 0, max(use.limit, 1)
    if use.sets_shape:
        return 2, 9
    if dtype == np.uint8:
        return low, 256
    return (-_VARIED_LIMIT if signed and not low and dtype.kind == "i" else low), _VARIED_LIMIT
