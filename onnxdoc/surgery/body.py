"""The body of a new Loop or Scan."""

import numpy.typing as npt
from onnx import GraphProto, ValueInfoProto, helper

from onnxdoc import protos
from onnxdoc.surgery.expression import Builder, Expr


class Body(Builder):
    """An operation lands in the scope of its first operand, so start from an `argument`."""

    def __init__(self, outer: Builder) -> None:
        super().__init__(outer.opset, outer.names, f"{outer.stem}/body")
        self._arguments: list[ValueInfoProto] = []

    def argument(self, dtype: npt.DTypeLike, rank: int) -> Expr:
        variable = self.variable(f"{self.stem}/argument")
        kind = protos.onnx_type(dtype)
        self._arguments.append(helper.make_tensor_value_info(variable.name, kind, [None] * rank))
        argument = Expr(self, variable, dtype)
        argument.shape = (None,) * rank
        return argument

    def returning(self, *results: Expr) -> GraphProto:
        copies = [
            (x.op("Identity").name, protos.onnx_type(x.dtype)) for x in map(self.expr, results)
        ]
        outputs = [helper.make_tensor_value_info(name, kind, None) for name, kind in copies]
        graph, _ = self.export()
        # Constant nodes are valid in a subgraph of any IR version, and initializers are not.
        constants = [
            helper.make_node("Constant", [], [each.name], value=each) for each in graph.initializer
        ]
        return helper.make_graph([*constants, *graph.node], self.stem, self._arguments, outputs)
