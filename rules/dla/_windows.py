"""DLA's limits on convolution and pooling, for nodes that exist and for those a rewrite would add."""

from collections.abc import Sequence
from dataclasses import dataclass

from onnxdoc.kit import Node, dims_text

from ._dla import MAX_AXIS, Dla, Sizes, size_refusal

MAX_KERNEL, MAX_POOL = 32, 8
_BANKS, _BANK_BYTES = 16, 32768


@dataclass(frozen=True)
class Window:
    kernel: Sequence[int]
    strides: Sequence[int] = (1, 1)
    dilations: Sequence[int] = (1, 1)
    pads: Sequence[int] = (0, 0, 0, 0)

    @staticmethod
    def of(node: Node, dla: Dla) -> "Window":
        """For a 2-D node. The pads of a ConvTranspose are what it crops, and may be negative."""
        kernel = node.attr("kernel_shape") or dla.sizes(node.input(1))[2:]
        strides, dilations = (node.attr(name) or (1, 1) for name in ("strides", "dilations"))
        small, large = (dla.sizes(value)[2:] for value in (node.output, node.input()))
        pads, mode = node.attr("pads") or [0] * 4, node.attr("auto_pad") or "NOTSET"
        is_transposed = node.op == "ConvTranspose"
        if is_transposed:
            small, large = large, small
        axes = zip(small, large, kernel, strides, dilations, strict=True)
        totals = [(n - 1) * step + (k - 1) * gap + 1 - size for n, size, k, step, gap in axes]
        if mode.startswith("SAME") or node.attr("output_shape"):
            extras = node.attr("output_padding") or (0, 0)
            spread = (max(total + extra, 0) for total, extra in zip(totals, extras, strict=True))
            pads = [(total + (mode != "SAME_UPPER")) // 2 for total in spread]
        elif not is_transposed:
            return Window(kernel, strides, dilations, pads)
        ends = [total - begin for total, begin in zip(totals, pads, strict=False)]
        ends = ends if is_transposed else [max(end, 0) for end in ends]
        return Window(kernel, strides, dilations, [*pads[:2], *ends])


def _above(name: str, given: Sequence[int], limit: int) -> str | None:
    if max(given) <= limit:
        return None
    shown = max(given) if name == "padding" else dims_text(given)
    return f"its {name} is {shown}, and DLA's limit is {limit}"


def conv_refusal(dla: Dla, source: Sizes, filters: int, window: Window) -> str | None:
    sides = zip(window.pads, [*window.kernel] * 2, strict=True)
    is_overpadded = any(pad >= size for pad, size in sides)
    return (
        _above("kernel", window.kernel, MAX_KERNEL)
        or _above("stride", window.strides, 8)
        or _above("dilation", window.dilations, 32)
        or ("its padding is not less than its kernel" if is_overpadded else None)
        or _above("number of filters", [filters], MAX_AXIS)
        or size_refusal(source)
        or _buffer_refusal(dla, source, window)
    )


def _buffer_refusal(dla: Dla, source: Sizes, window: Window) -> str | None:
    depth, (height, width) = source[1] * dla.element_bytes, window.kernel
    rows = (height - 1) * window.dilations[0] + 1
    entries = rounded_up(rounded_up(depth, 32) * source[3], 4)
    banks = rounded_up(depth * height * width, _BANK_BYTES) + rounded_up(rows * entries, 256)
    if banks <= _BANKS:
        return None
    return (
        f"by NVIDIA's estimate it needs {banks} banks of the convolution buffer, which has {_BANKS}"
    )


def rounded_up(total: int, unit: int) -> int:
    return -(-total // unit)


def deconv_refusal(window: Window, groups: int = 1) -> str | None:
    for name, (height, width) in {"kernel": window.kernel, "stride": window.strides}.items():
        is_strip = min(height, width) == 1 and max(height, width) in (64, 96, 128)
        if not is_strip and (reason := _above(name, (height, width), MAX_KERNEL)):
            return reason
        if height == width >= 23:
            return f"DLA refuses a square {name} of 23 to 32"
    if groups > 1 or max(window.dilations) > 1:
        return "DLA takes it only with one group and no dilation"
    return "DLA takes it only without padding" if any(window.pads) else None


def pool_refusal(window: Window) -> str | None:
    return (
        _above("window", window.kernel, MAX_POOL)
        or _above("stride", window.strides, 16)
        or _above("padding", window.pads, 7)
        or ("DLA has no dilated pooling" if max(window.dilations) > 1 else None)
    )
