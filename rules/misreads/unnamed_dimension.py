from functools import partial

from onnxdoc.kit import Context, Example, Findings, Fix, Index, Patch, Rule, Value, Versions


class UnnamedDimension(Rule):
    """An axis of an input has neither a size nor a name, and the parser takes it for 0."""

    id = "unnamed-dimension"
    versions = Versions(before="8.2")
    source = "onnx-tensorrt, onnx_utils.hpp (convertOnnxDims)"

    def check_model(self, model: Index, context: Context) -> Findings:
        for value in model.inputs:
            if axes := _unnamed_axes(value):
                yield self.error(
                    value,
                    f"{context.target.title} gives axis {axes[0]} of '{value.name}' the size 0, "
                    "as it has neither a size nor a name.",
                    "Name the dynamic axes at export.",
                    Fix.exact("name the axes", partial(_name, value)),
                )

    flagged = (Example("any (float[1,?,?] x) => (y) { y = Relu(x) }", "trt-8.0", 13),)
    near_misses = (Example(flagged[0].text, "trt-8.2", 13),)


def _unnamed_axes(value: Value) -> list[int]:
    dims = value.declared.type.tensor_type.shape.dim if value.declared else ()
    return [
        axis for axis, dim in enumerate(dims) if not (dim.dim_param or dim.HasField("dim_value"))
    ]


def _name(value: Value, patch: Patch) -> None:
    dims = enumerate(value.declared_shape or ())
    shape = [f"{value.name}_{axis}" if dim is None else dim for axis, dim in dims]
    patch.redeclare(value, shape=shape)
