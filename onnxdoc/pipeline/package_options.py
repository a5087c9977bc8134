"""Turns what a server needs into options of `fix`."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnxdoc.analysis.index import Index, first_conflict
from onnxdoc.analysis.inputs import Ranges, given_sizes, is_batch_axis, required_sizes
from onnxdoc.config.calibration import folder_of
from onnxdoc.config.images import numbers, preprocessing
from onnxdoc.config.profiles import parse_dims
from onnxdoc.config.requests import RequestsArg
from onnxdoc.config.serving import ServingOptions
from onnxdoc.config.settings import Settings
from onnxdoc.deployment.vision import Vision
from onnxdoc.errors import InputError
from onnxdoc.verification.samples.user_inputs import read_samples

_FREED_BATCH = "batch"
_GUESSED_BATCH = 8
_LONGEST_SIDE = 1 << 15


@dataclass(frozen=True)
class Pixels:
    """As nvinfer can prepare them. None is what nobody said."""

    mean: tuple[float, ...] | None = None
    std: float | None = None
    bgr: bool = False


@dataclass(frozen=True)
class Guesses:
    """Which sizes nobody gave. A fix may rename an axis, so this goes by the inputs too."""

    inputs: frozenset[str]
    known_axes: frozenset[str]

    def axes_of(self, fixed: Index) -> frozenset[str]:
        shapes = (value.shape or () for value in fixed.inputs if value.name in self.inputs)
        return (
            frozenset(d for shape in shapes for d in shape if isinstance(d, str)) - self.known_axes
        )


def with_sizes(
    options: Mapping[str, Any], serving: ServingOptions, index: Index, settings: Settings
) -> tuple[dict[str, Any], Guesses]:
    """The options, with a profile for the server's batches."""
    if not index.inputs:
        raise InputError("The model has no input, so it cannot be served.")
    first, wanted = index.inputs[0], serving.batch_size
    declared, frees = (first.shape or (None,))[0], bool(options.get("dynamic_batch"))
    if wanted and isinstance(declared, int):
        # Triton's batches may be smaller than the largest.
        frees |= wanted != declared or (serving.server == "triton" and wanted > 1)
    elif wanted and first.shape:
        frees |= _works_at(index, 1) and not _works_at(index, wanted)
    batch = _FREED_BATCH if frees and isinstance(declared, int) else declared
    samples = read_samples(options.get("inputs"), index, any_batch=frees)
    profile, guessed = settings.profile(index, samples, frees)
    ranges = {a: sizes for a, sizes in given_sizes(index, profile).items() if a not in guessed}
    typed = parse_dims(options.get("dims"))
    dims = {a: sizes for a, sizes in _exported_area(index).items() if a not in ranges}
    known = {
        *ranges,
        *dims,
        *typed,
        *required_sizes(index),
        *(e.axis for e in index.relations.sums),
    }
    is_typed = first.name in settings.profile(index, [], frees)[0] and batch not in guessed
    if isinstance(batch, str) and is_typed:
        known.add(batch)
    elif isinstance(batch, str) and (wanted or serving.server == "deepstream"):
        dims[batch] = 1, wanted or 1, wanted or 1
        known.add(batch)
    elif isinstance(batch, str) and (frees or _takes_batches(index)):
        dims[batch] = 1, _GUESSED_BATCH, _GUESSED_BATCH
        known.discard(batch)
    if dims:  # which would otherwise replace the sizes of the samples and of the config file
        typed = {str(axis): sizes for axis, sizes in (ranges | dims | typed).items()}
    doubtful = (
        v for v in index.inputs if frees or {d for d in v.shape or () if isinstance(d, str)} - known
    )
    guesses = Guesses(frozenset(value.name for value in doubtful), frozenset(known))
    return {**options, "dims": typed or None, "dynamic_batch": frees}, guesses


def _exported_area(index: Index) -> Ranges:
    """The height and width that Ultralytics records, for axes that are dynamic."""
    area, shape = Vision(index).literal("imgsz"), index.inputs[0].shape or ()
    pairs = zip(shape[2:], area, strict=False) if len(shape) == 4 and isinstance(area, list) else ()
    return {
        axis: (side, side, side)
        for axis, side in pairs
        if isinstance(axis, str) and isinstance(side, int) and 0 < side < _LONGEST_SIDE
    }


def _takes_batches(index: Index) -> bool:
    """A decoder keeps the profile that `fix` finds for it."""
    is_batch = is_batch_axis(index.inputs[0], 0) and not index.relations.cache
    return is_batch and _works_at(index, _GUESSED_BATCH)


def _works_at(index: Index, batch: int) -> bool:
    """A dynamic axis may have been named after the export, with the size still in the graph."""
    first = index.inputs[0]
    sizes = {first.name: [batch, *[None] * (len(first.shape or ()) - 1)]}
    rows = ((index.propagated(sizes)[value].shape or (batch,))[0] for value in index.outputs)
    return not first_conflict(index, sizes) and all(
        n == batch or not isinstance(n, int) for n in rows
    )


def with_pixels(
    options: Mapping[str, Any], index: Index, settings: Settings
) -> tuple[dict[str, Any], Pixels]:
    """For DeepStream, which writes float32 pixels itself and has one scale for all channels."""
    said = dict(settings.stored_requests)
    said |= {name: each for name, each in options.items() if each is not None and each is not False}
    for name in ("fp16_io", "bake_preprocessing"):
        if said.get(name):
            raise InputError(
                f"nvinfer writes float32 pixels itself, so --{name.replace('_', '-')} cannot be met."
            )
    pixels = preprocessing(said.get("mean"), said.get("std"), bool(said.get("bgr")))
    image, requests = index.inputs[0], {}
    if image.rank == 4 and image.dtype != np.float32:
        requests["float_image"] = "1"
    std = pixels.std[0]
    if len(set(pixels.std)) > 1:
        std = statistics.fmean(pixels.std)
        requests["channel_scales"] = ",".join(f"{std / each:.9g}" for each in pixels.std)
    rest = {**options, "mean": None, "std": None, "bgr": False}
    rest["request"] = _together(options.get("request"), requests)
    is_scaled = said.get("std") is not None or image.dtype == np.uint8
    mean = numbers("--mean", said.get("mean")) or None
    if settings.precision == "int8" and folder_of(said.get("calibrate")):
        # The images are prepared as nvinfer will prepare its frames.
        rest |= {"mean": pixels.mean, "std": std if is_scaled or mean else 255, "bgr": pixels.bgr}
    return rest, Pixels(mean, std if is_scaled else None, pixels.bgr)


def _together(asked: RequestsArg, more: Mapping[str, str]) -> RequestsArg:
    if isinstance(asked, Mapping):
        return {**asked, **more}
    entries = [asked] if isinstance(asked, str) else asked or ()
    return [*entries, *(f"{name}={value}" for name, value in more.items())]
