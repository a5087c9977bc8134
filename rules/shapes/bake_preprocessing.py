from functools import partial

import numpy as np

from onnxdoc.kit import (
    Adapter,
    Array,
    Context,
    Example,
    Findings,
    Fix,
    Index,
    Patch,
    Preprocessing,
    Rule,
    Value,
    Versions,
    count,
    is_float,
    listing,
)

from .._shared.layout import to_channels_first, to_channels_last
from ._images import images_of

_NOTE = "onnxdoc.preprocessing"
_CONV = "net (float[N,3,8,6] x) => (y) <float[4,3,3,3] w> { y = Conv(x, w) }"
_IMAGENET = {"bake_preprocessing": True, "mean": "124,116,104", "std": "58,57,57", "bgr": True}


class BakePreprocessing(Rule):
    """`--bake-preprocessing` makes the image input take camera frames: UINT8, channels last.

    The graph casts them, reverses the channels if `--bgr` is given, and computes
    (pixel - mean) / std. Before 8.5 TensorRT has no UINT8 input, and `--allow-interface-change`
    takes the same pixels as float32.
    """

    id = "bake-preprocessing"
    source = "onnx-tensorrt, onnx2trt_utils.cpp (convertDtype); real TensorRT-RTX builds"
    serves = ("bake_preprocessing",)

    def check_model(self, model: Index, context: Context) -> Findings:
        request: Preprocessing | None = context.requests.get("bake_preprocessing")
        notes = {each.key: each.value for each in model.model.proto.metadata_props}
        if request is None or notes.get(_NOTE) == str(request):
            return
        images, target = images_of(model), context.target
        obstacle = f"it has some baked in already ({notes[_NOTE]})" if _NOTE in notes else None
        if obstacle := obstacle or _obstacle(images, request):
            message = "The preprocessing cannot be baked in."
            yield self.error(model.inputs, message, "Leave --bake-preprocessing out.", obstacle)
            return
        has_bytes = target in Versions("8.5")
        dtype = np.dtype(np.uint8 if has_bytes else np.float32)
        names = listing(repr(value.name) for value in images)
        description = f"take {names} as {dtype} pixels, channels last, with {request}"
        rewrite = partial(_bake, images, request, dtype)
        if has_bytes:
            fix = Fix.interface(description, rewrite, flag="--bake-preprocessing", requested=True)
            advice = "Prepare the image in your application."
            yield self.note(list(images), f"{names} takes an image that is prepared.", advice, fix)
        else:
            yield self.error(
                list(images),
                f"{target.title} has no UINT8 input; that came with 8.5.",
                "Add --allow-interface-change to pass the same pixels, 0 to 255, as float32.",
                Fix.interface(description, rewrite),
            )

    flagged = (
        Example(_CONV, options=_IMAGENET),
        Example(_CONV, "jetpack-4.6.1", 13, {**_IMAGENET, "allow_interface_change": True}),
    )
    near_misses = (Example(_CONV),)


def _obstacle(images: dict[Value, tuple[int, int]], request: Preprocessing) -> str | None:
    for value, (_, channels) in images.items():
        for flag, given in (("--mean", request.mean), ("--std", request.std)):
            if len(given) not in (1, channels):
                return f"{flag} has {len(given)} values, and '{value.name}' {count(channels, 'channel')}"
        if request.bgr and channels != 3:
            return f"--bgr needs 3 channels, and '{value.name}' has {channels}"
        if not is_float(value.dtype) and (value.dtype != np.uint8 or request.normalizes):
            return f"'{value.name}' is {value.dtype}, so the model normalizes its pixels itself"
    return None if images else "no input is an image of rank 4 with 1, 3 or 4 channels"


def _bake(
    images: dict[Value, tuple[int, int]],
    request: Preprocessing,
    dtype: np.dtype[np.generic],
    patch: Patch,
) -> None:
    for value, (axis, channels) in images.items():
        perm, old = to_channels_last(4) if axis == 1 else (0, 1, 2, 3), patch.expr(value).dtype
        shape = [*((value.declared_shape or ())[at] for at in perm[:3]), channels]
        x = patch.swap_input(value, dtype, shape).cast(np.float32)
        x = x.transpose(to_channels_first(4)) if axis == 1 else x
        x = x.gather(np.array([2, 1, 0], np.int64), axis) if request.bgr else x
        along = [-1 if at == axis else 1 for at in range(4)]
        mean, std = (np.reshape(np.float32(each), along) for each in (request.mean, request.std))  # type: ignore[arg-type]
        x = x - mean if mean.any() else x
        x = x / std if (std != 1).any() else x
        patch.replace(value, x.cast(old))
        to_new, to_old = (
            partial(_frames, request, perm, dtype),
            partial(_prepared, request, perm, old),
        )
        patch.adapt(Adapter.for_input(value.name, to_new, to_old, perm))
    patch.set_metadata(_NOTE, str(request))


def _frames(
    request: Preprocessing, perm: tuple[int, ...], dtype: np.dtype[np.generic], x: Array
) -> Array:
    """The pixels that a sample was prepared from. One that is no prepared image is stretched to be."""
    pixels = x.transpose(perm).astype(np.float64) * request.std + request.mean
    low, high = pixels.min(initial=np.inf), pixels.max(initial=-np.inf)
    if high > low and (high - low < 16 or np.mean((pixels < -1) | (pixels > 256)) > 0.1):
        pixels = (pixels - low) / (high - low) * 255
    frames = pixels.round().clip(0, 255).astype(dtype)
    return frames[..., ::-1] if request.bgr else frames


def _prepared(
    request: Preprocessing, perm: tuple[int, ...], dtype: np.dtype[np.generic], frames: Array
) -> Array:
    pixels = (frames[..., ::-1] if request.bgr else frames).astype(np.float32)
    x = (pixels - np.array(request.mean, np.float32)) / np.array(request.std, np.float32)
    return np.asarray(x.transpose(np.argsort(perm)), dtype)
