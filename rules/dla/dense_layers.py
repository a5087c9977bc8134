from functools import partial

from onnxdoc.kit import Context, Findings, Fix, Index, Rule

from ._examples import SOURCE, on_orin


class DlaDenseLayers(Rule):
    """Gemm or MatMul layers that the GPU must reshape for.

    DLA computes on tensors of rank 4. TensorRT runs a product with a constant matrix there as a Conv,
    with a reshape on the GPU before and after it, so each layer of a classifier or of a
    squeeze-and-excitation block becomes a subgraph of its own. Written as convolutions, they join
    the layers around them, and one reshape is left at the end.
    """

    id = "dla-dense-layers"
    source = SOURCE

    def check_model(self, model: Index, context: Context) -> Findings:
        if "dla" not in context.requests:
            return
        from ._dense import convolve, runs
        from ._dla import Dla

        for run in runs(Dla(model, context)):
            yield self.warning(
                run.nodes,
                f"{run.first.op} works on a matrix, which the GPU must reshape for DLA.",
                "Use a Conv, and flatten only the result.",
                Fix.exact("compute it as a Conv, and reshape last", partial(convolve, run)),
            )

    flagged = (
        on_orin("""
            classifier (float[2,8,3,3] x) => (y) <float[16,72] w1, float[16] b1, float[16,5] w2> {
                flat = Flatten(x)
                hidden = Gemm<transB=1>(flat, w1, b1)
                active = Relu(hidden)
                y = MatMul(active, w2)
            }"""),
    )
    near_misses = (on_orin("lone (float[2,8] x) => (y) <float[8,5] w> { y = MatMul(x, w) }"),)
