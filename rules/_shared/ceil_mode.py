"""Pools that round up. Runtimes drop a last window that starts past the input, and TensorRT does not."""

from typing import NamedTuple

from onnxdoc.kit import Dim, Index, Node, Patch, fits, lower, protos, rewriting


class _Axis(NamedTuple):
    size: Dim
    kernel: int
    stride: int
    begin: int
    end: int

    @property
    def last_start(self) -> int:
        """Of the last window when rounding up, counted from the start of the input."""
        assert isinstance(self.size, int)
        room = self.size + self.begin + self.end - self.kernel
        return -(-room // self.stride) * self.stride - self.begin

    @property
    def has_extra_window(self) -> bool:
        if isinstance(self.size, int):
            return self.last_start >= self.size
        return self.end + self.stride > self.kernel  # at some size it has

    @property
    def end_when_rounding_down(self) -> int:
        assert isinstance(self.size, int)
        start = self.last_start - self.stride * self.has_extra_window
        return max(start + self.kernel - self.size, 0)


def _axes(node: Node) -> list[_Axis]:
    kernel = node.attr("kernel_shape", [])
    count, is_plain = len(kernel), max(node.attr("dilations", [1])) == 1
    if not node.attr("ceil_mode") or "SAME" in node.attr("auto_pad", "") or not is_plain:
        return []
    sizes = (node.input().shape or (None,) * (count + 2))[2:]
    strides, pads = node.attr("strides") or [1] * count, node.attr("pads") or [0] * 2 * count
    return list(map(_Axis, sizes, kernel, strides, pads, pads[count:]))


def has_extra_window(node: Node) -> bool:
    return any(axis.has_extra_window for axis in _axes(node))


def rounds_up(node: Node) -> bool:
    """Whether ceil_mode adds a window that reaches past the end, at some size."""
    return any(
        (a.size + a.begin + a.end - a.kernel) % a.stride and not a.has_extra_window
        if isinstance(a.size, int)
        else a.stride > 1
        for a in _axes(node)
    )


def refuses_extra_window(node: Node) -> bool:
    """A mean over no element is refused, if the size is known when the model is parsed."""
    is_exclusive = node.op == "AveragePool" and not node.attr("count_include_pad")
    return is_exclusive and any(isinstance(a.size, int) and a.has_extra_window for a in _axes(node))


def _rounded_down(node: Node, patch: Patch) -> None:
    axes = _axes(node)
    if node.attr("count_include_pad") or not all(isinstance(axis.size, int) for axis in axes):
        lower(node, patch)
    else:
        pads = [*(axis.begin for axis in axes), *(axis.end_when_rounding_down for axis in axes)]
        patch.update(node, ceil_mode=None, auto_pad=None, pads=pads)
    # Shapes that were recorded with ONNX's inference count the window too.
    for value in Index.of(node).values():
        if value.producer and value.shape and not fits(value.declared_shape, value.shape):
            patch.redeclare(value, shape=protos.fixed_sizes(value.shape))


without_extra_window = rewriting("pool without rounding up", _rounded_down)
