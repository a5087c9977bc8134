"""Walks and small edits on raw ONNX protos."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

Array: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Dim: TypeAlias = int | str | None
"""A known size, a dynamic one by its name, or None for one that is not known."""
Shape: TypeAlias = tuple[Dim, ...]

DEFAULT_DOMAINS = ("", "ai.onnx")
_INT, _INTS = AttributeProto.INT, AttributeProto.INTS


def subgraphs(node: NodeProto) -> Iterator[tuple[str, GraphProto]]:
    for attribute in node.attribute:
        if attribute.type == AttributeProto.GRAPH:
            yield attribute.name, attribute.g
        elif attribute.type == AttributeProto.GRAPHS:
            for position, graph in enumerate(attribute.graphs):
                yield f"{attribute.name}[{position}]", graph


def all_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph and every graph nested in it, outermost first."""
    pending = [graph]
    while pending:
        current = pending.pop()
        yield current
        pending.extend(
            child for node in current.node if node.attribute for _, child in subgraphs(node)
        )


def all_nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for scope in all_graphs(graph):
        yield from scope.node


def op_types(graph: GraphProto) -> set[str]:
    return {node.op_type for node in all_nodes(graph)}


def all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    roots = chain(model.graph.node, *(body.node for body in model.functions))
    nodes = [node for node in roots if node.attribute]
    yield from _initializers(model.graph)
    while nodes:
        for attribute in nodes.pop().attribute:
            kind = attribute.type
            if kind == AttributeProto.TENSOR:
                yield attribute.t
            elif kind == AttributeProto.TENSORS:
                yield from attribute.tensors
            elif kind in (AttributeProto.GRAPH, AttributeProto.GRAPHS):
                for graph in attribute.graphs or [attribute.g]:
                    yield from _initializers(graph)
                    nodes.extend(graph.node)


def _initializers(graph: GraphProto) -> Iterator[TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)


def stored_names(graph: GraphProto) -> set[str]:
    return {tensor.name for tensor in graph.initializer} | {
        sparse.values.name for sparse in graph.sparse_initializer
    }


def given_names(graph: GraphProto) -> set[str]:
    """Names that exist before the graph's first node runs."""
    return stored_names(graph) | {value.name for value in graph.input}


def defined_names(graph: GraphProto) -> set[str]:
    return given_names(graph) | ({name for node in graph.node for name in node.output[:]} - {""})


def real_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """The inputs that TensorRT binds: one with an initializer is a constant to it."""
    stored = stored_names(graph)
    return [value for value in graph.input if value.name not in stored]


def reads(node: NodeProto) -> list[str]:
    """The node's inputs, and the outer values that its subgraphs capture."""
    names: list[str] = node.input[:]
    if "" in names:
        names = list(filter(None, names))
    for _, graph in subgraphs(node) if node.attribute else ():
        local = defined_names(graph)
        used = [name for inner in graph.node for name in reads(inner)]
        used += [value.name for value in graph.output]
        names += [name for name in used if name not in local]
    return names


def rename_reads(node: NodeProto, renames: Mapping[str, str]) -> None:
    """Point the node, and whatever its subgraphs capture, at other values."""
    for slot, name in enumerate(node.input):
        if name in renames:
            node.input[slot] = renames[name]
    for _, graph in subgraphs(node) if node.attribute else ():
        local = defined_names(graph)
        outer = {name: renames[name] for name in {*reads(node)} - local if name in renames}
        for inner in graph.node:
            rename_reads(inner, outer)
        for value in graph.output:
            value.name = outer.get(value.name, value.name)


def rename_values(graph: GraphProto, renames: Mapping[str, str]) -> None:
    """Rename values wherever the graph's nodes read or write them."""
    for node in graph.node if renames else ():
        rename_reads(node, renames)
        replace_items(node.output, [renames.get(name, name) for name in node.output])


def prune(graph: GraphProto, supplied: Container[str] = ()) -> None:
    """Keep what the outputs need, given the values that are `supplied` from elsewhere."""
    needed = {value.name for value in graph.output}
    kept = []
    for node in reversed(graph.node):
        if any(name in needed and name not in supplied for name in node.output):
            kept.append(node)
            needed.update(reads(node))
    replace_items(graph.node, reversed(kept))
    present = defined_names(graph)
    keep_items(graph.value_info, lambda value: value.name in present)


def replace_items(field: Any, items: Iterable[Any]) -> None:
    """Set a repeated field; `items` may be drawn from the field itself."""
    kept = list(items)
    del field[:]
    field.extend(kept)


def keep_items(field: Any, keep: Callable[[Any], bool]) -> None:
    kept = [item for item in field if keep(item)]
    if len(kept) != len(field):
        replace_items(field, kept)


def copy_of(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy


def opsets_of(model: ModelProto) -> dict[str, int]:
    return {
        "" if entry.domain in DEFAULT_DOMAINS else entry.domain: entry.version
        for entry in model.opset_import
    }


@cache
def numpy_type(elem_type: int) -> DType | None:
    try:
        return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(elem_type))
    except KeyError:
        return None


def onnx_type(dtype: npt.DTypeLike) -> int:
    return int(onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


@cache
def type_name(dtype: DType | None) -> str:
    """NumPy is slow to work this out."""
    return str(dtype)


def is_float(dtype: DType | None) -> bool:
    # bfloat16 and the 8-bit floats are not of NumPy's kind 'f'.
    return "float" in type_name(dtype)


def shape_of(kind: onnx.TypeProto) -> Shape | None:
    """A tensor type's shape. Exporters that write -1 mean an unknown size."""
    if not kind.tensor_type.HasField("shape"):
        return None
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in kind.tensor_type.shape.dim
    )


def set_shape(kind: onnx.TypeProto, shape: Sequence[Dim]) -> None:
    """Write a shape, leaving each dimension that already agrees as it is."""
    old = shape_of(kind)
    if old is None or len(old) != len(shape):
        kind.tensor_type.shape.Clear()
        old = (None,) * len(shape)
        for _ in shape:
            kind.tensor_type.shape.dim.add()
    for dim, before, after in zip(kind.tensor_type.shape.dim, old, shape, strict=True):
        if after == before:
            continue
        if after is None:
            dim.ClearField("value")
        elif isinstance(after, str):
            dim.dim_param = after
        else:
            dim.dim_value = after


def static(shape: Sequence[Dim] | None) -> tuple[int, ...] | None:
    """The shape itself if every size is known."""
    if shape is None:
        return None
    for dim in shape:
        if not isinstance(dim, int):
            return None
    return tuple(shape)  # type: ignore[arg-type]


def fits(declared: Sequence[Dim] | None, sizes: Sequence[Dim]) -> bool:
    """Whether two shapes agree in rank and wherever both are known."""
    if declared is None:
        return True
    return len(declared) == len(sizes) and all(
        one == other or not (isinstance(one, int) and isinstance(other, int))
        for one, other in zip(declared, sizes, strict=True)
    )


def attribute_value(attribute: AttributeProto) -> Any:
    # The commonest kinds first, as ONNX's own function tries a dozen.
    if (kind := attribute.type) == _INTS and not attribute.ref_attr_name:
        return attribute.ints[:]
    if kind == _INT and not attribute.ref_attr_name:
        return attribute.i
    value = onnx.helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def attribute_of(node: NodeProto, name: str, default: Any = None) -> Any:
    for attribute in node.attribute:
        if attribute.name == name:
            return attribute_value(attribute)
    return default


def node_label(node: NodeProto) -> str:
    return node.name or f"{node.op_type}->{next((name for name in node.output if name), '')}"


class Names:
    """Hands out value and node names that a model does not use yet."""

    def __init__(self, graph: GraphProto) -> None:
        self._taken: set[str] = set()
        self._next: dict[str, int] = {}
        for scope in all_graphs(graph):
            self._taken |= defined_names(scope)
            self._taken.update(node.name for node in scope.node)
            self._taken.update(value.name for value in scope.value_info)

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self._taken:
            self._next[stem] = self._next.get(stem, 1) + 1
            name = f"{stem}_{self._next[stem]}"
        self._taken.add(name)
        return name


def constant_tensor(node: NodeProto) -> Any:
    """The TensorProto that a Constant node yields, or None for the sparse and string forms."""
    for attribute in node.attribute:
        if attribute.name == "value":
            return attribute.t
        dtype = {"value_float": np.float32, "value_int": np.int64}.get(attribute.name.rstrip("s"))
        if dtype is not None:
            return onnx.numpy_helper.from_array(np.array(attribute_of(node, attribute.name), dtype))
    return None


def fixed_sizes(shape: Iterable[object] | None) -> tuple[int | None, ...]:
    """With None for each size that is not a number."""
    return tuple(size if isinstance(size, int) else None for size in shape or ())
