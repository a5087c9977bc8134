"""Cuts a case down for as long as it still shows the same fault."""

from collections.abc import Callable, Iterator

import onnx
from onnx import helper

from benchmarks.random_graphs.draft import Array, Tensor, reads, run
from benchmarks.random_graphs.generator import Case, is_valid
from onnxdoc.protos import prune


def shrink(case: Case, fails: Callable[[Case], bool]) -> Case:
    while smaller := next(
        (each for each in _smaller(case) if is_valid(each) and fails(each)), None
    ):
        case = smaller
    return case


def _smaller(case: Case) -> Iterator[Case]:
    """With one node's results as the outputs, or as inputs."""
    graph, probe = case.model.graph, onnx.ModelProto()
    probe.CopyFrom(case.model)
    names = [name for node in graph.node for name in node.output if name]
    probe.graph.ClearField("output")
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    tensors = {
        n: Tensor(n, list(arrays))
        for n, *arrays in zip(names, *run(probe, case.samples), strict=True)
    }
    computing = [node for node in graph.node if node.op_type != "Constant"]
    outputs = [value.name for value in graph.output]
    cuts: list[tuple[list[str], list[str]]] = [(list(node.output), []) for node in computing] + [
        (outputs, list(node.output)) for node in computing[::-1]
    ]
    for returned, fed in cuts:
        nodes = [node for node in graph.node if not set(node.output) & set(fed)]
        inputs = [*graph.input, *(tensors[name].declared() for name in fed)]
        results = [tensors[name].declared() for name in returned if name not in fed]
        part = helper.make_graph(nodes, graph.name, inputs, results, graph.initializer)
        prune(part)
        used = {name for node in part.node for name in reads(node)}
        kept = [value for value in inputs if value.name in used]
        part.ClearField("input")
        part.input.extend(kept)
        if len(part.node) < len(graph.node):
            yield Case(
                _with_graph(case.model, part), [_feeds(case, tensors, kept, at) for at in range(2)]
            )


def _with_graph(model: onnx.ModelProto, graph: onnx.GraphProto) -> onnx.ModelProto:
    functions = model.functions if "local" in str(graph) else []
    return helper.make_model(
        graph, ir_version=model.ir_version, opset_imports=model.opset_import, functions=functions
    )


def _feeds(
    case: Case, tensors: dict[str, Tensor], inputs: list[onnx.ValueInfoProto], at: int
) -> dict[str, Array]:
    return {
        v.name: tensors[v.name].arrays[at] if v.name in tensors else case.samples[at][v.name]
        for v in inputs
    }
