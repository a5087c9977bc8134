from onnxdoc.kit import Context, Example, Findings, Fix, Index, Node, Rule, Value

from .._shared.layout import Perm, inverse, perm_of


class RedundantTransposes(Rule):
    """Transposes that cancel once they are pushed through the nodes between them.

    Converters from TensorFlow wrap each convolution in a pair of transposes, and TensorRT
    runs those that it cannot fuse as copies of the whole tensor. The fix moves elementwise
    operators, Pad, Concat, Split, Slice, Tile, reductions, Resize, Q/DQ and Softmax into the
    layout that needs the fewest transposes. Softmax stays before opset 13, where it
    normalizes over every axis from `axis` on.
    """

    id = "redundant-transposes"
    source = "github.com/NVIDIA-AI-IOT/yolo_deepstream/issues/18"
    serves = ("input_layout", "output_layout")

    def check_model(self, model: Index, context: Context) -> Findings:
        explored: set[tuple[Value, object, Perm]] = set()
        taken: set[Node] = set()
        for node in model.nodes_of("Transpose"):
            perm = perm_of(node)
            if perm is None or node.output.is_constant:
                continue
            from ._regions import Region

            for seed, flip in ((node.input(), perm), (node.output, inverse(perm))):
                if node in taken or (seed, node.graph, flip) in explored:
                    continue
                region = Region(seed, node.graph, flip, context.target)
                explored.update((value, node.graph, flip) for value in region.values)
                nodes = [*region.transposes, *region.flipped]
                if region.saving and taken.isdisjoint(nodes):
                    taken.update(nodes)
                    yield self.warning(
                        nodes,
                        "Transposes cancel if the nodes next to them run in the other layout.",
                        "Each one that TensorRT cannot fuse copies the whole tensor.",
                        Fix.exact("cancel the transposes", region.rewrite),
                        removable=int(region.saving),
                    )

    flagged = (
        Example("""
            between_convs (float[N,3,8,6] x) => (float[N,4,6,4] y)
                <float[4,3,3,3] w1, float[4,4,3,3] w2, float[4] bias,
                 int64[8] pads = {0,1,1,0,0,1,1,0}> {
                a = Conv(x, w1)
                nhwc = Transpose<perm=[0,2,3,1]>(a)
                b = Add(nhwc, bias)
                c = Relu(b)
                d = Pad(c, pads)
                nchw = Transpose<perm=[0,3,1,2]>(d)
                y = Conv(nchw, w2)
            }"""),
        Example("""
            shared_consumer (float[2,3,4,5] x) => (float[2,3,4,5] y, float[2,4,5,3] z) {
                nhwc = Transpose<perm=[0,2,3,1]>(x)
                z = Relu(nhwc)
                y = Transpose<perm=[0,3,1,2]>(z)
            }"""),
        Example(
            """
            into_a_mean (float[N,3,H,W] x) => (float[N,3] y) {
                nhwc = Transpose<perm=[0,2,3,1]>(x)
                y = ReduceMean<axes=[1,2], keepdims=0>(nhwc)
            }""",
            opset=9,
        ),
        Example("""
            quantized (float16[2,3,4,5] x) => (float[2,3,8,10] y)
                <float[3] scale = {0.1,0.2,0.05}, int8[3] zero = {0,0,0},
                 float[4] scales = {1,2,2,1}> {
                nhwc = Transpose<perm=[0,2,3,1]>(x)
                wide = Cast<to=1>(nhwc)
                q = QuantizeLinear<axis=3>(wide, scale, zero)
                dq = DequantizeLinear<axis=3>(q, scale, zero)
                large = Resize(dq, , scales)
                y = Transpose<perm=[0,3,1,2]>(large)
            }"""),
    )
    near_misses = (
        Example(
            """
            old_softmax (float[2,3,4,5] x) => (float[2,3,4,5] y) {
                nhwc = Transpose<perm=[0,2,3,1]>(x)
                soft = Softmax<axis=3>(nhwc)
                y = Transpose<perm=[0,3,1,2]>(soft)
            }""",
            opset=11,
        ),
        Example("""
            nothing_to_gain (float[2,3,4,5] x, float[2,4,5,3] other) => (float[2,4,5,3] y) {
                nhwc = Transpose<perm=[0,2,3,1]>(x)
                y = Add(nhwc, other)
            }"""),
    )
