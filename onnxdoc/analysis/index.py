"""The index of a model, with the types, shapes and constants of its values worked out on demand."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from itertools import chain
from typing import cast

import numpy as np
from onnx import GraphProto, TypeProto, ValueInfoProto, helper

from onnxdoc import protos
from onnxdoc.analysis import folding
from onnxdoc.analysis.dynamic import Dynamic, varying_values
from onnxdoc.analysis.inference import infer
from onnxdoc.analysis.propagation import Propagation
from onnxdoc.analysis.ranks import missing_ranks
from onnxdoc.analysis.relations import Relations, find_relations
from onnxdoc.analysis.shape_functions import shape_function_of
from onnxdoc.analysis.symbols import Size, origins
from onnxdoc.files.model import Model
from onnxdoc.graph.index import Graph, GraphIndex, Node, Value
from onnxdoc.graph.operators import is_inferred_by_onnx
from onnxdoc.protos import Array, Dim, DType, Shape

_Type = tuple[DType | None, Shape | None]
_NOTHING: _Type = (None, None)


class Index(GraphIndex):
    """ONNX's inference answers first. Symbolic propagation runs only for what that leaves open."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._folded: dict[Value, Array | None] = {}
        self._propagated: dict[object, Propagation] = {}
        self._names: dict[Size, str] = {}

    @staticmethod
    def of(part: Node | Value | Graph) -> Index:
        return cast(Index, (part if isinstance(part, Graph) else part.graph).index)

    def dtype_of(self, value: Value) -> DType | None:
        dtype, _ = self._inferred[value.graph].get(value.name, _NOTHING)
        return value.declared_dtype if dtype is None else dtype

    def rank_of(self, value: Value) -> int | None:
        shape = self._inferred_shape(value)
        if shape is None and value not in self._fallback_ranks:
            shape = value.shape
        return self._fallback_ranks.get(value) if shape is None else len(shape)

    def shape_of(
        self, value: Value, input_sizes: Mapping[str, Sequence[int | None]] = {}
    ) -> Shape | None:
        inferred = self._inferred_shape(value)
        if not input_sizes and protos.static(inferred) is not None:
            return inferred
        known = inferred and tuple(
            dim if isinstance(dim, int) else self._input_axes.get(dim) for dim in inferred
        )
        if known is not None and None not in known and not input_sizes:
            return known
        propagation = self.propagated(input_sizes)
        solved = propagation[value].shape
        if solved is None or (known is not None and len(known) != len(solved)):
            rank = self._fallback_ranks.get(value) if known is None else None
            return known if rank is None else (None,) * rank
        dims = list(known or (None,) * len(solved))
        for axis, size in enumerate(solved):
            if isinstance(size, int) and not isinstance(dims[axis], int):
                dims[axis] = size
            elif dims[axis] is None:
                dims[axis] = self._dynamic(size, propagation)
        return tuple(dims)

    def _dynamic(self, size: Size, propagation: Propagation) -> Dim:
        """None for a size that follows nothing that varies, and only could not be computed."""
        sources = frozenset(
            each for each in origins([size]) if not isinstance(each, Value) or each in self.varying
        )
        if not sources:
            return None
        name = propagation.name_of(size) or self._names.setdefault(size, f"?{len(self._names)}")
        return Dynamic(str(name), sources)

    @cached_property
    def relations(self) -> Relations:
        return find_relations(self)

    @cached_property
    def varying(self) -> set[Value]:
        """The values whose contents may differ from one run to the next."""
        return varying_values(self, lambda value: self.propagated().contents(value) is not None)

    @cached_property
    def _input_axes(self) -> dict[Dim, Dynamic]:
        dims = (dim for value in self.inputs for dim in self._inferred_shape(value) or ())
        return {dim: Dynamic(dim, frozenset([dim])) for dim in dims if isinstance(dim, str)}

    def _inferred_shape(self, value: Value) -> Shape | None:
        if value.tensor is not None:
            return value.shape
        return self._inferred[value.graph].get(value.name, _NOTHING)[1]

    def annotated(self) -> dict[Graph, GraphProto]:
        """For each scope, a copy with the types that ONNX infers."""
        graphs = {self.graph: infer(self.model, self._hints())}
        for graph in self.graphs:
            if graph.owner:
                twin = graphs[graph.owner.graph].node[graph.owner.position]
                graphs[graph] = dict(protos.subgraphs(twin))[graph.role]
        return graphs

    @cached_property
    def _inferred(self) -> dict[Graph, dict[str, _Type]]:
        # Most values share their type with others, so each type is read once.
        read = cache(_read_type)
        return {
            scope: {
                sys.intern(info.name): read(info.type.SerializeToString())
                for info in chain(graph.output, graph.value_info, graph.input)
                if info.HasField("type")
            }
            for scope, graph in self.annotated().items()
        }

    @cached_property
    def _fallback_ranks(self) -> dict[Value, int]:
        return missing_ranks(self.nodes, self._inferred_shape)

    def folded(self, wanted: Value) -> Array | None:
        known, pending = self._folded, [wanted]
        while pending:
            value = pending.pop()
            node = value.producer
            if value in known:
                continue
            if value.is_literal:
                small = (value.size or 0) <= folding.MAX_ELEMENTS
                known[value] = value.constant if small else None
            elif node and node.op in ("Shape", "Size") and node.optional_input(0):
                known[value] = folding.fold_shape(node.proto, node.input().shape)
            elif node and node.op == "CastLike" and value.dtype is not None:
                source, like = self.folded(node.input()), np.zeros((), value.dtype)
                known[value] = None if source is None else folding.fold(node.proto, [source, like])
            elif node is None or node.op not in folding.FOLDABLE:
                known[value] = None
            else:
                # One operand at a time, so that no weight is read behind an operand that varies.
                operands = sorted(filter(None, node.inputs), key=lambda each: each.is_literal)
                blocker = next((each for each in operands if known.get(each) is None), None)
                if blocker is None:
                    arrays = [known[each] if each else None for each in node.inputs]
                    known[value] = folding.fold(node.proto, arrays)
                elif blocker in known:
                    known[value] = None
                else:
                    pending += [value, blocker]
        return known[wanted]

    def propagated(self, input_sizes: Mapping[str, Sequence[int | None]] = {}) -> Propagation:
        """Shapes throughout the model, for these input sizes and any size of the other inputs."""
        key = frozenset((name, tuple(sizes)) for name, sizes in input_sizes.items())
        if key not in self._propagated:
            self._propagated[key] = Propagation(self, input_sizes).run()
        return self._propagated[key]

    def _hints(self) -> dict[str, ValueInfoProto]:
        """The results of the operators that have a shape function, and that ONNX cannot infer."""
        with_functions = (op for op, nodes in self.by_op.items() if shape_function_of(nodes[0]))
        ops = [op for op in with_functions if not is_inferred_by_onnx(op, self.opset)]
        # ONNX drops every axis from the first on which output_shape is below the input's size.
        sized = [node for node in self.nodes_of("ConvTranspose") if node.attr("output_shape")]
        sized += filter(_may_drop_a_window, self.nodes_of("AveragePool", "LpPool", "MaxPool"))
        hints = {}
        for value in (v for node in (*self.nodes_of(*ops), *sized) for v in node.results):
            propagation = self.propagated()
            dtype, shape, _ = propagation[value]
            if dtype is not None:
                dims = None if shape is None else list(map(propagation.name_of, shape))
                hints[value.name] = helper.make_tensor_value_info(
                    value.name, protos.onnx_type(dtype), dims
                )
        return hints


def _read_type(serialized: bytes) -> _Type:
    kind = TypeProto.FromString(serialized)
    return protos.numpy_type(kind.tensor_type.elem_type), protos.shape_of(kind)


def first_conflict(index: Index, input_sizes: Mapping[str, Sequence[int | None]]) -> Node | None:
    """The first node that must run and cannot take these input sizes."""
    return index.propagated(input_sizes).fails(index.graph)


def _may_drop_a_window(pool: Node) -> bool:
    """Before opset 22, ONNX counts a last window that starts in the padding, and runtimes do not."""
    kernel = pool.attr("kernel_shape", []) if pool.attr("ceil_mode") else []
    ends = pool.attr("pads", [0] * 2 * len(kernel))[len(kernel) :]
    axes = zip(kernel, ends, pool.attr("strides", [1] * len(kernel)), strict=False)
    return any(end + stride > width for width, end, stride in axes)
