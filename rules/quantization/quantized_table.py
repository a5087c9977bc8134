import numpy as np

from onnxdoc.kit import Context, Example, Findings, Node, Rule, Value, Versions, inputs, operators

from .._shared.quantization.forms import repair
from .._shared.quantization.nodes import DEQUANTIZERS

_EMBEDDING = """
    embedding (int64[N] ids) => (y) <int8[5,4] table, float s = {0.1}, int8 z = {0}> {
        %s
    }"""


class QuantizedTable(Rule):
    """An INT8 constant is gathered or reshaped before it is dequantized, as an embedding is.

    TensorRT lets such a constant feed only DequantizeLinear. The fix dequantizes first, and the
    table stays INT8 in the file.
    """

    id = "quantized-table"
    versions = Versions(inferred="classic")
    source = "real TensorRT-RTX builds"
    ops = DEQUANTIZERS

    def check(self, node: Node, context: Context) -> Findings:
        levels = node.input()
        if levels.dtype == np.int8 and not levels.is_literal and (table := _table_behind(levels)):
            yield self.error(
                [node, table],
                f"{context.target.title} lets an INT8 constant feed only DequantizeLinear.",
                "Dequantize the constant first.",
                repair(node, context.target, context.allow_lossy),
            )

    flagged = (
        Example(_EMBEDDING % "rows = Gather(table, ids)\n        y = DequantizeLinear(rows, s, z)"),
    )
    near_misses = (
        Example(_EMBEDDING % "all = DequantizeLinear(table, s, z)\n        y = Gather(all, ids)"),
    )


def _table_behind(start: Value) -> Value | None:
    def moves(node: Node, slot: int) -> bool:
        is_alias = node.op == "Identity" and node.output is start
        return operators.is_data_slot(node.op, slot) and not is_alias

    return next((value for value in inputs.upstream(start, moves) if value.is_literal), None)
