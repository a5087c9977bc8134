"""What a ConvTranspose's attributes mean, by ONNX's rules."""

from typing import NamedTuple

from onnxdoc.kit import Node, static

Sizes = list[int]


class Geometry(NamedTuple):
    node: Node
    kernel: Sizes

    @staticmethod
    def of(node: Node) -> "Geometry | None":
        """None if the kernel's size is not known."""
        kernel = static((node.input(1).shape or ())[2:]) or node.attr("kernel_shape")
        return Geometry(node, list(kernel)) if kernel else None

    def _per_axis(self, name: str, default: int) -> Sizes:
        return list(self.node.attr(name) or [default] * len(self.kernel))

    @property
    def strides(self) -> Sizes:
        return self._per_axis("strides", 1)

    @property
    def dilations(self) -> Sizes:
        return self._per_axis("dilations", 1)

    @property
    def output_padding(self) -> Sizes:
        return self._per_axis("output_padding", 0)

    @property
    def auto_pad(self) -> str:
        return str(self.node.attr("auto_pad") or "NOTSET")

    @property
    def output_shape(self) -> Sizes:
        return list(self.node.attr("output_shape", [])[-len(self.kernel) :])

    @property
    def overhang(self) -> Sizes:
        """The uncropped size, `output_padding` included, less input size times stride."""
        axes = zip(self.kernel, self.dilations, self.strides, self.output_padding, strict=True)
        return [(size - 1) * gap + 1 - stride + extra for size, gap, stride, extra in axes]

    @property
    def excess(self) -> Sizes | None:
        """By how much the uncropped output exceeds `output_shape`; None for dynamic sizes."""
        sizes = static((self.node.input().shape or ())[2:])
        if not sizes:
            return None
        axes = zip(sizes, self.strides, self.overhang, self.output_shape, strict=True)
        return [size * stride + overhang - wanted for size, stride, overhang, wanted in axes]

    @property
    def crops(self) -> tuple[Sizes, Sizes] | None:
        """What is cut from each end of the plain result; a negative end adds cells.

        None if that depends on the input's size.
        """
        rank = len(self.kernel)
        if self.output_shape:
            totals = self.excess
        elif self.auto_pad.startswith("SAME"):
            totals = [max(overhang, 0) for overhang in self.overhang]
        else:
            pads = self.node.attr("pads") or [0] * 2 * rank
            return pads[:rank], self._less_output_padding(pads[rank:])
        if totals is None:
            return None
        begin = [(max(total, 0) + (self.auto_pad != "SAME_UPPER")) // 2 for total in totals]
        end = [total - first for total, first in zip(totals, begin, strict=True)]
        return begin, self._less_output_padding(end)

    def _less_output_padding(self, end: Sizes) -> Sizes:
        return [pad - extra for pad, extra in zip(end, self.output_padding, strict=True)]
