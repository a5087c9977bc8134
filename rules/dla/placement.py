"""The rules that look at the division as a whole."""

from onnxdoc.kit import Context, Example, Findings, Index, Rule, Severity, count, fp16

from ._examples import SOURCE, on_orin

_CHAIN = "chain (float[1,4,8,8] x0) => (x{0}) {{ {1} }}"


def _broken(times: int) -> Example:
    steps = (f"e{at} = Erf(x{at}) x{at + 1} = Relu(e{at})" for at in range(times))
    return on_orin(_CHAIN.format(times, "\n".join(steps)))


class DlaPlacement(Rule):
    """What `--dla` predicts: the nodes that fall back to the GPU, and the subgraphs on DLA.

    Each subgraph is handed over to DLA and back, so a model gains most when it is one subgraph,
    with what is left for the GPU at its ends. The prediction follows NVIDIA's restrictions and
    published build logs. `trtexec --verbose` on the board prints the real placement.
    """

    id = "dla-placement"
    source = SOURCE
    serves = ("dla",)

    def check_model(self, model: Index, context: Context) -> Findings:
        if "dla" not in context.requests:
            return
        from ._summary import partition_of, summary

        partition = partition_of(model, context)
        values, total = summary(partition), len(partition.nodes)
        is_unverified = context.precision == "fp32" and not fp16.is_half_model(model)
        off = [*partition.on_gpu, *partition.sent_back]
        yield self.finding(
            Severity.NOTE if partition.kept else Severity.WARNING,
            off,
            f"Predicted for {partition.dla.board.title()}: DLA runs {total - len(off)} of "
            f"{count(total, 'node')}, in {count(len(partition.kept), 'subgraph')}, "
            f"and the GPU runs {len(off)}.",
            "This is a prediction, and no DLA ran the model. "
            "On the board, trtexec --verbose prints the real placement."
            + " DLA computes in FP16, which 'onnxdoc fix --precision fp16' verifies."
            * is_unverified,
            "it only reports",
            dla=values,
        )

    flagged = (_broken(2),)
    near_misses = (Example(_broken(2).text),)


class DlaSubgraphLimit(Rule):
    """The model breaks into more subgraphs than a DLA core holds.

    A core holds 16 on Orin, and 8 in logs from Xavier. TensorRT keeps the largest and sends the rest
    back to the GPU. With so many handovers, such a model is usually far slower than on the GPU alone.
    """

    id = "dla-subgraph-limit"
    source = SOURCE

    def check_model(self, model: Index, context: Context) -> Findings:
        if "dla" not in context.requests:
            return
        from ._summary import partition_of

        partition = partition_of(model, context)
        if nodes := partition.sent_back:
            yield self.warning(
                nodes,
                f"The model breaks into {len(partition.candidates)} subgraphs, and a DLA core holds "
                f"{len(partition.kept)}, so the GPU takes back {count(len(nodes), 'node')}.",
                "Cut the model after its convolutional part with --outputs, or leave it on the GPU.",
                "where to cut is your choice",
                candidates=len(partition.candidates),
            )

    flagged = (_broken(17),)
    near_misses = (_broken(16),)


class DlaMemory(Rule):
    """A subgraph needs more memory than DLA's default pool has.

    The tensors inside a subgraph share 1 GiB, and weights share 512 MiB. This counts only the tensors
    that must exist at one time, so a model that it passes may still be too large.
    """

    id = "dla-memory"
    source = SOURCE

    def check_model(self, model: Index, context: Context) -> Findings:
        if "dla" not in context.requests:
            return
        from ._summary import partition_of, tensor_bytes, weight_bytes

        partition = partition_of(model, context)
        for subgraph in partition.kept:
            needs = {
                "inner tensors": (
                    tensor_bytes(partition, subgraph),
                    1024,
                    "the batch or the image",
                ),
                "weights": (weight_bytes(partition, subgraph), 512, "the model"),
            }
            for what, (size, limit, cause) in needs.items():
                if size > limit << 20:
                    yield self.warning(
                        subgraph.nodes[0],
                        f"The {what} of a DLA subgraph take {size >> 20:,} MiB, "
                        f"and their pool has {limit:,}.",
                        f"TensorRT may send it to the GPU, or fail. Make {cause} smaller.",
                        "the sizes are yours to choose",
                        bytes=size,
                    )

    flagged = (on_orin("wide (float[64,64,512,512] x) => (y) { r = Relu(x) y = Tanh(r) }"),)
    near_misses = (on_orin(flagged[0].text.replace("64,64", "1,64")),)


class DlaApproximateSoftmax(Rule):
    """DLA approximates a Softmax that runs over more than one vector of each batch.

    TensorRT warns that this may cause a small error. Verification runs on the CPU and cannot show it.
    """

    id = "dla-approximate-softmax"
    source = SOURCE

    def check_model(self, model: Index, context: Context) -> Findings:
        if "dla" not in context.requests or not model.nodes_of("Softmax"):
            return
        from ._summary import approximated, partition_of

        if nodes := approximated(partition_of(model, context)):
            yield self.note(
                nodes,
                "DLA approximates this Softmax.",
                "Check the accuracy on the board, or keep it on the GPU with --layerDeviceTypes.",
                "the error can be measured only on the board",
            )

    flagged = (on_orin("maps (float[1,4,8,8] x) => (y) { y = Softmax<axis=1>(x) }"),)
    near_misses = (on_orin(flagged[0].text.replace("8,8", "1,1")),)
