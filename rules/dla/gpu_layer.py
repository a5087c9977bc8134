from onnxdoc.kit import Context, Findings, Index, Rule, Severity

from ._examples import SOURCE, on_orin

_BETWEEN = "It splits the work on DLA. Replace it, or cut the model before it with --outputs."
_AT_AN_END = "It lies at an end of the work on DLA, so it splits no subgraph."


class DlaGpuLayer(Rule):
    """A node that DLA refuses, so that it falls back to the GPU.

    It is a warning if it lies between layers on DLA, or if an exact rewrite keeps it there. At an
    end of the model, as with box decoding, it costs no further handover and is a note.
    """

    id = "dla-gpu-layer"
    source = SOURCE

    def check_model(self, model: Index, context: Context) -> Findings:
        if "dla" not in context.requests:
            return
        from ._offers import offers
        from ._summary import partition_of

        partition = partition_of(model, context)
        for node, fix in offers(partition).items():
            reason, remedy = partition.on_gpu[node]
            if remedy:
                yield self.warning(node, f"A node falls back to the GPU: {reason}.", remedy, fix)
                continue
            advice = _BETWEEN if node in partition.between else _AT_AN_END
            advice = advice if isinstance(fix, str) else "Write it in layers that DLA has."
            severity = Severity.NOTE if advice is _AT_AN_END else Severity.WARNING
            yield self.finding(
                severity, node, f"{node.op} falls back to the GPU: {reason}.", advice, fix
            )

    flagged = (
        on_orin("pool (float[1,4,20,13] x) => (y) { y = GlobalAveragePool(x) }"),
        on_orin("""
            by_sizes (float[1,4,5,6] x) => (y) <int64[4] sizes = {1,4,10,12}> {
                y = Resize(x, , , sizes)
            }"""),
        on_orin("""
            padded (float[1,4,5,6] x) => (y) <float[4,2,4,4] w> {
                y = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, w)
            }"""),
        on_orin("between (float[1,4,8,8] x) => (y) { a = Relu(x) b = Erf(a) y = Relu(b) }"),
    )
    near_misses = (
        on_orin("pool (float[1,4,8,8] x) => (y) { y = MaxPool<kernel_shape=[8,8]>(x) }"),
    )
