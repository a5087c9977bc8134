from functools import partial

import numpy as np

from onnxdoc.kit import Context, Example, Findings, Fix, Index, Rule, Versions, listing

from .._shared.narrow_integers import obstacle, regions, widen_interface


class Uint8Interface(Rule):
    """A UINT8 input or output, on a version that has no such type.

    The fix makes it float32, holding the same values from 0 to 255, so the application must
    change too.
    """

    id = "uint8-interface"
    versions = Versions(before="8.5")
    source = "onnx-tensorrt, onnx2trt_utils.cpp (convertDtype), 7.2 to 8.4"

    def check_model(self, model: Index, context: Context) -> Findings:
        for region in regions(model, np.uint8):
            if boundary := region.boundary:
                names = listing(f"'{value.name}'" for value in boundary)
                widen = partial(widen_interface, region, wide=np.float32)
                fix = obstacle(region, context.target) or Fix.interface(
                    f"make {names} float32", widen
                )
                message = (
                    f"{context.target.title} cannot bind {names} as UINT8; that came with 8.5."
                )
                yield self.error(boundary, message, "Pass the same values as float32.", fix)

    flagged = (
        Example(
            """
            camera (uint8[N,8,6,3] x) => (float[N,4,6,4] y) <float[4,3,3,3] w> {
                nchw = Transpose<perm=[0,3,1,2]>(x)
                image = Cast<to=1>(nchw)
                y = Conv(image, w)
            }""",
            target="trt-8.2",
            opset=13,
            options={"allow_interface_change": True},
        ),
        Example(
            """
            mask (float[N,5,6] x) => (uint8[N,1,6] y) {
                best = ArgMax<axis=1>(x)
                y = Cast<to=2>(best)
            }""",
            target="trt-8.4",
            options={"allow_interface_change": True},
        ),
    )
    near_misses = (
        Example("camera (uint8[2,3] x) => (float[2,3] y) { y = Cast<to=1>(x) }", target="trt-8.5"),
    )
