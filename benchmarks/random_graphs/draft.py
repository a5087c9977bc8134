"""A graph under construction. Each node is run as it is added, so only valid ones stay."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, TypeVar

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

Array = np.ndarray[Any, np.dtype[Any]]
_T = TypeVar("_T")
_MAX_ELEMENTS, _MAX_RANK = 6000, 6
FLOATS = ("float32", "float16", "float64")


class RejectedError(Exception):
    """The node that a recipe drew is not valid here."""


@dataclass(eq=False)
class Tensor:
    name: str
    arrays: list[Array]
    """Its contents at the smallest and at the largest input sizes."""
    is_constant: bool = False

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.arrays[0].dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The smallest."""
        return tuple(self.arrays[0].shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def dims(self) -> list[int | None]:
        return [a if a == b else None for a, b in zip(*(x.shape for x in self.arrays), strict=True)]

    def declared(self, dims: Sequence[int | str | None] | None = None) -> onnx.ValueInfoProto:
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(self.name, kind, self.dims if dims is None else dims)


def run(model: onnx.ModelProto, samples: Sequence[dict[str, Array]]) -> list[list[Array]]:
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_reuse = options.enable_cpu_mem_arena = False
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    names, quiet = [each.name for each in session.get_inputs()], ort.RunOptions()
    quiet.log_severity_level = 4
    return [session.run(None, {name: each[name] for name in names}, quiet) for each in samples]


@dataclass
class Draft:
    random: np.random.Generator
    opset: int
    pool: list[Tensor] = field(default_factory=list)
    """What a new node may read."""
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    initializers: list[onnx.TensorProto] = field(default_factory=list)
    functions: list[onnx.FunctionProto] = field(default_factory=list)
    depth: int = 0
    is_function: bool = False
    known: dict[str, Tensor] = field(default_factory=dict)
    numbers: "count[int]" = field(default_factory=count)

    def inner(self, pool: Sequence[Tensor], is_function: bool = False) -> "Draft":
        """For a subgraph or a function."""
        own = Draft(
            self.random, self.opset, list(pool), functions=self.functions, depth=self.depth + 1
        )
        own.is_function, own.known, own.numbers = (
            is_function or self.is_function,
            self.known,
            self.numbers,
        )
        return own

    def named(self, arrays: Sequence[Array], stem: str = "t", is_constant: bool = False) -> Tensor:
        tensor = Tensor(f"{stem}{next(self.numbers)}", [np.asarray(x) for x in arrays], is_constant)
        self.known[tensor.name] = tensor
        return tensor

    def chance(self, share: float = 0.5) -> bool:
        return bool(self.random.random() < share)

    def one_of(self, *options: _T) -> _T:
        return options[self.random.integers(len(options))]

    def maybe(self, *options: _T) -> _T | None:
        return self.one_of(*options) if self.chance(0.6) else None

    def between(self, low: int, high: int) -> int:
        return int(self.random.integers(low, high + 1))

    def several(self, length: int, low: int, high: int) -> list[int]:
        return [self.between(low, high) for _ in range(length)]

    def axis(self, rank: int) -> int:
        if rank < 1:
            raise RejectedError
        return self.between(-rank, rank - 1)

    def axes(self, rank: int) -> list[int]:
        chosen = self.random.permutation(rank)[: self.between(1, max(rank, 1))]
        return [int(axis) - rank * self.chance(0.3) for axis in chosen]

    def noise(self, shape: Sequence[int], dtype: Any) -> Array:
        kind = np.dtype(dtype).kind
        if kind == "f":
            return np.asarray(self.random.standard_normal(shape), dtype)
        return np.asarray(
            self.random.integers(-6 * (kind == "i"), 2 if kind == "b" else 9, shape), dtype
        )

    def pick(self, wanted: Callable[[Tensor], object] = bool) -> Tensor:
        """A tensor that fits, most often a recent one."""
        fitting = [each for each in self.pool if wanted(each)]
        if not fitting:
            raise RejectedError
        return fitting[max(len(fitting) - int(self.random.geometric(0.55)), 0)]

    def floats(self, low: int = 0, high: int = _MAX_RANK) -> Tensor:
        return self.pick(lambda x: x.dtype.kind == "f" and low <= x.rank <= high)

    def constant(self, contents: Any, dtype: Any = None) -> Tensor:
        """An initializer or a Constant node, now and then behind an Identity or a CastLike."""
        array = np.asarray(contents, dtype)
        tensor = self.named([array] * 2, "c", is_constant=True)
        stored = numpy_helper.from_array(array, tensor.name)
        if array.dtype != np.float16 and self.chance(0.15):  # in the typed fields, not as raw bytes
            stored = helper.make_tensor(
                tensor.name, stored.data_type, array.shape, array.ravel().tolist()
            )
        if self.is_function or self.chance(0.3):
            self.nodes.append(helper.make_node("Constant", [], [tensor.name], value=stored))
        else:
            self.initializers.append(stored)
        if self.chance(0.05):
            return self.node("Identity", tensor)
        if self.opset >= 15 and self.chance(0.03):
            return self.node("CastLike", tensor, self.constant(0, array.dtype))
        return tensor

    def ints(self, contents: Any) -> Tensor:
        return self.constant(contents, np.int64)

    def weights(self, like: Tensor, *shape: int) -> Tensor:
        return self.constant(self.noise(shape, like.dtype))

    def node(self, op: str, *inputs: Tensor | None, **attributes: Any) -> Tensor:
        return self.add(op, inputs, 1, **attributes)[0]

    def add(
        self, op: str, inputs: Sequence[Tensor | None], outputs: int, **attributes: Any
    ) -> list[Tensor]:
        names, made = (
            [x.name if x else "" for x in inputs],
            [f"t{next(self.numbers)}" for _ in range(outputs)],
        )
        while names and not names[-1]:
            names.pop()
        domain, _, op = op.rpartition(".")
        label = f"{op}{next(self.numbers)}" if self.chance(0.8) else None
        node = helper.make_node(op, names, made, label, domain=domain or None, **attributes)
        results = [
            Tensor(name, list(arrays)) for name, *arrays in zip(made, *self._run(node), strict=True)
        ]
        for each in results:
            each.is_constant = all(x.is_constant for x in inputs if x) and not _subgraphs(node)
            if each.arrays[0].ndim != each.arrays[1].ndim or not all(map(_is_tame, each.arrays)):
                raise RejectedError
        self.known |= {each.name: each for each in results}
        self.nodes.append(node)
        return results

    def _run(self, node: onnx.NodeProto) -> list[list[Array]]:
        read = [self.known[name] for name in sorted(reads(node))]
        stored = [numpy_helper.from_array(x.arrays[0], x.name) for x in read if x.is_constant]
        inputs = [x.declared() for x in read if not x.is_constant]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
        model = self.model(helper.make_graph([node], "node", inputs, outputs, stored))
        try:
            inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
            results = run(model, [{x.name: x.arrays[at] for x in read} for at in range(2)])
        except Exception as error:
            raise RejectedError from error
        # Where onnxruntime and ONNX's inference differ, the node has no one meaning.
        for value, array in zip(inferred.graph.output, results[0], strict=True):
            dims = value.type.tensor_type.shape.dim
            if any(
                d.HasField("dim_value") and d.dim_value != n
                for d, n in zip(dims, array.shape, strict=False)
            ):
                raise RejectedError
        return results

    def model(self, graph: onnx.GraphProto) -> onnx.ModelProto:
        called = {node.op_type for node in all_nodes(graph.node)}
        for function in reversed(self.functions):
            called |= (
                {node.op_type for node in all_nodes(function.node)}
                if function.name in called
                else set()
            )
        functions = [each for each in self.functions if each.name in called]
        opsets = [
            helper.make_opsetid("", self.opset),
            *[helper.make_opsetid("local", 1)] * bool(functions),
        ]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets, functions=functions)


def _is_tame(x: Array) -> bool:
    is_small = 0 < x.size <= _MAX_ELEMENTS and x.ndim <= _MAX_RANK
    return is_small and bool(np.all(abs(x.astype(float)) < (3e3 if x.dtype == np.float16 else 1e6)))


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def all_nodes(nodes: Sequence[onnx.NodeProto]) -> list[onnx.NodeProto]:
    inner = (each for node in nodes for graph in _subgraphs(node) for each in all_nodes(graph.node))
    return [*nodes, *inner]


def reads(node: onnx.NodeProto) -> set[str]:
    """With what its subgraphs read from outside."""
    names = set(filter(None, node.input))
    for graph in _subgraphs(node):
        own = {x.name for x in graph.input} | {x.name for x in graph.initializer}
        own |= {name for each in graph.node for name in each.output}
        names |= {name for each in graph.node for name in reads(each)} - own
    return names
