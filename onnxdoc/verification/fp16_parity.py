"""Compares an FP16 or BF16 model with its original in true 16-bit arithmetic.

onnxruntime on a CPU computes most FP16 operators in FP32 and drops the casts between them, which
hides overflow. Here the graph runs in FP32, and each result is rounded to FP16 and back.
"""

import math
from collections.abc import Collection, Mapping

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper

from onnxdoc import protos
from onnxdoc.analysis import fp16
from onnxdoc.analysis.index import Index
from onnxdoc.analysis.postprocessing import postprocessing, read_by
from onnxdoc.evidence import Rung, Status
from onnxdoc.graph.index import Node, Value
from onnxdoc.graph.operators import MOVEMENT, is_foreign
from onnxdoc.graph.profile import Profile, Range, corners
from onnxdoc.text import count, listing
from onnxdoc.verification.difference import is_informative
from onnxdoc.verification.drift import Drift, drift_tolerance
from onnxdoc.verification.matching import Tally, selects_boxes
from onnxdoc.verification.reference import Reference
from onnxdoc.verification.runtime.adapter import Tensors
from onnxdoc.verification.runtime.extraction import Runnable
from onnxdoc.verification.runtime.runner import RunError, Runner
from onnxdoc.verification.runtime.wide_floats import widened_feeds, with_fp16_widened
from onnxdoc.verification.stage import Stage

# A near tie tips these either way in any FP16, and what follows then differs in every digit.
_CHOOSERS = frozenset({"ArgMax", "ArgMin", "NonMaxSuppression", "QuantizeLinear", "TopK"})
_AFFORDABLE_ELEMENTS = 1 << 29


def rounded_names(index: Index) -> dict[str, int]:
    """The results that are computed in FP16 or BF16, with their types."""
    computing = (n for n in index.nodes if n.op not in MOVEMENT and n.op != "Constant")
    results = (value for node in computing for value in node.results if value.dtype is not None)
    return {v.name: protos.onnx_type(v.dtype) for v in results if v.dtype in fp16.TYPES.values()}  # type: ignore[arg-type]


def with_true_rounding(model: ModelProto, rounded: Mapping[str, int]) -> ModelProto:
    wide = with_fp16_widened(model)
    fresh = protos.Names(wide.graph).fresh

    def rounding(node: NodeProto) -> list[NodeProto]:
        nodes = [node]
        for slot, name in enumerate(node.output):
            if name in rounded:
                node.output[slot], half, fenced = fresh(name), fresh(name), fresh(name)
                nodes += [
                    helper.make_node("Cast", [node.output[slot]], [half], to=rounded[name]),
                    # Without a node in between, onnxruntime may cancel the two casts.
                    helper.make_node("Identity", [half], [fenced]),
                    helper.make_node("Cast", [fenced], [name], to=TensorProto.FLOAT),
                ]
        return nodes

    for graph in reversed(list(protos.all_graphs(wide.graph))):
        protos.replace_items(graph.node, [new for node in graph.node for new in rounding(node)])
    return wide


class Fp16Comparator:
    """Runs the original once, in FP32, and holds any number of FP16 variants to it.

    Raises RunError if the original does not run. `other` is a variant that came from elsewhere.
    """

    def __init__(
        self, reference: Reference, profile: Profile, precision: str, other: Index | None = None
    ) -> None:
        self._name = precision.upper()
        index = reference.index
        self.part, self._is_made_up = Runnable(index), not reference.samples
        self.tolerance = reference.tolerance or drift_tolerance(precision)
        results = [value.name for value in self.part.results()]
        if not results:
            raise RunError("nothing can be computed without its plugins")
        self.samples = reference.prepare(self.part, results, Stage(index, profile))[1]
        largest = {name: sizes.max for name, sizes in profile.items() if sizes.max != sizes.opt}
        if largest and self._is_made_up:
            self.samples += _at_maximum(reference, self.part, profile)
        self._lacks_maximum = bool(largest) and not any(
            all(name in each and each[name].shape == sizes for name, sizes in largest.items())
            for each in self.samples
        )
        after = [node for node in postprocessing(index) if node.output not in self.part.blocked]
        self.postprocessing = after if all(_is_in(other, node) for node in after) else []
        """It is compared at its inputs, and by the detections that it ends in."""
        inside = set(self.postprocessing)
        self._choosers = [
            node for node in index.graph.nodes if self._chooses(node) and _is_in(other, node)
        ]
        alone = [node for node in self._choosers if node not in inside]
        made = [(value, is_foreign(node.proto)) for node in alone for value in node.results]
        self._choices = [v.name for v, foreign in made if foreign or not fp16.is_retypable(v)]
        self._choices += [
            v.name for node in self.postprocessing for v in node.results if _leaves(v, inside)
        ]
        read = [
            v
            for node in (*alone, *self.postprocessing)
            for v in read_by(node)
            if v.producer not in inside
        ]
        offered = [
            value.name for value in read if fp16.is_retypable(value) and not value.is_constant
        ]
        self._results = results if selects_boxes(index) else []
        self._watched = [n for n in dict.fromkeys(results + offered) if n not in self._choices]
        model = with_fp16_widened(self.part.model(self._watched + self._choices))
        run = Runner(model, index.model.weights, lenient=True)
        run.run_ahead(feeds := [widened_feeds(sample) for sample in self.samples])
        self._expected = [run(each) for each in feeds]
        own = Tally(self._results)
        for expected in self._expected:
            own.add(expected, expected)
        self._is_detector, self.has_nms = bool(own.images), bool(after)
        if after and not self.postprocessing:  # rounding adds and drops rows
            self._watched = [name for name in self._watched if name not in own.names]

    def _chooses(self, node: Node) -> bool:
        is_nms = node in self.part.emulated and "NMS" in node.op
        chooses = node.op in _CHOOSERS or is_nms
        return chooses and node.output not in self.part.blocked and not node.input().is_constant

    def drift(self, index: Index, stop_early: bool = False) -> Drift:
        drift = Drift()
        try:
            if not self._watched:
                return drift
            run = Runner(self._model(index), index.model.weights, lenient=True)
            for sample, expected in zip(self.samples, self._expected, strict=True):
                actual = run(_feeds(index, sample) | {n: expected[n] for n in self._choices})
                for name, array in actual.items():
                    drift.add(name, expected.get(name, np.empty(0)), array)
                if stop_early and drift.error > self.tolerance:
                    break
        except RunError as error:
            return Drift(math.inf, 0, f"the {self._name} model does not run ({error})")
        return drift

    def detections(self, index: Index) -> Tally:
        """What the variant finds when it makes its own choices. Raises RunError."""
        tally = Tally(self._results)
        if self._is_detector:
            model = with_true_rounding(Runnable(index).model(self._results), rounded_names(index))
            run = Runner(model, index.model.weights, lenient=True)
            for sample, expected in zip(self.samples, self._expected, strict=True):
                tally.add(expected, run(_feeds(index, sample)))
        return tally

    def _model(self, index: Index) -> ModelProto:
        model = Runnable(index).model(self._watched)
        protos.prune(model.graph, self._choices)
        fresh = protos.Names(model.graph).fresh
        for node in model.graph.node if self._choices else ():
            names = [fresh(name) if name in self._choices else name for name in node.output]
            protos.replace_items(node.output, names)
        for name in self._choices:
            kind = protos.onnx_type(self._expected[0][name].dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, kind, None))
        return with_true_rounding(model, rounded_names(index))

    def rung(self, drift: Drift, tally: Tally) -> Rung:
        if drift.error > self.tolerance:
            return Rung(Status.FAILED, f"in true {self._name}, {drift.description}", drift.absolute)
        if self.has_nms and not tally.nearly_agrees:
            return Rung(Status.FAILED, f"in true {self._name}, {tally}", drift.absolute)
        if not any(is_informative(a) for each in self._expected for a in each.values()):
            doubt = "the outputs are all zero or NaN on these samples; try real ones (--inputs)"
            return Rung(Status.INCONCLUSIVE, doubt, drift.absolute)
        samples = count(len(self.samples), "made-up sample" if self._is_made_up else "given sample")
        detail = f"{samples} in true {self._name}, {drift} (tolerance {self.tolerance:g})"
        if self._choosers or self.postprocessing:
            ops = listing(dict.fromkeys(node.proto.op_type for node in self._choosers)) or "the NMS"
            detail += f"; compared before {ops} and, with the original's choices, after it"
        if tally.is_empty and self.has_nms:
            doubt = f"{detail}; but {tally}, which proves nothing of the detections; try real images (--inputs)"
            return Rung(Status.INCONCLUSIVE, doubt, drift.absolute)
        detail += f"; with its own choices, {tally}" * bool(tally.images)
        if self.part.plugins:
            detail += "; compared up to the inputs of the plugins"
        if self._lacks_maximum:
            detail += "; not at the profile's maximum, where the error may be larger"
        if self._is_made_up:
            detail += "; made-up samples prove less than real ones (--inputs), which may overflow"
        return Rung(Status.PASSED, detail, drift.absolute)


def _at_maximum(reference: Reference, part: Runnable, profile: Profile) -> list[Tensors]:
    """Coordinates and long sums lose the most there. The search runs it often, so it must be cheap."""
    index, sizes = reference.index, corners(profile)["max"]
    shapes = (protos.static(v.shape_at(sizes)) for node in index.graph.nodes for v in node.results)
    if sum(math.prod(shape or ()) for shape in shapes) > _AFFORDABLE_ELEMENTS:
        return []
    stage = Stage(index, {name: Range(each, each, each) for name, each in sizes.items()})
    try:
        return reference.prepare(part, [v.name for v in part.results()], stage, True, 1)[1]
    except RunError:
        return []


def _feeds(index: Index, sample: Tensors) -> Tensors:
    narrow = (value.name for value in index.inputs if value.dtype == fp16.HALF)
    with np.errstate(over="ignore"):
        return widened_feeds(sample | {name: sample[name].astype(fp16.HALF) for name in narrow})


def _leaves(value: Value, nodes: Collection[Node]) -> bool:
    outside = (user for user in value.consumers if not user.graph.owner and user not in nodes)
    return value.is_output or any(outside)


def _is_in(other: Index | None, node: Node) -> bool:
    values = (value for value in (*node.inputs, *node.outputs) if value and not value.is_literal)
    return other is None or all(value.name in other.graph.values for value in values)
