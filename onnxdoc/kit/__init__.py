"""Everything that a rule imports. See docs/kit.md."""

from importlib import import_module
from typing import TYPE_CHECKING

from onnxdoc import protos
from onnxdoc.analysis import counting, folding, fp16, inputs, int8, shape_functions, symbols
from onnxdoc.analysis.dynamic import Answer, Dynamic, is_dynamic
from onnxdoc.analysis.evaluation import constant_sources, evaluate
from onnxdoc.analysis.facts import Fact, ShapeConflictError
from onnxdoc.analysis.index import Index, first_conflict
from onnxdoc.analysis.inference import is_placeholder
from onnxdoc.analysis.postprocessing import postprocessing
from onnxdoc.analysis.propagation import Propagation, never_stops
from onnxdoc.analysis.shape_functions import Operands, defer, infers
from onnxdoc.config.images import Preprocessing
from onnxdoc.config.requests import NmsRequest
from onnxdoc.deployment.config import Binding, ServerConfig
from onnxdoc.deployment.nvinfer import Nvinfer
from onnxdoc.deployment.setting import Setting
from onnxdoc.deployment.triton import Triton
from onnxdoc.diagnosis.context import Context
from onnxdoc.diagnosis.example import Example
from onnxdoc.diagnosis.finding import Finding, Fix, FixKind, Severity
from onnxdoc.diagnosis.rule import ConfigRule, Findings, Rule
from onnxdoc.errors import CannotFixError
from onnxdoc.files.functions import Expander
from onnxdoc.graph import operators
from onnxdoc.graph.index import Graph, Node, Value, matching_nodes
from onnxdoc.graph.profile import Range, corners, shapes_text
from onnxdoc.kit.aliases import Tensor, halves, signatures
from onnxdoc.kit.table import Misread, Restriction, updating
from onnxdoc.precision.qdq import quantize
from onnxdoc.protos import Array, Dim, DType, Shape, fits, is_float, numpy_type, static
from onnxdoc.surgery.expression import Expr
from onnxdoc.surgery.lowering import (
    function_body_fix,
    lower,
    lowered_operators,
    lowering_fix,
    lowers,
    rewriting,
)
from onnxdoc.surgery.opset import LOWERING_OPSET, raise_opset
from onnxdoc.surgery.patch import Patch, rehearsed
from onnxdoc.surgery.scratch import SLICE_END, Operand, ints
from onnxdoc.target.target import (
    Plugin,
    PluginKey,
    Target,
    first_versions,
    parse_version,
    stock_plugins,
)
from onnxdoc.target.versions import Versions
from onnxdoc.text import count, dims_text, listing, shell_command, suggestion
from onnxdoc.verification.runtime.adapter import Adapter, Count, Run, Tensors
from onnxdoc.verification.runtime.emulation import Detections, emulates

__all__ = [
    "LOWERING_OPSET", "SLICE_END", "Adapter", "Answer", "Array", "Binding", "CannotFixError",
    "ConfigRule", "Context", "Count", "DType", "Detections", "Dim", "Dynamic", "Example",
    "Expander", "Expr", "Fact", "Finding", "Findings", "Fix", "FixKind", "Graph", "Index", "Log",
    "Misread", "NmsRequest", "Node", "Nvinfer", "Operand", "Operands", "Patch", "Plugin",
    "PluginKey", "Preprocessing", "Propagation", "Range", "Reading", "Restriction", "Role", "Rule",
    "Run", "ServerConfig", "Setting", "Severity", "Shape", "ShapeConflictError", "Sighting",
    "Signature", "Target", "Tensor", "Tensors", "Triton", "Value", "Versions", "constant_sources",
    "corners", "count", "counting", "defer", "dims_text", "emulates", "evaluate", "first_conflict",
    "first_versions", "fits", "folding", "fp16", "function_body_fix", "halves", "infers", "inputs",
    "int8", "ints", "is_dynamic", "is_float", "is_placeholder", "listing", "lower",
    "lowered_operators", "lowering_fix", "lowers", "matching_nodes", "never_stops", "numpy_type",
    "operators", "parse_version", "postprocessing", "protos", "quantize", "raise_opset",
    "rehearsed", "rewriting", "shape_functions", "shapes_text", "shell_command", "signatures",
    "static", "stock_plugins", "suggestion", "symbols", "updating",
]  # fmt: skip

if TYPE_CHECKING:
    from onnxdoc.diagnosis.log import Log, Sighting
    from onnxdoc.diagnosis.signature import Reading, Role, Signature
else:

    def __getattr__(name: str) -> object:
        """What reads logs is loaded on first use, since a check needs none of it."""
        if name in __all__:
            return getattr(import_module("onnxdoc.diagnosis.signature"), name)
        raise AttributeError(f"module 'onnxdoc.kit' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__
