"""The changes to a model that a user can ask for. Rules declare which of them they serve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeAlias

from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import independent_of_data
from onnxdoc.config.arguments import one_of, positive
from onnxdoc.config.images import (
    NumbersArg,
    Preprocessing,
    ResolutionArg,
    preprocessing,
    resolution,
)
from onnxdoc.config.options import Group, NamesArg
from onnxdoc.errors import InputError
from onnxdoc.graph.operators import DATA_DEPENDENT, SHAPE_SLOTS
from onnxdoc.text import suggestion
from onnxdoc.verification.samples.user_inputs import PinsArg, read_pins

RequestsArg: TypeAlias = Mapping[str, Any] | Sequence[str] | str | None


@dataclass(frozen=True)
class NmsRequest:
    """What `--attach-nms` is to do. None leaves a choice to the rule."""

    score_threshold: float = 0.25
    iou_threshold: float = 0.45
    max_detections: int = 100
    class_agnostic: bool = False
    box_format: str | None = None
    objectness: bool | None = None

    def __post_init__(self) -> None:
        one_of("box_format", self.box_format, [None, "xywh", "xyxy"])
        if not isinstance(positive("max_detections", self.max_detections), int):
            raise InputError("max_detections must be a whole number.")
        if not (isinstance(self.score_threshold, int | float) and 0 <= self.score_threshold <= 1):
            raise InputError("score_threshold must lie between 0 and 1.")
        if positive("iou_threshold", self.iou_threshold) > 1:
            raise InputError("iou_threshold must lie above 0, and be at most 1.")


def nms_request(arguments: Mapping[str, Any]) -> NmsRequest | None:
    given = {each.name: arguments[each.name] for each in fields(NmsRequest)}
    given["class_agnostic"] = given["class_agnostic"] or None
    given = {name: value for name, value in given.items() if value is not None}
    request = NmsRequest(**given)
    for name in () if arguments["attach_nms"] else sorted(given.keys() - {"max_detections"}):
        raise InputError(f"--{name.replace('_', '-')} needs --attach-nms.")
    return request if arguments["attach_nms"] else None


@dataclass(frozen=True, kw_only=True)
class Requests(Group):
    """Those that have a flag of their own, and in `request` any others."""

    input_layout: str | None = None
    output_layout: str | None = None
    input_channels: int | None = None
    dynamic_batch: bool = False
    static_shapes: bool = False
    pin: PinsArg = None
    attach_nms: NmsRequest | None = None
    max_detections: int | None = None
    outputs: NamesArg = None
    resolution: ResolutionArg = None
    bake_preprocessing: bool = False
    mean: NumbersArg = None
    std: NumbersArg = None
    bgr: bool = False
    fp16_io: bool = False
    align_channels: bool = False
    request: RequestsArg = None

    def __post_init__(self) -> None:
        one_of("input_layout", self.input_layout, [None, "nchw"])
        one_of("output_layout", self.output_layout, [None, "nchw"])
        one_of("input_channels", self.input_channels, [None, 1])
        if self.dynamic_batch and self.static_shapes:
            raise InputError("--dynamic-batch and --static-shapes contradict each other.")

    def completed_by(self, stored: Mapping[str, Any]) -> "Requests":
        """With what the config file asks for, where the caller did not say."""
        unsaid = {
            name for name in stored if getattr(self, name) is None or getattr(self, name) is False
        }
        # The file may describe the pixels without asking for anything.
        if not (self.bake_preprocessing or stored.get("bake_preprocessing")):
            unsaid -= {"mean", "std", "bgr"}
        return replace(self, **{name: stored[name] for name in unsaid})

    def _preprocessing(self) -> Preprocessing | None:
        if not self.bake_preprocessing:
            if self.mean is not None or self.std is not None or self.bgr:
                raise InputError("--mean, --std and --bgr need --bake-preprocessing.")
            return None
        if self.input_layout:
            raise InputError("--bake-preprocessing and --input-layout contradict each other.")
        return preprocessing(self.mean, self.std, self.bgr)

    def by_name(self, index: Index, precision: str) -> dict[str, Any]:
        """As rules see them in `Context.requests`."""
        if self.fp16_io and precision != "fp16":
            raise InputError("--fp16-io needs --precision fp16.")
        if self.max_detections and not self.attach_nms and not _may_select_rows(index):
            raise InputError(
                "--max-detections needs --attach-nms, or a model in which a size depends on data."
            )
        flagged = vars(self) | {"pin": read_pins(self.pin, index), "request": None}
        flagged |= {"max_detections": None} if self.attach_nms else {}
        flagged |= dict.fromkeys(("mean", "std", "bgr")) | {
            "bake_preprocessing": self._preprocessing(),
            "outputs": _tensor_names(self.outputs, index),
            "resolution": resolution(self.resolution),
        }
        others = _parsed(self.request)
        for name in sorted(others.keys() & {*flagged, "calibration_cache", "fp16", "int8"}):
            raise InputError(f"The request '{name}' is built in, and has a flag of its own.")
        return {name: value for name, value in flagged.items() if value} | others


def _tensor_names(given: NamesArg, index: Index) -> list[str]:
    if given is None:
        return []
    values, entries = index.graph.values, [given] if isinstance(given, str) else list(given)
    if not all(isinstance(entry, str) for entry in entries):
        raise InputError("--outputs takes the names of tensors.")
    # A name may itself hold a comma or a space.
    parts = (
        part for entry in entries for part in ([entry] if entry in values else entry.split(","))
    )
    names = [part if part in values else part.strip() for part in parts if part.strip()]
    for name in names:
        if name in values:
            if names.count(name) > 1:
                raise InputError(f"--outputs names '{name}' twice.")
        elif node := next((each for each in index.graph.nodes if each.proto.name == name), None):
            raise InputError(
                f"--outputs names the node '{name}'; its result is '{node.output.name}'."
            )
        elif any(name in graph.values for graph in index.graphs):
            raise InputError(f"--outputs names '{name}', which exists only inside an If or a loop.")
        else:
            raise InputError(
                f"--outputs names '{name}', which is not a tensor of the model{suggestion(name, values)}."
            )
    if not names:
        raise InputError("--outputs needs the name of a tensor.")
    return names


def _may_select_rows(index: Index) -> bool:
    given = (n.optional_input(s) for n in index.nodes for s in SHAPE_SLOTS.get(n.op, ()))
    fixed = independent_of_data(index)
    is_computed = any(
        value and not value.is_literal and value.producer not in fixed for value in given
    )
    return is_computed or bool(index.nodes_of(*DATA_DEPENDENT))


def _parsed(request: RequestsArg) -> dict[str, Any]:
    if isinstance(request, Mapping):
        return dict(request)
    entries = [request] if isinstance(request, str) else request or ()
    pairs = (entry.partition("=") for entry in entries)
    return {name.strip().replace("-", "_"): text if sign else True for name, sign, text in pairs}
