import math
from functools import partial

from onnxdoc.kit import Context, Example, Findings, Fix, Node, Rule, Versions

from ._geometry import Geometry
from ._rewrite import dilated_kernel, make_plain


class StridedDilation(Rule):
    """A ConvTranspose with both a stride and a dilation, which TensorRT-RTX cannot build.

    It parses, and then the build fails, even when the two are on different axes. The fix
    writes the dilation into the kernel as zeros.
    """

    id = "convtranspose-strided-dilation"
    versions = Versions.RTX
    source = "real builds with TensorRT-RTX 1.4 to 1.7"
    ops = ("ConvTranspose",)

    def check(self, node: Node, context: Context) -> Findings:
        geometry = Geometry.of(node)
        if geometry and max(geometry.strides) > 1 and max(geometry.dilations) > 1:
            growth = math.prod(dilated_kernel(geometry)) / math.prod(geometry.kernel)
            yield self.error(
                node,
                f"{context.target.title} cannot build a ConvTranspose with both strides "
                f"{geometry.strides} and dilations {geometry.dilations}.",
                "Use a larger kernel with no dilation.",
                Fix.exact(
                    "write the dilation into the kernel",
                    partial(make_plain, geometry, undilate=True),
                    cost=f"its weights and arithmetic grow {growth:.1f} times"
                    if growth > 1
                    else None,
                ),
                strides=geometry.strides,
                dilations=geometry.dilations,
            )

    flagged = (
        Example("""
            both (float[N,4,H,W] x) => (float[N,2,?,?] y) <float[4,2,3,3] w, float[2] b> {
                y = ConvTranspose<strides=[2,2], dilations=[2,2], pads=[1,1,1,1]>(x, w, b)
            }"""),
        Example("""
            computed_weights (float[1,4,5,6] x, float[4,2,3,2] w) => (float[1,2,12,9] y) {
                y = ConvTranspose<strides=[2,1], dilations=[1,3], output_padding=[1,0]>(x, w)
            }"""),
    )
    near_misses = (
        Example("""
            dilation_alone (float[1,4,5,6] x) => (float[1,2,9,10] y) <float[4,2,3,3] w> {
                y = ConvTranspose<dilations=[2,2]>(x, w)
            }"""),
    )
