"""Example models in ONNX's text syntax, for a rule's documentation and its tests."""

import inspect
import os
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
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
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    """For a rule on configs: the config, and then any files beside it, by their paths."""

    @property
    def source(self) -> str:
        texts = {name: text for name, text in self.files.items() if isinstance(text, str)}
        files = (f"# {name}\n{_trimmed(text)}" for name, text in texts.items())
        return "\n\n".join([*files, inspect.cleandoc(self.text)])

    def write(self, folder: Path) -> Path:
        """Save the model as model.onnx, and the files. Returns the path of the config."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            data = f"{_trimmed(text)}\n".encode() if isinstance(text, str) else text
            (folder / name).write_bytes(data)
            os.utime(folder / name, (0, 0))  # older than the model, whatever the clock's grain
        onnx.save(self.model(), folder / "model.onnx")
        return folder / next(iter(self.files))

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


def _trimmed(text: str) -> str:
    return textwrap.dedent(text).strip("\n")
