"""A model with all that it takes to build it, and the parts that can be cut out of one."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import onnx
from onnx import GraphProto, TensorProto, helper, numpy_helper

from onnxdoc import protos
from onnxdoc.analysis.evaluation import evaluate
from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import is_shape_input
from onnxdoc.analysis.sequences import is_sequence
from onnxdoc.files.functions import Calls
from onnxdoc.graph.index import Graph, Node, Value
from onnxdoc.graph.profile import Profile, Range, corners
from onnxdoc.protos import Array
from onnxdoc.verification.reference import Reference
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.runtime.extraction import Runnable
from onnxdoc.verification.runtime.runner import RunError, Runner
from onnxdoc.verification.stage import Stage


class CannotCutError(Exception):
    """The type or the size of a value at the cut is not known."""


@dataclass(frozen=True, eq=False)
class Submodel:
    index: Index
    profile: Profile
    parent: "Submodel | None" = None
    """What it was cut from, where its inputs have the same names."""
    given: Tensors | None = None

    @cached_property
    def nodes(self) -> list[Node]:
        """The main graph's nodes. Constants count as weights."""
        return [node for node in self.index.graph.nodes if not _is_weight(node)]

    @property
    def size(self) -> int:
        return sum(not _is_weight(node) for node in self.index.nodes)

    @cached_property
    def sample(self) -> Tensors:
        """The inputs that reach this part when the whole model runs, as far as it does run."""
        if self.given is not None:
            return self.given
        if self.parent:
            return self.parent.computed([value.name for value in self.index.inputs])
        with suppress(RunError):
            return Reference(self.index).cases(Stage(self.index, self.profile))[0][0]
        return {}

    def computed(self, names: Collection[str]) -> Tensors:
        values, part = self.index.graph.values, Runnable(self.index)
        known = {name: self.sample[name] for name in names if name in self.sample}
        wanted = [
            n for n in names if n in values and values[n].producer and values[n] not in part.blocked
        ]
        if wanted:
            model = part.model(wanted)
            protos.prune(model.graph)
            with suppress(RunError):
                known |= Runner(model, self.index.model.weights, lenient=True)(self.sample)
        return known

    def part(self, nodes: Iterable[Node], scope: Graph | None = None) -> "Submodel":
        """Only these nodes of a scope. What they read from elsewhere is a constant or an input."""
        scope, kept = scope or self.index.graph, list(nodes)
        graph = GraphProto(name="reduced", node=[node.proto for node in kept])
        made = [value for node in kept for value in node.results]
        read = dict.fromkeys(
            scope.value(name) for node in kept for name in protos.reads(node.proto)
        )
        inside = set(made)
        ranges = self._add_sources(graph, [value for value in read if value not in inside])
        for value in made:
            if value.is_output or (value not in read and value.uses):
                graph.output.append(self._declaration(value))
        if not graph.output:
            raise CannotCutError
        return self.with_graph(graph, ranges)

    def with_graph(self, graph: GraphProto, profile: Profile) -> "Submodel":
        old = self.index.model
        proto = helper.make_model(
            graph,
            ir_version=max(old.proto.ir_version, 4),
            opset_imports=old.proto.opset_import,
            functions=[f for f in old.proto.functions if _calls(graph, f)],
        )
        return Submodel(Index(replace(old.with_proto(proto), calls=Calls())), profile, self)

    def frozen(self) -> "Submodel":
        """With each input at its optimum size."""
        graph = GraphProto()
        graph.CopyFrom(self.index.graph.proto)
        profile = dict(self.profile)
        for value in graph.input:
            if value.name in profile and not is_shape_input(self.index.graph.values[value.name]):
                protos.set_shape(value.type, profile.pop(value.name).opt)
        return self.with_graph(graph, profile)

    def _add_sources(self, graph: GraphProto, sources: list[Value]) -> Profile:
        runs = [self.index.propagated(sizes) for sizes in corners(self.profile).values()]
        fed: dict[Value, list[Array | None]] = {}
        for value in sources:
            contents = [run.contents(value) for run in runs]
            if (tensor := _stored(value, contents)) is not None:
                graph.initializer.append(tensor)
                graph.initializer[-1].name = value.name
            else:
                fed[value] = contents
        seen = self.computed(
            [v.name for v in fed if runs[1].shape(v) is None or _may_set_size(v, fed[v][1])]
        )
        profile: Profile = {}
        for value, contents in fed.items():
            actual = seen.get(value.name)
            if value.is_input and value.declared:
                graph.input.append(value.declared)
                profile |= (
                    {value.name: self.profile[value.name]} if value.name in self.profile else {}
                )
                continue
            usual = runs[1].shape(value) if actual is None else actual.shape
            dtype = runs[1][value].dtype if actual is None else actual.dtype
            if usual is None or dtype is None or is_sequence(runs[1][value].dtype):
                raise CannotCutError
            general = self.index.propagated()[value].shape or (None,) * len(usual)
            dims = protos.fixed_sizes(general)
            graph.input.append(
                helper.make_tensor_value_info(value.name, protos.onnx_type(dtype), dims)
            )
            if None in dims:
                profile[value.name] = _range([run.shape(value) or usual for run in runs])
            elif is_shape_input(value):
                numbers = [actual if each is None else each for each in contents]
                if all(each is not None for each in numbers):
                    profile[value.name] = _range([np.ravel(each).tolist() for each in numbers])  # type: ignore[arg-type]
        return profile

    def _declaration(self, value: Value) -> onnx.ValueInfoProto:
        if value.is_output and value.graph.owner is None and value.declared:
            return value.declared
        dtype, shape, _ = self.index.propagated()[value]
        dtype = value.dtype if dtype is None else dtype
        if dtype is None or is_sequence(dtype):
            # The parser insists on a type, and the checker on a shape; neither is relied on.
            return helper.make_tensor_value_info(value.name, TensorProto.FLOAT, None)
        dims = None if shape is None else protos.fixed_sizes(shape)
        return helper.make_tensor_value_info(value.name, protos.onnx_type(dtype), dims)


def _is_weight(node: Node) -> bool:
    return node.op == "Constant" and node.output.is_literal


def _calls(graph: GraphProto, function: onnx.FunctionProto) -> bool:
    return any(node.op_type == function.name for node in protos.all_nodes(graph))


def _may_set_size(value: Value, contents: Array | None) -> bool:
    return contents is None and not value.is_input and is_shape_input(value)


def _stored(value: Value, contents: list[Array | None]) -> TensorProto | None:
    """The value as a weight, if it is the same throughout the profile."""
    if value.tensor is not None:
        return value.tensor
    first = contents[0]
    if first is None or not all(np.array_equal(first, each) for each in contents):  # type: ignore[arg-type]
        first = evaluate(value)
    return None if first is None else numpy_helper.from_array(first)


def _range(sizes: Sequence[Sequence[int]]) -> Range:
    axes = list(zip(*sizes, strict=True))
    return Range(tuple(map(min, axes)), tuple(sizes[1]), tuple(map(max, axes)))
