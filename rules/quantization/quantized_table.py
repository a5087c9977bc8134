import numpy as np

from onnxdoc.kit import Context, Example, Findings, Node, Rule, Value, operators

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
    versions = "all (inferred for classic TensorRT)"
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
    seen, pending = {start}, [start]
    while pending:
        value = pending.pop()
        node = value.producer
        if value.is_literal:
            return value
        if (
            node
            and node.op in operators.MOVEMENT
            and not (node.op == "Identity" and value is start)
        ):
            data = node.inputs if node.op == "Concat" else node.inputs[:1]
            fresh = set(filter(None, data)) - seen
            seen |= fresh
            pending += fresh
    return None
