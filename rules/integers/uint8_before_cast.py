from functools import partial

import numpy as np

from onnxdoc.kit import Context, Example, Findings, Fix, Index, Rule, listing

from .._shared.narrow_integers import cast_first, obstacle, refused_nodes, regions


class Uint8BeforeCast(Rule):
    """A UINT8 tensor is used before it is cast to a float.

    TensorRT takes UINT8 only as an input that is cast at once, or as an output. A Transpose or
    a Slice of the raw image is refused, and so is a Cast to UINT8 inside the graph. The fix casts
    first and does the same work in float32, keeping UINT8's wrap-around.
    """

    id = "uint8-before-cast"
    source = (
        "onnx-tensorrt, ModelImporter.cpp and the Cast importer, 8.5 on; real TensorRT-RTX builds"
    )

    def check_model(self, model: Index, context: Context) -> Findings:
        target = context.target
        for region in regions(model, np.uint8):
            if region.boundary and not target.has_uint8_io:
                continue  # uint8-interface has the whole region
            if nodes := refused_nodes(region, target):
                yield self.error(
                    [*nodes, region.values[0]],
                    f"UINT8 is used in {listing(dict.fromkeys(node.op for node in nodes))}, but "
                    f"{target.title} only casts it to or from a float at the model's boundary.",
                    "Cast to float first.",
                    obstacle(region, target)
                    or Fix.exact("cast first, and work in float32", partial(cast_first, region)),
                )

    flagged = (
        Example("""
            camera (uint8[N,8,6,3] x) => (float[N,4,6,4] y) <float[4,3,3,3] w> {
                nchw = Transpose<perm=[0,3,1,2]>(x)
                image = Cast<to=1>(nchw)
                y = Conv(image, w)
            }"""),
        Example("""
            wraps_around (uint8[N,4] x) => (uint8[N,8] y, float16[N,4] z) <uint8 shift = {200}> {
                moved = Add(x, shift)
                y = Concat<axis=1>(x, moved)
                z = Cast<to=10>(moved)
            }"""),
        Example("""
            inner_cast (int64[2,4] x) => (float[2,4] y) {
                byte = Cast<to=2>(x)
                y = Cast<to=1>(byte)
            }"""),
        Example("labels (uint8[2,4] x) => (int32[2,4] y) { y = Cast<to=6>(x) }", target="trt-8.6"),
    )
    near_misses = (
        Example("""
            cast_first (uint8[N,8,6,3] x) => (float[N,3,8,6] y, int64[4] shape) {
                shape = Shape(x)
                image = Cast<to=1>(x)
                y = Transpose<perm=[0,3,1,2]>(image)
            }"""),
        Example("""
            constant_table (int64[2] at) => (float[2] y) <uint8[3] table> {
                found = Gather(table, at)
                y = Cast<to=1>(found)
            }"""),
    )
