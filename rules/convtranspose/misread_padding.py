from functools import partial

from onnxdoc.kit import Context, Example, Findings, Fix, Node, Rule, Target, Versions

from ._geometry import Geometry
from ._rewrite import make_plain


class MisreadPadding(Rule):
    """A ConvTranspose whose pads TensorRT works out differently from ONNX.

    With `auto_pad`, the parser ignores `output_padding` and `output_shape`. With `output_shape`
    alone, it cuts an odd excess from the end where ONNX cuts it from the start, which shifts
    the image by one cell, and it fails on dynamic sizes and in 1-D. A bias that is not a constant
    misses the cells that `output_padding` adds. Most of these build and give wrong results.
    """

    id = "convtranspose-misread-padding"
    source = (
        "onnx-tensorrt, the ConvTranspose importer and generatePadding, 7.2 to 11.0; "
        "the layers that TensorRT-RTX 1.7 parses"
    )
    ops = ("ConvTranspose",)

    def check(self, node: Node, context: Context) -> Findings:
        geometry = Geometry.of(node)
        if geometry and (fault := _fault(geometry, context.target)):
            yield self.error(
                node,
                f"{context.target.title} {fault}.",
                "Write the pads out.",
                Fix.exact("write even pads out, then crop or pad", partial(make_plain, geometry)),
                auto_pad=geometry.auto_pad,
                output_padding=geometry.output_padding,
                output_shape=geometry.output_shape,
            )

    flagged = (
        Example(
            """
            ignored (float[1,4,5,6] x) => (float[1,2,12,14] y) <float[4,2,3,3] w, float[2] b> {
                y = ConvTranspose<strides=[2,2], auto_pad="VALID", output_padding=[1,1]>(x, w, b)
            }"""
        ),
        Example(
            """
            shifted (float[1,4,5,6] x) => (float[1,2,10,12] y) <float[4,2,3,3] w> {
                y = ConvTranspose<strides=[2,2], output_shape=[10,12]>(x, w)
            }""",
            misread=True,
        ),
        Example(
            """
            dynamic (float[1,4,H,W] x) => (float[1,2,10,12] y) <float[4,2,3,3] w, float[2] b> {
                y = ConvTranspose<strides=[2,2], output_shape=[10,12]>(x, w, b)
            }""",
            options={"shapes": "x:1x4x5x6"},
        ),
        Example("""
            audio (float[1,4,5] x) => (float[1,2,11] y) <float[4,2,3] w> {
                y = ConvTranspose<strides=[2], output_shape=[11]>(x, w)
            }"""),
    )
    near_misses = (
        Example("""
            same (float[1,4,H,W] x) => (float[1,2,?,?] y) <float[4,2,3,3] w> {
                y = ConvTranspose<strides=[2,2], auto_pad="SAME_UPPER">(x, w)
            }"""),
        Example("""
            even_excess (float[1,4,5,6] x) => (float[1,2,9,11] y) <float[4,2,3,3] w> {
                y = ConvTranspose<strides=[2,2], output_shape=[9,11]>(x, w)
            }"""),
    )


def _fault(geometry: Geometry, target: Target) -> str | None:
    crops, bias = geometry.crops, geometry.node.optional_input(2)
    if geometry.auto_pad != "NOTSET":
        if any(geometry.output_padding):
            return "ignores a ConvTranspose's output_padding when auto_pad is set"
        if geometry.output_shape and crops != _automatic_crops(geometry):
            return "ignores a ConvTranspose's output_shape when auto_pad is set"
        return None
    if crops is None:
        return "cannot derive a ConvTranspose's pads from output_shape when the sizes are dynamic"
    if geometry.output_shape:
        if len(geometry.kernel) == 1:
            return "misreads the output_shape of a 1-D ConvTranspose, which it runs as a 2-D one"
        for excess, extra in zip(geometry.excess or (), geometry.output_padding, strict=True):
            if excess < -1 or (excess < 0 and extra):
                return "cannot grow a ConvTranspose's result as far as output_shape asks"
            if excess > 0 and excess % 2:
                return "crops a ConvTranspose to output_shape at the wrong end, shifting the result"
    if min(crops[1]) < 0 and bias and not bias.is_literal and target in Versions("8.5"):
        return "leaves a computed bias out of the cells that output_padding adds to a ConvTranspose"
    return None


def _automatic_crops(geometry: Geometry) -> tuple[list[int], list[int]]:
    totals = [max(overhang, 0) * (geometry.auto_pad != "VALID") for overhang in geometry.overhang]
    small, large = [total // 2 for total in totals], [(total + 1) // 2 for total in totals]
    return (small, large) if geometry.auto_pad == "SAME_UPPER" else (large, small)
