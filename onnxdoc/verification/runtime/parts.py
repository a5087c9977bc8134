"""Runs a model in parts.

Plugins run as their references in NumPy, with the rest in between as usual. A huge graph is cut up
too, because the time that onnxruntime takes to open a graph grows with the square of its size.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from onnxdoc import protos
from onnxdoc.files.weights import Weights, is_external
from onnxdoc.protos import Array
from onnxdoc.verification.runtime.adapter import Run, Tensors
from onnxdoc.verification.runtime.emulation import EMULATIONS

PART_NODES, HUGE_NODES = 500, 5000
_EXOTIC = ("Sequence", "Optional", "ZipMap")


def needs_parts(model: ModelProto, ops: set[str]) -> bool:
    if not ops.isdisjoint(EMULATIONS):
        return True
    # onnxruntime goes over the whole graph for each subgraph.
    is_large = len(model.graph.node) > (
        2 * PART_NODES if ops & {"If", "Loop", "Scan"} else HUGE_NODES
    )
    return (
        is_large and not any(word in op for op in ops for word in _EXOTIC) and _is_all_numpy(model)
    )


def _is_all_numpy(model: ModelProto) -> bool:
    """Whether any value can be handed from one part to the next."""
    kinds = {value.type.tensor_type.elem_type for value in model.graph.input}
    kinds |= {tensor.data_type for tensor in protos.all_tensors(model)}
    attributes = (each for node in model.graph.node if node.attribute for each in node.attribute)
    kinds |= {each.i for each in attributes if each.name in ("to", "output_dtype")}
    types = map(protos.numpy_type, kinds)
    return all(dtype is not None and dtype.isbuiltin == 1 for dtype in types)


def holds_references(nodes: Sequence[NodeProto]) -> bool:
    return any(
        node.op_type in EMULATIONS
        or any(holds_references(g.node) for _, g in protos.subgraphs(node))
        for node in nodes
    )


class _Part(NamedTuple):
    is_plugin: bool
    nodes: list[NodeProto]
    reads: list[str]


class PartedSession:
    """`open_part` makes a runner for a part that has no plugin."""

    def __init__(
        self,
        model: ModelProto,
        weights: Weights,
        ops: set[str],
        open_part: Callable[[ModelProto], Run],
    ) -> None:
        self._model, self._weights, self._open_part = model, weights, open_part
        self._has_plugins = not ops.isdisjoint(EMULATIONS)
        self._declared = {value.name: value for value in model.graph.output}
        self._runners: dict[int, Run] = {}

    # These wait for the first run, which may be in a fork.
    @cached_property
    def _stored(self) -> dict[str, TensorProto]:
        return {tensor.name: tensor for tensor in self._model.graph.initializer}

    @cached_property
    def _parts(self) -> list[_Part]:
        # Types that NumPy lacks cannot pass between parts, so a graph is cut only where it must be.
        size = HUGE_NODES if self._has_plugins else PART_NODES
        parts = []
        for is_plugin, group in groupby(
            self._model.graph.node, lambda n: self._has_plugins and holds_references([n])
        ):
            while nodes := list(islice(group, size)):
                read = dict.fromkeys(name for node in nodes for name in protos.reads(node))
                parts.append(_Part(is_plugin, nodes, list(read)))
        return parts

    @cached_property
    def _last_reader(self) -> dict[str, int]:
        last = {name: at for at, part in enumerate(self._parts) for name in part.reads}
        return last | dict.fromkeys(self._declared, len(self._parts))

    def run(self, wanted: list[str], feeds: Tensors, *_: object) -> list[Array]:
        return self.run_all(wanted, [feeds], keeps_parts=True)[0]

    def run_all(
        self, wanted: list[str], samples: Sequence[Tensors], keeps_parts: bool = False
    ) -> list[list[Array]]:
        """Each part takes every sample in turn, so that only one need be open at a time."""
        states = [dict(sample) for sample in samples]
        for position, (is_plugin, nodes, read) in enumerate(self._parts):
            spent = [name for name in read if self._last_reader[name] == position]
            for known in states:
                if is_plugin:
                    for node in nodes:
                        known |= self._emulate(node, known)
                    continue
                if position not in self._runners:
                    self._runners[position] = self._open_part(self._part(position, known))
                known |= self._runners[position](known)
                for name in spent:
                    known.pop(name, None)
            if not keeps_parts:
                self._runners.pop(position, None)
        return [[self._contents(name, known) for name in wanted] for known in states]

    def _contents(self, name: str, known: Tensors) -> Array:
        return known[name] if name in known else self._weights.array(self._stored[name])

    def _part(self, position: int, known: Tensors) -> ModelProto:
        _, nodes, read = self._parts[position]
        made = [name for node in nodes for name in node.output[:] if name]
        needed = [name for name in made if self._last_reader.get(name, 0) > position]
        version, opsets = max(self._model.ir_version, 4), self._model.opset_import
        model = ModelProto(ir_version=version, opset_import=opsets)
        graph = model.graph
        graph.name = "part"
        graph.node.extend(nodes)
        graph.initializer.extend(self._stored[name] for name in read if name in self._stored)
        kinds = {name: protos.onnx_type(known[name].dtype) for name in read if name in known}
        graph.input.extend(helper.make_tensor_value_info(*each, None) for each in kinds.items())
        graph.output.extend(ValueInfoProto(name=name) for name in needed or made)
        return model

    def _emulate(self, node: NodeProto, known: Tensors) -> Tensors:
        operands = {name: self._contents(name, known) for name in protos.reads(node)}
        holder = helper.make_model(GraphProto(node=[node]), opset_imports=self._model.opset_import)
        for tensor in filter(is_external, protos.all_tensors(holder)):
            self._weights.load(tensor)
        if node.op_type in EMULATIONS:
            arrays = [operands[name] for name in node.input if name]
            results = EMULATIONS[node.op_type].compute(holder.graph.node[0], arrays)
        else:
            results = _with_subgraphs(holder, operands)
        outputs = {name: array for name, array in zip(node.output, results, strict=False) if name}
        # The parser gives an output of the model the type that the file declares.
        for name in outputs.keys() & self._declared.keys():
            if kind := self._declared[name].type.tensor_type.elem_type:
                outputs[name] = outputs[name].astype(protos.numpy_type(kind))
        return outputs


def _with_subgraphs(holder: ModelProto, operands: Tensors) -> Any:
    """A branch or a loop with a plugin inside goes to ONNX's evaluator, which takes Python code."""
    from onnx.reference import ReferenceEvaluator
    from onnx.reference.op_run import OpRun

    def compute(self: Any, *arrays: Array, **_: object) -> tuple[Array, ...]:
        results = EMULATIONS[self.onnx_node.op_type].compute(self.onnx_node, arrays)
        return tuple(map(np.asarray, results[: len(self.onnx_node.output)]))

    nodes = [node for node in protos.all_nodes(holder.graph) if node.op_type in EMULATIONS]
    classes: list[Any] = [
        type(op, (OpRun,), {"op_domain": domain, "_run": compute})
        for op, domain in {(node.op_type, node.domain) for node in nodes}
    ]
    for domain in {node.domain for node in nodes} - protos.opsets_of(holder).keys():
        holder.opset_import.add(domain=domain, version=1)
    holder.graph.input.extend(ValueInfoProto(name=name) for name in operands)
    holder.graph.output.extend(ValueInfoProto(name=name) for name in holder.graph.node[0].output)
    return ReferenceEvaluator(holder, new_ops=classes).run(None, operands)
