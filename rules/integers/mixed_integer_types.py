from collections import defaultdict
from typing import Any

import numpy as np

from onnxdoc.kit import (
    Context,
    Example,
    Expr,
    Findings,
    Fix,
    Index,
    Node,
    Patch,
    Rule,
    Severity,
    Value,
    listing,
    operators,
)

from .._shared.operands import cast_value

_ONLY_INT64 = "tensor(int64)"


class MixedIntegerTypes(Rule):
    """INT32 and INT64 operands meet in one node, usually after a conversion by hand.

    TensorRT 8 narrows everything, so such a model builds there. From 10.0, Shape yields a real
    INT64 and the parser refuses the mix. The fix widens to INT64, never the other way, and keeps
    the types of the model's inputs and outputs. Where TensorRT accepts what ONNX does not, as
    with an INT32 shape for Reshape, and before 10.0, this is a note.
    """

    id = "mixed-integer-types"
    source = "github.com/NVIDIA/TensorRT/issues/4268; real builds with TensorRT-RTX 1.7"

    def check_model(self, model: Index, context: Context) -> Findings:
        if np.dtype(np.int32) not in model.types:
            return
        plan = _Widening(model)
        if not plan.slots:
            return
        refused = bool(plan.mixed) and context.target.has_int64
        nodes = plan.mixed or list(plan.slots)
        ops = listing(dict.fromkeys(node.op for node in nodes))
        fault = "INT32 and INT64 operands meet in" if plan.mixed else "INT32 stands for INT64 in"
        verdict = "refuses" if refused else "accepts, though it is not valid ONNX"
        yield self.finding(
            Severity.ERROR if refused else Severity.NOTE,
            nodes,
            f"{fault} {ops}, which {context.target.title} {verdict}.",
            "Leave integers as the exporter wrote them.",
            Fix.exact("widen the INT32 operands to INT64", plan.rewrite),
            invalid=True,
        )

    flagged = (
        Example("""
            hand_edited (float[N,3,4] x) => (float[N,12] y) <int32[1] rest = {-1}> {
                batch = Shape<end=1>(x)
                shape = Concat<axis=0>(batch, rest)
                y = Reshape(x, shape)
            }"""),
        Example("""
            chain (int32[3] x, int64[3] offset) => (int32[3] y) <int32 two = {2}> {
                moved = Add(x, offset)
                y = Mul(moved, two)
            }"""),
    )
    near_misses = (
        Example("""
            separate_types (int64[5] table, int32[3] at) => (int64[3] y) {
                y = Gather(table, at)
            }"""),
    )


class _Widening:
    """The operands to widen, followed through the results that widen with them."""

    def __init__(self, model: Index) -> None:
        self.slots: dict[Node, list[int]] = {}
        self.mixed: list[Node] = []
        self._widened: dict[Value, None] = {}
        for node in model.nodes:
            if not node.subgraphs and (schema := operators.schema_of(node.op, model.opset)):
                self._visit(node, list(schema.inputs), list(schema.outputs))

    def _is(self, value: Value, dtype: type) -> bool:
        return bool((np.dtype(np.int64) if value in self._widened else value.dtype) == dtype)

    def _visit(self, node: Node, formal_inputs: list[Any], formal_outputs: list[Any]) -> None:
        groups = defaultdict(list)
        for slot, value in enumerate(node.inputs):
            if value and (variable := operators.type_variable(formal_inputs, slot)):
                groups[variable].append(slot)
        for variable, slots in groups.items():
            narrow = [slot for slot in slots if self._is(node.input(slot), np.int32)]
            wide = any(self._is(node.input(slot), np.int64) for slot in slots)
            if narrow and (wide or variable == _ONLY_INT64):
                self.slots.setdefault(node, []).extend(narrow)
                if wide and variable not in (_ONLY_INT64, "Tind"):
                    self.mixed.append(node)
            for slot, value in enumerate(node.outputs):
                follows = wide and operators.type_variable(formal_outputs, slot) == variable
                if value and follows and (narrow or value.dtype == np.int32):
                    self._widened[value] = None
                    self.slots.setdefault(node, [])

    def rewrite(self, root: Patch) -> None:
        wide: dict[Value, Expr] = {}
        for node, slots in self.slots.items():
            patch = root.inside(node.graph)
            for narrow in (node.input(slot) for slot in slots if node.input(slot) not in wide):
                wide[narrow] = cast_value(narrow, np.int64, root)
            changed = (s for s, v in enumerate(node.inputs) if s in slots or v in self._widened)
            inputs = {slot: wide[node.input(slot)] for slot in changed}
            for value, result in zip(node.outputs, patch.copy(node, inputs), strict=True):
                if value is None:
                    continue
                if value in self._widened:
                    wide[value] = result
                    if value.is_output and value.declared_dtype == np.int32:
                        result = patch.expr(result, np.int64).cast(np.int32)
                    else:
                        patch.redeclare(value, np.int64)
                patch.replace(value, result)
