"""Pooling, padding, resizing and sampling."""

from dataclasses import replace

from onnxdoc.kit import (
    Fix,
    Node,
    Restriction,
    Target,
    Versions,
    constant_sources,
    fits,
    lowering_fix,
)

from .._shared.ceil_mode import refuses_extra_window, without_extra_window
from .._shared.conditions import is_used
from .._shared.higher_rank import at_higher_rank
from .._shared.resize import resize_parameter, resized_axes
from .._shared.sources import HEADERS

_IMAGE = "float[1,2,6,8] x"
_DOUBLED = f"{_IMAGE} <float[4] k = {{1,1,2,2}}>"
_HALVED = f"{_IMAGE} <float[4] k = {{1,1,0.5,0.5}}>"
_PADDED = f"{_IMAGE} <int64[8] pads = {{0,0,1,2,0,0,1,2}}>"
_ALL = Versions(confirmed="11.1")


def _transform(node: Node) -> str:
    return str(node.attr("coordinate_transformation_mode", "half_pixel"))


def _has_uneven_pads(node: Node) -> bool:
    pads = node.attr("pads", [])
    half = len(pads) // 2
    return any(pads[half + at] - pads[at] not in (0, 1) for at in range(min(half, 2)))


def _is_plain_pad(node: Node, last_axes_only: bool) -> bool:
    """Zeros on at most two axes."""
    pads = node.param("pads", 1)
    if pads is None or node.optional_input(3):
        return False
    half = len(pads) // 2
    axes = {at % half for at, pad in enumerate(pads) if pad}
    few_axes = min(axes, default=half) >= half - 2 if last_axes_only else len(axes) <= 2
    zeros = node.attr("mode", "constant") == "constant" and node.param("value", 2, [0]) == [0]
    return not axes or (few_axes and zeros)


def _after_other_fixes(node: Node, target: Target) -> Fix | str:
    """Folding its pads, or moving a Transpose past it, may leave a Pad that the target takes."""
    fix = lowering_fix(node, target)
    return fix if isinstance(fix, str) else replace(fix, last_resort=True)


def _old_resize_refused(node: Node) -> bool:
    if node.graph.index.opset < 11:
        return False
    by_sizes = resize_parameter(node)[0] == "sizes"
    if node.attr("mode", "nearest") == "nearest":
        allowed = ["asymmetric", *["align_corners"] * by_sizes]
        return node.attr("nearest_mode") != "floor" or _transform(node) not in allowed
    allowed = ["half_pixel", "pytorch_half_pixel", "align_corners" if by_sizes else "asymmetric"]
    return _transform(node) not in allowed


def _transform_refused(node: Node) -> bool:
    if _transform(node) == "tf_half_pixel_for_nn":
        return bool(node.attr("nearest_mode", "round_prefer_floor") != "round_prefer_floor")
    return _transform(node) in ("tf_crop_and_resize", "half_pixel_symmetric")


def _interpolates_outer_axes(node: Node) -> bool:
    rank, inner = node.input().rank, {"linear": 3, "cubic": 2}.get(node.attr("mode"))
    if not rank or not inner or resize_parameter(node)[0] != "scales":
        return False
    return any(axis < rank - inner for axis in resized_axes(node, rank) or ())


def _has_computed_scales(node: Node) -> bool:
    name, slot = resize_parameter(node)
    scales = node.optional_input(slot)
    return name == "scales" and scales is not None and constant_sources(scales) is None


def _uneven_deform_pads(node: Node) -> bool:
    pads = node.attr("pads", [])
    return bool(pads[: len(pads) // 2] != pads[len(pads) // 2 :])


def _misstates_kernel(node: Node) -> bool:
    stated = node.attr("kernel_shape")
    return bool(stated) and not fits(node.input(1).shape, [None, None, *stated])


RULES = [
    Restriction(
        "convolution-rank",
        "Conv ConvTranspose",
        _ALL,
        "refuses {op} over more than three axes",
        lambda node: (node.input(1).rank or 0) > 5,
        "float[1,1,2,2,2,2] x <float[1,1,2,2,2,2] w> : y = ConvTranspose(x, w)",
        "Export it as a sum of 3-D convolutions.",
        (",2,2]", ",2]"),
    ),
    Restriction(
        "kernel-shape-mismatch",
        "Conv ConvTranspose",
        _ALL,
        "refuses {op} whose kernel_shape is not that of its weights",
        _misstates_kernel,
        f"{_IMAGE} <float[3,2,3,3] w> : y = Conv<kernel_shape=[2,2]>(x, w)",
        "Check that the weights belong to this node.",
        ("=[2,2]", "=[3,3]"),
    ),
    Restriction(
        "dilated-pool",
        "AveragePool MaxPool LpPool",
        _ALL,
        "refuses {op} with a dilation",
        lambda node: max(node.attr("dilations", [1])) > 1,
        f"{_IMAGE} : y = MaxPool<kernel_shape=[2,2], dilations=[2,2]>(x)",
        fine=("=[2,2]>", "=[1,1]>"),
    ),
    Restriction(
        "pool-rank",
        "AveragePool MaxPool",
        _ALL,
        "refuses {op} over more than three axes",
        lambda node: len(node.attr("kernel_shape", [])) > 3,
        "float[1,1,2,2,2,2] x : y = AveragePool<kernel_shape=[2,2,2,2]>(x)",
        fine=(",2,2]", ",2]"),
    ),
    Restriction(
        "lopsided-average-pool",
        "AveragePool",
        Versions(before="8.5"),
        "refuses {op} unless each end pad is the begin pad or one more",
        _has_uneven_pads,
        f"{_IMAGE} : y = AveragePool<kernel_shape=[3,3], pads=[2,1,0,1]>(x)",
    ),
    Restriction(
        "empty-pool-window",
        "AveragePool",
        Versions(inferred="classic"),
        "refuses {op} whose last window lies wholly in the padding, as ceil_mode can make it",
        refuses_extra_window,
        "float[1,2,5,5] x : "
        "y = AveragePool<kernel_shape=[2,2], strides=[2,2], pads=[1,1,1,1], ceil_mode=1>(x)",
        without_extra_window,
        ("5,5", "6,6"),
    ),
    Restriction(
        "lp-pool-rank",
        "LpPool",
        Versions("8.0"),
        "refuses {op} over one axis",
        lambda node: len(node.attr("kernel_shape", [])) == 1,
        "float[1,2,6] x : y = LpPool<kernel_shape=[2]>(x)",
        at_higher_rank,
        ("LpPool", "MaxPool"),
    ),
    Restriction(
        "max-pool-indices",
        "MaxPool",
        _ALL,
        "has no Indices output for {op}",
        lambda node: any(map(is_used, node.outputs[1:])),
        f"{_IMAGE} : y, y2 = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)",
        fine=("y, y2", "y"),
    ),
    Restriction(
        "lp-pool-order",
        "LpPool",
        Versions("8.0"),
        "refuses {op} unless p is 1 or 2",
        lambda node: node.attr("p", 2) not in (1, 2),
        f"{_IMAGE} : y = LpPool<kernel_shape=[2,2], p=3>(x)",
        fine=("p=3", "p=2"),
    ),
    Restriction(
        "pad-outer-axes",
        "Pad",
        Versions(before="8.0"),
        "pads only with zeros, on the last two axes",
        lambda node: not _is_plain_pad(node, True),
        f"{_IMAGE} <int64[8] pads = {{0,1,1,0,0,1,1,0}}> : y = Pad(x, pads)",
        _after_other_fixes,
    ),
    Restriction(
        "pad-mode",
        "Pad",
        Versions("8.0", before="8.2"),
        "pads only with zeros, on at most two axes",
        lambda node: not _is_plain_pad(node, False),
        f'{_PADDED} : y = Pad<mode="reflect">(x, pads)',
        _after_other_fixes,
    ),
    Restriction(
        "pad-wrap",
        "Pad",
        Versions("8.2", before="9.0"),
        "refuses {op} in wrap mode",
        lambda node: node.attr("mode") == "wrap",
        f'{_PADDED} : y = Pad<mode="wrap">(x, pads)',
        opset=19,
    ),
    Restriction(
        "pad-axes",
        "Pad",
        Versions("8.2", before="9.0"),
        "does not take the axes input of {op}",
        lambda node: node.optional_input(3),
        f"{_IMAGE} <int64[2] pads = {{1,2}}, int64[1] axes = {{-1}}> : y = Pad(x, pads, , axes)",
        opset=18,
    ),
    Restriction(
        "resize-on-7",
        "Resize",
        Versions(before="8.0"),
        "refuses this combination of {op}'s mode, rounding and coordinate transform",
        _old_resize_refused,
        f"{_DOUBLED} : y = Resize(x, , k)",
    ),
    Restriction(
        "resize-cubic",
        "Resize",
        Versions(before="8.5"),
        "refuses cubic {op}",
        lambda node: node.attr("mode") == "cubic",
        f'{_DOUBLED} : y = Resize<mode="cubic", exclude_outside=1>(x, , k)',
    ),
    Restriction(
        "resize-transform",
        "Resize",
        Versions("8.0"),
        "refuses {op} with tf_crop_and_resize, half_pixel_symmetric, or tf_half_pixel_for_nn and a rounding mode",
        _transform_refused,
        f'{_DOUBLED} : y = Resize<coordinate_transformation_mode="half_pixel_symmetric">(x, , k)',
        fine=("_symmetric", ""),
        opset=19,
    ),
    Restriction(
        "resize-tensorflow-sizes",
        "Resize",
        Versions("8.5"),
        "passes over the sizes of {op} with tf_half_pixel_for_nn",
        lambda node: (
            _transform(node) == "tf_half_pixel_for_nn"
            and not _transform_refused(node)
            and resize_parameter(node)[0] == "sizes"
        ),
        f"{_IMAGE} <float[0] none = {{}}, int64[4] n = {{1,2,9,12}}> : "
        'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn">(x, none, none, n)',
        fine=("tf_half_pixel_for_nn", "asymmetric"),
        opset=11,
    ),
    Restriction(
        "resize-outer-axes",
        "Resize Upsample",
        Versions(),
        "interpolates only the last three axes, or two if cubic",
        _interpolates_outer_axes,
        'float[2,2,3,4] x <float[4] k = {2,1,1,1}> : y = Resize<mode="linear">(x, , k)',
        fine=("2,1,1,1", "1,1,1,2"),
    ),
    Restriction(
        "resize-antialias",
        "Resize",
        Versions("10.0"),
        "refuses {op} with antialiasing",
        lambda node: node.attr("antialias"),
        f'{_HALVED} : y = Resize<mode="linear", antialias=1>(x, , k)',
        fine=("alias=1", "alias=0"),
        opset=18,
    ),
    Restriction(
        "resize-aspect-policy",
        "Resize",
        Versions("10.0"),
        "refuses {op} that keeps the aspect ratio",
        lambda node: node.attr("keep_aspect_ratio_policy", "stretch") != "stretch",
        f"{_IMAGE} <int64[2] n = {{9,9}}> : "
        'y = Resize<axes=[2,3], keep_aspect_ratio_policy="not_larger">(x, , , n)',
        fine=("not_larger", "stretch"),
        opset=18,
    ),
    Restriction(
        "resize-computed-scales",
        "Resize Upsample",
        Versions(before="8.4"),
        "refuses {op} with scales that are not constant",
        _has_computed_scales,
        "float[1,2,H,W] x <float[4] k = {1,1,2,2}> : s = Shape(x) f = Cast<to=1>(s) "
        "one = Div(f, f) m = Mul(one, k) y = Resize(x, , m)",
    ),
    Restriction(
        "resize-computed-partial-scales",
        "Resize",
        Versions("10.0"),
        "refuses {op} with computed scales for only some axes",
        lambda node: (
            0 < len(node.attr("axes", [])) < (node.input().rank or 0)
            and resize_parameter(node)[0] == "scales"
            and not node.input(2).is_literal
        ),
        f"{_IMAGE} <float[2] k = {{2,2}}> : m = Abs(k) y = Resize<axes=[2,3]>(x, , m)",
        fine=(", m)", ", k)"),
        opset=18,
    ),
    Restriction(
        "volume-grid-sample",
        "GridSample",
        Versions("8.5", before="11.2", rtx=True, rtx_before="1.6"),
        "samples only 4-D tensors in {op}",
        lambda node: node.input().rank not in (None, 4),
        "float[1,2,3,4,5] x, float[1,2,2,2,3] grid : y = GridSample(x, grid)",
        opset=20,
        source=HEADERS,
    ),
    Restriction(
        "deform-conv-form",
        "DeformConv",
        Versions("10.1", confirmed="11.1", rtx=False),
        "refuses {op} with uneven pads, or over more than two axes",
        lambda node: _uneven_deform_pads(node) or (node.input(1).rank or 4) != 4,
        "float[1,2,4,4] x, float[1,8,4,4] at <float[3,2,2,2] w> : "
        "y = DeformConv<pads=[1,1,0,0]>(x, w, at)",
        fine=("[1,1,0,0]", "[1,1,1,1]"),
        opset=19,
    ),
]
