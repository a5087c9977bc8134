from functools import partial

import numpy as np

from onnxdoc.kit import Context, Example, Findings, Fix, Index, Rule, listing

from .._shared.narrow_integers import (
    OLD_RTX,
    cast_first,
    obstacle,
    refused_nodes,
    regions,
    widen_interface,
)


class NarrowArithmetic(Rule):
    """The graph computes in INT8, INT16 or UINT16.

    To TensorRT, INT8 means quantized values: a constant may only feed DequantizeLinear, and only
    TensorRT-RTX from 1.5 computes on other INT8 tensors. It has no 16-bit integers at all. The
    fix does the same work in float32, keeping the wrap-around.
    """

    id = "narrow-integer-arithmetic"
    source = "the type mappings of onnx-tensorrt; real builds with TensorRT-RTX 1.4 to 1.7"

    def check_model(self, model: Index, context: Context) -> Findings:
        target = context.target
        for region in regions(model, np.int8, np.int16, np.uint16):
            if region.boundary and region.dtype != np.int8:
                continue  # unsupported-type has the whole region
            fix = Fix.exact("work in float32", partial(cast_first, region))
            if region.boundary and target in OLD_RTX:  # it cannot even cast INT8
                widen = partial(widen_interface, region, wide=np.int32)
                fix = Fix.interface("work in float32, and bind INT32 in place of INT8", widen)
            if nodes := refused_nodes(region, target):
                ops, name = listing(dict.fromkeys(n.op for n in nodes)), region.dtype.name.upper()
                message = f"{target.title} cannot compute {ops} in {name}."
                advice, repair = "Cast to a wider type first.", obstacle(region, target) or fix
                yield self.error([*nodes, region.values[0]], message, advice, repair)

    flagged = (
        Example("offset (int8[N,4] x) => (y) <int8[4] k = {127,-128,5,100}> { y = Add(x, k) }"),
        Example("""
            audio (int32[N,4] x) => (y) <int16 gain = {30001}> {
                samples = Cast<to=5>(x)
                louder = Mul(samples, gain)
                y = Cast<to=1>(louder)
            }"""),
        Example("""
            table (int64[2] at) => (y) <int8[3] signs = {1,-1,0}> {
                found = Gather(signs, at)
                y = Cast<to=1>(found)
            }"""),
        Example(
            "live (int8[4] a, int8[4] b) => (y) { y = Max(a, b) }",
            target="rtx-1.4",
            options={"allow_interface_change": True},
        ),
    )
    near_misses = (
        Example(
            """
            pytorch_pair (float[4] x) => (y) <float s = {0.1}, int8 z = {0}> {
                q = QuantizeLinear(x, s, z)
                same = Cast<to=3>(q)
                y = DequantizeLinear(same, s, z)
            }""",
            target="trt-10.3",
        ),
        Example("""
            quantized_weights (float[2,3] x) => (y) <int8[3,4] q, float s = {0.1}, int8 z = {0}> {
                w = DequantizeLinear(q, s, z)
                y = MatMul(x, w)
            }"""),
        Example("live (int8[4] a, int8[4] b) => (y) { y = Max(a, b) }"),
    )
