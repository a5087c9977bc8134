"""Example models in ONNX's text syntax, for a rule's documentation and its tests."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from onnxdoc import protos


@dataclass(frozen=True)
class Example:
    """A graph, optionally followed by functions.

    A value that is declared in `<...>` with no contents gets seeded random ones, so weights
    need not be written out. Outputs with no type get the inferred one, and domains are imported
    as they are used.
    """

    text: str
    target: str = "rtx"
    opset: int = 17
    options: Mapping[str, Any] = field(default_factory=dict)
    """Keyword arguments of `onnxdoc.fix`."""
    misread: bool = False
    """TensorRT builds it and silently computes something else."""
    infer_types: bool = True

    @property
    def source(self) -> str:
        return inspect.cleandoc(self.text)

    def model(self) -> onnx.ModelProto:
        header = f'<ir_version: 10, opset_import: ["": {self.opset}]>\n'
        model = onnx.parser.parse_model(header * (not self.text.startswith("<")) + self.text)
        for domain in sorted({node.domain for node in protos.all_nodes(model.graph)} - {""}):
            model.opset_import.add(domain=domain, version=1)
        graph, random = model.graph, np.random.default_rng(0)
        defined = protos.defined_names(graph)
        for value in graph.value_info:
            sizes = protos.static(protos.shape_of(value.type))
            if value.name not in defined and sizes is not None:
                dtype = protos.numpy_type(value.type.tensor_type.elem_type)
                contents = random.standard_normal(sizes) * (1 if protos.is_float(dtype) else 20)
                tensor = onnx.numpy_helper.from_array(
                    np.asarray(contents).astype(dtype), value.name
                )
                graph.initializer.append(tensor)
        protos.keep_items(graph.value_info, lambda value: value.name in defined)
        if not self.infer_types:
            return model
        if not all(value.HasField("type") for value in graph.output):
            protos.replace_items(
                graph.output, onnx.shape_inference.infer_shapes(model).graph.output
            )
        for value in graph.output:
            if not value.type.WhichOneof(
                "value"
            ):  # where this onnx has no inference for the operator
                value.type.CopyFrom(graph.input[0].type)
        return model
