"""The base of this family's rules, and the makings of their examples."""

from collections.abc import Mapping

from onnxdoc.kit import ConfigRule, Example, Versions

KEYS = "DeepStream 9.1, gstnvinfer_property_parser.cpp and gstnvinfer_yaml_parser.cpp"
BUILDER = "DeepStream 9.1, nvdsinfer_model_builder.cpp"
CONTEXT = "DeepStream 9.1, nvdsinfer_context_impl.cpp"
OUTPUTS = "DeepStream 9.1, nvdsinfer_context_impl_output_parsing.cpp"

# By the TensorRT that they ship. The source of the releases between these was not read.
UP_TO_6_3, FROM_9_1 = Versions(before="8.6"), Versions("10.16")

IMAGE = "net (float[N,3,8,8] x) => (y) <float[4,3,1,1] w> { y = Conv(x, w) }"
GRAY = IMAGE.replace("N,3", "N,1").replace("4,3", "4,1")
NHWC = """
    net (float[N,8,6,3] x) => (y) <float[4,3,1,1] w> {
        nchw = Transpose<perm=[0,3,1,2]>(x)
        y = Conv(nchw, w)
    }"""
DETECTNET = """
    net (float[N,3,8,8] x) => (bbox, cov) <float[12,3,1,1] w1, float[3,3,1,1] w2> {
        bbox = Conv(x, w1)
        cov = Conv(x, w2)
    }"""
LOGITS = "net (float[N,3,8,8] x) => (y) { y = ReduceMean<axes=[2,3], keepdims=0>(x) }"
PROBABILITIES = LOGITS.replace("y = ", "z = ").replace("(x) }", "(x)  y = Softmax(z) }")
HEAD = """
    net (float[N,3,8,8] x) => (y) <float[7,3,1,1] w, int64[3] flat = {0,7,64}> {
        map = Conv(x, w)
        y = Reshape(map, flat)
    }"""
PARSER = "custom-lib-path=/opt/parser.so parse-bbox-func-name=Parse network-type=0"


class NvinferRule(ConfigRule):
    server = "deepstream"


def example(
    keys: str = "",
    model: str = IMAGE,
    target: str = "deepstream-9.1",
    files: Mapping[str, str | bytes] = {},
) -> Example:
    """A key file that names the model and parses no output, unless these keys say otherwise."""
    lines = {"onnx-file": "onnx-file=model.onnx", "network-type": "network-type=100"}
    lines |= {line.partition("=")[0]: line for line in keys.split()}
    return written("\n".join(["[property]", *lines.values()]), "config.txt", model, target, files)


def written(
    text: str,
    name: str = "config.txt",
    model: str = IMAGE,
    target: str = "deepstream-9.1",
    files: Mapping[str, str | bytes] = {},
) -> Example:
    return Example(model, target, files={name: text, **files})
