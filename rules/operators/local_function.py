from onnxdoc.kit import Context, Example, Findings, Index, Rule, Versions

from .._shared.functions import Invocation, example, inlined, invocations

_CALLER = """
    calls_a_function (float[2,3] x) => (float[2,3] y) { y = local.Leak<slope=0.3>(x) }
    <domain: "local", opset_import: ["": 17]>
    Leak <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"""


class LocalFunction(Rule):
    """A call of a local function, which old parsers take for a plugin."""

    id = "local-function"
    versions = Versions(before="9.0")
    source = "NVIDIA/TensorRT, CHANGELOG.md for 9.0"

    def check_model(self, model: Index, context: Context) -> Findings:
        for node, [outermost, *_] in invocations(model):
            name = outermost.function.name
            yield self.error(
                node,
                f"{context.target.title} does not expand local functions such as {name}; "
                "that came with 9.0.",
                "Inline the function.",
                inlined(node),
                function=name,
            )

    flagged = (Example(_CALLER, target="trt-8.6"),)
    near_misses = (Example(_CALLER),)


class FunctionCallForm(Rule):
    """A call of a local function omits inputs, or passes in a kernel_shape."""

    id = "function-call-form"
    versions = Versions("9.0")
    source = "onnx-tensorrt, LocalFunctionImporter and getKernelParams; real TensorRT-RTX builds"

    def check_model(self, model: Index, context: Context) -> Findings:
        for node, found in invocations(model):
            if fault := next(filter(None, map(_refusal, found)), None):
                message = f"{context.target.title} refuses a call of a local function that {fault}."
                yield self.error(node, message, "Inline the function.", inlined(node))

    flagged = (
        example("y = local.F(x)", "F (a, low) => (b) { b = Clip(a, low) }"),
        example(
            "y = local.F<k=[2,2]>(x)",
            "F <k> (a) => (b) { b = MaxPool<kernel_shape: ints = @k>(a) }",
        ),
    )
    near_misses = (Example(_CALLER),)


def _refusal(each: Invocation) -> str | None:
    if len(each.call.input) < len(each.function.input):
        return "omits inputs"
    kernels = (attribute for _, attribute in each.references() if attribute.name == "kernel_shape")
    return "passes in a kernel_shape" if any(kernels) else None
