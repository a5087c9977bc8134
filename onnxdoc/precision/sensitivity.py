"""Finds the few layers that must stay in float for a limit on the drift."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache

import numpy as np
from onnx import ModelProto, TensorProto, helper

from onnxdoc import protos
from onnxdoc.analysis import int8
from onnxdoc.analysis.index import Index
from onnxdoc.analysis.int8 import Site
from onnxdoc.graph.index import Node
from onnxdoc.progress import Progress
from onnxdoc.verification.accuracy import RelativeErrors
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.runtime.extraction import Runnable
from onnxdoc.verification.runtime.runner import Runner


class Switchboard:
    """The quantized model with a switch on each Q/DQ pair, so that one session serves every trial."""

    def __init__(self, quantized: Index, sites: Sequence[Site], judged: list[str]) -> None:
        self._sites, self._judged = sites, judged
        self._switches: dict[tuple[Node, int], str] = {}
        model = self._with_switches(Runnable(quantized).model(judged))
        self._run = Runner(model, quantized.model.weights, optimize=True, repeated=True)

    def _with_switches(self, model: ModelProto) -> ModelProto:
        fresh = protos.Names(model.graph).fresh
        by_result = {slot[0].output.name: slot[0] for slot in _slots(self._sites)}
        slots = _slots(self._sites)
        for graph in reversed(list(protos.all_graphs(model.graph))):
            sources = {node.output[0]: node.input[0] for node in graph.node if node.input}
            nodes = []
            for node in graph.node:
                for slot, name in enumerate(node.input):
                    key = by_result.get(node.output[0]), slot
                    if key[0] and key in slots and sources.get(name) in sources:
                        switch = self._switches.setdefault((key[0], slot), fresh("is_quantized"))
                        choices = [switch, name, sources[sources[name]]]
                        node.input[slot] = fresh(name)
                        nodes.append(helper.make_node("Where", choices, [node.input[slot]]))
                nodes.append(node)
            protos.replace_items(graph.node, nodes)
        for name in self._switches.values():
            model.graph.input.append(helper.make_tensor_value_info(name, TensorProto.BOOL, []))
        return model

    def error(self, layers: Collection[Node], cases: Iterable[tuple[Tensors, Tensors]]) -> float:
        """With only these layers in INT8."""
        active = _slots(int8.in_use(self._sites, layers))
        settings = {name: np.array(key in active) for key, name in self._switches.items()}
        errors = RelativeErrors()
        for sample, expected in cases:
            errors.add(self._judged, expected, self._run(sample | settings))
        return errors.worst


def _slots(sites: Iterable[Site]) -> set[tuple[Node, int]]:
    return {(site.node, slot) for site in sites for slot in (*site.activations, *site.weights)}


def fewest_in_float(
    layers: Sequence[Node],
    alone: Callable[[Node], float],
    passes: Callable[[frozenset[Node]], bool],
    progress: Progress,
) -> list[Node]:
    """`alone` is the error of one layer. `passes` takes the layers in INT8, and must pass none."""
    errors = {}
    for number, layer in enumerate(layers, 1):
        progress(f"Measuring the error of each layer ({number} of {len(layers)})")
        errors[layer] = alone(layer)
    ranked = sorted(layers, key=errors.__getitem__, reverse=True)
    progress("Looking for the fewest layers to leave in float")

    @cache
    def suffices(floats: tuple[Node, ...]) -> bool:
        return passes(frozenset(layers).difference(floats))

    end = bisect_left(range(len(ranked)), True, 1, key=lambda size: suffices(tuple(ranked[:size])))
    floats = ranked[:end]
    # The last one was needed, and may make earlier ones needless.
    for layer in reversed(floats[:-1]):
        fewer = [each for each in floats if each is not layer]
        floats = fewer if suffices(tuple(fewer)) else floats
    return floats
