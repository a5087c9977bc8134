"""Models of one node, with shapes and attributes drawn at random."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnxdoc.diagnosis.discovery import all_rules
from onnxdoc.verification.runtime.emulation import EMULATIONS
from support import run


@dataclass
class Draft:
    """One node under construction. `live` inputs may have dynamic axes."""

    random: np.random.Generator
    dynamic: bool
    inputs: list = field(default_factory=list)
    constants: list = field(default_factory=list)
    feeds: dict = field(default_factory=dict)

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def ints(self, low, high, count=None):
        return self.random.integers(low, high + 1, count).tolist()

    def floats(self, *shape, dtype="f"):
        return self.random.normal(size=shape).astype(dtype)

    def live(self, contents, fixed=()):
        name = f"x{len(self.feeds)}"
        fixed = {axis % contents.ndim for axis in fixed}
        dims = [
            size if axis in fixed or not self.dynamic else f"{name}_{axis}"
            for axis, size in enumerate(contents.shape)
        ]
        self.inputs.append(
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(contents.dtype), dims
            )
        )
        self.feeds[name] = contents
        return name

    def constant(self, contents, dtype=None):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(contents, dtype), name))
        return name

    def node(self, op, inputs, opsets, targets, outputs=1, **attributes):
        names = [f"y{n}" for n in range(outputs)]
        graph = helper.make_graph(
            [helper.make_node(op, inputs, names, **attributes)],
            "g",
            self.inputs,
            [onnx.ValueInfoProto(name=name) for name in names],
            self.constants,
        )
        model = helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.pick(*opsets))]
        )
        model = onnx.shape_inference.infer_shapes(model)
        if op == "GroupNormalization":  # which onnx 1.23 cannot infer
            model.graph.output[0].type.CopyFrom(self.inputs[0].type)
        if attributes.get("ceil_mode"):  # before opset 22, inference may count one window too many
            for value in model.graph.output:
                for dim in value.type.tensor_type.shape.dim:
                    dim.Clear()
        return model, self.pick(*targets)

    def foreign(
        self, op, inputs, outputs=1, domain="com.microsoft", opsets=(11, 13, 17, 21), **attributes
    ):
        """Its outputs are declared with the types and ranks that onnxruntime gives them."""
        names = [f"y{n}" for n in range(outputs)] if isinstance(outputs, int) else outputs
        given = {name: value for name, value in attributes.items() if value is not None}
        node = helper.make_node(op, [name or "" for name in inputs], names, domain=domain, **given)
        declared = [onnx.ValueInfoProto(name=name) for name in names if name]
        imports = {domain: 1, "": self.pick(*opsets)}
        model = helper.make_model(
            helper.make_graph([node], "g", self.inputs, declared, self.constants),
            ir_version=10,
            opset_imports=[helper.make_opsetid(*entry) for entry in imports.items()],
        )
        for value, result in zip(model.graph.output, run(model, self.feeds), strict=True):
            kind = helper.np_dtype_to_tensor_dtype(result.dtype)
            value.type.CopyFrom(helper.make_tensor_type_proto(kind, [None] * result.ndim))
        return model

    def maybe(self, make, *arguments):
        return make(*arguments) if self.pick(True, False) else None

    def weights(self, *shape):
        return self.constant(self.floats(*shape) / 2)

    def plugin(self, op, inputs, results, **attributes):
        """The model, and what the plugin's reference makes of the feeds."""
        all_rules()
        given = {name: value for name, value in attributes.items() if value is not None}
        names = [f"y{n}" for n in range(results)]
        node = helper.make_node(op, inputs, names, domain=self.pick("", "TRT"), **given)
        known = self.feeds | {each.name: numpy_helper.to_array(each) for each in self.constants}
        expected = EMULATIONS[op].compute(node, [known[name] for name in inputs])
        outputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(y.dtype), [None] * y.ndim
            )
            for name, y in zip(names, expected, strict=True)
        ]
        imports = [
            helper.make_opsetid("", self.pick(9, 11, 13, 17, 18)),
            helper.make_opsetid("TRT", 1),
        ]
        graph = helper.make_graph([node], "g", self.inputs, outputs, self.constants)
        return helper.make_model(graph, ir_version=10, opset_imports=imports), expected
