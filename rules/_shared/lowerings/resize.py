"""Resize in every mode, one axis at a time. Coordinates are float32, as in the runtimes."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from onnxdoc.kit import CannotFixError, Expr, Node, Patch, is_float, lowers

from ..operands import operands, optional
from ..resize import resize_parameter
from .indexing import entries, have_same_size, is_outside

_COST = "each axis is resized in turn, by gathers or, with antialiasing, by a MatMul"
_FLOAT = np.float32


class _Axis(NamedTuple):
    axis: int
    size: Expr
    new_size: Expr
    scale: Expr
    roi: tuple[Expr, Expr] | None


def _axes(node: Node, patch: Patch, x: Expr) -> Iterator[_Axis]:
    axes = [axis % x.rank for axis in node.attr("axes", range(x.rank))]
    roi, scales, sizes = (optional(node, patch, slot) for slot in (1, 2, 3))
    crops = node.attr("coordinate_transformation_mode") == "tf_crop_and_resize"
    lengths = [x.size(axis).cast(_FLOAT) for axis in axes]
    if sizes is not None:
        wanted = entries(sizes, len(axes))
        factors = [new.cast(_FLOAT) / old for new, old in zip(wanted, lengths, strict=True)]
        if (policy := node.attr("keep_aspect_ratio_policy", "stretch")) != "stretch":
            common = reduce(Expr.at_most if policy == "not_larger" else Expr.at_least, factors)
            factors = [common] * len(axes)
            wanted = [(common * old + 0.5).floor().cast(np.int64) for old in lengths]
    elif scales is not None:
        factors = entries(scales, len(axes))
        wanted = [(old * k).floor().cast(np.int64) for old, k in zip(lengths, factors, strict=True)]
    else:
        raise CannotFixError("it has neither scales nor sizes")
    ends = entries(roi.cast(_FLOAT), 2 * len(axes)) if roi is not None and crops else []
    for at, axis in enumerate(axes):
        window = (ends[at], ends[at + len(axes)]) if ends else None
        whole = window is None or (window[0].is_all(0) and window[1].is_all(1))
        is_same = sizes is not None and have_same_size(x, patch.expr(node.output), axis)
        if not (whole and (is_same or factors[at].is_all(1))):
            yield _Axis(axis, x.size(axis), wanted[at], factors[at], window)


def _coordinates(each: _Axis, transform: str) -> Expr:
    """Where in the input each output element lies."""
    at = each.new_size.range().cast(_FLOAT)
    old, new, scale = each.size.cast(_FLOAT), each.new_size.cast(_FLOAT), each.scale
    if transform == "asymmetric":
        return at / scale
    if transform == "tf_half_pixel_for_nn":
        return (at + 0.5) / scale
    if transform == "align_corners":
        return at * (old - 1) / (new - 1).at_least(1)
    if transform == "tf_crop_and_resize" and each.roi:
        start, end = each.roi
        stretched = start * (old - 1) + at * (end - start) * (old - 1) / (new - 1).at_least(1)
        return (new > 1).where(stretched, (start + end) * 0.5 * (old - 1))
    centred = (at + 0.5) / scale - 0.5
    if transform == "pytorch_half_pixel":
        return (new > 1).where(centred, 0)
    if transform == "half_pixel_symmetric":
        offset = old / 2 * (1 - new / (scale * old))
        # The middle of the output often falls exactly on a pixel, so rounding matters.
        wide = np.float64 if offset.constant is not None and at.constant is not None else _FLOAT
        return (offset.cast(wide) + (at.cast(wide) + 0.5) / scale.cast(wide) - 0.5).cast(_FLOAT)
    return centred


def cubic_weight(distance: Expr, a: float) -> Expr:
    near = ((distance * (a + 2) - (a + 3)) * distance) * distance + 1
    far = ((distance * a - 5 * a) * distance + 8 * a) * distance - 4 * a
    return (distance < 1).where(near, (distance < 2).where(far, 0))


class _Interpolation:
    def __init__(self, node: Node) -> None:
        self._node, self._mode = node, node.attr("mode", "nearest")
        self._reach = 2 if self._mode == "cubic" else 1

    def along(self, x: Expr, each: _Axis, places: Expr) -> Expr:
        if self._mode == "nearest":
            return self._read(x, each, self._rounded(places))
        shrinks = (each.scale < 1).constant
        if self._node.attr("antialias") and (shrinks is None or shrinks.any()):
            return self._filtered(x, each, places)
        taps = [places.floor() + offset for offset in range(1 - self._reach, 1 + self._reach)]
        weights: list[Expr] = [self._weight(abs(tap - places), tap, each) for tap in taps]
        if self._node.attr("exclude_outside"):
            weights = [weight / reduce(Expr.__add__, weights) for weight in weights]
        spread = [weight.cast(x.dtype).along(each.axis, x.rank) for weight in weights]
        terms: list[Expr] = [
            self._read(x, each, tap) * w for tap, w in zip(taps, spread, strict=True)
        ]
        return reduce(Expr.__add__, terms)

    def _rounded(self, places: Expr) -> Expr:
        rounding = self._node.attr("nearest_mode", "round_prefer_floor")
        if rounding == "round_prefer_floor":
            return (places - 0.5).op("Ceil")
        if rounding == "ceil":
            return places.op("Ceil")
        return (places + (0 if rounding == "floor" else 0.5)).floor()

    def _read(self, x: Expr, each: _Axis, taps: Expr) -> Expr:
        return x.gather(taps.at_least(0).cast(np.int64).at_most(each.size - 1), each.axis)

    def _weight(self, distance: Expr, taps: Expr, each: _Axis) -> Expr:
        if self._mode == "cubic":
            weight = cubic_weight(distance, self._node.attr("cubic_coeff_a", -0.75))
        else:
            weight = (1 - distance).at_least(0)
        if self._node.attr("exclude_outside"):
            return is_outside(taps, each.size.cast(_FLOAT)).where(0, weight)
        return weight

    def _filtered(self, x: Expr, each: _Axis, places: Expr) -> Expr:
        """The filter widens as the image shrinks, so it is applied as one matrix."""
        shrink = each.scale.at_most(1)
        margin = (self._reach / shrink).op("Ceil").cast(np.int64)
        taps = ((each.size + margin * 2).range() - margin).cast(_FLOAT)
        column = taps.unsqueeze(1)
        weights = self._weight(abs(column - places) * shrink, column, each)
        weights = (weights / weights.reduce("Sum", [0], keep=True)).cast(x.dtype)
        rows = self._read(x, each, taps).swap_axes(each.axis, -1)
        return (rows @ weights).swap_axes(each.axis, -1)


def _native_form(node: Node, patch: Patch, x: Expr) -> Expr | None:
    """A Resize with other attributes that does the same."""
    transform = node.attr("coordinate_transformation_mode")
    plain = node.attr("keep_aspect_ratio_policy", "stretch") == "stretch"
    if (axes := node.attr("axes")) and plain and transform != "tf_crop_and_resize":
        name, slot = resize_parameter(node)
        given = patch.expr(node.input(slot))
        full = x.sizes() if name == "sizes" else [given.like(np.ones(1))] * x.rank
        for axis, entry in zip(axes, entries(given, len(axes)), strict=True):
            full[axis] = entry
        return patch.copy(node, {slot: x.dims(full)}, axes=None)[0]
    floors = node.attr("mode", "nearest") == "nearest" and node.attr("nearest_mode") == "floor"
    if transform == "tf_half_pixel_for_nn" and floors and plain:
        factors = [each.scale.constant for each in _axes(node, patch, x)]
        if all(factor is not None and factor.item() % 1 == 0 for factor in factors):
            return patch.copy(node, coordinate_transformation_mode="asymmetric")[0]
    return None


@lowers("Resize", cost=_COST)
def resize(node: Node, patch: Patch) -> Expr:
    [x] = operands(node, patch, 1)
    if (native := _native_form(node, patch, x)) is not None:
        return native
    if node.attr("mode", "nearest") != "nearest" and not is_float(x.dtype):
        raise CannotFixError("runtimes round interpolated integers in different ways")
    transform = node.attr("coordinate_transformation_mode", "half_pixel")
    interpolation, result, outside = _Interpolation(node), x, []
    for each in _axes(node, patch, x):
        places = _coordinates(each, transform)
        result = interpolation.along(result, each, places)
        if each.roi:
            outside.append(is_outside(places.along(each.axis, x.rank), each.size.cast(_FLOAT)))
    if outside:
        return reduce(Expr.__or__, outside).where(node.attr("extrapolation_value", 0.0), result)
    return result
