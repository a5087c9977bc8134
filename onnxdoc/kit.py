"""Everything that a rule imports. See docs/writing-a-rule.md."""

from onnxdoc.diagnosis.context import Context, NmsRequest
from onnxdoc.diagnosis.example import Example
from onnxdoc.diagnosis.finding import Finding, Fix, FixKind, Severity
from onnxdoc.diagnosis.log import Log, Sighting
from onnxdoc.diagnosis.rule import Findings, Rule
from onnxdoc.diagnosis.signature import Reading, Role, Signature
from onnxdoc.errors import CannotFixError
from onnxdoc.model import folding, halves, inputs, operators, protos, signatures, symbols
from onnxdoc.model.adapter import Adapter, Run, Tensors
from onnxdoc.model.emulation import Detections, emulates
from onnxdoc.model.evaluation import constant_sources, evaluate
from onnxdoc.model.facts import Fact, ShapeConflictError
from onnxdoc.model.functions import Expander
from onnxdoc.model.index import Graph, Index, Node, Value
from onnxdoc.model.inference import is_placeholder
from onnxdoc.model.profile import Range, corners, shapes_text
from onnxdoc.model.propagation import Propagation, first_conflict, never_stops
from onnxdoc.model.protos import Array, Dim, DType, Shape, fits, is_float, numpy_type, static
from onnxdoc.model.signatures import Operands, infers
from onnxdoc.surgery.expression import Expr
from onnxdoc.surgery.patch import Patch, rehearsed
from onnxdoc.surgery.scratch import SLICE_END, Operand, Tensor, ints
from onnxdoc.target.target import (
    Plugin,
    PluginKey,
    Target,
    first_versions,
    parse_version,
    stock_plugins,
)
from onnxdoc.text import count, dims_text, listing, suggestion

__all__ = [
    "SLICE_END",
    "Adapter",
    "Array",
    "CannotFixError",
    "Context",
    "DType",
    "Detections",
    "Dim",
    "Example",
    "Expander",
    "Expr",
    "Fact",
    "Finding",
    "Findings",
    "Fix",
    "FixKind",
    "Graph",
    "Index",
    "Log",
    "NmsRequest",
    "Node",
    "Operand",
    "Operands",
    "Patch",
    "Plugin",
    "PluginKey",
    "Propagation",
    "Range",
    "Reading",
    "Role",
    "Rule",
    "Run",
    "Severity",
    "Shape",
    "ShapeConflictError",
    "Sighting",
    "Signature",
    "Target",
    "Tensor",
    "Tensors",
    "Value",
    "constant_sources",
    "corners",
    "count",
    "dims_text",
    "emulates",
    "evaluate",
    "first_conflict",
    "first_versions",
    "fits",
    "folding",
    "halves",
    "infers",
    "inputs",
    "ints",
    "is_float",
    "is_placeholder",
    "listing",
    "never_stops",
    "numpy_type",
    "operators",
    "parse_version",
    "protos",
    "rehearsed",
    "shapes_text",
    "signatures",
    "static",
    "stock_plugins",
    "suggestion",
    "symbols",
]
