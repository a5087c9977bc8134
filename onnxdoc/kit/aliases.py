"""Released names that the kit has since replaced. They keep working, and are not in the manual.

Members are attached at run time, so a type checker keeps the built-in rules off them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from onnx import GraphProto, ValueInfoProto

from onnxdoc import protos
from onnxdoc.analysis import folding, fp16, shape_functions
from onnxdoc.analysis.index import Index
from onnxdoc.diagnosis.context import Context
from onnxdoc.graph.index import Graph, Node, Value
from onnxdoc.surgery.expression import Builder
from onnxdoc.surgery.scratch import Operand, Tensor, ints
from onnxdoc.target.target import Target
from onnxdoc.target.versions import Versions

__all__ = ["Tensor", "halves", "signatures"]

halves, signatures = fp16, shape_functions


def _attach(owner: object, **members: object) -> None:
    for name, member in members.items():
        setattr(owner, name, member)


_attach(folding, constant_tensor=protos.constant_tensor)
_attach(
    shape_functions,
    Signature=shape_functions.ShapeFunction,
    SIGNATURES=shape_functions.SHAPE_FUNCTIONS,
    signature_of=shape_functions.shape_function_of,
)
_attach(
    Target,
    before=lambda self, version: self in Versions(before=version),
    since=lambda self, version: self not in Versions(before=version),
    rtx_before=lambda self, version: self in Versions(None, rtx_before=version),
)
_attach(
    Value,
    solved_shape=property(lambda self: self.shape),
    inferred_shape=property(lambda self: Index.of(self)._inferred_shape(self)),
)


def _annotated(graph: Graph) -> GraphProto:
    kept = vars(graph.index)
    if "_annotated" not in kept:
        kept["_annotated"] = Index.of(graph).annotated()
    annotated: GraphProto = kept["_annotated"][graph]
    return annotated


def _inferred(graph: Graph) -> dict[str, ValueInfoProto]:
    proto = _annotated(graph)
    return {
        i.name: i for i in (*proto.output, *proto.value_info, *proto.input) if i.HasField("type")
    }


_attach(
    Graph,
    annotated=property(_annotated),
    inferred=property(_inferred),
)
_attach(Index, hints=Index._hints, fallback_ranks=property(lambda self: self._fallback_ranks))


# These gave graphsurgeon's tensors, where `Expr` now gives expressions.


def _op_n(
    self: Builder, op: str, outputs: int, *inputs: Operand, **attributes: Any
) -> list[Tensor]:
    return self.append(op, inputs, outputs, attributes)


def _redo(
    self: Builder,
    node: Node,
    inputs: Mapping[int, Operand] = {},
    outputs: int | None = None,
    **attributes: Any,
) -> list[Tensor]:
    return [each.operand for each in self.copy(node, inputs, outputs, **attributes)]


def _concat(self: Builder, parts: Sequence[Operand], axis: int = 0) -> Tensor:
    return self.append("Concat", parts, 1, {"axis": axis})[0]


_attach(
    Builder,
    op=lambda self, op, *inputs, **attributes: self.append(op, inputs, 1, attributes)[0],
    op_n=_op_n,
    redo=_redo,
    paste=Builder.append_graph,
    concat=_concat,
    cast=lambda self, x, dtype: self.op("Cast", x, to=protos.onnx_type(dtype)),
    transpose=lambda self, x, perm: self.op("Transpose", x, perm=list(perm)),
    reshape=lambda self, x, shape: self.op("Reshape", x, ints(shape)),
    sizes=lambda self, x, axes: self.op("Gather", self.op("Shape", x), ints(axes), axis=0),
    unsqueeze=lambda self, x, axes: self.tensor(self.expr(x).unsqueeze(*axes)),
    slice=lambda self, x, starts, ends, axes: self.tensor(
        self.expr(x).slice([*axes], [*starts], [*ends])
    ),
    pad=lambda self, x, pads: self.tensor(self.expr(x).pad(pads)),
)


# `Context` had a field for each request.
_FIELDS: dict[str, Any] = {"input_layout": None, "output_layout": None, "input_channels": None}
_FIELDS |= {"dynamic_batch": False, "static_shapes": False, "pins": {}, "allow_lossy": False}
_FIELDS |= {"attach_nms": None, "fp16_io": False, "align_channels": False, "scales": None}
_REQUESTS = {name: name for name in _FIELDS if name != "allow_lossy"}
_REQUESTS |= {"pins": "pin", "scales": "calibration_cache"}
_initialize = Context.__init__


def _with_fields(self: Context, *positional: Any, **named: Any) -> None:
    named |= dict(zip(_FIELDS, positional[3:], strict=False))
    given = {request: named.pop(name) for name, request in _REQUESTS.items() if name in named}
    named["requests"] = {**named.get("requests", {}), **given}
    _initialize(self, *positional[:3], **named)


def _field(name: str) -> property:
    return property(lambda self: self.requests.get(_REQUESTS[name], _FIELDS[name]))


_attach(Context, __init__=_with_fields, **{name: _field(name) for name in _REQUESTS})
