from functools import partial

from onnxdoc.kit import Context, Example, Findings, Fix, Node, Rule, Severity, Versions

from ._geometry import Geometry
from ._rewrite import make_plain


class UnevenPadding(Rule):
    """A ConvTranspose whose begin and end pads differ once `output_padding` is subtracted.

    The parser takes `output_padding` out of the end pads, so PyTorch's usual pads of 1 with
    `output_padding` 1 become 1 and 0. Old versions have few kernels for that in 2-D, and up to
    8.2 refuse it in 3-D. When such a layer fails with "could not find any implementation", the usual
    cause is trtexec's old default workspace of 16 MiB, so the suggested command raises it.
    """

    id = "convtranspose-uneven-padding"
    versions = Versions(before="8.5")
    source = "onnx-tensorrt, builtin_op_importers.cpp (ConvTranspose), 7.2 to 8.4"
    ops = ("ConvTranspose",)

    def check(self, node: Node, context: Context) -> Findings:
        geometry = Geometry.of(node)
        if geometry is None or geometry.crops is None:
            return
        begin, end = geometry.crops
        if begin == end:
            return
        # With auto_pad the parser's 3-D check sees no pads at all.
        explicit_3d = len(begin) == 3 and geometry.auto_pad == "NOTSET"
        refused = explicit_3d and (
            (context.target in Versions(before="8.4") and begin != [max(pad, 0) for pad in end])
            or (context.target in Versions(before="8.2") and end[0] < 0)
        )
        outcome = "refuses that in 3-D" if refused else "has few kernels for that"
        yield self.finding(
            Severity.ERROR if refused else Severity.WARNING,
            node,
            f"ConvTranspose pads are uneven after output_padding ({begin} against {end}), "
            f"and {context.target.title} {outcome}.",
            "Use even pads, and crop or pad afterwards.",
            Fix.exact("use even pads, then crop or pad", partial(make_plain, geometry)),
            begin=begin,
            end=end,
        )

    flagged = (
        Example(
            """
            upsample (float[N,4,H,W] x) => (float[N,2,?,?] y) <float[4,2,3,3] w, float[2] b> {
                y = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, w, b)
            }""",
            target="trt-8.0",
            opset=11,
        ),
        Example(
            """
            volume (float[1,4,3,4,5] x) => (float[1,4,8,10,11] y) <float[4,2,3,3,3] w, float[4] b> {
                y = ConvTranspose<strides=[2,2,2], output_padding=[1,1,0], group=2>(x, w, b)
            }""",
            target="trt-7.2",
            opset=9,
        ),
    )
    near_misses = (
        Example(
            """
            even (float[1,4,5,6] x) => (float[1,2,10,12] y) <float[4,2,4,4] w> {
                y = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, w)
            }""",
            target="trt-8.0",
            opset=11,
        ),
        Example("""
            current_version (float[1,4,5,6] x) => (float[1,2,10,12] y) <float[4,2,3,3] w> {
                y = ConvTranspose<strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]>(x, w)
            }"""),
    )
