"""What must agree between two models before their results can be compared."""

from collections.abc import Sequence

from onnxdoc.analysis.fp16 import is_retypable
from onnxdoc.analysis.index import Index
from onnxdoc.graph.index import Node
from onnxdoc.protos import fits
from onnxdoc.text import dims_text, listing
from onnxdoc.verification.changes import nodes_differ


def interface_mismatch(old: Index, new: Index, any_float: bool = False) -> str | None:
    for kind, before, after in (
        ("inputs", old.inputs, new.inputs),
        ("outputs", old.outputs, new.outputs),
    ):
        names = [sorted(value.name for value in side) for side in (before, after)]
        if names[0] != names[1]:
            first, second = (listing(map(repr, side)) or "none" for side in names)
            return f"the {kind} differ: {first} against {second}"
    for value in old.inputs:
        other = new.graph.values[value.name]
        is_halved = any_float and is_retypable(value) and is_retypable(other)
        if (str(value.dtype) != str(other.dtype) and not is_halved) or not fits(
            value.shape, other.shape or value.shape or ()
        ):
            return (
                f"the input '{value.name}' is {value.dtype} {dims_text(value.declared_shape)} "
                f"in one model and {other.dtype} {dims_text(other.declared_shape)} in the other"
            )
    return None


def plugins_differ(old: Sequence[Node], new: Sequence[Node]) -> bool:
    return len(old) != len(new) or any(map(nodes_differ, old, new))
