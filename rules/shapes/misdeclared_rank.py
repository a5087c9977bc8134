from functools import partial

from onnxdoc.kit import Context, Example, Findings, Fix, Index, Patch, Rule, Value, protos


class MisdeclaredRank(Rule):
    """The file records another rank for an output than the graph gives it.

    TensorRT goes by the graph, so code that sizes its buffers from the file goes wrong, and ONNX's
    checker refuses the model. The fix corrects the record.
    """

    id = "misdeclared-rank"
    source = "real TensorRT-RTX builds"

    def check_model(self, model: Index, context: Context) -> Findings:
        for value in model.outputs:
            recorded, actual = value.declared_shape, value.shape
            # Exporters write an empty shape for one that they do not know.
            if recorded and actual is not None and len(recorded) != len(actual):
                yield self.warning(
                    value,
                    f"'{value.name}' is recorded with rank {len(recorded)}, and has rank {len(actual)}.",
                    "Go by the engine's own shapes.",
                    Fix.exact("correct the recorded shape", partial(_correct, value)),
                )

    flagged = (Example("rows (float[2,3] x) => (float[1,2,3] y) { y = Relu(x) }"),)
    near_misses = (Example("rows (float[2,3] x) => (float[N,3] y) { y = Relu(x) }"),)


def _correct(value: Value, patch: Patch) -> None:
    patch.redeclare(value, shape=protos.fixed_sizes(value.shape))
