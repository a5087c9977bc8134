"""The changes to a model that a user can ask for. Rules declare which of them they serve."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeAlias

from onnxdoc.analysis.index import Index
from onnxdoc.analysis.inputs import independent_of_data
from onnxdoc.config.arguments import PRECISIONS, PathArg, one_of, positive
from onnxdoc.config.calibration import METHODS, CalibrationRequest, folder_of
from onnxdoc.config.images import (
    NumbersArg,
    Preprocessing,
    ResolutionArg,
    preprocessing,
    resolution,
)
from onnxdoc.config.options import Group, NamesArg
from onnxdoc.errors import InputError
from onnxdoc.files.reader import open_file
from onnxdoc.graph.index import matching_nodes
from onnxdoc.graph.operators import DATA_DEPENDENT, SHAPE_SLOTS
from onnxdoc.text import suggestion
from onnxdoc.verification.samples.user_inputs import InputsArg, PinsArg, read_pins

RequestsArg: TypeAlias = Mapping[str, Any] | Sequence[str] | str | None
# These only say how another request is met.
_SETTINGS = ("mean", "std", "bgr", "calibration_method", "max_drift", "write_cache")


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
    calibrate: InputsArg = None
    calibration_method: str | None = None
    max_drift: float | None = None
    write_cache: PathArg | None = None
    keep_fp32: NamesArg = None
    fp16_io: bool = False
    align_channels: bool = False
    request: RequestsArg = None

    def __post_init__(self) -> None:
        one_of("input_layout", self.input_layout, [None, "nchw"])
        one_of("output_layout", self.output_layout, [None, "nchw"])
        one_of("calibration_method", self.calibration_method, [None, *METHODS])
        positive("max_drift", self.max_drift)
        one_of("input_channels", self.input_channels, [None, 1])
        if self.dynamic_batch and self.static_shapes:
            raise InputError("--dynamic-batch and --static-shapes contradict each other.")

    def completed_by(self, stored: Mapping[str, Any], precision: str) -> "Requests":
        """With what the config file asks for, where the caller did not say."""
        unsaid = {
            name for name in stored if getattr(self, name) is None or getattr(self, name) is False
        }
        # The file may describe the data and the pixels without asking for anything.
        if precision != "int8":
            unsaid -= {"calibrate", "write_cache", *["keep_fp32"] * (precision == "fp32")}
        merged = replace(self, **{name: stored[name] for name in unsaid})
        if merged.calibrate is None:
            unsaid -= {"calibration_method", "max_drift"}
        if not (merged.bake_preprocessing or folder_of(merged.calibrate)):
            unsaid -= {"mean", "std", "bgr"}
        return replace(self, **{name: stored[name] for name in unsaid})

    def _preprocessing(self) -> Preprocessing:
        is_given = self.mean is not None or self.std is not None or self.bgr
        if is_given and not (self.bake_preprocessing or folder_of(self.calibrate)):
            raise InputError(
                "--mean, --std and --bgr need --bake-preprocessing, or --calibrate with a folder of images."
            )
        if self.bake_preprocessing and self.input_layout:
            raise InputError("--bake-preprocessing and --input-layout contradict each other.")
        return preprocessing(self.mean, self.std, self.bgr)

    def _calibration(self, precision: str) -> CalibrationRequest | None:
        if self.calibrate is None:
            for name in ("calibration_method", "max_drift"):
                if getattr(self, name):
                    raise InputError(f"--{name.replace('_', '-')} needs --calibrate.")
            return None
        if precision != "int8":
            raise InputError("--calibrate needs --precision int8.")
        if isinstance(self.calibrate, str | os.PathLike) and not folder_of(self.calibrate):
            open_file(Path(self.calibrate))
        method, pixels = self.calibration_method or METHODS[0], self._preprocessing()
        return CalibrationRequest(
            self.calibrate, method, self.max_drift, pixels, bool(self.write_cache)
        )

    def by_name(self, index: Index, precision: str) -> dict[str, Any]:
        """As rules see them in `Context.requests`."""
        if self.fp16_io and precision != "fp16":
            raise InputError("--fp16-io needs --precision fp16.")
        if self.max_detections and not self.attach_nms and not _may_select_rows(index):
            raise InputError(
                "--max-detections needs --attach-nms, or a model in which a size depends on data."
            )
        pixels = self._preprocessing()
        flagged = vars(self) | {"pin": read_pins(self.pin, index), "request": None}
        flagged |= {"max_detections": None} if self.attach_nms else {}
        flagged |= dict.fromkeys(_SETTINGS) | {
            "bake_preprocessing": pixels if self.bake_preprocessing else None,
            "calibrate": self._calibration(precision),
            "keep_fp32": _node_patterns(self.keep_fp32, index, precision),
            "outputs": _tensor_names(self.outputs, index),
            "resolution": resolution(self.resolution),
        }
        others = _parsed(self.request)
        for name in sorted(others.keys() & {*flagged, "calibration_cache", "dla", *PRECISIONS}):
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


def _node_patterns(given: NamesArg, index: Index, precision: str) -> list[str]:
    entries = [given] if isinstance(given, str) else list(given or ())
    if entries and precision == "fp32":
        raise InputError("--keep-fp32 needs --precision fp16, bf16 or int8.")
    if not all(isinstance(entry, str) for entry in entries):
        raise InputError("--keep-fp32 takes patterns for the names of nodes.")
    # A name may itself hold a comma.
    groups = ([e] if matching_nodes(index, e) else map(str.strip, e.split(",")) for e in entries)
    patterns = [pattern for group in groups for pattern in group if pattern]
    for pattern in (each for each in patterns if not matching_nodes(index, each)):
        hint = suggestion(pattern, (node.label for node in index.nodes))
        raise InputError(f"--keep-fp32 '{pattern}' matches no node{hint}.")
    # A fix names the nodes that it makes after the one that they replace.
    named = matching_nodes(index, *patterns) if patterns else []
    return patterns + list(dict.fromkeys(f"{node.proto.name or node.op}/" for node in named))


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
